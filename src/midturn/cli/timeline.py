"""Events and statuses as lines for a person. Pass them through `visible` before a terminal."""

import json
from collections import OrderedDict
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from midturn.values.events import Event, EventKind
from midturn.values.views import Status

REMEMBERED = 1000


def short(text: str, width: int = 70) -> str:
    return json.dumps(text if len(text) <= width else f"{text[: width - 1]}…", ensure_ascii=False)


def describe_call(tool_name: str, arguments: dict[str, Any]) -> str:
    shown = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments.items())
    return f"{tool_name.split('__', 2)[-1]}({shown})"


def clock(moment: datetime, zone: str | None) -> str:
    local = moment.astimezone(ZoneInfo(zone) if zone else None)
    return f"{local.isoformat(' ', 'milliseconds')[:23]} {local.tzname()}"


def status_lines(status: Status) -> list[str]:
    head = f"{status.trigger_id} {status.state}: {status.sender} {short(status.text)}"
    details = status.reply or status.reason or ""
    heard = [f"  transcript: {short(status.transcript, 500)}"] if status.transcript else []
    return [head, *heard, *(f"  {line}" for line in details.splitlines())]


class Timeline:
    """Describes one desk's events in order, naming each message by its words."""

    def __init__(self, zone: str | None) -> None:
        self._zone = zone
        self._words: OrderedDict[str, str] = OrderedDict()

    def line(self, event: Event) -> str:
        if event.kind in (EventKind.RECEIVED, EventKind.EDITED) and event.payload["text"]:
            self._words[event.payload["trigger_id"]] = short(event.payload["text"])
            if len(self._words) > REMEMBERED:
                self._words.popitem(last=False)
        return f"{clock(event.created_at, self._zone)}  {event.kind:<13} {self._story(event)}"

    def _names(self, *trigger_ids: str) -> str:
        return ", ".join(self._words.get(trigger_id, trigger_id) for trigger_id in trigger_ids)

    def _story(self, event: Event) -> str:
        p = event.payload
        message = self._names(p["trigger_id"]) if "trigger_id" in p else ""
        call = describe_call(p["tool_name"], p["input"]) if "tool_name" in p else ""
        match event.kind:
            case EventKind.RECEIVED:
                files = f" +{len(p['attachments'])} attached" if p["attachments"] else ""
                return f"{p['sender']}: {message}{files} ({p['mode']}, {p['trigger_id']})"
            case EventKind.HANDED:
                return f"{self._names(*(m['trigger_id'] for m in p['messages']))} in a {p['via']}"
            case EventKind.DELIVERED:
                return f"{message} was read by the model"
            case EventKind.STEERING if p["delivered"]:
                return f"{message} was delivered into the running turn"
            case EventKind.STEERING:
                return f"{message} missed the turn and was requeued"
            case EventKind.SETTLED:
                return f"{message} {p['state']}" + (f": {p['reason']}" if p["reason"] else "")
            case EventKind.TURN_STARTED:
                return f"on {message}"
            case EventKind.TURN_ENDED:
                return f"{p['outcome']} {p['detail']}".strip()
            case EventKind.REPLY:
                return short(p["text"], 200)
            case EventKind.TOOL_STARTED:
                return f"{call}, having read {self._names(*p['had_read']) or 'no message'}"
            case EventKind.TOOL_BLOCKED if p["reason"] in ("unread", "stale_agent"):
                return f"{call} was planned without {self._names(*p['unread'])}"
            case EventKind.TOOL_BLOCKED:
                return f"{call}: {p['reason']}"
            case EventKind.TOOL_ENDED | EventKind.RECONCILED:
                return f"{call} {p.get('outcome', 'is known')}" + (
                    p["result"] and f": {short(p['result'])}"
                )
            case EventKind.APPROVAL_REQUESTED:
                return f"{call} as {p['call_id']}"
        return " ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in p.items()
        )
