"""Leases say that a runner is alive. They decide only when a takeover may start: the log fences.

A lease ends when it is not renewed in time, which covers a frozen process and a lost host. It ends
at once if the store's bell shows that its process has died.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import move_on_after, patiently
from midturn.bus.changes import Changes
from midturn.stores.base import Store
from midturn.stores.leases import WORKER, LeaseTable

LEASE_SECONDS = 6.0
RENEW_SECONDS = 1.5
RECOVERY_SECONDS = 3.0
"""Nobody can renew while the store is down. So long after that, every lease still counts."""


class Living(NamedTuple):
    runners: set[str]
    workers: int


class Leases:
    """Renews the leases of this process's runners, all in one write, and judges the others'."""

    def __init__(self, store: Store, changes: Changes) -> None:
        self._table, self._bell, self._changes = LeaseTable(store), store.bell, changes
        self._held: list[str] = []
        self._renewed: dict[str, float] = {}
        self._task: asyncio.Task[None] | None = None
        self._store_failed_at = -math.inf
        self._reconnected = asyncio.Event()
        changes.listener.on_connect.append(self._reconnected.set)

    @contextmanager
    def holding(self, runner: str) -> Iterator[None]:
        """Keep a lease fresh. Afterwards it runs out by itself unless held again."""
        self._changes.start()
        self._task = self._task or self._changes.scope.start(self._keep())
        self._held.append(runner)
        try:
            yield
        finally:
            self._held.remove(runner)

    async def ensure(self, runner: str) -> None:
        """Renew now, unless that was done a moment ago."""
        if time.monotonic() - self._renewed.get(runner, -math.inf) > LEASE_SECONDS / 2:
            await self._renew([runner])

    async def end(self, runner: str) -> None:
        self._renewed.pop(runner, None)
        await self._table.end(runner)

    async def lapsed(self, owner: str | None) -> str | None:
        """A desk's owner, if it has one that is no longer alive."""
        return owner if owner and owner not in (await self.living([owner])).runners else None

    async def living(self, owners: Iterable[str | None] = ()) -> Living:
        """Which of these desks' owners are alive, and how many workers are."""
        with self._noting_failure():
            leases = await self._table.of({owner for owner in owners if owner})
            if time.monotonic() - self._store_failed_at >= RECOVERY_SECONDS:
                leases = [lease for lease in leases if not lease.expired]
                others = {lease.process for lease in leases if lease.process} - {self._bell.address}
                gone = await self._bell.gone(others) if others else set()
                leases = [lease for lease in leases if lease.process not in gone]
        runners = {lease.runner for lease in leases if not lease.runner.startswith(WORKER)}
        return Living(runners, len(leases) - len(runners))

    async def _renew(self, runners: list[str]) -> None:
        started = time.monotonic()
        with self._noting_failure():
            process = self._bell.address if await self._bell.present() else None
            await self._table.renew(runners, process, LEASE_SECONDS)
        self._renewed |= {runner: started for runner in runners if runner in self._held}

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError:
            self._store_failed_at = time.monotonic()
            raise

    async def _keep(self) -> None:
        while True:
            async with move_on_after(RENEW_SECONDS):
                await self._reconnected.wait()
            self._reconnected.clear()
            await patiently(self._renew_held)

    async def _renew_held(self) -> None:
        if self._held:
            await self._renew(sorted(set(self._held)))
