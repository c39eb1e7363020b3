"""A draft: the events that one rule wants to append, and the state that they would lead to."""

from collections.abc import Callable
from datetime import datetime
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

from pydantic_core import to_json

from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.values.events import KIND_OF, Event, EventKind
from midturn.values.settings import InForce, Settings

Keys = ParamSpec("Keys")
P = TypeVar("P")


class Draft:
    """What a rule works on. The state that it was made from is never changed."""

    __slots__ = ("_in_force", "desk", "entries", "now")

    def __init__(self, desk: DeskState, now: datetime, in_force: InForce) -> None:
        self.desk, self.now, self._in_force = desk, now, in_force
        self.entries: list[Event] = []

    @property
    def settings(self) -> Settings:
        return self._in_force(*self.desk.settings.items())

    def emit(
        self, of: Callable[Keys, P], /, *args: Keys.args, **keys: Keys.kwargs
    ) -> Event[EventKind, P]:
        """Chain an event with this type `of` payload to the log. `desk` then shows its effect."""
        return self.append(of, of(*args, **keys))

    def append(self, of: Callable[..., P], payload: P) -> Event[EventKind, P]:
        """`emit`, for a payload that is already built."""
        if not self.entries:
            self.desk = self.desk.fork()
        desk, seq, kind = self.desk, self.desk.seq + 1, KIND_OF[of]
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
        digest = sha256(body).hexdigest()
        event: Event[Any, Any] = Event(
            desk.name, seq, kind, self.now, payload, desk.hash, digest, 0, body.decode()
        )
        self.entries.append(event)
        fold(desk, event)
        return event
