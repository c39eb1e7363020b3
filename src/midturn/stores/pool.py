"""Connections to PostgreSQL. What may pass is a `StoreUnavailableError`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncpg

from midturn.base.errors import InvalidInputError, MidturnError, StoreUnavailableError
from midturn.stores.base import Row
from midturn.stores.urls import ServerUrl

TIMEOUT = 10
RETRY_AFTER = (0, 0.05, 0.25)
"""Seconds before each try. Retrying is safe: an append that did commit conflicts with itself."""

_WORTH_A_RETRY = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TransactionRollbackError,
    asyncpg.ReadOnlySQLTransactionError,
)
_FAILURES = (*_WORTH_A_RETRY, asyncpg.PostgresError, ValueError)
_BAD_OPTION = (
    asyncpg.ClientConfigurationError,
    asyncpg.UndefinedObjectError,
    asyncpg.InvalidParameterValueError,
)


class Pool:
    def __init__(self, address: ServerUrl) -> None:
        self._address = address
        self._pool: Any = None
        self._options: dict[str, Any] = {
            "timeout": address.connect_timeout or TIMEOUT,
            "statement_cache_size": 0,  # PgBouncer may hand each statement to another server
        }

    async def open(self) -> None:
        """At a stricter isolation level, a writer fails whenever another commits meanwhile."""
        await self._start()
        if (level := (await self.fetch("SHOW transaction_isolation"))[0][0]) == "read committed":
            return
        await self.close()
        self._options["server_settings"] = {"default_transaction_isolation": "read committed"}
        await self._start()
        with suppress(InvalidInputError):  # a pooler may refuse the setting, or ignore it
            if (await self.fetch("SHOW transaction_isolation"))[0][0] == "read committed":
                return
        raise InvalidInputError(
            f"{self._address.name} runs transactions as {level}, which could starve a stop. "
            "Run: ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'"
        )

    async def _start(self) -> None:
        self._pool = await asyncpg.create_pool(
            self._address.url,
            min_size=0,
            max_size=8,
            command_timeout=TIMEOUT,
            reset=_no_reset,
            **self._options,
        )

    async def close(self) -> None:
        if self._pool:
            with suppress(*_WORTH_A_RETRY):
                async with asyncio.timeout(TIMEOUT):
                    await self._pool.close()

    async def fetch(self, sql: str, *args: object) -> Sequence[Row]:
        """Run one statement, and again if its connection breaks."""
        for delay in RETRY_AFTER:
            if delay:
                await asyncio.sleep(delay)
            try:
                async with self._pool.acquire(timeout=max(TIMEOUT, self._options["timeout"])) as db:
                    rows: Sequence[Row] = await db.fetch(sql, *args)
                    return rows
            except _FAILURES as error:
                failure = self._translated(error)
                if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                    await self._pool.expire_connections()  # the primary is elsewhere now
                hopeless = isinstance(error, TimeoutError) or isinstance(failure, InvalidInputError)
                if hopeless or not isinstance(error, _WORTH_A_RETRY):
                    break
        raise failure

    @asynccontextmanager
    async def apart(self) -> AsyncIterator[Any]:
        """An asyncpg connection outside the pool, for as long as the caller needs it."""
        try:
            connection = await asyncpg.connect(self._address.url, **self._options)
            try:
                yield connection
            finally:
                connection.terminate()
        except _FAILURES as error:
            raise self._translated(error) from None

    def _translated(self, error: Exception) -> MidturnError:
        cause = str(error).partition("\n")[0] or type(error).__name__  # DETAIL may quote a row
        if isinstance(error, _BAD_OPTION) or cause.startswith("unsupported startup parameter"):
            return InvalidInputError(f"The URL of {self._address.name} has a bad option: {cause}")
        return StoreUnavailableError(self._address.name, cause)


async def _no_reset(_connection: object) -> None:
    """Nothing here leaves state on a connection, so the pool can skip a round trip."""
