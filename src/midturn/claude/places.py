"""A worker's places: how many are free, and which desks must give theirs up for those that wait."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from midturn.bus.journal import Journal

SLICE_SECONDS = 5.0
"""While others wait for a place, a busy desk gives up its own after this long, between turns."""


@dataclass
class Visit:
    """One desk's stay on a worker, with its CLI."""

    journal: Journal
    task: asyncio.Task[None] = field(init=False)
    started: float = field(default_factory=time.monotonic)
    last_busy: float = field(default_factory=time.monotonic)
    leaving: bool = False
    """It has been asked to leave between turns."""
    evicted: bool = False
    """It is being drained in the middle of its work."""

    @property
    def parked(self) -> bool:
        return self.journal.state.parked

    @property
    def busy(self) -> bool:
        desk = self.journal.state
        due = desk.work_at is not None and desk.work_at <= datetime.now(UTC)
        return not self.parked and (desk.has_work or due or not desk.owner)  # or it is starting

    @property
    def going(self) -> bool:
        """Whether its place will be free in a moment."""
        desk = self.journal.state
        between_work = not desk.turn and (desk.paused or not desk.work)
        return self.evicted or (self.leaving and between_work)

    def ask_to_leave(self) -> None:
        self.leaving = True
        self.journal.head.wake()

    def evict(self) -> None:
        self.evicted = True
        self.task.cancel()


class Places:
    """There are `max_desks` for any desk, and `max_parked` more for those that are parked."""

    def __init__(self, max_desks: int, max_parked: int, idle: float) -> None:
        self._max_desks, self._max_parked, self._idle = max_desks, max_parked, idle
        self.visits: dict[str, Visit] = {}

    @property
    def free(self) -> int:
        return self._free(list(self.visits.values()))

    @property
    def free_soon(self) -> int:
        return self._free([visit for visit in self.visits.values() if not visit.going])

    def _free(self, visits: list[Visit]) -> int:
        parked = sum(visit.parked for visit in visits)
        return self._max_desks + min(parked, self._max_parked) - len(visits)

    def make_room(self, waiting: int) -> None:
        """Ask the desks that have been idle too long to leave, and more for those `waiting`."""
        now, short = time.monotonic(), waiting - self.free_soon
        for visit in self.visits.values():
            if visit.busy:
                visit.last_busy = now
        movable = [v for v in self.visits.values() if not (v.parked or v.going)]
        for visit in sorted(movable, key=lambda visit: (visit.last_busy, not visit.leaving)):
            idle_for = now - visit.last_busy
            had_its_turn = idle_for > 0 or now - visit.started > SLICE_SECONDS
            if idle_for > self._idle or (short > 0 and had_its_turn):
                short -= 1
                visit.ask_to_leave()

    def next_to_evict(self) -> Visit | None:
        """With too many parked, the one that loses least by it: the longest parked, if in doubt."""

        def loss(visit: Visit) -> tuple[bool, bool, float]:
            desk = visit.journal.state
            return desk.effects > 0, bool(desk.approvals or desk.questions), visit.last_busy

        parked = [visit for visit in self.visits.values() if visit.parked and not visit.evicted]
        return min(parked, key=loss) if len(parked) > self._max_parked else None
