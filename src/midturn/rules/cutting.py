"""Cutting a request short: when that is wanted, when it is safe, and what takes its place."""

from typing import NamedTuple

from midturn.rules import frame, gate, handover
from midturn.rules.draft import Draft
from midturn.rules.handover import HOOK, Parcel
from midturn.rules.outcomes import Ended, end_call
from midturn.rules.queue import advance
from midturn.values.calls import ToolCall

GRACE_SECONDS = 0.3
"""A call that is written faster than this is left to the gate, which keeps the request whole."""


class Activity(NamedTuple):
    """What the runtime is in the middle of."""

    hooks: int
    """Hooks at work. A cut that races with one loses its text."""
    unseen: int
    """Results that must be in the conversation first. A cut would replace them."""
    effects: int
    """Side effects that are running."""
    reads: int
    """Read-only calls that are."""

    @property
    def at_rest(self) -> bool:
        return not (self.hooks or self.effects)

    def allows_cut(self, *, urgent: bool) -> bool:
        """Only what is `urgent` may cut a read-only call. Nothing may cut a side effect."""
        return self.at_rest and not self.unseen and (urgent or not self.reads)


def doomed(d: Draft, call: ToolCall) -> bool:
    """Whether a message that the model has not read will block this call, whatever its input."""
    return gate.objection(d, call) == "unread"


def block_unwritten(d: Draft, plan: gate.Plan, call: ToolCall) -> None:
    reason = gate.objection(d, call) or "turn_ended"
    gate.block_in_turn(d, plan, call, reason, "It was cut while its input was being written.")


def cut_in(d: Draft, turn_seq: int) -> Parcel | None:
    """Hand the due messages over in a prompt that pre-empts the request. The turn then goes on.

    That takes plain text and nothing to recap. Otherwise the turn must end, and a sequel start.
    """
    advance(d)
    desk, turn = d.desk, d.desk.runs(turn_seq)
    if not turn or turn.cancel or turn.untold or turn.probe or desk.paused or desk.agents:
        return None
    parcel = handover.pick(d, queue := handover.due(desk), HOOK)
    named = [frame.frame(d, message) for message in desk.having("handed")]
    if not (queue or named) or parcel.messages != queue or desk.running_effects:
        return None
    for call in desk.calls.values():
        end_call(d, Ended(call, "cut"))
    parcel = parcel._replace(text="\n\n".join(filter(None, [*named, parcel.text])))
    handover.record(d, parcel, "prompt", ends_cut=True)
    return parcel
