"""Events in words that need no knowledge of midturn."""

import json
from collections.abc import Mapping
from typing import NamedTuple, cast

from midturn.audit.findings import Instruction, Step
from midturn.audit.ledger import call_id_of
from midturn.values import payloads
from midturn.values.events import AnyEvent, Event, EventKind

AGENT, DESK = "The agent", "The desk"
"""`who`, where that is no sender."""

BLOCKED_BECAUSE: Mapping[str, str] = {
    "unread": "the agent had not read a newer message",
    "stale_agent": "the subagent had not read a newer message",
    "cancelled": "its turn had been cancelled",
    "turn_ended": "its turn had ended",
    "unknown_outcome": "the outcome of an earlier call was unknown",
    "repeat": "the same call had just failed",
    "rejected": "a person rejected it",
    "not_approved": "nobody approved it in time",
    "not_answered": "nobody answered it in time",
    "background": "it would have run outside a turn",
    "setup": "the desk was set up wrongly",
    "host": "the host program refused it",
}
ENDED: Mapping[str, str] = {
    "ok": "ran",
    "error": "ran and reported an error",
    "denied": "was denied by a permission check, and did not run",
    "withdrawn": "was withdrawn for a permission check, before it ran",
    "cut": "was cut short",
    "unknown": "got no answer: it may or may not have taken effect",
}
_SENT = {
    "steer": "sent a message",
    "now": "sent an urgent message",
    "note": "sent a note",
    "follow_up": "queued a message",
    "pin": "pinned a standing instruction",
}


class _Words(NamedTuple):
    who: str
    what: str
    text: str = ""
    was: str = ""


def step_of(event: AnyEvent, messages: Mapping[str, Instruction]) -> Step | None:
    """None for bookkeeping. `messages` are those that were open just before the event."""
    words = _message(event, messages) or _call(event) or _turn(event) or _desk(event)
    if not words:
        return None
    return Step(
        seq=event.seq,
        at=event.created_at,
        kind=event.kind,
        trigger_id=cast(Event, event).payload.get("trigger_id"),
        call_id=call_id_of(event),
        **words._asdict(),
    )


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _message(event: AnyEvent, messages: Mapping[str, Instruction]) -> _Words | None:
    def named(address: payloads.Address) -> str:
        known = messages.get(address["trigger_id"])
        if not known or not known.text:
            return f"{address['sender']}'s message {address['trigger_id']}"
        start = known.text if len(known.text) <= 50 else f"{known.text[:49]}…"
        return f"{known.sender}'s {'pin' if known.mode == 'pin' else 'message'} {as_json(start)}"

    match event.kind:
        case EventKind.RECEIVED:
            return _Words(event.payload["sender"], _sent(event.payload), event.payload["text"])
        case EventKind.EDITED:
            edit, before = event.payload, messages.get(event.payload["trigger_id"])
            what = f"edited {edit['sender']}'s message {edit['trigger_id']}"
            return _Words(edit["by"], what, edit["text"], before.text if before else "")
        case EventKind.TRANSCRIBED:
            return _Words(DESK, f"transcribed {named(event.payload)}", event.payload["transcript"])
        case EventKind.DELIVERED:
            return _Words(AGENT, f"read {named(event.payload)}")
        case EventKind.SETTLED if event.payload["state"] != "answered":
            end = event.payload
            what = f"closed {named(end)} as {end['state']}"
            return _Words(end.get("by") or DESK, what, end["reason"] or "")
    return None


def _sent(message: payloads.Received) -> str:
    files = (
        f"with {file.get('name') or file['media_type']}, SHA-256 {file['sha256']}"
        for file in message["attachments"]
    )
    notes = [
        message["trigger_id"],
        message["source"] != "user" and f"source {message['source']}",
        "not_before" in message and f"not before {message['not_before']}",
        "replaces" in message and f"topic {message['replaces']}",
        *files,
    ]
    return f"{_SENT[message['mode']]} ({'; '.join(note for note in notes if note)})"


