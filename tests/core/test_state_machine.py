"""No interleaving loses a message, settles it twice, reorders it or admits a stale call.

The machine keeps its own picture of what the model was given and has read, and judges by that.
"""

import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from midturn.rules.turns import Ending
from pydantic import TypeAdapter

from midturn import Attachment, MidturnError, Settings, ToolCall, Trigger
from midturn.rules import controls, gate, handover, queue, turns
from midturn.rules.draft import Draft
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.stores.base import parse_event
from midturn.values.settings import over

SENDERS = st.sampled_from(["asha", "ben"])
VOICE = Attachment(media_type="audio/wav", data=b"RIFF")
SNAPSHOT = TypeAdapter(DeskState)
in_turn = precondition(lambda self: self.desk.turn)


class DeskMachine(RuleBasedStateMachine):
    @initialize(skip=st.sampled_from(["all", "effects"]), alone=st.booleans())
    def open_desk(self, skip, alone):
        self.desk, self.now = DeskState("equities"), datetime(2027, 1, 1, tzinfo=UTC)
        self.defaults = Settings(
            skip=skip, delivery="one_at_a_time" if alone else "all", max_waiting=4
        )
        self.ids, self.bodies = itertools.count(), []
        self.modes, self.final = {}, {}
        self.quoted = Counter()  # how often the conversation holds each text
        self.given, self.in_request, self.read = set(), set(), set()
        self.spent = set()  # read before a side effect started
        self.agents, self.approved, self.paused = {}, set(), False
        self.send("steer", "asha", "short")
        self.start()

    def draft(self):
        return Draft(self.desk, self.now, over(self.defaults))

    def run(self, command):
        draft = self.draft()
        try:
            result = command(draft)
        except MidturnError:
            return None
        self.desk = draft.desk
        self.bodies += [entry.body for entry in draft.entries]
        for event in draft.entries:
            self.watch(event.kind, event.payload)
        return result

    def watch(self, kind, p):
        if kind == "received":
            self.modes[p["trigger_id"]] = p["mode"]
        elif kind == "settled":
            assert p["trigger_id"] not in self.final, "two final states"
            assert p["state"] != "answered" or p["trigger_id"] in self.read
            assert p["state"] != "expired" or self.modes[p["trigger_id"]] in ("note", "follow_up")
            self.final[p["trigger_id"]] = p["state"]
        elif kind == "handed":
            for trigger_id in (m["trigger_id"] for m in p["messages"]):
                assert trigger_id not in self.spent, "run again after its side effect"
                self.check_order(trigger_id)
                self.given.add(trigger_id)
                self.quoted[trigger_id] += f"> text of {trigger_id}." in p["text"]
                assert self.quoted[trigger_id] == 1, "multiplied, or named and never quoted"
        elif kind == "delivered":
            assert p["trigger_id"] in self.in_request, "announced before the model had it"
        elif kind == "requeued":
            self.given.discard(p["trigger_id"])
            self.read.discard(p["trigger_id"])
        elif kind == "tool_ended":
            assert not (p["outcome"] == "cut" and p["side_effects"]), "cut an order"
        elif kind in ("paused", "resumed"):
            self.paused = kind == "paused"

    def open_steers(self):
        return [
            i for i, mode in self.modes.items() if mode in ("steer", "now") and i not in self.final
        ]

    def check_order(self, trigger_id):
        if trigger_id in (steers := self.open_steers()):
            assert set(steers[: steers.index(trigger_id)]) <= self.given, "overtook an older steer"

    def some(self, data, things):
        return data.draw(st.sampled_from(sorted(things) or ["none"]))

    # Frontends

    @rule(
        mode=st.sampled_from(["steer", "steer", "now", "note", "follow_up", "redirect"]),
        sender=SENDERS,
        shape=st.sampled_from(["short", "short", "long", "voice", "alone", "expiring"]),
    )
    def send(self, mode, sender, shape):
        name = f"m{next(self.ids)}"
        trigger = Trigger(
            id=name,
            text=f"text of {name}." + "x" * 9000 * (shape == "long"),
            sender=sender,
            mode="steer" if mode == "redirect" else mode,
            attachments=[VOICE] * (shape == "voice"),
            delivery="one_at_a_time" if shape == "alone" else "all",
            expires_in=90 if shape == "expiring" and mode in ("note", "follow_up") else None,
            created_at=self.now,
        )
        command = controls.redirect if mode == "redirect" else queue.receive
        self.run(lambda d: command(d, queue.Post(trigger, queue.content_of(trigger))))

    @rule(data=st.data(), what=st.sampled_from(["edit", "retract", "prioritize", "discard"]))
    def change(self, data, what):
        target = self.some(data, self.modes)
        arguments = {
            "edit": (target, f"text of {target}. Edited."),
            "retract": (target,),
            "prioritize": (target, 5),
            "discard": ({target},),
        }[what]
        before = self.desk.seq
        self.run(lambda d: getattr(queue, what)(d, *arguments, by="asha"))
        assert not (
            self.quoted[target] and any(f'"{target}"' in body for body in self.bodies[before:])
        )

    @rule(what=st.sampled_from(["cancel", "pause", "resume", "resume"]), by=SENDERS)
    def control(self, what, by):
        self.run(lambda d: getattr(controls, what)(d, *["why"] * (what == "cancel"), by=by))

    @precondition(lambda self: self.desk.approvals)
    @rule(data=st.data(), approved=st.booleans())
    def decide(self, data, approved):
        call_id = self.some(data, self.desk.approvals)
        self.run(lambda d: controls.decide(d, call_id, approved, "risk"))
        self.approved |= {call_id} if approved else set()
        self.ask(self.desk.approvals[call_id].call, needs_approval=True)

    @rule(failure=st.sampled_from([None, None, "garbled"]))
    def time_passes(self, failure=None):
        self.now += timedelta(seconds=100)
        for trigger_id in list(self.desk.messages):
            self.run(lambda d, i=trigger_id: queue.transcribed(d, i, "fifty", failure))

    # The runner and the model

    @precondition(lambda self: not self.desk.turn)
    @rule()
    def start(self):
        if handed := self.run(lambda d: turns.start_turn(d, "")):
            assert not self.paused
            assert handed.text
            self.in_request, self.agents = set(self.given), {}

    def model_answers(self):
        self.run(lambda d: handover.confirm(d, self.in_request))
        self.read |= self.in_request & self.given

    @in_turn
    @rule(round_ends=st.booleans())
    def hook_hands_over(self, round_ends):
        self.model_answers()
        self.run(lambda d: handover.hand(d, handover.HOOK))
        if round_ends:
            self.in_request = set(self.given)

    @precondition(lambda self: self.desk.turn and self.desk.turn.cut)
    @rule()
    def now_cuts_in(self):
        if self.run(lambda d: handover.cut_in(d, d.desk.turn.seq)):
            assert not self.desk.turn.closing
            self.in_request = set(self.given)

    @in_turn
    @rule(
        data=st.data(), effects=st.booleans(), needs_approval=st.booleans(), launches=st.booleans()
    )
    def call(self, data, effects, needs_approval, launches):
        agent = data.draw(st.sampled_from([None, *self.agents]))
        if not agent:
            self.model_answers()
        call = ToolCall(f"c{next(self.ids)}", "order", {}, effects, agent)
        if self.ask(call, needs_approval) and launches and not agent:
            self.launch(call.call_id)

    def launch(self, agent):
        self.agents[agent] = set(self.read)
        self.run(lambda d: gate.start_agent(d, d.desk.turn.seq, agent))

    def ask(self, call, needs_approval):
        turn, repeated = self.desk.turn, call.call_id in self.desk.calls
        verdict = self.run(
            lambda d: gate.admit(d, turn.seq, call, round_=1, needs_approval=needs_approval)
        )
        if verdict != "admitted" or repeated:
            return False
        if call.side_effects or self.defaults.skip == "all":
            assert set(self.open_steers()) <= self.agents.get(call.agent_id, self.read), (
                "stale call"
            )
        assert not self.paused
        assert not turn.cancel
        assert not needs_approval or call.call_id in self.approved
        self.spent |= self.read if call.side_effects else set()
        return True

    @precondition(lambda self: self.desk.calls)
    @rule(data=st.data())
    def call_ends(self, data):
        call = self.desk.calls[self.some(data, self.desk.calls)]
        self.run(lambda d: gate.end_call(d, gate.Ended(call, "ok", "done")))

    @in_turn
    @rule(outcome=st.sampled_from([*turns.Outcome.__args__, "takeover"]).filter("cancelled".__ne__))
    def turn_ends(self, outcome):
        intact, seq = outcome not in ("crashed", "rejected", "takeover"), self.desk.turn.seq
        if outcome == "completed":
            self.model_answers()
        if outcome == "takeover":
            self.run(lambda d: turns.claim(d, f"r{next(self.ids)}", d.desk.owner))
        else:
            self.run(lambda d: turns.end_turn(d, seq, Ending(outcome, "why", intact)))
        if not intact:
            self.quoted.clear()
        late = ToolCall("late", "order", {})
        assert (
            self.run(lambda d: gate.admit(d, seq, late, round_=1, needs_approval=False))
            == "turn_ended"
        )
        assert not self.desk.having("handed")

    @in_turn
    @rule(mode=st.sampled_from(["steer", "now"]), delegated=st.booleans(), hooks=st.integers(0, 2))
    def correction_lands_while_an_order_runs(self, mode, delegated, hooks):
        """The situation that matters most, which single steps seldom build."""
        self.model_answers()
        agent = f"c{next(self.ids)}" if delegated else None
        if agent and self.ask(ToolCall(agent, "Agent", {}, False), False):
            self.launch(agent)
        self.ask(ToolCall(f"c{next(self.ids)}", "order", {}, True, agent), False)
        self.send(mode, "asha", "short")
        if hooks:
            self.hook_hands_over(round_ends=hooks == 2)

    @invariant()
    def no_agent_could_place_a_stale_order_and_no_cut_could_end_one(self):
        if not (turn := self.desk.turn):
            return
        for agent, read in {None: self.read | self.in_request, **self.agents}.items():
            handover.confirm(d := self.draft(), self.in_request)
            call = ToolCall("probe", "order", {}, True, agent)
            if gate.admit(d, turn.seq, call, round_=1, needs_approval=False) == "admitted":
                assert set(self.open_steers()) <= read
        if handover.cut_in(self.draft(), turn.seq):
            assert not any(call.side_effects for call in self.desk.calls.values())

    @invariant()
    def each_message_is_open_or_settled(self):
        assert list(self.desk.messages) == [i for i in self.modes if i not in self.final]

    def teardown(self):
        """The log alone gives the state, and with a healthy model everything is settled."""
        if not hasattr(self, "desk"):
            return
        replayed = DeskState("equities")
        for body in self.bodies:
            fold(replayed, parse_event(0, "", body))
        replayed.hash = self.desk.hash
        assert replayed == self.desk
        assert (
            SNAPSHOT.validate_json(SNAPSHOT.dump_json(self.desk, exclude_defaults=True))
            == self.desk
        )
        self.control("resume", "asha")
        while self.desk.messages:
            if self.desk.turn:
                self.turn_ends("completed")
            self.time_passes()
            if self.desk.messages and not self.desk.has_work:  # only notes are left
                self.send("steer", "asha", "short")
            self.start()
            assert self.desk.turn or not self.desk.has_work, "stranded"
        assert self.final.keys() == self.modes.keys()


TestDesk = DeskMachine.TestCase
TestDesk.settings = settings(
    max_examples=300,
    stateful_step_count=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
