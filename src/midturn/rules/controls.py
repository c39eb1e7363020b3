"""Controls: they act on the desk itself, without the model, and even when its inbox is full."""

from dataclasses import replace
from typing import Any

from midturn.base.errors import NotFoundError
from midturn.rules import gate
from midturn.rules.draft import Draft
from midturn.rules.queue import Post, check_size, check_turn, receive, settle
from midturn.values.events import Event, EventKind


def cancel(d: Draft, reason: str, by: str) -> None:
    """Close the gate for the rest of the turn, and cancel the steers that `by` has unread."""
    turn = d.desk.turn
    check_size("max_text_bytes", len(reason.encode()), d.settings.max_text_bytes)
    d.emit(EventKind.CANCEL_REQUESTED, turn=turn and turn.trigger_id, reason=reason, by=by)
    for message in list(d.desk.messages.values()):
        under_way = message.opened_turn or message.state == "delivered"
        own_steer = message.closes_gate and message.sender.casefold() == by.casefold()
        # The finalizer settles what a running turn works on. Between a failed or cut turn and its
        # sequel there is no finalizer to come, and the work must stop all the same.
        if (under_way and not turn) or (own_steer and not under_way):
            settle(d, message, "cancelled", reason, by=by)


def redirect(d: Draft, post: Post) -> Event:
    """Cancel, and accept the message that replaces the work."""
    check_turn(d, post.trigger)
    cancel(d, "redirected", post.trigger.sender)
    unconditional = post.trigger.model_copy(update={"only_into": None})
    return receive(d, replace(post, trigger=unconditional), capped=False)


def pause(d: Draft, by: str) -> None:
    if not d.desk.paused:
        d.emit(EventKind.PAUSED, by=by)


def halt(d: Draft, reason: str, by: str) -> None:
    pause(d, by)
    cancel(d, reason, by)


def resume(d: Draft, by: str) -> None:
    """End a pause, and accept the calls whose outcome is unknown."""
    desk = d.desk
    if desk.paused or desk.unknown or (desk.turn and desk.turn.blind):
        d.emit(EventKind.RESUMED, accepted_unknown=list(desk.unknown), by=by)


def decide(d: Draft, call_id: str, approved: bool, by: str) -> None:
    """Approve or reject a call. One that a timeout or a newer steer has doomed cannot be."""
    approval = d.desk.approvals.get(call_id)
    if not approval or approval.approved is not None or gate.objection(d, approval.call):
        raise NotFoundError("call waiting for approval with the id", call_id)
    d.emit(EventKind.APPROVAL_SETTLED, call_id=call_id, approved=approved, by=by)


def configure(d: Draft, settings: dict[str, Any], by: str) -> None:
    if not settings.items() <= d.desk.settings.items():
        d.emit(EventKind.CONFIGURED, settings=settings, by=by)
