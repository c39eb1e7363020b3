"""A Claude Code session as a desk's runner.

With nobody to send a prompt, turns begin and end inside hooks: a typed prompt begins one, Stop ends
it, and a turn's opening text travels as that hook's context.
"""

import asyncio
import uuid

from midturn.hooks.hooks import Hooks
from midturn.hooks.protocol import context, denial
from midturn.hooks.tools import ToolPolicy
from midturn.inbox.inbox import SteeringInbox, runner_of
from midturn.rules import frame, handover, starting
from midturn.rules.draft import Draft
from midturn.rules.finalizer import Ending
from midturn.rules.handover import HOOK, Parcel
from midturn.rules.starting import Preface
from midturn.turn.runner import StartRule
from midturn.turn.speech import Speech
from midturn.values.payloads import Json

READ_ONLY = ("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch")
MAX_CONTINUATIONS = 8
"""Claude Code ignores the text of a ninth Stop hook in a row."""
RECAP_CHARS = 2000


class Session:
    def __init__(self, inbox: SteeringInbox, read_only: list[str], approve: list[str]) -> None:
        self._inbox, self._runner = inbox, runner_of(inbox)
        self._hooks = Hooks(self._runner, ToolPolicy(inbox.name, [*READ_ONLY, *read_only], approve))
        self._between_turns = asyncio.Lock()
        self._continuations = 0

    async def handle(self, data: Json) -> Json:
        hooks = self._hooks
        match data["hook_event_name"]:
            case "SessionStart":
                await self._runner.try_claim()
                return context("SessionStart", self._inbox.instructions)
            case "UserPromptSubmit":
                return context("UserPromptSubmit", await self._join(data, hand_over=True))
            case "PreToolUse":
                # If no hook saw this prompt and a recap is due, only a denial can carry it.
                text = await self._join(data, hand_over=False)
                return denial(text) if text else await hooks.pre_tool_use(data, grant=False)
            case "PostToolUse":
                return await hooks.post_tool_use(data)
            case "PostToolUseFailure":
                return await hooks.post_tool_use_failure(data)
            case "PostToolBatch":
                return await self._after_round(data)
            case "SubagentStart":
                return await hooks.subagent_start(data)
            case "PostCompact":
                return await hooks.post_compact(data)
            case "Stop":
                return await self._after_reply(data)
            case "StopFailure":
                await self._end(Ending("api_error", f"the API failed ({data.get('error')})"))
            case "SessionEnd":
                await self._end(Ending("stopped", "its session ended", intact=False))
                await self._runner.release()
        return {}

    async def _join(self, data: Json, *, hand_over: bool) -> str:
        """Give Claude Code's current prompt a turn, if it has none. Returns its opening text."""
        async with self._between_turns:
            turn = self._hooks.turn_of(data)
            if data.get("agent_id") or (turn and turn.logged):
                return ""
            await self._end(Ending("halted", "it was interrupted in Claude Code", intact=False))
            if not await self._runner.try_claim():
                return f"No tool can run here: another runner has the desk {self._inbox.name!r}."
            self._continuations = 0
            name = data.get("prompt_id") or str(uuid.uuid4())
            return await self._begin(data, name, HOOK.limit if hand_over else 0)

    async def _after_round(self, data: Json) -> Json:
        turn = self._runner.current
        if not turn or data.get("agent_id"):
            return await self._hooks.post_tool_batch(data)
        self._runner.recorder.note(handover.fail_uncarriable)
        output = await self._hooks.post_tool_batch(data)
        if not turn.stopping:
            return output
        over = not turn.logged or turn.logged.cancel
        await self._end(turn.stopping)
        if over:
            return output
        # Where a runner would cut the turn and send its sequel, the sequel begins in this hook.
        text = output.get("hookSpecificOutput", {}).get("additionalContext", "")
        sequel = await self._begin(data, turn.trigger.id, HOOK.limit - frame.hook_units(text))
        return context("PostToolBatch", f"{text}\n\n{sequel}".strip())

    async def _after_reply(self, data: Json) -> Json:
        if turn := self._runner.current:
            (speech := Speech(self._runner.recorder)).within(turn.trigger.id)
            speech.end(data.get("last_assistant_message") or "")
        await self._end(Ending("completed"))
        if self._continuations >= MAX_CONTINUATIONS or not await self._runner.try_claim():
            return {}
        text = await self._start(data, lambda d, preface: starting.start_turn(d, preface, HOOK))
        self._continuations += bool(text)
        return context("Stop", text)

    async def _begin(self, data: Json, name: str, room: float) -> str:
        def begin(d: Draft, preface: Preface) -> Parcel:
            return starting.begin(d, name, preface, HOOK._replace(limit=room), handover.due(d.desk))

        return await self._start(data, begin)

    async def _start(self, data: Json, rule: StartRule) -> str:
        await self._runner.commit(handover.fail_uncarriable)
        turn = await self._runner.try_start(rule, RECAP_CHARS)
        if not turn:
            return ""
        self._hooks.bind(turn, data)
        return turn.prompt

    async def _end(self, ending: Ending) -> None:
        await self._runner.finish(ending)
