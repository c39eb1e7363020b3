"""What a runner does for its desk beside the turns, for as long as it owns it."""

import asyncio
from datetime import UTC, datetime
from functools import partial

from midturn.base.names import FLOOR
from midturn.base.tasks import log, move_on_after, patiently, race
from midturn.bus import archive
from midturn.bus.bus import EventBus
from midturn.rules import holds, outcomes, queue
from midturn.rules.state import DeskState, Message
from midturn.turn import host
from midturn.turn.host import Host
from midturn.turn.recorder import Recorder
from midturn.values.calls import ToolCall

TRANSCRIBE_SECONDS = 120
RECONCILE_SECONDS = 30
"""How long `reconcile=` may take, and how often it is asked again."""
TURN_WAITS_SECONDS = 2
"""How long a turn waits for `reconcile=`. A later answer cuts it, and its sequel is told."""


class Chores:
    def __init__(self, bus: EventBus, recorder: Recorder, functions: Host) -> None:
        self._bus, self._recorder, self._host = bus, recorder, functions
        self._journal, self._floor = recorder.journal, recorder.logs.journal(FLOOR)
        self._desk = recorder.journal.state.name
        self._floor_seq = 0
        self._asked: set[str] = set()

    async def run(self) -> None:
        """Run until cancelled."""
        await race(self._keep_time(), self._watch_floor(), self._transcribe(), self._reconcile())

    async def _keep_time(self) -> None:
        def moved(due: datetime | None, desk: DeskState) -> bool:
            return queue.deadline(desk) != due

        while True:
            due = queue.deadline(self._journal.state)
            await self._journal.until(partial(moved, due), due)
            if due and due <= datetime.now(UTC):
                await patiently(partial(self._recorder.commit, queue.advance))

    # The floor

    async def follow_floor(self) -> None:
        """Copy the floor's holds. The floor is read again afterwards, in case one was lifted."""
        while (floor := await self._floor.refresh()).seq != self._floor_seq:
            await self._recorder.commit(partial(holds.follow_floor, floor=floor))
            self._floor_seq = floor.seq

    async def _watch_floor(self) -> None:
        while True:
            await self._floor.until(lambda floor: floor.seq != self._floor_seq)
            await patiently(self.follow_floor)

    # Voice notes

    def _voice_notes(self, desk: DeskState) -> list[Message]:
        mine = desk.owner == self._recorder.runner
        return [message for message in desk.messages.values() if message.untranscribed and mine]

    async def _transcribe(self) -> None:
        """Steers go first: the gate is closed while they wait."""
        while True:
            await self._journal.until(self._voice_notes)
            message = max(self._voice_notes(self._journal.state), key=lambda m: m.closes_gate)
            text, failure = await self._hear(message)
            rule = partial(
                queue.transcribed, trigger_id=message.trigger_id, transcript=text, failure=failure
            )
            await patiently(partial(self._recorder.commit, rule))

    async def _hear(self, message: Message) -> tuple[str, str | None]:
        if not self._host.transcribe:
            return "", "this desk has no transcribe= callable"
        parts = []
        try:
            for file in (file for file in message.files if file.is_voice):
                audio = await patiently(partial(archive.attachment, self._bus, self._desk, file))
                async with asyncio.timeout(TRANSCRIBE_SECONDS):
                    parts.append(await host.call(self._desk, self._host.transcribe, audio))
            return self._recorder.scrub("\n".join(parts)), None
        except Exception as error:
            log.exception("transcribe= failed for message %s", message.trigger_id)
            return "", f"transcribe= raised {type(error).__name__}"

    # Unknown outcomes

    def _unasked(self, desk: DeskState) -> list[ToolCall]:
        calls = desk.unknown.values() if self._host.reconcile else ()
        return [call for call in calls if call.call_id not in self._asked]

    async def ask_for_outcomes(self) -> None:
        """Ask `reconcile=` again, and give it a moment to answer."""
        self._asked.clear()
        if self._unasked(self._journal.state):
            self._journal.head.wake()
            async with move_on_after(TURN_WAITS_SECONDS):
                await self._journal.until(lambda desk: not self._unasked(desk))

    async def _reconcile(self) -> None:
        while True:
            async with move_on_after(RECONCILE_SECONDS if self._asked else None):
                await self._journal.until(self._unasked)
            if not self._unasked(self._journal.state):
                self._asked.clear()
            await asyncio.gather(*map(self._ask, self._unasked(self._journal.state)))
            self._journal.head.wake()

    async def _ask(self, call: ToolCall) -> None:
        assert self._host.reconcile
        try:
            async with asyncio.timeout(RECONCILE_SECONDS):
                result = await host.call(self._desk, self._host.reconcile, call)
        except Exception:
            log.exception("reconcile= failed for call %s of desk %r", call.call_id, self._desk)
            result = None
        if result is not None:
            text = self._recorder.scrub(str(result))
            rule = partial(outcomes.learn, call_id=call.call_id, result=text, by="reconcile")
            await patiently(partial(self._recorder.commit, rule))
        self._asked.add(call.call_id)
