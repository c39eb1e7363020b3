"""Verifying a desk's hash chain, one event at a time."""

import hashlib
import re

from midturn.base.errors import InvalidInputError
from midturn.values.events import AnyEvent, EventKind

MAX_FAULTS = 100


def head_of(event: AnyEvent) -> str:
    """What to keep of a log that ends with this event."""
    return f"{event.seq}:{event.hash}"


class Chain:
    """Feed it a desk's events in order, then ask for the `faults`.

    Whoever can write to the store can rebuild the whole chain. Only `kept_head`, a `head` that an
    earlier audit gave and that you kept elsewhere, shows that they have not.
    """

    def __init__(self, kept_head: str | None = None) -> None:
        self._kept = kept_head and kept_head.strip().lower()
        if self._kept is not None and not re.fullmatch(
            r"([1-9]\d{0,18}:)?[0-9a-f]{64}", self._kept
        ):
            raise InvalidInputError("A head is SEQ:HASH, as an earlier audit printed it.")
        self._first: AnyEvent | None = None
        self._last: AnyEvent | None = None
        self._start_is_explained = False
        self._faults: list[str] = []
        self.events = 0

    @property
    def first_seq(self) -> int:
        return self._first.seq if self._first else 0

    @property
    def head(self) -> str:
        return head_of(self._last) if self._last else ""

    def feed(self, event: AnyEvent) -> None:
        """Check the next `event` against its hash and the one before it."""
        last, self._last = self._last, event
        first = self._first = self._first or event
        self.events += 1
        if hashlib.sha256(event.body.encode()).hexdigest() != event.hash:
            self.fault(f"event {event.seq} does not match its hash")
        if last and event.seq != last.seq + 1:
            self.fault(f"event {event.seq} comes straight after event {last.seq}")
        elif last and event.prev_hash != last.hash:
            self.fault(f"event {event.seq} does not follow from event {last.seq}")
        if self._kept and self._kept in (self.head, event.hash):
            self._kept = None
        if event.kind is EventKind.PRUNED or event.kind is EventKind.ERASED:
            cut = event.payload["through"], event.payload["hash"]
            # A deletion that was interrupted leaves some of the events that it names.
            if cut == (first.seq - 1, first.prev_hash) or cut[0] >= first.seq:
                self._start_is_explained = True

    def trust_start(self) -> None:
        """Accept that the events before the first are kept elsewhere."""
        self._start_is_explained = True

    def fault(self, text: str) -> None:
        """Add a fault that was found elsewhere, in the words of `text`."""
        if len(self._faults) < MAX_FAULTS:
            self._faults.append(text)

    def faults(self, expected_seq: int = 0) -> list[str]:
        """What is wrong, given that the log is known to reach `expected_seq`."""
        faults, reached = self._faults.copy(), self._last.seq if self._last else 0
        if self.first_seq > 1 and not self._start_is_explained:
            faults.append(f"the events before {self.first_seq} are gone, and were not pruned")
        if reached < expected_seq:
            faults.append(f"the log ends at event {reached}, short of {expected_seq}")
        if self._kept:
            faults.append(self._why_unmatched(int(self._kept.rpartition(":")[0] or 0), reached))
        return faults

    def _why_unmatched(self, seq: int, reached: int) -> str:
        if not seq:
            return "the kept head is not in the log: rewritten, cut short or since deleted"
        if seq < self.first_seq:
            return (
                f"the kept head cannot be checked: it is event {seq}, and the log now starts at "
                f"{self.first_seq}. Verify it against an archive"
            )
        if seq > reached:
            return f"the log was cut short: it ends at event {reached}, and the kept head is {seq}"
        return f"the log was rewritten: event {seq} is not the kept head"
