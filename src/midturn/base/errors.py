"""Every error that midturn raises: one base class, a stable `code`, and the facts as attributes."""

from typing import Any, ClassVar


class MidturnError(Exception):
    """The base of all midturn errors."""

    code: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """`args` holds the message, which is not what `__init__` takes, so pickle skips that."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InvalidInputError(MidturnError, ValueError):
    """The input was refused, and nothing was stored."""

    code = "invalid_input"


class TooLargeError(InvalidInputError):
    """A message is past the limit that the desk setting `limit` sets."""

    code = "too_large"

    def __init__(self, limit: str, size: int, allowed: int, file: str | None = None) -> None:
        self.limit, self.size, self.allowed, self.file = limit, size, allowed, file
        what = f"The file {file!r}" if file else "The message"
        super().__init__(
            f"{what} is past {limit} ({size:,}, of {allowed:,} allowed) and was not stored. "
            f"Send less or raise {limit}."
        )


class InboxFullError(MidturnError):
    """The desk has as many waiting messages of this mode as it allows."""

    code = "inbox_full"

    def __init__(self, desk: str, mode: str, limit: int) -> None:
        self.desk, self.mode, self.limit = desk, mode, limit
        super().__init__(
            f"Desk {desk!r} already has {limit} {mode} messages waiting; this one was not stored. "
            "Retry later or raise max_waiting."
        )


class KeyConflictError(MidturnError):
    """An idempotency key was used again with other content."""

    code = "key_conflict"

    def __init__(self, key: str, trigger_id: str) -> None:
        self.key, self.trigger_id = key, trigger_id
        super().__init__(
            f"Key {key!r} belongs to message {trigger_id}, which has other content; this one was "
            "not stored. Use a new key."
        )


class TurnEndedError(MidturnError):
    """The turn that `only_into` names is not running."""

    code = "turn_ended"

    def __init__(self, turn: str) -> None:
        self.turn = turn
        super().__init__(
            f"Turn {turn!r} is not running; the message was not stored. "
            "Send it without only_into if it still applies."
        )


class NotWaitingError(MidturnError):
    """It is too late to change a message; `state` says how far it got."""

    code = "not_waiting"

    def __init__(self, trigger_id: str, state: str) -> None:
        self.trigger_id, self.state = trigger_id, state
        super().__init__(
            f"Message {trigger_id} can no longer be changed: its state is {state!r}. "
            "Send a correction instead."
        )


class NotFoundError(MidturnError, LookupError):
    """There is no such message, desk, approval request or store."""

    code = "not_found"

    def __init__(self, what: str, name: str) -> None:
        self.what, self.name = what, name
        super().__init__(f"There is no {what} {name!r}.")


class NotAllowedError(MidturnError):
    """This sender may not do that: lift another's hold, or approve their own order."""

    code = "forbidden"


class OutcomeUnknownError(MidturnError):
    """Raise it in a tool that cannot tell whether its side effect happened."""

    code = "outcome_unknown"
    PREFIX: ClassVar[str] = "Outcome unknown"
    """How the error's text starts. A tool in another process can start its own error so."""

    def __init__(self, detail: str = "") -> None:
        self.detail = detail
        super().__init__(f"{self.PREFIX}: {detail or 'the call may or may not have taken effect'}")


class DeskBusyError(MidturnError):
    """A desk cannot be erased, because its turn has not ended."""

    code = "desk_busy"

    def __init__(self, desk: str) -> None:
        self.desk = desk
        super().__init__(
            f"Desk {desk!r} is halted, but its turn has not ended; nothing was deleted. Try again."
        )


class SetupError(MidturnError):
    """The desk cannot keep its promises as it is set up, and so refuses to work."""

    code = "setup"


class TurnCancelledError(MidturnError):
    """Someone cancelled the running turn. Leaving `inbox.turn()` absorbs this error."""

    code = "turn_cancelled"

    def __init__(self, reason: str, sender: str) -> None:
        self.reason, self.sender = reason, sender
        super().__init__(f"{sender!r} cancelled the turn" + (f": {reason}" if reason else "."))


class ContentRejectedError(MidturnError):
    """The API rejected something in the conversation, so each later request would fail too."""

    code = "content_rejected"

    def __init__(self, detail: str) -> None:
        self.detail = detail
        super().__init__(
            f"The API rejected the conversation ({detail}). No message is lost. "
            "Connect a new client, or use Desk, which does so by itself."
        )


class StoreUnavailableError(MidturnError):
    """The store did not answer. A write may or may not have been committed."""

    code = "store_unavailable"

    def __init__(self, store: str, cause: str) -> None:
        self.store, self.cause = store, cause
        super().__init__(
            f"The store {store} is unavailable ({cause}). "
            "Retry; a send with the same key is never stored twice."
        )


class LogDamagedError(MidturnError):
    """A log was changed by something other than midturn."""

    code = "log_damaged"

    def __init__(self, store: str, damage: str) -> None:
        self.store, self.damage = store, damage
        super().__init__(f"The store {store} is damaged: {damage}. Restore it from a backup.")


class StoreFormatError(MidturnError):
    """The store belongs to another program or to a newer midturn, and was left untouched."""

    code = "store_format"

    def __init__(self, store: str, version: int | None = None, *, problem: str = "") -> None:
        self.store, self.version = store, version
        if not problem and version is not None:
            problem = f"has format {version}, which needs a newer midturn. Upgrade midturn."
        super().__init__(f"{store} {problem or 'is not a midturn store. Check the path.'}")
