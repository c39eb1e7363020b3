"""Events as lines for a person. Pass them through `visible` before a terminal."""

import json
from collections import OrderedDict
from datetime import datetime
from typing import Any, assert_never
from zoneinfo import ZoneInfo

from midturn.values import payloads
from midturn.values.events import AnyEvent, EventKind

REMEMBERED = 1000


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def short(text: str, width: int = 70) -> str:
    return quoted(text if len(text) <= width else f"{text[: width - 1]}…")


def because(reason: str | None) -> str:
    return f": {reason}" if reason else ""


def describe_call(tool_name: str, arguments: dict[str, Any]) -> str:
    """With its MCP server, so that a paper order and a live one do not look the same."""
    shown = ", ".join(f"{name}={quoted(value)}" for name, value in arguments.items())
    match tool_name.split("__", 2):
        case ["mcp", server, tool]:
            return f"{tool}({shown}) on {server}"
    return f"{tool_name}({shown})"


def clock(moment: datetime, zone: str | None) -> str:
    local = moment.astimezone(ZoneInfo(zone) if zone else None)
    return f"{local.isoformat(' ', 'milliseconds')[:23]} {local.tzname()}"


def _call(p: payloads.CallInfo) -> str:
    return describe_call(p["tool_name"], p["input"])


def _result(text: str) -> str:
    """JSON is left unquoted, which would double its quotation marks."""
    line = " ".join(text.split())
    return because(line if len(line) <= 200 else f"{line[:199]}…")


