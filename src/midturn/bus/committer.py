"""Group commit: the desks that queued commands while the store was busy share one commit."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from midturn.base.tasks import Background
from midturn.bus.changes import Changes
from midturn.stores.base import BatchResult, Store
from midturn.values.settings import Settings, over

if TYPE_CHECKING:
    from midturn.bus.journal import Journal, Proposal

LANES = 2
"""The store writes one batch while the event loop prepares the next."""
CROWD = 32
"""More desks than this are split between the lanes."""


class Committer:
    def __init__(self, store: Store, changes: Changes, defaults: Settings) -> None:
        self.store, self.changes, self.in_force = store, changes, over(defaults)
        self.loop = asyncio.get_running_loop()
        self._ready: list[Journal] = []
        self._free_lanes, self._scheduled = LANES, False
        self.background = Background()

    def enlist(self, journal: "Journal") -> None:
        self._ready.append(journal)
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
            if proposals := [proposal for journal in ready if (proposal := journal.propose())]:
                self._free_lanes -= 1
                batch = [proposal.append for proposal in proposals]
                self.store.append(batch, partial(self._finish, proposals))

    def _finish(self, proposals: list["Proposal"], outcome: BatchResult) -> None:
        for proposal in proposals:
            if isinstance(outcome, Exception):
                proposal.journal.failed(proposal.commands, outcome)
            elif proposal.append.desk in outcome:
                self.background.start(proposal.journal.conflicted(proposal))
            else:
                proposal.journal.committed(proposal)
        self.changes.appended()
        self._free_lanes += 1
        self._schedule()  # after the senders just answered have sent again

    async def close(self) -> None:
        while self._ready or self._free_lanes < LANES or self.background.tasks:
            await asyncio.sleep(0.001)
