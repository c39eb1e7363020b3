"""What a scripted model is sent, and the steps that its replies are made of."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Call:
    """Call a tool."""

    name: str
    input: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Think:
    """Take this long before the next step."""

    seconds: float


@dataclass(frozen=True)
class Fail:
    """Answer with an HTTP error in place of a reply."""

    status: int = 500
    message: str = "scripted failure"


@dataclass(frozen=True)
class Usage:
    """Report this many tokens for the request, to reach a budget or a compaction."""

    input_tokens: int


Step = str | Call | Think | Usage | asyncio.Event
"""Text to say, a call, a delay, or an event to wait for. Each is streamed as it is reached."""
Reply = Step | Sequence[Step] | Fail


@dataclass(frozen=True)
class Request:
    """One request to the model. `at` is by `time.monotonic()`."""

    index: int
    at: float
    body: dict[str, Any] = field(repr=False)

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
