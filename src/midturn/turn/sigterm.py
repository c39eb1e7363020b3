"""Drain on SIGTERM, in a program that does not handle that signal itself."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_covered = ContextVar("covered", default=False)
_tasks: set[asyncio.Task[object]] = set()
_terminated = False


def _terminate(*_: object) -> None:
    global _terminated
    _terminated = True
    for task in _tasks:
        task.get_loop().call_soon_threadsafe(task.cancel)


@contextmanager
def draining_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into cancellation. When the last such block has drained, exit with 0."""
    global _terminated
    task = asyncio.current_task()
    ours = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _terminate)
    if (
        not task
        or not ours
        or _covered.get()
        or threading.current_thread() != threading.main_thread()
    ):
        yield
        return
    signal.signal(signal.SIGTERM, _terminate)
    _tasks.add(task)
    _covered.set(True)
    try:
        if _terminated:
            task.cancel()
        yield
    finally:
        _covered.set(False)
        _tasks.discard(task)
        if not _tasks:
            if signal.getsignal(signal.SIGTERM) == _terminate:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if _terminated:
                _terminated = False
                raise SystemExit(0)
