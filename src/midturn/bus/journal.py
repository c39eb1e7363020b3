"""Running rules against a desk's log.

A rule decides on the state that this process last saw, and its events are appended if the log still
ends there. If another process got there first, the journal catches up and the rule decides again;
if that happens right after a read, the journal first waits for its turn (see `stores/line.py`). A
rule that appends nothing is answered from a state that was read during the call. Either way its
answer held at some moment of the call, and no other writer can put that moment off for ever.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

from midturn.base.errors import StoreUnavailableError
from midturn.base.names import desk_key
from midturn.base.tasks import log, move_on_after, resolve
from midturn.bus import snapshots, telemetry
from midturn.bus.changes import PAGE
from midturn.bus.committer import Committer
from midturn.bus.folding import Folding
from midturn.rules import holds
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState
from midturn.stores.base import Append, Work
from midturn.stores.line import Place
from midturn.stores.pages import Page
from midturn.values.events import Event, EventKind

T = TypeVar("T")

SNAPSHOT_BYTES = 16 * 1024
LOST_EVENTS = (
    "The store lost events that it had accepted, as after a failover or a restore. "
    "Check what was sent and done, then resume."
)

_DELETES = (EventKind.PRUNED, EventKind.ERASED)


@dataclass(slots=True)
class Command:
    rule: Callable[[Draft], Any]
    blobs: Mapping[str, bytes] | None
    answer: asyncio.Future[Any]
    outcome: Any = None
    fresh: bool = False
    """The log has been read since it was asked."""


@dataclass(slots=True)
class Proposal:
    """What a desk's queued commands decided."""

    commands: list[Command]
    drafts: list[Draft]
    append: Append
    size: int


