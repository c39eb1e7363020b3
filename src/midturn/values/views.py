"""What an inbox tells its callers."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, JsonValue

from midturn.base.validation import keyword
from midturn.values.calls import Approval, OpenQuestion, ToolCall
from midturn.values.payloads import FileInfo, HoldKind, MessageState, StoredMode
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

    def __str__(self) -> str:
        return f"{self.id}, a {self.kind} by {self.by!r}" + (self.reason and f" ({self.reason})")


class Receipt(BaseModel):
    """Proof that a message is stored."""

    model_config = ConfigDict(frozen=True)

    trigger_id: str
    seq: int
    into_trigger_id: str | None
    """The turn that was running, if one was."""
    in_flight: list[ToolCall]
    """The calls that were admitted before the message and may still run."""


class Status(BaseModel):
    """A message, and how far it got."""

    model_config = ConfigDict(frozen=True)

    trigger_id: str
    seq: int
    state: MessageState
    reason: str | None
    """What it waits for or, once its state is final, why it was not answered."""
    reply: str | None = None
    """Once its state is final, all that the model said after reading it."""
    output: JsonValue = None
    """The structured output of its turn."""
    text: str
    transcript: str | None
    sender: str
    source: str
    edited_by: str | None
    """Who last changed its text."""
    mode: StoredMode
    priority: int
    created_at: datetime
    not_before: datetime | None
    expires_at: datetime | None
    replaces: str | None
    attachments: list[FileInfo]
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
    """Whether it has a hold."""
    holds: list[Hold]
    has_work: bool
    reason: str | None
    """What holds its work up, if anything does."""
    trouble: str | None
    """The failure of the provider, the host or a worker that does."""
    pending: list[Status]
    pins: list[Status]
    in_flight: list[ToolCall]
    unknown: list[ToolCall]
    """Calls whose outcome is unknown. They block side effects."""
    approvals: list[Approval]
    """Calls that wait for `approve` or `reject`."""
    questions: list[OpenQuestion]
    """Those that wait for `answer`."""
    cost_today_usd: float
    """Since midnight in the desk's `timezone`, or in UTC if it has none."""
    settings: Settings


class FloorOverview(BaseModel):
    """All desks of a store."""

    model_config = ConfigDict(frozen=True)

    holds: list[Hold]
    """Those that are on every desk."""
    desks: list[Overview]


def matching(names: Iterable[str]) -> Callable[[Status], bool]:
    """A `keep=` for edges that cannot pass a function: messages with such an id, mode or source."""
    wanted = {str(keyword(name)) for name in names}
    return lambda m: any(keyword(name) in wanted for name in (m.trigger_id, m.mode, m.source))
