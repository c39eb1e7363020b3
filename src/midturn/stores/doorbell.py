"""Wake the other processes that use a SQLite file, at no cost while nothing happens.

Each listener keeps a named pipe in a folder beside the file, and a writer puts a byte in each pipe
after its commit. Polling often enough for the same delay would take 2% of a core.
"""

import asyncio
import errno
import os
import secrets
from collections.abc import Callable
from contextlib import suppress


class Doorbell:
    def __init__(self, folder: str) -> None:
        self._folder, self._own = folder, f"{secrets.token_hex(8)}.pipe"

    def ring(self) -> None:
        """Never fails and never waits: listeners also poll."""
        if not os.access(self._folder, os.F_OK):
            return
        with suppress(OSError):
            for name in os.listdir(self._folder):
                if name != self._own and name.endswith(".pipe"):
                    _ring(os.path.join(self._folder, name))

    async def listen(self, ring: Callable[[], None]) -> None:
        path, loop = os.path.join(self._folder, self._own), asyncio.get_running_loop()
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        os.mkfifo(f"{path}.new", 0o600)  # under its real name, an unopened pipe looks abandoned
        pipe = os.open(f"{path}.new", os.O_RDWR | os.O_NONBLOCK)
        os.rename(f"{path}.new", path)

        def answer() -> None:
            os.read(pipe, 65536)
            ring()

        loop.add_reader(pipe, answer)
        try:
            ring()
            await loop.create_future()
        finally:
            loop.remove_reader(pipe)
            os.close(pipe)
            with suppress(OSError):
                os.unlink(path)


def _ring(path: str) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener was killed
            os.unlink(path)
        return
    with suppress(OSError):  # a full pipe has been rung already
        os.write(pipe, b"!")
    os.close(pipe)
