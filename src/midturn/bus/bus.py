"""The event bus: an open store, and the ways to read its logs."""

import os
from collections.abc import AsyncGenerator
from functools import partial
from typing import Self

from midturn.base.tasks import patiently, uninterrupted
from midturn.base.validation import LABEL, desk_name, parse
from midturn.bus.changes import PAGE
from midturn.bus.logs import Logs, opened
from midturn.stores.cursors import CursorTable
from midturn.stores.locate import store_for
from midturn.values.events import AnyEvent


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
        self._logs: Logs | None = None

    async def __aenter__(self) -> Self:
        self._opening = opened(store_for(self._location), create=self._create)
        self._logs = await self._opening.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await uninterrupted(self._opening.__aexit__(None, None, None))
        finally:
            self._logs = None

    async def desks(self) -> list[str]:
        """The names of all desks that have a log."""
        return await logs_of(self).store.desks()

    async def history(self, desk: str, after: int = 0) -> list[AnyEvent]:
        """A desk's events so far. For a long log, `replay` keeps memory flat."""
        return [event async for event in self.replay(desk, after)]

    async def replay(
        self, desk: str | None = None, after: int = 0
    ) -> AsyncGenerator[AnyEvent, None]:
        """Yield the events so far, as `subscribe` does, and then end."""
        desk = None if desk is None else desk_name(desk)
        while page := await logs_of(self).store.events(desk, after, PAGE):
            for event in page:
                yield event
            after = page[-1].position if desk is None else page[-1].seq

    async def subscribe(
        self, desk: str | None = None, after: int = 0, *, name: str | None = None
    ) -> AsyncGenerator[AnyEvent, None]:
        """Yield every event after `after`, in order, for ever. It waits out a store that is down.

        `after` is a `seq` for one desk, and a `position` for all desks. A subscriber reads the log
        at its own pace, so it can neither lose an event nor slow a desk.

        With a `name` the store remembers its place, and `after` counts only the first time. An
        event is done once the next is asked for; a restart may repeat up to 200 that were.
        """
        desk = None if desk is None else desk_name(desk)
        store, head = logs_of(self).store, logs_of(self).changes.head(desk)
        if name is not None:
            name = parse(LABEL, name, "name")
            done = await patiently(partial(CursorTable(store).cursor, name, desk or ""))
            after = after if done is None else done
        page = await patiently(partial(store.events, desk, after, PAGE))
        while True:
            for event in page:
                yield event
                after = event.position if desk is None else event.seq
            if name and page:
                await patiently(partial(CursorTable(store).move_cursor, name, desk or "", after))
            while len(page) < PAGE and head.value <= after:
                await head.woken()
            page = await patiently(partial(head.page, after))


def logs_of(bus: EventBus) -> Logs:
    """The inside of an open bus, for the rest of midturn."""
    if not bus._logs:
        raise RuntimeError("The EventBus is not open. Use `async with EventBus(...) as bus`.")
    return bus._logs
