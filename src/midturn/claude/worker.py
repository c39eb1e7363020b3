"""One process that serves many desks, with a CLI only for those that have work.

A desk goes from the `Line`, through the factory, to wait among the ready ones for one of the
`Places`. Asking the factory takes no place, so a desk that it declines disturbs no other.
"""

import asyncio
import inspect
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions

from midturn.base.errors import InvalidInputError, MidturnError, StoreUnavailableError
from midturn.base.tasks import Scope, awaited, log, move_on_after, patiently, race, uninterrupted
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.changes import Head
from midturn.bus.leases import Living
from midturn.claude.desk import Desk
from midturn.claude.line import Line, Ticket
from midturn.claude.places import Places, Visit
from midturn.inbox.inbox import SteeringInbox
from midturn.rules import controls
from midturn.rules.draft import Draft
from midturn.stores.leases import WORKER, LeaseTable
from midturn.turn.sigterm import draining_on_sigterm
from midturn.values.events import AnyEvent, EventKind

Recipe = ClaudeAgentOptions | Desk | None
Factory = Callable[[str], Recipe | Awaitable[Recipe]]
Owners = dict[str, str | None]
"""The desks that have work, each with its owner."""

NOBODY = Living(set(), 0)
SCAN_SECONDS = 0.25
STALE_SECONDS = 1.0
"""The longest that a due timer goes unnoticed."""
AHEAD = 64
"""For how many desks the factory may be asked before they have a place."""
SHARE_SECONDS = 1.0
"""A worker that has its share of the work gives the others so long to take a desk."""
EVICT_SECONDS = 0.5
"""How long a desk waits for a place to come free before a parked desk loses its own."""
SET_ASIDE = (
    "the desk waited for a person, and its worker needed the place; "
    "it goes on when there is room, or with the next message"
)


