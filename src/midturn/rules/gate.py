"""The gate: which calls run.

Admitting a call is an append, as is receiving a message, so the two have one order in every
process. A call is either in the log before a message, and then on its receipt, or judged with it.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from midturn.rules import frame
from midturn.rules.draft import Draft
from midturn.rules.handover import HOOK
from midturn.rules.outcomes import Ended, end_call
from midturn.rules.queue import advance
from midturn.rules.state import DeskState
from midturn.values import payloads
from midturn.values.calls import ToolCall
from midturn.values.payloads import BlockReason, JudgedCall

Ruling = Literal["admitted", "held", BlockReason]
Consent = Literal["approval", "answer"]

LISTED_AGAIN = 20
"""How many of the messages that an earlier call's `had_read` lists the next one lists again."""


class Plan(NamedTuple):
    """Where a call comes from."""

    turn_seq: int
    round: int = 0
    informed_to: int = 0
    """Its agent had the results that the log held at this seq."""
    model: str | None = None


def had_read(desk: DeskState, agent_id: str | None) -> list[str]:
    """The open messages that an agent's next call was planned with."""
    if agent_id:
        return desk.agents.get(agent_id, [])
    return [message.trigger_id for message in desk.having("delivered") if message.quoted_in]


def unread_by(desk: DeskState, agent_id: str | None) -> list[str]:
    read = set(had_read(desk, agent_id))
    return [
        m.trigger_id for m in desk.messages.values() if m.closes_gate and m.trigger_id not in read
    ]


def objection(d: Draft, call: ToolCall) -> BlockReason | None:
    """Why the running turn may not make this call, if there is a reason."""
    desk, turn = d.desk, d.desk.turn
    if not turn or turn.probe:
        return "turn_ended"
    if turn.cancel:
        return "cancelled"
    if call.agent_id and call.agent_id not in desk.agents:  # left over from an earlier turn
        return "stale_agent"
    question = desk.questions.get(call.call_id)
    gated = call.side_effects or question or d.settings.skip == "all"
    if turn.closing or (gated and unread_by(desk, call.agent_id)):
        return "stale_agent" if call.agent_id else "unread"
    if call.side_effects and desk.unknown:
        return "unknown_outcome"
    approval = desk.approvals.get(call.call_id)
    if approval and approval.approved is False:
        return "rejected"
    if approval and not approval.approved and approval.expires_at <= d.now:
        return "not_approved"
    if question and question.answers is None and question.expires_at <= d.now:
        return "not_answered"
    return None


def admit(d: Draft, plan: Plan, call: ToolCall, need: Consent | None = None) -> Ruling:
    """Admit a call, block it, or hold it, in which case ask again when the log grows."""
    if not d.desk.runs(plan.turn_seq):
        return block(d, plan, call, "turn_ended")
    if call.call_id in d.desk.calls:
        return "admitted"
    advance(d)
    if reason := objection(d, call) or ("repeat" if _blind_repeat(d.desk, plan, call) else None):
        approval = d.desk.approvals.get(call.call_id)
        return block(d, plan, call, reason, approval.reason if approval else "")
    if need and _ask(d, call, need):
        return admit(d, plan, call, need)
    if d.desk.paused or not _granted(d.desk, call):
        return "held"
    d.emit(
        payloads.ToolStarted,
        **_judged(d.desk, plan, call),
        turn=d.desk.turn_id,
        round=plan.round,
        informed_to=plan.informed_to,
    )
    return "admitted"


def _blind_repeat(desk: DeskState, plan: Plan, call: ToolCall) -> bool:
    """Whether this very call has failed, and its agent has not yet learnt anything since."""
    failure = desk.failed.get(call.fingerprint) if desk.failed else None
    return failure is not None and not 0 < failure.checked_at <= plan.informed_to


def _ask(d: Draft, call: ToolCall, need: Consent) -> bool:
    """Put the call to a person, unless that has been done. An approval covers one exact input."""
    approval, settings = d.desk.approvals.get(call.call_id), d.settings
    if need == "approval" and (not approval or approval.call != call):
        until = (d.now + timedelta(seconds=settings.approval_timeout)).isoformat()
        d.emit(payloads.ApprovalRequested, **call.described(), expires_at=until)
        return True
    if need == "answer" and call.call_id not in d.desk.questions:
        until = (d.now + timedelta(seconds=settings.question_timeout)).isoformat()
        questions = call.input["questions"]
        d.emit(payloads.Question, **call.described(), questions=questions, expires_at=until)
        return True
    return False


