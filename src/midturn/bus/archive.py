"""Reading back what a desk's state no longer holds."""

from collections.abc import Sequence

from midturn.base.errors import NotFoundError
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import recap
from midturn.rules.fold import message_from
from midturn.rules.state import DeskState, File, Message
from midturn.values.attachment import Attachment
from midturn.values.events import Event, EventKind
from midturn.values.trigger import Trigger
from midturn.values.views import Status


async def status(bus: EventBus, desk: str, trigger_id: str) -> Status:
    events: Sequence[Event] = await logs_of(bus).store.events_about(desk, trigger_id)
    if not (message := message_from(events)):
        raise NotFoundError("message", trigger_id)
    found = Status.model_validate(message)
    if reply_seq := max(event.payload.get("reply_seq", 0) for event in events):
        reply: Event = (await logs_of(bus).store.events(desk, reply_seq - 1, 1))[0]
        return found.model_copy(update={"reply": reply.payload["text"]})
    return found


async def attachment(bus: EventBus, desk: str, file: File) -> Attachment:
    if (data := await logs_of(bus).store.blob(desk, file.sha256)) is None:
        raise NotFoundError("attachment", file.sha256)
    return Attachment(media_type=file.media_type, data=data)


async def trigger(bus: EventBus, desk: str, message: Message) -> Trigger:
    return Trigger.model_construct(
        id=message.trigger_id,
        text=message.text,
        sender=message.sender,
        source=message.source,
        mode=message.mode,
        created_at=message.created_at,
        expires_in=message.expires_at and message.expires_at - message.created_at,
        delivery="one_at_a_time" if message.alone else "all",
        metadata=message.metadata,
        attachments=tuple([await attachment(bus, desk, file) for file in message.files]),
    )


async def recap_for(bus: EventBus, desk: DeskState, zone: str | None, room: int) -> str:
    """What the next prompt must say about the past."""
    if not desk.has_news:
        return ""
    events: list[Event] = [
        e async for e in bus.replay(desk.name, desk.recap.after) if recap.reported(e, desk.recap)
    ]
    messages = {}
    for trigger_id in (e.payload["trigger_id"] for e in events if e.kind == EventKind.SETTLED):
        if message := message_from(await logs_of(bus).store.events_about(desk.name, trigger_id)):
            messages[trigger_id] = message
    return recap.recap(events, messages, desk.recap, zone, room)
