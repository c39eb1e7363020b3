"""A desk's log as its store holds it, with what is kept beside the events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, cast
from zoneinfo import ZoneInfo

from midturn.audit.chain import Chain
from midturn.audit.verifying import attachment_fault
from midturn.base.errors import LogDamagedError, NotFoundError
from midturn.bus.bus import EventBus, logs_of
from midturn.stores.deleting import Deleter
from midturn.stores.pages import parse_event
from midturn.values.events import AnyEvent, EventKind

MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""What reading a payload raises if someone has changed its shape."""


async def reach_of(bus: EventBus, desk: str) -> int:
    """The seq of the last event that the store took.

    Raises:
        NotFoundError: The desk has no log.
    """
    if not (reach := await logs_of(bus).store.head(desk)):
        raise NotFoundError("desk", desk)
    return reach


async def length_of(bus: EventBus, desk: str) -> int:
    """How many events the log should have."""
    first = await logs_of(bus).store.events(desk, 0, 1)
    return await reach_of(bus, desk) - first[0].seq + 1 if first else 0


async def zone_of(bus: EventBus, desk: str) -> str | None:
    """The desk's time zone, if it has one and its log is whole enough to say."""
    with suppress(LogDamagedError, *MALFORMED):
        return ZoneInfo((await logs_of(bus).journal(desk).refresh()).settings["timezone"]).key
    return None


async def carried(bus: EventBus, desk: str) -> list[AnyEvent]:
    """The deleted events about pins and holds that the last `pruned` event keeps."""
    store = logs_of(bus).store
    first = await store.events(desk, 0, 1)
    if not first or first[0].seq == 1:
        return []
    with suppress(*MALFORMED):  # the chain reports it
        pruned = await Deleter(store).last_pruning(desk)
        events = [parse_event(0, "", body) for body in cast(Any, pruned).get("carried", [])]
        return [event for event in events if event.seq < first[0].seq]
    return []


async def with_attachments_checked(
    bus: EventBus, desk: str, chain: Chain
) -> AsyncGenerator[AnyEvent, None]:
    """Yield the events, and give `chain` a fault for each attachment that has changed."""
    store = logs_of(bus).store
    async with aclosing(bus.replay(desk)) as events:
        async for event in events:
            if event.kind is EventKind.RECEIVED:
                with suppress(*MALFORMED):
                    for file in event.payload["attachments"]:
                        data = await store.blob(desk, file["sha256"])
                        if fault := attachment_fault(event, file, data):
                            chain.fault(fault)
            yield event


async def verified(bus: EventBus, desk: str) -> AsyncGenerator[AnyEvent, None]:
    """Yield the events for as long as each follows from the last.

    Raises:
        LogDamagedError: One does not.
    """
    chain = Chain()
    chain.trust_start()
    async with aclosing(bus.replay(desk)) as events:
        async for event in events:
            chain.feed(event)
            if faults := chain.faults():
                raise LogDamagedError(logs_of(bus).store.name, f"on desk {desk!r}, {faults[0]}")
            yield event
