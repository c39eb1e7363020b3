"""This process's ear for the store's bell. It opens on first need, so a mere sender has none."""

import asyncio
from collections.abc import Callable

from midturn.base.tasks import Scope, log
from midturn.stores.bell import Bell


class Listener:
    """Add to its lists what should be called, and then `start` it."""

    def __init__(self, bell: Bell, scope: Scope) -> None:
        self._bell, self._scope = bell, scope
        self._task: asyncio.Task[None] | None = None
        self.on_connect: list[Callable[[], None]] = []
        """Called at the start, and after each break in which something may have been missed."""
        self.on_ring: list[Callable[[], None]] = []
        self.on_packet: list[Callable[[bytes], None]] = []

    def start(self) -> None:
        self._task = self._task or self._scope.start(self._listen())

    async def _listen(self) -> None:
        try:
            await self._bell.listen(self._connected, self._hear)
        except OSError as error:
            log.warning(
                "Other processes' events will be noticed only by polling, "
                "and live text will not pass between processes: %s",
                error,
            )

    def _connected(self) -> None:
        for callback in self.on_connect:
            callback()

    def _hear(self, packet: bytes) -> None:
        if packet:
            for receive in self.on_packet:
                receive(packet)
        else:
            for callback in self.on_ring:
                callback()
