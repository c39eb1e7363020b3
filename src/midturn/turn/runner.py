"""A runner owns a desk, starts its turns one at a time, and finalizes each."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from midturn.base.errors import StoreUnavailableError, TurnCancelledError
from midturn.base.tasks import log, move_on_after, patiently, stop, uninterrupted
from midturn.bus import archive
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import controls, frame, owning, starting
from midturn.rules.draft import Draft
from midturn.rules.finalizer import Ending
from midturn.rules.handover import Parcel
from midturn.rules.queue import advance, check_size
from midturn.rules.recap import MAX_CHARS
from midturn.rules.starting import Preface
from midturn.rules.state import DeskState
from midturn.turn import host
from midturn.turn.chores import Chores
from midturn.turn.host import Host
from midturn.turn.recorder import Recorder
from midturn.turn.sigterm import CancelTask, draining_on_sigterm
from midturn.turn.turn import LiveTurn, Opening
from midturn.values.trigger import Trigger

T = TypeVar("T")
StartRule = Callable[[Draft, Preface], Parcel | None]

STANDBY_SECONDS = 0.25
CONTEXT_SECONDS = 30
CONTEXT_RETRY_SECONDS = 2
DRAINED = Ending("stopped", "its runner stopped", intact=False)


class Runner:
    def __init__(self, bus: EventBus, desk: str) -> None:
        self.bus, self.desk, self._logs = bus, desk, logs_of(bus)
        self.id = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self.recorder = Recorder(self._logs, desk, self.id)
        self.journal = self.recorder.journal
        self._host = Host()
        self._current: LiveTurn | None = None
        self._one_turn = asyncio.Lock()
        self._chores: tuple[Chores, asyncio.Task[None]] | None = None

    @property
    def current(self) -> LiveTurn | None:
        return self._current

    def serve(self, functions: Host) -> None:
        self._host = functions

    async def commit(self, rule: Callable[[Draft], T]) -> T:
        return await self.recorder.commit(rule)

    def stall(self, reason: str, *, retrying: bool = False) -> None:
        """Tell senders why the desk cannot work."""

        def stall(d: Draft) -> None:
            if d.desk.owner == self.id:
                controls.stall(d, self.recorder.scrub(reason), retrying=retrying)

        self.recorder.note(stall)

    # Owning the desk

    @property
    def owns(self) -> bool:
        return self.journal.state.owner == self.id

    async def try_claim(self) -> bool:
        """Take the desk unless a living runner has it. Hold the lease while you call this."""
        await self._logs.leases.ensure(self.id)
        self._logs.runners.add(self.release)
        if not self.owns:
            await self._stop_chores()
            lapsed = await self._logs.leases.lapsed((await self.journal.refresh()).owner)
            await self.commit(lambda d: owning.claim(d, self.id, lapsed))
        if self.owns and not self._chores:
            # The desk has a log by now, so a halt of the floor either finds it or is seen here.
            await (chores := Chores(self.bus, self.recorder, self._host)).follow_floor()
            self._chores = chores, self._logs.scope.start(chores.run())
        return self.owns

    async def claim(self) -> None:
        """Stand by until the desk is ours."""
        while not await patiently(self.try_claim):
            async with move_on_after(STANDBY_SECONDS):
                await self.journal.until(lambda desk: not desk.owner)

    async def release(self) -> None:
        """Give the desk up, so that a runner on standby can take it at once.

        Raises:
            StoreUnavailableError: What the desk did last could not be recorded.
        """
        self._logs.runners.discard(self.release)
        await self._stop_chores()
        try:
            await self.commit(lambda d: owning.release(d, self.id))
            await self._logs.leases.end(self.id)
        except StoreUnavailableError as error:
            if self.recorder.behind:
                raise
            log.warning("Desk %r is left to its lease running out: %s", self.desk, error.cause)

    async def _stop_chores(self) -> None:
        chores, self._chores = self._chores, None
        await stop(chores[1] if chores else None)

    # Starting turns

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[LiveTurn]:
        async with self._one_turn:
            with draining_on_sigterm(self._when_at_rest), self._logs.leases.holding(self.id):
                try:
                    while not (turn := await self.next_turn()):
                        await self.claim()
                    async with self.finalizing():
                        yield turn
                except asyncio.CancelledError:
                    await uninterrupted(self.release())
                    raise

    def _when_at_rest(self, cancel: CancelTask) -> None:
        """A loop of the host's own runs its tools in the very task that is to be cancelled."""

        async def wait() -> None:
            if turn := self._current:
                turn.stop(DRAINED)
                await turn.rest(unless=lambda: self._current is not turn)
            cancel()

        self._logs.scope.start(wait())

    async def next_turn(
        self, unless: Callable[[DeskState], bool] = lambda _: False
    ) -> LiveTurn | None:
        """Start a turn once there is work. None if the desk is not ours, or once `unless` holds."""
        await patiently(lambda: self._logs.leases.ensure(self.id))

        def start(d: Draft, preface: Preface) -> Parcel | None:
            return None if unless(d.desk) else starting.start_turn(d, preface)

        while self.owns and self._chores and not unless(self.journal.state):
            await self._tidy()
            at = starting.starts_at(self.journal.draft())
            if at and at <= datetime.now(UTC):
                await self._chores[0].ask_for_outcomes()
                if turn := await patiently(partial(self.try_start, start)):
                    return turn
            else:
                await self._wait_for_change(unless, at)
        return None

    async def _tidy(self) -> None:
        if self.recorder.behind or self.journal.state.turn:
            await patiently(lambda: self.commit(lambda d: owning.end_stray_turn(d, self.id)))

    async def _wait_for_change(
        self, unless: Callable[[DeskState], bool], at: datetime | None
    ) -> None:
        def changed(desk: DeskState) -> bool:
            moved = starting.starts_at(self.journal.draft(desk)) != at
            return moved or desk.turn is not None or not self.owns or unless(desk)

        await self.journal.until(changed, at)

    async def try_start(self, rule: StartRule, recap_chars: int = MAX_CHARS) -> LiveTurn | None:
        """Start a turn by `rule`. The caller must `finish` it."""
        await self._tidy()
        if (context := await self._context()) is None:
            return None
        seen = self.journal.draft()
        recap = await archive.recap_for(self.bus, seen.desk, seen.settings.timezone, recap_chars)
        preface = Preface(recap, context, self._host.system_prompt_sha256)

        def start(d: Draft) -> tuple[DeskState, Parcel, int] | None:
            advance(d)
            if d.desk.owner != self.id or d.desk.news_at != seen.desk.news_at:
                return None
            before, parcel = d.desk.fork(), rule(d, preface)
            return (before, parcel, d.desk.turn.seq) if parcel and d.desk.turn else None

        if started := await self.commit(start):
            self._current = await self._open(*started)
        return self._current if started else None

    async def _context(self) -> str | None:
        """None if the host's function failed. The model must not act without what it would give."""
        if not self._host.context:
            return ""
        try:
            async with asyncio.timeout(CONTEXT_SECONDS):
                text = self.recorder.scrub(await host.call(self.desk, self._host.context) or "")
            check_size(
                "max_text_bytes", len(text.encode()), self.journal.draft().settings.max_text_bytes
            )
        except Exception as error:
            reason = f"context= failed with {type(error).__name__}"
            if self.journal.state.trouble != reason:
                log.exception("context= failed on desk %r, whose messages wait", self.desk)
            self.stall(reason)
            await asyncio.sleep(CONTEXT_RETRY_SECONDS)
            return None
        return text

    async def _open(self, before: DeskState, parcel: Parcel, seq: int) -> LiveTurn | None:
        if not (logged := self.journal.state.runs(seq)):
            return None
        lost = [] if logged.probe else [m for m in before.work if not m.quoted_in]
        quoted = [*lost, *(message for message in parcel.messages if not message.quoted_in)]
        files = [file for message in quoted for file in message.visible_files]
        if opener := before.messages.get(logged.trigger_id):
            trigger = await archive.trigger(self.bus, self.desk, opener)
        else:  # a prompt typed into Claude Code itself
            trigger = Trigger.model_construct(id=logged.trigger_id, source="terminal")
        opening = Opening(
            seq=seq,
            trigger=trigger,
            prompt=frame.stamp(parcel.text, self.recorder.marker),
            attachments=[await archive.attachment(self.bus, self.desk, file) for file in files],
            messages=[message.trigger_id for message in parcel.messages],
            leans_on_history=any(message.quoted_in for message in before.messages.values()),
        )
        return LiveTurn(self.recorder, opening)

    # Ending them

    @asynccontextmanager
    async def finalizing(self) -> AsyncIterator[None]:
        """Run the finalizer of the current turn on every way out."""
        ending: Ending | None = DRAINED
        try:
            yield
            ending = None
        except TurnCancelledError:
            ending = None
        except Exception as error:
            ending = Ending("crashed", f"the host raised {type(error).__name__}", intact=False)
            raise
        finally:
            await uninterrupted(self.finish(ending))

    async def finish(self, ending: Ending | None = None) -> None:
        if not (turn := self._current):
            return
        failures = self.journal.state.failures
        try:
            await turn.finish(ending)
        finally:
            self._current = None
        if not failures and (desk := self.journal.state).failures:
            log.warning("Desk %r holds its queue, and will try again: %s", self.desk, desk.trouble)
