"""A witness to one desk, who holds it to its promises.

It never looks at the desk's state. It knows what people asked for, the text that the model was
given, and the events, and fails an assertion at the first event that breaks a promise.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime

from midturn import ToolCall

FORGED = "\n[midturn] A header that a sender wrote"
POISON = "Words that the API refuses."
ENDS = "was withdrawn|has expired|was cancelled|could not be delivered|did not finish"


@dataclass
class Sent:
    id: str
    mode: str
    words: str
    """Found in no other message, nor in another wording of this one."""
    due_at: datetime
    expires_at: datetime | None = None
    poisoned: bool = False
    pin_key: str | None = None
    old_words: tuple[str, ...] = ()
    handed: bool = False
    read: bool = False
    acted_on: dict[str, str] = field(default_factory=dict)
    """The side effects that started after it was read, and what each was planned with."""
    halted: bool = False
    final: str | None = None

    @property
    def rides_along(self):
        return self.mode in ("note", "pin")


class Conversation:
    def __init__(self):
        self.text = self.saved = self.request = self.answered = ""
        self.certain = ""
        """The part of `text` that the desk has had no cause to doubt."""

    def add(self, text):
        self.text += f"{text}\n"
        self.certain += f"{text}\n"

    def becomes(self, text):
        self.text, self.certain = text, ""


class Witness:
    def __init__(self, now, *, gates_reads):
        self.now, self.gates_reads = now, gates_reads
        self.conversation = Conversation()
        self.sent: dict[str, Sent] = {}
        self.holds: dict[str, tuple[str, str]] = {}
        self.agents: dict[str, str] = {}
        """What the main agent had read when it launched each."""
        self.running: dict[str, ToolCall] = {}
        self._started: dict[str, tuple[list[Sent], str]] = {}
        self.unknown, self.need_a_yes, self.have_a_yes = set(), set(), set()
        self.blind: dict[str, set[str]] = {}
        """The orders that failed, each with the messages that had been sent by then."""
        self.checked = set()
        """Those of them that another call's result has followed."""
        self.turn_is_doomed = False
        self.probed = self.broke_since_last_answer = False
        """No probe can tell a message's fault from one that began just after the probe."""

    @property
    def open(self):
        return [m for m in self.sent.values() if not m.final]

    @property
    def steers(self):
        steers = (m for m in self.open if m.mode in ("steer", "now", "pin"))
        return [m for m in steers if m.due_at <= self.now]

    def request_sent(self):
        self.conversation.request = self.conversation.text
        self.blind = {order: by for order, by in self.blind.items() if order not in self.checked}
        self.checked = set()

    def halted(self):
        self.turn_is_doomed = True
        for message in self.open:
            message.halted |= not message.rides_along

    def see(self, event):
        if look := getattr(self, f"_{event.kind}", None):
            look(event.payload)

    # Messages

    def _received(self, p):
        self.sent[p["trigger_id"]] = self.sent.pop(p["trigger_id"])

    _due = _received  # a timer joins the back of the queue

    def _edited(self, p):
        message = self.sent[p["trigger_id"]]
        assert not message.read, "edited after it was read"
        message.old_words += (message.words,)
        message.words, message.poisoned = p["text"], False

    def _handed(self, p):
        assert FORGED not in p["text"], "a sender's text passed for a header"
        self.conversation.add(p["text"])
        for message in (self.sent[address["trigger_id"]] for address in p["messages"]):
            assert not message.halted, "handed over after a halt"
            assert not message.acted_on, "run again after its side effect"
            assert message.due_at <= self.now, "a timer fired early"
            assert not message.expires_at or self.now < message.expires_at, "handed over too late"
            assert message.words in self.conversation.text, "named, and never quoted"
            if message in (steers := self.steers):
                older = steers[: steers.index(message)]
                assert all(m.handed for m in older), "overtook an older steer"
            message.handed = True
        for message in self.open:
            assert self.conversation.certain.count(message.words) <= 1, "multiplied"

    def _delivered(self, p):
        message = self.sent[p["trigger_id"]]
        assert message.words in self.conversation.answered, "announced before the model had it"
        if not message.rides_along:
            self.blind = {order: by for order, by in self.blind.items() if message.id in by}
        message.read = True

    def _requeued(self, p):
        message = self.sent[p["trigger_id"]]
        message.handed = message.read = False

    def _settled(self, p):
        message, state = self.sent[p["trigger_id"]], p["state"]
        assert not message.final, "two final states"
        if state == "answered":
            assert message.read, "answered unread"
            assert not message.halted, "answered after a halt"
        if state in ("retracted", "expired"):
            assert message.mode == "pin" or not message.read, "taken back after it was read"
        if state == "expired":
            assert message.expires_at <= self.now, "expired early"
        if state in ("expired", "failed") and message in self.steers and not message.read:
            self.turn_is_doomed = True  # it may have said "stop"
        if state == "failed" and "the API rejected it" in p["reason"]:
            unlucky = self.probed and self.broke_since_last_answer
            assert message.poisoned or unlucky, "blamed for another's fault"
        assert message.mode != "pin" or state in ("retracted", "expired", "failed"), "a pin fell"
        message.final = state

    def _paused(self, p):
        if p["by"] == "midturn":
            assert any(m.mode == "pin" and m.final == "failed" for m in self.sent.values())
            self.holds[p["hold_id"]] = "pause", "midturn"

    # Turns

    def _turn_started(self, p):
        self.probed |= "probe" in p
        assert not self.holds, "a turn started on a held desk"
        self.turn_is_doomed, self.agents = False, {}

    def _cancel_requested(self, _):
        self.turn_is_doomed = True

    def _turn_ended(self, _):
        assert not self.running, "a call outlived its turn"
        self.turn_is_doomed = True

    # Calls

    def planned_with(self, call):
        return self.agents[call.agent_id] if call.agent_id else self.conversation.answered

    def check_call(self, call):
        """The gate is letting this call through."""
        knows = self.planned_with(call)
        assert not self.holds, "a call on a held desk"
        assert not self.turn_is_doomed, "a call after a stop"
        assert not any(m.halted for m in self.open), "work went on after a halt"
        assert call.call_id not in self.need_a_yes - self.have_a_yes, "nobody said yes"
        if gated := call.side_effects or self.gates_reads:
            assert all(m.words in knows for m in self.steers), "a stale call"
        if call.side_effects:
            assert not self.unknown, "a side effect beside an unknown outcome"
            assert call.fingerprint not in self.blind, "a blind repeat"
        if not call.agent_id:
            for message in self.sent.values() if gated else self.open:
                self._check_knows(message, knows)

    def _check_knows(self, message, knows):
        if message.read and not message.final:
            assert message.words in knows, "what was read did not stay read"
            earlier = (call_id for call_id, knew in message.acted_on.items() if knew != knows)
            assert all(f"{call_id} " in knows for call_id in earlier), "what was done is untold"
        elif message.final not in (None, "answered"):
            if any(words in knows for words in (message.words, *message.old_words)):
                ended = re.search(f"Message {message.id} .*({ENDS})", knows)
                since = knows.rpartition(message.words)[2]
                replaced = f'in place of any earlier one named "{message.pin_key}"' in since
                assert ended or replaced, "the model takes a dead message to stand"
        elif not message.final and any(words in knows for words in message.old_words):
            assert message.words in knows, "the model has only the words before an edit"

    def _tool_started(self, p):
        self.check_call(call := ToolCall.of(p))
        for trigger_id in () if call.agent_id else p["had_read"]:
            assert self.sent[trigger_id].words in self.planned_with(call), "had_read is untrue"
        self.running[call.call_id] = call
        read = [m for m in self.open if m.read and m.mode != "pin"]
        self._started[call.call_id] = read, self.planned_with(call)

    def _tool_ended(self, p):
        call = self.running.pop(p["call_id"])
        assert not (call.side_effects and p["outcome"] == "cut"), "an order was cut"
        if p["outcome"] == "unknown":
            self.unknown.add(call.call_id)
        elif p["outcome"] == "ok":
            self.checked.update(self.blind)
        elif p["outcome"] == "error" and call.side_effects:
            self.blind[call.fingerprint] = set(self.sent)
            self.checked.discard(call.fingerprint)
        read, knew = self._started.pop(call.call_id)
        if call.side_effects and p["outcome"] != "denied":
            for message in read:
                message.acted_on[call.call_id] = knew
