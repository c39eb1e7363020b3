"""Which runners are alive, and which desks need one."""

from collections.abc import Sequence

from midturn.stores.base import Store


class LeaseTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def renew(self, runners: Sequence[str], seconds: float) -> None:
        rows = ", ".join(f"(${n + 1}, {self._store.NOW} + {seconds})" for n in range(len(runners)))
        await self._store.write(
            f"INSERT INTO midturn_leases VALUES {rows} "
            "ON CONFLICT (runner) DO UPDATE SET expires_at = excluded.expires_at",
            *runners,
        )

    async def end(self, runner: str) -> None:
        sql = (
            f"DELETE FROM midturn_leases WHERE runner = $1 OR expires_at < {self._store.NOW} - 3600"
        )
        await self._store.write(sql, runner)

    async def alive(self, runner: str) -> bool:
        sql = f"SELECT 1 FROM midturn_leases WHERE runner = $1 AND expires_at > {self._store.NOW}"
        return bool(await self._store.read(sql, runner))

    async def census(self, prefix: str) -> tuple[int, int]:
        """How many desks have work, and how many live leases have a name that starts so."""
        ((desks, leases),) = await self._store.read(
            "SELECT (SELECT count(*) FROM midturn_work WHERE has_work), count(*) "
            f"FROM midturn_leases WHERE runner LIKE $1 AND expires_at > {self._store.NOW}",
            f"{prefix}%",
        )
        return desks, leases

    async def unserved_desks(self) -> list[str]:
        """The desks that have work, and no owner with a live lease."""
        rows = await self._store.read(
            "SELECT desk FROM midturn_work WHERE has_work AND NOT EXISTS "
            "(SELECT 1 FROM midturn_leases "
            f"WHERE runner = owner AND expires_at > {self._store.NOW})"
        )
        return [row[0] for row in rows]
