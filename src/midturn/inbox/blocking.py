"""Using desks from blocking code, such as a Flask view or a thread."""

import os
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from typing import ParamSpec, Self, TypeVar

from anyio.from_thread import start_blocking_portal

from midturn.bus.bus import EventBus
from midturn.inbox.inbox import SteeringInbox

P = ParamSpec("P")
T = TypeVar("T")


class BlockingBus:
    """An `EventBus` on a thread of its own. Open it once in a process, after any fork.

    `location` is a SQLite file or a `postgresql://` URL. Any number of threads may share it, and
    their sends share commits:

        with BlockingBus("desks.db") as desks:
            receipt = desks.call(desks.inbox("equities").send, "make it 50", sender="asha")
    """

    def __init__(self, location: str | os.PathLike[str] = "midturn.db") -> None:
        self.bus = EventBus(location)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(self._portal.wrap_async_context_manager(self.bus))
            self._stack, self._pid = stack.pop_all(), os.getpid()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def inbox(self, name: str) -> SteeringInbox:
        """The inbox of the desk `name`. Pass its methods to `call`."""
        return SteeringInbox(self.bus, name)

    def call(self, method: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an async `method` of an inbox or of `bus`, with `args` and `kwargs`, and wait."""
        if os.getpid() != self._pid:
            raise RuntimeError(
                "This BlockingBus was opened before a fork. Open one in each worker."
            )
        return self._portal.call(partial(method, *args, **kwargs))
