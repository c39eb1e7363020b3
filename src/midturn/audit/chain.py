"""Verifying a desk's hash chain, one event at a time."""

import hashlib
import re

from midturn.base.errors import InvalidInputError
from midturn.values.events import Event, EventKind

MAX_FAULTS = 100


class Chain:
    """Feed it a desk's events in order, then ask for the `faults`.

    Whoever can write to the store can rebuild the whole chain. Only `kept_head`, a `head` that an
    earlier audit gave and that you kept elsewhere, shows that they have not.
    """

    def __init__(self, kept_head: str | None = None) -> None:
        self._kept = kept_head and kept_head.strip().lower()
        if self._kept is not None and not re.fullmatch(r"(\d+:)?[0-9a-f]{64}", self._kept):
            raise InvalidInputError("A head is SEQ:HASH, as an earlier audit printed it.")
        self._first: Event | None = None
        self._last: Event | None = None
        self._pruned_through = 0
        self._faults: list[str] = []

    @property
    def head(self) -> str:
        return f"{self._last.seq}:{self._last.hash}" if self._last else ""

    def feed(self, event: Event) -> None:
        last, self._last, self._first = self._last, event, self._first or event
        if hashlib.sha256(event.body.encode()).hexdigest() != event.hash:
            self.fault(f"event {event.seq} does not match its hash")
        if last and event.seq != last.seq + 1:
            self.fault(f"event {event.seq} comes straight after event {last.seq}")
        elif last and event.prev_hash != last.hash:
            self.fault(f"event {event.seq} does not follow from event {last.seq}")
        if event.kind == EventKind.PRUNED:
            self._pruned_through = max(self._pruned_through, event.payload["through"])
        if self._kept in (self.head, event.hash, f"{event.seq - 1}:{event.prev_hash}"):
            self._kept = None

    def faults(self, expected_seq: int = 0) -> list[str]:
        """What is wrong, given that the log is known to reach `expected_seq`."""
        faults = self._faults.copy()
        if self._first and self._first.seq > self._pruned_through + 1:
            faults.append(f"the events before {self._first.seq} are gone, and were not pruned")
        if (reached := self._last.seq if self._last else 0) < expected_seq:
            faults.append(f"the log ends at event {reached}, short of {expected_seq}")
        if self._kept:
            faults.append("the kept head is not in the log: rewritten, cut short or since pruned")
        return faults

    def fault(self, text: str) -> None:
        if len(self._faults) < MAX_FAULTS:
            self._faults.append(text)
