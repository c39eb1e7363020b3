"""Handing messages to the model, and announcing that it read them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from midturn.rules import frame, gate
from midturn.rules.draft import Draft
from midturn.rules.queue import expire, settle
from midturn.rules.state import DeskState, Message
from midturn.values.events import EventKind
from midturn.values.payloads import Carrier


class Capacity(NamedTuple):
    """How much a way to the model can carry. `cost` is None for what it cannot carry at all."""

    via: Carrier
    limit: float
    cost: Callable[[Message, str], int | None]


def _as_text(message: Message, text: str) -> int | None:
    has_files = message.visible_files and not message.quoted_in
    return None if has_files else frame.hook_units(text)


def _in_hook(message: Message, text: str) -> int | None:
    return None if message.suspect else _as_text(message, text)


def _in_prompt(message: Message, text: str) -> int:
    return len(text) + sum(file.size for file in message.visible_files)


HOOK = Capacity("hook", 10_000, _in_hook)  # past this the CLI swaps in a preview
TEXT = Capacity("hook", float("inf"), _as_text)
PROMPT = Capacity("prompt", 20 * 1024 * 1024, _in_prompt)  # as base64, under the API's 32 MB


class Handed(NamedTuple):
    text: str
    messages: list[Message]
    stuck: bool = False
    """The next message cannot go this way, or not yet."""


def due(desk: DeskState) -> list[Message]:
    """The waiting messages that belong in the next request, oldest first."""
    return [m for m in desk.having("waiting") if m.mode != "follow_up" or m.opened_turn]


def pick(d: Draft, queue: list[Message], capacity: Capacity) -> Handed:
    """The front of `queue` that may share the next request with what is already handed."""
    settings, company = d.settings, d.desk.having("handed")
    urgent = any(message.mode == "now" for message in queue)
    one_by_one = settings.delivery == "one_at_a_time"

    def solitary(message: Message) -> bool:
        return message.suspect or (not urgent and (message.alone or one_by_one))

    picked: list[Message] = []
    texts: list[str] = []
    room, stuck = capacity.limit, False
    leader = next((m for m in company if m.mode != "note" or m.suspect), None)
    for message in queue:
        rides_along = message.mode == "note" and not message.suspect
        if leader and not rides_along and (solitary(leader) or solitary(message)):
            break
        text = frame.frame(message, settings.timezone)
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
    return Handed("\n\n".join(texts), picked, stuck)


def record(d: Draft, handed: Handed, via: Carrier, *, ends_cut: bool = False) -> None:
    d.emit(
        EventKind.HANDED,
        messages=[message.address() for message in handed.messages],
        text=handed.text,
        via=via,
        turn=d.desk.turn and d.desk.turn.trigger_id,
        ends_cut=ends_cut,
    )


def hand(d: Draft, capacity: Capacity) -> Handed:
    """Hand the due messages to the running turn. Handed is not read: the gate stays closed."""
    expire(d)
    queue = due(d.desk)
    handed = pick(d, queue, capacity)
    if handed.messages:
        # With the whole queue on its way there is nothing left to cut the turn for, unless the
        # model also has news to hear, which only a prompt carries.
        done = len(handed.messages) == len(queue) and not d.desk.has_news
        record(d, handed, capacity.via, ends_cut=done)
    return handed


def cut_in(d: Draft, turn_seq: int) -> Handed | None:
    """Hand the due messages over in a prompt that pre-empts the turn, which then goes on.

    That takes plain text and nothing to recap. Otherwise the turn must end, and a sequel start.
    """
    expire(d)
    desk, turn = d.desk, d.desk.runs(turn_seq)
    if not turn or turn.cancel or desk.paused or desk.has_news or desk.agents:
        return None
    handed = pick(d, queue := due(desk), HOOK)
    if not queue or handed.messages != queue or any(c.side_effects for c in desk.calls.values()):
        return None
    for call in desk.calls.values():
        gate.end_call(d, gate.Ended(call, "cut"))
    record(d, handed, "prompt", ends_cut=True)
    return handed


def fail_uncarriable(d: Draft) -> None:
    """For a host that has only hooks: what they cannot carry must not close the gate for ever."""
    for message in d.desk.having("waiting"):
        cost = HOOK.cost(message, frame.frame(message, d.settings.timezone))
        if cost is None or cost > HOOK.limit:
            why = "a command hook carries only text, and at most 10,000 UTF-16 units of it"
            settle(d, message, "failed", why)


def announce(d: Draft, message: Message, *, delivered: bool) -> None:
    """Say, once, whether the turn that a message was sent into has read it."""
    d.emit(
        EventKind.STEERING, **message.address(), into_trigger_id=message.into, delivered=delivered
    )


def confirm(d: Draft, trigger_ids: Collection[str]) -> None:
    """The model has answered a request that held these messages."""
    turn = d.desk.turn
    for trigger_id in trigger_ids:
        message = d.desk.messages.get(trigger_id)
        if not message or message.state != "handed":
            continue
        d.emit(EventKind.DELIVERED, **message.address(), turn=turn and turn.trigger_id)
        if message.into or not turn:
            announce(d, message, delivered=True)
        if not turn:  # a host with its own queue: no finalizer will come
            settle(d, message, "answered")


def requeue(
    d: Draft, message: Message, *, intact: bool, suspect: bool = False, strike: bool = False
) -> None:
    """Make a message wait again. `intact`: the conversation still holds what it was given."""
    d.emit(
        EventKind.REQUEUED,
        **message.address(),
        in_conversation=intact and message.quoted_in is not None,
        suspect=suspect,
        strikes=message.strikes + strike,
    )


def doubt_hooks(d: Draft) -> None:
    """Text that hooks returned may be gone: hand over again what the model has not read."""
    for message in d.desk.having("waiting", "handed"):
        if message.quoted_in == "hook":
            requeue(d, message, intact=False)


def take(d: Draft, chosen: Collection[str], by: str) -> list[Message]:
    """Remove those of the chosen messages that are unread, for a host that queues them itself."""
    expire(d)
    turn = d.desk.turn
    unread = [m for m in d.desk.having("waiting", "handed") if m.trigger_id in chosen]
    unread = [m for m in unread if not (turn and m.opened_turn)]
    for message in unread:
        if message.into or (message.mode != "follow_up" and not d.desk.owner):
            announce(d, message, delivered=False)
        settle(d, message, "taken", by=by)
    return unread
