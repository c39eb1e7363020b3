"""The single steps that people, a runner and a provider can take with a desk's pure rules."""

import itertools
from datetime import UTC, datetime, timedelta

from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from pydantic import TypeAdapter

from midturn import Attachment, MidturnError, Settings, ToolCall, Trigger
from midturn.base.names import FLOOR
from midturn.rules import (
    accepting,
    controls,
    cutting,
    decisions,
    finalizer,
    gate,
    handover,
    holds,
    outcomes,
    owning,
    queue,
    recap,
    starting,
)
from midturn.rules.draft import Draft
from midturn.rules.fold import message_from
from midturn.rules.state import DeskState
from midturn.stores.pages import parse_event
from midturn.values.events import KIND_OF
from midturn.values.settings import over
from tests.support.machines import any_of
from tests.support.witness import FORGED, POISON, Sent, Witness


def nth(things, n):
    return list(things)[n % len(things)] if things else "none"


PEOPLE, NTH, YES_OR_NO = any_of("asha", "ben"), any_of(*range(6)), any_of(False, True)
VOICE = Attachment(media_type="audio/wav", data=b"RIFF")
A_WHILE = timedelta(seconds=90)
PAYLOADS = {kind: TypeAdapter(payload) for payload, kind in KIND_OF.items()}
in_turn = precondition(lambda self: self.desk.turn)


