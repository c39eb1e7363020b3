"""Drain on SIGTERM, in a program that does not handle that signal itself."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

CancelTask = Callable[[], object]


class _Handler:
    """A process has one handler for a signal, so all the blocks that drain share this one."""

    def __init__(self) -> None:
        self.drains: list[CancelTask] = []
        self.fired = False

    def __call__(self, *_: object) -> None:
        self.fired = True
        for drain in self.drains:
            drain()


_covered = ContextVar("covered", default=False)


def _handler() -> _Handler | None:
    """None if the program has one of its own."""
    found = signal.getsignal(signal.SIGTERM)
    return _Handler() if found is signal.SIG_DFL else found if isinstance(found, _Handler) else None


@contextmanager
def draining_on_sigterm(when_safe: Callable[[CancelTask], object] | None = None) -> Iterator[None]:
    """Turn SIGTERM into cancellation, which `when_safe` may put off.

    When the last such block has drained, the process exits with 0. A drain that fails raises.
    """
    task, handler = asyncio.current_task(), _handler()
    on_main = threading.current_thread() is threading.main_thread()
    if not task or not handler or _covered.get() or not on_main:
        yield
        return
    cancel = partial(when_safe, task.cancel) if when_safe else task.cancel
    handler.drains.append(drain := partial(task.get_loop().call_soon_threadsafe, cancel))
    signal.signal(signal.SIGTERM, handler)
    _covered.set(True)
    if handler.fired:
        task.cancel()
    try:
        yield
    except asyncio.CancelledError as cancelled:
        if not handler.fired:
            raise
        if cancelled.__cause__:  # see `uninterrupted`
            raise cancelled.__cause__ from None
        if handler.drains != [drain]:
            raise
    finally:
        _covered.set(False)
        handler.drains.remove(drain)
        if not handler.drains and signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if handler and handler.fired and not handler.drains:
        raise SystemExit(0)
