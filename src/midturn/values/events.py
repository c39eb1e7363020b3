"""Events: the entries of a desk's log. `payloads.py` has the type of each kind's payload."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Generic, Literal, get_args

from pydantic import Field
from typing_extensions import TypeVar

from midturn.values import payloads


class EventKind(StrEnum):
    """What happened."""

    # About a message
    RECEIVED = "received"
    DUE = "due"
    EDITED = "edited"
    PRIORITIZED = "prioritized"
    TRANSCRIBED = "transcribed"
    HANDED = "handed"
    DELIVERED = "delivered"
    REQUEUED = "requeued"
    STEERING = "steering"
    REPLY = "reply"
    SETTLED = "settled"
    # About a turn
    TURN_STARTED = "turn_started"
    SAID = "said"
    CANCEL_REQUESTED = "cancel_requested"
    AGENT_STARTED = "agent_started"
    STARVED = "starved"
    COMPACTED = "compacted"
    TURN_ENDED = "turn_ended"
    # About a call
    APPROVAL_REQUESTED = "approval_requested"
    APPROVAL_SETTLED = "approval_settled"
    QUESTION = "question"
    QUESTION_ANSWERED = "question_answered"
    TOOL_STARTED = "tool_started"
    TOOL_BLOCKED = "tool_blocked"
    TOOL_ENDED = "tool_ended"
    RECONCILED = "reconciled"
    # About the desk
    CONFIGURED = "configured"
    PAUSED = "paused"
    RESUMED = "resumed"
    STALLED = "stalled"
    CLAIMED = "claimed"
    RELEASED = "released"
    REWOUND = "rewound"
    CONVERSATION_STARTED = "conversation_started"
    RECORDED = "recorded"
    PRUNED = "pruned"
    ERASED = "erased"


K = TypeVar("K", bound=EventKind, default=EventKind, covariant=True)
P = TypeVar("P", default=Any, covariant=True)


@dataclass(frozen=True, slots=True)
class Event(Generic[K, P]):
    """One entry of a desk's log. `seq` counts from 1 with no gaps."""

    desk: str
    seq: int
    kind: K
    created_at: datetime
    payload: P
    """Each reader gets a copy of its own."""
    prev_hash: str
    """The `hash` of the event before; empty for a desk's first."""
    hash: str
    """The SHA-256 of `body`, in hex."""
    position: int = 0
    """Its place among the events of all desks. Rises in commit order, and may have gaps."""
    body: Annotated[str, Field(exclude=True)] = field(default="", repr=False)
    """The fields up to `prev_hash`, as the JSON text that is stored."""


AnyEvent = (
    Event[Literal[EventKind.RECEIVED], payloads.Received]
    | Event[Literal[EventKind.DUE], payloads.Due]
    | Event[Literal[EventKind.EDITED], payloads.Edited]
    | Event[Literal[EventKind.PRIORITIZED], payloads.Prioritized]
    | Event[Literal[EventKind.TRANSCRIBED], payloads.Transcribed]
    | Event[Literal[EventKind.HANDED], payloads.Handed]
    | Event[Literal[EventKind.DELIVERED], payloads.Delivered]
    | Event[Literal[EventKind.REQUEUED], payloads.Requeued]
    | Event[Literal[EventKind.STEERING], payloads.Steering]
    | Event[Literal[EventKind.REPLY], payloads.Reply]
    | Event[Literal[EventKind.SETTLED], payloads.Settled]
    | Event[Literal[EventKind.TURN_STARTED], payloads.TurnStarted]
    | Event[Literal[EventKind.SAID], payloads.Said]
    | Event[Literal[EventKind.CANCEL_REQUESTED], payloads.CancelRequested]
    | Event[Literal[EventKind.AGENT_STARTED], payloads.AgentStarted]
    | Event[Literal[EventKind.STARVED], payloads.Starved]
    | Event[Literal[EventKind.COMPACTED], payloads.Compacted]
    | Event[Literal[EventKind.TURN_ENDED], payloads.TurnEnded]
    | Event[Literal[EventKind.APPROVAL_REQUESTED], payloads.ApprovalRequested]
    | Event[Literal[EventKind.APPROVAL_SETTLED], payloads.ApprovalSettled]
    | Event[Literal[EventKind.QUESTION], payloads.Question]
    | Event[Literal[EventKind.QUESTION_ANSWERED], payloads.QuestionAnswered]
    | Event[Literal[EventKind.TOOL_STARTED], payloads.ToolStarted]
    | Event[Literal[EventKind.TOOL_BLOCKED], payloads.ToolBlocked]
    | Event[Literal[EventKind.TOOL_ENDED], payloads.ToolEnded]
    | Event[Literal[EventKind.RECONCILED], payloads.Reconciled]
    | Event[Literal[EventKind.CONFIGURED], payloads.Configured]
    | Event[Literal[EventKind.PAUSED], payloads.Paused]
    | Event[Literal[EventKind.RESUMED], payloads.Resumed]
    | Event[Literal[EventKind.STALLED], payloads.Stalled]
    | Event[Literal[EventKind.CLAIMED], payloads.Claimed]
    | Event[Literal[EventKind.RELEASED], payloads.Released]
    | Event[Literal[EventKind.REWOUND], payloads.Rewound]
    | Event[Literal[EventKind.CONVERSATION_STARTED], payloads.ConversationStarted]
    | Event[Literal[EventKind.RECORDED], payloads.Recorded]
    | Event[Literal[EventKind.PRUNED], payloads.Pruned]
    | Event[Literal[EventKind.ERASED], payloads.Erased]
)
"""An event whose payload a type checker knows, once its `kind` has been compared."""

KIND_OF: dict[object, EventKind] = {
    payload: get_args(kind)[0] for kind, payload in map(get_args, get_args(AnyEvent))
}
"""The kind of event that has each type of payload."""


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of text as the model writes it. It is not logged, and may be lost.

    The `said` event with the same `block_id` replaces all the deltas of a block.
    """

    desk: str
    turn: str | None
    block_id: str
    offset: int
    """How many characters of the block come before `text`."""
    text: str
    after: int
    """The seq of the last event that came before it."""
    kind: Literal["delta"] = "delta"
