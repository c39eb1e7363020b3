"""Get a user's message to a running Claude turn, and keep the stale action from going out.

Names load on first use, so that the plugin's hook command starts without pydantic.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from midturn.attachment import Attachment as Attachment
    from midturn.blocking import BlockingBus as BlockingBus
    from midturn.bus import EventBus as EventBus
    from midturn.errors import ContentRejectedError as ContentRejectedError
    from midturn.errors import InboxFullError as InboxFullError
    from midturn.errors import InvalidInputError as InvalidInputError
    from midturn.errors import KeyConflictError as KeyConflictError
    from midturn.errors import LogDamagedError as LogDamagedError
    from midturn.errors import MidturnError as MidturnError
    from midturn.errors import NotFoundError as NotFoundError
    from midturn.errors import NotWaitingError as NotWaitingError
    from midturn.errors import StoreFormatError as StoreFormatError
    from midturn.errors import StoreUnavailableError as StoreUnavailableError
    from midturn.errors import TooLargeError as TooLargeError
    from midturn.errors import TurnCancelledError as TurnCancelledError
    from midturn.errors import TurnEndedError as TurnEndedError
    from midturn.events import Event as Event
    from midturn.events import EventKind as EventKind
    from midturn.inbox import SteeringInbox as SteeringInbox
    from midturn.rules.state import ToolCall as ToolCall
    from midturn.runner.turn import Turn as Turn
    from midturn.settings import Settings as Settings
    from midturn.trigger import Trigger as Trigger
    from midturn.views import Overview as Overview
    from midturn.views import Receipt as Receipt
    from midturn.views import Status as Status
else:
    _HOMES = {
        "Attachment": "attachment",
        "BlockingBus": "blocking",
        "EventBus": "bus",
        "ContentRejectedError": "errors",
        "InboxFullError": "errors",
        "InvalidInputError": "errors",
        "KeyConflictError": "errors",
        "LogDamagedError": "errors",
        "MidturnError": "errors",
        "NotFoundError": "errors",
        "NotWaitingError": "errors",
        "StoreFormatError": "errors",
        "StoreUnavailableError": "errors",
        "TooLargeError": "errors",
        "TurnCancelledError": "errors",
        "TurnEndedError": "errors",
        "Event": "events",
        "EventKind": "events",
        "SteeringInbox": "inbox",
        "ToolCall": "rules.state",
        "Settings": "settings",
        "Trigger": "trigger",
        "Turn": "runner.turn",
        "Overview": "views",
        "Receipt": "views",
        "Status": "views",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'midturn' has no attribute {name!r}")
        return getattr(import_module(f"midturn.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
