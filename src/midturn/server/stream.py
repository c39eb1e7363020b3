"""A response of server-sent events.

FastAPI's own passes each event through three tasks, which is most of the cost of a thousand
clients.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from datetime import UTC, datetime

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from midturn.base.errors import MidturnError
from midturn.base.tasks import log, race
from midturn.server.access import access_of
from midturn.server.bodies import upload_of

PING_SECONDS = 15
"""Proxies close a connection that stays silent."""
HEARTBEAT_SECONDS = 2
RECHECK_SECONDS = 7
"""How often the host is asked whether the caller still has access, and how long it may take."""

Frames = AsyncGenerator[str, None]


def frame(data: str, *, id: int | str | None = None, event: str | None = None) -> str:
    """One server-sent event. `data` is one line of ASCII: some clients split lines at U+2028."""
    head = ("" if id is None else f"id: {id}\n") + (f"event: {event}\n" if event else "")
    return f"{head}data: {data}\n\n"


async def heartbeats() -> Frames:
    """A sign of life that a page can see, as `EventSource` hides comments."""
    while True:
        yield frame(json.dumps({"time": datetime.now(UTC).isoformat()}), event="heartbeat")
        await asyncio.sleep(HEARTBEAT_SECONDS)


class EventStream(Response):
    """Writes the frames of `sources` until one ends, the client leaves or its access is revoked.

    The server holds up a write to a client that does not read, and with it only this stream.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        request: Request,
        *sources: Frames,
        headers: Mapping[str, str] | None = None,
        status_code: int = 200,
    ) -> None:
        upload_of(request).release()
        self._access, self._sources = access_of(request), sources
        self.status_code, self.background = status_code, None
        unbuffered = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
        self.init_headers({**unbuffered, **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def relay(frames: Frames) -> None:
            async with aclosing(frames):
                async for text in frames:
                    body = text.encode()
                    await send({"type": "http.response.body", "body": body, "more_body": True})

        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            await race(*map(relay, (_pings(), *self._sources)), hang_up(), self._revocation())
        except MidturnError as error:  # too late for a status; the client's next request gets it
            log.warning("An event stream ended: %s", error)
        await send({"type": "http.response.body"})

    async def _revocation(self) -> None:
        allowed = True
        with suppress(TimeoutError, HTTPException):  # no answer is a no
            while allowed:
                await asyncio.sleep(RECHECK_SECONDS)
                async with asyncio.timeout(RECHECK_SECONDS):
                    allowed = await self._access.still_holds()


async def _pings() -> Frames:
    while True:
        yield ": ping\n\n"
        await asyncio.sleep(PING_SECONDS)
