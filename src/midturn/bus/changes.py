"""Knowing when a log has grown. A wake-up only means "look again"; losing one costs time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import Scope, patiently, resolve
from midturn.bus.blocks import Block
from midturn.bus.listener import Listener
from midturn.stores.base import Store
from midturn.stores.pages import Page

PAGE = 200
POLL_SECONDS = 0.25


class Head:
    """How far one log is known to reach. Hold it before the first read, and nothing is missed."""

    def __init__(self, store: Store, follow: Callable[[], None]) -> None:
        self._store, self._follow = store, follow
        self.value = 0
        self.block: Block | None = None
        """The text that was last written live, beyond the end of the log."""
        self._waiters: set[asyncio.Future[None]] = set()
        self._watchers: set[asyncio.Future[None]] = set()
        self._reads: dict[tuple[str | None, int, int], asyncio.Task[Page]] = {}

    def reach(self, value: int) -> None:
        if value > self.value:
            self.value = value
            self.wake()

    def wake(self) -> None:
        for waiter in self._waiters:
            resolve(waiter, None)
        self.wake_watchers()

    def wake_watchers(self) -> None:
        for watcher in self._watchers:
            resolve(watcher, None)

    async def woken(self, *, by_text: bool = False) -> None:
        self._follow()
        waiters = self._watchers if by_text else self._waiters
        waiters.add(waiter := asyncio.get_running_loop().create_future())
        try:
            await waiter
        finally:
            waiters.discard(waiter)

    async def page(self, desk: str | None, after: int) -> Page:
        """The next events, read since the head last moved. Those at one place share one read."""
        if (key := (desk, after, self.value)) not in self._reads:
            self._reads[key] = asyncio.create_task(self._store.page(desk, after, PAGE))
            self._reads[key].add_done_callback(lambda _: self._reads.pop(key))
        return await asyncio.shield(self._reads[key])


class Changes:
    """Moves the heads that are in use when other processes append. It starts on first need."""

    def __init__(self, store: Store, position: int) -> None:
        self._store, self._position = store, position
        self._heads: WeakValueDictionary[str | None, Head] = WeakValueDictionary()
        self._follower: asyncio.Task[None] | None = None
        self._rung = asyncio.Event()
        self.closed = False
        self.scope = Scope(self._wake_all)
        self.listener = Listener(store.bell, self.scope)
        self.listener.on_connect.append(self._rung.set)
        self.listener.on_ring.append(self._rung.set)

    def head(self, desk: str | None) -> Head:
        """A desk's head counts in seqs. That of all desks, None, counts in positions."""
        key = desk and str.lower(desk)
        return self._heads.get(key) or self._heads.setdefault(key, Head(self._store, self.start))

    def appended(self) -> None:
        """This process has appended. Only the store knows the positions that it gave out."""
        if self._follower and None in self._heads:
            self._rung.set()

    def start(self) -> None:
        """Follow the store from now on. Raises what made one of the bus's tasks fail."""
        self.scope.check()
        if self.closed:
            raise RuntimeError("The EventBus is closed.")
        if not self._follower:
            self.listener.start()
            self._follower = self.scope.start(self._follow())

    async def _follow(self) -> None:
        while True:
            self._rung.clear()
            with suppress(StoreUnavailableError):
                await self._move_heads()
            timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._rung.set)
            await self._rung.wait()
            timer.cancel()

    async def _move_heads(self) -> None:
        start = self._position
        for desk, seq, position in await self._store.changes(start):
            self._position = max(self._position, position)
            if head := self._heads.get(desk):
                head.reach(seq)
        if self._position >= start + 5000:
            self._rung.set()  # the answer may have been cut short
        if head := self._heads.get(None):
            head.reach(self._position)

    async def close(self) -> None:
        self.closed = True
        self._wake_all()
        await self.scope.close()

    def _wake_all(self) -> None:
        for head in self._heads.values():
            head.wake()


class Reader:
    """One subscriber's reads of a desk's log or, with no desk, of all logs."""

    def __init__(self, changes: Changes, desk: str | None) -> None:
        self.head, self._desk = changes.head(desk), desk
        self._read_at: int | None = None
        """Where the head was before the last read, if that reached the end of the log."""

    def is_behind(self, after: int) -> bool:
        moved = self.head.value != self._read_at
        return self._read_at is None or (moved and self.head.value > after)

    async def page(self, after: int) -> Page:
        """The next events. It waits out a store that is down."""
        head_was = self.head.value
        page = await patiently(partial(self.head.page, self._desk, after))
        self._read_at = None if page.full else head_was
        return page
