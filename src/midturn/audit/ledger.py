"""What was open at each point of a log. Memory follows that, and not the length of the log.

It shares nothing with `rules.fold`, so that it reads a damaged or pruned log, and so that an audit
does not rest on the code whose work it checks.
"""

from midturn.audit.findings import Instruction, Order
from midturn.values import payloads
from midturn.values.events import AnyEvent, Event, EventKind


class Ledger:
    def __init__(self) -> None:
        self.open: dict[str, Instruction] = {}
        self._read: set[str] = set()
        self._agents: dict[str, set[str]] = {}

    def feed(self, event: AnyEvent) -> None:
        match event.kind:
            case EventKind.RECEIVED:
                message = Instruction.model_validate(
                    event.payload | {"received_at": event.created_at}
                )
                self.open[message.trigger_id] = message
            case EventKind.EDITED:
                edit = event.payload
                self._update(edit["trigger_id"], text=edit["text"], edited_by=edit["by"])
            case EventKind.TRANSCRIBED if voice := self.open.get(event.payload["trigger_id"]):
                text = f"{voice.text} {event.payload['transcript']}".strip()
                self._update(voice.trigger_id, text=text)
            case EventKind.DELIVERED:
                self._read.add(event.payload["trigger_id"])
            case EventKind.REQUEUED:
                self._read.discard(event.payload["trigger_id"])
            case EventKind.SETTLED:
                self._read.discard(event.payload["trigger_id"])
                self.open.pop(event.payload["trigger_id"], None)
            case EventKind.AGENT_STARTED:
                self._agents[event.payload["agent_id"]] = set(event.payload["had_read"])
            case EventKind.TURN_ENDED:
                self._agents.clear()
            case EventKind.ERASED:
                self.open, self._read = {}, set()

    def _update(self, trigger_id: str, **changes: str) -> None:
        if message := self.open.get(trigger_id):
            self.open[trigger_id] = message.model_copy(update=changes)

    def advance(self, order: Order | None, event: AnyEvent) -> Order | None:
        """What a call has become with an event that names it."""
        changes: dict[str, object] = {}
        match event.kind:
            case EventKind.APPROVAL_REQUESTED:
                return self._order(event, "held", self._read_by(event.payload["agent_id"]))
            case EventKind.TOOL_STARTED:
                return self._judged(event, "running", order)
            case EventKind.TOOL_BLOCKED:
                order, blocked = self._judged(event, "blocked", order), event.payload
                changes = {
                    "detail": blocked["reason"],
                    "refusal": blocked.get("detail") or order.refusal,
                }
            case EventKind.APPROVAL_SETTLED if event.payload["approved"]:
                changes = {"approved_by": event.payload["by"]}
            case EventKind.APPROVAL_SETTLED:
                refusal = event.payload.get("reason", "")
                changes = {"rejected_by": event.payload["by"], "refusal": refusal}
            case EventKind.TOOL_ENDED:
                changes = _result(event.payload) | {"outcome": event.payload["outcome"]}
                if order and event.payload["input"] != order.input:
                    changes["ran_with"] = event.payload["input"]
            case EventKind.RECONCILED:
                by = event.payload["by"]
                changes = _result(event.payload) | {"outcome": "reconciled", "reconciled_by": by}
        return order and order.model_copy(update=changes)

    def _read_by(self, agent_id: str | None) -> set[str]:
        return self._agents.get(agent_id, set()) if agent_id else self._read

    def _judged(
        self, event: Event[EventKind, payloads.JudgedCall], outcome: str, earlier: Order | None
    ) -> Order:
        call = event.payload
        read = set(call["had_read"])
        if call.get("had_read_earlier"):
            read |= self._read_by(call["agent_id"])
        order = self._order(event, outcome, read)
        order.model = call.get("model")
        if earlier and earlier.input == order.input:  # a decision covers one exact input
            order.approved_by, order.rejected_by = earlier.approved_by, earlier.rejected_by
            order.refusal = earlier.refusal
        return order

    def _order(
        self, event: Event[EventKind, payloads.CallInfo], outcome: str, read: set[str]
    ) -> Order:
        call = event.payload
        return Order(
            seq=event.seq,
            at=event.created_at,
            call_id=call["call_id"],
            tool_name=call["tool_name"],
            input=call["input"],
            side_effects=call["side_effects"],
            agent_id=call["agent_id"],
            outcome=outcome,
            had_read=[m for m in self.open.values() if m.trigger_id in read],
            waiting=[m for m in self.open.values() if m.trigger_id not in read],
        )


def _result(end: payloads.ToolEnded | payloads.Reconciled) -> dict[str, object]:
    return {"detail": end["result"], "clipped": end.get("clipped", False)}


def call_id_of(event: Event) -> str | None:
    """The call that an event names. A host's record names one as its payload's `call_id`."""
    payload = event.payload["payload"] if event.kind is EventKind.RECORDED else event.payload
    call_id = payload.get("call_id")
    return call_id if isinstance(call_id, str) else None
