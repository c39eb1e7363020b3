"""A thread for blocking jobs. `run_in_executor` takes twice as long to get there and back."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from midturn.base.tasks import resolve

T = TypeVar("T")


class JobThread:
    """Runs jobs in order. A job runs to its end, even if its future is cancelled."""

    def __init__(self, name: str, translate: Callable[[Exception], Exception]) -> None:
        self._translate = translate
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Callable[[Any], None]] | None]
        self._jobs, self._closed = SimpleQueue(), False
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def start(self, job: Callable[[], T], done: Callable[[T | Exception], None]) -> None:
        """Call `done` on the event loop, with what the job returned or raised."""
        if self._closed:
            self._loop.call_soon(done, RuntimeError("The EventBus is closed."))
        else:
            self._jobs.put((job, done))

    def run(self, job: Callable[[], T], *, last: bool = False) -> asyncio.Future[T]:
        self.start(job, partial(resolve, future := self._loop.create_future()))
        if last:
            self._closed = True
            self._jobs.put(None)
        return future

    def _work(self) -> None:
        for job, done in iter(self._jobs.get, None):
            try:
                outcome = job()
            except Exception as error:
                outcome = self._translate(error)
            self._loop.call_soon_threadsafe(done, outcome)
