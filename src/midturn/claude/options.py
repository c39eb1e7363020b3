"""Adding midturn to a host's SDK options."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from midturn.base.errors import InvalidInputError
from midturn.claude.calls import follow_calls
from midturn.claude.checks import Gate
from midturn.hooks.hooks import Hooks
from midturn.hooks.protocol import Json
from midturn.inbox.inbox import SteeringInbox
from midturn.turn.runner import Reconciler
from midturn.turn.voice import Transcriber

WEEK = 7 * 24 * 3600
"""The longest hold. The CLI refuses an endless timeout, and denies the call after this one."""
BUFFER_BYTES = 256 * 1024 * 1024
"""The SDK's default, 1 MB, is less than one image."""
BACKGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"


def with_steering(
    options: ClaudeAgentOptions,
    inbox: SteeringInbox,
    *,
    read_only: Iterable[str] = (),
    approve: Iterable[str] = (),
    transcribe: Transcriber | None = None,
    reconcile: Reconciler | None = None,
) -> ClaudeAgentOptions:
    """A copy of `options` with midturn's hooks. Run its turns from this same `inbox` object.

    The host's hooks, permission callback and system prompt are kept.

    Args:
        read_only: The tools without side effects, by name or glob. All others have them.
        approve: The tools whose calls wait for `inbox.approve`.
        transcribe: Turns a voice note into text.
        reconcile: Finds the outcome of a call that a crash left unknown, or returns None.
    """
    if gate_of(options):
        raise InvalidInputError("These options are steered already. Pass the original ones.")
    runner = inbox.runner
    runner.transcribe, runner.reconcile = transcribe, reconcile
    gate = Gate(
        Hooks(runner, read_only, approve), partial_messages=options.include_partial_messages
    )
    options = follow_calls(options, gate.followed)
    return replace(
        _with_instructions(options, inbox.instructions),
        hooks=_with_hooks(dict(options.hooks or {}), gate),
        can_use_tool=options.can_use_tool and gate.around_permission_callback(options.can_use_tool),
        env=options.env | {BACKGROUND: options.env.get(BACKGROUND) or "1"},
        max_buffer_size=options.max_buffer_size or BUFFER_BYTES,
        verbatim_prompts=True,
        include_partial_messages=True,  # only then does the stream say when a request starts
    )


def gate_of(options: ClaudeAgentOptions) -> Gate | None:
    matchers = (options.hooks or {}).get("PreToolUse", [])
    return next((h for m in matchers for h in m.hooks if isinstance(h, Gate)), None)


def _with_hooks(theirs: dict[Any, list[HookMatcher]], gate: Gate) -> dict[Any, list[HookMatcher]]:
    hooks = gate.hooks

    async def post_tool_batch(data: Json) -> Json:
        gate.round_over(data)
        return await hooks.post_tool_batch(data)

    ours = {
        "UserPromptSubmit": hooks.user_prompt_submit,
        "PostToolUse": hooks.post_tool_use,
        "PostToolUseFailure": hooks.post_tool_use_failure,
        "PostToolBatch": post_tool_batch,
        "SubagentStart": hooks.subagent_start,
        "PreCompact": hooks.pre_compact,
    }
    merged = theirs | {
        event: [*theirs.get(event, []), _matcher(hook)] for event, hook in ours.items()
    }
    merged["PreToolUse"] = [
        *map(gate.before, theirs.get("PreToolUse", [])),
        HookMatcher(hooks=[gate], timeout=WEEK, on_failure="block"),
    ]
    if "PermissionRequest" in theirs:
        merged["PermissionRequest"] = [
            *map(gate.around_permission_hooks, theirs["PermissionRequest"])
        ]
    return merged


def _matcher(hook: Callable[[Json], Awaitable[Json]]) -> HookMatcher:
    async def callback(data: Any, _id: str | None, _context: Any) -> Any:
        return await hook(data)

    return HookMatcher(hooks=[callback])


def _with_instructions(options: ClaudeAgentOptions, text: str) -> ClaudeAgentOptions:
    """Without `snapshot: False`, a resumed conversation keeps its first system prompt."""

    def after(theirs: str | None) -> str:
        return f"{theirs}\n\n{text}" if theirs else text

    prompt: Any = options.system_prompt
    if not isinstance(prompt, dict):
        prompt = {"type": "custom", "prompt": prompt}
    if prompt["type"] == "file":
        flag = "append-system-prompt"
        return replace(
            options, extra_args=options.extra_args | {flag: after(options.extra_args.get(flag))}
        )
    part = "append" if prompt["type"] == "preset" else "prompt"
    prompt = {"snapshot": False, **prompt, part: after(prompt.get(part))}
    return replace(options, system_prompt=prompt)
