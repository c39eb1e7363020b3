"""Who is calling, and what they may do on each desk."""

import hmac
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal, get_args

from fastapi import Request
from pydantic import TypeAdapter

from midturn.base.names import desk_key
from midturn.base.validation import LABEL, Keyword, parse

Right = Literal["read", "send", "stop", "approve", "control"]
RIGHTS: tuple[Right, ...] = get_args(Right)

_RIGHTS = TypeAdapter(frozenset[Annotated[Right, Keyword]])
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
        desks = {}
        for desk, given in self.desks.items():
            rights = parse(_RIGHTS, given, f"desks[{desk!r}]")
            covered = _IN_CONTROL if "control" in rights else frozenset()
            desks[parse(LABEL, desk, "desks")] = rights | covered
        object.__setattr__(self, "desks", desks)
        object.__setattr__(self, "name", parse(LABEL, self.name, "name"))
        if self.source is not None:
            object.__setattr__(self, "source", parse(LABEL, self.source, "source").lower())

    @property
    def is_feed(self) -> bool:
        return self.source not in (None, "user")

    def rights(self, desk: str) -> list[Right]:
        """All that they may do on `desk`, or with "*" on the floor."""
        return [right for right in RIGHTS if self.may(right, desk)]

    def may(self, right: Right, desk: str) -> bool:
        """Whether they have `right` on `desk`, or with "*" on the floor.

        Names that differ by case can be two people's, so an entry grants only as it is spelled.
        They can also be one older desk, so it restricts in any case.
        """
        if desk == "*":
            return right in self.desks.get("*", ())
        return self._grants(right, desk, str) and self._grants(right, desk, desk_key)

    def may_anywhere(self, right: Right) -> bool:
        """Whether they have `right` on some desk."""
        return any(right in rights for rights in self.desks.values())

    def _grants(self, right: Right, desk: str, spell: Callable[[str], str]) -> bool:
        desk = spell(desk)
        entries = [entry for entry in self.desks if spell(entry) == desk] or _longest(
            entry for entry in self.desks if _is_glob(entry) and fnmatchcase(desk, spell(entry))
        )
        return bool(entries) and all(right in self.desks[entry] for entry in entries)


def _is_glob(entry: str) -> bool:
    return "*" in entry or "?" in entry or "[" in entry


def _longest(globs: Iterable[str]) -> list[str]:
    matching = list(globs)
    length = max(map(len, matching), default=0)
    return [glob for glob in matching if len(glob) == length]


Authorize = Callable[[Request], Caller | Awaitable[Caller | None] | None]


def bearer(token: str) -> Authorize:
    """Whoever holds `token` is "operator", and may do anything."""
    operator, secret = Caller("operator", {"*": RIGHTS}), token.encode()

    def authorize(request: Request) -> Caller | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), secret)
        return operator if matches and scheme.lower() == "bearer" else None

    return authorize
