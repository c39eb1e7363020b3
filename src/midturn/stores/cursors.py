"""How far each named subscriber has got: a seq for one desk, and a position for all desks."""

from midturn.base.names import desk_key
from midturn.stores.base import Store


class CursorTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def open(self, name: str, desk: str | None, start: int) -> int:
        """A subscriber's place. That of a new one is stored as `start`."""
        key = name, desk_key(desk or "")
        await self._store.write(
            "INSERT INTO midturn_cursors VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", *key, start
        )
        sql = "SELECT done FROM midturn_cursors WHERE name = $1 AND desk = $2"
        rows = await self._store.read(sql, *key)
        return int(rows[0][0]) if rows else start

    async def move(self, name: str, desk: str | None, done: int) -> None:
        await self._store.write(
            "INSERT INTO midturn_cursors VALUES ($1, $2, $3) "
            "ON CONFLICT (name, desk) DO UPDATE SET done = excluded.done",
            *(name, desk_key(desk or ""), done),
        )

    async def slowest_cursor(self, desk: str) -> int | None:
        """The place of the subscriber that is furthest behind. "" stands for all desks."""
        sql = "SELECT min(done) FROM midturn_cursors WHERE desk = $1"
        ((done,),) = await self._store.read(sql, desk_key(desk))
        return None if done is None else int(done)
