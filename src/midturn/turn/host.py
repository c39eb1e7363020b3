"""The functions that a host gives to a desk's runner."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec

from midturn.base.tasks import awaited
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall

P = ParamSpec("P")

Transcriber = Callable[[Attachment], Awaitable[str]]
Reconciler = Callable[[ToolCall], Awaitable[str | None]]
ContextSource = Callable[[], str | Awaitable[str | None] | None]

_desk = ContextVar[str]("desk")


@dataclass(frozen=True)
class Host:
    transcribe: Transcriber | None = None
    reconcile: Reconciler | None = None
    context: ContextSource | None = None
    system_prompt_sha256: str | None = None


def current_desk() -> str:
    """The name of the desk that called this function of yours.

    It works in `on_message`, `approve`, `context`, `reconcile` and `transcribe`, which a `Worker`
    shares between its desks.
    """
    try:
        return _desk.get()
    except LookupError:
        raise RuntimeError("current_desk() works only in a function that a desk calls.") from None


async def call(
    desk: str, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
) -> Any:
    """Call one of the host's functions, which may be async, for a desk."""
    token = _desk.set(desk)
    try:
        return await awaited(function(*args, **kwargs))
    finally:
        _desk.reset(token)
