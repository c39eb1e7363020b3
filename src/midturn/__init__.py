"""Get a user's message to a running Claude turn, and keep the stale action from going out."""

from midturn.base.errors import (
    ContentRejectedError,
    InboxFullError,
    InvalidInputError,
    KeyConflictError,
    LogDamagedError,
    MidturnError,
    NotAllowedError,
    NotFoundError,
    NotWaitingError,
    OutcomeUnknownError,
    SetupError,
    StoreFormatError,
    StoreUnavailableError,
    TooLargeError,
    TurnCancelledError,
    TurnEndedError,
)
from midturn.bus.bus import EventBus
from midturn.inbox.blocking import BlockingBus
from midturn.inbox.inbox import SteeringInbox
from midturn.turn.turn import Turn
from midturn.values import payloads
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, Delta, Event, EventKind
from midturn.values.settings import Settings
from midturn.values.trigger import Trigger
from midturn.values.views import Hold, Overview, Receipt, Status

__all__ = [
    "AnyEvent",
    "Attachment",
    "BlockingBus",
    "ContentRejectedError",
    "Delta",
    "Event",
    "EventBus",
    "EventKind",
    "Hold",
    "InboxFullError",
    "InvalidInputError",
    "KeyConflictError",
    "LogDamagedError",
    "MidturnError",
    "NotAllowedError",
    "NotFoundError",
    "NotWaitingError",
    "OutcomeUnknownError",
    "Overview",
    "Receipt",
    "Settings",
    "SetupError",
    "Status",
    "SteeringInbox",
    "StoreFormatError",
    "StoreUnavailableError",
    "TooLargeError",
    "ToolCall",
    "Trigger",
    "Turn",
    "TurnCancelledError",
    "TurnEndedError",
    "payloads",
]
