"""Ending a turn. It leaves each message settled, waiting, or read and left to a sequel.

A request that the API rejects may be the fault of a message, the history or the account. Probes,
turns with no message, tell them apart:

    the conversation passes       the messages go singly, and one that is rejected again has failed
    only a new conversation does  that becomes the desk's conversation, with a recap
    neither does                  the queue holds, and the probes are repeated now and then
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pydantic import JsonValue

from midturn.rules import holds
from midturn.rules.draft import Draft
from midturn.rules.outcomes import Ended, end_call
from midturn.rules.queue import requeue, settle
from midturn.rules.starting import announce_missed
from midturn.rules.state import Message, OpenTurn
from midturn.values import payloads
from midturn.values.payloads import Probe, TokenCounts, TurnOutcome

MAX_STRIKES = 5
"""A message is failed once this many turns have crashed or been rejected with it."""
MAX_COMPACTIONS = 3
"""The work is given up after this many in a row, with no call between them."""
FIRST_BACKOFF, MAX_BACKOFF = 0.25, 60.0
RECAP_EVENTS = 1000
"""How far back a recap reaches when the whole conversation is gone."""


@dataclass(frozen=True, slots=True)
class Ending:
    outcome: TurnOutcome
    detail: str = ""
    """What went wrong."""
    intact: bool = True
    """Whether the conversation still holds everything that it was given."""
    session_id: str | None = None
    entry_id: str | None = None
    answered: bool = False
    """Whether the model answered any request of the turn."""
    prompt_refused: bool = False
    """A hook of the host's would not let the prompt through."""
    retry_at: datetime | None = None
    """The provider's own reset time."""
    output: JsonValue = None
    model: str | None = None
    usage: TokenCounts | None = None
    cost_usd: float | None = None


def end_turn(d: Draft, turn_seq: int, ending: Ending) -> None:
    turn = d.desk.runs(turn_seq)
    if not turn:
        return
    for call in list(d.desk.calls.values()):
        end_call(d, Ended(call, "cut"))
    if d.desk.compactions >= MAX_COMPACTIONS:
        ending = replace(
            ending, outcome="halted", detail="the work does not fit the model's context"
        )
    outcome, tried, handed = _outcome(turn, ending), d.desk.probe, d.desk.having("handed")
    blamed = outcome == "rejected" and d.desk.vouched and not ending.answered and len(handed) == 1
    if outcome == "halted" and ending.prompt_refused and handed:
        _find_refused(d, handed, ending)
    else:
        _close_work(d, turn, outcome, ending)
    for message in d.desk.having("handed"):
        if blamed:
            settle(d, message, "failed", f"the API rejected it: {ending.detail}")
        else:
            _try_again(d, message, outcome, ending)
    for pin in (m for m in handed if m.mode == "pin" and m.trigger_id not in d.desk.messages):
        holds.pause(d, f"the pin {pin.replaces!r} could not be given to the model", "midturn")
    announce_missed(d)
    probe_next, exhausted = (None, False) if blamed else _next_probe(d, turn, outcome, ending)
    waits = exhausted or outcome in ("api_error", "crashed")
    resumable = ending.intact and ending.answered and not turn.probe and not waits
    d.emit(
        payloads.TurnEnded,
        trigger_id=turn.trigger_id,
        outcome=outcome,
        detail=ending.detail,
        retry_at=_retry_at(d, ending).isoformat() if waits else None,
        probe_next=probe_next,
        session_id=ending.session_id,
        entry_id=ending.entry_id if resumable else None,
        model=ending.model,
        usage=ending.usage,
        cost_usd=ending.cost_usd,
    )
    if turn.probe and ending.answered and tried == "new_conversation":
        after = max(d.desk.checkpoint.seq - RECAP_EVENTS, d.desk.conversation)
        d.emit(payloads.ConversationStarted, by="midturn", reason="the API refused the history")
        d.emit(payloads.Rewound, after=after, detail="everything")
    elif not ending.intact and outcome == "completed":
        if d.desk.pins:  # a loop of the host's own may keep no history, so they are quoted again
            d.emit(payloads.Rewound, after=d.desk.recap.after, detail=d.desk.recap.detail)
    elif not ending.intact:
        quotes_may_offend = turn.probe and outcome == "rejected" and not exhausted
        rewind(d, outline=quotes_may_offend or ending.prompt_refused)


