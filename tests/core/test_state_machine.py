"""No order of sends, controls, calls and failures makes the rules break a promise.

`DeskSteps` plays the people, the runner and the provider. A `Witness` judges what comes of it.
"""

import sys
from functools import partial

from hypothesis.stateful import invariant, rule
from pydantic import TypeAdapter

from midturn import ToolCall
from midturn.rules import (
    cutting,
    finalizer,
    gate,
    handover,
    queue,
    starting,
    waiting,
)
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from tests.support.machines import any_of, seeded
from tests.support.steps import YES_OR_NO, DeskSteps, in_turn

SNAPSHOT = TypeAdapter(DeskState)
MISHAPS = any_of(
    *[("send", "steer", "asha", shape) for shape in ("short", "expiring", "poisoned", "timer")],
    *[("send", "pin", "asha", shape) for shape in ("short", "expiring")],
    *[("control", what, "asha") for what in ("cancel", "pause", "halt", "new_conversation")],
    *[("turn_ends", outcome) for outcome in ("completed", "api_error", "crashed")],
    *[("provider_changes", what) for what in ("account fails", "history is refused")],
    *[("change", what, -1) for what in ("edit", "retract")],
    *[("hook_hands_over", True)] * 3,
    *[("time_passes",), ("compact",), ("another_runner_takes_over",), ("request_is_tried_again",)],
    *[("call", "quote", False, 0), ("look_it_up",), ("refused_words_stay_in_the_history",)],
)


class DeskMachine(DeskSteps):
    # Stories that matter, and that single steps seldom tell

    @in_turn
    @rule(mode=any_of("steer", "now", "pin"), delegated=YES_OR_NO, hooks=any_of(0, 1, 2))
    def correction_lands_while_an_order_runs(self, mode, delegated, hooks):
        for step in (
            *[partial(self.call, "Agent", False, 0)] * delegated,
            partial(self.call, "order", False, -delegated),
            partial(self.send, mode, "asha", "short"),
            *[partial(self.hook_hands_over, round_ends=hooks == 2)] * bool(hooks),
        ):
            if self.desk.turn:
                step()

    @rule(outcome=any_of("ok", "ok", "error"), first=MISHAPS, second=MISHAPS, third=MISHAPS)
    def trouble_between_two_orders(self, outcome, first, second, third):
        self.recover()
        self.place_an_order(outcome)
        for name, *arguments in (first, second, third):
            if self.desk.turn or name in ("send", "time_passes", "control", "change"):
                getattr(self, name)(*arguments)
        self.place_an_order("ok")

    def look_it_up(self):
        if self.call("quote", False, 0):
            self.call_ends(-1, "ok")

    def refused_words_stay_in_the_history(self):
        self.send("steer", "asha", "poisoned")
        self.hook_hands_over(round_ends=False)
        self.control("cancel", "asha")

    def recover(self):
        self.lift_each_hold_by_name()
        self.provider_changes("account works")
        while self.witness.unknown:
            self.reconcile(0)

    def place_an_order(self, outcome):
        """The model keeps trying, over as many turns as it takes."""
        for _ in range(10):
            if not self.desk.has_work and not self.desk.paused:
                self.send("steer", "ben", "short")
            if not self.desk.turn:
                self.start()
            if not self.desk.turn:
                return
            if self.call("order", False, 0):
                self.call_ends(-1, outcome)
                return
            if self.desk.turn:
                self.hook_hands_over(round_ends=True)
            if self.desk.turn and (self.desk.turn.closing or handover.due(self.desk)):
                self.end("cut")

    @rule()
    def every_prompt_is_compacted(self):
        for _ in range(finalizer.MAX_COMPACTIONS + 1):
            if not self.desk.turn or self.desk.turn.probe:
                return
            opener = self.desk.turn_id
            self.compact()
            self.end("cut")
            if self.witness.sent[opener].final or self.witness.sent[opener].mode == "note":
                return
            self.start()
            if self.desk.turn_id != opener:
                return
        raise AssertionError("compacted again and again, with no end")

    # What always holds

    @invariant()
    def no_agent_could_place_a_wrong_order_and_no_cut_could_end_one(self):
        if not self.desk.turn:
            return
        for agent in [*self.witness.agents, *[None] * (not self.requesting)]:
            call = ToolCall("imagined", "order", {}, True, agent)
            queue.advance(d := self.draft())
            if not d.entries and gate.admit(d, self.plan, call) == "admitted":
                self.witness.check_call(call)
        if any(call.side_effects for call in self.witness.running.values()):
            assert not cutting.cut_in(self.draft(), self.plan.turn_seq)

    @invariant()
    def the_holds_are_those_that_nobody_lifted(self):
        assert self.desk.holds.keys() == self.witness.holds.keys()
        assert self.desk.unknown.keys() == self.witness.unknown

    @invariant()
    def each_message_is_settled_or_about_to_run_or_says_why_not(self):
        assert list(self.desk.messages) == [message.id for message in self.witness.open]
        if not self.desk.turn and not starting.can_start(d := self.draft()):
            why = waiting.of_desk(d, served=True)
            assert all(map(waiting.of_messages(d, why), self.desk.having("waiting")))

    def teardown(self):
        if self.log and not sys.exception():
            self.the_log_alone_gives_the_state()
            self.a_failing_account_ends_in_a_backoff()
            self.a_healthy_model_settles_everything()

    def the_log_alone_gives_the_state(self):
        replayed = DeskState("equities")
        for event in self.log:
            fold(replayed, event)
        assert replayed == self.desk
        snapshot = SNAPSHOT.dump_json(self.desk, exclude_defaults=True)
        assert SNAPSHOT.validate_json(snapshot) == self.desk

    def a_failing_account_ends_in_a_backoff(self):
        self.lift_each_hold_by_name()
        for _ in range(8):
            if self.account_works or self.desk.retry_at:
                return
            if not self.desk.turn:
                self.start()
            if not self.desk.turn:
                return
            self.turn_ends("completed")
        raise AssertionError("rejected again and again, with no pause")

    def a_healthy_model_settles_everything(self):
        self.provider_changes("account works")
        for _ in range(10 + 10 * len(self.desk.messages)):
            if self.desk.turn:
                self.turn_ends("completed")
            self.lift_each_hold_by_name()  # a pin that the API refuses pauses the desk
            self.time_passes()
            self.run(queue.advance)
            if not (left := [m for m in self.witness.open if m.mode != "pin"]):
                return
            if all(message.mode == "note" for message in left):
                self.send("steer", "asha", "short")
            self.start()
        raise AssertionError("a message was left behind")


TestDesk = seeded(DeskMachine, runs=200, steps=50)
