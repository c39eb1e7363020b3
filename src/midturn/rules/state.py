"""What a desk's log adds up to. It holds only what is still open, so it does not grow with age.

Snapshots store these classes by field name: a new field needs a default.
"""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import Self
from zoneinfo import ZoneInfo

from midturn.values.calls import Approval, OpenQuestion, ToolCall
from midturn.values.payloads import (
    Address,
    Carrier,
    FileInfo,
    Json,
    MessageState,
    Probe,
    RecapDetail,
    StoredMode,
)
from midturn.values.views import Hold

_ENDS: set[MessageState] = {"cancelled", "interrupted", "failed"}
MOVES: dict[MessageState, set[MessageState]] = {
    "waiting": {"waiting", "handed", "retracted", "expired", "taken", *_ENDS},
    "handed": {"waiting", "delivered", "taken", *_ENDS},
    "delivered": {"waiting", "answered", "retracted", "expired", *_ENDS},
}
"""The states that a message may go to from each open one. Of those read, only a pin can be
retracted or expire."""


@dataclass(frozen=True, slots=True)
class File:
    """An attachment, whose bytes the store keeps under `sha256`."""

    media_type: str
    size: int
    sha256: str
    name: str | None = None

    @property
    def is_voice(self) -> bool:
        return self.media_type.startswith("audio/")

    def described(self) -> FileInfo:
        """The file as events and statuses show it."""
        info = FileInfo(media_type=self.media_type, size=self.size, sha256=self.sha256)
        if self.name:
            info["name"] = self.name
        return info


@dataclass(slots=True)
class Message:
    """A trigger and how far it got. Forks of a state share it: replace it, never change it."""

    trigger_id: str
    seq: int
    text: str
    sender: str
    source: str
    mode: StoredMode
    created_at: datetime
    metadata: Json
    files: tuple[File, ...] = ()
    expires_at: datetime | None = None
    alone: bool = False
    """Its sender asked for one-at-a-time delivery."""
    into: str | None = None
    """The turn that it was sent into, until a `steering` event has said what became of that."""
    traceparent: str | None = None
    stored_at: datetime | None = None
    not_before: datetime | None = None
    replaces: str | None = None
    dormant: bool = False
    """It is a timer whose time has not come."""
    state: MessageState = "waiting"
    reason: str | None = None
    priority: int = 0
    transcript: str | None = None
    editors: tuple[str, ...] = ()
    """Whoever has changed its text, the latest last."""
    was_handed: bool = False
    quoted_in: Carrier | None = None
    """Where the conversation is known to hold its text."""
    read_at: int = 0
    """The seq of its last `delivered` event."""
    effects_before: int = 0
    """The desk's `effects_ever` when it was stored."""
    opened_turn: bool = False
    suspect: bool = False
    """It was in a request that the API rejected, so it goes alone, in a prompt."""
    strikes: int = 0
    """How many turns have crashed or been rejected with it."""

    @property
    def closes_gate(self) -> bool:
        return self.mode in ("steer", "now", "pin") and not self.dormant

    @property
    def authors(self) -> tuple[str, ...]:
        return self.sender, *self.editors

    @property
    def rides_along(self) -> bool:
        """It goes with the next request, and starts no turn."""
        return self.mode in ("note", "pin")

    @property
    def untranscribed(self) -> bool:
        return self.transcript is None and any(file.is_voice for file in self.files)

    @property
    def visible_files(self) -> list[File]:
        return [file for file in self.files if not file.is_voice]

    def address(self) -> Address:
        return Address(
            trigger_id=self.trigger_id,
            sender=self.sender,
            source=self.source,
            metadata=self.metadata,
        )


@dataclass(frozen=True, slots=True)
class Cancel:
    sender: str
    reason: str


@dataclass(frozen=True, slots=True)
class Failure:
    seq: int
    checked_at: int = 0
    """The seq of the first result of a call that was planned knowing of the failure."""


@dataclass(frozen=True, slots=True)
class OpenTurn:
    """`seq`, that of its `turn_started` event, is the fencing token of all that the turn writes."""

    seq: int
    trigger_id: str
    quotes_past: bool = False
    """Its prompt quotes earlier turns, so a rejection may be the fault of those quotes."""
    probe: bool = False
    cut: bool = False
    """A `now` message waits to pre-empt it."""
    untold: bool = False
    """The model lacks something that only a new prompt can tell it."""
    cancel: Cancel | None = None
    retrying: bool = False
    """Its request has failed, and the CLI is sending it again."""
    agents_acted: bool = False
    """A subagent has made a side effect."""
    then_afresh: bool = False
    """A new conversation starts when it ends."""
    blocked_round: int = 0
    blocked_rounds: int = 0

    @property
    def closing(self) -> bool:
        return self.cut or self.untold or self.cancel is not None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The end of the last turn that can be resumed: in the log, and in the SDK's transcript."""

    seq: int = 0
    session_id: str | None = None
    entry_id: str | None = None


@dataclass(frozen=True, slots=True)
class Recap:
    """Which events the next prompt must report on, and how fully.

    `news` is for an intact conversation. `effects` adds each side effect, and `everything` all that
    was said too. An `outline` is `everything` without quoted text.
    """

    after: int = 0
    detail: RecapDetail = "news"