def _granted(desk: DeskState, call: ToolCall) -> bool:
    approval, question = desk.approvals.get(call.call_id), desk.questions.get(call.call_id)
    return bool((not approval or approval.approved) and (not question or question.answers))


def deadline(desk: DeskState, call: ToolCall) -> datetime | None:
    """When a held call is refused, if nobody has answered by then."""
    asked = desk.approvals.get(call.call_id) or desk.questions.get(call.call_id)
    return asked.expires_at if asked and not _granted(desk, call) else None


def abandon(d: Draft, plan: Plan, call: ToolCall) -> None:
    """The runtime never got the verdict on this call, which therefore does not run."""
    if call.call_id in d.desk.calls:
        end_call(d, Ended(call, "denied"))
    elif call.call_id in d.desk.approvals or call.call_id in d.desk.questions:
        block(d, plan, call, "turn_ended")


def block(
    d: Draft, plan: Plan, call: ToolCall, reason: BlockReason, detail: str = ""
) -> BlockReason:
    """Record a call that will not run. Messages that block round after round starve the desk."""
    turn, rounds, first_of_round = d.desk.turn, 0, False
    if turn and reason in ("unread", "stale_agent"):
        first_of_round = plan.round != turn.blocked_round
        in_a_row = plan.round - turn.blocked_round <= 1
        rounds = turn.blocked_rounds + first_of_round if in_a_row else 1
    unread = unread_by(d.desk, call.agent_id)
    d.emit(
        payloads.ToolBlocked,
        **_judged(d.desk, plan, call),
        reason=reason,
        detail=detail,
        unread=unread[-LISTED_AGAIN:],
        round=plan.round,
        blocked_rounds=rounds,
    )
    if turn and first_of_round and rounds == d.settings.starved_after:
        d.emit(payloads.Starved, turn=turn.trigger_id, blocked_rounds=rounds, unread=unread)
    return reason


def block_in_turn(
    d: Draft, plan: Plan, call: ToolCall, reason: BlockReason, detail: str = ""
) -> None:
    if d.desk.runs(plan.turn_seq):
        block(d, plan, call, reason, detail)


def _judged(desk: DeskState, plan: Plan, call: ToolCall) -> JudgedCall:
    """To list all that was read with every call would make a long turn's log grow as its square."""
    read = had_read(desk, call.agent_id) if desk.runs(plan.turn_seq) else []
    older = [
        trigger_id
        for trigger_id in read[:-LISTED_AGAIN]
        if (m := desk.messages.get(trigger_id)) and (m.mode == "pin" or m.read_at > desk.judged_at)
    ]
    listed = older + read[-LISTED_AGAIN:]
    return JudgedCall(
        **call.described(),
        had_read=listed,
        had_read_earlier=len(read) - len(listed),
        model=plan.model,
    )


def start_agent(d: Draft, turn_seq: int, agent_id: str) -> str:
    """A subagent is as fresh as the call that launched it. Gives the pins, which it must be told.

    One that does not fit in a hook's text is unread for that subagent, which therefore cannot act.
    """
    if not d.desk.runs(turn_seq):
        return ""
    read, texts, room = had_read(d.desk, None), [], HOOK.limit
    for pin in (pin for pin in d.desk.pins if pin.trigger_id in read):
        text = frame.frame(d, replace(pin, quoted_in=None, was_handed=False))
        if (room := room - frame.hook_units(text)) >= 0:
            texts.append(text)
        else:
            read.remove(pin.trigger_id)
    d.emit(payloads.AgentStarted, agent_id=agent_id, had_read=read)
    return "\n\n".join(texts)


def agent_compacted(d: Draft, agent_id: str) -> None:
    """It may have lost the pins, and cannot be given them again, so it must report back."""
    read, pins = had_read(d.desk, agent_id), {pin.trigger_id for pin in d.desk.pins}
    if pins.intersection(read):
        kept = [trigger_id for trigger_id in read if trigger_id not in pins]
        d.emit(payloads.AgentStarted, agent_id=agent_id, had_read=kept)
