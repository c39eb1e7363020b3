"""How each event changes a desk's state."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from midturn.rules.state import Cancel, Checkpoint, DeskState, File, Message, Recap, RunningTurn
from midturn.values.calls import Approval, ToolCall
from midturn.values.events import Event, EventKind

T = TypeVar("T")
Payload = dict[str, Any]
Fold = Callable[[DeskState, Payload], None]
_FOLDS: dict[EventKind, Fold] = {}


def fold(desk: DeskState, event: Event) -> None:
    """Apply the next event of the log to `desk`."""
    desk.seq, desk.hash = event.seq, event.hash
    if change := _FOLDS.get(event.kind):
        change(desk, event.payload)


def message_from(events: Iterable[Event]) -> Message | None:
    """Rebuild a message, settled or not, from the events that name it."""
    desk, last = DeskState(""), None
    for event in events:
        if event.kind == EventKind.SETTLED and last:
            return replace(last, state=event.payload["state"], reason=event.payload["reason"])
        if event.kind == EventKind.RECEIVED or last:
            fold(desk, event)
            last = next(iter(desk.messages.values()))
    return last


def _on(kind: EventKind) -> Callable[[Fold], Fold]:
    return lambda change: _FOLDS.setdefault(kind, change)


def _update(desk: DeskState, trigger_id: str, **changes: Any) -> None:
    desk.messages[trigger_id] = replace(desk.messages[trigger_id], **changes)


def _update_turn(desk: DeskState, **changes: Any) -> None:
    if desk.turn:
        desk.turn = replace(desk.turn, **changes)


def _without(items: dict[str, T], key: str) -> dict[str, T]:
    return {other: value for other, value in items.items() if other != key}


def _call(p: Payload) -> ToolCall:
    return ToolCall(p["call_id"], p["tool_name"], p["input"], p["side_effects"], p["agent_id"])


@_on(EventKind.RECEIVED)
def _received(desk: DeskState, p: Payload) -> None:
    created_at = datetime.fromisoformat(p["created_at"])
    desk.messages[p["trigger_id"]] = Message(
        trigger_id=p["trigger_id"],
        seq=desk.seq,
        text=p["text"],
        sender=p["sender"],
        source=p["source"],
        mode=p["mode"],
        created_at=created_at,
        metadata=p["metadata"],
        files=tuple([File(**file) for file in p["attachments"]]),
        expires_at=created_at + timedelta(seconds=p["expires_in"]) if p["expires_in"] else None,
        alone=p["delivery"] == "one_at_a_time",
        into=p["into_trigger_id"] if p["mode"] != "follow_up" else None,
        traceparent=p["traceparent"],
    )
    if p["mode"] == "now":
        _update_turn(desk, cut=True)


@_on(EventKind.EDITED)
def _edited(desk: DeskState, p: Payload) -> None:
    _update(desk, p["trigger_id"], text=p["text"])


@_on(EventKind.PRIORITIZED)
def _prioritized(desk: DeskState, p: Payload) -> None:
    _update(desk, p["trigger_id"], priority=p["priority"])


@_on(EventKind.TRANSCRIBED)
def _transcribed(desk: DeskState, p: Payload) -> None:
    _update(desk, p["trigger_id"], transcript=p["transcript"])


@_on(EventKind.HANDED)
def _handed(desk: DeskState, p: Payload) -> None:
    for address in p["messages"]:
        message = desk.messages[address["trigger_id"]]
        quoted_in = message.quoted_in or p["via"]
        _update(desk, message.trigger_id, state="handed", was_handed=True, quoted_in=quoted_in)
    if p["ends_cut"]:
        _update_turn(desk, cut=False)


@_on(EventKind.DELIVERED)
def _delivered(desk: DeskState, p: Payload) -> None:
    _update(desk, p["trigger_id"], state="delivered", suspect=False)
    _update_turn(desk, answered=True)


@_on(EventKind.REQUEUED)
def _requeued(desk: DeskState, p: Payload) -> None:
    message = desk.messages[p["trigger_id"]]
    _update(
        desk,
        message.trigger_id,
        state="waiting",
        quoted_in=message.quoted_in if p["in_conversation"] else None,
        suspect=message.suspect or p["suspect"],
        strikes=p["strikes"],
    )


@_on(EventKind.STEERING)
def _steering(desk: DeskState, p: Payload) -> None:
    _update(desk, p["trigger_id"], into=None)


@_on(EventKind.SETTLED)
def _settled(desk: DeskState, p: Payload) -> None:
    message = desk.messages.pop(p["trigger_id"])
    desk.settled_at = desk.seq
    if p["state"] in ("cancelled", "interrupted", "failed"):
        desk.news_at = desk.seq
    if p["state"] == "failed" and message.closes_gate:
        _update_turn(desk, cut=True)  # it may have said "stop": the model must hear that it failed


@_on(EventKind.TURN_STARTED)
def _turn_started(desk: DeskState, p: Payload) -> None:
    desk.turn = RunningTurn(desk.seq, p["trigger_id"], p["quotes_past"], blind=bool(desk.unknown))
    desk.past_checkpoint, desk.recap = True, Recap(after=desk.seq)
    if not desk.having("delivered"):
        desk.effects = 0
    if p["trigger_id"] in desk.messages:
        _update(desk, p["trigger_id"], opened_turn=True)


@_on(EventKind.CANCEL_REQUESTED)
def _cancel_requested(desk: DeskState, p: Payload) -> None:
    _update_turn(desk, cancel=Cancel(p["by"], p["reason"]))


@_on(EventKind.AGENT_STARTED)
def _agent_started(desk: DeskState, p: Payload) -> None:
    desk.agents = desk.agents | {p["agent_id"]: p["had_read"]}


@_on(EventKind.TURN_ENDED)
def _turn_ended(desk: DeskState, p: Payload) -> None:
    desk.turn, desk.approvals, desk.agents = None, {}, {}
    desk.retry_at = datetime.fromisoformat(p["retry_at"]) if p["retry_at"] else None
    desk.failures = desk.failures + 1 if desk.retry_at else 0
    if p["outcome"] == "completed":
        told = desk.recap.after if desk.has_news else desk.seq
        desk.checkpoint = Checkpoint(told, p["session_id"], p["entry_id"])
        desk.past_checkpoint = False
    elif desk.effects:
        desk.news_at = desk.seq


@_on(EventKind.APPROVAL_REQUESTED)
def _approval_requested(desk: DeskState, p: Payload) -> None:
    approval = Approval(_call(p), datetime.fromisoformat(p["expires_at"]))
    desk.approvals = desk.approvals | {p["call_id"]: approval}


@_on(EventKind.APPROVAL_SETTLED)
def _approval_settled(desk: DeskState, p: Payload) -> None:
    approval = replace(desk.approvals[p["call_id"]], approved=p["approved"])
    desk.approvals = desk.approvals | {p["call_id"]: approval}


@_on(EventKind.TOOL_STARTED)
def _tool_started(desk: DeskState, p: Payload) -> None:
    desk.calls = desk.calls | {p["call_id"]: _call(p)}
    desk.effects += p["side_effects"]


@_on(EventKind.TOOL_BLOCKED)
def _tool_blocked(desk: DeskState, p: Payload) -> None:
    desk.approvals = _without(desk.approvals, p["call_id"])
    if p["blocked_rounds"]:
        _update_turn(desk, blocked_round=p["round"], blocked_rounds=p["blocked_rounds"])


@_on(EventKind.TOOL_ENDED)
def _tool_ended(desk: DeskState, p: Payload) -> None:
    call = desk.calls[p["call_id"]]
    desk.calls = _without(desk.calls, call.call_id)
    if p["outcome"] in ("withdrawn", "denied"):
        desk.effects -= call.side_effects
    if p["outcome"] == "unknown":
        desk.unknown = desk.unknown | {call.call_id: call}
        desk.news_at = desk.seq


@_on(EventKind.RECONCILED)
def _reconciled(desk: DeskState, p: Payload) -> None:
    desk.unknown = _without(desk.unknown, p["call_id"])
    desk.news_at = desk.seq


@_on(EventKind.CONFIGURED)
def _configured(desk: DeskState, p: Payload) -> None:
    desk.settings = desk.settings | p["settings"]


@_on(EventKind.PAUSED)
def _paused(desk: DeskState, p: Payload) -> None:
    desk.paused = True


@_on(EventKind.RESUMED)
def _resumed(desk: DeskState, p: Payload) -> None:
    desk.paused, desk.unknown = False, {}
    _update_turn(desk, blind=False)


@_on(EventKind.CLAIMED)
def _claimed(desk: DeskState, p: Payload) -> None:
    desk.owner = p["runner"]


@_on(EventKind.RELEASED)
def _released(desk: DeskState, p: Payload) -> None:
    desk.owner = None


@_on(EventKind.REWOUND)
def _rewound(desk: DeskState, p: Payload) -> None:
    desk.recap = Recap(p["after"], p["detail"])
    desk.past_checkpoint, desk.news_at = False, desk.seq