@dataclass(slots=True)
class DeskState:
    name: str
    seq: int = 0
    hash: str = ""
    settings: Json = field(default_factory=dict)
    owner: str | None = None
    holds: dict[str, Hold] = field(default_factory=dict)
    turn: OpenTurn | None = None

    # Messages
    messages: dict[str, Message] = field(default_factory=dict)
    """Those without a final state, oldest first."""
    just_settled: tuple[tuple[str, int], ...] = ()
    """The id and the seq of the last messages to be settled."""
    settled_at: int = 0
    """The seq at which the last of all the others was."""

    # Calls
    calls: dict[str, ToolCall] = field(default_factory=dict)
    """Admitted and not ended."""
    unknown: dict[str, ToolCall] = field(default_factory=dict)
    admitted_at: dict[str, int] = field(default_factory=dict)
    """The seq of the `tool_started` event of each of those."""
    informed_to: dict[str, int] = field(default_factory=dict)
    """For each running call, the seq up to which its agent had the log's results."""
    failed: dict[str, Failure] = field(default_factory=dict)
    """Side effects that ended in an error, by fingerprint."""
    approvals: dict[str, Approval] = field(default_factory=dict)
    questions: dict[str, OpenQuestion] = field(default_factory=dict)
    agents: dict[str, list[str]] = field(default_factory=dict)
    """What each subagent's launching call had read."""
    judged_at: int = 0
    """The seq at which the gate last admitted or blocked a call."""
    effects_ever: int = 0

    # What turns gave
    last_blocks: tuple[str, ...] = ()
    """The ids of the latest `said` events, so that a commit that is tried again adds none twice."""
    cost_day: date | None = None
    cost_usd: float = 0
    """Of the turns that ended on `cost_day`."""
    erased_at: int = 0

    # The work: the messages that the model has read and not answered. It can span several turns.
    work_from: int = 0
    effects: int = 0
    """How many side effects it has started."""
    said: str = ""
    answered_by: tuple[str, ...] = ()
    """Who has answered its questions."""
    compactions: int = 0
    """How many there have been since its last call."""

    # Failures
    failures: int = 0
    retry_at: datetime | None = None
    trouble: str | None = None
    probe: Probe | None = None
    """What the next turn must try out, with no message."""
    vouched: bool = False
    """The API has just accepted the conversation with no message in it."""

    # The conversation
    conversation: int = 0
    """The seq at which it began."""
    checkpoint: Checkpoint = Checkpoint()
    past_checkpoint: bool = False
    recap: Recap = Recap()
    news_at: int = 0
    """The seq of the last event that a recap reports."""

    def fork(self) -> Self:
        """A copy to fold into while readers keep this one."""
        twin = type(self)(*_FIELDS(self))
        twin.messages = self.messages.copy()  # `fold` replaces the other, smaller, dicts whole
        return twin

    def having(self, *states: MessageState) -> list[Message]:
        return [message for message in self.messages.values() if message.state in states]

    def runs(self, turn_seq: int) -> OpenTurn | None:
        """The running turn, if it is still the one that started at `turn_seq`."""
        return self.turn if self.turn and self.turn.seq == turn_seq else None

    def day_of(self, moment: datetime) -> date:
        """By the zone in the log, and else UTC, so that every process agrees."""
        zone = self.settings.get("timezone")
        return moment.astimezone(ZoneInfo(zone) if zone else UTC).date()

    def cost_on(self, moment: datetime) -> float:
        return self.cost_usd if self.cost_day == self.day_of(moment) else 0

    @property
    def turn_id(self) -> str | None:
        return self.turn.trigger_id if self.turn else None

    @property
    def work(self) -> list[Message]:
        return [m for m in self.messages.values() if m.state == "delivered" and m.mode != "pin"]

    @property
    def pins(self) -> list[Message]:
        return [message for message in self.messages.values() if message.mode == "pin"]

    @property
    def paused(self) -> bool:
        return bool(self.holds)

    @property
    def parked(self) -> bool:
        """Whether the running turn can only wait for a person."""
        asked = any(approval.approved is None for approval in self.approvals.values()) or any(
            question.answers is None for question in self.questions.values()
        )
        return bool(self.turn) and (self.paused or asked) and not self.running_effects

    @property
    def running_effects(self) -> bool:
        return any(call.side_effects for call in self.calls.values())

    @property
    def has_news(self) -> bool:
        """Whether the next prompt needs a recap."""
        return self.news_at > self.recap.after

    @property
    def has_work(self) -> bool:
        """Whether a runner is needed."""
        if self.turn:
            return True
        for m in self.messages.values():
            if not (m.rides_along or m.dormant) or m.untranscribed:
                return not self.holds
        return False

    @property
    def work_at(self) -> datetime | None:
        """When a timer will give the desk work, if it has none now."""
        if self.holds or self.has_work:
            return None
        timers = (m.not_before for m in self.messages.values() if m.dormant and not m.rides_along)
        return min(filter(None, timers), default=None)


_FIELDS = attrgetter(*DeskState.__slots__)
