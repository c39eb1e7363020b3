"""A trigger: one message with its envelope."""

import hashlib
import json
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
    JsonValue,
    model_validator,
)

from midturn.base.validation import MAX_NESTING, Keyword, Label, Text, too_deep
from midturn.values.attachment import Attachment, check_content
from midturn.values.payloads import DeliveryMode, Mode

MAX_METADATA_BYTES = 16 * 1024

_random = random.Random()
"""Not `os.urandom`, which gives up the GIL. Forks share its state, so ids mix in the process id."""


def _small_json(metadata: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if too_deep(metadata):
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    size = len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode())
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"is {size:,} bytes as JSON, of {MAX_METADATA_BYTES:,} allowed")
    return metadata


def _default_id(fields: dict[str, Any]) -> str:
    # A key always gives the same id, so one index finds both a status and a repeated send.
    # Other ids rise with time, which keeps that index cheap to write.
    if key := fields.get("key"):
        return f"k-{hashlib.sha256(key.encode()).hexdigest()[:20]}"
    return f"m-{time.time_ns() // 1_000_000:011x}{_random.getrandbits(40) ^ os.getpid():010x}"


def _default_mode(fields: dict[str, Any]) -> Mode:
    return "steer" if fields.get("source") == "user" else "follow_up"


class Content(BaseModel):
    """What a sender chooses about a message."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    text: Text = ""
    source: Annotated[Label, AfterValidator(str.lower)] = "user"
    mode: Annotated[Mode, Keyword] = Field(default_factory=_default_mode)
    key: Label | None = None
    attachments: tuple[Annotated[Attachment, AfterValidator(check_content)], ...] = ()
    expires_in: Annotated[timedelta, Field(gt=timedelta(0), le=timedelta(days=3650))] | None = None
    only_into: Label | None = None
    delivery: Annotated[DeliveryMode, Keyword] = "all"
    metadata: Annotated[dict[str, JsonValue], AfterValidator(_small_json)] = Field(
        default_factory=dict
    )

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.attachments and not self.text.strip():
            raise ValueError("text: is empty, and there is no attachment")
        if self.expires_in and self.mode in ("steer", "now"):
            raise ValueError(f"expires_in: a {self.mode} never expires; send a note or a follow_up")
        return self


class Trigger(Content):
    """A message with its envelope. `SteeringInbox.send` builds one; `add` takes one of yours."""

    sender: Label = "user"
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,100}$")] = Field(
        default_factory=_default_id
    )
    created_at: Annotated[
        AwareDatetime,
        Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC)),
    ] = Field(default_factory=partial(datetime.now, UTC))
