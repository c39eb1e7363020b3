"""Wake the other processes that use a PostgreSQL database, through LISTEN and NOTIFY."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from midturn.base.errors import StoreUnavailableError
from midturn.stores.pool import Pool


class Notifier:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._own = pool, secrets.token_hex(8)
        self._sending: asyncio.Task[None] | None = None
        self._unannounced = False

    def ring(self) -> None:
        """Never fails and never waits: listeners also poll."""
        self._unannounced = True
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    async def _send(self) -> None:
        """NOTIFY takes a server-wide lock, so it is sent after commits, and once for many."""
        while self._unannounced:
            self._unannounced = False
            with suppress(StoreUnavailableError):
                await self._pool.fetch("SELECT pg_notify('midturn', $1)", self._own)
            await asyncio.sleep(0.002)

    async def listen(self, ring: Callable[[], None]) -> None:
        def notified(_connection: object, _pid: int, _channel: str, sender: str) -> None:
            if sender != self._own:
                ring()

        while True:
            with suppress(StoreUnavailableError):
                async with self._pool.apart() as connection:
                    await connection.add_listener("midturn", notified)
                    ring()
                    while not connection.is_closed():
                        await asyncio.sleep(1)
            await asyncio.sleep(1)

    async def close(self) -> None:
        if self._sending:
            await self._sending
