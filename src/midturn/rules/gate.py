"""The gate: which calls run.

Admitting a call is an append, as is receiving a message, so the two have one order in every
process. A call is either in the log before a message, and then on its receipt, or judged with it.
"""

from datetime import timedelta
from typing import Literal, NamedTuple

from midturn.rules.draft import Draft
from midturn.rules.queue import describe
from midturn.rules.state import DeskState
from midturn.values.calls import ToolCall
from midturn.values.events import EventKind

Reason = Literal[
    "unread",
    "stale_agent",
    "cancelled",
    "turn_ended",
    "unknown_outcome",
    "rejected",
    "not_approved",
    "host",
]
Outcome = Literal["ok", "error", "denied", "withdrawn", "cut", "unknown"]
Verdict = Literal["admitted", "held", Reason]

MAX_RESULT_CHARS = 20_000


class Ended(NamedTuple):
    call: ToolCall
    outcome: Outcome
    result: str = ""


def had_read(desk: DeskState, agent_id: str | None) -> list[str]:
    """The open messages that an agent's next call was planned with."""
    if agent_id:
        return desk.agents.get(agent_id, [])
    return [message.trigger_id for message in desk.having("delivered")]


def unread_by(desk: DeskState, agent_id: str | None) -> list[str]:
    read = set(had_read(desk, agent_id))
    return [
        m.trigger_id for m in desk.messages.values() if m.closes_gate and m.trigger_id not in read
    ]


def objection(d: Draft, call: ToolCall) -> Reason | None:
    """Why the running turn may not make this call, if there is a reason."""
    desk, turn = d.desk, d.desk.turn
    if not turn:
        return "turn_ended"
    if turn.cancel:
        return "cancelled"
    if call.agent_id and call.agent_id not in desk.agents:  # left over from an earlier turn
        return "stale_agent"
    gated = call.side_effects or d.settings.skip == "all"
    if turn.cut or (gated and unread_by(desk, call.agent_id)):
        return "stale_agent" if call.agent_id else "unread"
    if call.side_effects and turn.blind:
        return "unknown_outcome"
    approval = desk.approvals.get(call.call_id)
    if approval and approval.approved is False:
        return "rejected"
    if approval and not approval.approved and approval.expires_at <= d.now:
        return "not_approved"
    return None


def admit(d: Draft, turn_seq: int, call: ToolCall, *, round_: int, needs_approval: bool) -> Verdict:
    """Admit a call, block it, or hold it, in which case ask again when the log grows."""
    desk = d.desk
    if not desk.runs(turn_seq):
        return block(d, call, "turn_ended")
    if call.call_id in desk.calls:
        return "admitted"
    if reason := objection(d, call):
        return block(d, call, reason, round_)
    if needs_approval:
        approval = desk.approvals.get(call.call_id)
        if not approval or approval.call != call:  # an approval covers one exact input
            expires_at = d.now + timedelta(seconds=d.settings.approval_timeout)
            d.emit(
                EventKind.APPROVAL_REQUESTED, **describe(call), expires_at=expires_at.isoformat()
            )
            return "held"
        if not approval.approved:
            return "held"
    if desk.paused:
        return "held"
    d.emit(
        EventKind.TOOL_STARTED,
        **describe(call),
        had_read=had_read(desk, call.agent_id),
        turn=desk.turn and desk.turn.trigger_id,
    )
    return "admitted"


def block(d: Draft, call: ToolCall, reason: Reason, round_: int = 0) -> Reason:
    """Record a call that will not run. Messages that block round after round starve the desk."""
    turn, rounds, first_of_round = d.desk.turn, 0, False
    if turn and reason in ("unread", "stale_agent"):
        first_of_round = round_ != turn.blocked_round
        rounds = turn.blocked_rounds + first_of_round if round_ - turn.blocked_round <= 1 else 1
    unread = unread_by(d.desk, call.agent_id)
    d.emit(
        EventKind.TOOL_BLOCKED,
        **describe(call),
        reason=reason,
        unread=unread,
        had_read=had_read(d.desk, call.agent_id),
        round=round_,
        blocked_rounds=rounds,
    )
    if turn and first_of_round and rounds == d.settings.starved_after:
        d.emit(EventKind.STARVED, turn=turn.trigger_id, blocked_rounds=rounds, unread=unread)
    return reason


def start_agent(d: Draft, turn_seq: int, agent_id: str) -> None:
    """The main agent reads nothing between a launch and this, so the subagent inherits its view."""
    if d.desk.runs(turn_seq):
        d.emit(EventKind.AGENT_STARTED, agent_id=agent_id, had_read=had_read(d.desk, None))


def end_call(d: Draft, ended: Ended) -> None:
    """Record how a call ended. This is the one write that a former owner may still make."""
    call, outcome, result = ended
    if call.call_id in d.desk.calls:
        kept = _clip(result) if call.side_effects else ""
        d.emit(EventKind.TOOL_ENDED, **describe(call), outcome=outcome, result=kept)
    elif outcome in ("ok", "error"):
        reconcile(d, call.call_id, result, "its runner")
    elif outcome in ("denied", "withdrawn"):
        reconcile(d, call.call_id, "The call did not run.", "its runner")


def reconcile(d: Draft, call_id: str, result: str, by: str) -> None:
    """Supply an outcome that was unknown."""
    if call := d.desk.unknown.get(call_id):
        d.emit(EventKind.RECONCILED, **describe(call), result=_clip(result), by=by)


def _clip(result: str) -> str:
    extra = len(result) - MAX_RESULT_CHARS
    return f"{result[:MAX_RESULT_CHARS]}\n[and {extra:,} more characters]" if extra > 0 else result
