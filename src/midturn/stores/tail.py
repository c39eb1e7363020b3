"""The end of all logs, as one process follows it."""

from typing import NamedTuple

from midturn.stores.base import Store

STRIDE = 10_000
"""How many events one look takes in."""

_LAST = "SELECT position, hash FROM midturn_events ORDER BY position DESC LIMIT 1"
_SINCE = f"""
SELECT position, hash, desk, seq FROM midturn_events WHERE position IN (
    SELECT max(position) FROM (
        SELECT desk, position FROM midturn_events WHERE position >= $1
        ORDER BY position LIMIT {STRIDE}
    ) AS recent GROUP BY desk, position = $1
) ORDER BY position"""


class Growth(NamedTuple):
    heads: dict[str, int]
    """The last seq of each log that grew, by its desk's key."""
    hashes: dict[str, str]
    """The hashes of those events."""
    more: bool = False
    """The answer may have been cut short."""
    rewritten: bool = False
    """The event seen last is gone, by a failover or by deletion. Any log may have changed."""


class Tail:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.position, self._hash = 0, ""

    async def skip_to_end(self) -> None:
        self.position, self._hash = (await self._store.read(_LAST) or [(0, "")])[0]

    async def advance(self) -> Growth:
        """What has happened since the last look."""
        start, rows = self.position, await self._store.read(_SINCE, self.position)
        if start and not (rows and rows[0][1] == self._hash):
            await self.skip_to_end()
            return Growth({}, {}, rewritten=True)
        if rows:
            self.position, self._hash, *_ = rows[-1]
        heads = {desk: seq for position, _, desk, seq in rows if position > start}
        hashes = {desk: hash_ for _, hash_, desk, _ in rows}
        return Growth(heads, hashes, more=self.position - start >= STRIDE - 1)

    async def has(self, key: str, seq: int, hash_: str) -> bool:
        """Whether an event is still in its log."""
        sql = "SELECT 1 FROM midturn_events WHERE desk = $1 AND seq = $2 AND hash = $3"
        return bool(await self._store.read(sql, key, seq, hash_))
