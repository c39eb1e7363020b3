"""Taking turns at one desk's log.

Writers do not lock a log: they read, decide, and append if it has not moved. A slow or distant one
could lose that race for ever, so one that loses right after a read joins a line. While anyone
stands in it, only the first may append, and that append takes it out of the line.

A place is a row with an expiry, not a lock or a transaction. So it works through PgBouncer, and a
frozen process holds up one desk, and only until its place expires. Places decide who goes first and
nothing else: the hash chain alone keeps a log whole.
"""

import asyncio
import secrets
import time
from contextlib import suppress

from midturn.base.errors import StoreUnavailableError
from midturn.stores.base import Store

TURN_SECONDS = 0.5
LONGEST_TURN_SECONDS = 8.0
LOOK_SECONDS = 0.002

_FIRST = """
SELECT writer FROM midturn_line WHERE desk = $1 AND expires_at > {now}
ORDER BY since, writer LIMIT 1"""
_JOIN = """
INSERT INTO midturn_line VALUES ($1, $2, {now}, {now} + {seconds})
ON CONFLICT (desk, writer) DO UPDATE SET expires_at = excluded.expires_at"""
_LEAVE = "DELETE FROM midturn_line WHERE desk = $1 AND (writer = $2 OR expires_at < {now} - 60)"


class Place:
    """One writer's place in the line of the desk with this `key`."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, key
        self.writer: str | None = None
        """What the line calls this writer, while it stands in it."""
        self._seconds = TURN_SECONDS

    async def wait_for_turn(self) -> None:
        """Join the line. A writer that asks again has run out of time, and gets twice as much."""
        longer = min(self._seconds * 2, LONGEST_TURN_SECONDS)
        self._seconds = longer if self.writer else TURN_SECONDS
        self.writer = self.writer or secrets.token_hex(8)
        store, renew_at = self._store, 0.0
        while True:
            if time.monotonic() >= renew_at:
                renew_at = time.monotonic() + self._seconds / 2
                join = _JOIN.format(now=store.NOW, seconds=self._seconds)
                await store.write(join, self._key, self.writer)
            first = await store.read(_FIRST.format(now=store.NOW), self._key)
            if not first or first[0][0] == self.writer:
                return
            await asyncio.sleep(LOOK_SECONDS)

    def used(self) -> None:
        """An append has taken this writer out of the line."""
        self.writer = None

    async def leave(self) -> None:
        """Give up the place without an append. If that fails, it expires."""
        writer, self.writer = self.writer, None
        with suppress(StoreUnavailableError):
            await self._store.write(_LEAVE.format(now=self._store.NOW), self._key, writer)
