"""The event bus: an open store, and the ways to read its logs."""

import hmac
import os
from collections import OrderedDict
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

from midturn import settings
from midturn.bus.changes import PAGE, Changes
from midturn.bus.committer import Committer
from midturn.bus.journal import Journal
from midturn.bus.leases import Leases
from midturn.events import Event
from midturn.rules.frame import MARKER_LENGTH
from midturn.stores import store_for
from midturn.stores.base import Store
from midturn.tasks import patiently, uninterrupted
from midturn.validation import LABEL, desk_name, parse

WARM_DESKS = 256


class EventBus:
    """The logs of all desks in one store. Open it with `async with`, and use it on that loop.

    `location` is a SQLite file or a `postgresql://` URL. With `create=False` a store that does not
    exist is an error.

    Raises:
        StoreFormatError: The store is another program's, or a newer midturn's.
        StoreUnavailableError: It cannot be reached.
    """

    def __init__(
        self, location: str | os.PathLike[str] = "midturn.db", *, create: bool = True
    ) -> None:
        self._location, self._create = location, create
        self._committer: Committer | None = None

    async def __aenter__(self) -> Self:
        defaults, store = settings.from_environment(), store_for(self._location)
        self._journals: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._warm: OrderedDict[str, Journal] = OrderedDict()
        self.runners: set[Callable[[], Awaitable[None]]] = set()
        """How to release each desk that this process owns."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(store.close)
            await store.open(create=self._create)
            self._secret = await store.secret()
            self.changes = Changes(store, await store.position())
            self.leases = Leases(store)
            self._committer = Committer(store, self.changes, defaults)
            for close in (self.changes.close, self.leases.close, self._committer.close):
                stack.push_async_callback(close)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        for release in self.runners:
            self._stack.push_async_callback(release)
        try:
            await uninterrupted(self._stack.aclose())
        finally:
            self._committer = None

    async def desks(self) -> list[str]:
        """The names of all desks that have a log."""
        return await self.store.desks()

    async def history(self, desk: str, after: int = 0) -> list[Event]:
        """A desk's events so far. For a long log, `replay` keeps memory flat."""
        return [event async for event in self.replay(desk, after)]

    async def replay(self, desk: str | None = None, after: int = 0) -> AsyncGenerator[Event, None]:
        """Yield the events so far, as `subscribe` does, and then end."""
        desk = None if desk is None else desk_name(desk)
        while page := await self.store.events(desk, after, PAGE):
            for event in page:
                yield event
            after = page[-1].position if desk is None else page[-1].seq

    async def subscribe(
        self, desk: str | None = None, after: int = 0, *, name: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """Yield every event after `after`, in order, for ever. It waits out a store that is down.

        `after` is a `seq` for one desk, and a `position` for all desks. A subscriber reads the log
        at its own pace, so it can neither lose an event nor slow a desk.

        With a `name` the store remembers its place, and `after` counts only the first time. An
        event is done once the next is asked for; a restart may repeat up to 200 that were.
        """
        desk = None if desk is None else desk_name(desk)
        store, head = self.store, self.changes.head(desk)
        if name is not None:
            name = parse(LABEL, name, "name")
            done = await patiently(partial(store.cursor, name, desk or ""))
            after = after if done is None else done
        page = await patiently(partial(store.events, desk, after, PAGE))
        while True:
            for event in page:
                yield event
                after = event.position if desk is None else event.seq
            if name and page:
                await patiently(partial(store.move_cursor, name, desk or "", after))
            while len(page) < PAGE and head.value <= after:
                await head.woken()
            page = await patiently(partial(head.page, after))

    # For the rest of midturn

    @property
    def committer(self) -> Committer:
        if not self._committer:
            raise RuntimeError("The EventBus is not open. Use `async with EventBus(...) as bus`.")
        return self._committer

    @property
    def store(self) -> Store:
        return self.committer.store

    def journal(self, desk: str) -> Journal:
        """The one journal for a desk. Those used last stay loaded."""
        committer = self.committer
        if journal := self._warm.get(desk):
            self._warm.move_to_end(desk)
            return journal
        journal = self._journals.get(desk) or Journal(desk, committer)
        self._journals[desk] = self._warm[desk] = journal
        if len(self._warm) > WARM_DESKS:
            self._warm.popitem(last=False)
        return journal

    def marker(self, desk: str) -> str:
        """The same in every process, and not to be guessed from the desk's name."""
        return hmac.digest(self._secret.encode(), desk.encode(), "sha256").hex()[:MARKER_LENGTH]
