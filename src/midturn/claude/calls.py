"""Following calls into in-process tools, which the SDK gives only their arguments."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from claude_agent_sdk import ClaudeAgentOptions
from mcp.types import CallToolRequest, CallToolResult

ENDED_CALLS = 32
"""How many results a server keeps, since a call can end before its CLI's death is noticed."""

_CHANGED = {
    "isError": True,
    "content": [{"type": "text", "text": "Not run: its input was changed after it was approved."}],
}
_current = ContextVar[str]("call_id")


def call_id() -> str:
    """The id of the call that this in-process tool is serving, as events and `reconcile=` see it.

    Give it to your broker as the idempotency key. Other MCP servers get it in the request's
    `_meta`, under `claudecode/toolUseId`.
    """
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("call_id() works only inside a tool of a steered client.") from None


class _Handler:
    """Stands in for a server's `tools/call` handler. Clients that share the server share it."""

    def __init__(self, theirs: Callable[..., Awaitable[Any]]) -> None:
        self._theirs = theirs
        self._ended: deque[str] = deque()
        self.results: dict[str, asyncio.Future[Any]] = {}
        self.followers: WeakSet[FollowedCalls] = WeakSet()

    async def __call__(self, *args: Any) -> Any:
        params = getattr(args[-1], "params", args[-1])  # mcp 1 passes the whole request
        call = dict(params.meta or {}).get("claudecode/toolUseId")
        if not call:
            return await self._theirs(*args)
        if not all(each.allows(call, params.arguments or {}) for each in self.followers):
            return CallToolResult.model_validate(_CHANGED)
        token, result = _current.set(call), None
        future = self.results[call] = asyncio.get_running_loop().create_future()
        try:
            result = await self._theirs(*args)
            return result
        finally:
            _current.reset(token)
            future.set_result(result)
            self._ended.append(call)
            if len(self._ended) > ENDED_CALLS:
                self.results.pop(self._ended.popleft(), None)

    @classmethod
    def of(cls, server: Any) -> "_Handler | None":
        """The server's stand-in, put in place the first time. None if it has no tools."""
        if hasattr(server, "request_handlers"):  # mcp 1
            handler = server.request_handlers.get(CallToolRequest)
            if handler and not isinstance(handler, cls):
                handler = server.request_handlers[CallToolRequest] = cls(handler)
        else:
            entry = server.get_request_handler("tools/call")
            handler = entry and entry.handler
            if handler and not isinstance(handler, cls):
                server.add_request_handler("tools/call", entry.params_type, handler := cls(handler))
        return handler if isinstance(handler, cls) else None


class FollowedCalls:
    """The calls that one client's in-process servers serve."""

    def __init__(self, allows: Callable[[str, Any], bool] = lambda *_: True) -> None:
        """`allows` has the last word on a call, by its id and the input that it arrives with."""
        self.allows = allows
        self._handlers: list[_Handler] = []

    def add(self, server: object) -> None:
        if handler := _Handler.of(server):
            self._handlers.append(handler)
            handler.followers.add(self)

    async def result(self, call_id: str) -> tuple[bool, object] | None:
        """Wait for a call to end. Giving up the wait does not cut the call.

        Returns:
            Whether it is an error, and its content. None if it does not run here, or was cut.
        """
        for handler in self._handlers:
            if (future := handler.results.get(call_id)) and (sent := await asyncio.shield(future)):
                if not isinstance(sent, dict):
                    sent = sent.model_dump(mode="json", by_alias=True, exclude_none=True)
                return bool(sent.get("isError")), sent.get("content")
        return None


def follow_calls(options: ClaudeAgentOptions, followed: FollowedCalls) -> ClaudeAgentOptions:
    """Make `call_id()` work in the tools of `options`, and show their calls to `followed`."""
    for server in options.mcp_servers.values() if isinstance(options.mcp_servers, dict) else ():
        if instance := server.get("instance"):
            followed.add(instance)
    return options
