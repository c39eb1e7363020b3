"""Who owns a desk, and so may run its turns and speak for its agent."""

from midturn.rules.draft import Draft
from midturn.rules.finalizer import Ending, end_turn, rewind
from midturn.rules.handover import doubt_hooks
from midturn.values import payloads


def claim(d: Draft, runner: str, lapsed: str | None) -> bool:
    """Take the desk if it has no owner, or one whose lease was seen to have `lapsed`."""
    if d.desk.owner in (None, lapsed) and d.desk.owner != runner:
        d.emit(payloads.Claimed, runner=runner, previous=d.desk.owner)
        _clear_up(d, "its runner was lost")
    return d.desk.owner == runner


def release(d: Draft, runner: str) -> None:
    if d.desk.owner == runner:
        _clear_up(d, "its runner stopped")
        d.emit(payloads.Released, runner=runner)


def _clear_up(d: Draft, why: str) -> None:
    if d.desk.turn:
        end_turn(d, d.desk.turn.seq, Ending("crashed", why, intact=False))
    rewind(d)


def end_stray_turn(d: Draft, runner: str) -> None:
    """End a turn whose start was committed, although its runner was told otherwise."""
    if d.desk.turn and d.desk.owner == runner:
        end_turn(d, d.desk.turn.seq, Ending("stopped", "the store failed", intact=False))


def reconnected(d: Draft, runner: str) -> None:
    """A transcript that is resumed lacks what hooks returned after its last message."""
    if d.desk.owner == runner:
        doubt_hooks(d)


def say(d: Draft, runner: str, said: payloads.Said) -> None:
    if d.desk.owner == runner and said["block_id"] not in d.desk.last_blocks:
        d.append(payloads.Said, said)


def compacted(d: Draft, runner: str, trigger: str) -> None:
    """The conversation was replaced by a summary, which may lack any instruction."""
    if d.desk.owner == runner:
        d.emit(payloads.Compacted, turn=d.desk.turn_id, trigger=trigger)
