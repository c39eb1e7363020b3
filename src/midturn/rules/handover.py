"""Handing messages to the model, and announcing that it read them."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from midturn.rules import frame
from midturn.rules.draft import Draft
from midturn.rules.queue import advance, requeue, settle
from midturn.rules.state import DeskState, Message
from midturn.values import payloads
from midturn.values.capacity import MAX_MEDIA_A_REQUEST, MAX_REQUEST_BYTES, request_bytes
from midturn.values.payloads import Carrier


class Capacity(NamedTuple):
    """How much a way to the model can carry. `cost` is None for what it cannot carry at all."""

    via: Carrier
    limit: float
    cost: Callable[[Message, str], float | None]


def _as_text(message: Message, text: str) -> int | None:
    has_files = message.visible_files and not message.quoted_in
    return None if has_files else frame.hook_units(text)


def _in_hook(message: Message, text: str) -> int | None:
    return None if message.suspect else _as_text(message, text)


def _in_prompt(message: Message, text: str) -> float:
    """A file takes at least its share of the room, so that the limit on their count holds too."""
    share = MAX_REQUEST_BYTES / (MAX_MEDIA_A_REQUEST + 1)
    files = (max(request_bytes(f.media_type, f.size), share) for f in message.visible_files)
    return len(text) + sum(files)


HOOK = Capacity("hook", 10_000, _in_hook)  # past this the CLI swaps in a preview
TEXT = Capacity("hook", float("inf"), _as_text)
PROMPT = Capacity("prompt", MAX_REQUEST_BYTES, _in_prompt)


class Parcel(NamedTuple):
    """Text for the model, and the unread messages that are in it."""

    text: str = ""
    messages: Sequence[Message] = ()
    stuck: bool = False
    """The next message cannot go this way, or not yet."""


def due(desk: DeskState) -> list[Message]:
    """The waiting messages that belong in the next request, oldest first."""
    waiting = desk.having("waiting")
    return [m for m in waiting if not m.dormant and (m.mode != "follow_up" or m.opened_turn)]


def pick(d: Draft, queue: Sequence[Message], capacity: Capacity) -> Parcel:
    """The front of `queue` that may share the next request with what is already handed."""
    company = d.desk.having("handed")
    urgent = any(message.mode == "now" for message in queue)
    one_by_one = d.settings.delivery == "one_at_a_time"

    def solitary(message: Message) -> bool:
        return message.suspect or (not urgent and (message.alone or one_by_one))

    picked: list[Message] = []
    texts: list[str] = []
    room, stuck = capacity.limit, False
    leader = next((m for m in company if not m.rides_along or m.suspect), None)
    for message in queue:
        rides_along = message.rides_along and not message.suspect
        if leader and not rides_along and (solitary(leader) or solitary(message)):
            break
        text = frame.frame(d, message)
        cost = capacity.cost(message, text)
        gets_its_try = capacity.via == "prompt" and not picked
        if message.untranscribed or cost is None or (cost > room and not gets_its_try):
            stuck = True
            break
        room -= cost
        picked.append(message)
        texts.append(text)
        if not rides_along:
            leader = leader or message
    return Parcel("\n\n".join(texts), picked, stuck)


def record(
    d: Draft, parcel: Parcel, via: Carrier, *, ends_cut: bool = False, again: Sequence[Message] = ()
) -> None:
    d.emit(
        payloads.Handed,
        messages=[message.address() for message in parcel.messages],
        text=parcel.text,
        via=via,
        turn=d.desk.turn_id,
        ends_cut=ends_cut,
        quoted_again=[message.trigger_id for message in again],
    )


def hand(d: Draft, capacity: Capacity) -> Parcel:
    """Hand the due messages to the running turn. Handed is not read: the gate stays closed."""
    advance(d)
    if d.desk.turn and d.desk.turn.probe:
        return Parcel()
    parcel = pick(d, queue := due(d.desk), capacity)
    if parcel.messages:
        record(d, parcel, capacity.via, ends_cut=len(parcel.messages) == len(queue))
    return parcel


def fail_uncarriable(d: Draft) -> None:
    """For a host that has only hooks: what they cannot carry must not close the gate for ever."""
    for message in d.desk.having("waiting"):
        cost = HOOK.cost(message, frame.frame(d, message))
        if cost is None or cost > HOOK.limit:
            why = "a command hook carries only text, and at most 10,000 UTF-16 units of it"
            settle(d, message, "failed", why)


def announce(d: Draft, message: Message, *, delivered: bool) -> None:
    """Say, once, whether the turn that a message was sent into has read it."""
    d.emit(
        payloads.Steering, **message.address(), into_trigger_id=message.into, delivered=delivered
    )


def confirm(d: Draft, trigger_ids: Collection[str]) -> None:
    """The model has answered a request that held these messages."""
    turn = d.desk.turn
    for trigger_id in trigger_ids:
        message = d.desk.messages.get(trigger_id)
        if not message or message.state != "handed" or not message.quoted_in:
            continue
        d.emit(payloads.Delivered, **message.address(), turn=d.desk.turn_id)
        if message.into or not turn:
            announce(d, message, delivered=True)
        if not turn and message.mode != "pin":  # a host with its own queue: no finalizer will come
            settle(d, message, "answered")


def hand_without_turn(d: Draft) -> str:
    """For a host with a queue of its own. It gets nothing while a runner's turn is open."""
    return "" if d.desk.turn or d.desk.paused else hand(d, TEXT).text


def confirm_without_turn(d: Draft) -> None:
    if not d.desk.turn:
        confirm(d, [message.trigger_id for message in d.desk.having("handed")])


def doubt_hooks(d: Draft) -> None:
    """Text that hooks returned may be gone: hand over again what the model has not read."""
    for message in d.desk.having("waiting", "handed"):
        if message.quoted_in == "hook":
            requeue(d, message, intact=False)


def keep_only(d: Draft, turn_seq: int, given: Collection[str]) -> None:
    """Of what the log calls handed, only the `given` messages have reached the runtime."""
    for message in d.desk.having("handed") if d.desk.runs(turn_seq) else ():
        if message.trigger_id not in given:
            requeue(d, message, intact=False)


def lose_file(d: Draft, trigger_id: str, why: str) -> None:
    """The request went on without a file of this message, so the model has not read it whole."""
    if message := d.desk.messages.get(trigger_id):
        settle(d, message, "failed", f"an attachment did not reach the model: {why}")


def take(d: Draft, chosen: Collection[str], by: str) -> list[Message]:
    """Remove those of the chosen messages that are unread, for a host that queues them itself."""
    advance(d)
    turn = d.desk.turn
    unread = [
        m
        for m in d.desk.having("waiting", "handed")
        if m.trigger_id in chosen
        and m.mode != "pin"
        and not (m.dormant or (turn and m.opened_turn))
    ]
    for message in unread:
        if message.into or (message.mode != "follow_up" and not d.desk.owner):
            announce(d, message, delivered=False)
        settle(d, message, "taken", by=by)
    return unread
