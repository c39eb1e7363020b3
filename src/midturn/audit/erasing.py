"""Erasing a desk, also while a runner has it.

The `erased` event is the point of no return. It is appended only when no living runner has a turn,
so no order is cut. It takes the desk from its owner, so nothing of the past can be written after
it. All that follows only deletes, and is safe to repeat.
"""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from midturn.audit.stored import reach_of
from midturn.base.errors import DeskBusyError
from midturn.base.names import desk_name
from midturn.base.tasks import move_on_after, uninterrupted
from midturn.base.validation import LABEL, parse, same_person
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.transcripts import erase_transcripts
from midturn.rules import holds
from midturn.rules.draft import Draft
from midturn.stores.deleting import Deleter
from midturn.stores.folder import erase_folder
from midturn.values import payloads

LETTING_GO_SECONDS = 10
"""How long the former owner gets to end its CLI, which writes to its files as it ends."""
_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Erasure:
    """The events up to `through` are gone. `head` is that of the `erased` event that says so."""

    through: int
    head: str


async def erase(bus: EventBus, desk: str, sender: str = "user", *, patience: float = 60) -> Erasure:
    """Delete a desk's log, attachments and transcripts. It goes on as if it were new.

    A running turn is halted first, and its side effects in flight finish. Only an `erased` event
    remains, with the sender and the last hash, and other people's holds, without their reasons. If
    this fails, call it again.

    Args:
        bus: The open store.
        desk: The desk's name.
        sender: Who the `erased` event names.
        patience: Seconds to wait for a running turn to end.

    Raises:
        NotFoundError: The desk has no log.
        DeskBusyError: The turn has not ended. The desk stays halted, and nothing was deleted.
    """
    by, desk, logs = parse(LABEL, sender, "sender"), desk_name(desk), logs_of(bus)
    await reach_of(bus, desk)
    journal, deadline = logs.journal(desk), time.monotonic() + patience
    while True:
        lapsed = await logs.leases.lapsed((await journal.refresh()).owner)
        if erasure := await uninterrupted(_erase_if_idle(bus, desk, by, lapsed)):
            return erasure
        if time.monotonic() >= deadline:
            raise DeskBusyError(desk)
        async with move_on_after(_POLL_SECONDS):
            await journal.until(lambda state: not state.turn)


async def _erase_if_idle(bus: EventBus, desk: str, by: str, lapsed: str | None) -> Erasure | None:
    store = logs_of(bus).store
    done = await logs_of(bus).journal(desk).run(partial(_halt_or_erase, by=by, lapsed=lapsed))
    if not done:
        return None
    erasure, owner = done
    if owner:
        await _wait_until_let_go(bus, desk, owner)
    await erase_transcripts(bus, desk)  # it finds the files by the old events
    await asyncio.to_thread(erase_folder, store.name, desk)
    await Deleter(store).drop(desk, erasure.through)
    await store.scrub()
    return erasure


def _halt_or_erase(d: Draft, by: str, lapsed: str | None) -> tuple[Erasure, str | None] | None:
    turn, owner, through = d.desk.turn, d.desk.owner, d.desk.seq
    if turn and owner not in (None, lapsed):
        if not (turn.cancel and d.desk.paused):
            holds.halt(d, "the desk is being erased", by)
        return None
    others = [h for h in d.desk.holds.values() if not h.floor and not same_person(h.by, by)]
    erased = d.emit(payloads.Erased, through=through, hash=d.desk.hash, by=by)
    for hold in others:  # a hold ends only when it is lifted; its reason is text, and goes
        (holds.halt if hold.kind == "halt" else holds.pause)(d, "", hold.by)
    return Erasure(through, f"{erased.seq}:{erased.hash}"), owner


async def _wait_until_let_go(bus: EventBus, desk: str, runner: str) -> None:
    """A runner claims an erased desk again, or ends its lease, only once its CLI has ended."""
    leases, journal = logs_of(bus).leases, logs_of(bus).journal(desk)
    async with move_on_after(LETTING_GO_SECONDS):
        while journal.state.owner != runner and not await leases.lapsed(runner):
            async with move_on_after(_POLL_SECONDS):
                await journal.until(lambda state: state.owner == runner)
