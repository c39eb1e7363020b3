"""A desk's name, and the key under which it is stored.

A desk keeps its first spelling, and the store refuses one that differs only by case. So the chat
ids "Ab3" and "aB3" never share a desk, and a "stop" for "equities" never starts a second one
beside "Equities".
"""

import unicodedata

from midturn.base.errors import InvalidInputError
from midturn.base.validation import LABEL, parse

FLOOR = "*"
"""The name of the log that belongs to all desks. No desk can have it."""


def desk_name(name: str) -> str:
    """A name as it was typed, without the spaces around it, or the reason that it is none."""
    clean = parse(LABEL, name, "desk")
    kinds = [unicodedata.category(c)[0] for c in clean if c not in "._-+:@"]
    if clean[0] in ".:@" or not kinds or kinds[0] == "M" or not set(kinds) <= set("LMN"):
        raise InvalidInputError(
            f"desk: {name!r} must have a letter or digit, hold only those and . _ - + : @, "
            "and not start with . : or @"
        )
    return clean


def desk_key(name: str) -> str:
    """What all spellings of a name have in common."""
    return name.lower()
