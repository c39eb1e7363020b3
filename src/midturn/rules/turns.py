"""Starting a turn, and the finalizer that ends it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from midturn.rules import frame, gate
from midturn.rules.draft import Draft
from midturn.rules.handover import PROMPT, Capacity, Handed, announce, due, pick, record, requeue
from midturn.rules.queue import expire, settle
from midturn.rules.state import DeskState, Message, RunningTurn
from midturn.values.events import EventKind

Outcome = Literal[
    "completed",  # the model gave its reply
    "cut",  # ended early so that the next turn can bring a message in, and go on with the work
    "cancelled",
    "halted",  # by a limit, or by the host
    "api_error",  # one that passes, such as 429 or 500
    "rejected",  # the API refused the request's content
    "crashed",  # the CLI, the host's code or the whole runner
    "stopped",  # the runner drained
]

MAX_STRIKES = 5
"""A message is failed once this many turns have crashed or been rejected with it."""
FIRST_BACKOFF, MAX_BACKOFF = 0.25, 60.0


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: Outcome
    text: str = ""
    """The reply of a completed turn; otherwise what went wrong."""
    intact: bool = True
    """Whether the conversation still holds everything that it was given."""
    session_id: str | None = None
    entry_id: str | None = None


def _lineup(desk: DeskState) -> list[Message]:
    """A missed steer goes before any follow-up. Notes ride along, but start nothing."""
    queue = due(desk)
    if desk.having("delivered") or any(message.mode != "note" for message in queue):
        return queue
    follow_ups = [message for message in desk.having("waiting") if message.mode == "follow_up"]
    if not follow_ups:
        return []
    return [*queue, max(follow_ups, key=lambda message: message.priority)]


def can_start(d: Draft) -> bool:
    desk = d.desk
    if desk.turn or desk.paused or (desk.retry_at and d.now < desk.retry_at):
        return False
    lineup = _lineup(desk)
    return bool(lineup or desk.having("delivered")) and not any(m.untranscribed for m in lineup)


def start_turn(d: Draft, recap: str, capacity: Capacity = PROMPT) -> Handed | None:
    """Start the next turn if there is work for one, and return its prompt."""
    expire(d)
    if not d.desk.turn:
        for message in d.desk.having("handed"):  # by `take_text`, outside any turn
            requeue(d, message, intact=False)
    if not can_start(d):
        return None
    lineup = _lineup(d.desk)
    work = sorted(d.desk.having("delivered") + lineup, key=lambda m: (m.mode == "note", m.seq))
    return begin(d, work[0].trigger_id, recap, capacity, lineup)


def begin(d: Draft, name: str, recap: str, capacity: Capacity, lineup: list[Message]) -> Handed:
    """Open the turn `name` with the recap, the work that a cut turn left, and the lineup."""
    _announce_missed(d)
    quotes_past = bool(recap) and d.desk.recap.detail == "everything"
    d.emit(EventKind.TURN_STARTED, trigger_id=name, runner=d.desk.owner, quotes_past=quotes_past)
    zone = d.settings.timezone
    preface = [recap, *(frame.frame(message, zone) for message in d.desk.having("delivered"))]
    room = capacity._replace(limit=capacity.limit - sum(map(frame.hook_units, preface)))
    handed = pick(d, [d.desk.messages[message.trigger_id] for message in lineup], room)
    handed = handed._replace(text="\n\n".join(filter(None, [*preface, handed.text])))
    if handed.text:
        record(d, handed, capacity.via)
    return handed


def end_turn(d: Draft, turn_seq: int, ending: Ending) -> None:
    """The finalizer. It leaves each message settled, waiting, or read by a turn that was cut."""
    turn = d.desk.runs(turn_seq)
    if not turn:
        return
    outcome: Outcome = "cancelled" if turn.cancel else ending.outcome
    for call in list(d.desk.calls.values()):
        gate.end_call(d, gate.Ended(call, "unknown" if call.side_effects else "cut"))
    culprit = _culprit(d.desk, turn) if outcome == "rejected" else None
    _close_work(d, turn, outcome, ending)
    for message in d.desk.having("handed"):
        if message.trigger_id == culprit:
            settle(d, message, "failed", f"the API rejected it: {ending.text}")
        else:
            _try_again(d, message, outcome, ending)
    _announce_missed(d)
    backoff = timedelta(seconds=min(FIRST_BACKOFF * 2 ** min(d.desk.failures, 16), MAX_BACKOFF))
    d.emit(
        EventKind.TURN_ENDED,
        trigger_id=turn.trigger_id,
        outcome=outcome,
        detail="" if ending.outcome == "completed" else ending.text,
        retry_at=(d.now + backoff).isoformat() if outcome in ("api_error", "crashed") else None,
        session_id=ending.session_id,
        entry_id=ending.entry_id,
    )
    if not ending.intact:
        recap_to_blame = outcome == "rejected" and turn.quotes_past and not turn.answered
        rewind(d, outline=recap_to_blame)


def _culprit(desk: DeskState, turn: RunningTurn) -> str | None:
    """The message to blame for a rejection: the only new thing in the request."""
    handed = desk.having("handed")
    alone = len(handed) == 1 and not turn.answered and not turn.quotes_past
    return handed[0].trigger_id if alone else None


def _close_work(d: Draft, turn: RunningTurn, outcome: Outcome, ending: Ending) -> None:
    """Deal with the messages that the turn was working on."""
    read = d.desk.having("delivered")
    with_opener = read + [m for m in d.desk.having("waiting", "handed") if m.opened_turn]
    if turn.cancel:
        for message in with_opener:
            settle(d, message, "cancelled", turn.cancel.reason, by=turn.cancel.sender)
    elif outcome == "completed":
        answered = [message.address() for message in read]
        reply = d.emit(EventKind.REPLY, text=ending.text, messages=answered, turn=turn.trigger_id)
        for message in read:
            settle(d, message, "answered", reply_seq=reply.seq)
    elif outcome == "halted":
        for message in with_opener:
            settle(d, message, "interrupted", ending.text)
    elif outcome != "cut":
        _abandon(d, outcome, ending)


def _abandon(d: Draft, outcome: Outcome, ending: Ending) -> None:
    """What was read is tried again only if no side effect has started."""
    for message in d.desk.having("delivered"):
        if d.desk.effects:
            settle(d, message, "interrupted", f"{ending.text}, after a side effect had started")
        else:
            _try_again(d, message, outcome, ending)


def _try_again(d: Draft, message: Message, outcome: Outcome, ending: Ending) -> None:
    strike = outcome in ("crashed", "rejected")
    if strike and message.strikes + 1 >= MAX_STRIKES:
        settle(d, message, "failed", f"{MAX_STRIKES} turns failed with it; the last: {ending.text}")
    else:
        suspect = outcome == "rejected" and message.state == "handed"
        requeue(d, message, intact=ending.intact, suspect=suspect, strike=strike)


def _announce_missed(d: Draft) -> None:
    for message in d.desk.having("waiting"):
        if message.into:
            announce(d, message, delivered=False)


def rewind(d: Draft, *, after: int | None = None, outline: bool = False) -> None:
    """Assume that the conversation lacks all that followed the checkpoint, or the event `after`."""
    desk = d.desk
    if after is None and not desk.past_checkpoint:
        return
    _abandon(d, "stopped", Ending("stopped", "its conversation was lost", intact=False))
    for message in d.desk.having("waiting", "handed"):
        if message.quoted_in:
            requeue(d, message, intact=False)
    d.emit(
        EventKind.REWOUND,
        after=desk.checkpoint.seq if after is None else after,
        detail="outline" if outline or desk.recap.detail == "outline" else "everything",
    )


def claim(d: Draft, runner: str, lapsed: str | None) -> bool:
    """Take the desk if it has no owner, or one whose lease was seen to have `lapsed`."""
    if d.desk.owner in (None, lapsed) and d.desk.owner != runner:
        d.emit(EventKind.CLAIMED, runner=runner, previous=d.desk.owner)
        _clear_up(d, "its runner was lost")
    return d.desk.owner == runner


def release(d: Draft, runner: str) -> None:
    if d.desk.owner == runner:
        _clear_up(d, "its runner stopped")
        d.emit(EventKind.RELEASED, runner=runner)


def _clear_up(d: Draft, why: str) -> None:
    if d.desk.turn:
        end_turn(d, d.desk.turn.seq, Ending("crashed", why, intact=False))
    rewind(d)
