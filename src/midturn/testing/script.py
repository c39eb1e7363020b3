"""What a scripted model is sent, and the steps that its replies are made of."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Say:
    """Write `text` over `seconds`, a few characters at a time. A list gives the pieces itself."""

    text: str | Sequence[str]
    seconds: float = 0


@dataclass(frozen=True)
class Thinking:
    """Write a thinking block over `seconds`."""

    text: str
    seconds: float = 0


@dataclass(frozen=True)
class Call:
    """Call the tool `name`, taking `seconds` to write its `input`."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0


@dataclass(frozen=True)
class Think:
    """Write nothing for `seconds`."""

    seconds: float


@dataclass(frozen=True)
class Stop:
    """End the reply with this stop `reason`, such as "max_tokens" or "refusal"."""

    reason: str


@dataclass(frozen=True)
class Drop:
    """Lose the connection at this point of the reply."""


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error in place of a reply.

    Args:
        status: The HTTP status.
        message: The error's text.
        type: The error's type. The default is the one that the API gives with that status.
        headers: Headers of the response, such as `retry-after`.
    """

    status: int = 500
    message: str = "scripted failure"
    type: str | None = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Usage:
    """Report this many tokens for the request, to reach a budget or a compaction."""

    input_tokens: int = 10
    output_tokens: int = 5


Wait = asyncio.Event | Callable[[], Awaitable[object]]
"""An event to wait for, or an async function to await, such as `inbox.arrival`."""
Step = str | Say | Thinking | Call | Think | Wait | Stop | Drop | Usage
"""Part of a reply. A string is said at once."""
Reply = Step | Sequence[Step] | Fail


@dataclass(frozen=True)
class Request:
    """One request to the model.

    Attributes:
        index: Its place among the requests, from 0.
        at: When it came, by `time.monotonic()`.
        body: Its JSON.
        pieces: The text, thinking and tool input that have been written in reply so far.
    """

    index: int
    at: float
    body: dict[str, Any] = field(repr=False)
    pieces: list[str] = field(default_factory=list, repr=False)

    @property
    def written(self) -> int:
        """How many characters of the reply were written. It stops growing if the CLI hangs up."""
        return sum(map(len, self.pieces))

    @cached_property
    def text(self) -> str:
        """Every string in the conversation, in order, one to a line."""
        return "\n".join(_strings(self.body["messages"]))

    @property
    def system(self) -> str:
        return "\n".join(_strings(self.body.get("system")))


Script = Sequence[Reply] | Callable[[Request], Reply | Awaitable[Reply]]


def _strings(node: object) -> Iterator[str]:
    match node:
        case str():
            yield node
        case {"type": "tool_use", "name": name, "input": arguments}:
            yield f"{name} {json.dumps(arguments)}"
        case dict():
            for value in node.values():
                yield from _strings(value)
        case list():
            for value in node:
                yield from _strings(value)
