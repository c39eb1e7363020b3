"""Looking at desks. Why a desk waits also depends on the floor, and on who is alive."""

from collections.abc import Sequence

from midturn.base.names import FLOOR
from midturn.bus.bus import EventBus, logs_of
from midturn.rules import queue
from midturn.rules.describing import Situation, situation
from midturn.rules.state import DeskState


async def current(bus: EventBus, desk: str) -> DeskState:
    """A desk's state, once what has expired is settled and the due timers have fired."""
    journal = logs_of(bus).journal(desk)
    await journal.run(queue.advance)
    return journal.state


async def situations(bus: EventBus, desks: Sequence[DeskState]) -> list[Situation]:
    """It takes the same two reads for any number of desks."""
    floor = logs_of(bus).journal(FLOOR)
    await floor.refresh()
    runners, workers = await logs_of(bus).leases.living(desk.owner for desk in desks)
    return [situation(floor.draft(desk), floor.state, runners, workers) for desk in desks]
