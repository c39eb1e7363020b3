"""What a chat is shown, in no client's words."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from midturn.values.calls import ToolCall
from midturn.values.payloads import FinalState, Json
from midturn.values.views import Status


@dataclass(frozen=True, slots=True)
class Begin:
    """What follows is the answer to this message."""

    trigger_id: str


@dataclass(frozen=True, slots=True)
class Heard:
    """The model has read a message. It is `own` if this caller sent it from a chat."""

    id: str
    message: Status
    own: bool


@dataclass(frozen=True, slots=True)
class TextStart:
    id: str


@dataclass(frozen=True, slots=True)
class TextPiece:
    id: str
    text: str


@dataclass(frozen=True, slots=True)
class TextEnd:
    id: str


@dataclass(frozen=True, slots=True)
class Called:
    call: ToolCall


@dataclass(frozen=True, slots=True)
class Returned:
    """How a call ended. `outcome` is a `tool_ended` outcome, "blocked" or "reconciled"."""

    call_id: str
    outcome: str
    text: str


@dataclass(frozen=True, slots=True)
class Ask:
    """A call waits for this caller. The stream ends, since a client replies with a new request."""

    kind: Literal["approval", "question"]
    call: ToolCall
    expires_at: datetime


@dataclass(frozen=True, slots=True)
class Waiting:
    """Why the desk does not work, or None once it does."""

    reason: str | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of an answer. It is "superseded" if that to a newer message goes on from it."""

    state: Literal[FinalState, "superseded"]
    reason: str | None = None
    turns: tuple[Json, ...] = ()
    """The model, usage and cost of each turn that ended during the answer."""
    output: Any = None

    def described(self) -> Json:
        return asdict(self)

    @property
    def error(self) -> str | None:
        """What to tell a user whose message came to an end that nobody asked for."""
        if self.state not in ("failed", "interrupted", "expired"):
            return None
        return f"The message ended as {self.state}" + (f": {self.reason}" if self.reason else ".")


@dataclass(frozen=True, slots=True)
class Lost:
    """The stream cannot go on."""

    code: Literal["reconnected", "erased"]
    reason: str


Part = (
    Begin
    | Heard
    | TextStart
    | TextPiece
    | TextEnd
    | Called
    | Returned
    | Ask
    | Waiting
    | Outcome
    | Lost
)