class DeskSteps(RuleBasedStateMachine):
    log = ()

    @initialize(skip=any_of("all", "effects"), delivery=any_of("all", "all", "one_at_a_time"))
    def open_desk(self, skip, delivery):
        self.desk, self.floor, self.log = DeskState("equities"), DeskState(FLOOR), []
        self.in_force = over(
            Settings(skip=skip, delivery=delivery, max_waiting=4, self_approval=False)
        )
        self.witness = Witness(datetime(2027, 1, 1, tzinfo=UTC), gates_reads=skip == "all")
        self.conversation, self.ids = self.witness.conversation, itertools.count()
        self.account_works, self.afresh, self.held = True, False, {}
        self.run(owning.claim, "runner", None)
        self.send("steer", "asha", "short")
        self.start()

    def draft(self, desk=None):
        return Draft(desk or self.desk, self.witness.now, self.in_force)

    def run(self, a_rule, *args, **kwargs):
        """Commit a rule as the journal does. One that is refused gives its error."""
        try:
            result = a_rule(d := self.draft(), *args, **kwargs)
        except MidturnError as refusal:
            return refusal
        self.desk = d.desk
        for entry in d.entries:
            self.log.append(event := parse_event(0, entry.hash, entry.body))
            PAYLOADS[event.kind].validate_python(event.payload, strict=True, extra="forbid")
            self.witness.see(event)
        return result

    # Senders

    @rule(
        mode=any_of("steer", "steer", "now", "note", "follow_up", "redirect", "pin"),
        sender=PEOPLE,
        shape=any_of("short", "long", "voice", "alone", "expiring", "timer", "topic", "poisoned"),
    )
    def send(self, mode, sender, shape):
        name, now = f"m{next(self.ids)}", self.witness.now
        words = f"Text of {name}."
        trigger = Trigger(
            id=name,
            text=words + FORGED + {"long": "x" * 9000, "poisoned": POISON}.get(shape, ""),
            sender=sender,
            mode="steer" if mode in ("redirect", "pin") else mode,
            attachments=[VOICE] * (shape == "voice" and mode != "pin"),
            delivery="one_at_a_time" if shape == "alone" else "all",
            expires_in=A_WHILE if shape == "expiring" else None,
            not_before=now + A_WHILE if shape == "timer" and mode != "pin" else None,
            replaces=sender if mode == "pin" else "INFY" if shape == "topic" else None,
            created_at=now,
        )
        self.witness.sent[name] = Sent(
            name,
            "pin" if mode == "pin" else trigger.mode,
            words,
            due_at=trigger.not_before or now,
            expires_at=trigger.expires_in and now + trigger.expires_in,
            poisoned=shape == "poisoned",
            pin_key=trigger.replaces if mode == "pin" else None,
        )
        accept = {"redirect": controls.redirect, "pin": accepting.pin}.get(mode, accepting.receive)
        receipt = self.run(accept, accepting.post(trigger))
        if isinstance(receipt, MidturnError):
            del self.witness.sent[name]
            return
        in_flight = {call.call_id for call in receipt.in_flight}
        assert in_flight == {*self.witness.running, *self.witness.unknown}
        on_topic = (m for m in self.desk.having("waiting") if m.replaces == "INFY")
        assert (
            shape != "topic" or sum(m.sender == sender and not m.was_handed for m in on_topic) < 2
        )

    @rule(what=any_of("edit", "retract", "prioritize", "discard"), n=NTH)
    def change(self, what, n):
        target = nth([message.id for message in self.witness.open], n)
        arguments = {
            "edit": (target, f"Wording {next(self.ids)}."),
            "retract": (target,),
            "prioritize": (target, 5),
            "discard": ({target},),
        }[what]
        self.run(queue.advance)
        message = self.witness.sent.get(target)
        unread = message and not (message.final or message.handed or message.mode == "pin")
        outcome = self.run(getattr(queue, what), *arguments, by="ben")
        assert what == "prioritize" or not (unread and isinstance(outcome, MidturnError))

    @precondition(lambda self: self.desk.pins)
    @rule(key=PEOPLE)
    def unpin(self, key):
        self.run(queue.unpin, key, "ben")

    @rule(failure=any_of(None, None, "garbled"))
    def time_passes(self, failure=None):
        self.witness.now += timedelta(seconds=100)
        for trigger_id in list(self.desk.messages):
            self.run(queue.transcribed, trigger_id, "fifty", failure)

    # Controls

    @rule(what=any_of("cancel", "pause", "halt", "floor", "new_conversation"), by=PEOPLE)
    def control(self, what, by):
        if what == "new_conversation":
            self.run(controls.new_conversation, by)
            self.afresh = True
            return
        if what == "floor":
            hold = self.on_floor(holds.halt, "why", by)
        else:
            hold = self.run(getattr(controls if what == "cancel" else holds, what), "why", by)
        if hold:
            assert self.witness.holds.setdefault(hold.id, (what, by)) == (what, by)
            assert list(self.witness.holds.values()).count((what, by)) == 1
        if what in ("halt", "floor"):
            self.witness.halted()

    def on_floor(self, a_rule, *args):
        hold = a_rule(d := self.draft(self.floor), *args)
        self.floor = d.desk
        self.run(holds.follow_floor, self.floor, halting=hold)
        return hold

    @precondition(lambda self: self.witness.holds)
    @rule(by=PEOPLE)
    def resume(self, by):
        whose = {placed: hold_id for hold_id, placed in self.witness.holds.items()}
        own = whose.get(("pause", by)) or whose.get(("halt", by))
        assert isinstance(self.run(holds.resume, None, by), MidturnError) == (not own)
        self.witness.holds.pop(own, None)

    @precondition(lambda self: self.witness.holds)
    @rule()
    def lift_each_hold_by_name(self):
        for hold_id, (what, _) in list(self.witness.holds.items()):
            refusal = self.run(holds.resume, hold_id, "risk")
            assert bool(refusal) == (what == "floor")
            if refusal:
                self.on_floor(holds.resume, hold_id, "risk")
            del self.witness.holds[hold_id]
            self.the_holds_are_those_that_nobody_lifted()

    @precondition(lambda self: self.held and self.desk.turn)
    @rule(n=NTH, yes=any_of(True, True, False), by=any_of("risk", "risk", "asha"))
    def decide(self, n, yes, by):
        call, need = self.held.pop(nth(self.held, n))
        if need == "answer":
            refusal = self.run(decisions.answer, call.call_id, {"how many?": "50"}, by)
        else:
            refusal = self.run(decisions.decide, call.call_id, yes, "", by)
            asked_for_it = not call.agent_id and any(m.sender == by for m in self.desk.work)
            assert refusal or not (yes and asked_for_it), "approved their own order"
        if not refusal and (yes or need == "answer"):
            self.witness.have_a_yes.add(call.call_id)
        self.ask(call, need)

    @precondition(lambda self: self.witness.unknown)
    @rule(n=NTH)
    def reconcile(self, n):
        self.witness.unknown.remove(call_id := nth(sorted(self.witness.unknown), n))
        assert not self.run(outcomes.reconcile, call_id, "filled", "risk")

    # The runner

    def recap(self):
        desk = self.desk
        if not desk.has_news:
            return ""
        events = [e for e in self.log[desk.recap.after :] if recap.reported(e, desk.recap)]
        messages = {
            name: message_from(e for e in self.log if e.payload.get("trigger_id") == name)
            for name in (e.payload["trigger_id"] for e in events if e.kind == "settled")
        }
        return recap.recap(desk, events, messages, "UTC", recap.MAX_CHARS)

    @precondition(lambda self: not self.desk.turn)
    @rule()
    def start(self):
        self.run(queue.advance)
        if (at := starting.starts_at(self.draft())) and at > self.witness.now:
            self.witness.now = at
            self.run(queue.advance)
        if not starting.can_start(self.draft()):
            return
        if self.afresh:
            self.conversation.saved, self.afresh = "", False
            self.conversation.becomes("")
        if self.desk.probe == "new_conversation":
            self.conversation.becomes("")
        parcel = self.run(starting.start_turn, starting.Preface(self.recap()))
        assert parcel.text
        self.plan = gate.Plan(self.desk.turn.seq)
        self.answered, self.held, self.in_request, self.handed = False, {}, [], []
        self.send_request(parcel)

    def send_request(self, parcel):
        self.in_request += [*self.handed, *(message.trigger_id for message in parcel.messages)]
        self.plan = self.plan._replace(round=self.plan.round + 1, informed_to=self.desk.seq)
        self.handed, self.requesting = [], True
        self.witness.request_sent()

    @in_turn
    @rule(round_ends=YES_OR_NO)
    def hook_hands_over(self, round_ends):
        if not self.model_answers() or self.desk.turn.cancel:
            return
        parcel = self.run(handover.hand, handover.HOOK)
        self.handed += [message.trigger_id for message in parcel.messages]
        one_by_one = self.draft().settings.delivery == "one_at_a_time" or any(
            m.alone or m.suspect for m in self.desk.messages.values()
        )
        if not parcel.stuck and not one_by_one:
            assert all(m.handed for m in self.witness.steers), "a steer missed the next request"
        if round_ends:
            self.send_request(handover.Parcel())

    @precondition(lambda self: self.desk.turn and self.desk.turn.closing)
    @rule()
    def cut(self):
        if parcel := self.run(cutting.cut_in, self.plan.turn_seq):
            assert not self.desk.turn.closing
            self.held = {}
            self.send_request(parcel)
        elif not self.desk.running_effects:
            self.end("cut")

    @rule()
    def compact(self):
        self.run(owning.compacted, self.desk.owner, "auto")
        self.conversation.becomes("")
        if self.desk.turn:
            self.send_request(handover.Parcel())

    @in_turn
    @rule(outcome=any_of("completed", "completed", "api_error", "halted", "crashed", "stopped"))
    def turn_ends(self, outcome):
        if outcome != "completed" or self.model_answers():
            self.end(outcome)

    def end(self, outcome):
        intact, probe = outcome not in ("crashed", "rejected"), self.desk.turn.probe
        elsewhere = self.desk.probe == "new_conversation"
        ending = finalizer.Ending(outcome, "why", intact, "session", "entry", self.answered)
        self.run(finalizer.end_turn, self.plan.turn_seq, ending)
        if elsewhere and probe and self.answered:
            self.conversation.saved = ""
        if elsewhere or not intact:
            self.conversation.becomes(self.conversation.saved)
        elif self.answered and not probe and not self.desk.past_checkpoint:
            self.conversation.saved = self.conversation.text
        assert self.run(gate.admit, self.plan, ToolCall("late", "order", {})) == "turn_ended"

    @rule()
    def another_runner_takes_over(self):
        assert self.run(owning.claim, f"r{next(self.ids)}", self.desk.owner)
        self.conversation.becomes(self.conversation.saved)
        self.run(owning.reconnected, self.desk.owner)

    # The provider and the model

    @rule(what=any_of("account fails", "account works", "account works", "history is refused"))
    def provider_changes(self, what):
        if what == "history is refused":
            self.conversation.text += POISON
            self.conversation.saved += POISON if self.conversation.saved else ""
        else:
            self.account_works = what == "account works"
        self.witness.broke_since_last_answer |= what != "account works"

    @in_turn
    @rule()
    def request_is_tried_again(self):
        if self.requesting:
            self.run(controls.stall, "overloaded", retrying=True)

    def model_answers(self):
        """Whether the turn goes on with an answer to its last request."""
        if not self.requesting:
            return True
        if POISON in self.conversation.request or not self.account_works:
            self.end("rejected")
            return False
        self.conversation.answered = self.conversation.request
        self.witness.broke_since_last_answer = POISON in self.conversation.text
        self.run(handover.confirm, self.in_request)
        self.run(controls.stall, None)
        self.in_request, self.requesting, self.answered = [], False, True
        if self.desk.turn.probe:
            self.end("cut")
        return bool(self.desk.turn)

    @in_turn
    @rule(
        tool=any_of("order", "order", "quote", "Agent", "AskUserQuestion"),
        needs_approval=any_of(False, False, True),
        n=NTH,
    )
    def model_calls(self, tool, needs_approval, n):
        self.call(tool, needs_approval, n)

    def call(self, tool, needs_approval, n):
        agent = nth([None, *self.witness.agents], n)
        if not agent and not self.model_answers():
            return False
        need = "answer" if tool == "AskUserQuestion" else "approval" if needs_approval else None
        asks = {"questions": [{"question": "How many?"}]} if need == "answer" else {}
        call = ToolCall(f"c{next(self.ids)}", tool, asks, tool == "order", agent)
        if need:
            self.witness.need_a_yes.add(call.call_id)
        if (admitted := self.ask(call, need)) and tool == "Agent" and not agent:
            self.witness.agents[call.call_id] = self.conversation.answered
            told = self.run(gate.start_agent, self.plan.turn_seq, call.call_id)
            pins = (m for m in self.witness.open if m.mode == "pin")
            if not all(pin.words in told for pin in pins):
                self.witness.agents[call.call_id] = told
        return admitted

    def ask(self, call, need):
        if not call.agent_id and not self.model_answers():
            return False
        verdict = self.run(gate.admit, self.plan, call, need)
        if verdict == "held":
            self.held[call.call_id] = call, need
        return verdict == "admitted"

    @precondition(lambda self: self.desk.calls)
    @rule(n=NTH, outcome=any_of("ok", "ok", "error", "error", "unknown", "denied"))
    def call_ends(self, n, outcome):
        call = nth(self.witness.running.values(), n)
        self.run(outcomes.end_call, outcomes.Ended(call, outcome, "done"))
        self.conversation.add(f"{call.call_id} ended.")
        self.conversation.request += f"{call.call_id} ended."
        self.conversation.answered += f"{call.call_id} ended."
