"""Transcribing a desk's voice notes, in the runner that owns it."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

from midturn.base.tasks import log, patiently
from midturn.bus import archive
from midturn.rules import queue
from midturn.rules.state import DeskState, Message
from midturn.values.attachment import Attachment

if TYPE_CHECKING:
    from midturn.turn.runner import Runner

Transcriber = Callable[[Attachment], Awaitable[str]]

TIMEOUT = 120


async def transcribe_for(runner: "Runner") -> None:
    """Run until cancelled. Steers go first: the gate is closed while they wait."""

    def waiting(desk: DeskState) -> list[Message]:
        return [m for m in desk.messages.values() if m.untranscribed and runner.owns]

    while True:
        await runner.journal.until(waiting)
        message = max(waiting(runner.journal.state), key=lambda m: m.closes_gate)
        transcript, failure = await _transcribe(runner, message)
        rule = partial(
            queue.transcribed, trigger_id=message.trigger_id, transcript=transcript, failure=failure
        )
        await patiently(partial(runner.journal.run, rule))


async def _transcribe(runner: "Runner", message: Message) -> tuple[str, str | None]:
    if not runner.transcribe:
        return "", "this desk has no transcribe= callable"
    parts = []
    try:
        for file in (file for file in message.files if file.is_voice):
            audio = await patiently(partial(archive.attachment, runner.bus, runner.desk, file))
            async with asyncio.timeout(TIMEOUT):
                parts.append(await runner.transcribe(audio))
        return runner.scrub("\n".join(parts)), None
    except Exception as error:
        log.exception("transcribe= failed for message %s", message.trigger_id)
        return "", f"transcribe= raised {type(error).__name__}"
