"""Connections to PostgreSQL. Whatever goes wrong with one is a `StoreUnavailableError`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from midturn.base.errors import StoreUnavailableError
from midturn.stores.base import Row

TIMEOUT = 10
RETRY_AFTER = (0, 0.05, 0.25)
"""Seconds before each try. Retrying is safe: an append that did commit conflicts with itself."""

_BROKEN = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.DeadlockDetectedError,
)
_FAILURES = (*_BROKEN, asyncpg.PostgresError, ValueError)


class Pool:
    def __init__(self, url: str, name: str) -> None:
        self._url, self._name = url, name
        self._pool: Any = None

    async def open(self) -> None:
        self._pool = await asyncpg.create_pool(
            self._url,
            min_size=0,
            max_size=8,
            timeout=TIMEOUT,
            command_timeout=TIMEOUT,
            statement_cache_size=0,  # PgBouncer may hand each statement to another server
            reset=_no_reset,
        )

    async def close(self) -> None:
        if self._pool:
            with suppress(TimeoutError, *_BROKEN):
                async with asyncio.timeout(TIMEOUT):
                    await self._pool.close()

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one statement, and again if its connection breaks."""
        for delay in RETRY_AFTER:
            if delay:
                await asyncio.sleep(delay)
            try:
                return await self._fetch(sql, args)
            except _FAILURES as error:
                failure = self._unavailable(error)
                if isinstance(error, TimeoutError) or not isinstance(error, _BROKEN):
                    break
        raise failure

    async def _fetch(self, sql: str, args: Sequence[object]) -> Sequence[Row]:
        async with self._pool.acquire(timeout=TIMEOUT) as connection:
            while True:
                # On a server set to a stricter isolation level, losing a race is an error.
                with suppress(asyncpg.SerializationError):
                    rows: Sequence[Row] = await connection.fetch(sql, *args)
                    return rows

    @asynccontextmanager
    async def apart(self) -> AsyncIterator[Any]:
        """An asyncpg connection outside the pool, for as long as the caller needs it."""
        try:
            connection = await asyncpg.connect(self._url, statement_cache_size=0)
            try:
                yield connection
            finally:
                connection.terminate()
        except _FAILURES as error:
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> StoreUnavailableError:
        cause = str(error).partition("\n")[0] or type(error).__name__  # DETAIL may quote a row
        return StoreUnavailableError(self._name, cause)


async def _no_reset(_connection: object) -> None:
    """Nothing here leaves state on a connection, so the pool can skip a round trip."""
