"""Keeping a call at the gate until the log gives a verdict."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from midturn.base.errors import StoreUnavailableError
from midturn.rules import gate
from midturn.rules.draft import Draft
from midturn.turn.recorder import Recorder
from midturn.turn.refusals import refusal
from midturn.turn.seam import Admission
from midturn.values.calls import ToolCall
from midturn.values.payloads import BlockReason

Decide = Callable[[Draft], tuple[gate.Ruling, str]]
"""Gives the ruling, and any words for the model that go with it."""


class Veto(NamedTuple):
    """A reason not to run a call that lies outside the log."""

    reason: BlockReason
    detail: str = ""


async def verdict(recorder: Recorder, plan: gate.Plan, call: ToolCall, decide: Decide) -> Admission:
    """Commit `decide`, and again whenever the call is held and the log would let it go."""
    journal = recorder.journal
    try:
        ruling, detail = await recorder.commit(decide)
        while ruling == "held":
            await journal.until(
                lambda desk: decide(journal.draft(desk))[0] != "held",
                gate.deadline(journal.state, call),
            )
            ruling, detail = await recorder.commit(decide)
    except BaseException as error:  # it may have been admitted all the same
        recorder.note(partial(gate.abandon, plan=plan, call=call))
        if isinstance(error, StoreUnavailableError):
            return refusal("store")
        raise
    if ruling != "admitted":
        return refusal(ruling, detail)
    question = journal.state.questions.get(call.call_id)
    approved = call.call_id in journal.state.approvals
    return Admission(True, approved=approved, answers=question.answers if question else None)
