"""A runner owns a desk, starts its turns one at a time, and finalizes each."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from midturn.base.errors import StoreUnavailableError, TurnCancelledError
from midturn.base.tasks import log, patiently, stop, uninterrupted
from midturn.base.validation import storable
from midturn.bus import archive
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import frame, gate, turns
from midturn.rules.draft import Draft
from midturn.rules.handover import Handed
from midturn.rules.recap import MAX_CHARS
from midturn.rules.state import DeskState
from midturn.rules.turns import Ending
from midturn.turn.sigterm import draining_on_sigterm
from midturn.turn.turn import Turn
from midturn.turn.voice import Transcriber, transcribe_for
from midturn.values.calls import ToolCall
from midturn.values.trigger import Trigger

T = TypeVar("T")
Reconciler = Callable[[ToolCall], Awaitable[str | None]]

RECONCILE_SECONDS = 30
"""How long `reconcile=` may take, and how often an idle desk asks it again."""


class Runner:
    def __init__(self, bus: EventBus, desk: str) -> None:
        self.bus, self.desk = bus, desk
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self.journal, self.marker = logs_of(bus).journal(desk), logs_of(bus).marker(desk)
        self.transcribe: Transcriber | None = None
        self.reconcile: Reconciler | None = None
        self.current: Turn | None = None
        self.connection: object = None
        """The conversation that the last turn ran in."""
        self._owed: list[Callable[[Draft], None]] = []
        self._one_turn = asyncio.Lock()
        self._voice: asyncio.Task[None] | None = None

    # Writing

    def owe(self, rule: Callable[[Draft], None]) -> None:
        """Record a fact with the next commit that succeeds, however long the store is down."""
        self._owed.append(rule)

    async def commit(self, rule: Callable[[Draft], T]) -> T:
        owed = self._owed.copy()

        def with_owed(d: Draft) -> T:
            for earlier in owed:
                earlier(d)
            return rule(d)

        result = await self.journal.run(with_owed)
        self._owed = [earlier for earlier in self._owed if earlier not in owed]
        return result

    async def flush(self) -> None:
        try:
            await self.commit(lambda _: None)
        except StoreUnavailableError as error:
            log.warning("Desk %r will record its last steps later: %s", self.desk, error.cause)

    # Owning the desk

    @property
    def owns(self) -> bool:
        return self.journal.state.owner == self.id

    async def try_claim(self) -> bool:
        """Take the desk unless a living runner has it. Hold the lease while you call this."""
        await logs_of(self.bus).leases.ensure(self.id)
        logs_of(self.bus).runners.add(self.release)
        if not self.owns:
            owner = (await self.journal.refresh()).owner
            lapsed = owner if owner and not await logs_of(self.bus).leases.alive(owner) else None
            await self.commit(lambda d: turns.claim(d, self.id, lapsed))
        if self.owns and not self._voice:
            self._voice = asyncio.create_task(transcribe_for(self))
        return self.owns

    async def claim(self) -> None:
        """Stand by until the desk is ours."""
        while not await patiently(self.try_claim):
            await self.journal.until(lambda desk: not desk.owner, _in(0.5))

    async def release(self) -> None:
        """Give the desk up, so that a runner on standby can take it at once."""
        logs_of(self.bus).runners.discard(self.release)
        voice, self._voice = self._voice, None
        await stop(voice)
        try:
            await self.commit(lambda d: turns.release(d, self.id))
            await logs_of(self.bus).leases.end(self.id)
        except StoreUnavailableError as error:
            log.warning("Desk %r is left to its lease running out: %s", self.desk, error.cause)

    # Turns

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Turn]:
        async with self._one_turn:
            with draining_on_sigterm(), logs_of(self.bus).leases.holding(self.id):
                try:
                    while not (turn := await self.next_turn()):
                        await self.claim()
                    async with self.finalizing(turn):
                        yield turn
                except asyncio.CancelledError:
                    await uninterrupted(self.release())
                    raise

    async def next_turn(self, leave: Callable[[], bool] = bool) -> Turn | None:
        """Start a turn once there is work. None if the desk is not ours, or we should `leave`."""
        await patiently(lambda: logs_of(self.bus).leases.ensure(self.id))

        def may_leave() -> bool:  # not between a cut turn and its sequel
            return leave() and not self.journal.state.having("delivered")

        while self.owns and not may_leave():
            await self._ask_for_outcomes()
            if turn := await patiently(partial(self.try_start, turns.start_turn)):
                return turn
            desk, now = self.journal.state, datetime.now(UTC)
            times = [desk.retry_at, _in(RECONCILE_SECONDS) if desk.unknown else None]
            await self.journal.until(
                lambda desk: (
                    not self.owns or may_leave() or turns.can_start(self.journal.draft(desk))
                ),
                min((time for time in times if time and time > now), default=None),
            )
        return None

    async def try_start(
        self, rule: Callable[[Draft, str], Handed | None], recap_chars: int = MAX_CHARS
    ) -> Turn | None:
        """Start a turn by `rule`, which is given the recap."""
        if self._owed or self.journal.state.turn:
            await self.commit(self._end_stray_turn)
        seen = self.journal.draft()
        recap = await archive.recap_for(self.bus, seen.desk, seen.settings.timezone, recap_chars)

        def start(d: Draft) -> tuple[DeskState, Handed] | None:
            if d.desk.owner != self.id or d.desk.news_at != seen.desk.news_at:
                return None
            before, handed = d.desk, rule(d, recap)
            return (before, handed) if handed else None

        started = await self.journal.run(start)
        return await self._open(*started) if started else None

    def _end_stray_turn(self, d: Draft) -> None:
        """A turn whose start was committed, although this runner was told otherwise."""
        if d.desk.turn and d.desk.owner == self.id:
            turns.end_turn(d, d.desk.turn.seq, Ending("stopped", "the store failed", intact=False))

    async def _open(self, before: DeskState, handed: Handed) -> Turn | None:
        if not (running := self.journal.state.turn) or not self.owns:
            return None
        quoted = [message for message in handed.messages if not message.quoted_in]
        files = [file for message in quoted for file in message.visible_files]
        if opener := before.messages.get(running.trigger_id):
            trigger = await archive.trigger(self.bus, self.desk, opener)
        else:  # a prompt typed into Claude Code itself
            trigger = Trigger.model_construct(id=running.trigger_id, source="terminal")
        return Turn(
            trigger=trigger,
            prompt=frame.stamp(handed.text, self.marker),
            attachments=[await archive.attachment(self.bus, self.desk, file) for file in files],
            journal=self.journal,
            seq=running.seq,
            sent=[message.trigger_id for message in handed.messages],
            leans_on_history=any(message.quoted_in for message in before.messages.values()),
        )

    @asynccontextmanager
    async def finalizing(self, turn: Turn) -> AsyncIterator[None]:
        """Run the finalizer on every way out."""
        self.current = turn
        ending: Ending | None = Ending("stopped", "its runner stopped")
        try:
            yield
            ending = Ending("halted", "the host left the turn") if turn.driver else None
        except TurnCancelledError:
            pass
        except Exception as error:
            ending = Ending("crashed", f"the host raised {type(error).__name__}")
            raise
        finally:
            await uninterrupted(self._finalize(turn, ending))

    async def _finalize(self, turn: Turn, ending: Ending | None) -> None:
        if ending:
            turn.stop(ending)
            ending = replace(ending, intact=False)
        if driver := turn.driver:
            await asyncio.wait([driver])
            if not driver.cancelled():
                failure = driver.exception()
                why = f"the CLI failed with {type(failure).__name__}"
                ending = Ending("crashed", why, intact=False) if failure else driver.result()
        self.end(turn, ending or Ending("completed", turn.reply, intact=False))
        await self.flush()

    def end(self, turn: Turn, ending: Ending) -> None:
        self.current = None
        if ending.outcome == "completed":
            self.owe(turn.confirm)
        ending = replace(ending, text=self.scrub(ending.text))
        self.owe(partial(turns.end_turn, turn_seq=turn.seq, ending=ending))

    def scrub(self, text: str) -> str:
        """Make text from the model or a tool fit for the log, where the marker must not appear."""
        return storable(text).replace(self.marker, "")

    async def _ask_for_outcomes(self) -> None:
        if not self.reconcile:
            return
        for call in self.journal.state.unknown.values():
            try:
                async with asyncio.timeout(RECONCILE_SECONDS):
                    result = await self.reconcile(call)
            except Exception:
                log.exception("reconcile= failed for call %s of desk %r", call.call_id, self.desk)
            else:
                if result is not None:
                    text = self.scrub(str(result))
                    self.owe(
                        partial(gate.reconcile, call_id=call.call_id, result=text, by="reconcile")
                    )


def _in(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)
