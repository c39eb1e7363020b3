"""What a log says about each order and each message. Memory follows what is open, not the log."""

import statistics
from array import array
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from midturn.audit.chain import Chain
from midturn.values.events import Event, EventKind

_ENDS = (EventKind.TOOL_ENDED, EventKind.RECONCILED)


class Instruction(BaseModel):
    trigger_id: str
    sender: str
    mode: str
    text: str
    received_at: datetime


class Order(BaseModel):
    """A call with side effects."""

    type: Literal["order"] = "order"
    seq: int
    at: datetime
    call_id: str
    tool_name: str
    input: dict[str, Any]
    agent_id: str | None
    outcome: str
    """`blocked`, `running`, `reconciled`, or the outcome of its `tool_ended` event."""
    detail: str = ""
    """Its result, or why it was blocked."""
    had_read: list[Instruction]
    """The instructions under way that the model had read when it planned the call."""
    waiting: list[Instruction]
    """Those that were stored, and that it had not read."""


class Delivery(BaseModel):
    type: Literal["delivery"] = "delivery"
    message: Instruction
    seconds: float
    """From its commit until the model was seen to answer a request that held it."""


class Summary(BaseModel):
    type: Literal["summary"] = "summary"
    events: int
    final_states: dict[str, int]
    unfinished: list[Instruction]
    median_seconds: float | None
    max_seconds: float | None
    head: str
    faults: list[str]


class Audit:
    """Feed it a desk's events in order, and then `finish`."""

    def __init__(self, kept_head: str | None = None) -> None:
        self._chain = Chain(kept_head)
        self._open: dict[str, Instruction] = {}
        self._read: set[str] = set()
        self._orders: dict[str, Order] = {}
        self._seconds = array("d")
        self._states = Counter[str]()
        self._events = 0

    def feed(self, event: Event) -> Order | Delivery | None:
        """An order is given once its outcome is in the log."""
        self._events += 1
        try:
            self._chain.feed(event)
            return self._order(event) if "call_id" in event.payload else self._message(event)
        except (KeyError, TypeError, ValueError):
            self._chain.fault(f"event {event.seq} is not a whole {event.kind} event")
            return None

    def finish(self, expected_seq: int = 0) -> Iterator[Order | Summary]:
        yield from (order for order in self._orders.values() if order.outcome == "running")
        yield Summary(
            events=self._events,
            final_states=self._states,
            unfinished=list(self._open.values()),
            median_seconds=statistics.median(self._seconds) if self._seconds else None,
            max_seconds=max(self._seconds, default=None),
            head=self._chain.head,
            faults=self._chain.faults(expected_seq),
        )

    def _message(self, event: Event) -> Delivery | None:
        p = event.payload
        if event.kind == EventKind.RECEIVED:
            self._open[p["trigger_id"]] = Instruction(**p, received_at=event.created_at)
        elif not (message := self._open.get(p.get("trigger_id", ""))):
            return None
        elif event.kind in (EventKind.EDITED, EventKind.TRANSCRIBED):
            text = p["text"] if "text" in p else f"{message.text} {p['transcript']}".strip()
            self._open[message.trigger_id] = message.model_copy(update={"text": text})
        elif event.kind == EventKind.SETTLED:
            self._states[p["state"]] += 1
            self._read.discard(self._open.pop(message.trigger_id).trigger_id)
        elif event.kind == EventKind.DELIVERED and message.trigger_id not in self._read:
            self._read.add(message.trigger_id)
            self._seconds.append((event.created_at - message.received_at).total_seconds())
            return Delivery(message=message, seconds=self._seconds[-1])
        return None

    def _order(self, event: Event) -> Order | None:
        p = event.payload
        if event.kind in (EventKind.TOOL_STARTED, EventKind.TOOL_BLOCKED) and p["side_effects"]:
            read, blocked = set(p["had_read"]), event.kind == EventKind.TOOL_BLOCKED
            order = Order(
                **{name: p[name] for name in ("call_id", "tool_name", "input", "agent_id")},
                seq=event.seq,
                at=event.created_at,
                outcome="blocked" if blocked else "running",
                detail=p.get("reason", ""),
                had_read=[m for m in self._open.values() if m.trigger_id in read],
                waiting=[m for m in self._open.values() if m.trigger_id not in read],
            )
            if blocked:
                return order
            self._orders[order.call_id] = order
        elif event.kind in _ENDS and p["call_id"] in self._orders:
            outcome = p.get("outcome", "reconciled")
            ended = self._orders.pop(p["call_id"]).model_copy(
                update={"outcome": outcome, "detail": p["result"]}
            )
            if outcome == "unknown":
                self._orders[ended.call_id] = ended
            return None if outcome == "withdrawn" else ended
        return None
