"""What an inbox tells its callers."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from midturn.base.validation import keyword
from midturn.values.calls import Approval, ToolCall
from midturn.values.events import Event
from midturn.values.payloads import HoldKind, MessageState, Mode
from midturn.values.settings import Settings


class Hold(BaseModel):
    """A pause or a halt. A desk works only while it has none."""

    model_config = ConfigDict(frozen=True)

    id: str
    kind: HoldKind
    by: str
    reason: str
    created_at: datetime
    floor: bool = False
    """It is on all desks, and only `Floor.resume` lifts it."""


class Receipt(BaseModel):
    """Proof that a message is stored."""

    model_config = ConfigDict(frozen=True)

    trigger_id: str
    seq: int
    into_trigger_id: str | None
    """The turn that was running, if one was."""
    in_flight: list[ToolCall]
    """The calls that were admitted before the message and may still run."""

    @classmethod
    def of(cls, received: Event) -> Self:
        p = received.payload
        return cls(
            trigger_id=p["trigger_id"],
            seq=received.seq,
            into_trigger_id=p["into_trigger_id"],
            in_flight=p["in_flight"],
        )


class Status(BaseModel):
    """A message, and how far it got."""

    model_config = ConfigDict(frozen=True, from_attributes=True)

    trigger_id: str
    seq: int
    state: MessageState
    reason: str | None
    """Why it was cancelled, interrupted or failed."""
    reply: str | None = None
    """What the model said, once the state is `answered`."""
    text: str
    transcript: str | None
    sender: str
    source: str
    mode: Mode
    priority: int
    created_at: datetime
    metadata: dict[str, Any]

    @property
    def final(self) -> bool:
        return self.state not in ("waiting", "handed", "delivered")


class Overview(BaseModel):
    """A desk as of the event `seq`, which is 0 for a desk that has none."""

    model_config = ConfigDict(frozen=True)

    desk: str
    seq: int
    runner: str | None
    """The runner that owns the desk, if one does and is alive."""
    turn: str | None
    paused: bool
    pending: list[Status]
    in_flight: list[ToolCall]
    unknown: list[ToolCall]
    """Calls whose outcome is unknown. They block side effects."""
    approvals: list[Approval]
    """Calls that wait for `approve` or `reject`."""
    settings: Settings


def matching(names: Iterable[str]) -> Callable[[Status], bool]:
    """A `keep=` for edges that cannot pass a function: messages with such an id, mode or source."""
    wanted = {str(keyword(name)) for name in names}
    return lambda m: any(keyword(name) in wanted for name in (m.trigger_id, m.mode, m.source))
