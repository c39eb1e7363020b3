"""What may be pruned: a log's oldest events, up to a point at which nothing was under way.

Pins and holds may stand for years, so they do not count as under way. The events that tell of them
are carried over the cut, inside the `pruned` event.
"""

from collections.abc import Mapping

from midturn.rules.state import DeskState
from midturn.values.events import AnyEvent, EventKind

Standing = Mapping[str, tuple[AnyEvent, ...]]
"""The events that tell of each pin and each hold."""

_READING = (EventKind.DELIVERED, EventKind.REQUEUED)


def last_unneeded(desk: DeskState) -> int:
    """The last event that no recap can have to report to the model."""
    return min(
        desk.checkpoint.seq if desk.past_checkpoint else desk.seq,
        desk.recap.after if desk.has_news else desk.seq,
    )


def to_carry(standing: Standing) -> list[AnyEvent]:
    return sorted((e for events in standing.values() for e in events), key=lambda e: e.seq)


class Sweep:
    """Feed it a log from the start. It may be cut wherever nothing is `under_way`."""

    def __init__(self) -> None:
        self.under_way: dict[str, None] = {}
        """Open messages, the turn and unknown outcomes, by a name fit to show. Oldest first."""
        self.standing: Standing = {}
        """Replaced and never changed, so that a cut can hold on to it."""

    def feed(self, event: AnyEvent) -> None:
        match event.kind:
            case EventKind.RECEIVED if event.payload["mode"] == "pin":
                self.standing = {**self.standing, event.payload["trigger_id"]: (event,)}
            case EventKind.RECEIVED:
                self.under_way[f"message {event.payload['trigger_id']}"] = None
            case EventKind.EDITED | EventKind.DELIVERED | EventKind.REQUEUED:
                self._add_to_pin(event.payload["trigger_id"], event)
            case EventKind.SETTLED:
                self.under_way.pop(f"message {event.payload['trigger_id']}", None)
                self._end(event.payload["trigger_id"])
            case EventKind.TURN_STARTED:
                self.under_way["a turn"] = None
            case EventKind.TURN_ENDED:
                self.under_way.pop("a turn", None)
            case EventKind.TOOL_ENDED if event.payload["outcome"] == "unknown":
                self.under_way[f"call {event.payload['call_id']}"] = None
            case EventKind.RECONCILED:
                self.under_way.pop(f"call {event.payload['call_id']}", None)
            case EventKind.PAUSED:
                hold_id = event.payload.get("hold_id", f"h-{event.seq}")
                self.standing = {**self.standing, hold_id: (event,)}
            case EventKind.RESUMED:
                holds = [name for name, e in self.standing.items() if e[0].kind is EventKind.PAUSED]
                for hold_id in holds:
                    if event.payload.get("hold_id", hold_id) == hold_id:  # format 1 lifted all
                        self._end(hold_id)
                for call_id in event.payload["accepted_unknown"]:
                    self.under_way.pop(f"call {call_id}", None)
            case EventKind.ERASED:
                self.under_way, self.standing = {}, {}

    def _add_to_pin(self, trigger_id: str, event: AnyEvent) -> None:
        """Every edit is kept, and of its readings only the last."""
        if events := self.standing.get(trigger_id):
            kept = [e for e in events if e.kind not in _READING or event.kind not in _READING]
            self.standing = {**self.standing, trigger_id: (*kept, event)}

    def _end(self, name: str) -> None:
        if name in self.standing:
            self.standing = {other: e for other, e in self.standing.items() if other != name}
