"""How an admitted call ends."""

from typing import NamedTuple

from midturn.base.errors import NotFoundError
from midturn.rules.draft import Draft
from midturn.values import payloads
from midturn.values.calls import ToolCall
from midturn.values.payloads import CallOutcome

MAX_RESULT_CHARS = 20_000


class Ended(NamedTuple):
    call: ToolCall
    outcome: CallOutcome
    result: str = ""


def end_call(d: Draft, ended: Ended) -> None:
    """Record how a call ended. This is the one write that a former owner may still make."""
    call, outcome, result = ended
    if call.call_id in d.desk.calls:
        if outcome in ("cut", "unknown"):  # it got no answer
            outcome = "unknown" if call.side_effects else "cut"
        kept, clipped = _clip(result)
        d.emit(
            payloads.ToolEnded, **call.described(), outcome=outcome, result=kept, clipped=clipped
        )
    elif outcome in ("ok", "error"):
        learn(d, call.call_id, result, "its runner")
    elif outcome in ("denied", "withdrawn"):
        learn(d, call.call_id, "The call did not run.", "its runner")


def learn(d: Draft, call_id: str, result: str, by: str) -> None:
    """Supply an outcome, if it is still unknown."""
    if call_id in d.desk.unknown:
        reconcile(d, call_id, result, by)


def reconcile(d: Draft, call_id: str, result: str, by: str) -> None:
    if not (call := d.desk.unknown.get(call_id)):
        raise NotFoundError("call of unknown outcome with the id", call_id)
    kept, clipped = _clip(result)
    d.emit(payloads.Reconciled, **call.described(), result=kept, clipped=clipped, by=by)


def _clip(result: str) -> tuple[str, bool]:
    if (extra := len(result) - MAX_RESULT_CHARS) <= 0:
        return result, False
    return f"{result[:MAX_RESULT_CHARS]}\n[and {extra:,} more characters]", True
