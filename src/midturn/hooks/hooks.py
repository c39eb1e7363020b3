"""What each Claude Code hook means for a turn, as JSON in and JSON out.

A CLI also runs prompts that are no turn of the desk's, such as a reminder that it set itself. Hooks
tell them apart by `prompt_id`, and refuse all the calls of those.
"""

from functools import partial

from midturn.hooks import protocol
from midturn.hooks.protocol import context, denial, halt, pre_tool_use, result_text
from midturn.hooks.tools import ToolPolicy
from midturn.rules import gate, owning
from midturn.rules.draft import Draft
from midturn.turn.gatekeeping import Veto
from midturn.turn.lifecycle import Signal
from midturn.turn.refusals import refusal
from midturn.turn.runner import Runner
from midturn.turn.seam import Admission
from midturn.turn.turn import LiveTurn
from midturn.values.calls import ToolCall
from midturn.values.payloads import CallOutcome, Json


class Hooks:
    def __init__(self, runner: Runner, tools: ToolPolicy) -> None:
        self._runner, self._tools = runner, tools
        self._expected = ""
        self._turn: LiveTurn | None = None
        """The last to be bound. Its calls can end after it has."""
        self._prompt_id: str | None = None
        self._bound = False

    # Which prompt is ours

    def expect(self, prompt: str) -> None:
        """The current turn goes on with this prompt. Whatever an older one leads to is refused."""
        self._expected, self._bound = prompt.partition("\n")[0], False

    def bind(self, turn: LiveTurn, data: Json) -> None:
        """The hooks of this prompt are the turn's."""
        self._expected, self._bound = "", True
        self._turn, self._prompt_id = turn, data.get("prompt_id")
        turn.signal(Signal.PROMPT_TAKEN)

    @property
    def bound(self) -> bool:
        return self._bound

    def turn_of(self, data: Json) -> LiveTurn | None:
        ours = self._bound and data.get("prompt_id") == self._prompt_id
        return self._turn if ours and self._turn is self._runner.current else None

    # The hooks

    async def user_prompt_submit(self, data: Json) -> Json:
        if (turn := self._runner.current) and self._expected and self._expected in data["prompt"]:
            self.bind(turn, data)
        return {}

    async def pre_tool_use(
        self, data: Json, veto: Veto | None = None, *, grant: bool = True
    ) -> Json:
        """With `grant`, a person's approval stands in for an entry in `allowed_tools`."""
        admission = await self.admit(data, veto)
        if not admission:
            return denial(admission.reason)
        if admission.answers:
            answered = data["tool_input"] | {"answers": admission.answers}
            return pre_tool_use(permissionDecision="allow", updatedInput=answered)
        allow = admission.approved and grant and data.get("permission_mode") != "plan"
        return pre_tool_use(permissionDecision="allow") if allow else {}

    async def post_tool_use(self, data: Json) -> Json:
        response = data.get("tool_response")
        self.close(data, protocol.success(response), result_text(response))
        if data.get("agent_id") or not (turn := self.turn_of(data)):
            return await self._flush()
        return context("PostToolUse", await turn.after_call(data["tool_use_id"]))

    async def post_tool_use_failure(self, data: Json) -> Json:
        error = result_text(data.get("error"))
        self.close(data, "cut" if data.get("is_interrupt") else protocol.failure(error), error)
        return await self._flush()

    async def post_tool_batch(self, data: Json) -> Json:
        """Hand over the rest, or end the turn so that the next one can bring it in."""
        for call in data["tool_calls"]:
            result = result_text(call.get("tool_response"))
            self.close({"tool_use_id": call["tool_use_id"]}, protocol.unclosed(result), result)
        turn, agent_id = self.turn_of(data), data.get("agent_id")
        if not turn:
            await self._flush()
            return {} if agent_id or not self._runner.current else halt("the desk has work")
        if agent_id:
            await turn.agent_round_over(agent_id)
            return {}
        text, goes_on = await turn.after_round()
        return context("PostToolBatch", text) | ({} if goes_on else halt("the desk ended the turn"))

    async def subagent_start(self, data: Json) -> Json:
        turn = self.turn_of(data)
        return context("SubagentStart", await turn.start_agent(data["agent_id"]) if turn else "")

    async def post_compact(self, data: Json) -> Json:
        if agent_id := data.get("agent_id"):
            self._runner.recorder.note(partial(gate.agent_compacted, agent_id=agent_id))
        else:
            cause = str(data.get("trigger", ""))
            self._runner.recorder.note(
                partial(owning.compacted, runner=self._runner.id, trigger=cause)
            )
            if turn := self._runner.current:
                turn.signal(Signal.COMPACTED)
        return await self._flush()

    # Calls

    def call_of(self, data: Json) -> ToolCall:
        return ToolCall(
            call_id=data["tool_use_id"],
            tool_name=data["tool_name"],
            input=self._runner.recorder.scrub_json(data["tool_input"]),
            side_effects=self._tools.side_effects(data["tool_name"]),
            agent_id=data.get("agent_id"),
        )

    async def admit(self, data: Json, veto: Veto | None = None) -> Admission:
        call = self.call_of(data)
        veto = veto or self._tools.veto(call)
        need = None if veto else await self._tools.need(call)
        if turn := self.turn_of(data):
            return await turn.judge(call, need, veto)
        self._runner.recorder.note(partial(self._block_stray, call))
        await self._flush()
        return refusal("turn_ended")

    async def withdraw(self, data: Json) -> None:
        """An admitted call has met a permission check, and must pass the gate again."""
        self.close(data, "withdrawn")
        await self._flush()

    async def refuse_when_doomed(self, data: Json) -> str:
        """Wait until the gate would block a withdrawn call. Gives what the model is told."""
        turn = self.turn_of(data)
        reason = await turn.block_when_doomed(self.call_of(data)) if turn else "turn_ended"
        return refusal(reason).reason

    def _block_stray(self, call: ToolCall, d: Draft) -> None:
        if d.desk.owner == self._runner.id:
            gate.block(d, gate.Plan(turn_seq=0), call, "turn_ended")

    def close(self, data: Json, outcome: CallOutcome, result: str = "") -> None:
        if self._turn:
            self._turn.close_call(data["tool_use_id"], outcome, result, data.get("tool_input"))

    async def _flush(self) -> Json:
        await self._runner.recorder.flush()
        return {}
