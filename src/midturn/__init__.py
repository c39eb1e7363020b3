"""Get a user's message to a running Claude turn, and keep the stale action from going out."""

from midturn.base.errors import (
    ContentRejectedError,
    DeskBusyError,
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
from midturn.inbox.floor import Floor
from midturn.inbox.inbox import SteeringInbox
from midturn.turn.host import current_desk
from midturn.turn.seam import Admission, Turn
from midturn.values import payloads
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, Delta, Event, EventKind
from midturn.values.settings import Settings
from midturn.values.trigger import Trigger
from midturn.values.views import FloorOverview, Hold, Overview, Receipt, Status

__all__ = [
    "Admission",
    "AnyEvent",
    "Attachment",
    "BlockingBus",
    "ContentRejectedError",
    "Delta",
    "DeskBusyError",
    "Event",
    "EventBus",
    "EventKind",
    "Floor",
    "FloorOverview",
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
    "current_desk",
    "payloads",
]
