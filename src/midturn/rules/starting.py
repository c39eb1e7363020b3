"""Starting a turn: when, and with which prompt."""

from datetime import datetime, timedelta
from typing import NamedTuple

from midturn.rules import frame
from midturn.rules.draft import Draft
from midturn.rules.handover import PROMPT, Capacity, Parcel, announce, due, pick, record
from midturn.rules.queue import advance, requeue
from midturn.rules.state import DeskState, Message
from midturn.values import payloads

DEBOUNCE_CEILING = 5
"""However messages keep coming, a turn starts this many times `debounce` after the first."""


class Preface(NamedTuple):
    """What the runner has gathered for a turn."""

    recap: str = ""
    context: str = ""
    system_prompt_sha256: str | None = None


def _lineup(desk: DeskState) -> list[Message]:
    """A missed steer goes before any follow-up. Notes and pins ride along, but start nothing."""
    queue = due(desk)
    if desk.work or not all(message.rides_along for message in queue):
        return queue
    follow_ups = [m for m in desk.having("waiting") if m.mode == "follow_up" and not m.dormant]
    if not follow_ups:
        return []
    return [*queue, max(follow_ups, key=lambda message: message.priority)]


def starts_at(d: Draft) -> datetime | None:
    """When the next turn may start, or None if that takes more than time."""
    desk, lineup = d.desk, _lineup(d.desk)
    if desk.turn or desk.paused or not (lineup or desk.work):
        return None
    if any(message.untranscribed for message in lineup):
        return None
    if desk.retry_at:
        return desk.retry_at
    quiet = timedelta(seconds=d.settings.debounce)
    if not quiet or desk.work or any(message.mode == "now" for message in lineup):
        return d.now
    times = [m.stored_at or m.created_at for m in lineup if not m.rides_along]
    return min(max(times) + quiet, min(times) + DEBOUNCE_CEILING * quiet)


def can_start(d: Draft) -> bool:
    return (at := starts_at(d)) is not None and at <= d.now


def start_turn(d: Draft, preface: Preface, capacity: Capacity = PROMPT) -> Parcel | None:
    """Start the next turn if there is work for one, and return its prompt."""
    if not d.desk.turn:
        for message in d.desk.having("handed"):  # by `take_text`, outside any turn
            requeue(d, message, intact=False)
    advance(d)
    if not can_start(d):
        return None
    lineup = _lineup(d.desk)
    opener = min(d.desk.work + lineup, key=lambda message: message.rides_along)
    if d.desk.probe:
        _open(d, opener.trigger_id, preface, probe=True)
        texts = preface.recap, frame.context(preface.context), frame.PROBE
        record(d, parcel := Parcel("\n\n".join(filter(None, texts))), capacity.via)
        return parcel
    return begin(d, opener.trigger_id, preface, capacity, lineup)


def begin(d: Draft, name: str, preface: Preface, via: Capacity, lineup: list[Message]) -> Parcel:
    """Open the turn `name`: the recap, lost pins, the work that a cut turn left, and the lineup."""
    _open(d, name, preface)
    read = [m for m in d.desk.having("delivered") if m.mode != "pin" or not m.quoted_in]
    texts = [preface.recap, frame.context(preface.context), *(frame.frame(d, m) for m in read)]
    room = via._replace(limit=via.limit - sum(map(frame.hook_units, texts)))
    parcel = pick(d, [d.desk.messages[message.trigger_id] for message in lineup], room)
    parcel = parcel._replace(text="\n\n".join(filter(None, [*texts, parcel.text])))
    if parcel.text:
        record(d, parcel, via.via, again=[message for message in read if not message.quoted_in])
    return parcel


def _open(d: Draft, name: str, preface: Preface, *, probe: bool = False) -> None:
    announce_missed(d)
    quotes_past = bool(preface.recap) and d.desk.recap.detail == "everything"
    p = payloads.TurnStarted(trigger_id=name, runner=d.desk.owner, quotes_past=quotes_past)
    if probe:
        p["probe"] = True
    if preface.context:
        p["context"] = preface.context
    if preface.system_prompt_sha256:
        p["system_prompt_sha256"] = preface.system_prompt_sha256
    d.append(payloads.TurnStarted, p)


def announce_missed(d: Draft) -> None:
    for message in d.desk.having("waiting"):
        if message.into:
            announce(d, message, delivered=False)
