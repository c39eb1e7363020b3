"""Running rules against a desk's log.

A rule decides on the state that this process last saw, and its events are appended at that seq. If
another process got there first, the journal catches up and the rule decides again. A rule that
appends nothing is checked by a read instead. Either way its answer held at some moment of the call.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter

from midturn.base.errors import LogDamagedError, StoreUnavailableError
from midturn.base.tasks import resolve
from midturn.bus import telemetry
from midturn.bus.changes import PAGE
from midturn.bus.committer import Committer
from midturn.rules.draft import Draft
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.stores.base import Append
from midturn.values.events import Event

T = TypeVar("T")

SNAPSHOT_BYTES = 16 * 1024

_SNAPSHOT = TypeAdapter(DeskState)


@dataclass(slots=True)
class Command:
    rule: Callable[[Draft], Any]
    blobs: Mapping[str, bytes] | None
    answer: asyncio.Future[Any]
    outcome: Any = None


@dataclass(slots=True)
class Proposal:
    """What a desk's queued commands decided."""

    journal: "Journal"
    commands: list[Command]
    drafts: list[Draft]
    append: Append
    size: int


class Journal:
    """One desk's log as this process sees it. `state` is always a committed one."""

    def __init__(self, name: str, committer: Committer) -> None:
        self.state = DeskState(name)
        self.head = committer.changes.head(name)
        self._committer, self._store = committer, committer.store
        self._queue: list[Command] = []
        self._busy = self._loaded = False
        self._snapshot_seq = self._snapshot_size = self._since_snapshot = 0

    def run(
        self, rule: Callable[[Draft], T], blobs: Mapping[str, bytes] | None = None
    ) -> asyncio.Future[T]:
        """Commit what `rule` emits, then give its result. If cancelled, it may still commit."""
        answer: asyncio.Future[T] = self._committer.loop.create_future()
        self._queue.append(Command(rule, blobs, answer))
        if not self._busy:
            self._next()
        return answer

    async def refresh(self) -> DeskState:
        await self.run(lambda _: None)
        return self.state

    async def until(self, ready: Callable[[DeskState], object], by: datetime | None = None) -> None:
        """Follow the log until `ready` holds, or the time `by`. `head.wake()` asks it again."""
        seconds = (by - datetime.now(UTC)).total_seconds() if by else None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not ready(self.state):
                    if self.head.value > self.state.seq or not self._loaded:
                        await self._refresh_or_pause()
                    else:
                        await self.head.woken()

    async def _refresh_or_pause(self) -> None:
        try:
            await self.refresh()
        except StoreUnavailableError:
            await asyncio.sleep(0.25)

    def draft(self, state: DeskState | None = None) -> Draft:
        return Draft(state or self.state, datetime.now(UTC), self._committer.in_force)

    # What follows runs for one batch of commands at a time.

    def _next(self) -> None:
        self._busy = bool(self._queue)
        if self._busy and (not self._loaded or self.head.value > self.state.seq):
            self._committer.background.start(self.recover([]))
        elif self._busy:
            self._committer.enlist(self)

    def propose(self) -> Proposal | None:
        """Run the queued rules. With nothing to append, see to the commands here."""
        commands, self._queue = self._queue, []
        state, drafts, size, pruned = self.state, [], 0, False
        entries: list[Event] = []
        blobs: dict[str, bytes] = {}
        for command in commands:
            if command.answer.cancelled():
                continue
            draft = self.draft(state)
            try:
                command.outcome = command.rule(draft)
            except Exception as refusal:
                command.outcome = refusal
                continue
            if draft.entries:
                state = draft.desk
                drafts.append(draft)
                entries += draft.entries
                blobs.update(command.blobs or ())
        if not entries:
            self._committer.background.start(self._verify(commands))
            return None
        for entry in entries:
            size += len(entry.body)
            pruned |= entry.kind == "pruned"  # a snapshot is all that is left of those events
        due = pruned or self._snapshot_pays(state, size)
        snapshot = _SNAPSHOT.dump_json(state, exclude_defaults=True).decode() if due else None
        work = state.has_work, state.owner
        changed = work != (self.state.has_work, self.state.owner)
        append = Append(state.name, entries, work if changed else None, snapshot, blobs)
        return Proposal(self, commands, drafts, append, size)

    def _snapshot_pays(self, state: DeskState, size: int) -> bool:
        """Whether it would be cheaper to read than the log since the last one."""
        shorter = state.seq - self._snapshot_seq > 2 * len(state.messages)
        return shorter and self._since_snapshot + size > max(SNAPSHOT_BYTES, self._snapshot_size)

    def committed(self, proposal: Proposal) -> None:
        before, snapshot = self.state, proposal.append.snapshot
        self.state = proposal.drafts[-1].desk
        self._since_snapshot += proposal.size
        if snapshot:
            self._note_snapshot(self.state, snapshot)
        for command in proposal.commands:
            resolve(command.answer, command.outcome)
        self.head.reach(self.state.seq)
        self._next()
        telemetry.observe(before, proposal.drafts)

    def _note_snapshot(self, state: DeskState, snapshot: str) -> None:
        self._snapshot_seq, self._snapshot_size, self._since_snapshot = state.seq, len(snapshot), 0

    def failed(self, commands: list[Command], error: Exception) -> None:
        for command in commands:
            resolve(command.answer, error)
        self._next()

    async def conflicted(self, proposal: Proposal) -> None:
        first = proposal.append.entries[0]
        try:
            found = await self._store.events(self.state.name, first.seq - 1, 1)
        except Exception as error:
            return self.failed(proposal.commands, error)
        if found and found[0].hash == first.hash:  # ours: only the answer to the commit was lost
            return self.committed(proposal)
        self._loaded = bool(found)  # a shorter log than ours was restored from a backup
        return await self.recover(proposal.commands)

    async def recover(self, commands: list[Command]) -> None:
        """Catch up with the log, then decide these commands and the queued ones."""
        self._queue[:0] = commands
        try:
            await self._catch_up()
        except Exception as error:
            commands, self._queue = self._queue, []
            self.failed(commands, error)
        else:
            self._committer.enlist(self)

    async def _verify(self, commands: list[Command]) -> None:
        seen = self.state.seq
        try:
            await self._catch_up()
        except Exception as error:
            return self.failed(commands, error)
        if self.state.seq != seen:
            self._queue[:0] = commands
        else:
            for command in commands:
                resolve(command.answer, command.outcome)
        return self._next()

    async def _catch_up(self) -> None:
        name = self.state.name
        while True:
            state = self.state
            if not self._loaded:
                snapshot = await self._store.snapshot(name)
                state = _SNAPSHOT.validate_json(snapshot) if snapshot else DeskState(name)
                self._note_snapshot(state, snapshot or "")
                self.head.value = min(self.head.value, state.seq)
            events = await self._store.events(name, state.seq, PAGE)
            broken = bool(events) and events[0].seq != state.seq + 1
            if self._loaded and (broken or len(events) == PAGE):
                self._loaded = False  # pruned, or far behind: start from the snapshot
                continue
            if broken:
                raise LogDamagedError(self._store.name, f"desk {name!r} has lost events")
            state = state.fork() if events else state
            while events:
                for event in events:
                    fold(state, event)
                    self._since_snapshot += len(event.body)
                full = len(events) == PAGE
                events = await self._store.events(name, state.seq, PAGE) if full else []
            self.state, self._loaded = state, True
            self.head.reach(state.seq)
            return
