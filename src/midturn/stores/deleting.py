"""Deleting from a log. Nothing else in a store removes an event."""

from midturn.stores.base import Store


class Deleter:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def drop(self, desk: str, through: int) -> None:
        """Delete a desk's oldest events, and the attachments that only they refer to."""
        first = await self._store.events(desk, 0, 1)
        for seq in [*range(first[0].seq, through, 5000), through]:  # short holds on the write lock
            await self._store.write(
                "DELETE FROM midturn_events WHERE desk = $1 AND seq <= $2", desk, seq
            )
        await self._store.write(
            "DELETE FROM midturn_blobs WHERE desk = $1 AND seq <= $2", desk, through
        )
