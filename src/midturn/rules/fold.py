"""How each event changes a desk's state. A kind that is not dealt with here fails type checks."""

from collections.abc import Iterable
from dataclasses import fields, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar, assert_never

from midturn.base.names import FLOOR
from midturn.rules.state import (
    MOVES,
    Cancel,
    Checkpoint,
    DeskState,
    Failure,
    File,
    Message,
    OpenTurn,
    Recap,
)
from midturn.values import payloads
from midturn.values.calls import Approval, OpenQuestion, ToolCall
from midturn.values.events import AnyEvent, EventKind
from midturn.values.views import Hold

T = TypeVar("T")

JUST_SETTLED, LAST_BLOCKS = 64, 16


def fold(desk: DeskState, event: AnyEvent) -> None:
    """Apply the next event of the log to `desk`."""
    desk.seq, desk.hash = event.seq, event.hash
    match event.kind:
        case EventKind.RECEIVED:
            _received(desk, event.payload, event.created_at)
        case EventKind.DUE:
            _due(desk, event.payload)
        case EventKind.EDITED:
            _edited(desk, event.payload)
        case EventKind.PRIORITIZED:
            _update(desk, event.payload["trigger_id"], priority=event.payload["priority"])
        case EventKind.TRANSCRIBED:
            _update(desk, event.payload["trigger_id"], transcript=event.payload["transcript"])
        case EventKind.HANDED:
            _handed(desk, event.payload)
        case EventKind.DELIVERED:
            _delivered(desk, event.payload)
        case EventKind.REQUEUED:
            _requeued(desk, event.payload)
        case EventKind.STEERING:
            _update(desk, event.payload["trigger_id"], into=None)
        case EventKind.SETTLED:
            _settled(desk, event.payload)

        case EventKind.TURN_STARTED:
            _turn_started(desk, event.payload)
        case EventKind.SAID:
            _said(desk, event.payload)
        case EventKind.CANCEL_REQUESTED:
            _update_turn(desk, cancel=Cancel(event.payload["by"], event.payload["reason"]))
        case EventKind.AGENT_STARTED:
            desk.agents = desk.agents | {event.payload["agent_id"]: event.payload["had_read"]}
        case EventKind.COMPACTED:
            _compacted(desk)
        case EventKind.TURN_ENDED:
            _turn_ended(desk, event.payload, event.created_at)

        case EventKind.APPROVAL_REQUESTED:
            _approval_requested(desk, event.payload)
        case EventKind.APPROVAL_SETTLED:
            _approval_settled(desk, event.payload)
        case EventKind.QUESTION:
            _question(desk, event.payload)
        case EventKind.QUESTION_ANSWERED:
            _question_answered(desk, event.payload)
        case EventKind.TOOL_STARTED:
            _tool_started(desk, event.payload)
        case EventKind.TOOL_BLOCKED:
            _tool_blocked(desk, event.payload)
        case EventKind.TOOL_ENDED:
            _tool_ended(desk, event.payload)
        case EventKind.RECONCILED:
            _known(desk, event.payload["call_id"])
            _tell(desk)

        case EventKind.CONFIGURED:
            desk.settings = desk.settings | event.payload["settings"]
        case EventKind.PAUSED:
            _paused(desk, event.payload, event.created_at)
        case EventKind.RESUMED:
            _resumed(desk, event.payload)
        case EventKind.STALLED:
            desk.trouble = event.payload["reason"]
            _update_turn(desk, retrying=event.payload.get("retrying", False))
        case EventKind.CLAIMED:
            desk.owner = event.payload["runner"]
        case EventKind.RELEASED:
            desk.owner = None
        case EventKind.REWOUND:
            _rewound(desk, event.payload)
        case EventKind.CONVERSATION_STARTED if desk.turn:
            _update_turn(desk, then_afresh=True)
        case EventKind.CONVERSATION_STARTED:
            _start_afresh(desk)
        case EventKind.ERASED:
            _erased(desk)
        case EventKind.REPLY | EventKind.STARVED | EventKind.RECORDED | EventKind.PRUNED:
            pass
        case _:
            assert_never(event)


def message_from(events: Iterable[AnyEvent]) -> Message | None:
    """Rebuild a message, settled or not, from the events that name it."""
    desk, last = DeskState(""), None
    for event in events:
        if event.kind == EventKind.SETTLED and last:
            return replace(last, state=event.payload["state"], reason=event.payload["reason"])
        if event.kind == EventKind.DELIVERED and last:  # a `handed` event names no one message
            _update(desk, last.trigger_id, state="handed")
        if event.kind == EventKind.RECEIVED or last:
            fold(desk, event)
            last = next(iter(desk.messages.values()))
    return last


