"""What an audit reports. `type` tells the findings apart in JSON."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel

from midturn.values.events import EventKind


class Instruction(BaseModel):
    """A message, as it stood at some moment. A pin has the mode `pin`."""

    trigger_id: str
    sender: str
    source: str
    mode: str
    text: str
    received_at: datetime
    edited_by: str | None = None


class Order(BaseModel):
    """A call, and what became of it. A desk's report lists those with side effects."""

    type: Literal["order"] = "order"
    seq: int
    at: datetime
    call_id: str
    tool_name: str
    input: dict[str, Any]
    ran_with: dict[str, Any] | None = None
    """Set if something changed the input after the gate had admitted the call."""
    side_effects: bool
    agent_id: str | None
    outcome: str
    """`held` for approval, `blocked`, `running`, `reconciled`, or that of its `tool_ended`."""
    detail: str = ""
    """Its result, or the `reason` that it was blocked."""
    clipped: bool = False
    """The result was longer than the log keeps."""
    refusal: str = ""
    """The words of the host or the person who refused it."""
    model: str | None = None
    approved_by: str | None = None
    rejected_by: str | None = None
    reconciled_by: str | None = None
    had_read: list[Instruction]
    """The instructions under way that the model had read when it planned the call."""
    waiting: list[Instruction]
    """Those that were stored, and that it had not read."""


class Delivery(BaseModel):
    """The first time that the model read a message."""

    type: Literal["delivery"] = "delivery"
    message: Instruction
    seconds: float
    """From its commit until the model was seen to answer a request that held it."""


class Step(BaseModel):
    """One event in plain words: `who` did `what`."""

    type: Literal["step"] = "step"
    seq: int
    at: datetime
    kind: EventKind
    who: str
    what: str
    text: str = ""
    """The words, input or result that go with it, in full."""
    was: str = ""
    """The words that an edit replaced."""
    trigger_id: str | None = None
    call_id: str | None = None


class Day(BaseModel):
    """The turns that ended on one day."""

    day: date
    turns: int = 0
    cost_usd: float = 0
    turns_without_cost: int = 0


class Summary(BaseModel):
    """The last finding of a report. The log is good if there are no `faults`."""

    type: Literal["summary"] = "summary"
    events: int
    final_states: dict[str, int]
    unfinished: list[Instruction]
    median_seconds: float | None
    """To three significant digits."""
    max_seconds: float | None
    timezone: str
    """That of the `days`."""
    days: list[Day]
    head: str
    faults: list[str]


Finding = Order | Delivery | Step | Summary


class Story(BaseModel):
    """All that the log says about one call."""

    desk: str
    timezone: str
    order: Order
    system_prompt_sha256: str | None
    steps: list[Step]
    """Its conversation until the end of its turn, and later events that name the call."""
    same_reply: list[str]
    """The calls asked for together with this one, whose results it was planned without."""
    reused_at: int | None
    """The seq at which a later call had the same id, as a loop of your own may give it."""
    steps_left_out: int
    """How many more there were than the limit."""
    pruned_through: int
    """If not 0, the conversation may have begun among the deleted events up to this one."""
    head: str
    faults: list[str]
