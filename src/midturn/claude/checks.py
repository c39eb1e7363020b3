"""Putting the gate after the host's own checks, so that a slow one opens no gap.

The CLI runs a call's PreToolUse callbacks side by side, starting them in order. The gate is the
last, and waits for the others. Permission checks come later and cannot be foreseen, so a call that
meets one is withdrawn, and must pass the gate again if the host allows it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from claude_agent_sdk import (
    CanUseTool,
    HookMatcher,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from midturn.claude.calls import FollowedCalls
from midturn.hooks.hooks import Hooks
from midturn.hooks.protocol import Json, denial

Callback = Callable[[Any, str | None, Any], Awaitable[Any]]


class Gate:
    """The PreToolUse callback, and the wrappers for the host's checks."""

    def __init__(self, hooks: Hooks, *, partial_messages: bool) -> None:
        self.hooks, self.followed = hooks, FollowedCalls()
        self.partial_messages = partial_messages
        """Whether the host itself asked for stream events."""
        self._earlier: dict[str, list[asyncio.Future[Json]]] = {}
        self._asked: dict[str, Json] = {}
        """The hook input of each call of this round that has come to the gate."""
        self._withdrawn: set[str] = set()

    async def __call__(self, data: Any, _id: str | None, _context: Any) -> Any:
        self._asked[data["tool_use_id"]] = data
        veto = None
        for earlier in self._earlier.pop(data["tool_use_id"], []):
            output = await earlier
            specific = output.get("hookSpecificOutput") or {}
            data["tool_input"] = specific.get("updatedInput", data["tool_input"])
            if specific.get("permissionDecision") == "deny" or output.get("decision") == "block":
                reason = specific.get("permissionDecisionReason") or output.get("reason")
                veto = veto or reason or "The host denied this call."
        return denial(await self.hooks.admit(data, veto))

    def round_over(self, data: Json) -> None:
        for call in data["tool_calls"]:
            self._asked.pop(call["tool_use_id"], None)
            self._withdrawn.discard(call["tool_use_id"])

    def forget_turn(self) -> None:
        self._asked.clear()
        self._withdrawn.clear()
        self.hooks.forget_turn()

    def before(self, matcher: HookMatcher) -> HookMatcher:
        """Wrap the host's PreToolUse callbacks. By default, one that raises denies the call."""
        on_error = (
            {} if matcher.on_failure == "continue" else denial("A check on this call failed.")
        )

        def wrap(callback: Callback) -> Callback:
            async def wrapped(data: Any, call_id: str | None, context: Any) -> Any:
                if data["tool_use_id"] in self._asked:  # out of order: the gate would not be last
                    return denial("This call could not be checked in order.")
                done: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
                self._earlier.setdefault(data["tool_use_id"], []).append(done)
                output = on_error
                try:
                    output = await callback(data, call_id, context) or {}
                    return output
                finally:
                    if not done.cancelled():
                        done.set_result(output)

            return wrapped

        return replace(matcher, hooks=[wrap(callback) for callback in matcher.hooks])

    def around_permission_callback(self, callback: CanUseTool) -> CanUseTool:
        async def wrapped(
            name: str, args: Json, context: ToolPermissionContext
        ) -> PermissionResult:
            data = await self._withdraw(context.tool_use_id, name, args)
            result = await callback(name, args, context)
            if not isinstance(result, PermissionResultAllow):
                return result
            reason = await self._readmit(data, result.updated_input)
            return PermissionResultDeny(message=reason) if reason else result

        return wrapped

    def around_permission_hooks(self, matcher: HookMatcher) -> HookMatcher:
        def wrap(callback: Callback) -> Callback:
            async def wrapped(request: Any, call_id: str | None, context: Any) -> Any:
                data = await self._withdraw(call_id, request["tool_name"], request["tool_input"])
                output = await callback(request, call_id, context) or {}
                specific = output.get("hookSpecificOutput") or {}
                decision = specific.get("decision") or {}
                allowed = decision.get("behavior") == "allow"
                if allowed and (reason := await self._readmit(data, decision.get("updatedInput"))):
                    deny = {"behavior": "deny", "message": reason}
                    return output | {"hookSpecificOutput": specific | {"decision": deny}}
                return output

            return wrapped

        return replace(matcher, hooks=[wrap(callback) for callback in matcher.hooks])

    async def _withdraw(self, call_id: str | None, name: str, args: Json) -> Json | None:
        alike = (
            d for d in self._asked.values() if (d["tool_name"], d["tool_input"]) == (name, args)
        )
        data = self._asked.get(call_id or "") or next(reversed(list(alike)), None)
        if data and data["tool_use_id"] not in self._withdrawn:
            self._withdrawn.add(data["tool_use_id"])
            self.hooks.end_call(data["tool_use_id"], "withdrawn")
            await self.hooks.runner.flush()
        return data

    async def _readmit(self, data: Json | None, new_input: Json | None) -> str | None:
        if (
            not data
        ):  # not about a call that is waiting to start, such as a sandbox's network prompt
            return None
        return await self.hooks.admit(
            data if new_input is None else data | {"tool_input": new_input}
        )
