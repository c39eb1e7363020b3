"""A Messages API on loopback that follows a script, and records what it is sent."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, cast

from aiohttp import web
from claude_agent_sdk import ClaudeAgentOptions

from midturn.base.tasks import awaited
from midturn.testing.sandbox import sealed_options
from midturn.testing.script import Fail, Reply, Request, Script, Step
from midturn.testing.wire import refusal, stream


class ScriptedModel:
    """`script` is a list of replies, then "done" for ever, or a function of the request.

    An exception in the script is raised again on leaving the `async with` block.
    """

    def __init__(self, script: Script = ()) -> None:
        self.script = script
        self.requests: list[Request] = []
        self._arrived = asyncio.Condition()
        self._errors: list[Exception] = []

    async def __aenter__(self) -> Self:
        app = web.Application(client_max_size=1 << 30)
        app.router.add_post("/v1/messages", self._serve)
        self._server = web.AppRunner(app, shutdown_timeout=0.1, handler_cancellation=True)
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._server.addresses[0][1]}"
        self._home = tempfile.TemporaryDirectory(prefix="midturn-", ignore_cleanup_errors=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._server.cleanup()
        self._home.cleanup()
        if self._errors:
            raise self._errors[0]

    def options(self, **overrides: Any) -> ClaudeAgentOptions:
        """SDK options for this model: a dummy key, a throwaway config folder, no built-in tools.

        `overrides` are further arguments of `ClaudeAgentOptions`.
        """
        return sealed_options(self.url, Path(self._home.name), **overrides)

    async def request(self, index: int, timeout: float = 30) -> Request:
        """Wait up to `timeout` seconds for the request `index`, counting from 0."""
        return await self._first(lambda r: r.index == index, f"request {index}", timeout)

    async def heard(self, text: str, timeout: float = 30) -> Request:
        """Wait up to `timeout` seconds for the first request that holds `text`."""
        return await self._first(lambda r: text in r.text, repr(text[:80]), timeout)

    async def _first(self, wanted: Callable[[Request], bool], what: str, timeout: float) -> Request:
        try:
            async with asyncio.timeout(timeout), self._arrived:
                await self._arrived.wait_for(lambda: any(map(wanted, self.requests)))
        except TimeoutError:
            raise AssertionError(f"The model did not get {what} within {timeout} s.") from None
        return next(filter(wanted, self.requests))

    async def _reply_to(self, request: Request) -> Reply:
        if not callable(self.script):
            return self.script[request.index] if request.index < len(self.script) else "done"
        return await awaited(self.script(request))

    async def _serve(self, http: web.Request) -> web.StreamResponse:
        at, body = time.monotonic(), await http.json()
        self.requests.append(request := Request(len(self.requests), at, body))
        async with self._arrived:
            self._arrived.notify_all()
        try:
            reply = await self._reply_to(request)
            if isinstance(reply, Fail):
                return refusal(reply)
            many = isinstance(reply, Sequence) and not isinstance(reply, str)
            return await stream(cast(Sequence[Step], reply if many else [reply]), request, http)
        except Exception as error:
            self._errors.append(error)
            raise web.HTTPInternalServerError(text="the script raised") from error
