"""The bell of a SQLite store: named pipes in a private folder beside the file.

Each listener keeps a pipe open, and the others write lines to it. That costs nothing while nothing
happens; polling often enough for the same delay would take 2% of a core. The system closes the pipe
when its listener dies, and no program that the listener started has it, so a pipe without a reader
proves a death. A missing pipe proves nothing: someone may have tidied the folder.
"""

import asyncio
import errno
import os
import secrets
import select
import time
from collections.abc import Callable, Collection
from contextlib import suppress

KEEP_SECONDS = 60
"""How long a dead listener's pipe is kept as proof. Its leases run out well before that."""


class Doorbell:
    room = select.PIPE_BUF - 1  # a longer write could be cut, or mixed with another

    def __init__(self, folder: str) -> None:
        self._folder, self.address = folder, secrets.token_hex(8)

    def ring(self) -> None:
        self.send(None, b"")

    def send(self, to: str | None, packet: bytes) -> None:
        for address in [to] if to else self._others():
            with suppress(OSError):  # its listener is gone, or so far behind that the pipe is full
                pipe = self._open(address)
                try:
                    os.write(pipe, packet + b"\n")
                finally:
                    os.close(pipe)

    async def listen(self, connected: Callable[[], None], hear: Callable[[bytes], None]) -> None:
        path, loop = self._path(self.address), asyncio.get_running_loop()
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        self._sweep()
        os.mkfifo(f"{path}.new", 0o600)  # under its real name, an unopened pipe looks abandoned
        pipe = os.open(f"{path}.new", os.O_RDWR | os.O_NONBLOCK)
        readable, rest = asyncio.Event(), b""
        try:
            os.rename(f"{path}.new", path)
            loop.add_reader(pipe, readable.set)
            connected()
            while await readable.wait():
                readable.clear()
                with suppress(BlockingIOError):
                    *packets, rest = (rest + os.read(pipe, 65536)).split(b"\n")
                    for packet in packets:
                        hear(packet)
        finally:
            with suppress(OSError):
                os.unlink(path)
            loop.remove_reader(pipe)
            os.close(pipe)

    async def present(self) -> bool:
        return os.path.exists(self._path(self.address))

    async def gone(self, addresses: Collection[str]) -> set[str]:
        for address in addresses:
            with suppress(OSError):
                os.close(self._open(address))
        return {address for address in addresses if os.path.exists(self._path(address, ".dead"))}

    def _path(self, address: str, suffix: str = ".pipe") -> str:
        return os.path.join(self._folder, address + suffix)

    def _named(self, suffix: str) -> list[str]:
        try:
            return [n.removesuffix(suffix) for n in os.listdir(self._folder) if n.endswith(suffix)]
        except OSError:
            return []

    def _others(self) -> list[str]:
        return [address for address in self._named(".pipe") if address != self.address]

    def _open(self, address: str) -> int:
        """Open a listener's pipe. If it has died, mark the pipe so that nobody tries it again."""
        try:
            return os.open(self._path(address), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:
                os.rename(self._path(address), self._path(address, ".dead"))
            raise

    def _sweep(self) -> None:
        for address in self._named(".dead"):
            with suppress(OSError):
                path = self._path(address, ".dead")
                if os.stat(path).st_ctime < time.time() - KEEP_SECONDS:
                    os.unlink(path)
