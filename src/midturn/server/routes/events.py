"""Following one desk, or all that a caller may read, as server-sent events."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import lru_cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request
from pydantic import Field, TypeAdapter
from typing_extensions import TypeAliasType

from midturn.base.errors import InvalidInputError
from midturn.base.names import desk_key, desk_name
from midturn.bus.bus import EventBus, logs_of
from midturn.server.access import access_of, bus_of, caller_of, inbox_for
from midturn.server.board import FloorView, Viewer
from midturn.server.problems import DOCUMENTED
from midturn.server.stream import EventStream, Frames, frame, heartbeats
from midturn.values.events import AnyEvent, Delta, Event

router = APIRouter(responses=DOCUMENTED)

LoggedEvent = TypeAliasType("LoggedEvent", AnyEvent)
"""Gives the union a name in OpenAPI."""
Ordinal = Annotated[int, Field(ge=0, lt=2**63)]
"""A seq or a position."""

FLOOR_SECONDS = 0.5

_EVENT = TypeAdapter[Event](Event)
_DELTA = TypeAdapter(Delta)
_FRAMES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": LoggedEvent | Delta | FloorView,
        "description": "The schema is that of each `data` line.",
    }
}


def as_json(event: Event) -> str:
    return _EVENT.dump_json(event, ensure_ascii=True).decode()


@router.get("/desks/{desk}/events", response_class=EventStream, responses=_FRAMES)
async def desk_events(
    request: Request,
    desk: str,
    after: Annotated[Ordinal, Query()] = 0,
    deltas: bool = False,
    heartbeat: bool = False,
    last_event_id: Annotated[Ordinal | None, Header()] = None,
) -> EventStream:
    """The desk's events, for ever. Each `id` is a `seq`, and `Last-Event-ID` resumes after it.

    `deltas` adds the text as it is written, and `heartbeat` a sign of life every 2 s.
    """
    inbox = inbox_for(request, desk, "read")
    seq = after if last_event_id is None else last_event_id
    if seq > await logs_of(inbox.bus).store.head(inbox.name):
        raise InvalidInputError(f"Desk {inbox.name!r} has no event {seq}. Is this another store?")

    async def frames() -> Frames:
        items = (inbox.bus.watch if deltas else inbox.bus.subscribe)(inbox.name, seq)
        async with aclosing(items):
            async for item in items:
                yield _delta(item) if isinstance(item, Delta) else frame(as_json(item), id=item.seq)

    return EventStream(request, frames(), *([heartbeats()] if heartbeat else []))


@router.get("/events", response_class=EventStream, responses=_FRAMES)
async def all_events(
    request: Request,
    after: Annotated[Ordinal | None, Query()] = None,
    watch: Annotated[tuple[str, ...], Query(max_length=50)] = (),
    only_watched: bool = False,
    floor: bool = False,
    heartbeat: bool = False,
    last_event_id: Annotated[Ordinal | None, Header()] = None,
) -> EventStream:
    """The events of all desks that you may read, from `after` or from now.

    Each `id` is a `position`. `watch` names desks whose text also comes as it is written, and
    `only_watched` leaves out the events of the others. `floor` adds the floor as it changes.
    """
    bus, caller = bus_of(request), caller_of(request)
    access_of(request).conditions.append(lambda now: now.desks == caller.desks)
    readable = lru_cache(10_000)(partial(caller.may, "read"))
    watched: dict[str, int] = {}
    for desk in watch:
        with suppress(InvalidInputError):  # one tab's typo must not end the stream that all share
            if readable(name := desk_name(desk)):
                watched[name] = await logs_of(bus).store.head(name)
    newest = await logs_of(bus).store.position()
    position = next(place for place in (last_event_id, after, newest) if place is not None)
    if position > newest:
        raise InvalidInputError(f"There is no position {position}. Is this another store?")
    keys = set(map(desk_key, watched))

    def wanted(desk: str) -> bool:
        return readable(desk) and (not only_watched or desk_key(desk) in keys)

    sources = [_events(bus, position, wanted), *(_deltas(bus, *at) for at in watched.items())]
    if floor:
        sources.append(_floor(Viewer(request, caller)))
    if heartbeat:
        sources.append(heartbeats())
    return EventStream(request, *sources)


async def _events(bus: EventBus, position: int, wanted: Callable[[str], bool]) -> Frames:
    yield f"id: {position}\n\n"  # so that a client which has had no event yet resumes from here
    async with aclosing(bus.subscribe(None, position)) as events:
        async for event in events:
            if wanted(event.desk):
                yield frame(as_json(event), id=event.position)


async def _deltas(bus: EventBus, desk: str, seq: int) -> Frames:
    async with aclosing(bus.watch(desk, seq)) as items:
        async for item in items:
            if isinstance(item, Delta):
                yield _delta(item)


async def _floor(viewer: Viewer) -> Frames:
    shown = None
    while True:
        view = await viewer.look(max_age=FLOOR_SECONDS)
        if view.desks or (view.holds, view.workers) != shown:
            shown = view.holds, view.workers
            yield frame(view.model_dump_json(ensure_ascii=True), event="floor")
        await asyncio.sleep(FLOOR_SECONDS)


def _delta(delta: Delta) -> str:
    return frame(_DELTA.dump_json(delta, ensure_ascii=True).decode(), event="delta")
