"""Controls: they act on the desk itself, without the model, and even when its inbox is full."""

from collections.abc import Callable
from dataclasses import replace

from midturn.base.errors import NotAllowedError, NotFoundError
from midturn.base.names import FLOOR
from midturn.base.validation import same_person
from midturn.rules.accepting import Post, check_turn, receive
from midturn.rules.draft import Draft
from midturn.rules.queue import check_size, settle
from midturn.rules.state import DeskState, Message
from midturn.values import payloads
from midturn.values.events import Event, EventKind
from midturn.values.payloads import HoldKind, Json
from midturn.values.views import Hold, Receipt


def check_exists(d: Draft) -> None:
    """A stop that is aimed at nothing must not look like success."""
    if not d.desk.seq:
        raise NotFoundError("desk", d.desk.name)


def _check_reason(d: Draft, reason: str) -> None:
    check_size("max_text_bytes", len(reason.encode()), d.settings.max_text_bytes)


def _cancel(d: Draft, reason: str, by: str, doomed: Callable[[Message], bool]) -> None:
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
    _check_reason(d, reason)
    _cancel(d, reason, by, lambda m: m.closes_gate and same_person(m.sender, by))


def redirect(d: Draft, post: Post) -> Receipt:
    """Cancel, and accept the message that replaces the work."""
    check_turn(d, post.trigger)
    cancel(d, "redirected", post.trigger.sender)
    unconditional = post.trigger.model_copy(update={"only_into": None})
    return receive(d, replace(post, trigger=unconditional), capped=False)


# Holds


def _own(desk: DeskState, kind: HoldKind, by: str) -> Hold | None:
    placed_here = (hold for hold in desk.holds.values() if hold.floor == (desk.name == FLOOR))
    return next((h for h in placed_here if h.kind == kind and same_person(h.by, by)), None)


def _hold(d: Draft, kind: HoldKind, reason: str, by: str) -> Hold:
    if hold := _own(d.desk, kind, by):
        return hold
    hold_id = f"{'f' if d.desk.name == FLOOR else 'h'}-{d.desk.seq + 1}"
    d.emit(payloads.Paused, by=by, hold_id=hold_id, hold_kind=kind, reason=reason)
    return d.desk.holds[hold_id]


def pause(d: Draft, reason: str, by: str) -> Hold:
    _check_reason(d, reason)
    return _hold(d, "pause", reason, by)


def halt(d: Draft, reason: str, by: str) -> Hold:
    """Hold the desk, stop its work, and cancel all that waits but notes and pins."""
    _check_reason(d, reason)
    hold = _hold(d, "halt", reason, by)
    if d.desk.name != FLOOR:
        _cancel(d, reason, by, lambda m: not m.rides_along)
    return hold


def resume(d: Draft, hold_id: str | None, by: str) -> None:
    """Lift the named hold, or else the pause of `by`, or else their halt."""
    desk = d.desk
    hold = desk.holds.get(hold_id) if hold_id else _own(desk, "pause", by) or _own(desk, "halt", by)
    if hold_id and not hold:
        raise NotFoundError("hold", hold_id)
    if not hold and all(other.floor for other in desk.holds.values()) and desk.name != FLOOR:
        hold = next(iter(desk.holds.values()), None)
    if hold and hold.floor and desk.name != FLOOR:
        raise NotAllowedError(f"{hold} is on all desks. Lift it on the floor.")
    if hold:
        d.emit(payloads.Resumed, by=by, accepted_unknown=[], hold_id=hold.id)
    elif desk.holds:
        others = "; ".join(map(str, desk.holds.values()))
        raise NotAllowedError(f"{by!r} has no hold here. Name the one to lift by its id: {others}.")


def follow_floor(d: Draft, floor: DeskState, *, halting: Hold | None = None, by: str = "") -> None:
    """Copy the floor's holds to a desk. `halting` is one that is being placed at this moment.

    A desk that learns of a halt only later keeps what was stored after it, as any desk would.
    """
    for hold in floor.holds.values():
        if is_new := hold.id not in d.desk.holds:
            d.emit(
                payloads.Paused,
                by=hold.by,
                hold_id=hold.id,
                hold_kind=hold.kind,
                reason=hold.reason,
                floor=True,
            )
        if is_new or hold == halting:
            _halt_for(d, hold, everything=hold == halting)
    for hold in d.desk.holds.values():
        if hold.floor and hold.id not in floor.holds and int(hold.id[2:]) <= floor.seq:
            d.emit(payloads.Resumed, by=by or "the floor", accepted_unknown=[], hold_id=hold.id)


def _halt_for(d: Draft, hold: Hold, *, everything: bool) -> None:
    def doomed(m: Message) -> bool:
        return not m.rides_along and (
            everything or (m.stored_at or m.created_at) <= hold.created_at
        )

    if d.desk.turn or d.desk.work or any(map(doomed, d.desk.messages.values())):
        _cancel(d, hold.reason, hold.by, doomed)


# The rest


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
