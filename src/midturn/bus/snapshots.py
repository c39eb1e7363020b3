"""Snapshots: a desk's state as text, so that loading a desk does not mean reading all its log.

The text is a version, a checksum and JSON. A stored snapshot only saves time: one that is damaged,
of another version or not a part of the log's chain is passed over, and the log is read instead.
Where the oldest events are gone, the log itself says what they added up to.
"""

from collections.abc import AsyncIterator
from hashlib import sha256
from typing import cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from midturn.base.errors import LogDamagedError
from midturn.bus.changes import PAGE
from midturn.bus.folding import Folding
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.stores.base import Store
from midturn.values.events import AnyEvent, Event, EventKind

VERSION = 2
"""Raise it when the same events fold to another state. `pruned` events keep the old ones in use."""

_STATE = TypeAdapter(DeskState)


def dump(state: DeskState) -> str:
    json = _STATE.dump_json(state, exclude_defaults=True)
    return f"{VERSION} {sha256(json).hexdigest()} {json.decode()}"


def load(text: str | None, version: int = VERSION) -> DeskState | None:
    """The state in a snapshot, or None if that is damaged or has another version."""
    match (text or "").split(" ", 2):
        case [v, checksum, json] if (v, checksum) == (
            str(version),
            sha256(json.encode()).hexdigest(),
        ):
            try:
                return _STATE.validate_json(json)
            except ValidationError:
                return None
    return None


async def restore(store: Store, desk: str) -> tuple[Folding, int, int]:
    """Fold a desk to the end of its log. Also gives the seq and size of the snapshot used."""
    text = await store.snapshot(desk)
    if state := load(text):
        folding, seq = Folding(store, state), state.seq
        if await folding.fold(await store.page(desk, seq, PAGE)):
            return folding, seq, len(text or "")
    if rebuilt := await _from_log(store, desk):
        return rebuilt, 0, 0
    raise LogDamagedError(store.name, f"desk {desk!r} has lost events")


async def agrees(store: Store, desk: str) -> bool:
    """Whether a desk's stored snapshot, if it has one, is what its log adds up to."""
    if (text := await store.snapshot(desk)) is None:
        return True
    if not (state := load(text)):
        return False
    try:
        rebuilt = await _from_log(store, desk, through=state.seq)
    except LogDamagedError:
        return False
    if rebuilt and rebuilt.state == state:
        return True
    return await store.snapshot(desk) != text and await agrees(store, desk)  # pruned meanwhile


async def _from_log(store: Store, desk: str, through: int | None = None) -> Folding | None:
    """Fold without the stored snapshot: from the first event, or from what stands in for it."""
    page = await store.page(desk, 0, PAGE)
    folding = Folding(store, DeskState(page.end.name))
    if await folding.fold(page, through):
        return folding
    if not (start := await _new_start(store, page.end.name)):
        return None
    folding = Folding(store, start)
    return folding if await folding.fold(await folding.next_page(), through) else None


async def _new_start(store: Store, desk: str) -> DeskState | None:
    """The state just before the log was last pruned or erased."""
    async for event in _backwards(store, desk):
        if event.kind == EventKind.ERASED:
            return DeskState(desk, event.seq - 1, event.prev_hash)
        if event.kind == EventKind.PRUNED and "state" in event.payload:
            return load(event.payload["state"])
    return await _origin(store, desk)


async def _origin(store: Store, desk: str) -> DeskState | None:
    """The state of a desk that format 1 pruned. That format kept a flag where holds are now."""
    text = await store.origin(desk) or ""
    if not (state := load(text, version=1)) or not from_json(text.split(" ", 2)[2]).get("paused"):
        return state
    pause: Event | None = None
    async for event in _backwards(store, desk, state.seq + 1):
        if event.kind == EventKind.PAUSED:
            pause = event
            break
        # Its own event may be pruned. Then the oldest one gives the time.
        pause = Event(desk, event.seq, EventKind.PAUSED, event.created_at, {"by": "user"}, "", "")
    if not pause:
        return None
    seq, hash_ = state.seq, state.hash
    fold(state, cast(AnyEvent, pause))
    state.seq, state.hash = seq, hash_
    return state


async def _backwards(store: Store, desk: str, before: int | None = None) -> AsyncIterator[AnyEvent]:
    while events := await store.events_before(desk, before, PAGE):
        for event in events:
            yield event
        before = events[-1].seq
