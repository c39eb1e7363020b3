"""Reading back what a desk's state no longer holds."""

from contextlib import aclosing

from midturn.base.errors import NotFoundError
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import describing, recap
from midturn.rules.fold import joined, message_from
from midturn.rules.state import DeskState, File, Message
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, EventKind
from midturn.values.payloads import CallInFlight, Received
from midturn.values.trigger import Trigger
from midturn.values.views import Receipt, Status


async def events_about(bus: EventBus, desk: str, trigger_id: str) -> list[AnyEvent]:
    """Those that name a message. What an erasure has yet to delete no longer counts."""
    logs = logs_of(bus)
    events = await logs.store.events_about(desk, trigger_id)
    return [event for event in events if event.seq > logs.journal(desk).state.erased_at]


async def status(bus: EventBus, desk: str, trigger_id: str) -> Status:
    """That of a settled message, with all that was said from its being read until then."""
    events = await events_about(bus, desk, trigger_id)
    if not (message := message_from(events)):
        raise NotFoundError("message", trigger_id)
    found = describing.status(message, message.reason)
    if not message.read_at or message.mode == "pin":
        return found
    settled_at = max(event.seq for event in events if event.kind == EventKind.SETTLED)
    said, output = "", None
    async with aclosing(bus.replay(desk, message.read_at)) as later:
        async for event in later:
            if event.seq >= settled_at:
                break
            if event.kind == EventKind.SAID and event.payload["turn"]:
                said = joined(said, event.payload)
            elif event.kind == EventKind.REPLY:  # format 1 has no `said`
                said, output = said or event.payload["text"], event.payload.get("output")
    reply = said if said or message.state == "answered" else None
    return found.model_copy(update={"reply": reply, "output": output})


async def receipt(bus: EventBus, desk: str, seq: int, received: Received) -> Receipt:
    async def whole(call: CallInFlight) -> ToolCall:
        if "input_seq" in call:
            (event,) = await logs_of(bus).store.events(desk, call["input_seq"] - 1, 1)
            if event.kind == EventKind.TOOL_STARTED and event.seq == call["input_seq"]:
                return ToolCall.of(event.payload)
        return ToolCall.of(call)

    return Receipt(
        trigger_id=received["trigger_id"],
        seq=seq,
        into_trigger_id=received["into_trigger_id"],
        in_flight=[await whole(call) for call in received["in_flight"]],
    )


async def attachment(bus: EventBus, desk: str, file: File) -> Attachment:
    if (data := await logs_of(bus).store.blob(desk, file.sha256)) is None:
        raise NotFoundError("attachment", file.sha256)
    return Attachment(media_type=file.media_type, data=data, name=file.name)


async def trigger(bus: EventBus, desk: str, message: Message) -> Trigger:
    start = message.not_before or message.created_at
    return Trigger.model_construct(
        id=message.trigger_id,
        text=message.text,
        sender=message.sender,
        source=message.source,
        mode=message.mode,
        created_at=message.created_at,
        not_before=message.not_before,
        expires_in=message.expires_at and message.expires_at - start,
        replaces=message.replaces,
        delivery="one_at_a_time" if message.alone else "all",
        metadata=message.metadata,
        attachments=tuple([await attachment(bus, desk, file) for file in message.files]),
    )


async def recap_for(bus: EventBus, desk: DeskState, zone: str | None, room: int) -> str:
    """What the next prompt must say about the past."""
    if not desk.has_news:
        return ""
    since = bus.replay(desk.name, desk.recap.after)
    events = [e async for e in since if e.seq <= desk.seq and recap.reported(e, desk.recap)]
    messages = {}
    for trigger_id in (e.payload["trigger_id"] for e in events if e.kind == EventKind.SETTLED):
        if message := message_from(await events_about(bus, desk.name, trigger_id)):
            messages[trigger_id] = message
    return recap.recap(desk, events, messages, zone, room)
