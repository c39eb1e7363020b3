"""A Claude Code session as a desk's runner.

With nobody to send a prompt, turns begin and end inside hooks: a prompt begins one, Stop ends it,
and a turn's opening text travels as that hook's context. When Claude Code is idle, a hook that
waits in the background wakes it, and the prompt of that wake begins a turn like any other.
"""

import asyncio
import time
import uuid
from dataclasses import replace

from midturn.base.tasks import move_on_after, patiently
from midturn.hooks.hooks import Hooks
from midturn.hooks.protocol import context, denial, pre_tool_use
from midturn.hooks.tools import ToolPolicy
from midturn.plugin.terminal import FOREGROUND, Printer, always_backgrounds, idle_since, shown
from midturn.plugin.transcript import Transcript
from midturn.rules import controls, finalizer, frame, handover, starting
from midturn.rules.draft import Draft
from midturn.rules.finalizer import Ending
from midturn.rules.handover import HOOK, Parcel
from midturn.rules.starting import Preface
from midturn.turn.gatekeeping import Veto
from midturn.turn.lifecycle import Signal
from midturn.turn.runner import Runner, StartRule
from midturn.turn.speech import Speech
from midturn.values.payloads import Json

READ_ONLY = ("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch")
MAX_CONTINUATIONS = 8
"""Claude Code ignores the text of a ninth Stop hook in a row."""
RECAP_CHARS = 2000
WAKE = "The desk has a message, which follows under its header."
WAKE_SECONDS = 5
"""How long a wake may take to become a prompt, before another is sent."""
NEEDS_FOREGROUND = f"Subagents work here only if Claude Code is started with {FOREGROUND}=1."
LOOK_SECONDS = 0.2
INTERRUPTED = Ending("halted", "it was interrupted in Claude Code", intact=False)


