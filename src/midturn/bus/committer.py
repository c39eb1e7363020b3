"""Group commit: the desks that queued commands while the store was busy share one commit."""

import asyncio
from functools import partial
from typing import Protocol

from midturn.base.tasks import Scope
from midturn.bus.changes import Changes
from midturn.stores.base import Append, BatchResult, Store
from midturn.values.settings import Settings, over

LANES = 2
"""The store writes one batch while the event loop prepares the next."""
CROWD = 32
"""More desks than this are split between the lanes."""


class Writer(Protocol):
    """One that has something to append to the desk with this `key`, or may have."""

    key: str

    def propose(self) -> Append | None: ...

    def appended(self, outcome: bool | Exception) -> None:
        """Whether the proposal was stored or lost to another writer, or why that is not known."""


class Committer:
    def __init__(self, store: Store, changes: Changes, defaults: Settings) -> None:
        self.store, self.changes, self.in_force = store, changes, over(defaults)
        self.loop = asyncio.get_running_loop()
        self.reads = Scope()
        """What writers do between commits. `close` waits for it."""
        self._ready: list[Writer] = []
        self._free_lanes, self._scheduled = LANES, False
        self._progress = asyncio.Event()

    def enlist(self, writer: Writer) -> None:
        self._ready.append(writer)
        self._schedule()

    def _schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self.loop.call_soon(self._commit)

    def _commit(self) -> None:
        self._scheduled = False
        while self._ready and self._free_lanes:
            share = max(CROWD, -(-len(self._ready) // self._free_lanes))
            ready, self._ready = self._ready[:share], self._ready[share:]
            writers: dict[str, Writer] = {}
            batch = []
            for writer in ready:
                if writer.key in writers:  # the same desk, by another spelling
                    self._ready.append(writer)
                elif append := writer.propose():
                    writers[writer.key] = writer
                    batch.append(append)
            if batch:
                self._free_lanes -= 1
                self.store.append(batch, partial(self._finish, writers))
        self._progress.set()

    def _finish(self, writers: dict[str, Writer], outcome: BatchResult) -> None:
        for key, writer in writers.items():
            writer.appended(outcome if isinstance(outcome, Exception) else key not in outcome)
        self.changes.appended()
        self._free_lanes += 1
        self._schedule()  # after the senders just answered have sent again

    async def close(self) -> None:
        """Wait until every command has its answer."""
        self.store.home.check()
        await self.reads.finish()
        while self._ready or self._free_lanes < LANES:
            self._progress.clear()
            await self._progress.wait()
            await self.reads.finish()
