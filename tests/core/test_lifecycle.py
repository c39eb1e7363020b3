"""No race between hooks, the stream, commits and cuts makes a running turn break a promise.

The turn, its hooks and its driver are the real ones. Hypothesis chooses who moves next.
"""

import itertools
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from claude_agent_sdk import ClaudeAgentOptions, CLIConnectionError
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from midturn import MidturnError, Trigger
from midturn.base.tasks import patiently
from midturn.claude.driver import Driver
from midturn.claude.steering import Steering
from midturn.hooks.tools import ToolPolicy
from midturn.rules import accepting, controls, decisions, outcomes, owning, queue, starting
from midturn.turn import lifecycle
from midturn.turn.lifecycle import Action, Phase, Signal
from midturn.turn.runner import Runner
from tests.support.lockstep import Cli, Lockstep, Log
from tests.support.witness import Sent, Witness


def any_of(*choices):
    return st.sampled_from(choices)


REPLIES = any_of(
    *[(), ("order",), ("quote",), ("order", "quote"), ("quote", "quote", "order"), ("Agent",)],
    *[("big_order",), ("failing", "quote"), ("forbidden",), ("Agent", "quote")],
    *[("retry", "order"), ("compact", "order"), ("retry", "api_error")],
)
"""`big_order` needs approval. The CLI itself denies `forbidden`, once the gate has admitted it."""


class CliWitness(Witness):
    """What the log calls handed counts for nothing here, until the CLI has it."""

    def __init__(self):
        super().__init__(datetime.now(UTC), gates_reads=True)
        self.ids, self.plans, self.admitted = itertools.count(), {}, set()

    def planned_with(self, call):
        return self.plans[call.call_id]

    def _handed(self, p):
        for address in p["messages"]:
            self.sent[address["trigger_id"]].handed = True

    def _tool_started(self, p):
        if p["tool_name"] == "big_order":
            self.need_a_yes.add(p["call_id"])
        super()._tool_started(p)
        self.admitted.add(p["call_id"])


