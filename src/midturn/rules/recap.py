"""The recap: what a prompt tells the model about things that its conversation lacks."""

import json
from collections.abc import Mapping, Sequence

from midturn.rules import frame
from midturn.rules.state import Message, Recap
from midturn.values.events import Event, EventKind

MAX_CHARS = 200_000
"""Past this the oldest entries lose their quotes. No entry is dropped."""

_FATES = {
    "answered": "was answered",
    "cancelled": "was cancelled",
    "interrupted": "was read by a turn that did not finish, and is not being run again",
    "failed": "could not be delivered, so what it says is unknown",
}
_OUTCOMES = {
    "ok": "ran",
    "error": "ran and reported an error",
    "unknown": "was started, and its outcome is unknown: it may or may not have taken effect",
    None: "had an unknown outcome, which is now known",
}


def reported(event: Event, scope: Recap) -> bool:
    """Whether the recap has an entry for this event."""
    p, lost = event.payload, scope.detail != "news"
    match event.kind:
        case EventKind.SETTLED if p["state"] == "answered":
            return lost
        case EventKind.SETTLED:
            return p["state"] == "failed" or (p["state"] in _FATES and p["was_handed"])
        case EventKind.TOOL_ENDED if p["side_effects"] and p["outcome"] in _OUTCOMES:
            # A subagent that was cut never reported back.
            return lost or p["outcome"] == "unknown" or p["agent_id"] is not None
        case EventKind.REPLY:
            return lost
    return event.kind == EventKind.RECONCILED


def recap(
    events: Sequence[Event],
    messages: Mapping[str, Message],
    scope: Recap,
    zone: str | None,
    room: int,
) -> str:
    """Describe the `reported` events. `messages` holds those that they settle."""
    room, entries = 0 if scope.detail == "outline" else room, []
    for event in reversed(events):
        fact, quoted = _entry(event, messages, scope, zone)
        room -= len(quoted)
        entries.append(f"{fact}\n{quoted}" if quoted and room > 0 else fact)
    if not entries:
        return ""
    title = f"{frame.TAG} From the desk's log, what this conversation may lack. It is all past."
    return "\n".join([title, *reversed(entries)])


def _entry(
    event: Event, messages: Mapping[str, Message], scope: Recap, zone: str | None
) -> tuple[str, str]:
    p, at = event.payload, frame.local_time(event.created_at, zone)
    if event.kind == EventKind.REPLY:
        return f"{frame.TAG} You replied at {at}.", frame.quote(p["text"])
    if event.kind == EventKind.SETTLED:
        message = messages.get(p["trigger_id"])
        if not message:  # pruned
            return f"{frame.TAG} Message {p['trigger_id']} {_FATES[p['state']]}.", ""
        held = scope.detail == "news" or p["state"] == "failed"
        fact = f"{frame.header(message, zone)}, {_FATES[p['state']]}."
        return fact, "" if held else frame.body(message)
    name, outcome = frame.label(p["tool_name"]), _OUTCOMES[p.get("outcome")]
    details = f"input: {json.dumps(p['input'], ensure_ascii=False)}"
    details += f"\nresult: {p['result']}" if p["result"] else ""
    return f"{frame.TAG} Call {p['call_id']} to {name} {outcome} (as of {at}).", frame.quote(
        details
    )
