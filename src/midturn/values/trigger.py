"""A trigger: one message with its envelope."""

import hashlib
import os
import random
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    model_validator,
)

from midturn.base.validation import Keyword, Label, SmallJson, Text
from midturn.values.attachment import Attachment
from midturn.values.payloads import DeliveryMode, Mode

Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]

_random = random.Random()
"""Not `os.urandom`, which gives up the GIL. Forks share its state, so ids mix in the process id."""


def id_for_key(*scope: str) -> str:
    """A sender's key always gives the same id, so one index finds a status and a repeated send."""
    digest = hashlib.sha256("\n".join(scope).encode()).hexdigest()
    return f"k-{digest[:20]}"


def _default_id(fields: dict[str, Any]) -> str:
    if key := fields.get("key"):
        return id_for_key(fields.get("sender", ""), key)
    # Other ids rise with time, which keeps that index cheap to write.
    return f"m-{time.time_ns() // 1_000_000:011x}{_random.getrandbits(40) ^ os.getpid():010x}"


class Content(BaseModel):
    """What a sender chooses about a message."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: Text = ""
    source: Annotated[Label, AfterValidator(str.lower)] = "user"
    mode: Annotated[Mode, Keyword] = "steer"
    key: Label | None = None
    attachments: tuple[Attachment, ...] = ()
    expires_in: Annotated[timedelta, Field(gt=timedelta(0), le=timedelta(days=3650))] | None = None
    only_into: Label | None = None
    delivery: Annotated[DeliveryMode, Keyword] = "all"
    metadata: SmallJson = Field(default_factory=dict)
    not_before: Moment | None = None
    replaces: Label | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.attachments and not self.text.strip():
            raise ValueError("text: is empty, and there is no attachment")
        if self.source != "user" and "mode" not in self.model_fields_set:
            raise ValueError(
                f'mode: is needed with the source {self.source!r}. Give "steer" for what a person '
                'says, and "note" or "follow_up" for a feed'
            )
        return self


class Trigger(Content):
    """A message with its envelope. `SteeringInbox.send` builds one; `add` takes one of yours."""

    sender: Label = "user"
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,100}$")] = Field(
        default_factory=_default_id
    )
    created_at: Moment = Field(default_factory=partial(datetime.now, UTC))
