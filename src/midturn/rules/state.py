"""What a desk's log adds up to. It holds only what is still open, so it does not grow with age.

Snapshots store these classes by field name: a new field needs a default.
"""

from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal, Self

from midturn.values.calls import Approval, ToolCall
from midturn.values.payloads import Carrier, MessageState, Mode


@dataclass(frozen=True, slots=True)
class File:
    """An attachment, whose bytes the store keeps under `sha256`."""

    media_type: str
    size: int
    sha256: str

    @property
    def is_voice(self) -> bool:
        return self.media_type.startswith("audio/")


@dataclass(slots=True)
class Message:
    """A trigger and how far it got. Forks of a state share it: replace it, never change it."""

    trigger_id: str
    seq: int
    text: str
    sender: str
    source: str
    mode: Mode
    created_at: datetime
    metadata: dict[str, Any]
    files: tuple[File, ...] = ()
    expires_at: datetime | None = None
    alone: bool = False
    """Its sender asked for one-at-a-time delivery."""
    into: str | None = None
    """The turn that it was sent into, until a `steering` event has said what became of that."""
    traceparent: str | None = None
    state: MessageState = "waiting"
    reason: str | None = None
    priority: int = 0
    transcript: str | None = None
    was_handed: bool = False
    quoted_in: Carrier | None = None
    """Where the conversation is known to hold its text."""
    opened_turn: bool = False
    suspect: bool = False
    """It was in a request that the API rejected, so it goes alone, in a prompt."""
    strikes: int = 0

    @property
    def closes_gate(self) -> bool:
        return self.mode in ("steer", "now")

    @property
    def untranscribed(self) -> bool:
        return self.transcript is None and any(file.is_voice for file in self.files)

    @property
    def visible_files(self) -> list[File]:
        return [file for file in self.files if not file.is_voice]

    def address(self) -> dict[str, Any]:
        """What events repeat about a message, so that a frontend can route them."""
        return {
            "trigger_id": self.trigger_id,
            "sender": self.sender,
            "source": self.source,
            "metadata": self.metadata,
        }


@dataclass(frozen=True, slots=True)
class Cancel:
    sender: str
    reason: str


@dataclass(frozen=True, slots=True)
class RunningTurn:
    """`seq`, that of its `turn_started` event, is the fencing token of all that the turn writes."""

    seq: int
    trigger_id: str
    quotes_past: bool = False
    """Its prompt quotes earlier turns, so a rejection may not be a message's fault."""
    blind: bool = False
    """The model was told of an unknown outcome, and will not learn it in this turn."""
    answered: bool = False
    cut: bool = False
    """It must end at once, to be continued by the next turn."""
    cancel: Cancel | None = None
    blocked_round: int = 0
    blocked_rounds: int = 0

    @property
    def closing(self) -> bool:
        return self.cut or self.cancel is not None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The end of the last completed turn: in the log, and in the SDK's transcript."""

    seq: int = 0
    session_id: str | None = None
    entry_id: str | None = None


@dataclass(frozen=True, slots=True)
class Recap:
    """Which events the next prompt must report on, and how fully."""

    after: int = 0
    detail: Literal["news", "everything", "outline"] = "news"
    """`news` for an intact conversation; an `outline` is `everything` without quoted text."""


@dataclass(slots=True)
class DeskState:
    name: str
    seq: int = 0
    hash: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    owner: str | None = None
    paused: bool = False
    turn: RunningTurn | None = None
    messages: dict[str, Message] = field(default_factory=dict)
    """Those without a final state, oldest first."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    """Admitted and not ended."""
    unknown: dict[str, ToolCall] = field(default_factory=dict)
    approvals: dict[str, Approval] = field(default_factory=dict)
    agents: dict[str, list[str]] = field(default_factory=dict)
    """What each subagent's launching call had read."""
    effects: int = 0
    """Side effects started for the messages now delivered."""
    failures: int = 0
    retry_at: datetime | None = None
    checkpoint: Checkpoint = Checkpoint()
    past_checkpoint: bool = False
    recap: Recap = Recap()
    news_at: int = 0
    """The seq of the last event that a recap reports."""
    settled_at: int = 0

    def fork(self) -> Self:
        """A copy to fold into while readers keep this one."""
        twin = type(self)(*_FIELDS(self))
        twin.messages = self.messages.copy()  # `fold` replaces the other, smaller, dicts whole
        return twin

    def having(self, *states: MessageState) -> list[Message]:
        return [message for message in self.messages.values() if message.state in states]

    def runs(self, turn_seq: int) -> RunningTurn | None:
        """The running turn, if it is still the one that started at `turn_seq`."""
        return self.turn if self.turn and self.turn.seq == turn_seq else None

    @property
    def has_news(self) -> bool:
        """Whether the next prompt needs a recap."""
        return self.news_at > self.recap.after

    @property
    def has_work(self) -> bool:
        """Whether a runner is needed."""
        if self.turn:
            return True
        for message in self.messages.values():
            if message.mode != "note" or message.untranscribed:
                return not self.paused
        return False


_FIELDS = attrgetter(*DeskState.__slots__)
