"""Small asyncio tools."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from midturn.base.errors import StoreUnavailableError

T = TypeVar("T")
log = logging.getLogger("midturn")


class Scope:
    """Owns tasks. The first failure of one is passed on."""

    def __init__(self, on_failure: Callable[[], None] = lambda: None) -> None:
        self._on_failure = on_failure
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (failure := task.exception()) and not self._failure:
            self._failure = failure
            self._on_failure()

    def check(self) -> None:
        """Raise what a task raised, if one has."""
        if self._failure:
            raise self._failure

    async def finish(self) -> None:
        """Wait for the tasks to end by themselves."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        self.check()

    async def close(self) -> None:
        """Stop the tasks."""
        await stop(*self._tasks)
        self.check()


def resolve(future: asyncio.Future[Any], outcome: object) -> None:
    """Give a future its result or its exception, unless it was cancelled."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


async def awaited(result: T | Awaitable[T]) -> T:
    """The result of a user's function, which may be async."""
    return await result if inspect.isawaitable(result) else result


@asynccontextmanager
async def move_on_after(seconds: float | None) -> AsyncIterator[None]:
    """Leave the block, with no error, once the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            yield


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Finish `work` even if the caller is cancelled, and only then pass the cancellation on."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from (None if task.cancelled() else task.exception())
    return task.result()


async def stop(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel tasks and wait for them to end. If one fails on its way out, that is raised."""
    running = [task for task in tasks if task and task.cancel()]
    for outcome in await asyncio.gather(*running, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


async def race(*jobs: Coroutine[Any, Any, T]) -> T:
    """Return or raise as the first job to end does, once the others have been stopped."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        await stop(*tasks)


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try until the store answers."""
    warned = False
    while True:
        try:
            return await attempt()
        except StoreUnavailableError as error:
            if not warned:
                log.warning("Waiting for the store %s (%s)", error.store, error.cause)
            warned = True
        await asyncio.sleep(0.25)
