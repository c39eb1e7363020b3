"""Who is calling, and what they may do on each desk."""

import hmac
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, get_args

from fastapi import Request
from pydantic import TypeAdapter

from midturn.base.names import desk_key
from midturn.base.validation import LABEL, Keyword, Label, parse

Right = Literal["read", "send", "stop", "approve", "control"]
RIGHTS: tuple[Right, ...] = get_args(Right)

_DESKS = TypeAdapter(dict[Label, frozenset[Annotated[Right, Keyword]]])
_ALL = frozenset(RIGHTS)
_IN_CONTROL: frozenset[Right] = frozenset(("stop", "approve"))


@dataclass(frozen=True)
class Caller:
    """Who is calling, and what they may do.

    Args:
        name: The sender in the log.
        desks: Rights by desk name, or by a glob such as "fx-*". One entry decides for a desk: its
            exact name, or else the longest glob that matches. Only "*" reaches the floor's routes.
        source: Declares a feed. All that it sends has this source, and is a follow-up by default.

    Raises:
        InvalidInputError: A right is misspelled, or a name is not one line of text.
    """

    name: str
    desks: Mapping[str, Collection[Right]]
    source: str | None = None

    def __post_init__(self) -> None:
        desks = {
            desk: rights | _IN_CONTROL if "control" in rights else rights
            for desk, rights in parse(_DESKS, self.desks, "desks").items()
        }
        object.__setattr__(self, "desks", desks)
        object.__setattr__(self, "name", parse(LABEL, self.name, "name"))
        if self.source is not None:
            object.__setattr__(self, "source", parse(LABEL, self.source, "source").lower())

    @property
    def is_feed(self) -> bool:
        return self.source not in (None, "user")

    def rights(self, desk: str) -> list[Right]:
        """All that they may do on `desk`, or with "*" on the floor."""
        held = self._held(desk)
        return [right for right in RIGHTS if right in held]

    def may(self, right: Right, desk: str) -> bool:
        """Whether they have `right` on `desk`, or with "*" on the floor."""
        return right in self._held(desk)

    def may_anywhere(self, right: Right) -> bool:
        """Whether they have `right` on some desk."""
        return any(right in rights for rights in self.desks.values())

    def _held(self, desk: str) -> Collection[Right]:
        """Names that differ by case can be two people's, so an entry grants only as it is spelled.

        They can also be one desk of format 1, so it restricts in any case.
        """
        if desk == "*":
            return self.desks.get("*", ())
        as_spelled, in_any_case = self._tables
        return as_spelled.rights(desk) & in_any_case.rights(desk_key(desk))

    @cached_property
    def _tables(self) -> tuple["_Table", "_Table"]:
        entries = self.desks.items()
        return _Table(entries), _Table((desk_key(desk), rights) for desk, rights in entries)


class _Table:
    """Finds the entry that decides for a desk. Entries that tie give what all of them give."""

    def __init__(self, entries: Iterable[tuple[str, Collection[Right]]]) -> None:
        self._entries: dict[str, frozenset[Right]] = {}
        for desk, rights in entries:
            self._entries[desk] = self._entries.get(desk, _ALL).intersection(rights)
        globs = (desk for desk in self._entries if {"*", "?", "["} & set(desk))
        self._globs = sorted(globs, key=len, reverse=True)

    def rights(self, desk: str) -> frozenset[Right]:
        if desk in self._entries:
            return self._entries[desk]
        held, longest = _ALL, 0
        for glob in self._globs:
            if len(glob) >= longest and fnmatchcase(desk, glob):
                held, longest = held & self._entries[glob], len(glob)
        return held if longest else frozenset()


Authorize = Callable[[Request], Caller | Awaitable[Caller | None] | None]


def bearer(token: str) -> Authorize:
    """Whoever holds `token` is "operator", and may do anything."""
    operator, secret = Caller("operator", {"*": RIGHTS}), token.encode()

    def authorize(request: Request) -> Caller | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), secret)
        return operator if matches and scheme.lower() == "bearer" else None

    return authorize
