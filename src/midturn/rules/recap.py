"""The recap: what a prompt tells the model about things that its conversation lacks."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from midturn.rules import frame
from midturn.rules.state import DeskState, Message, Recap
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, EventKind
from midturn.values.payloads import Settled

MAX_CHARS = 200_000
"""Past this the oldest entries lose their quotes. No entry is dropped."""

_FATES = {
    "answered": "was answered",
    "cancelled": "was cancelled",
    "interrupted": "was read by a turn that did not finish, and is not being run again",
    "failed": "could not be delivered, so what it says is unknown",
    "retracted": "was withdrawn or replaced, and no longer stands",
    "expired": "has expired, and no longer stands",
}
_MISSED = "expired unread, and no longer stands. Calls that were planned before it were not run"
_OUTCOMES = {
    "ok": "ran",
    "error": "ran and reported an error",
    "unknown": "was started, and its outcome is unknown: it may or may not have taken effect",
}


class _Entry(NamedTuple):
    fact: str
    quoted: str = ""


def reported(event: AnyEvent, scope: Recap) -> bool:
    """Whether the recap may have an entry for this event."""
    lost = scope.detail in ("everything", "outline")
    match event.kind:
        case EventKind.SETTLED:
            state, seen = event.payload["state"], event.payload["was_handed"]
            if state == "answered":
                return lost
            return state in ("failed", "expired") or (state in _FATES and seen)
        case EventKind.TOOL_ENDED:
            p = event.payload
            # A subagent that was cut never reported back.
            unseen = scope.detail != "news" or p["outcome"] == "unknown" or p["agent_id"]
            return p["side_effects"] and p["outcome"] in _OUTCOMES and bool(unseen)
        case EventKind.SAID | EventKind.REPLY:
            return lost
        case EventKind.QUESTION_ANSWERED:
            return scope.detail != "news"
        case EventKind.TOOL_BLOCKED:
            return scope.detail != "news" and event.payload["reason"] == "rejected"
        case EventKind.PAUSED:
            return event.payload.get("hold_kind") == "halt"
    return event.kind == EventKind.RECONCILED


def recap(
    desk: DeskState,
    events: Sequence[AnyEvent],
    messages: Mapping[str, Message],
    zone: str | None,
    room: int,
) -> str:
    """Describe the `reported` events. `messages` holds those that they settle."""
    if any(event.kind == EventKind.SAID for event in events):  # a reply only repeats those
        events = [event for event in events if event.kind != EventKind.REPLY]
    entries = [_entry(event, messages, desk.recap, zone) for event in events]
    if desk.recap.detail != "news":
        told = {e.payload["call_id"] for e in events if e.kind == EventKind.TOOL_ENDED}
        older = (call for call in desk.unknown.values() if call.call_id not in told)
        entries[:0] = [_call(call, _OUTCOMES["unknown"], "") for call in older]
    room, lines = 0 if desk.recap.detail == "outline" else room, []
    for fact, quoted in filter(None, reversed(entries)):
        room -= len(quoted)
        lines.append(f"{fact}\n{quoted}" if quoted and room > 0 else fact)
    title = f"{frame.TAG} From the desk's log, what this conversation may lack. It is all past."
    return "\n".join([title, *reversed(lines)]) if lines else ""


def _entry(
    event: AnyEvent, messages: Mapping[str, Message], scope: Recap, zone: str | None
) -> _Entry | None:
    at = frame.local_time(event.created_at, zone)
    match event.kind:
        case EventKind.SAID | EventKind.REPLY:
            return _Entry(f"{frame.TAG} You said at {at}.", frame.quote(event.payload["text"]))
        case EventKind.SETTLED:
            return _fate(event.payload, messages.get(event.payload["trigger_id"]), scope, zone)
        case EventKind.PAUSED:
            who, why = frame.label(event.payload["by"]), frame.quote(event.payload["reason"])
            fact = f"{frame.TAG} {who} halted the desk at {at}. All that was waiting was cancelled."
            return _Entry(f"{fact} The reason given:\n{why}" if why else fact)
        case EventKind.TOOL_ENDED:
            what = f"{_OUTCOMES[event.payload['outcome']]} (as of {at})"
            return _call(ToolCall.of(event.payload), what, event.payload["result"])
        case EventKind.QUESTION_ANSWERED:
            pairs = "\n".join(f"{q}\n{a}" for q, a in event.payload["answers"].items())
            who = frame.label(event.payload["by"])
            return _Entry(f"{frame.TAG} You asked, and {who} answered at {at}.", frame.quote(pairs))
        case EventKind.TOOL_BLOCKED:
            what = f"was rejected by a person at {at}, and did not run"
            return _call(ToolCall.of(event.payload), what, event.payload.get("detail", ""))
        case EventKind.RECONCILED:
            what = f"had an unknown outcome, which is now known (as of {at})"
            return _call(ToolCall.of(event.payload), what, event.payload["result"])
    return None


def _fate(p: Settled, message: Message | None, scope: Recap, zone: str | None) -> _Entry | None:
    fate = _FATES[p["state"]]
    if p["state"] == "expired" and not p["was_handed"]:
        if not message or not message.closes_gate or message.mode == "pin":
            return None
        return _Entry(f"{frame.header(message, zone)}, {_MISSED}.")
    if not message:  # pruned
        return _Entry(f"{frame.TAG} Message {p['trigger_id']} {fate}.")
    quoted = scope.detail == "everything" and p["state"] in ("answered", "cancelled", "interrupted")
    return _Entry(f"{frame.header(message, zone)}, {fate}.", frame.body(message) if quoted else "")


def _call(call: ToolCall, what: str, result: str) -> _Entry:
    details = f"input: {json.dumps(call.input, ensure_ascii=False)}"
    fact = f"{frame.TAG} Call {call.call_id} to {frame.label(call.tool_name)} {what}."
    return _Entry(fact, frame.quote(f"{details}\nresult: {result}" if result else details))
