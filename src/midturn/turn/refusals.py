"""What a model is told of a call that did not run."""

from typing import Literal

from midturn.turn.seam import Admission
from midturn.values.payloads import BlockReason

_REASONS: dict[BlockReason | Literal["store"], str] = {
    "unread": "a new message arrived after it was planned, and follows",
    "stale_agent": "the desk has a message that you cannot see. Make no more calls, and report "
    "back now with what has and has not been done",
    "cancelled": "the turn was cancelled",
    "turn_ended": "it is not part of a turn that this desk is running",
    "unknown_outcome": "an earlier call has an unknown outcome, and may have taken effect. Calls "
    "with side effects are blocked until the host or a person records what became of it",
    "repeat": "the same call has just failed, and may have taken effect all the same. Find out "
    "with another call, or ask the user, before sending it again",
    "rejected": "a person rejected it",
    "not_approved": "nobody approved it in time",
    "not_answered": "nobody answered in time",
    "background": "it would go on acting after its result, where the desk could neither stop nor "
    "record it. Do the work in the foreground",
    "setup": "the desk is set up wrongly",
    "host": "the host denied it",
    "store": "the desk's store is unavailable",
}


def refusal(reason: BlockReason | Literal["store"], detail: str = "") -> Admission:
    return Admission(False, f"This call was not run: {_REASONS[reason]}.\n{detail}".rstrip())
