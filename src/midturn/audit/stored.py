"""A desk's log as its store holds it, with what is kept beside the events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from zoneinfo import ZoneInfo

from midturn.audit.chain import Chain
from midturn.audit.verifying import attachment_fault
from midturn.base.errors import LogDamagedError, NotFoundError
from midturn.bus import snapshots
from midturn.bus.bus import EventBus, logs_of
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


async def state_fault(bus: EventBus, desk: str) -> str | None:
    """What is wrong with the state that the desk runs from, given a chain that holds."""
    try:
        await snapshots.restore(logs_of(bus).store, desk)
        if not await snapshots.agrees(logs_of(bus).store, desk):
            return "the snapshot that the desk runs from does not agree with its log"
    except LogDamagedError as error:
        return error.damage
    except MALFORMED:
        return "the events do not add up to a state that the desk could run from"
    return None


async def carried(bus: EventBus, desk: str) -> list[AnyEvent]:
    """The deleted events about pins and holds, from the `pruned` event that accounts for them."""
    first = await logs_of(bus).store.events(desk, 0, 1)
    start, before = first[0].seq if first else 1, None
    with suppress(*MALFORMED):  # the chain reports it
        while start > 1 and (page := await bus.page(desk, before)):
            for event in page:
                if event.kind is EventKind.ERASED:
                    return []
                if event.kind is EventKind.PRUNED and event.payload["through"] >= start - 1:
                    kept = (parse_event(0, "", body) for body in event.payload.get("carried", []))
                    return [old for old in kept if old.seq < start]
            before = page[-1].seq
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
