"""Accepting a message: its limits, whether it is a repeat, and what it takes the place of."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from pydantic_core import to_json

from midturn.base.errors import InboxFullError, KeyConflictError, TooLargeError, TurnEndedError
from midturn.rules.draft import Draft
from midturn.rules.queue import advance, changeable, check_size, take_back
from midturn.rules.state import DeskState, File, Message
from midturn.values import payloads
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, EventKind
from midturn.values.payloads import CallInFlight, FileInfo, Received
from midturn.values.settings import Settings
from midturn.values.trigger import Trigger, id_for_key
from midturn.values.views import Receipt

FEEDS = 10
"""In each mode, all sources but "user" together may have this many times `max_waiting`."""
SHORT_INPUT = 300
"""A `received` event copies a running call's input up to this many bytes, and else points to it."""

_SAME_IN_A_REPEAT = (
    *("text", "sender", "source", "mode", "attachments", "expires_in", "delivery", "metadata"),
    *("not_before", "replaces"),
)


@dataclass(slots=True)
class Post:
    """A trigger on its way in. `received` is its event's payload, less what only the log knows."""

    trigger: Trigger
    received: Received

    @property
    def ids(self) -> list[str]:
        """Those that an earlier copy could have. In format 1, a key had one id for all senders."""
        key = self.trigger.key
        return [self.trigger.id, id_for_key(key)] if key else [self.trigger.id]


def post(trigger: Trigger, saw_turn: str | None = None, traceparent: str | None = None) -> Post:
    received: Received = {
        "trigger_id": trigger.id,
        "text": trigger.text,
        "sender": trigger.sender,
        "source": trigger.source,
        "mode": trigger.mode,
        "attachments": [*map(_file, trigger.attachments)],
        "expires_in": trigger.expires_in.total_seconds() if trigger.expires_in else None,
        "delivery": trigger.delivery,
        "metadata": trigger.metadata,
        "key": trigger.key,
        "created_at": trigger.created_at.isoformat(),
        "into_trigger_id": saw_turn,
        "in_flight": [],
        "traceparent": traceparent,
    }
    if trigger.not_before:
        received["not_before"] = trigger.not_before.isoformat()
    if trigger.replaces:
        received["replaces"] = trigger.replaces
    return Post(trigger, received)


def _file(attachment: Attachment) -> FileInfo:
    sha256 = hashlib.sha256(attachment.data).hexdigest()
    return File(attachment.media_type, len(attachment.data), sha256, attachment.name).described()


# Repeats


def may_repeat(desk: DeskState, post: Post, searched: int) -> bool:
    """Whether the log could hold an earlier copy. It is known to hold none up to `searched`."""
    if desk.settled_at > searched:
        return True
    ids = post.ids
    return any(desk.messages[i].seq > searched for i in ids if i in desk.messages) or any(
        seq > searched and i in ids for i, seq in desk.just_settled
    )


def original(post: Post, events: Iterable[AnyEvent]) -> tuple[int, Received] | None:
    """The earlier copy among the events that name one of the post's `ids`, with its seq."""
    trigger = post.trigger
    for event in events:
        if event.kind != EventKind.RECEIVED:
            continue
        p = event.payload
        if p["trigger_id"] == trigger.id or p["sender"] == trigger.sender:
            if any(p.get(key) != post.received.get(key) for key in _SAME_IN_A_REPEAT):
                raise KeyConflictError(trigger.key or trigger.id, p["trigger_id"])
            return event.seq, p
    return None


# Accepting


def receive(d: Draft, post: Post, *, capped: bool = True) -> Receipt:
    """Accept a message. From this event on, a steer closes the gate."""
    trigger, settings, p = post.trigger, d.settings, post.received.copy()
    check_limits(trigger, settings)
    check_turn(d, trigger)
    replaced = _replaced_by(d.desk, p) if trigger.replaces else []
    crowded = capped and len(d.desk.messages) >= settings.max_waiting
    if crowded and not any(old.mode == p["mode"] for old in replaced):
        _check_room(d, p)
    desk = d.desk
    calls = [*desk.unknown.values(), *desk.calls.values()]
    if calls:
        p["in_flight"] = [_in_flight(desk, call) for call in calls]
    if desk.turn:
        p["into_trigger_id"] = desk.turn.trigger_id
    seq = d.append(payloads.Received, p).seq
    for old in (old for old in replaced if old.trigger_id in d.desk.messages):
        take_back(d, old, "retracted", f"replaced by {trigger.id}", by=trigger.sender)
    return Receipt(
        trigger_id=trigger.id, seq=seq, into_trigger_id=p["into_trigger_id"], in_flight=calls
    )


def pin(d: Draft, post: Post) -> Receipt:
    """Accept a standing instruction. To pin the very same again changes nothing."""
    advance(d)
    t = post.trigger
    new = t.replaces, t.text, t.sender, t.expires_in and t.created_at + t.expires_in
    for old in d.desk.pins:
        if (old.replaces, old.text, old.sender, old.expires_at) == new:
            return Receipt(
                trigger_id=old.trigger_id, seq=old.seq, into_trigger_id=None, in_flight=[]
            )
    return receive(d, Post(t, {**post.received, "mode": "pin"}))


def check_limits(trigger: Trigger, settings: Settings) -> None:
    check_size("max_text_bytes", len(trigger.text.encode()), settings.max_text_bytes)
    check_size("max_attachments", len(trigger.attachments), settings.max_attachments)
    for file in trigger.attachments:
        if len(file.data) > (allowed := settings.max_attachment_bytes):
            raise TooLargeError("max_attachment_bytes", len(file.data), allowed, file.name)


def check_turn(d: Draft, trigger: Trigger) -> None:
    turn = d.desk.turn
    if trigger.only_into and (not turn or turn.cancel or turn.trigger_id != trigger.only_into):
        raise TurnEndedError(trigger.only_into)


def _replaced_by(desk: DeskState, p: Received) -> list[Message]:
    """A pin's topic is the desk's. Any other belongs to a source, and for people to a sender."""
    if p["mode"] == "pin":
        return [pin for pin in desk.pins if pin.replaces == p["replaces"]]
    return [
        old
        for old in desk.messages.values()
        if (old.replaces, old.source) == (p["replaces"], p["source"])
        and (old.source != "user" or old.sender == p["sender"])
        and old.mode != "pin"
        and changeable(desk, old)
    ]


def _check_room(d: Draft, p: Received) -> None:
    advance(d)
    limit, mode, source = d.settings.max_waiting, p["mode"], p["source"]
    queue = d.desk.pins if mode == "pin" else d.desk.having("waiting")
    timer = "not_before" in p and datetime.fromisoformat(p["not_before"]) > d.now
    sources = [m.source for m in queue if m.mode == mode and m.dormant == timer]
    if sources.count(source) >= limit:
        raise InboxFullError(d.desk.name, mode, limit)
    if source != "user" and len(sources) - sources.count("user") >= FEEDS * limit:
        raise InboxFullError(d.desk.name, mode, FEEDS * limit)


def _in_flight(desk: DeskState, call: ToolCall) -> CallInFlight:
    described = cast(CallInFlight, call.described())
    if (seq := desk.admitted_at.get(call.call_id)) and len(to_json(call.input)) > SHORT_INPUT:
        described["input"], described["input_seq"] = {}, seq
    return described