class Session:
    def __init__(self, runner: Runner, read_only: list[str], approve: list[str]) -> None:
        self._runner = runner
        self._tools = ToolPolicy(runner.desk, [*READ_ONLY, *read_only], approve)
        self._hooks, self._speech = Hooks(runner, self._tools), Speech(runner.recorder)
        self._transcript, self._printer = Transcript(), Printer()
        self._between_turns = asyncio.Lock()
        self._id: str | None = None
        """Claude Code's, while the session lasts."""
        self._last_hook = self._woke_at = 0.0
        self._waiter = object()
        self._continuations = 0
        self._compaction = ""
        self._untold = ""
        """What is left of an opening text that one hook could not carry. No call runs before it."""

    async def handle(self, data: Json) -> Json:
        """Answer a hook."""
        if data["hook_event_name"] == "MessageDisplay":
            return self._printer.display(data["delta"])
        self._id, self._last_hook = data.get("session_id"), time.time()
        await self._transcript.follow(data.get("transcript_path"))
        match data["hook_event_name"]:
            case "SessionStart":
                return await self._on_start(data)
            case "UserPromptSubmit":
                return await self._on_prompt(data)
            case "PreToolUse":
                return await self._on_call(data)
            case "PostToolUse":
                return shown(await self._hooks.post_tool_use(data))
            case "PostToolUseFailure":
                return await self._hooks.post_tool_use_failure(data)
            case "PostToolBatch":
                return shown(await self._after_round(data))
            case "SubagentStart":
                return await self._hooks.subagent_start(data)
            case "PreCompact":
                self._compaction = data["trigger"]
            case "Stop":
                return await self._after_reply(data)
            case "StopFailure":
                why = data.get("last_assistant_message") or data.get("error")
                await self._end(Ending("api_error", f"the API failed: {why}"))
            case "SessionEnd":
                await self._end(Ending("stopped", "its session ended", intact=False))
                self._id, self._waiter = None, object()
                await self._runner.release()
        return {}

    async def wait_for_work(self) -> str:
        """The text to wake an idle Claude Code with, or none once another waits in our place."""
        self._waiter = mine = object()
        while self._waiter is mine:
            if await patiently(self._look_for_work) and self._waiter is mine:
                self._woke_at = time.time()
                return WAKE
            async with move_on_after(LOOK_SECONDS):
                await self._runner.journal.until(self._wake_due)
        return ""

    async def _look_for_work(self) -> bool:
        async with self._between_turns:
            if self._runner.current and idle_since(self._last_hook):  # Esc fires no hook
                await self._end(INTERRUPTED)
            if self._id and await self._claim() and self._wake_due():
                await self._runner.commit(handover.fail_uncarriable)
            return self._wake_due()

    def _wake_due(self, _: object = None) -> bool:
        free = self._runner.owns and time.time() > self._woke_at + WAKE_SECONDS
        return free and starting.can_start(self._runner.journal.draft())

    # The hooks

    async def _on_start(self, data: Json) -> Json:
        instructions = frame.explanation(self._runner.recorder.marker)
        async with self._between_turns:
            if data.get("source") == "compact":
                await self._hooks.post_compact(data | {"trigger": self._compaction})
                if self._hooks.turn_of(data) and not data.get("agent_id"):
                    instructions = await self._sequel(data, instructions)
            elif await self._claim() and data.get("source") == "clear":
                await self._runner.commit(lambda d: controls.new_conversation(d, "terminal"))
        return context("SessionStart", instructions)

    async def _on_prompt(self, data: Json) -> Json:
        async with self._between_turns:
            if self._hooks.turn_of(data):
                return {}
            woken = data["prompt"].startswith("<task-notification>") and WAKE in data["prompt"]
            if not (text := await self._take_prompt()):
                await self._start(data, _next_turn if woken else _begin(data.get("prompt_id")))
                text = self._tell()
            self._woke_at = 0
        if woken and not self._runner.current:
            quietly = {"hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": True}
            reason = "midturn: the message no longer waits."
            return {"decision": "block", "reason": reason, "hookSpecificOutput": quietly}
        return shown(context("UserPromptSubmit", text))

    async def _on_call(self, data: Json) -> Json:
        main = not data.get("agent_id")
        async with self._between_turns:
            if main and not self._hooks.turn_of(data):  # no hook saw its prompt
                if why_not := await self._take_prompt():
                    return denial(why_not)
                await self._start(data, _begin(data.get("prompt_id"), room=0))
            if main:
                self._heard(data, await self._transcript.said_before_call(data["tool_use_id"]))
        self._tools.know_tools({*self._transcript.tools, data["tool_name"]})
        # A subagent in the background would outlive the turn, and have all its calls refused.
        delegates = data["tool_name"] in ("Agent", "Task")
        veto = Veto("background", NEEDS_FOREGROUND) if delegates and always_backgrounds() else None
        output = await self._hooks.pre_tool_use(data, Veto("unread") if self._untold else veto)
        if delegates and not output:
            return pre_tool_use(updatedInput=data["tool_input"] | {"run_in_background": False})
        return output

    async def _after_round(self, data: Json) -> Json:
        if data.get("agent_id") or not (turn := self._hooks.turn_of(data)):
            return await self._hooks.post_tool_batch(data)
        async with self._between_turns:
            self._printer.next_message()
            self._heard(data, await self._transcript.said())
            await self._close_refused(wait=bool(turn.flight.activity.effects))
            if self._untold:
                return context("PostToolBatch", self._tell())
            self._runner.recorder.note(handover.fail_uncarriable)
            output = await self._hooks.post_tool_batch(data)
            if not turn.stopping:
                return output
            if not turn.logged or turn.logged.cancel:
                await self._end(turn.stopping)
                return output
            text = output.get("hookSpecificOutput", {}).get("additionalContext", "")
            return context("PostToolBatch", await self._sequel(data, text))

    async def _after_reply(self, data: Json) -> Json:
        async with self._between_turns:
            reply = await self._transcript.said_up_to(data.get("last_assistant_message") or "")
            self._heard(data, reply)
            goes_on = self._continuations < MAX_CONTINUATIONS
            if not (self._untold and goes_on):
                await self._end(INTERRUPTED if self._untold else Ending("completed"))
                if goes_on and await self._claim():
                    await self._start(data, _next_turn)
            if text := self._tell():
                self._continuations += 1
                self._printer.keep("".join(reply))
            return context("Stop", text)

    # Turns

    async def _claim(self) -> bool:
        had_it = self._runner.owns
        if await self._runner.try_claim() and not had_it:
            await self._runner.commit(_quote_pins_again)
        return self._runner.owns

    async def _take_prompt(self) -> str:
        """Make way for the turn of a new prompt, or say why it can have none."""
        await self._end(INTERRUPTED)
        self._continuations, self._printer = 0, Printer()
        if await self._claim():
            return ""
        return f"No tool can run here: another runner has the desk {self._runner.desk!r}."

    async def _start(self, data: Json, rule: StartRule) -> None:
        await self._runner.commit(handover.fail_uncarriable)
        if turn := await self._runner.try_start(rule, RECAP_CHARS):
            self._hooks.bind(turn, data)
            self._speech.within(turn.trigger.id)
            self._untold = turn.prompt

    async def _sequel(self, data: Json, before: str) -> str:
        """Where a runner would cut the turn and send a new prompt, the next begins in this hook."""
        turn = self._runner.current
        name = turn.trigger.id if turn else None
        await self._end(Ending("cut"))
        await self._start(data, _begin(name, HOOK.limit - frame.hook_units(before)))
        self._untold = f"{before}\n\n{self._untold}".strip()
        return self._tell()

    def _tell(self) -> str:
        """As much of the opening text as one hook can carry, ending with a line if it can."""
        units = self._untold.encode("utf-16-le")[: 2 * int(HOOK.limit)]
        text = units.decode("utf-16-le", "ignore")
        if text != self._untold:
            text = text.rpartition("\n")[0] or text
        self._untold = self._untold[len(text) :].lstrip("\n")
        return text

    def _heard(self, data: Json, blocks: list[str]) -> None:
        """The model has answered. What it has read goes in the log before what it said."""
        if turn := self._hooks.turn_of(data):
            turn.signal(Signal.REQUEST_SENT)
            turn.signal(Signal.MODEL_ANSWERED, model=data.get("model"))
        for block in blocks:
            self._speech.end(block)

    async def _close_refused(self, *, wait: bool = False) -> None:
        """To a hook, a person's "No" at a permission prompt looks like a call that was cut."""
        for call_id in await self._transcript.refused(wait=wait):
            self._hooks.close({"tool_use_id": call_id}, "denied", "refused in Claude Code")

    async def _end(self, ending: Ending) -> None:
        await self._close_refused()
        for block in await self._transcript.said():
            self._speech.end(block)
        await self._runner.finish(replace(ending, session_id=self._id))
        self._speech.within(None)
        self._untold = ""


def _next_turn(d: Draft, preface: Preface) -> Parcel | None:
    return starting.start_turn(d, preface, HOOK)


def _begin(name: str | None, room: float = HOOK.limit) -> StartRule:
    """A turn that Claude Code runs whether or not the desk has work."""
    name, via = name or str(uuid.uuid4()), HOOK._replace(limit=room)
    return lambda d, preface: starting.begin(d, name, preface, via, handover.due(d.desk))


def _quote_pins_again(d: Draft) -> None:
    """They were quoted in whichever conversation had the desk last, which may not be this one."""
    if any(pin.quoted_in for pin in d.desk.pins):
        finalizer.rewind(d, after=d.desk.recap.after if d.desk.has_news else d.desk.seq)
