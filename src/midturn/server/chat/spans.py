"""Which stretch of a desk's log a request is shown."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from midturn.inbox.inbox import SteeringInbox
from midturn.values.events import AnyEvent, EventKind

CLIENT_ID = "chat_message_id"
"""The key of a message's metadata that holds the id which a chat client gave it."""
LOOK_BACK = 1000
"""How many events before the last turn are searched for the caller's last message."""


@dataclass(frozen=True, slots=True)
class Span:
    """It starts at the event `first`, and lasts until `last` and any answer under way are past."""

    first: int
    last: int
    awaited: str | None
    """A message that must be settled too."""
    alone: bool
    """Only the answer to `awaited` is shown."""


def is_own(message: Mapping[str, Any], sender: str) -> bool:
    """Whether `sender` sent it from a chat, and so has a request that waits for its answer."""
    return message["sender"] == sender and CLIENT_ID in message["metadata"]


def of_message(trigger_id: str, seq: int) -> Span:
    return Span(first=seq, last=seq, awaited=trigger_id, alone=True)


async def latest(inbox: SteeringInbox, sender: str) -> Span | None:
    """The last turn, and all since the last message of `sender`. None if there is neither.

    That turn may have ended: a client that was cut off meanwhile still needs the rest of it.
    """
    desk = await inbox.overview()
    turn, started, awaited, sent = None, 0, None, 0
    async for event in _backwards(inbox, desk.seq):
        if event.kind == EventKind.TURN_STARTED:
            turn = turn or event.payload["trigger_id"]
            if turn == event.payload["trigger_id"]:  # a retry has the name of the first try
                started = event.seq
        elif event.kind == EventKind.RECEIVED and not sent and is_own(event.payload, sender):
            awaited, sent = event.payload["trigger_id"], event.seq
        elif event.kind == EventKind.CONVERSATION_STARTED and not desk.has_work:
            break
        if started and (sent or event.seq < started - LOOK_BACK):
            break
    first = min(filter(None, (started, sent)), default=0)
    return Span(first, desk.seq, awaited, alone=False) if first else None


async def _backwards(inbox: SteeringInbox, seq: int) -> AsyncIterator[AnyEvent]:
    before = seq + 1
    while page := await inbox.bus.page(inbox.name, before=before):
        for event in page:
            yield event
        before = page[-1].seq
