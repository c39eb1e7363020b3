"""How far each named subscriber has got."""

from midturn.stores.base import Store


class CursorTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def cursor(self, name: str, desk: str) -> int | None:
        sql = "SELECT done FROM midturn_cursors WHERE name = $1 AND desk = $2"
        rows = await self._store.read(sql, name, desk)
        return int(rows[0][0]) if rows else None

    async def slowest_cursor(self, desk: str) -> int | None:
        rows = await self._store.read("SELECT min(done) FROM midturn_cursors WHERE desk = $1", desk)
        return None if rows[0][0] is None else int(rows[0][0])

    async def move_cursor(self, name: str, desk: str, done: int) -> None:
        await self._store.write(
            "INSERT INTO midturn_cursors VALUES ($1, $2, $3) "
            "ON CONFLICT (name, desk) DO UPDATE SET done = excluded.done",
            *(name, desk, done),
        )
