"""Knowing when a log has grown. A wake-up only means "look again"; losing one costs time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import Scope, log
from midturn.stores.base import Store
from midturn.values.events import AnyEvent

PAGE = 200
POLL_SECONDS = 0.25


class Head:
    """How far one log is known to reach. Hold it before the first read, and nothing is missed."""

    def __init__(self, store: Store, desk: str | None, watch: Callable[[], None]) -> None:
        self._store, self._desk, self._watch = store, desk, watch
        self.value = 0
        self._waiters: set[asyncio.Future[None]] = set()
        self._reads: dict[int, asyncio.Task[list[AnyEvent]]] = {}

    def reach(self, value: int) -> None:
        if value > self.value:
            self.value = value
            self.wake()

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def woken(self) -> None:
        self._watch()
        self._waiters.add(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        finally:
            self._waiters.discard(waiter)

    async def page(self, after: int) -> list[AnyEvent]:
        """The next events. Subscribers who wait at one place share one read."""
        if after not in self._reads:
            self._reads[after] = asyncio.create_task(self._store.events(self._desk, after, PAGE))
            self._reads[after].add_done_callback(lambda _: self._reads.pop(after))
        return await asyncio.shield(self._reads[after])


class Changes:
    """Moves the heads that are in use when other processes append. It starts on first need."""

    def __init__(self, store: Store, position: int) -> None:
        self._store, self._position = store, position
        self._heads: WeakValueDictionary[str | None, Head] = WeakValueDictionary()
        self._tasks: list[asyncio.Task[None]] = []
        self._rung = asyncio.Event()
        self._closed = False
        self.scope = Scope(self._wake_all)

    def head(self, desk: str | None) -> Head:
        """A desk's head counts in seqs. That of all desks, None, counts in positions."""
        return self._heads.get(desk) or self._heads.setdefault(
            desk, Head(self._store, desk, self._watch)
        )

    def appended(self) -> None:
        """This process has appended. Only the store knows the positions that it gave out."""
        if self._tasks and None in self._heads:
            self._rung.set()

    def _watch(self) -> None:
        self.scope.check()
        if self._closed:
            raise RuntimeError("The EventBus is closed.")
        if not self._tasks:
            self._tasks = [self.scope.start(job) for job in (self._listen(), self._follow())]

    async def _listen(self) -> None:
        try:
            await self._store.listen(self._rung.set)
        except OSError as error:
            log.warning("Other processes' events will be noticed only by polling: %s", error)

    async def _follow(self) -> None:
        while True:
            self._rung.clear()
            with suppress(StoreUnavailableError):
                for desk, seq, position in await self._store.changes(self._position):
                    if position >= self._position + 5000:
                        self._rung.set()  # the answer may have been cut short
                    self._position = max(self._position, position)
                    if head := self._heads.get(desk):
                        head.reach(seq)
            if head := self._heads.get(None):
                head.reach(self._position)
            head = None
            timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._rung.set)
            await self._rung.wait()
            timer.cancel()

    async def close(self) -> None:
        self._closed = True
        self._wake_all()
        await self.scope.close()

    def _wake_all(self) -> None:
        for head in self._heads.values():
            head.wake()
