"""Stored events as they are read: a bounded page of rows, which each reader parses for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from pydantic_core import from_json

from midturn.base.errors import LogDamagedError
from midturn.values.events import AnyEvent, Event, EventKind

PAGE_BYTES = 256 * 1024
"""A page ends with the event that takes it past this size."""


def parse_event(position: int, hash_: str, body: str) -> AnyEvent:
    e = from_json(body)
    kind, at = EventKind(e["kind"]), datetime.fromisoformat(e["created_at"])
    event = Event(
        e["desk"], e["seq"], kind, at, e["payload"], e["prev_hash"], hash_, position, body
    )
    return cast(AnyEvent, event)


@dataclass(frozen=True, slots=True)
class Page:
    """Readers may share one: each pass over it parses the events afresh, one at a time."""

    store: str
    rows: Sequence[Sequence[Any]]
    """The position, hash and body of each event."""
    full: bool = False
    """It reached a limit, so more events may follow at once."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[AnyEvent]:
        for position, hash_, body in self.rows:
            try:
                event = parse_event(position, hash_, body)
            except (KeyError, TypeError, ValueError):
                raise LogDamagedError(self.store, f"row {position} is not an event") from None
            yield event