def joined(said: str, block: payloads.Said) -> str:
    return said + ("" if block["continues"] or not said else "\n\n") + block["text"]


def _update(desk: DeskState, trigger_id: str, **changes: Any) -> None:
    message = desk.messages[trigger_id]
    if "state" in changes and changes["state"] not in MOVES[message.state]:
        raise ValueError(f"{trigger_id} cannot go from {message.state} to {changes['state']}")
    desk.messages[trigger_id] = replace(message, **changes)


def _update_turn(desk: DeskState, **changes: Any) -> None:
    if desk.turn:
        desk.turn = replace(desk.turn, **changes)


def _tell(desk: DeskState) -> None:
    """The model must hear of this event before it acts again."""
    desk.news_at = desk.seq
    _update_turn(desk, untold=True)


def _without(items: dict[str, T], key: str) -> dict[str, T]:
    return {other: value for other, value in items.items() if other != key}


# Messages


def _received(desk: DeskState, p: payloads.Received, at: datetime) -> None:
    created_at = datetime.fromisoformat(p["created_at"])
    not_before = datetime.fromisoformat(p["not_before"]) if "not_before" in p else None
    dormant = not_before is not None and not_before > at
    lasts = p["expires_in"]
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
        expires_at=(not_before or created_at) + timedelta(seconds=lasts) if lasts else None,
        alone=p["delivery"] == "one_at_a_time",
        into=None if dormant or p["mode"] == "follow_up" else p["into_trigger_id"],
        traceparent=p["traceparent"],
        stored_at=at,
        not_before=not_before,
        replaces=p.get("replaces"),
        dormant=dormant,
        effects_before=desk.effects_ever,
    )
    if p["mode"] == "now" and not dormant:
        _update_turn(desk, cut=True)


def _due(desk: DeskState, p: payloads.Due) -> None:
    message = desk.messages.pop(p["trigger_id"])  # it joins the back of the queue
    into = None if message.mode == "follow_up" else p["into_trigger_id"]
    desk.messages[message.trigger_id] = replace(message, dormant=False, into=into)
    if message.mode == "now":
        _update_turn(desk, cut=True)


def _edited(desk: DeskState, p: payloads.Edited) -> None:
    message = desk.messages[p["trigger_id"]]
    editors = (*(name for name in message.editors if name != p["by"]), p["by"])
    _update(desk, message.trigger_id, text=p["text"], editors=editors, quoted_in=None)
    if message.was_handed:  # the old words may be in the conversation
        _update_turn(desk, untold=True)


def _handed(desk: DeskState, p: payloads.Handed) -> None:
    for address in p["messages"]:
        message = desk.messages[address["trigger_id"]]
        quoted_in = message.quoted_in or p["via"]
        _update(desk, message.trigger_id, state="handed", was_handed=True, quoted_in=quoted_in)
    for trigger_id in p.get("quoted_again", ()):
        _update(desk, trigger_id, quoted_in=p["via"])
    if p["ends_cut"]:
        _update_turn(desk, cut=False)


def _delivered(desk: DeskState, p: payloads.Delivered) -> None:
    message = desk.messages[p["trigger_id"]]
    _update(desk, message.trigger_id, state="delivered", suspect=False, read_at=desk.seq)
    if not message.rides_along:
        desk.failed = {which: f for which, f in desk.failed.items() if f.seq > message.seq}


def _requeued(desk: DeskState, p: payloads.Requeued) -> None:
    message = desk.messages[p["trigger_id"]]
    _update(
        desk,
        message.trigger_id,
        state="waiting",
        quoted_in=message.quoted_in if p["in_conversation"] else None,
        suspect=message.suspect or p["suspect"],
        strikes=p["strikes"],
    )


