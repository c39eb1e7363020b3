"""The event bus: an open store, and the ways to read its logs."""

import os
from collections.abc import AsyncGenerator
from functools import partial
from typing import Annotated, Self

from pydantic import Field, TypeAdapter

from midturn.base.names import desk_name
from midturn.base.tasks import patiently, uninterrupted
from midturn.base.validation import LABEL, parse
from midturn.bus.blocks import Bookmark
from midturn.bus.changes import PAGE
from midturn.bus.logs import Logs, opened
from midturn.bus.reader import Reader
from midturn.stores.cursors import CursorTable
from midturn.stores.locate import store_for
from midturn.values.events import AnyEvent, Delta

_SEQ = TypeAdapter[int | None](Annotated[int, Field(ge=0, lt=2**63)] | None)
_LIMIT = TypeAdapter[int](Annotated[int, Field(ge=1, le=1000)])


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
        """A desk's events after the seq `after`. For a long log, `replay` keeps memory flat."""
        return [event async for event in self.replay(desk, after)]

    async def page(self, desk: str, before: int | None = None, limit: int = 100) -> list[AnyEvent]:
        """A desk's latest events, newest first. For older ones, pass the last `seq` as `before`.

        Args:
            desk: The desk's name.
            before: Only events with a lower `seq` are given.
            limit: The most events to give, up to 1,000. A page also ends once it has 256 kB, so
                only an empty one means that no older events are left.
        """
        before, limit = parse(_SEQ, before, "before"), parse(_LIMIT, limit, "limit")
        return await logs_of(self).store.events_before(desk_name(desk), before, limit)

    async def replay(
        self, desk: str | None = None, after: int = 0
    ) -> AsyncGenerator[AnyEvent, None]:
        """Yield the events so far, and then end. `desk` and `after` are those of `subscribe`."""
        desk = None if desk is None else desk_name(desk)
        while page := await logs_of(self).store.page(desk, after, PAGE):
            for event in page:
                after = event.position if desk is None else event.seq
                yield event

    async def subscribe(
        self, desk: str | None = None, after: int = 0, *, name: str | None = None
    ) -> AsyncGenerator[AnyEvent, None]:
        """Yield every event, in order, for ever. It waits out a store that is down.

        A subscriber reads the log at its own pace, a page of about 256 kB at a time, so it can
        neither lose an event nor slow a desk. If a failover loses events that it has had, it gets
        those that take their place, with the same numbers.

        Args:
            desk: The desk's name, or None for all desks.
            after: Where to start: a `seq` for one desk, and a `position` for all desks.
            name: The store remembers this subscriber's place under it, and `after` counts only the
                first time. An event is done once the next is asked for; a restart may repeat up
                to 200 that were. `prune` spares the events that are not done.
        """
        desk = None if desk is None else desk_name(desk)
        cursors = CursorTable(logs_of(self).store)
        if name is not None:
            name = parse(LABEL, name, "name")
            after = await patiently(partial(cursors.open, name, desk, after))
        reader = Reader(logs_of(self).changes, desk, after)
        while True:
            while not reader.is_behind:
                await reader.head.woken()
            for event in await reader.read():
                yield event
            if name and reader.after != after:
                await patiently(partial(cursors.move, name, desk, after := reader.after))

    async def watch(self, desk: str, after: int = 0) -> AsyncGenerator[AnyEvent | Delta, None]:
        """Yield a desk's events as `subscribe` does, and between them the text as it is written.

        The deltas of a block start at offset 0 and follow on with no gap or repeat, also for a
        watcher that joins in the middle. One that falls behind gets fewer and longer deltas. They
        may stop short, or not come at all: the block's `said` event has the whole text, and no
        delta of that block follows it.

        Args:
            desk: The desk's name.
            after: The `seq` after which to start.
        """
        desk = desk_name(desk)
        reader, place = Reader(logs_of(self).changes, desk, after), Bookmark(after)
        with logs_of(self).receiver.watching(desk):
            while True:
                if reader.is_behind:
                    for event in await reader.read():
                        place.pass_event(event)
                        yield event
                elif delta := place.next_delta(reader.head.block):
                    yield delta
                else:
                    await reader.head.woken(by_text=True)


def logs_of(bus: EventBus) -> Logs:
    """The inside of an open bus, for the rest of midturn."""
    if not bus._logs:
        raise RuntimeError("The EventBus is not open. Use `async with EventBus(...) as bus`.")
    return bus._logs
