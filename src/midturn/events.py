"""Events: the entries of a desk's log. `docs/events.md` lists each kind's payload."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class EventKind(StrEnum):
    """What happened."""

    # To a message
    RECEIVED = "received"
    EDITED = "edited"
    PRIORITIZED = "prioritized"
    TRANSCRIBED = "transcribed"
    HANDED = "handed"
    DELIVERED = "delivered"
    REQUEUED = "requeued"
    STEERING = "steering"
    REPLY = "reply"
    SETTLED = "settled"
    # To a turn
    TURN_STARTED = "turn_started"
    CANCEL_REQUESTED = "cancel_requested"
    AGENT_STARTED = "agent_started"
    STARVED = "starved"
    TURN_ENDED = "turn_ended"
    # To a call
    APPROVAL_REQUESTED = "approval_requested"
    APPROVAL_SETTLED = "approval_settled"
    TOOL_STARTED = "tool_started"
    TOOL_BLOCKED = "tool_blocked"
    TOOL_ENDED = "tool_ended"
    RECONCILED = "reconciled"
    # To the desk
    CONFIGURED = "configured"
    PAUSED = "paused"
    RESUMED = "resumed"
    CLAIMED = "claimed"
    RELEASED = "released"
    REWOUND = "rewound"
    PRUNED = "pruned"


class Event(BaseModel):
    """One entry of a desk's log. `seq` counts from 1 with no gaps."""

    model_config = ConfigDict(frozen=True)

    desk: str
    seq: int
    kind: EventKind
    created_at: datetime
    payload: dict[str, Any]
    prev_hash: str
    """The `hash` of the event before; empty for a desk's first."""
    hash: str
    """The SHA-256 of `body`, in hex."""
    position: int
    """Its place among the events of all desks. Rises in commit order, and may have gaps."""
    body: str = Field("", exclude=True, repr=False)
    """The fields up to `prev_hash`, as the JSON text that is stored."""


@dataclass(slots=True)
class Entry:
    """An event on its way to the store."""

    seq: int
    kind: EventKind
    payload: dict[str, Any]
    hash: str
    body: str