def _settled(desk: DeskState, p: payloads.Settled) -> None:
    _update(desk, p["trigger_id"], state=p["state"])
    message = desk.messages.pop(p["trigger_id"])
    desk.just_settled += ((message.trigger_id, desk.seq),)
    if len(desk.just_settled) > JUST_SETTLED:
        desk.settled_at, desk.just_settled = desk.just_settled[0][1], desk.just_settled[1:]
    if p["state"] in ("cancelled", "interrupted", "failed"):
        desk.news_at = desk.seq
    # A steer that was never read may have said "stop", so what was planned before it must not run.
    lost_steer = p["state"] in ("failed", "expired") and message.closes_gate
    if message.mode == "pin" and any(pin.replaces == message.replaces for pin in desk.pins):
        desk.news_at = desk.seq  # the new pin closes the gate, and says what it replaces
    elif lost_steer or (p["state"] in ("retracted", "expired", "failed") and message.was_handed):
        _tell(desk)


# Turns


def _turn_started(desk: DeskState, p: payloads.TurnStarted) -> None:
    desk.turn = OpenTurn(desk.seq, p["trigger_id"], p["quotes_past"], p.get("probe", False))
    desk.past_checkpoint, desk.recap = True, Recap(after=desk.seq)
    if not desk.failures and not desk.probe:
        desk.trouble = None
    if not desk.work:
        desk.work_from, desk.effects, desk.said, desk.answered_by = desk.seq, 0, "", ()
        desk.compactions *= any(message.opened_turn for message in desk.messages.values())
    if p["trigger_id"] in desk.messages:
        _update(desk, p["trigger_id"], opened_turn=True)


def _said(desk: DeskState, p: payloads.Said) -> None:
    desk.last_blocks = (*desk.last_blocks[-LAST_BLOCKS:], p["block_id"])
    if p["turn"]:
        desk.said = joined(desk.said, p)


def _turn_ended(desk: DeskState, p: payloads.TurnEnded, at: datetime) -> None:
    if cost := p.get("cost_usd"):
        desk.cost_usd, desk.cost_day = desk.cost_on(at) + cost, desk.day_of(at)
    turn, desk.turn = desk.turn, None
    desk.approvals, desk.questions, desk.agents = {}, {}, {}
    desk.retry_at = datetime.fromisoformat(p["retry_at"]) if p["retry_at"] else None
    desk.probe = p.get("probe_next")
    desk.failures = desk.failures + 1 if desk.retry_at else desk.failures * bool(desk.probe)
    if p["outcome"] != "stopped":  # a runner that gives up has said why
        desk.trouble = p["detail"] if desk.retry_at or desk.probe else None
    # A turn that was answered shows as much as a probe, for the suspects that wait behind it.
    still = desk.vouched and p["entry_id"] and any(m.suspect for m in desk.having("waiting"))
    desk.vouched = bool(turn and (turn.probe or still) and not desk.probe)
    if p["outcome"] != "completed" and desk.effects:
        desk.news_at = desk.seq
    if p["outcome"] == "completed" or p["entry_id"]:
        told = desk.recap.after if desk.has_news else desk.seq
        desk.checkpoint = Checkpoint(told, p["session_id"], p["entry_id"])
        desk.past_checkpoint = False
    if not desk.work:
        desk.said = ""
    if turn and turn.then_afresh:
        _start_afresh(desk)


# The conversation


def _compacted(desk: DeskState) -> None:
    _forget(desk, desk.recap.after if desk.has_news else desk.seq - 1)
    _update_turn(desk, untold=True)
    desk.compactions += 1


def _rewound(desk: DeskState, p: payloads.Rewound) -> None:
    _unquote(desk, desk.pins)
    desk.recap = Recap(p["after"], p["detail"])
    desk.past_checkpoint, desk.news_at, desk.vouched = False, desk.seq, False
    if not desk.checkpoint.session_id:  # until a turn is saved, each recap reaches this far
        desk.checkpoint = Checkpoint(p["after"])


def _unquote(desk: DeskState, messages: Iterable[Message]) -> None:
    for message in messages:
        _update(desk, message.trigger_id, quoted_in=None)


def _forget(desk: DeskState, after: int) -> None:
    """The next prompt quotes all that is open, with the side effects of the work so far."""
    _unquote(desk, [message for message in desk.messages.values() if message.quoted_in])
    desk.recap = Recap(min(after, desk.work_from) if desk.work else after, "effects")
    desk.news_at = desk.seq


def _start_afresh(desk: DeskState) -> None:
    _forget(desk, desk.seq - 1)
    desk.conversation, desk.checkpoint = desk.seq, Checkpoint(desk.recap.after)
    desk.past_checkpoint, desk.probe = False, None


# Calls


