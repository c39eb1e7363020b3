"""A desk's settings: the defaults, then this process's `MIDTURN_*` variables, then the log."""

import os
import zoneinfo
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt, TypeAdapter

from midturn.base.errors import InvalidInputError
from midturn.base.validation import Keyword, parse
from midturn.values.attachment import DEFAULT_MAX_ATTACHMENT_BYTES
from midturn.values.payloads import DeliveryMode


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}


def _zone(name: str) -> str:
    if zone := _zones().get("_".join(name.lower().split())):
        return zone
    raise ValueError(f"{name!r} is not an IANA time zone, such as 'Asia/Kolkata'")


class Settings(BaseModel):
    """What `SteeringInbox.configure` can set. A `timezone` of None is the runner's own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    skip: Annotated[Literal["all", "effects"], Keyword] = "all"
    delivery: Annotated[DeliveryMode, Keyword] = "all"
    max_waiting: PositiveInt = 100
    max_text_bytes: PositiveInt = 256 * 1024
    max_attachments: PositiveInt = 10
    max_attachment_bytes: PositiveInt = DEFAULT_MAX_ATTACHMENT_BYTES
    approval_timeout: Annotated[float, Field(gt=0, le=86_400)] = 300
    question_timeout: Annotated[float, Field(gt=0, le=86_400)] = 600
    self_approval: bool = True
    debounce: Annotated[float, Field(ge=0, le=60)] = 0
    starved_after: PositiveInt = 5


SETTINGS = TypeAdapter(Settings)

InForce = Callable[..., Settings]
"""Gives a desk's settings from the (name, value) pairs that its log has set."""


def over(defaults: Settings) -> InForce:
    return lru_cache(1024)(lambda *chosen: defaults.model_copy(update=dict(chosen)))


def from_environment() -> Settings:
    """This process's defaults: `MIDTURN_SKIP` for `skip`, and so on."""
    values = {name: os.environ.get(f"MIDTURN_{name.upper()}") for name in Settings.model_fields}
    try:
        return parse(SETTINGS, {name: value for name, value in values.items() if value})
    except InvalidInputError as error:
        raise InvalidInputError(f"A MIDTURN_* variable is wrong. {error}") from None
