"""Turn what people type into the one form that midturn stores, or say what is wrong with it."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    JsonValue,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)

from midturn.base.errors import InvalidInputError

T = TypeVar("T")

MAX_NESTING, MAX_JSON_BYTES = 64, 16 * 1024
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _well_formed(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("holds a lone surrogate, which is not Unicode text") from None
    return text


def _label(text: str) -> str:
    if not text.isprintable() and any(unicodedata.category(c) in ("Cc", "Zl", "Zp") for c in text):
        raise ValueError("must be one line, without control characters")
    return unicodedata.normalize("NFC", text)


def keyword(word: object) -> object:
    return "_".join(word.lower().replace("-", " ").split()) if isinstance(word, str) else word


Text = Annotated[str, AfterValidator(_well_formed)]
Label = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_label),
]
Keyword = BeforeValidator(keyword)
"""Lets "Follow-up" mean `follow_up`."""

TEXT, LABEL = TypeAdapter[str](Text), TypeAdapter[str](Label)


def too_deep(value: object, levels: int = MAX_NESTING) -> bool:
    """JSON parsers have a depth limit, and an event that one cannot read would damage the log."""
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(too_deep(item, levels - 1) for item in inner)


def _within_budget(value: object) -> object:
    """Refuse what is plainly too large before anything walks the whole of it."""
    budget, stack = MAX_JSON_BYTES, [value]
    while stack:
        item = stack.pop()
        budget -= len(item) if isinstance(item, str | dict | list) else 0
        if budget < 0:
            raise ValueError(f"is past the {MAX_JSON_BYTES:,} bytes allowed as JSON")
        if isinstance(item, dict | list):
            stack += [*item, *item.values()] if isinstance(item, dict) else item
    if too_deep(value):
        raise ValueError(f"is nested more than {MAX_NESTING} levels deep")
    return value


def _small(value: dict[str, JsonValue]) -> dict[str, JsonValue]:
    size = len(json.dumps(value, ensure_ascii=False, allow_nan=False).encode())
    if size > MAX_JSON_BYTES:
        raise ValueError(f"is {size:,} bytes as JSON, of {MAX_JSON_BYTES:,} allowed")
    return value


SmallJson = Annotated[dict[str, JsonValue], BeforeValidator(_within_budget), AfterValidator(_small)]


def storable(text: str) -> str:
    """For text that cannot be refused, such as a tool's result: lone surrogates become "?"."""
    return text.encode(errors="replace").decode()


def explain(errors: Iterable[Mapping[str, Any]], name: str = "") -> str:
    """Pydantic's findings on one line, without the input, which may be long or private."""
    found = (
        (".".join(map(str, error["loc"])) or name, error["msg"].removeprefix("Value error, "))
        for error in errors
        if error["type"] != "default_factory_not_called"  # only an echo of another error
    )
    return "; ".join(f"{where}: {what}" if where else what for where, what in found)


def parse(adapter: TypeAdapter[T], value: object, name: str = "") -> T:
    """Validate `value`, or raise `InvalidInputError` with the field and the cause."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(), name)) from None


def same_person(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


def visible(text: str, keep: str = "") -> str:
    """Spell out the characters that could act on a terminal, or reorder the text around them."""
    return _UNSEEN.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)
