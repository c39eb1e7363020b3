"""The leases of runners and workers, and the desks that need one."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from midturn.stores.base import Store

WORKER = "worker "
"""Starts the name of a worker's own lease."""


class Lease(NamedTuple):
    runner: str
    process: str | None
    """The address of its holder's bell, if that can show the holder's death."""
    expired: bool


class LeaseTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def renew(self, runners: Sequence[str], process: str | None, seconds: float) -> None:
        expiry = f"{self._store.NOW} + {seconds}"
        rows = ", ".join(f"(${n + 2}, {expiry}, $1)" for n in range(len(runners)))
        await self._store.write(
            f"INSERT INTO midturn_leases (runner, expires_at, process) VALUES {rows} "
            "ON CONFLICT (runner) DO UPDATE "
            "SET expires_at = excluded.expires_at, process = excluded.process",
            *(process, *runners),
        )

    async def end(self, runner: str) -> None:
        sql = (
            f"DELETE FROM midturn_leases WHERE runner = $1 OR expires_at < {self._store.NOW} - 3600"
        )
        await self._store.write(sql, runner)

    async def of(self, runners: Collection[str]) -> list[Lease]:
        """The leases of these runners, and those of all workers."""
        rows = await self._store.read(
            f"SELECT runner, process, expires_at <= {self._store.NOW} FROM midturn_leases "
            f"WHERE runner LIKE '{WORKER}%' OR {self._store.IN_JSON.format('runner', '$1')}",
            json.dumps(list(runners)),
        )
        return [Lease(*row) for row in rows]

    async def desks_with_work(self, now: datetime) -> dict[str, str | None]:
        """Each desk that has work or a due timer, with its owner. The last written comes last."""
        rows = await self._store.read(
            "SELECT coalesce(name, desk), owner FROM "
            "(SELECT desk, owner FROM midturn_work WHERE has_work "
            "UNION ALL SELECT desk, owner FROM midturn_work WHERE due_at <= $1) AS work "
            "JOIN midturn_desks USING (desk) JOIN midturn_events USING (desk, seq) "
            "ORDER BY position",
            now.timestamp(),
        )
        return {row[0]: row[1] for row in rows}
