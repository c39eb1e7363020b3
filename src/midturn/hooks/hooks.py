"""What each Claude Code hook does, as JSON in and JSON out. The SDK and the plugin both use this.

How midturn knows what the model has read: PostToolBatch is the last hook before a request, so all
that was handed over by then is in that request. The main agent's next hook comes from the reply.

When an interrupt is safe: one that races with a hook loses the hook's text, and one that races with
the end of a call replaces its result. `interruptible` holds once neither can happen.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

from midturn.base.errors import InvalidInputError, StoreUnavailableError
from midturn.base.validation import too_deep
from midturn.hooks.protocol import Json, context, halt, not_run, result_text
from midturn.rules import frame, gate, handover
from midturn.rules.draft import Draft
from midturn.rules.handover import Handed
from midturn.rules.turns import Ending
from midturn.turn.runner import Runner
from midturn.turn.turn import Turn
from midturn.values.calls import ToolCall

DELEGATES = ("agent", "task")
"""These tools start a subagent, whose own calls pass the gate one by one."""


@dataclass
class Progress:
    """How far the CLI has got with one turn."""

    turn: Turn
    prompt_id: str | None
    round: int = 1
    handed: list[str] = field(default_factory=list)
    """Messages handed over in this round."""
    awaited: set[str] = field(default_factory=set)
    """Calls whose result must be in the conversation before an interrupt."""
    requesting: bool = False
    """The last text given to the CLI has gone into a request."""


class Hooks:
    def __init__(self, runner: Runner, read_only: Iterable[str], approve: Iterable[str]) -> None:
        self.runner = runner
        self._read_only = _matcher("read_only", read_only, *DELEGATES)
        self._needs_approval = _matcher("approve", approve)
        self.progress: Progress | None = None
        self.admitted: dict[str, ToolCall] = {}
        self._refused: dict[str, str] = {}
        self._busy = 0
        self._expected = ""

    # The hooks

    async def user_prompt_submit(self, data: Json) -> Json:
        """Tell our turn from one that the CLI starts by itself."""
        turn = self.runner.current
        if turn and self._expected and self._expected in data["prompt"]:
            self.progress = Progress(turn, data.get("prompt_id"))
        return {}

    async def post_tool_use(self, data: Json) -> Json:
        self.end_call(data["tool_use_id"], "ok", data.get("tool_response"))
        progress = self._main(data)
        # Parallel calls' texts land in any order, so a round has one hand-over before its last.
        if not progress or progress.handed:
            return await self._flush()
        with self._working():
            handed = await self._hand(progress, lambda d: not _closing(d))
            if handed.text:
                progress.awaited.add(data["tool_use_id"])
        return context("PostToolUse", handed.text)

    async def post_tool_use_failure(self, data: Json) -> Json:
        if not data.get("is_interrupt"):  # the finalizer deals with those
            self.end_call(data["tool_use_id"], "error", data.get("error"))
        return await self._flush()

    async def post_tool_batch(self, data: Json) -> Json:
        """Hand over the rest, or end the turn so that the next one can bring it in."""
        for call in data["tool_calls"]:  # still open only if a permission check refused it
            self.end_call(call["tool_use_id"], "denied", call.get("tool_response"))
        if not (progress := self._main(data)):
            await self._flush()
            in_the_way = self.runner.current and not data.get("agent_id")
            return halt("the desk has messages waiting") if in_the_way else {}
        turn = progress.turn
        with self._working():
            handed = await self._hand(progress, lambda d: not _cancelled(d))
            turn.sent, progress.handed = progress.handed, []
            progress.round += 1
            progress.awaited.clear()
            progress.requesting = not handed.text
            if handed.stuck or turn.must_end:
                turn.stop(Ending("cut"))
        stop = halt("midturn ended the turn here") if turn.stopping else {}
        return context("PostToolBatch", handed.text) | stop

    async def subagent_start(self, data: Json) -> Json:
        if progress := self._ours(data):
            start = partial(gate.start_agent, turn_seq=progress.turn.seq, agent_id=data["agent_id"])
            await self.runner.commit(start)
        return {}

    async def pre_compact(self, data: Json) -> Json:
        """Compaction drops what hooks returned."""
        if not data.get("agent_id") and self.runner.owns:
            self.runner.owe(handover.doubt_hooks)
            if progress := self.progress:
                open_now = self.runner.journal.state.messages.values()
                kept = {m.trigger_id for m in open_now if m.quoted_in == "prompt"}
                progress.turn.sent = [sent for sent in progress.turn.sent if sent in kept]
                progress.handed = []
        return await self._flush()

    # Calls

    async def admit(self, data: Json, veto: str | None = None) -> str | None:
        """PreToolUse: admit the call, after any hold, or say why not. `veto` is the host's no."""
        as_json = self.runner.scrub(json.dumps(data["tool_input"], ensure_ascii=False))
        call = ToolCall(
            call_id=data["tool_use_id"],
            tool_name=data["tool_name"],
            input={"json": as_json} if too_deep(data["tool_input"]) else json.loads(as_json),
            side_effects=not self._read_only(data["tool_name"]),
            agent_id=data.get("agent_id"),
        )
        progress, journal = self._ours(data), self.runner.journal

        def decide(d: Draft) -> gate.Verdict:
            if progress and not call.agent_id:
                progress.turn.confirm(d)
            if veto or not progress or progress.turn.stopping:
                return gate.block(d, call, "host" if veto else "turn_ended")
            needs_approval = self._needs_approval(call.tool_name)
            return gate.admit(
                d, progress.turn.seq, call, round_=progress.round, needs_approval=needs_approval
            )

        with self._working():
            try:
                while (verdict := await self.runner.commit(decide)) == "held":
                    approval = journal.state.approvals.get(call.call_id)
                    await journal.until(
                        lambda desk: decide(journal.draft(desk)) != "held",
                        approval.expires_at if approval and not approval.approved else None,
                    )
            except BaseException as error:
                self.runner.owe(partial(gate.end_call, ended=gate.Ended(call, "denied")))
                if not isinstance(error, StoreUnavailableError):
                    raise
                return not_run("store")
            if verdict != "admitted":
                return veto or not_run(verdict)
            self.admitted[call.call_id] = call
            if progress and call.side_effects and not call.agent_id:
                progress.awaited.add(call.call_id)
        return None

    def end_call(self, call_id: str, outcome: gate.Outcome, response: object = None) -> None:
        """Note how an admitted call ended. The next commit records it."""
        self._refused.pop(call_id, None)
        if call := self.admitted.pop(call_id, None):
            result = self.runner.scrub(result_text(response)) if call.side_effects else ""
            self.runner.owe(partial(gate.end_call, ended=gate.Ended(call, outcome, result)))
            if outcome == "withdrawn" and self.progress:
                self.progress.awaited.discard(call_id)
            self.nudge()

    # For whoever reads the CLI's stream, and may interrupt it

    def expect(self, prompt: str) -> None:
        self._expected = prompt.partition("\n")[0]

    async def cut_in(self, turn: Turn) -> str | None:
        """The prompt that pre-empts an `interruptible` turn, if one can. Else interrupt it."""
        progress, rule = self.progress, partial(handover.cut_in, turn_seq=turn.seq)
        if not progress or turn.stopping or not rule(turn.journal.draft()):
            return None
        self.progress = None  # whatever the old prompt still leads to is refused
        try:
            handed = await self.runner.commit(rule)
        except StoreUnavailableError:  # it may have been committed, and its text goes nowhere
            turn.stop(Ending("cut", intact=False))
            handed = None
        if not handed:
            self.progress = progress
            return None
        turn.sent = [*turn.sent, *progress.handed, *(m.trigger_id for m in handed.messages)]
        self.admitted.clear()
        return frame.stamp(handed.text, self.runner.marker)

    def saw_result(self, call_id: str, content: object) -> None:
        if self.progress:
            self.progress.awaited.discard(call_id)
        if call_id in self.admitted:  # no hook closed it: it was refused, or the host interrupted
            self._refused[call_id] = result_text(content)
        self.nudge()

    def saw_request(self) -> None:
        if self.progress:
            self.progress.requesting = True
        self.nudge()

    def close_refused(self) -> None:
        for call_id, text in list(self._refused.items()):
            self.end_call(call_id, "denied", text)

    @property
    def at_rest(self) -> bool:
        """No hook is at work and no side effect is running."""
        running = (c for c in self.admitted.values() if c.call_id not in self._refused)
        return not self._busy and not any(call.side_effects for call in running)

    def interruptible(self, turn: Turn) -> bool:
        p = self.progress
        return bool(p and p.turn is turn and p.requesting and not p.awaited and self.at_rest)

    def forget_turn(self) -> None:
        """The finalizer closes what is still open."""
        self.progress = None
        self.admitted.clear()
        self._refused.clear()

    def nudge(self) -> None:
        turn = self.runner.current
        if turn and turn.must_end:
            turn.journal.head.wake()

    # Shared steps

    def _ours(self, data: Json) -> Progress | None:
        p = self.progress
        ours = p and p.turn is self.runner.current and p.prompt_id == data.get("prompt_id")
        return p if ours else None

    def _main(self, data: Json) -> Progress | None:
        return None if data.get("agent_id") else self._ours(data)

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self.nudge()

    async def _flush(self) -> Json:
        await self.runner.flush()
        return {}

    async def _hand(self, progress: Progress, allowed: Callable[[Draft], bool]) -> Handed:
        turn = progress.turn

        def hand(d: Draft) -> Handed:
            turn.confirm(d)
            if turn.stopping or not d.desk.runs(turn.seq) or not allowed(d):
                return Handed("", [])
            return handover.hand(d, handover.HOOK)

        try:
            handed = await self.runner.commit(hand)
        except StoreUnavailableError:
            # The hand-over may have been committed all the same, and its text is going nowhere.
            self.runner.owe(handover.doubt_hooks)
            turn.stop(Ending("cut"))
            return Handed("", [])
        progress.handed += [message.trigger_id for message in handed.messages]
        return handed._replace(text=frame.stamp(handed.text, self.runner.marker))


def _closing(d: Draft) -> bool:
    return bool(d.desk.turn and d.desk.turn.closing)


def _cancelled(d: Draft) -> bool:
    return bool(d.desk.turn and d.desk.turn.cancel)


def _matcher(option: str, patterns: Iterable[str], *also: str) -> Callable[[str], bool]:
    if isinstance(patterns, str):
        raise InvalidInputError(f"{option} takes a list of tool names: [{patterns!r}]")
    lowered = [*(pattern.strip().lower() for pattern in patterns), *also]
    return lambda name: any(fnmatchcase(name.lower(), pattern) for pattern in lowered)
