"""What `with_steering` hangs on a set of options, and `run_turn` finds there again."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

from midturn.base.errors import SetupError
from midturn.claude.backlog import Backlog
from midturn.claude.calls import FollowedCalls
from midturn.claude.checks import HostChecks
from midturn.claude.link import Link
from midturn.hooks.hooks import Hooks
from midturn.hooks.tools import ToolPolicy
from midturn.rules.state import DeskState
from midturn.turn.runner import Runner
from midturn.values.payloads import Json

NO_HOOKS = (
    "the CLI runs no hooks, so nothing could stop a call. Do not start it with --bare or "
    "CLAUDE_CODE_SIMPLE"
)


class Harness:
    """As a callable, it is the gate's PreToolUse callback."""

    def __init__(
        self, runner: Runner, tools: ToolPolicy, options: ClaudeAgentOptions, folder: Path
    ) -> None:
        self.runner, self.tools, self.folder = runner, tools, folder
        self.hooks, self.followed = Hooks(runner, tools), FollowedCalls(self._was_approved)
        asks = options.can_use_tool or options.permission_prompt_tool_name
        decides = bool(asks) or "PermissionRequest" in (options.hooks or {})
        self.checks = HostChecks(self.hooks, host_decides=decides)
        self.backlog = Backlog(partial_messages=options.include_partial_messages)
        self._link: Link | None = None
        self._connection: object = None
        self._conversation: object = None
        self._checking_hooks = False

    async def __call__(self, data: Any, _id: str | None, _context: Any) -> Any:
        return await self.checks.gate(data, self._caught_up(data))

    def _was_approved(self, call_id: str, arguments: Json) -> bool:
        """Hooks in settings files run beside the gate, which cannot see what they rewrite."""
        approval = self.runner.journal.state.approvals.get(call_id)
        return not approval or approval.call.input == self.runner.recorder.scrub_json(arguments)

    async def _caught_up(self, data: Json) -> None:
        if self._link and not data.get("agent_id"):
            await self._link.reach(data["tool_use_id"])

    async def post_tool_batch(self, data: Json) -> Json:
        self.checks.forget([call["tool_use_id"] for call in data["tool_calls"]])
        return await self.hooks.post_tool_batch(data)

    # Connections

    def is_stale(self, desk: DeskState) -> bool:
        """Whether the desk wants another conversation than that of the last connection."""
        return self._conversation != self._conversation_of(desk)

    def _conversation_of(self, desk: DeskState) -> tuple[int, bool, int]:
        """After the store has lost events, the CLI may hold messages that no halt can cancel."""
        return desk.conversation, desk.probe == "new_conversation", self.runner.journal.losses

    async def connect(self, client: ClaudeSDKClient, desk: DeskState) -> Link:
        """Take a newly connected client, which holds the conversation that `desk` wants."""
        self._connection, self._conversation = (
            await client.get_server_info(),
            self._conversation_of(desk),
        )
        self._link = None
        await self._check_hooks(client)
        self._link = Link(client, self.runner, self.tools, self.backlog.add)
        return self._link

    async def link_for(self, client: ClaudeSDKClient) -> tuple[Link, bool]:
        """The link to a host's own client, and whether its conversation is the last turn's.

        If the desk has moved on to a new conversation, the client is connected again.
        """
        desk, options = self.runner.journal.state, client.options
        same = self._link and await client.get_server_info() is self._connection
        if self._link and same and not self.is_stale(desk):
            return self._link, True
        wants_new = desk.probe == "new_conversation" or (
            desk.conversation and not desk.checkpoint.session_id
        )
        if same or (wants_new and (options.resume or options.continue_conversation)):
            await client.disconnect()
            client.options = replace(
                options,
                resume=None,
                resume_session_at=None,
                continue_conversation=False,
                session_id=None,
                fork_session=False,
            )
            await client.connect()
        return await self.connect(client, desk), False

    async def _check_hooks(self, client: ClaudeSDKClient) -> None:
        """Ask for a change of model, which our hook refuses: the one hook that needs no request.

        A CLI that makes both changes runs no hooks. If it refuses for a reason of its own nothing
        is proved, and the driver checks again at the first prompt.
        """
        self._checking_hooks = True
        try:
            for alias in ("haiku", "sonnet"):  # to the model in use is no change
                await client.set_model(alias)
        except Exception:
            return
        finally:
            self._checking_hooks = False
        raise self.refuse()

    async def pre_model_switch(self, _data: Json) -> Json:
        return {"decision": "block", "reason": "midturn's check"} if self._checking_hooks else {}

    def refuse(self) -> SetupError:
        self.runner.stall(NO_HOOKS)
        return SetupError(f"Desk {self.runner.desk!r} refuses to work: {NO_HOOKS}.")


def harness_of(options: ClaudeAgentOptions) -> Harness | None:
    matchers = (options.hooks or {}).get("PreToolUse", [])
    return next((h for m in matchers for h in m.hooks if isinstance(h, Harness)), None)