class TurnMachine(RuleBasedStateMachine):
    loop = None

    @initialize(first=REPLIES, second=REPLIES)
    def open_desk(self, first, second):
        self.loop, self.witness, self.replies = Lockstep(), CliWitness(), deque([first, second])
        self.journal = Log(self.loop, self.witness)
        self.log, self.runner = self.journal.events, Runner(self.journal.bus, "equities")
        self.journal.commit(owning.claim, self.runner.id, None)
        self.send("steer", long=False)
        self.loop.start(self.run_desk())
        self.loop.settle()

    @property
    def desk(self):
        return self.journal.state

    def commit(self, a_rule, *args):
        """Whether it was accepted."""
        with suppress(MidturnError):
            self.journal.commit(a_rule, *args)
            return True
        return False

    # The runner, which does what a `Desk` does

    async def run_desk(self):
        tools = ToolPolicy("equities", read_only=["quote"], approve=["big_order"])
        steering = Steering(self.runner, tools, ClaudeAgentOptions(), Path())
        hooks = {
            "UserPromptSubmit": steering.hooks.user_prompt_submit,
            "PreToolUse": lambda data: steering(data, None, None),
            "PostToolUse": steering.hooks.post_tool_use,
            "PostToolUseFailure": steering.hooks.post_tool_use_failure,
            "PostToolBatch": steering.post_tool_batch,
            "SubagentStart": steering.hooks.subagent_start,
            "PostCompact": steering.hooks.post_compact,
        }
        while True:
            self.cli = Cli(self.loop, hooks, self.replies, self.witness)
            with suppress(CLIConnectionError):
                await self.converse(steering, await steering.connect(self.cli, self.desk))
            self.witness.conversation.becomes(self.witness.conversation.saved)
            self.runner.recorder.note(partial(owning.reconnected, runner=self.runner.id))

    async def converse(self, steering, link):
        runner, conversation = self.runner, self.witness.conversation
        while True:
            await self.journal.until(
                lambda desk: desk.turn or starting.can_start(self.journal.draft(desk))
            )
            if turn := await patiently(partial(runner.try_start, starting.start_turn)):
                async with runner.finalizing():
                    await turn.drive(partial(Driver(steering, turn).run, link))
                await patiently(runner.recorder.catch_up)
                if not self.desk.past_checkpoint:
                    conversation.saved = conversation.text

    # People

    @rule(mode=any_of("steer", "steer", "now", "now", "note", "follow_up"), long=any_of(0, 0, 0, 1))
    def send(self, mode, long):
        name = f"m{next(self.witness.ids)}"
        self.witness.sent[name] = sent = Sent(name, mode, f"Text of {name}.", self.witness.now)
        trigger = Trigger(id=name, text=sent.words + "x" * 11_000 * long, mode=mode)
        if not self.commit(accepting.receive, accepting.post(trigger)):
            del self.witness.sent[name]

    @rule(what=any_of("edit", "retract"))
    def change(self, what):
        for message in self.witness.open[-1:]:
            words = [f"Wording {next(self.witness.ids)}."] * (what == "edit")
            self.commit(getattr(queue, what), message.id, *words, "asha")

    @rule(what=any_of("cancel", "pause", "halt"))
    def control(self, what):
        if hold := self.journal.commit(getattr(controls, what), "why", "asha"):
            self.witness.holds[hold.id] = what, "asha"
        if what == "halt":
            self.witness.halted()

    @precondition(lambda self: self.desk.holds or self.desk.approvals or self.desk.unknown)
    @rule()
    def let_the_desk_go_on(self):
        while self.witness.holds:
            self.journal.commit(controls.resume, self.witness.holds.popitem()[0], "risk")
        while self.witness.unknown:
            self.journal.commit(outcomes.reconcile, self.witness.unknown.pop(), "filled", "risk")
        for call_id in self.desk.approvals:
            if self.commit(decisions.decide, call_id, True, "", "risk"):
                self.witness.have_a_yes.add(call_id)

    # The model, the CLI and the store

    @rule(steps=any_of(1, 2, 3, 5, 8, 13, 21), nth=any_of(0, 0, 1, 2, -1), reply=REPLIES)
    def cli_moves(self, steps, nth, reply):
        if not self.replies:
            self.replies.append(reply)
        for _ in range(steps):
            if waiting := self.loop.waiting():
                waiting[nth % len(waiting)].set_result(None)
                self.loop.settle()

    def catch_up(self, *, slow):
        for _ in range(2000):
            self.loop.settle()
            if not (waiting := self.loop.waiting(slow=slow)):
                return
            waiting[0].set_result(None)
        raise AssertionError("the desk never comes to rest")

    @rule()
    def a_second_passes(self):
        self.catch_up(slow=False)
        self.loop.seconds += 1.5
        self.journal.ahead += timedelta(seconds=61)
        self.journal.head.wake()

    @rule(what=any_of("before", "after", "ignored interrupt", "ignored interrupt", "kill"))
    def something_fails(self, what):
        """The store fails before or after it has made a commit, or the CLI does."""
        if what == "kill" and not self.cli.dead:
            self.cli.kill()
        elif what == "ignored interrupt":
            self.cli.ignores_an_interrupt = True
        elif what != "kill" and not self.journal.failures:
            self.journal.failures.append(what)

    @precondition(lambda self: self.desk.turn)
    @rule(what=any_of("cancel", "now"))
    def a_stop_does_not_wait_for_the_model(self, what):
        turn, newest = self.desk.turn.seq, len(self.witness.sent)
        self.control("cancel") if what == "cancel" else self.send("now", long=False)
        urgent = list(self.witness.sent.values())[newest:]
        for _ in range(5):
            self.a_second_passes()
        self.catch_up(slow=False)
        if self.desk.runs(turn):
            assert what == "now", "a cancelled turn goes on"
            assert all(m.words in self.witness.conversation.text for m in urgent), "a `now` waits"

    @invariant()
    def nothing_has_raised(self):
        self.loop.settle()

    def teardown(self):
        try:
            if self.loop:
                self.every_turn_ends_and_every_message_is_settled()
        finally:
            self.close()

    def every_turn_ends_and_every_message_is_settled(self):
        for _ in range(20):
            self.let_the_desk_go_on()
            self.a_second_passes()
            self.catch_up(slow=True)
            if not self.desk.turn and all(m.mode == "note" for m in self.witness.open):
                return
        raise AssertionError("a turn hangs, or a message was left behind")

    def close(self):
        if self.loop and not self.loop.is_closed():
            self.cli.kill()
            self.loop.close()


TestTurn = TurnMachine.TestCase
TestTurn.settings = settings(
    max_examples=150,
    stateful_step_count=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def test_an_illegal_move_raises():
    with pytest.raises(RuntimeError, match="OPENED cannot take ROUND_OVER"):
        lifecycle.step(Phase.OPENED, Signal.ROUND_OVER)


@pytest.mark.parametrize("phase", Phase)
def test_a_turn_can_end_in_any_phase(phase):
    for signal in (Signal.RESULT, Signal.CLI_LOST):
        assert lifecycle.step(phase, signal)[0] is Phase.OVER


@pytest.mark.parametrize("phase", [Phase.CUTTING, Phase.OVER])
def test_a_request_that_was_cut_leads_to_nothing(phase):
    actions = {action for _, actions in lifecycle.TABLE[phase].values() for action in actions}
    assert not actions & {Action.JUDGE, Action.HAND_OVER, Action.CONFIRM}
