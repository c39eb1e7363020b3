"""Dropping a desk's settled history. `rules/pruning.py` says where a log may be cut."""

import asyncio
import os
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from midturn.audit import stored
from midturn.audit.archive import write_archive
from midturn.base.errors import InvalidInputError
from midturn.base.names import desk_name
from midturn.base.tasks import uninterrupted
from midturn.base.validation import LABEL, parse
from midturn.bus import snapshots
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.transcripts import prune_transcripts
from midturn.rules import pruning
from midturn.rules.draft import Draft
from midturn.stores.cursors import CursorTable
from midturn.stores.deleting import Deleter
from midturn.stores.folder import erase_files
from midturn.values import payloads
from midturn.values.events import AnyEvent, EventKind


@dataclass(frozen=True, slots=True)
class Pruning:
    """What `prune` would drop: the events from `first_seq` to `through`, and what they hold."""

    first_seq: int = 0
    through: int = 0
    until: datetime | None = None
    """The time of the last of them."""
    events: int = 0
    messages: int = 0
    orders: int = 0
    attachments: int = 0
    spared: str | None = None
    """Why some events stay although they are old enough."""


@dataclass(frozen=True, slots=True)
class _Cut:
    last: AnyEvent
    standing: pruning.Standing
    events: int
    messages: int
    orders: int


async def preview_prune(bus: EventBus, desk: str, before: datetime) -> Pruning:
    """Say what `prune` would drop from `desk` with the same `before`, and change nothing."""
    cut, spared = await _find_cut(bus, desk := desk_name(desk), before, None)
    if not cut:
        return Pruning(spared=spared)
    return Pruning(
        first_seq=cut.last.seq - cut.events + 1,
        through=cut.last.seq,
        until=cut.last.created_at,
        events=cut.events,
        messages=cut.messages,
        orders=cut.orders,
        attachments=len(await Deleter(logs_of(bus).store).attachments(desk, cut.last.seq)),
        spared=spared,
    )


async def prune(
    bus: EventBus,
    desk: str,
    before: datetime,
    *,
    sender: str = "user",
    archive: str | os.PathLike[str] | None = None,
    through: int | None = None,
) -> int:
    """Delete the oldest events with their attachments and transcripts. Return how many events.

    It cuts at the last moment at which no message, turn or unknown outcome was open. It spares
    what a named subscriber has not had, and what the model may still have to be told. A `pruned`
    event vouches for the cut, so the rest still verifies. Dropped messages' keys are forgotten.

    Args:
        bus: The open store.
        desk: The desk's name.
        before: Only events from before this time go.
        sender: Who the `pruned` event names.
        archive: A new file for the events that go. It is verified before any is deleted.
        through: The last seq that may go, to keep to a preview that someone has agreed to.

    Raises:
        InvalidInputError: The archive exists already, or cannot be written.
        LogDamagedError: The events do not verify. They are evidence, and none was deleted.
    """
    by, desk = parse(LABEL, sender, "sender"), desk_name(desk)
    cut, _ = await _find_cut(bus, desk, before, through)
    if not cut:
        return 0
    if archive is not None:
        await write_archive(bus, cut.last, archive)
    await uninterrupted(_drop(bus, desk, cut, by))
    return cut.events


async def _drop(bus: EventBus, desk: str, cut: _Cut, by: str) -> None:
    store = logs_of(bus).store
    deleter = Deleter(store)
    await logs_of(bus).journal(desk).run(partial(_vouch, cut=cut, by=by))
    await prune_transcripts(bus, desk, cut.last)
    files = await deleter.attachments(desk, cut.last.seq)
    await asyncio.to_thread(erase_files, store.name, desk, files)
    await deleter.drop(desk, cut.last.seq)
    await store.scrub()


def _vouch(d: Draft, cut: _Cut, by: str) -> None:
    if d.desk.erased_at > cut.last.seq:  # meanwhile: what is carried must not come back
        return
    d.emit(
        payloads.Pruned,
        through=cut.last.seq,
        hash=cut.last.hash,
        by=by,
        state=snapshots.dump(d.desk),
        carried=[event.body for event in pruning.to_carry(cut.standing)],
    )


async def _find_cut(
    bus: EventBus, desk: str, before: datetime, through: int | None
) -> tuple[_Cut | None, str | None]:
    """The last place to cut, and why it is not later."""
    if before.tzinfo is None:
        raise InvalidInputError("before: has no time zone")
    store, state = logs_of(bus).store, await logs_of(bus).journal(desk).refresh()
    by_seq = await CursorTable(store).slowest_cursor(desk)
    by_position = await CursorTable(store).slowest_cursor("")
    last_seq = state.seq if through is None else min(through, state.seq)
    unneeded, sweep = pruning.last_unneeded(state), pruning.Sweep()
    for event in await stored.carried(bus, desk):
        sweep.feed(event)
    cut, spared, count, messages, orders = None, None, 0, 0, 0
    async with aclosing(stored.verified(bus, desk)) as events:
        async for event in events:
            if event.created_at >= before or event.seq > last_seq:
                break
            if _past(by_seq, event.seq) or _past(by_position, event.position):
                return cut, f"a named subscriber has not had event {event.seq}"
            if event.seq > unneeded:
                return cut, f"the model may still have to be told of event {event.seq}"
            sweep.feed(event)
            count += 1
            messages += event.kind is EventKind.RECEIVED
            orders += event.kind is EventKind.TOOL_STARTED and event.payload["side_effects"]
            if oldest := next(iter(sweep.under_way), None):
                spared = f"{oldest} was still open"
            else:
                cut, spared = _Cut(event, sweep.standing, count, messages, orders), None
    return cut, spared


def _past(cursor: int | None, place: int) -> bool:
    return cursor is not None and place > cursor
