"""The order in which a worker asks its factory about the desks that have work and no runner."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

MAX_BACKOFF = 60.0


@dataclass(slots=True)
class Ticket:
    """One desk's wait for a place."""

    name: str
    failures: int = 0
    """How many tries in a row have failed."""
    since: float = field(default_factory=time.monotonic)


class Line:
    """First come, first served. But after the factory declines a desk, the newest is next.

    So a new message does not wait behind thousands of desks that are another worker's.
    """

    def __init__(self) -> None:
        self._tickets: OrderedDict[str, Ticket] = OrderedDict()
        self._put_off: dict[str, tuple[int, Callable[[], bool]]] = {}
        """Desks that stay out of the line: their failures, and whether they may come back."""
        self._newest_next = False

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def update(self, wanted: Iterable[str]) -> None:
        """These desks need a place now, oldest first. Those already in line keep their order."""
        names = dict.fromkeys(wanted)
        for name in self._tickets.keys() - names:
            del self._tickets[name]
        for name, (failures, is_over) in list(self._put_off.items()):
            if is_over():
                del self._put_off[name]
                if name in names:
                    self._tickets[name] = Ticket(name, failures)
                    self._tickets.move_to_end(name, last=False)
        for name in names:
            if name not in self._tickets and name not in self._put_off:
                self._tickets[name] = Ticket(name)

    def next(self) -> Ticket:
        newest, self._newest_next = self._newest_next, False
        return self._tickets.popitem(last=newest)[1]

    def declined(self, ticket: Ticket) -> None:
        self._newest_next = True
        self.put_off(ticket.name, _after(MAX_BACKOFF))

    def failed(self, ticket: Ticket) -> None:
        delay = min(2 ** min(ticket.failures, 16), MAX_BACKOFF)
        self.put_off(ticket.name, _after(delay), ticket.failures + 1)

    def put_off(self, name: str, until: Callable[[], bool], failures: int = 0) -> None:
        self._put_off[name] = failures, until


def _after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end
