"""Deleting from a log. Nothing else in a store removes an event."""

from midturn.base.names import desk_key
from midturn.stores.base import Store

EVENTS_A_WRITE = 2000
"""Other desks wait for the write lock, so it is held briefly."""


class Deleter:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def attachments(self, desk: str, through: int) -> list[str]:
        """The hashes of the attachments that no event after `through` refers to."""
        sql = "SELECT sha256 FROM midturn_blobs WHERE desk = $1 AND seq <= $2"
        return [row[0] for row in await self._store.read(sql, desk_key(desk), through)]

    async def drop(self, desk: str, through: int) -> None:
        """Delete a desk's events up to a seq, and their attachments. Safe to repeat.

        The oldest go first, so what an interruption leaves has no gap.
        """
        key, write = desk_key(desk), self._store.write
        ((first,),) = await self._store.read(
            "SELECT min(seq) FROM midturn_events WHERE desk = $1", key
        )
        for seq in [*range(first or through, through, EVENTS_A_WRITE), through]:
            await write("DELETE FROM midturn_events WHERE desk = $1 AND seq <= $2", key, seq)
        for sha256 in await self.attachments(desk, through):
            sql = "DELETE FROM midturn_blobs WHERE desk = $1 AND sha256 = $2 AND seq <= $3"
            await write(sql, key, sha256, through)
        await write("DELETE FROM midturn_origins WHERE desk = $1", key)
