"""A draft: the events that one rule wants to append, and the state that they would lead to."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.values.events import Event, EventKind
from midturn.values.settings import InForce, Settings


class Draft:
    """What a rule works on. The state that it was made from is never changed."""

    __slots__ = ("_in_force", "desk", "entries", "now")

    def __init__(self, desk: DeskState, now: datetime, in_force: InForce) -> None:
        self.desk, self.now, self._in_force = desk, now, in_force
        self.entries: list[Event] = []

    @property
    def settings(self) -> Settings:
        return self._in_force(*self.desk.settings.items())

    def emit(self, kind: EventKind, /, **payload: Any) -> Event:
        return self.append(kind, payload)

    def append(self, kind: EventKind, payload: dict[str, Any]) -> Event:
        """Chain an event to the log. `desk` shows its effect at once."""
        if not self.entries:
            self.desk = self.desk.fork()
        desk, seq = self.desk, self.desk.seq + 1
        body = to_json(
            {
                "desk": desk.name,
                "seq": seq,
                "kind": str(kind),
                "created_at": self.now,
                "payload": payload,
                "prev_hash": desk.hash,
            }
        )
        self.entries.append(
            entry := Event(
                desk.name,
                seq,
                kind,
                self.now,
                payload,
                desk.hash,
                sha256(body).hexdigest(),
                0,
                body.decode(),
            )
        )
        fold(desk, entry)
        return entry