class Worker:
    """Runs each desk of a store that has work and no runner. Start as many workers as you like.

    Args:
        bus: The open store.
        factory: Gives the options for a desk's name, or a whole `Desk`, or None for a desk that is
            not this worker's. It may be async. If it raises, only that desk waits.
        max_desks: How many desks may work at once. Each has a CLI of about 130 MB.
        max_parked: How many more may keep their CLI while their turn waits for a person: for an
            approval, an answer or the end of a hold. The default is `max_desks`.
        idle: Seconds without work after which a desk is released.
        **desk_options: Passed to each `Desk`, such as `read_only`.
    """

    def __init__(
        self,
        bus: EventBus,
        factory: Factory,
        *,
        max_desks: int = 16,
        max_parked: int | None = None,
        idle: float = 60,
        **desk_options: Any,
    ) -> None:
        max_parked = max_desks if max_parked is None else max_parked
        if max_desks < 1 or max_parked < 0 or idle < 0:
            raise InvalidInputError(
                "max_desks must be at least 1; max_parked and idle, at least 0."
            )
        inspect.signature(Desk).bind(None, None, **desk_options)  # a typo fails now, not per desk
        self._desk_options: dict[str, Any] = {  # the first desk would use a generator up
            name: tuple(value) if isinstance(value, Iterator) else value
            for name, value in desk_options.items()
        }
        self._bus, self._logs, self._factory = bus, logs_of(bus), factory
        self._id = WORKER + secrets.token_hex(8)
        self._line, self._places = Line(), Places(max_desks, max_parked, idle)
        self._asking: set[str] = set()
        self._ready: dict[str, tuple[Ticket, Desk]] = {}
        self._share = 0.0
        """How many busy desks each worker would have, if they were spread evenly."""
        self._changed, self._draining = asyncio.Event(), False
        self._scope = Scope(self._changed.set)

    async def run(self) -> None:
        """Serve until cancelled or sent SIGTERM, then drain every desk.

        If a desk fails to drain, its error is raised once the others have drained.
        """
        leases, self._draining = self._logs.leases, False
        with draining_on_sigterm():
            try:
                with leases.holding(self._id):
                    await patiently(partial(leases.ensure, self._id))
                    await race(self._scan(), self._dispatch())
            finally:
                await uninterrupted(self._drain())

    async def _drain(self) -> None:
        self._draining = True
        try:
            await self._scope.close()
        finally:
            with suppress(StoreUnavailableError):
                await self._logs.leases.end(self._id)

    # Finding work

    async def _scan(self) -> None:
        """A busy store is not read after every commit, nor a long list of desks on every round."""
        head, table = self._logs.changes.head(None), LeaseTable(self._logs.store)
        owners: Owners = {}
        position, living, cost, stale_at = 0, NOBODY, 0.0, 0.0
        while True:
            latest = await self._living(owners)
            if (head.value, latest) != (position, living) or time.monotonic() >= stale_at:
                position, started, earlier = head.value, time.monotonic(), owners
                owners = await patiently(partial(table.desks_with_work, datetime.now(UTC)))
                cost = time.monotonic() - started
                stale_at = started + min(50 * cost, STALE_SECONDS)
                living = latest if owners == earlier else await self._living(owners)
                self._line_up(owners, living)
            self._changed.set()
            await asyncio.sleep(pause := min(max(0.01, 5 * cost), SCAN_SECONDS))
            if head.value == position:
                async with move_on_after(SCAN_SECONDS - pause):
                    await head.woken()

    async def _living(self, owners: Owners) -> Living:
        """While no desk has work, it does not matter who is alive."""
        if not owners:
            return NOBODY
        return await patiently(partial(self._logs.leases.living, owners.values()))

    def _line_up(self, owners: Owners, living: Living) -> None:
        unserved = dict.fromkeys(
            name for name, owner in owners.items() if owner not in living.runners
        )
        self._ready = {name: ready for name, ready in self._ready.items() if name in unserved}
        ours = {*self._asking, *self._ready, *self._places.visits}
        self._line.update(name for name in unserved if name not in ours)
        self._share = len(owners) / max(1, living.workers)

    async def _ask_factory(self, ticket: Ticket) -> None:
        try:
            recipe = await awaited(self._factory(ticket.name))
            if recipe is None:
                return self._line.declined(ticket)
            if not isinstance(recipe, Desk):
                recipe = Desk(SteeringInbox(self._bus, ticket.name), recipe, **self._desk_options)
            self._ready[ticket.name] = ticket, recipe
        except Exception as error:
            self._failed(ticket, error)
            await self._stall(ticket.name, _raised("the worker's factory", error))
        finally:
            self._asking.remove(ticket.name)
            self._changed.set()

    # Giving out places

    async def _dispatch(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            self._scope.check()
            while self._line and len(self._asking) + len(self._ready) < AHEAD:
                self._asking.add((ticket := self._line.next()).name)
                self._scope.start(self._ask_factory(ticket))
            for ticket, desk in list(self._ready.values()):
                if self._places.free <= 0 or not self._ours_to_take(ticket):
                    break
                self._start(ticket, desk)
            self._places.make_room(len(self._ready))
            await self._evict_for_the_ready()

    def _ours_to_take(self, ticket: Ticket) -> bool:
        busy = sum(visit.busy or visit.parked for visit in self._places.visits.values())
        return busy < self._share or time.monotonic() - ticket.since > SHARE_SECONDS

    async def _evict_for_the_ready(self) -> None:
        """If parked desks keep the next desk out, evict one, unless that too would only park."""
        if not self._places.next_to_evict():
            return
        for ticket, _ in list(self._ready.values())[max(0, self._places.free_soon) :]:
            if time.monotonic() - ticket.since < EVICT_SECONDS:
                return
            head = self._logs.changes.head(ticket.name)
            latest = await patiently(partial(self._bus.page, ticket.name))
            if _waits_for_a_person(latest):
                self._ready.pop(ticket.name, None)
                self._line.put_off(ticket.name, partial(self._may_return, head, latest[0].seq))
            elif ticket.name in self._ready and (visit := self._places.next_to_evict()):
                visit.evict()
            else:
                return

    def _may_return(self, head: Head, seq: int) -> bool:
        return head.value > seq or (not self._ready and self._places.free > 0)

    def _start(self, ticket: Ticket, desk: Desk) -> None:
        def ended(_: object) -> None:
            del self._places.visits[ticket.name]
            self._changed.set()

        del self._ready[ticket.name]
        self._places.visits[ticket.name] = visit = Visit(self._logs.journal(ticket.name))
        visit.task = self._scope.start(self._visit(ticket, desk, visit))
        visit.task.add_done_callback(ended)

    async def _visit(self, ticket: Ticket, desk: Desk, visit: Visit) -> None:
        try:
            await desk.visit(lambda: visit.leaving)
        except asyncio.CancelledError:
            if visit.evicted:
                await self._stall(ticket.name, SET_ASIDE)
            raise
        except Exception as error:
            if self._draining:
                raise
            self._failed(ticket, error)
            if not visit.journal.state.trouble:  # or the desk has said it better
                await self._stall(ticket.name, _raised("the desk's runner", error))

    # Saying why a desk waits

    def _failed(self, ticket: Ticket, error: Exception) -> None:
        log.error("Desk %r failed, and will be tried again.", ticket.name, exc_info=error)
        self._line.failed(ticket)

    async def _stall(self, name: str, reason: str) -> None:
        def stall(d: Draft) -> None:
            if d.desk.messages and not d.desk.turn:
                controls.stall(d, reason)

        with suppress(MidturnError):  # a store that is down, or one damaged log, stops no worker
            await self._logs.journal(name).run(stall)


def _raised(who: str, error: Exception) -> str:
    """Anyone who can read the desk sees this, and the error's text may hold a secret."""
    return f"{who} raised {type(error).__name__}; it will be tried again"


def _waits_for_a_person(newest_first: list[AnyEvent]) -> bool:
    """Whether the agent asked for an approval or an answer, and nobody has given it work since."""
    for event in newest_first:
        if event.kind in (EventKind.APPROVAL_REQUESTED, EventKind.QUESTION):
            return True
        if event.kind in (EventKind.TURN_STARTED, EventKind.DUE, EventKind.RESUMED):
            return False
        if event.kind == EventKind.RECEIVED and event.payload["mode"] != "note":
            return False
    return False
