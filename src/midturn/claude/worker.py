"""One process that serves many desks, with a CLI only for those that have work."""

import asyncio
import inspect
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from midturn.base.errors import InvalidInputError, StoreUnavailableError
from midturn.base.tasks import log, patiently, stop, uninterrupted
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.leases import WORKER
from midturn.claude.desk import Desk
from midturn.inbox.inbox import SteeringInbox
from midturn.stores.leases import LeaseTable
from midturn.turn.sigterm import draining_on_sigterm

Recipe = ClaudeAgentOptions | Desk | None
Factory = Callable[[str], Recipe | Awaitable[Recipe]]

SCAN_SECONDS = 1.0
SLICE_SECONDS = 5.0
"""While others wait for a place, a busy desk gives up its own after this long, between turns."""
MAX_BACKOFF = 60.0


@dataclass
class _Visit:
    task: asyncio.Task[None] | None = None
    started: float = field(default_factory=time.monotonic)
    last_busy: float = field(default_factory=time.monotonic)
    leaving: bool = False


class Worker:
    """Runs each desk of a store that has work and no runner. Start as many workers as you like.

    Args:
        factory: Gives the options for a desk's name, or a whole `Desk`, or None for a desk that is
            not this worker's. It may be async. If it raises, only that desk waits.
        max_desks: How many CLIs may run at once. Each holds about 130 MB.
        idle: Seconds without work after which a desk is released.
        **desk_options: Passed to each `Desk`, such as `read_only`.
    """

    def __init__(
        self,
        bus: EventBus,
        factory: Factory,
        *,
        max_desks: int = 16,
        idle: float = 60,
        **desk_options: Any,
    ) -> None:
        if max_desks < 1 or idle < 0:
            raise InvalidInputError("max_desks must be at least 1, and idle at least 0.")
        inspect.signature(Desk).bind(None, None, **desk_options)  # a typo fails now, not per desk
        self._bus, self._factory, self._desk_options = bus, factory, desk_options
        self._max_desks, self._idle = max_desks, idle
        self._visits: dict[str, _Visit] = {}
        self._line: dict[str, float] = {}
        """Desks that wait for a place, and since when, oldest first."""
        self._failures: dict[str, tuple[int, float]] = {}
        self._head, self._id = logs_of(bus).changes.head(None), WORKER + secrets.token_hex(8)

    async def run(self) -> None:
        """Serve until cancelled or sent SIGTERM, then drain every desk."""
        leases = logs_of(self._bus).leases
        with draining_on_sigterm(), leases.holding(self._id):
            try:
                await patiently(lambda: leases.ensure(self._id))
                while True:
                    seen = self._head.value
                    await self._scan()
                    if self._head.value == seen:
                        with suppress(TimeoutError):
                            async with asyncio.timeout(SCAN_SECONDS):
                                await self._head.woken()
                    await asyncio.sleep(0.01)  # a busy store is not scanned after every commit
            finally:
                await uninterrupted(self._drain())

    async def _drain(self) -> None:
        await stop(*(visit.task for visit in self._visits.values()))
        with suppress(StoreUnavailableError):
            await logs_of(self._bus).leases.end(self._id)

    async def _scan(self) -> None:
        table = LeaseTable(logs_of(self._bus).store)
        owners = await patiently(lambda: table.desks_with_work(datetime.now(UTC)))
        living = await patiently(logs_of(self._bus).leases.living)
        unserved = [name for name, owner in owners.items() if owner not in living]
        self._census = len(owners), sum(name.startswith(WORKER) for name in living)
        now = time.monotonic()
        wanted = {
            n for n in unserved if n not in self._visits and self._failures.get(n, (0, 0))[1] <= now
        }
        shuffled = random.sample(list(wanted), len(wanted))  # or all workers would pick the same
        line = [*(name for name in self._line if name in wanted), *shuffled]
        self._line = {name: self._line.get(name, now) for name in line}
        if line and len(self._visits) < self._max_desks and await self._ours_to_take(line[0]):
            name = line[0]
            del self._line[name]
            self._visits[name] = visit = _Visit()
            visit.task = asyncio.create_task(self._visit(name, visit))
            if self._line:
                asyncio.get_running_loop().call_soon(self._head.wake)
        self._make_room(now)

    async def _ours_to_take(self, name: str) -> bool:
        """A worker that has its share of the work gives the others a moment to take this one."""
        desks, workers = self._census
        under_its_share = sum(map(self._busy, self._visits)) * workers < desks
        return under_its_share or time.monotonic() - self._line[name] > SCAN_SECONDS

    def _busy(self, name: str) -> bool:
        desk = logs_of(self._bus).journal(name).state
        return desk.has_work or not desk.owner  # no owner: it is only just starting

    def _make_room(self, now: float) -> None:
        """Ask the desks that are idle to leave, and as many more as are needed for the line."""
        places = self._max_desks - sum(not visit.leaving for visit in self._visits.values())
        for name, visit in self._visits.items():
            if self._busy(name):
                visit.last_busy = now
        for name, visit in sorted(self._visits.items(), key=lambda item: item[1].last_busy):
            idle_for, crowded = now - visit.last_busy, len(self._line) > places
            had_its_turn = idle_for > 0 or now - visit.started > SLICE_SECONDS
            if not visit.leaving and (idle_for > self._idle or (crowded and had_its_turn)):
                visit.leaving, places = True, places + 1
                logs_of(self._bus).journal(name).head.wake()

    async def _visit(self, name: str, visit: _Visit) -> None:
        failures = self._failures.pop(name, (0, 0))[0]
        try:
            recipe = self._factory(name)
            recipe = await recipe if inspect.isawaitable(recipe) else recipe
            if recipe is None:
                self._failures[name] = 0, time.monotonic() + MAX_BACKOFF
                return
            if not isinstance(recipe, Desk):
                recipe = Desk(SteeringInbox(self._bus, name), recipe, **self._desk_options)
            await recipe.visit(lambda: visit.leaving)
        except Exception:
            log.exception("Desk %r failed. Its messages wait, and it will be tried again.", name)
            delay = min(2 ** min(failures, 16), MAX_BACKOFF)
            self._failures[name] = failures + 1, time.monotonic() + delay
        finally:
            del self._visits[name]
            self._head.wake()
