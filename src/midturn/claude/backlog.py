"""The SDK's messages on their way to the host, which may be slow to take them."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from claude_agent_sdk import Message, StreamEvent

LIMIT = 10_000
"""Past this the host loses the oldest messages. The log has all that matters."""


class Backlog:
    def __init__(self, *, partial_messages: bool) -> None:
        """midturn always reads `partial_messages`. The host gets them only if it asked."""
        self._partial_messages = partial_messages
        self._messages: deque[Message] = deque(maxlen=LIMIT)
        self._arrived = asyncio.Event()

    def add(self, message: Message) -> None:
        if self._partial_messages or not isinstance(message, StreamEvent):
            self._messages.append(message)
            self._arrived.set()

    async def until(self, end: asyncio.Future[Any]) -> AsyncIterator[Message]:
        """Yield the messages, until `end` is done and none is left."""
        end.add_done_callback(lambda _: self._arrived.set())
        while self._messages or not end.done():
            if self._messages:
                yield self._messages.popleft()
            else:
                self._arrived.clear()
                await self._arrived.wait()
