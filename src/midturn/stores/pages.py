"""Stored events as they are read: a bounded page of rows, which each reader parses for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, cast

from pydantic_core import from_json

from midturn.base.errors import LogDamagedError, MidturnError, StoreFormatError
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


class LogEnd(NamedTuple):
    """A desk's name as the store spells it, and the seq and hash of its last event."""

    name: str = ""
    seq: int = 0
    hash: str = ""


@dataclass(frozen=True, slots=True)
class Page:
    """Readers may share one: each pass over it parses the events afresh, one at a time."""

    store: str
    rows: Sequence[Sequence[Any]]
    """The position, hash and body of each event."""
    full: bool = False
    """It reached a limit, so more events may follow at once."""
    end: LogEnd = LogEnd()  # noqa: RUF009
    """For a page of one desk, where its log ended at the time."""

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[AnyEvent]:
        for position, hash_, body in self.rows:
            try:
                event = parse_event(position, hash_, body)
            except (KeyError, TypeError, ValueError):
                raise self._unreadable(position, hash_, body) from None
            yield event

    def _unreadable(self, position: int, hash_: str, body: str) -> MidturnError:
        """A row that still has its hash is as its writer meant it, and that writer was newer."""
        if sha256(body.encode()).hexdigest() == hash_:
            problem = (
                f"has an event, at position {position}, from a newer midturn. Upgrade midturn."
            )
            return StoreFormatError(self.store, problem=problem)
        return LogDamagedError(self.store, f"row {position} is not an event")
