"""A desk's events as server-sent events.

FastAPI's own response for this passes each event through three tasks, which is most of the cost of
a thousand clients.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import Response
from pydantic import TypeAdapter
from starlette.types import Receive, Scope, Send

from midturn.base.tasks import race
from midturn.values.events import Event

_EVENT = TypeAdapter[Event](Event)
PING_SECONDS = 15
"""Proxies close a connection that stays silent."""


class EventStream(Response):
    """The server holds up a write to a client that does not read, and with it only this stream."""

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[Event, None], status_code: int = 200) -> None:
        self._events, self.status_code, self.background = events, status_code, None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def relay() -> None:
            async with aclosing(self._events):
                async for event in self._events:
                    data = _EVENT.dump_json(
                        event, ensure_ascii=True
                    ).decode()  # some clients split at U+2028
                    await write(f"id: {event.seq}\ndata: {data}\n\n")

        async def ping() -> None:
            while True:
                await write(": ping\n\n")
                await asyncio.sleep(PING_SECONDS)

        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await race(ping(), relay(), hang_up())
