"""The bell of a PostgreSQL store: LISTEN and NOTIFY, which never wait for the disk.

Any role that can connect may listen and notify, whatever its grants. So packets are encrypted and
signed with the store's secret, which takes a grant to read.

A listener also holds an advisory lock. The server frees it when the connection closes, as it does
when the process dies. Behind a pooler the lock would belong to the pooler's connection, and say
nothing about this process, so there none is taken.
"""

import asyncio
import hmac
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import move_on_after, race
from midturn.stores.pool import TIMEOUT, Pool

RINGS = "midturn"
OUTBOX_BYTES = 1024 * 1024
PADDING = 128
"""Packets are padded to a multiple of this, or their sizes would give away those of the words."""
QUICK_TRIES = 30
"""After a break, so many tries to connect come quickly enough to keep this process's desks."""
GRACE_SECONDS = 0.3
"""How long a living process that has lost its connection has to get its lock back."""
PING_SECONDS = 30
"""Proxies and firewalls drop a connection that stays silent."""

_LOCK = "SELECT pg_advisory_lock_shared(hashtextextended($1, 0)) WHERE pg_backend_pid() = $2"
_UNLOCKED = """SELECT address FROM unnest($1::text[]) address
    WHERE hashtextextended(address, 0) NOT IN
        (SELECT classid::int8 << 32 | objid::int8 FROM pg_locks WHERE locktype = 'advisory')"""
_NOTIFY = "SELECT pg_notify(c, p) FROM unnest($1::text[], $2::text[]) n (c, p)"


class Notifier:
    room = 45 * PADDING  # encrypted and in base64, that is under NOTIFY's limit of 8,000 bytes

    def __init__(self, pool: Pool) -> None:
        self._pool, self.address = pool, secrets.token_hex(8)
        self._ringing: asyncio.Task[None] | None = None
        self._unannounced = False
        self._outbox: list[tuple[str, bytes]] = []
        self._outbox_bytes, self._posted = 0, asyncio.Event()
        self._breaks = 0
        self._dead: set[str] = set()

    def ring(self) -> None:
        self._unannounced = True
        if not self._ringing or self._ringing.done():
            self._ringing = asyncio.create_task(self._ring())

    async def _ring(self) -> None:
        """NOTIFY takes a server-wide lock, so it is sent after commits, and once for many."""
        while self._unannounced:
            self._unannounced = False
            with suppress(StoreUnavailableError):
                await self._pool.fetch("SELECT pg_notify($1, $2)", RINGS, self.address)
            await asyncio.sleep(0.002)

    def send(self, to: str | None, packet: bytes) -> None:
        if self._outbox_bytes < OUTBOX_BYTES:
            self._outbox.append((_channel(to), packet + b" " * (-len(packet) % PADDING)))
            self._outbox_bytes += len(packet)
            self._posted.set()

    async def listen(self, connected: Callable[[], None], hear: Callable[[bytes], None]) -> None:
        while True:
            with suppress(StoreUnavailableError):
                async with self._pool.apart() as connection:
                    await self._serve(connection, connected, hear)
            self._breaks += 1
            await asyncio.sleep(0.1 if self._breaks <= QUICK_TRIES else 1)

    async def _serve(
        self, connection: Any, connected: Callable[[], None], hear: Callable[[bytes], None]
    ) -> None:
        """Listen and send on a connection until it breaks."""

        def notified(_connection: object, _pid: int, channel: str, payload: str) -> None:
            if channel != RINGS:
                hear(_unsealed(cipher, payload))
            elif payload != self.address:
                hear(b"")

        broken = asyncio.Event()
        connection.add_termination_listener(lambda _: broken.set())
        async with asyncio.timeout(TIMEOUT):
            # A pooler makes up the process id that it gives a client.
            await connection.fetch(_LOCK, self.address, connection.get_server_pid())
            secret = await connection.fetchval("SELECT secret FROM midturn_store")
            cipher = AESSIV(hmac.digest(secret.encode(), b"\0packets", "sha512"))
            for channel in (RINGS, _channel(None), _channel(self.address)):
                await connection.add_listener(channel, notified)
        self._breaks = 0
        connected()
        await race(broken.wait(), self._send_outbox(connection, cipher))

    async def _send_outbox(self, connection: Any, cipher: AESSIV) -> None:
        while True:
            async with move_on_after(PING_SECONDS):
                await self._posted.wait()
            self._posted.clear()
            batch, self._outbox, self._outbox_bytes = self._outbox, [], 0
            payloads = [b64encode(cipher.encrypt(packet, None)).decode() for _, packet in batch]
            await connection.fetch(_NOTIFY, [to for to, _ in batch], payloads, timeout=TIMEOUT)
            await asyncio.sleep(0.002)  # as for rings

    async def present(self) -> bool:
        return not await self._unlocked([self.address])

    async def gone(self, addresses: Collection[str]) -> set[str]:
        unlocked = await self._unlocked(addresses)
        self._dead -= set(addresses) - unlocked
        if unlocked - self._dead:
            await asyncio.sleep(GRACE_SECONDS)
            unlocked = await self._unlocked(unlocked)
            self._dead |= unlocked
        return unlocked

    async def _unlocked(self, addresses: Collection[str]) -> set[str]:
        return {row[0] for row in await self._pool.fetch(_UNLOCKED, list(addresses))}

    async def close(self) -> None:
        if self._ringing:
            await self._ringing


def _channel(address: str | None) -> str:
    return f"midturn_{address or 'all'}"


def _unsealed(cipher: AESSIV, payload: str) -> bytes:
    """What a stranger sends, or another store in this database, counts as no more than a ring."""
    try:
        return cipher.decrypt(b64decode(payload), None)
    except (InvalidTag, ValueError):
        return b""
