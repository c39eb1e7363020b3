"""Holds: the pauses and halts of one desk, and those of the floor, which each desk copies."""

from midturn.base.errors import NotAllowedError, NotFoundError
from midturn.base.names import FLOOR
from midturn.base.validation import same_person
from midturn.rules.controls import cancel_work, check_reason
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState, Message
from midturn.values import payloads
from midturn.values.payloads import HoldKind
from midturn.values.views import Hold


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
    check_reason(d, reason)
    return _hold(d, "pause", reason, by)


def halt(d: Draft, reason: str, by: str) -> Hold:
    """Hold the desk, stop its work, and cancel all that waits but notes and pins."""
    check_reason(d, reason)
    hold = _hold(d, "halt", reason, by)
    if d.desk.name != FLOOR:
        cancel_work(d, reason, by, lambda m: not m.rides_along)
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
        cancel_work(d, hold.reason, hold.by, doomed)
