"""All the desks of a store."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from midturn.base.names import FLOOR
from midturn.base.validation import LABEL, TEXT, parse
from midturn.bus.bus import EventBus, logs_of
from midturn.inbox import looking
from midturn.rules import describing, holds
from midturn.values.views import FloorOverview, Hold

T = TypeVar("T")

DESKS_AT_ONCE = 200


class Floor:
    """The floor's holds have a log of their own, named "*", and are copied to each desk's log.

    A desk that is made later copies them before its first turn.
    """

    def __init__(self, bus: EventBus) -> None:
        self.bus = bus

    async def halt(self, *, reason: str = "", sender: str = "user") -> Hold:
        """Halt every desk. Once this returns none admits a call, even one that is made later.

        Args:
            reason: What senders and the models are told.
            sender: Who places the hold, and so can lift it without naming it.
        """
        by, reason = parse(LABEL, sender, "sender"), parse(TEXT, reason, "reason")
        journal = logs_of(self.bus).journal(FLOOR)
        hold = await journal.run(lambda d: holds.halt(d, reason, by))
        await self._tell_desks(by, hold)
        return hold

    async def resume(self, hold_id: str | None = None, *, sender: str = "user") -> None:
        """Lift one of the floor's holds. The desks keep their own.

        Args:
            hold_id: The hold to lift. By default, that of `sender`.
            sender: Who lifts it.

        Raises:
            NotAllowedError: No hold is named, and all are other people's.
            NotFoundError: The floor has no such hold.
        """
        by = parse(LABEL, sender, "sender")
        which = hold_id if hold_id is None else parse(LABEL, hold_id, "hold_id").lower()
        await logs_of(self.bus).journal(FLOOR).run(lambda d: holds.resume(d, which, by))
        await self._tell_desks(by, None)

    async def holds(self) -> list[Hold]:
        """The holds that are on all desks."""
        return list((await logs_of(self.bus).journal(FLOOR).refresh()).holds.values())

    async def overview(self) -> FloorOverview:
        """Every desk as it is now."""
        floor = logs_of(self.bus).journal(FLOOR)  # `situations` brings it up to date
        desks = await self._each_desk(partial(looking.current, self.bus))
        views = [*map(describing.overview, await looking.situations(self.bus, desks))]
        return FloorOverview(holds=list(floor.state.holds.values()), desks=views)

    async def _tell_desks(self, by: str, halting: Hold | None) -> None:
        logs = logs_of(self.bus)
        rule = partial(holds.follow_floor, floor=logs.journal(FLOOR).state, halting=halting, by=by)
        await self._each_desk(lambda name: logs.journal(name).run(rule))

    async def _each_desk(self, job: Callable[[str], Awaitable[T]]) -> list[T]:
        """One desk's failure is raised only after the job has been done for all the others."""
        names, results = await self.bus.desks(), list[T | BaseException]()
        for start in range(0, len(names), DESKS_AT_ONCE):
            some = map(job, names[start : start + DESKS_AT_ONCE])
            results += await asyncio.gather(*some, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return [result for result in results if not isinstance(result, BaseException)]
