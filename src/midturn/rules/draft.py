"""A draft: the events that one rule wants to append, and the state that they would lead to."""

import hashlib
from datetime import datetime
from typing import Any, NamedTuple

from midturn.events import Event, EventKind
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.settings import Settings


class Entry(NamedTuple):
    """An event as a store keeps it. `trigger_id` is the message that it is about, if any."""

    seq: int
    trigger_id: str | None
    hash: str
    body: str


class Draft:
    """What a rule works on. The state that it was made from is never changed."""

    __slots__ = ("_defaults", "desk", "entries", "events", "now")

    def __init__(self, desk: DeskState, now: datetime, defaults: Settings) -> None:
        self.desk, self.now, self._defaults = desk, now, defaults
        self.events: list[Event] = []
        self.entries: list[Entry] = []

    @property
    def settings(self) -> Settings:
        chosen = self.desk.settings
        return self._defaults.model_copy(update=chosen) if chosen else self._defaults

    def emit(self, kind: EventKind, /, **payload: Any) -> Event:
        """Chain an event to the log. `desk` shows its effect at once."""
        if not self.events:
            self.desk = self.desk.fork()
        desk = self.desk
        event = Event(
            desk=desk.name,
            seq=desk.seq + 1,
            kind=kind,
            created_at=self.now,
            payload=payload,
            prev_hash=desk.hash,
        )
        body = event.canonical()
        fold(desk, event)
        desk.hash = hashlib.sha256(body.encode()).hexdigest()
        self.events.append(event)
        self.entries.append(Entry(desk.seq, payload.get("trigger_id"), desk.hash, body))
        return event
