"""The tool calls of an answer. Each is shown once, and each gets an ending."""

from collections.abc import Container, Iterator

from midturn.audit.steps import BLOCKED_BECAUSE
from midturn.server.chat.parts import Called, Part, Returned
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, EventKind
from midturn.values.payloads import CallInfo

_ENDED = {
    "denied": "Not run: a permission check denied it.",
    "cut": "It was interrupted.",
    "unknown": "Its outcome is unknown: it may have taken effect.",
}


class Calls:
    """`shown` has the ids of the calls that the client had beforehand."""

    def __init__(self, shown: Container[str]) -> None:
        self._shown = shown
        self._has_ended: dict[str, bool] = {}

    def read(self, event: AnyEvent) -> Iterator[Part]:
        match event.kind:
            case EventKind.APPROVAL_REQUESTED | EventKind.QUESTION | EventKind.TOOL_STARTED:
                yield from self._call(event.payload)
            case EventKind.TOOL_BLOCKED:
                reason, detail = event.payload["reason"], event.payload.get("detail")
                why = ": ".join(filter(None, (BLOCKED_BECAUSE[reason], detail)))
                yield from self._call(event.payload)
                yield from self._end(event.payload["call_id"], "blocked", f"Not run: {why}")
            case EventKind.TOOL_ENDED if event.payload["outcome"] != "withdrawn":
                outcome, result = event.payload["outcome"], event.payload["result"]
                text = " ".join(filter(None, (_ENDED.get(outcome), result)))
                yield from self._end(event.payload["call_id"], outcome, text)
            case EventKind.RECONCILED:
                yield from self._end(
                    event.payload["call_id"], "reconciled", event.payload["result"]
                )

    def close(self) -> Iterator[Part]:
        """A call that still waited when its turn ended has no event to say so."""
        for call_id in [call_id for call_id, ended in self._has_ended.items() if not ended]:
            yield from self._end(call_id, "blocked", f"Not run: {BLOCKED_BECAUSE['turn_ended']}")

    def _call(self, call: CallInfo) -> Iterator[Part]:
        if call["call_id"] not in self._has_ended:
            self._has_ended[call["call_id"]] = False
            if call["call_id"] not in self._shown:
                yield Called(ToolCall.of(call))

    def _end(self, call_id: str, outcome: str, text: str) -> Iterator[Part]:
        if call_id in self._has_ended:
            self._has_ended[call_id] = True
            yield Returned(call_id, outcome, text)
