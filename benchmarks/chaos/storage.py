"""The store that all desks share, on a disk small enough to fill."""

import asyncio
import os
import subprocess
import tempfile
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from midturn import EventBus, SteeringInbox, StoreUnavailableError
from tests.support.postgres import Postgres, relay


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=384m", "chaos", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


class Storage:
    """PostgreSQL is reached through a relay, which a failover points at another server."""

    def __init__(self, kind):
        self._kind, self._outage, self._server = kind, asyncio.Lock(), None
        self._running = ExitStack()

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self._disk = stack.enter_context(small_disk())
            stack.callback(lambda: self._running.close())
            self.location = str(self._disk / "desks.db")
            if self._kind == "postgres":
                self._server = self._running.enter_context(Postgres(self._disk))
                self._link = await stack.enter_async_context(relay(self._server.new_database()))
                self.location = self._link.url
            self.bus = await stack.enter_async_context(EventBus(self.location))
            self.feed_bus = await stack.enter_async_context(EventBus(self.location))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def fill(self):
        """Leave the disk full for a second."""
        async with self._outage:
            ballast = self._disk / "ballast"
            await asyncio.to_thread(_write_until_full, ballast)
            with suppress(StoreUnavailableError):  # until the store has used up its slack too
                for _ in range(500):
                    noise = {"noise": os.urandom(8000).hex()}
                    await SteeringInbox(self.bus, "ballast").record("ballast", noise)
            await asyncio.sleep(1)
            ballast.unlink()
            if self._server and not self._server.running():
                await asyncio.to_thread(self._server.start)

    async def crash(self):
        async with self._outage:
            await asyncio.to_thread(self._server.stop)
            await asyncio.to_thread(self._server.start)

    @asynccontextmanager
    async def failing_over(self):
        """Copy the server on entry, and move to the copy on exit. What came between is lost."""
        with ExitStack() as retiring:
            copy = await asyncio.to_thread(retiring.enter_context, self._server.replica())
            yield
            self._link.switch(copy.port)
            self._server, self._running, old = copy, retiring.pop_all(), self._running
            await asyncio.to_thread(old.close)


def _write_until_full(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