class Timeline:
    """Describes one desk's events in order, naming each message by its words."""

    def __init__(self, zone: str | None) -> None:
        self._zone = zone
        self._words: OrderedDict[str, str] = OrderedDict()

    def line(self, event: AnyEvent) -> str:
        return f"{clock(event.created_at, self._zone)}  {event.kind:<13} {self._story(event)}"

    def _remember(self, p: payloads.Received | payloads.Edited) -> str:
        if p["text"]:
            self._words[p["trigger_id"]] = short(p["text"])
            if len(self._words) > REMEMBERED:
                self._words.popitem(last=False)
        return self._name(p)

    def _name(self, p: payloads.Address | payloads.TurnStarted) -> str:
        return self._names([p["trigger_id"]])

    def _names(self, trigger_ids: list[str]) -> str:
        return ", ".join(self._words.get(trigger_id, trigger_id) for trigger_id in trigger_ids)

    def _received(self, p: payloads.Received) -> str:
        files = "".join(f" +{quoted(f.get('name', f['media_type']))}" for f in p["attachments"])
        facts = [p["mode"], p["trigger_id"]]
        if topic := p.get("replaces"):
            facts.append(f"topic {quoted(topic)}")
        if due := p.get("not_before"):
            facts.append(f"not before {clock(datetime.fromisoformat(due), self._zone)}")
        return f"{p['sender']}: {self._remember(p)}{files} ({', '.join(facts)})"

    def _blocked(self, p: payloads.ToolBlocked) -> str:
        if p["reason"] in ("unread", "stale_agent"):
            return f"{_call(p)} was planned without {self._names(p['unread'])}"
        return f"{_call(p)}: {p['reason']}{because(p.get('detail'))}"

    def _story(self, e: AnyEvent) -> str:
        match e.kind:
            case EventKind.RECEIVED:
                return self._received(e.payload)
            case EventKind.DUE:
                return f"{self._name(e.payload)} is due"
            case EventKind.EDITED:
                was = self._name(e.payload)
                return f"{e.payload['by']} changed {was} to {self._remember(e.payload)}"
            case EventKind.PRIORITIZED:
                return f"{e.payload['by']} put {self._name(e.payload)} at {e.payload['priority']}"
            case EventKind.TRANSCRIBED:
                return f"{self._name(e.payload)} says {short(e.payload['transcript'], 200)}"
            case EventKind.HANDED:
                new = [message["trigger_id"] for message in e.payload["messages"]]
                names = self._names(new + e.payload.get("quoted_again", []))
                return f"{names or 'a notice'} in a {e.payload['via']}"
            case EventKind.DELIVERED:
                return f"{self._name(e.payload)} was read by the model"
            case EventKind.REQUEUED:
                return f"{self._name(e.payload)} waits again"
            case EventKind.STEERING:
                if e.payload["delivered"]:
                    return f"{self._name(e.payload)} was delivered into the running turn"
                return f"{self._name(e.payload)} missed the turn and was requeued"
            case EventKind.REPLY:
                return short(e.payload["text"], 200)
            case EventKind.SETTLED:
                return f"{self._name(e.payload)} {e.payload['state']}{because(e.payload['reason'])}"
            case EventKind.TURN_STARTED:
                return (
                    "to test the API" if e.payload.get("probe") else f"on {self._name(e.payload)}"
                )
            case EventKind.SAID:
                return quoted(e.payload["text"])
            case EventKind.CANCEL_REQUESTED:
                return f"by {e.payload['by']}{because(e.payload['reason'])}"
            case EventKind.AGENT_STARTED:
                return f"subagent {e.payload['agent_id']}"
            case EventKind.STARVED:
                return f"{e.payload['blocked_rounds']} rounds in a row were blocked"
            case EventKind.COMPACTED:
                return f"the conversation was summarised ({e.payload['trigger']})"
            case EventKind.TURN_ENDED:
                cost = f" (${usd:.4f})" if (usd := e.payload.get("cost_usd")) else ""
                return f"{e.payload['outcome']}{because(e.payload['detail'])}{cost}"
            case EventKind.APPROVAL_REQUESTED:
                return f"{_call(e.payload)} as {e.payload['call_id']}"
            case EventKind.APPROVAL_SETTLED:
                verdict = f"{e.payload['by']} {'approved' if e.payload['approved'] else 'rejected'}"
                return f"{verdict} {e.payload['call_id']}{because(e.payload.get('reason'))}"
            case EventKind.QUESTION:
                asked = ", ".join(quoted(q.get("question")) for q in e.payload["questions"])
                return f"{asked} as {e.payload['call_id']}"
            case EventKind.QUESTION_ANSWERED:
                return f"{e.payload['by']}: {quoted(e.payload['answers'])}"
            case EventKind.TOOL_STARTED:
                read = self._names(e.payload["had_read"]) or "no message"
                more = f" and {n} earlier" if (n := e.payload.get("had_read_earlier")) else ""
                return f"{_call(e.payload)}, having read {read}{more}"
            case EventKind.TOOL_BLOCKED:
                return self._blocked(e.payload)
            case EventKind.TOOL_ENDED:
                return f"{_call(e.payload)}, {e.payload['outcome']}{_result(e.payload['result'])}"
            case EventKind.RECONCILED:
                return f"{_call(e.payload)}, says {e.payload['by']}{_result(e.payload['result'])}"
            case EventKind.CONFIGURED:
                return f"{e.payload['by']} set {quoted(e.payload['settings'])}"
            case EventKind.PAUSED:
                hold = (
                    f"{e.payload.get('hold_kind', 'pause')} {e.payload.get('hold_id', '')}".strip()
                )
                scope = " on all desks" if e.payload.get("floor") else ""
                return f"{hold}{scope} by {e.payload['by']}{because(e.payload.get('reason'))}"
            case EventKind.RESUMED:
                return f"{e.payload['by']} lifted {e.payload.get('hold_id', 'the pause')}"
            case EventKind.STALLED:
                return e.payload["reason"] or "the desk can work again"
            case EventKind.CLAIMED | EventKind.RELEASED:
                return f"by runner {e.payload['runner']}"
            case EventKind.REWOUND:
                return f"the model gets a recap of what came after event {e.payload['after']}"
            case EventKind.CONVERSATION_STARTED:
                return f"by {e.payload['by']}{because(e.payload['reason'])}"
            case EventKind.RECORDED:
                return f"{e.payload['by']}: {e.payload['name']} {quoted(e.payload['payload'])}"
            case EventKind.PRUNED | EventKind.ERASED:
                return f"{e.payload['by']} deleted the events up to {e.payload['through']}"
            case _:
                assert_never(e)
