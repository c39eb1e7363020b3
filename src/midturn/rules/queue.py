"""What happens to messages while they wait: time passes, and people change their minds."""

from collections.abc import Collection
from datetime import datetime

from midturn.base.errors import InvalidInputError, NotFoundError, NotWaitingError, TooLargeError
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState, Message
from midturn.values import payloads
from midturn.values.payloads import FinalState


def check_size(limit: str, size: int, allowed: int) -> None:
    if size > allowed:
        raise TooLargeError(limit, size, allowed)


def settle(
    d: Draft,
    message: Message,
    state: FinalState,
    reason: str | None = None,
    *,
    by: str | None = None,
    reply_seq: int | None = None,
) -> None:
    """Give a message its one final state."""
    p = payloads.Settled(
        trigger_id=message.trigger_id,
        sender=message.sender,
        source=message.source,
        metadata=message.metadata,
        state=state,
        reason=reason,
        was_handed=message.was_handed,
    )
    if by:
        p["by"] = by
    if reply_seq:
        p["reply_seq"] = reply_seq
    d.append(payloads.Settled, p)


def requeue(
    d: Draft, message: Message, *, intact: bool, suspect: bool = False, strike: bool = False
) -> None:
    """Make a message wait again. `intact`: the conversation still holds what it was given."""
    d.emit(
        payloads.Requeued,
        **message.address(),
        in_conversation=intact and message.quoted_in is not None,
        suspect=suspect,
        strikes=message.strikes + strike,
    )


def changeable(desk: DeskState, message: Message) -> bool:
    """Whether it is unread, and in no request but one that has failed."""
    retrying = bool(desk.turn and desk.turn.retrying)
    return message.state == "waiting" or (message.state == "handed" and retrying)


def take_back(
    d: Draft, message: Message, state: FinalState, reason: str | None = None, by: str | None = None
) -> None:
    if message.state == "handed":
        requeue(d, message, intact=True)
    settle(d, message, state, reason, by=by)


# Time


def _expiry(desk: DeskState, message: Message) -> datetime | None:
    mortal = message.expires_at and (message.mode == "pin" or changeable(desk, message))
    return message.expires_at if mortal else None


def deadline_of(desk: DeskState, message: Message) -> datetime | None:
    """The next moment at which `advance` has something to do to it."""
    return message.not_before if message.dormant else _expiry(desk, message)


def deadline(desk: DeskState) -> datetime | None:
    times = (deadline_of(desk, message) for message in desk.messages.values())
    return min(filter(None, times), default=None)


def advance(d: Draft) -> None:
    """Settle the messages whose time has run out, and fire the timers whose time has come."""
    timed = [m for m in d.desk.messages.values() if m.expires_at or m.dormant]
    for message in sorted(timed, key=lambda m: m.not_before or m.created_at):
        if (expiry := _expiry(d.desk, message)) and expiry <= d.now:
            _expire(d, message)
        elif message.dormant and message.not_before and message.not_before <= d.now:
            d.emit(payloads.Due, **message.address(), into_trigger_id=d.desk.turn_id)


def _expire(d: Draft, message: Message) -> None:
    """Work that is to be tried again must not run without a correction that it had read."""
    if message.trigger_id not in d.desk.messages:
        return
    take_back(d, message, "expired")
    if message.read_at and message.mode in ("steer", "now"):
        for other in d.desk.having("waiting"):
            if other.read_at and other.seq < message.seq and not other.rides_along:
                settle(d, other, "interrupted", "a correction to it expired before it could run")


# Changes


def _unread(d: Draft, trigger_id: str) -> Message:
    advance(d)
    message = d.desk.messages.get(trigger_id)
    if not message:
        raise NotFoundError("message", trigger_id)
    if message.mode == "pin":
        raise InvalidInputError(f"{trigger_id} is a pin. Unpin it, or pin its key again.")
    if not changeable(d.desk, message):
        raise NotWaitingError(trigger_id, message.state)
    return message


def edit(d: Draft, trigger_id: str, text: str, by: str) -> None:
    message = _unread(d, trigger_id)
    check_size("max_text_bytes", len(text.encode()), d.settings.max_text_bytes)
    if not text.strip() and not message.files:
        raise InvalidInputError("text: is empty. To take the message back, retract it.")
    if message.state == "handed":
        requeue(d, message, intact=True)
    d.emit(payloads.Edited, **message.address(), text=text, by=by)


def retract(d: Draft, trigger_id: str, by: str) -> None:
    take_back(d, _unread(d, trigger_id), "retracted", by=by)


def prioritize(d: Draft, trigger_id: str, priority: int, by: str) -> None:
    message = _unread(d, trigger_id)
    if message.mode != "follow_up":
        raise InvalidInputError(
            f"Only follow-ups have a priority. Message {trigger_id} is a {message.mode}, "
            "which goes in the order sent."
        )
    d.emit(payloads.Prioritized, **message.address(), priority=priority, by=by)


def discard(d: Draft, chosen: Collection[str], by: str) -> list[str]:
    """Retract those of the chosen messages that still can be, and return their ids."""
    dropped = [
        m
        for m in d.desk.messages.values()
        if m.trigger_id in chosen and m.mode != "pin" and changeable(d.desk, m)
    ]
    for message in dropped:
        take_back(d, message, "retracted", "discarded", by)
    return [message.trigger_id for message in dropped]


def unpin(d: Draft, key: str, by: str) -> None:
    advance(d)
    if not (pin := next((m for m in d.desk.pins if m.replaces == key), None)):
        raise NotFoundError("pin with the key", key)
    take_back(d, pin, "retracted", "unpinned", by)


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
        d.emit(payloads.Transcribed, **message.address(), transcript=transcript)