class Journal:
    """One desk's log as this process sees it. `state` is always a committed one."""

    def __init__(self, name: str, committer: Committer) -> None:
        self.state, self.key = DeskState(name), desk_key(name)
        self.head = committer.changes.head(self.key)
        self.losses = 0
        """Grows each time that this process finds events gone from the store."""
        self.lookouts: set[Callable[[DeskState], object]] = set()
        """Each sees the states that are about to be committed. What it runs shares that commit."""
        self._committer, self._store = committer, committer.store
        self._place = Place(self._store, self.key)
        self._queue: list[Command] = []
        self._proposal: Proposal
        self._busy = self._loaded = self._must_halt = False
        self._doubts = self.head.doubts
        self._snapshot_seq = self._snapshot_size = self._since_snapshot = 0

    def run(
        self, rule: Callable[[Draft], T], blobs: Mapping[str, bytes] | None = None
    ) -> asyncio.Future[T]:
        """Commit what `rule` emits, then give its result. If cancelled, it may still commit."""
        self._store.home.check()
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
        self._store.home.check()
        async with move_on_after((by - datetime.now(UTC)).total_seconds() if by else None):
            while not ready(self.state):
                if self._is_behind() or self._must_halt:
                    await self._refresh_or_pause()
                else:
                    await self.head.woken()

    async def _refresh_or_pause(self) -> None:
        try:
            await self.refresh()
        except StoreUnavailableError:
            await asyncio.sleep(0.25)

    def _is_behind(self) -> bool:
        head = self.head
        return not self._loaded or head.value > self.state.seq or head.doubts != self._doubts

    def draft(self, state: DeskState | None = None) -> Draft:
        return Draft(state or self.state, datetime.now(UTC), self._committer.in_force)

    # What follows runs for one batch of commands at a time.

    def _next(self) -> None:
        self._busy = bool(self._queue or self._place.writer)
        if not self._busy:
            return
        if not self._queue:
            self._committer.reads.start(self._leave_line())
        elif self._is_behind():
            self._committer.reads.start(self._read_for([]))
        else:
            self._committer.enlist(self)

    async def _leave_line(self) -> None:
        await self._place.leave()
        self._next()

    def propose(self) -> Append | None:
        """Run the queued rules. With nothing to append, see to the commands here."""
        state, drafts = self.state, []
        entries: list[Event] = []
        blobs: dict[str, bytes] = {}
        if self._must_halt:
            draft = self.draft()
            holds.halt(draft, LOST_EVENTS[: draft.settings.max_text_bytes], "midturn")
            state, drafts, entries = draft.desk, [draft], draft.entries.copy()
        for command in self._queue:  # a lookout may add to it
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
                for lookout in self.lookouts:
                    lookout(state)
        commands, self._queue = self._queue, []
        if not entries:
            self._answer_without_append(commands)
            return None
        size, deletes = 0, False
        for entry in entries:
            size += len(entry.body)
            deletes |= entry.kind in _DELETES  # the last snapshot may lose its place in the log
        snapshot = snapshots.dump(state) if deletes or self._snapshot_pays(state, size) else None
        work = None if (work := _work(state)) == _work(self.state) else Work(*work)
        append = Append(self.key, entries, work, snapshot, blobs, self._place.writer)
        self._proposal = Proposal(commands, drafts, append, size)
        return append

    def _answer_without_append(self, commands: list[Command]) -> None:
        self._must_halt = False  # if it was set, the desk is halted already
        for command in commands:
            if command.fresh:
                resolve(command.answer, command.outcome)
        if unanswered := [command for command in commands if not command.answer.done()]:
            self._committer.reads.start(self._read_for(unanswered))
        else:
            self._next()

    def _snapshot_pays(self, state: DeskState, size: int) -> bool:
        """Whether it would be cheaper to read than the log since the last one."""
        shorter = state.seq - self._snapshot_seq > 2 * len(state.messages)
        return shorter and self._since_snapshot + size > max(SNAPSHOT_BYTES, self._snapshot_size)

    def appended(self, outcome: bool | Exception) -> None:
        proposal = self._proposal
        del self._proposal
        if isinstance(outcome, Exception):
            self._fail(proposal.commands, outcome)
        elif outcome:
            self._committed(proposal)
        else:
            self._committer.reads.start(self._read_for(proposal.commands, lost=proposal))

    def _committed(self, proposal: Proposal) -> None:
        before, snapshot = self.state, proposal.append.snapshot
        self.state, self._must_halt = proposal.drafts[-1].desk, False
        self._since_snapshot += proposal.size
        if snapshot:
            self._snapshot_seq, self._snapshot_size = self.state.seq, len(snapshot)
            self._since_snapshot = 0
        if proposal.append.writer:
            self._place.used()
        for command in proposal.commands:
            resolve(command.answer, command.outcome)
        self.head.reach(self.state.seq, self.state.hash)
        self._next()
        telemetry.observe(before, proposal.drafts)

    def _fail(self, commands: list[Command], error: Exception) -> None:
        for command in commands:
            resolve(command.answer, error)
        self._next()

    async def _read_for(self, commands: list[Command], lost: Proposal | None = None) -> None:
        """Catch up with the log, then decide these commands and the queued ones."""
        try:
            if lost and any(command.fresh for command in commands):
                await self._place.wait_for_turn()
            asked = commands + self._queue
            was_ours = await self._catch_up(lost.append.entries[0] if lost else None)
        except Exception as error:
            queued, self._queue = self._queue, []
            return self._fail(commands + queued, error)
        if lost and was_ours:
            return self._committed(lost)
        for command in asked:
            command.fresh = True
        self._queue[:0] = commands
        return self._committer.enlist(self)

    async def _catch_up(self, own: Event | None) -> bool:
        """Or stop and say so, if the log goes on with `own`: the answer to that commit was lost."""
        known, doubts = max(self.head.value, self.state.seq), self.head.doubts
        if self._loaded:
            folding = Folding(self._store, self.state)
            page = await folding.next_page()
            if own and page and page.rows[0][1] == own.hash:
                return True
            folding.state = self.state.fork() if page else self.state
            if page.end.seq - self.state.seq <= PAGE and await folding.fold(page):
                self._since_snapshot += folding.size
                self.state = folding.state
            else:  # far behind, pruned, or no longer the log that this process knew
                self._must_halt |= _has_lost(page, self.state)
                await self._load()
        else:
            await self._load()
        if self.state.seq < known:
            self._must_halt, self.head.value = True, self.state.seq
        if self._must_halt:
            self.losses += 1
            log.error("Halting desk %r: the store has lost events", self.state.name)
        self._doubts = doubts
        self.head.reach(self.state.seq, self.state.hash)
        return False

    async def _load(self) -> None:
        folding, seq, size = await snapshots.restore(self._store, self.state.name)
        self.state, self._loaded = folding.state, True
        self._snapshot_seq, self._snapshot_size, self._since_snapshot = seq, size, folding.size


def _has_lost(page: Page, state: DeskState) -> bool:
    """Whether the page after a state shows that the state's last event is not in the log."""
    if first := next(iter(page), None):
        return first.seq == state.seq + 1 and first.prev_hash != state.hash
    return (page.end.seq, page.end.hash) != (state.seq, state.hash)


def _work(state: DeskState) -> tuple[bool, str | None, float | None]:
    if state.has_work:
        return True, state.owner, None
    due_at = state.work_at
    return False, state.owner, due_at.timestamp() if due_at else None