def _approval_requested(desk: DeskState, p: payloads.ApprovalRequested) -> None:
    approval = Approval(ToolCall.of(p), datetime.fromisoformat(p["expires_at"]))
    desk.approvals = desk.approvals | {p["call_id"]: approval}


def _approval_settled(desk: DeskState, p: payloads.ApprovalSettled) -> None:
    asked = desk.approvals[p["call_id"]]
    approval = replace(asked, approved=p["approved"], reason=p.get("reason", ""))
    desk.approvals = desk.approvals | {p["call_id"]: approval}


def _question(desk: DeskState, p: payloads.Question) -> None:
    until = datetime.fromisoformat(p["expires_at"])
    question = OpenQuestion(p["call_id"], p["questions"], until, p["agent_id"])
    desk.questions = desk.questions | {p["call_id"]: question}


def _question_answered(desk: DeskState, p: payloads.QuestionAnswered) -> None:
    question = replace(desk.questions[p["call_id"]], answers=p["answers"])
    desk.answered_by += (p["by"],)
    desk.questions = desk.questions | {p["call_id"]: question}


def _tool_started(desk: DeskState, p: payloads.ToolStarted) -> None:
    desk.calls = desk.calls | {p["call_id"]: ToolCall.of(p)}
    desk.admitted_at = desk.admitted_at | {p["call_id"]: desk.seq}
    desk.informed_to = desk.informed_to | {p["call_id"]: p.get("informed_to", 0)}
    desk.judged_at, desk.compactions = desk.seq, 0
    desk.effects += p["side_effects"]


def _tool_blocked(desk: DeskState, p: payloads.ToolBlocked) -> None:
    desk.approvals = _without(desk.approvals, p["call_id"])
    desk.questions = _without(desk.questions, p["call_id"])
    desk.judged_at = desk.seq
    if p["blocked_rounds"]:
        _update_turn(desk, blocked_round=p["round"], blocked_rounds=p["blocked_rounds"])


def _tool_ended(desk: DeskState, p: payloads.ToolEnded) -> None:
    call, outcome = desk.calls[p["call_id"]], p["outcome"]
    knew = desk.informed_to.get(call.call_id, 0)
    desk.calls = _without(desk.calls, call.call_id)
    desk.informed_to = _without(desk.informed_to, call.call_id)
    if outcome in ("withdrawn", "denied"):
        desk.effects -= call.side_effects
    else:
        desk.effects_ever += call.side_effects
    if outcome == "unknown":
        desk.unknown, desk.news_at = desk.unknown | {call.call_id: call}, desk.seq
    else:
        _known(desk, call.call_id)
    if call.agent_id and call.side_effects:
        _update_turn(desk, agents_acted=True)
    elif not call.agent_id and outcome == "error" and desk.turn and desk.turn.agents_acted:
        _tell(desk)  # a subagent that fails does not report what it had done
    if outcome == "error" and call.side_effects:
        desk.failed = desk.failed | {call.fingerprint: Failure(desk.seq)}
    elif outcome == "ok":
        checked = (w for w, f in desk.failed.items() if f.seq <= knew and not f.checked_at)
        desk.failed = desk.failed | {w: Failure(desk.failed[w].seq, desk.seq) for w in checked}


def _known(desk: DeskState, call_id: str) -> None:
    desk.unknown = _without(desk.unknown, call_id)
    desk.admitted_at = _without(desk.admitted_at, call_id)


# The desk


def _paused(desk: DeskState, p: payloads.Paused, at: datetime) -> None:
    hold = Hold(
        id=p.get("hold_id", f"h-{desk.seq}"),
        kind=p.get("hold_kind", "pause"),
        by=p["by"],
        reason=p.get("reason", ""),
        created_at=at,
        floor=p.get("floor", desk.name == FLOOR),
    )
    desk.holds = desk.holds | {hold.id: hold}
    if hold.kind == "halt":
        desk.news_at = desk.seq


def _resumed(desk: DeskState, p: payloads.Resumed) -> None:
    desk.holds = _without(desk.holds, p["hold_id"]) if "hold_id" in p else {}
    for call_id in p["accepted_unknown"]:
        _known(desk, call_id)


def _erased(desk: DeskState) -> None:
    seq = desk.seq
    blank = DeskState(desk.name, seq, desk.hash, conversation=seq, checkpoint=Checkpoint(seq))
    for each in fields(blank):
        setattr(desk, each.name, getattr(blank, each.name))
    desk.recap, desk.erased_at = Recap(seq), seq
