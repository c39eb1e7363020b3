"""Deleting a desk's transcripts."""

import asyncio

from midturn.base.names import desk_key
from midturn.bus.bus import EventBus, logs_of
from midturn.stores.copies import Copies, Sessions
from midturn.stores.transcripts import TranscriptTable
from midturn.values.events import AnyEvent, EventKind


async def erase_transcripts(bus: EventBus, desk: str) -> None:
    """Delete every transcript of a desk, from the store and from this machine.

    Call it once the desk has no owner, who could save again, and while its log still names the
    sessions that ran it.
    """
    logs, key = logs_of(bus), desk_key(desk)
    table = TranscriptTable(logs.store)
    sessions = Sessions(logs.marker(desk), key)
    sessions.add(*await table.sessions(key))
    async for event in bus.replay(desk):
        if event.kind == EventKind.TURN_ENDED:
            sessions.add(event.payload["session_id"])
    for copies in {Copies.of({}), *await table.copies(key)}:
        await asyncio.to_thread(copies.erase, sessions)
    await table.drop(key)


async def prune_transcripts(bus: EventBus, desk: str, through: AnyEvent) -> None:
    """Delete the saved turns that began no later than the event `through`.

    If the conversation still needs one of them, its next connection starts a new one with a recap.
    """
    millis = int(through.created_at.timestamp() * 1000)
    await TranscriptTable(logs_of(bus).store).drop(desk_key(desk), millis)
