"""Putting the gate after the host's own checks, so that a slow one opens no gap.

The CLI runs a call's PreToolUse callbacks side by side, starting them in order. The gate is the
last, and waits for the others, whose outputs reach the CLI unchanged. Permission checks come later
and cannot be foreseen, so a call that meets one is withdrawn, and must pass the gate again if the
host allows it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from claude_agent_sdk import (
    CanUseTool,
    HookMatcher,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from midturn.base.tasks import race
from midturn.hooks.hooks import Hooks
from midturn.hooks.protocol import denial
from midturn.turn.gatekeeping import Veto
from midturn.values.payloads import Json

T = TypeVar("T")
Callback = Callable[[Any, str | None, Any], Awaitable[Any]]

FAILED = denial("A check on this call failed.")


@dataclass
class _Checked:
    """One call on its way through the checks."""

    running: list[asyncio.Future[None]] = field(default_factory=list)
    outputs: list[Json] = field(default_factory=list)
    """In the order in which they ended, which is how the CLI applies them."""
    data: Json | None = None
    """Its hook input, once it has come to the gate."""
    withdrawn: bool = False


class HostChecks:
    def __init__(self, hooks: Hooks, *, host_decides: bool) -> None:
        """`host_decides`: it has a permission check, which a person's approval must not skip."""
        self._hooks, self._host_decides = hooks, host_decides
        self._calls: dict[str, _Checked] = {}

    async def gate(self, data: Json, caught_up: Awaitable[None]) -> Json:
        """PreToolUse. The call is judged once the host's callbacks and `caught_up` are done."""
        checked = self._calls.setdefault(data["tool_use_id"], _Checked())
        checked.data, veto = data, None
        await caught_up
        if checked.running:
            await asyncio.wait(checked.running)
        for output in checked.outputs:
            specific = output.get("hookSpecificOutput") or {}
            data["tool_input"] = specific.get("updatedInput", data["tool_input"])
            if specific.get("permissionDecision") == "deny" or output.get("decision") == "block":
                reason = specific.get("permissionDecisionReason") or output.get("reason") or ""
                veto = veto or Veto("host", str(reason))
        return await self._hooks.pre_tool_use(data, veto, grant=not self._host_decides)

    def forget(self, call_ids: list[str] | None = None) -> None:
        """Those of a round that is over, or by default all."""
        for call_id in list(self._calls) if call_ids is None else call_ids:
            self._calls.pop(call_id, None)

    def before(self, matcher: HookMatcher) -> HookMatcher:
        """Wrap the host's PreToolUse callbacks. By default, one that raises denies the call."""
        if_raised = {} if matcher.on_failure == "continue" else FAILED
        if_invalid = FAILED if matcher.on_failure == "block" else {}

        def wrap(callback: Callback) -> Callback:
            async def wrapped(data: Any, call_id: str | None, context: Any) -> Any:
                checked = self._calls.setdefault(data["tool_use_id"], _Checked())
                if checked.data:  # out of order: the gate would not be last
                    return denial("This call could not be checked in order.")
                checked.running.append(done := asyncio.get_running_loop().create_future())
                verdict = if_raised
                try:
                    output = await callback(data, call_id, context)
                    verdict = output if isinstance(output, dict) else if_invalid
                    return output
                finally:
                    checked.outputs.append(verdict)
                    done.set_result(None)

            return wrapped

        return replace(matcher, hooks=[wrap(callback) for callback in matcher.hooks])

    def around_permission_callback(self, callback: CanUseTool) -> CanUseTool:
        async def wrapped(
            name: str, args: Json, context: ToolPermissionContext
        ) -> PermissionResult:
            data = await self._withdraw(context.tool_use_id, name, args)
            result = await self._unless_doomed(data, callback(name, args, context))
            if isinstance(result, _Doomed):
                return PermissionResultDeny(message=result.reason)
            if not isinstance(result, PermissionResultAllow):
                await self._refused(data, getattr(result, "message", ""))
                return result
            reason = await self._readmit(data, result.updated_input)
            return PermissionResultDeny(message=reason) if reason else result

        return wrapped

    def around_permission_hooks(self, matcher: HookMatcher) -> HookMatcher:
        def deny(reason: str) -> Json:
            decision = {"behavior": "deny", "message": reason}
            return {
                "hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}
            }

        def wrap(callback: Callback) -> Callback:
            async def wrapped(request: Any, call_id: str | None, context: Any) -> Any:
                data = await self._withdraw(call_id, request["tool_name"], request["tool_input"])
                output = await self._unless_doomed(data, callback(request, call_id, context))
                if isinstance(output, _Doomed):
                    return deny(output.reason)
                decision = ((output or {}).get("hookSpecificOutput") or {}).get("decision") or {}
                if decision.get("behavior") == "deny":
                    await self._refused(data, decision.get("message", ""))
                allowed = decision.get("behavior") == "allow"
                if allowed and (reason := await self._readmit(data, decision.get("updatedInput"))):
                    return output | deny(reason)
                return output

            return wrapped

        return replace(matcher, hooks=[wrap(callback) for callback in matcher.hooks])

    # In what follows, `data` is None if the check is not about a call that waits to start, such as
    # a sandbox's network prompt.

    async def _withdraw(self, call_id: str | None, name: str, args: Json) -> Json | None:
        alike = [
            c
            for c in self._calls.values()
            if c.data and (c.data["tool_name"], c.data["tool_input"]) == (name, args)
        ]
        checked = self._calls.get(call_id or "") or next(reversed(alike), None)
        if checked and checked.data and not checked.withdrawn:
            checked.withdrawn = True
            await self._hooks.withdraw(checked.data)
        return checked.data if checked else None

    async def _unless_doomed(self, data: Json | None, check: Awaitable[T]) -> "T | _Doomed":
        """A steer does not wait for a person to decide on a call that it has already blocked."""
        if not data:
            return await check

        async def decided() -> T | _Doomed:
            return await check

        async def doomed() -> T | _Doomed:
            return _Doomed(await self._hooks.refuse_when_doomed(data))

        return await race(decided(), doomed())

    async def _refused(self, data: Json | None, reason: str) -> None:
        if data:
            await self._hooks.admit(data, Veto("host", reason))

    async def _readmit(self, data: Json | None, new_input: Json | None) -> str:
        if not data:
            return ""
        changed = {} if new_input is None else {"tool_input": new_input}
        return (await self._hooks.admit(data | changed)).reason


@dataclass
class _Doomed:
    reason: str
