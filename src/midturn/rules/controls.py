"""Controls: they act on the desk itself, without the model, and even when its inbox is full."""

from collections.abc import Callable
from dataclasses import replace

from midturn.base.errors import NotFoundError
from midturn.base.validation import same_person
from midturn.rules.accepting import Post, check_turn, receive
from midturn.rules.draft import Draft
from midturn.rules.queue import check_size, settle
from midturn.rules.state import Message
from midturn.values import payloads
from midturn.values.events import Event, EventKind
from midturn.values.payloads import Json
from midturn.values.views import Receipt


def check_exists(d: Draft) -> None:
    """A stop that is aimed at nothing must not look like success."""
    if not d.desk.seq:
        raise NotFoundError("desk", d.desk.name)


def check_reason(d: Draft, reason: str) -> None:
    check_size("max_text_bytes", len(reason.encode()), d.settings.max_text_bytes)


def cancel_work(d: Draft, reason: str, by: str, doomed: Callable[[Message], bool]) -> None:
    """Close the gate for the rest of the turn, and cancel its work and the `doomed` messages."""
    turn = d.desk.turn
    d.emit(payloads.CancelRequested, turn=d.desk.turn_id, reason=reason, by=by)
    for message in list(d.desk.messages.values()):
        under_way = message.opened_turn or message.state == "delivered"
        # The finalizer settles what a running turn works on. Between a failed or cut turn and its
        # sequel there is no finalizer to come, and the work must stop all the same.
        if message.mode != "pin" and (not turn if under_way else doomed(message)):
            settle(d, message, "cancelled", reason, by=by)


def cancel(d: Draft, reason: str, by: str) -> None:
    """Stop the work, and cancel the steers that `by` has unread."""
    check_reason(d, reason)
    cancel_work(d, reason, by, lambda m: m.closes_gate and same_person(m.sender, by))


def redirect(d: Draft, post: Post) -> Receipt:
    """Cancel, and accept the message that replaces the work."""
    check_turn(d, post.trigger)
    cancel(d, "redirected", post.trigger.sender)
    unconditional = post.trigger.model_copy(update={"only_into": None})
    return receive(d, replace(post, trigger=unconditional), capped=False)


def configure(d: Draft, settings: Json, by: str) -> None:
    if not settings.items() <= d.desk.settings.items():
        d.emit(payloads.Configured, settings=settings, by=by)


def stall(d: Draft, reason: str | None, *, retrying: bool = False) -> None:
    """Say why the desk cannot work, or with None that it can again."""
    turn = d.desk.turn
    if reason != d.desk.trouble or retrying != bool(turn and turn.retrying):
        d.emit(payloads.Stalled, reason=reason, retrying=retrying)


def new_conversation(d: Draft, by: str) -> None:
    d.emit(payloads.ConversationStarted, by=by, reason="")


def record(d: Draft, name: str, payload: Json, by: str) -> Event[EventKind, payloads.Recorded]:
    return d.emit(payloads.Recorded, name=name, payload=payload, by=by)
