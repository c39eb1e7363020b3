"""Why work waits, in words for its sender."""

from collections.abc import Callable
from functools import partial

from midturn.rules.draft import Draft
from midturn.rules.frame import local_time
from midturn.rules.state import Message


def of_desk(d: Draft, *, served: bool) -> str | None:
    """What holds up all of a desk's work. `served`: a runner has it, or a worker could take it."""
    desk = d.desk
    if desk.holds:
        return f"the desk is held: {'; '.join(map(str, desk.holds.values()))}"
    if desk.trouble:
        return desk.trouble
    if not served:
        return "no runner has the desk"
    if desk.unknown:
        return f"side effects are blocked until the outcome of {', '.join(desk.unknown)} is known"
    for approval in desk.approvals.values():
        if approval.approved is None:
            return f"call {approval.call.call_id} waits for approval"
    for question in desk.questions.values():
        if question.answers is None:
            return f"question {question.call_id} waits for an answer"
    if desk.has_work and not desk.owner:
        return "the desk waits for a free place on a worker"
    return None


def of_messages(d: Draft, desks_reason: str | None) -> Callable[[Message], str | None]:
    transcribing = any(message.untranscribed for message in d.desk.messages.values())
    return partial(_of_message, d, desks_reason, transcribing)


def _of_message(
    d: Draft, desks_reason: str | None, transcribing: bool, message: Message
) -> str | None:
    turn = d.desk.turn
    if message.dormant and message.not_before:
        return f"it is set for {local_time(message.not_before, d.settings.timezone)}"
    if message.mode == "pin" and message.state == "delivered":
        return None
    if desks_reason or message.state != "waiting":
        return desks_reason
    if message.untranscribed:
        return "its voice note is being transcribed"
    if not turn and transcribing:
        return "another message's voice note is being transcribed"
    if turn and message.mode == "follow_up":
        return f"it follows the turn {turn.trigger_id}"
    if not turn and message.rides_along:
        return "it goes with the next turn"
    return None
