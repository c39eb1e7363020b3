"""Turn what people type into the one form that midturn stores, or say what is wrong with it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    StringConstraints,
    TypeAdapter,
    ValidationError,
)

from midturn.base.errors import InvalidInputError

T = TypeVar("T")

MAX_NESTING = 64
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


def desk_name(name: str) -> str:
    """The stored form of a name. A "stop" for "Equities " must not go to a second desk."""
    clean = parse(LABEL, name, "desk").lower()
    kinds = [unicodedata.category(c)[0] if c not in "._-:@" else "-" for c in clean]
    if kinds[0] not in "LN" or not set(kinds) <= set("LMN-"):
        raise InvalidInputError(
            f"desk: {name!r} must start with a letter or digit, and hold only those and . _ - : @"
        )
    return clean


def visible(text: str, keep: str = "") -> str:
    """Spell out the characters that could act on a terminal, or reorder the text around them."""
    return _UNSEEN.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)
