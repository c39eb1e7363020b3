"""Accepting messages, and changing them while they wait."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from midturn.base.errors import (
    InboxFullError,
    InvalidInputError,
    NotFoundError,
    NotWaitingError,
    TooLargeError,
    TurnEndedError,
)
from midturn.rules.draft import Draft
from midturn.rules.state import Message
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.events import Event, EventKind
from midturn.values.payloads import FinalState
from midturn.values.trigger import Trigger


@dataclass(slots=True)
class Post:
    """A trigger on its way in, with its `content_of` and what its sender's process knew."""

    trigger: Trigger
    content: dict[str, Any]
    saw_turn: str | None = None
    traceparent: str | None = None


def content_of(trigger: Trigger) -> dict[str, Any]:
    """The part of a `received` event that a repeated send must match."""
    return {
        "text": trigger.text,
        "sender": trigger.sender,
        "source": trigger.source,
        "mode": trigger.mode,
        "attachments": [*map(_file, trigger.attachments)],
        "expires_in": trigger.expires_in.total_seconds() if trigger.expires_in else None,
        "delivery": trigger.delivery,
        "metadata": trigger.metadata,
    }


def _file(attachment: Attachment) -> dict[str, Any]:
    sha256 = hashlib.sha256(attachment.data).hexdigest()
    return {"media_type": attachment.media_type, "size": len(attachment.data), "sha256": sha256}


def describe(call: ToolCall) -> dict[str, Any]:
    """A call, as events show it."""
    return {name: getattr(call, name) for name in call.__slots__}


def receive(d: Draft, post: Post, *, capped: bool = True) -> Event:
    """Accept a message. From this event on, a steer closes the gate."""
    trigger, settings, turn = post.trigger, d.settings, d.desk.turn
    check_size("max_text_bytes", len(trigger.text.encode()), settings.max_text_bytes)
    check_size("max_attachments", len(trigger.attachments), settings.max_attachments)
    for attachment in trigger.attachments:
        check_size("max_attachment_bytes", len(attachment.data), settings.max_attachment_bytes)
    check_turn(d, trigger)
    if capped and len(d.desk.messages) >= settings.max_waiting:
        expire(d)
        if sum(m.mode == trigger.mode for m in d.desk.having("waiting")) >= settings.max_waiting:
            raise InboxFullError(d.desk.name, trigger.mode, settings.max_waiting)
    calls = d.desk.unknown | d.desk.calls
    return d.append(
        EventKind.RECEIVED,
        {
            "trigger_id": trigger.id,
            **post.content,
            "key": trigger.key,
            "created_at": trigger.created_at.isoformat(),
            "into_trigger_id": turn.trigger_id if turn else post.saw_turn,
            "in_flight": [*map(describe, calls.values())],
            "traceparent": post.traceparent,
        },
    )


def check_turn(d: Draft, trigger: Trigger) -> None:
    turn = d.desk.turn
    if trigger.only_into and (not turn or turn.cancel or turn.trigger_id != trigger.only_into):
        raise TurnEndedError(trigger.only_into)


def check_size(limit: str, size: int, allowed: int) -> None:
    if size > allowed:
        raise TooLargeError(limit, size, allowed)


def settle(
    d: Draft, message: Message, state: FinalState, reason: str | None = None, **facts: Any
) -> None:
    """Give a message its one final state."""
    d.emit(
        EventKind.SETTLED,
        **message.address(),
        state=state,
        reason=reason,
        was_handed=message.was_handed,
        **facts,
    )


def expire(d: Draft) -> None:
    """Settle the notes and follow-ups whose time ran out before they were handed over."""
    for message in d.desk.having("waiting"):
        if message.expires_at and message.expires_at <= d.now and not message.was_handed:
            settle(d, message, "expired")


def _untouched(d: Draft, trigger_id: str) -> Message:
    expire(d)
    message = d.desk.messages.get(trigger_id)
    if not message:
        raise NotFoundError("message", trigger_id)
    if message.was_handed:
        raise NotWaitingError(trigger_id, "handed" if message.state == "waiting" else message.state)
    return message


def edit(d: Draft, trigger_id: str, text: str, by: str) -> None:
    message = _untouched(d, trigger_id)
    check_size("max_text_bytes", len(text.encode()), d.settings.max_text_bytes)
    if not text.strip() and not message.files:
        raise InvalidInputError("text: is empty. To take the message back, retract it.")
    d.emit(EventKind.EDITED, **message.address(), text=text, by=by)


def retract(d: Draft, trigger_id: str, by: str) -> None:
    settle(d, _untouched(d, trigger_id), "retracted", by=by)


def prioritize(d: Draft, trigger_id: str, priority: int, by: str) -> None:
    message = _untouched(d, trigger_id)
    if message.mode != "follow_up":
        raise InvalidInputError(
            f"Only follow-ups have a priority. Message {trigger_id} is a {message.mode}, "
            "which goes in the order sent."
        )
    d.emit(EventKind.PRIORITIZED, **message.address(), priority=priority, by=by)


def discard(d: Draft, chosen: Collection[str], by: str) -> list[str]:
    """Retract the chosen messages that were never handed over, and return their ids."""
    dropped = [m for m in d.desk.having("waiting") if not m.was_handed and m.trigger_id in chosen]
    for message in dropped:
        settle(d, message, "retracted", "discarded", by=by)
    return [message.trigger_id for message in dropped]


def transcribed(d: Draft, trigger_id: str, transcript: str, failure: str | None) -> None:
    """Record what a voice note says, or fail it."""
    message = d.desk.messages.get(trigger_id)
    if not message or not message.untranscribed:
        return
    if not failure and not transcript.strip():
        failure = "no speech was recognised"
    if not failure and len(transcript.encode()) > d.settings.max_text_bytes:
        failure = "its transcript is past max_text_bytes"
    if failure:
        settle(d, message, "failed", f"the voice note was not transcribed: {failure}")
    else:
        d.emit(EventKind.TRANSCRIBED, **message.address(), transcript=transcript)