def _outcome(turn: OpenTurn, ending: Ending) -> TurnOutcome:
    if turn.cancel:
        return "cancelled"
    goes_on = turn.untold or turn.probe
    return "cut" if ending.outcome == "completed" and goes_on else ending.outcome


def _next_probe(
    d: Draft, turn: OpenTurn, outcome: TurnOutcome, ending: Ending
) -> tuple[Probe | None, bool]:
    """What the next turn must try out, and whether all has been tried in vain."""
    desk = d.desk
    if outcome != "rejected":
        return None if ending.answered else desk.probe, False
    if not turn.probe or turn.quotes_past:  # if so, the same probe follows without the quotes
        return desk.probe or "conversation", False
    if desk.probe == "conversation" and desk.checkpoint.session_id:
        return "new_conversation", False
    return "conversation", True


def _retry_at(d: Draft, ending: Ending) -> datetime:
    backoff = min(FIRST_BACKOFF * 2 ** min(d.desk.failures, 16), MAX_BACKOFF)
    return max(d.now + timedelta(seconds=backoff), ending.retry_at or d.now)


def _close_work(d: Draft, turn: OpenTurn, outcome: TurnOutcome, ending: Ending) -> None:
    """Deal with the messages that the turn was working on."""
    read = d.desk.work
    with_opener = read + [m for m in d.desk.having("waiting", "handed") if m.opened_turn]
    if turn.cancel:
        for message in with_opener:
            settle(d, message, "cancelled", turn.cancel.reason, by=turn.cancel.sender)
    elif outcome == "completed":
        addresses = [message.address() for message in read]
        p = payloads.Reply(text=d.desk.said, messages=addresses, turn=turn.trigger_id)
        if ending.output is not None:
            p["output"] = ending.output
        reply_seq = d.append(payloads.Reply, p).seq
        for message in read:
            settle(d, message, "answered", reply_seq=reply_seq)
    elif outcome == "halted":
        for message in with_opener:
            settle(d, message, "interrupted", ending.detail)
    elif outcome != "cut":
        _abandon(d, outcome, ending)


def _find_refused(d: Draft, handed: list[Message], ending: Ending) -> None:
    """Several messages go singly, so that one note cannot shut out all that it rides with."""
    if len(handed) == 1:
        settle(d, handed[0], "interrupted" if handed[0].opened_turn else "failed", ending.detail)
    for message in d.desk.having("handed"):
        requeue(d, message, intact=False, suspect=True)


def _abandon(d: Draft, outcome: TurnOutcome, ending: Ending) -> None:
    """What was read is tried again only if no side effect has started."""
    for message in d.desk.work:
        if d.desk.effects:
            settle(d, message, "interrupted", f"{ending.detail}, after a side effect had started")
        else:
            _try_again(d, message, outcome, ending)


def _try_again(d: Draft, message: Message, outcome: TurnOutcome, ending: Ending) -> None:
    tested = d.desk.vouched or message.suspect  # either way, a probe has passed
    strike = outcome == "crashed" or (outcome == "rejected" and tested)
    if strike and message.strikes + 1 >= MAX_STRIKES and message.mode != "pin":
        why = f"{MAX_STRIKES} turns failed with it; the last: {ending.detail}"
        settle(d, message, "failed", why)
    else:
        suspect = outcome == "rejected" and message.state == "handed"
        requeue(d, message, intact=ending.intact, suspect=suspect, strike=strike)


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
        payloads.Rewound,
        after=desk.checkpoint.seq if after is None else max(after, desk.conversation),
        detail="outline" if outline or desk.recap.detail == "outline" else "everything",
    )
