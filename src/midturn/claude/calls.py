"""Following calls into in-process tools, which the SDK gives only their arguments."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

_current = ContextVar[str]("call_id")

running: dict[str, asyncio.Future[Any]] = {}
"""The MCP result to come of each call in progress; None if it is cut."""


def call_id() -> str:
    """The id of the call that this in-process tool is serving, as events and `reconcile=` see it.

    Give it to your broker as the idempotency key. Other MCP servers get it in the request's
    `_meta`, under `claudecode/toolUseId`.
    """
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("call_id() works only inside a tool of a steered client.") from None


def follow_calls(options: ClaudeAgentOptions) -> None:
    servers = options.mcp_servers.values() if isinstance(options.mcp_servers, dict) else ()
    for server in servers:
        if server.get("type") == "sdk":
            middleware = server["instance"].middleware  # type: ignore[typeddict-item]
            if _follow not in middleware:
                middleware.append(_follow)


async def _follow(ctx: Any, call_next: Callable[[Any], Awaitable[Any]]) -> Any:
    call = (ctx.params or {}).get("_meta", {}).get("claudecode/toolUseId")
    if ctx.method != "tools/call" or not call:
        return await call_next(ctx)
    token, result = _current.set(call), None
    running[call] = asyncio.get_running_loop().create_future()
    try:
        result = await call_next(ctx)
        return result
    finally:
        running.pop(call).set_result(result)
        _current.reset(token)
