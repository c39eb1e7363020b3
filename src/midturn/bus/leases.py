"""Leases say that a runner is alive. They decide only when a takeover may start: the log fences."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import Scope
from midturn.stores.base import Store
from midturn.stores.leases import LeaseTable

LEASE_SECONDS = 6.0
RENEW_SECONDS = 1.5
WORKER = "worker "
"""Starts the name of a worker's own lease."""


class Leases:
    """Renews the leases of this process's runners, all in one write."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._table, self._scope = LeaseTable(store), scope
        self._held: list[str] = []
        self._renewed: dict[str, float] = {}
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def holding(self, runner: str) -> Iterator[None]:
        """Keep a lease fresh. Afterwards it runs out by itself unless held again."""
        self._task = self._task or self._scope.start(self._keep())
        self._held.append(runner)
        try:
            yield
        finally:
            self._held.remove(runner)

    async def ensure(self, runner: str) -> None:
        """Renew now, unless that was done a moment ago."""
        if time.monotonic() - self._renewed.get(runner, -LEASE_SECONDS) > LEASE_SECONDS / 2:
            await self._renew([runner])

    async def alive(self, runner: str) -> bool:
        return await self._table.alive(runner)

    async def workers(self) -> int:
        """How many workers serve this store."""
        return (await self._table.census(WORKER))[1]

    async def workers_alive(self) -> bool:
        return await self.workers() > 0

    async def end(self, runner: str) -> None:
        self._renewed.pop(runner, None)
        await self._table.end(runner)

    async def _renew(self, runners: list[str]) -> None:
        started = time.monotonic()
        await self._table.renew(runners, LEASE_SECONDS)
        self._renewed |= dict.fromkeys(runners, started)

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if self._held:
                with suppress(StoreUnavailableError):
                    await self._renew(sorted(set(self._held)))
