"""Adding midturn to a host's SDK options."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from midturn.base.errors import InvalidInputError
from midturn.bus.bus import logs_of
from midturn.claude.calls import follow_calls
from midturn.claude.files import read_rule
from midturn.claude.harness import Harness, harness_of
from midturn.hooks.tools import Approve, ToolPolicy
from midturn.inbox.inbox import SteeringInbox, runner_of
from midturn.stores.folder import folder_for
from midturn.turn.host import ContextSource, Host, Reconciler, Transcriber
from midturn.values.calls import ASK
from midturn.values.payloads import Json

WEEK = 7 * 24 * 3600
"""The longest hold. The CLI refuses an endless timeout, and denies the call after this one."""
BUFFER_BYTES = 256 * 1024 * 1024
"""The SDK's default, 1 MB, is less than one image."""
BACKGROUND = "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"
KEPT_FROM_THE_AGENT = dict.fromkeys(("MIDTURN_DB", "MIDTURN_TOKEN", "MIDTURN_DESK"), "")
"""With these, its shell could approve its own calls. The SDK can blank a variable, not drop it."""


def with_steering(
    options: ClaudeAgentOptions,
    inbox: SteeringInbox,
    *,
    read_only: Iterable[str] = (),
    approve: Approve = (),
    transcribe: Transcriber | None = None,
    reconcile: Reconciler | None = None,
    context: ContextSource | None = None,
) -> ClaudeAgentOptions:
    """A copy of `options` with midturn's hooks.

    Args:
        options: Yours. Their hooks, permission callback and system prompt are kept.
        inbox: The desk. Run its turns from this same object.
        read_only: The tools without side effects, by name or glob. All others have them.
        approve: The tools whose calls wait for `inbox.approve`, by name or glob, or a function
            that says whether a `ToolCall` does. A bare name matches on any MCP server.
        transcribe: Turns a voice note into text.
        reconcile: Finds out what became of a call that got no answer, or returns None.
        context: Gives text, such as the positions, that opens each turn and is logged with it.
    """
    if harness_of(options):
        raise InvalidInputError("These options are steered already. Pass the original ones.")
    runner, folder = runner_of(inbox), folder_for(logs_of(inbox.bus).store.name, inbox.name)
    harness = Harness(runner, ToolPolicy(inbox.name, read_only, approve), options, folder)
    runner.serve(Host(transcribe, reconcile, context, _fingerprint(options)))
    # The CLI offers its question tool only to a host that takes permission prompts.
    named = [*options.allowed_tools, *(options.tools if isinstance(options.tools, list) else ())]
    prompt_tool = "stdio" if ASK in named and not options.can_use_tool else None
    return replace(
        follow_calls(_with_instructions(options, inbox.instructions), harness.followed),
        hooks=_with_hooks(dict(options.hooks or {}), harness),
        can_use_tool=options.can_use_tool
        and harness.checks.around_permission_callback(options.can_use_tool),
        permission_prompt_tool_name=options.permission_prompt_tool_name or prompt_tool,
        allowed_tools=[*options.allowed_tools, read_rule(folder)],
        env=KEPT_FROM_THE_AGENT | options.env | {BACKGROUND: options.env.get(BACKGROUND) or "1"},
        max_buffer_size=options.max_buffer_size or BUFFER_BYTES,
        verbatim_prompts=True,
        include_partial_messages=True,  # only then does the stream show requests and live text
    )


def _fingerprint(options: ClaudeAgentOptions) -> str:
    """The SHA-256 of the host's system prompt: its text, its file's bytes, or a preset's JSON."""
    prompt: Any = options.system_prompt or ""
    if isinstance(prompt, dict) and prompt["type"] == "file":
        return hashlib.sha256(Path(options.cwd or "", prompt["path"]).read_bytes()).hexdigest()
    if isinstance(prompt, dict):
        prompt = prompt.get("prompt") or json.dumps(prompt, sort_keys=True)
    return hashlib.sha256(str(prompt).encode()).hexdigest()


def _with_hooks(
    theirs: dict[Any, list[HookMatcher]], harness: Harness
) -> dict[Any, list[HookMatcher]]:
    hooks, checks = harness.hooks, harness.checks
    ours = {
        "UserPromptSubmit": hooks.user_prompt_submit,
        "PostToolUse": hooks.post_tool_use,
        "PostToolUseFailure": hooks.post_tool_use_failure,
        "PostToolBatch": harness.post_tool_batch,
        "SubagentStart": hooks.subagent_start,
        "PostCompact": hooks.post_compact,
        "PreModelSwitch": harness.pre_model_switch,
    }
    merged = theirs | {
        event: [*theirs.get(event, []), _matcher(hook)] for event, hook in ours.items()
    }
    merged["PreToolUse"] = [
        *map(checks.before, theirs.get("PreToolUse", [])),
        HookMatcher(hooks=[harness], timeout=WEEK, on_failure="block"),
    ]
    if "PermissionRequest" in theirs:
        merged["PermissionRequest"] = [
            *map(checks.around_permission_hooks, theirs["PermissionRequest"])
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