def _call(event: AnyEvent) -> _Words | None:
    match event.kind:
        case EventKind.APPROVAL_REQUESTED:
            what = f"asked for approval to call {event.payload['tool_name']}"
            return _Words(_caller(event.payload), what, as_json(event.payload["input"]))
        case EventKind.APPROVAL_SETTLED:
            decision = event.payload
            what = (
                f"{'approved' if decision['approved'] else 'rejected'} call {decision['call_id']}"
            )
            return _Words(decision["by"], what, decision.get("reason", ""))
        case EventKind.QUESTION:
            asked = "\n".join(str(one.get("question", one)) for one in event.payload["questions"])
            return _Words(_caller(event.payload), "asked", asked)
        case EventKind.QUESTION_ANSWERED:
            return _Words(event.payload["by"], "answered", as_json(event.payload["answers"]))
        case EventKind.TOOL_STARTED:
            what = f"called {event.payload['tool_name']}"
            return _Words(_caller(event.payload), what, as_json(event.payload["input"]))
        case EventKind.TOOL_BLOCKED:
            call = event.payload
            what = (
                f"blocked a call to {call['tool_name']}, because {BLOCKED_BECAUSE[call['reason']]}"
            )
            return _Words(DESK, what, f"{as_json(call['input'])}\n{call.get('detail', '')}".strip())
        case EventKind.TOOL_ENDED:
            end = event.payload
            whose = f"Subagent {end['agent_id']}'s" if end["agent_id"] else "The"
            what = f"to {end['tool_name']} {ENDED[end['outcome']]}{_clipped(end)}"
            return _Words(f"{whose} call", what, end["result"])
        case EventKind.RECONCILED:
            known = event.payload
            what = f"recorded what became of call {known['call_id']}{_clipped(known)}"
            return _Words(known["by"], what, known["result"])
    return None


def _caller(call: payloads.CallInfo) -> str:
    return f"Subagent {call['agent_id']}" if call["agent_id"] else AGENT


def _clipped(end: payloads.ToolEnded | payloads.Reconciled) -> str:
    return " (the log keeps only the start of the result)" if end.get("clipped") else ""


def _turn(event: AnyEvent) -> _Words | None:
    match event.kind:
        case EventKind.TURN_STARTED:
            context = event.payload.get("context", "")
            what = "started a turn" + (", with this context from the host" if context else "")
            return _Words(DESK, what, context)
        case EventKind.HANDED:
            return _Words(DESK, "told the agent", event.payload["text"])
        case EventKind.SAID:
            return _Words(AGENT, "said", event.payload["text"])
        case EventKind.REPLY:
            return _Words(AGENT, "replied", event.payload["text"])
        case EventKind.AGENT_STARTED:
            return _Words(AGENT, f"started subagent {event.payload['agent_id']}")
        case EventKind.CANCEL_REQUESTED:
            return _Words(event.payload["by"], "cancelled the work", event.payload["reason"])
        case EventKind.COMPACTED:
            return _Words(DESK, "compacted the conversation: a summary replaced what came before")
        case EventKind.TURN_ENDED:
            what = f"ended the turn ({event.payload['outcome']})"
            return _Words(DESK, what, event.payload["detail"])
    return None


def _desk(event: AnyEvent) -> _Words | None:
    match event.kind:
        case EventKind.PAUSED:
            hold = event.payload
            verb = "halted" if hold.get("hold_kind") == "halt" else "paused"
            what = f"{verb} {'all desks' if hold.get('floor') else 'the desk'}"
            what += f" (hold {hold['hold_id']})" if "hold_id" in hold else ""
            return _Words(hold["by"], what, hold.get("reason", ""))
        case EventKind.RESUMED:
            lifted = event.payload
            what = f"lifted hold {lifted['hold_id']}" if "hold_id" in lifted else "resumed the desk"
            if calls := ", ".join(lifted["accepted_unknown"]):
                what += f", and accepted the unknown outcome of {calls}"
            return _Words(lifted["by"], what)
        case EventKind.CONFIGURED:
            return _Words(
                event.payload["by"], "changed settings", as_json(event.payload["settings"])
            )
        case EventKind.RECORDED:
            record = event.payload
            return _Words(record["by"], f"recorded {record['name']}", as_json(record["payload"]))
        case EventKind.REWOUND:
            after = event.payload["after"]
            return _Words(DESK, f"found that the conversation may lack what followed event {after}")
        case EventKind.CONVERSATION_STARTED:
            return _Words(event.payload["by"], "began a new conversation", event.payload["reason"])
        case EventKind.PRUNED:
            return _Words(
                event.payload["by"], f"pruned the events up to {event.payload['through']}"
            )
        case EventKind.ERASED:
            return _Words(
                event.payload["by"], f"erased the events up to {event.payload['through']}"
            )
    return None
