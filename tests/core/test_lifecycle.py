"""No race between hooks, the stream, commits and cuts makes a running turn break a promise.

The turn, its hooks and its driver are the real ones. Hypothesis chooses who moves next.
"""

import itertools
import random
import sys
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from claude_agent_sdk import ClaudeAgentOptions, CLIConnectionError
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from midturn import MidturnError, Trigger
from midturn.base.tasks import patiently
from midturn.claude.driver import Driver
from midturn.claude.harness import Harness
from midturn.hooks.tools import ToolPolicy
from midturn.rules import accepting, controls, decisions, holds, outcomes, owning, queue, starting
from midturn.turn import lifecycle
from midturn.turn.lifecycle import Action, Phase, Signal
from midturn.turn.runner import Runner
from tests.support.lockstep import ACTORS, QUICK, Cli, Lockstep, Log
from tests.support.machines import any_of, seeded
from tests.support.witness import Sent, Witness

REPLIES = any_of(
    *[(), ("order",), ("quote",), ("order", "quote"), ("quote", "quote", "order"), ("Agent",)],
    *[
        ("big_order",),
        ("failing", "quote"),
        ("forbidden",),
        ("Agent", "quote"),
        ("Agent",),
        ("Agent",),
    ],
    *[("retry", "order"), ("compact", "order"), ("retry", "api_error")],
)
"""`big_order` needs approval. The CLI itself denies `forbidden`, once the gate has admitted it."""
EVENTS = any_of(
    *[("send", "steer"), ("send", "now")] * 4,
    *[("send_from_here", "steer", True), ("send_from_here", "now", True)],
    *[("send_from_here", "now", True), ("send_from_here", "now", False)],
    *[("send", "steer", True), ("send", "now", True), ("send", "note"), ("send", "follow_up")],
    *[("change", "edit"), ("change", "retract"), ("time_passes",), ("time_passes",)],
    *[("control", "cancel"), ("control", "pause"), ("control", "halt")],
    *[("store_fails", "before"), ("store_fails", "after")],
    *[("cli_fails", "ignores an interrupt"), ("cli_fails", "is killed")],
)
CUES = any_of(*itertools.product([*ACTORS, *["tool_started", "handed"] * 3], range(4)))
"""So many steps after an actor has moved, or an event has been logged."""
ORDERS = any_of(*(random.Random(seed).sample(ACTORS, len(ACTORS)) for seed in range(100)))
"""Who goes first when several can move."""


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
        self.send("steer")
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
        harness = Harness(self.runner, tools, ClaudeAgentOptions(), Path())
        hooks = {
            "UserPromptSubmit": harness.hooks.user_prompt_submit,
            "PreToolUse": lambda data: harness(data, None, None),
            "PostToolUse": harness.hooks.post_tool_use,
            "PostToolUseFailure": harness.hooks.post_tool_use_failure,
            "PostToolBatch": harness.post_tool_batch,
            "SubagentStart": harness.hooks.subagent_start,
            "PostCompact": harness.hooks.post_compact,
        }
        while True:
            self.cli = Cli(self.loop, hooks, self.replies, self.witness)
            with suppress(CLIConnectionError):
                await self.converse(harness, await harness.connect(self.cli, self.desk))
            self.witness.conversation.becomes(self.witness.conversation.saved)
            self.runner.recorder.note(partial(owning.reconnected, runner=self.runner.id))

    async def converse(self, harness, link):
        runner, conversation = self.runner, self.witness.conversation
        while True:
            await self.journal.until(
                lambda desk: desk.turn or starting.can_start(self.journal.draft(desk))
            )
            if turn := await patiently(partial(runner.try_start, starting.start_turn)):
                async with runner.finalizing():
                    await turn.drive(partial(Driver(harness, turn).run, link))
                await patiently(runner.recorder.catch_up)
                if not self.desk.past_checkpoint:
                    conversation.saved = conversation.text

    # People

    def send(self, mode, long=False):
        name = f"m{next(self.witness.ids)}"
        self.witness.sent[name] = sent = Sent(name, mode, f"Text of {name}.", self.witness.now)
        trigger = Trigger(id=name, text=sent.words + "x" * 11_000 * long, mode=mode)
        if not self.commit(accepting.receive, accepting.post(trigger)):
            del self.witness.sent[name]

    def send_from_here(self, mode, stored):
        """The turn sees the message before the store has it, which may then refuse it."""
        with suppress(MidturnError):
            self.journal.foresee(accepting.receive, accepting.post(Trigger(text="x", mode=mode)))
        if stored:
            self.send(mode)

    def change(self, what):
        for message in self.witness.open[-1:]:
            words = [f"Wording {next(self.witness.ids)}."] * (what == "edit")
            self.commit(getattr(queue, what), message.id, *words, "asha")

    def control(self, what):
        a_rule = controls.cancel if what == "cancel" else getattr(holds, what)
        if hold := self.journal.commit(a_rule, "why", "asha"):
            self.witness.holds[hold.id] = what, "asha"
        if what == "halt":
            self.witness.halted()

    def let_the_desk_go_on(self):
        while self.witness.holds:
            self.journal.commit(holds.resume, self.witness.holds.popitem()[0], "risk")
        while self.witness.unknown:
            self.journal.commit(outcomes.reconcile, self.witness.unknown.pop(), "filled", "risk")
        for call_id in self.desk.approvals:
            if self.commit(decisions.decide, call_id, True, "", "risk"):
                self.witness.have_a_yes.add(call_id)

    # The clock, the store and the CLI

    def catch_up(self, actors=ACTORS):
        steps = (self.loop.step(actors) for _ in range(5000))
        assert not all(steps), "the desk never comes to rest"

    def time_passes(self):
        """Only a model or a tool can be slower than the turn's timers."""
        self.catch_up(QUICK)
        self.loop.seconds += 1.5
        self.journal.ahead += timedelta(seconds=61)  # past any backoff
        self.journal.head.wake()

    def store_fails(self, when):
        self.journal.failure = when

    def cli_fails(self, how):
        if how == "ignores an interrupt":
            self.cli.ignores_an_interrupt = True
        elif not self.cli.dead:
            self.cli.kill()

    # The races

    @rule(
        reply=REPLIES,
        first=EVENTS,
        second=EVENTS,
        start=CUES,
        gap=CUES,
        order=ORDERS,
        next_order=ORDERS,
        stop=any_of(*[None] * 10, "cancel", "now"),
    )
    def race(self, reply, first, second, start, gap, order, next_order, stop):
        """Two things happen, each on its cue, while the model makes a reply."""
        self.let_the_desk_go_on()
        self.replies.extend([reply, reply][len(self.replies) :])
        if not self.desk.has_work:
            self.send("steer")
        elif self.desk.retry_at and not self.desk.turn:
            self.time_passes()
        for cue, (name, *arguments) in ((start, first), (gap, second)):
            self.run_until(cue, order)
            getattr(self, name)(*arguments)
        for _ in range(8):
            self.loop.step(next_order)
        if stop and self.desk.turn:
            self.a_stop_does_not_wait_for_the_model(stop)

    def run_until(self, cue, order):
        what, steps_later = cue
        for _ in range(60):
            seq = self.desk.seq
            mover = self.loop.step(order)
            if not mover or what in (mover, *(event.kind for event in self.log[seq:])):
                break
        for _ in range(steps_later):
            self.loop.step(order)

    def a_stop_does_not_wait_for_the_model(self, what):
        turn, newest = self.desk.turn.seq, len(self.witness.sent)
        self.control("cancel") if what == "cancel" else self.send("now")
        urgent = list(self.witness.sent.values())[newest:]
        for _ in range(5):
            self.time_passes()
        self.catch_up(QUICK)
        if self.desk.runs(turn):
            assert what == "now", "a cancelled turn goes on"
            assert all(m.words in self.witness.conversation.text for m in urgent), "a `now` waits"

    @invariant()
    def nothing_has_raised(self):
        self.loop.settle()

    def teardown(self):
        try:
            if self.loop and not sys.exception():
                self.every_turn_ends_and_every_message_is_settled()
        finally:
            self.close()

    def every_turn_ends_and_every_message_is_settled(self):
        for _ in range(20):
            self.let_the_desk_go_on()
            self.time_passes()
            self.catch_up()
            if not self.desk.turn and all(m.mode == "note" for m in self.witness.open):
                return
        raise AssertionError("a turn hangs, or a message was left behind")

    def close(self):
        if self.loop and not self.loop.is_closed():
            self.cli.kill()
            self.loop.close()


TestTurn = seeded(TurnMachine, runs=100, steps=20)


def test_a_now_is_quoted_although_the_answer_to_its_hand_over_was_lost():
    """The store fails after it has committed the cut, and the model finishes meanwhile."""
    machine = TurnMachine()
    machine.open_desk((), ())
    machine.catch_up(QUICK)
    machine.send("now")
    machine.store_fails("after")
    machine.catch_up(["store"])
    machine.catch_up(["model", "stream"])
    machine.teardown()
    assert [message.final for message in machine.witness.sent.values()] == ["answered"] * 2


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
