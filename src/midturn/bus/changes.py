"""Knowing when a log has grown. A wake-up only means "look again"; losing one costs time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from midturn.base.errors import StoreUnavailableError
from midturn.base.names import desk_key
from midturn.base.tasks import Scope, resolve
from midturn.bus.blocks import Block
from midturn.bus.listener import Listener
from midturn.stores.base import Store
from midturn.stores.pages import Page
from midturn.stores.tail import Tail

PAGE = 200
POLL_SECONDS = 0.25


class Head:
    """How far one log is known to reach. Hold it before the first read, and nothing is missed."""

    def __init__(self, store: Store, follow: Callable[[], None]) -> None:
        self._store, self._follow = store, follow
        self.value, self.hash = 0, ""
        self.doubts = 0
        """How often the log may have been rewritten. Each time, readers check what they have."""
        self.block: Block | None = None
        """The text that was last written live, beyond the end of the log."""
        self._waiters: set[asyncio.Future[None]] = set()
        self._watchers: set[asyncio.Future[None]] = set()
        self._reads: dict[tuple[str | None, int, int, int], asyncio.Task[Page]] = {}

    def reach(self, value: int, hash_: str = "") -> None:
        if value > self.value:
            self.value, self.hash = value, hash_
            self.wake()

    def doubt(self) -> None:
        self.value, self.doubts = 0, self.doubts + 1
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
        if (key := (desk, after, self.value, self.doubts)) not in self._reads:
            self._reads[key] = asyncio.create_task(self._store.page(desk, after, PAGE))
            self._reads[key].add_done_callback(lambda _: self._reads.pop(key))
        return await asyncio.shield(self._reads[key])


class Changes:
    """Moves the heads that are in use when other processes append. It starts on first need."""

    def __init__(self, store: Store, tail: Tail) -> None:
        self._store, self._tail = store, tail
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
        key = desk and desk_key(desk)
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
        growth = await self._tail.advance()
        if growth.rewritten:
            for doubted in self._heads.values():
                doubted.doubt()
        behind = []
        for desk, seq in growth.heads.items():
            if head := self._heads.get(desk):
                if seq <= head.value and growth.hashes[desk] != head.hash:
                    behind.append((desk, head))
                head.reach(seq, growth.hashes[desk])
        if head := self._heads.get(None):
            head.reach(self._tail.position)
        if growth.more:
            self._rung.set()
        # Either this process has appended since that look, or a failover has lost what it appended.
        for desk, head in behind:
            if not await self._tail.has(desk, head.value, head.hash):
                head.doubt()

    async def close(self) -> None:
        self.closed = True
        self._wake_all()
        await self.scope.close()

    def _wake_all(self) -> None:
        for head in self._heads.values():
            head.wake()
