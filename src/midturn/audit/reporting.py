"""A desk's report: each order, each delivery, what people did to the desk, and what it cost."""

from bisect import bisect
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from datetime import date
from itertools import accumulate
from zoneinfo import ZoneInfo

from midturn.audit import stored
from midturn.audit.chain import Chain
from midturn.audit.findings import Day, Delivery, Finding, Order, Step, Summary
from midturn.audit.ledger import Ledger, call_id_of
from midturn.audit.steps import step_of
from midturn.base.names import desk_name
from midturn.bus.bus import EventBus
from midturn.values import payloads
from midturn.values.events import AnyEvent, Event, EventKind

_STEPS = {
    EventKind.EDITED,
    EventKind.PAUSED,
    EventKind.RESUMED,
    EventKind.CANCEL_REQUESTED,
    EventKind.APPROVAL_SETTLED,
    EventKind.CONFIGURED,
    EventKind.CONVERSATION_STARTED,
    EventKind.RECORDED,
    EventKind.PRUNED,
    EventKind.ERASED,
}


async def report(
    bus: EventBus,
    desk: str,
    *,
    head: str | None = None,
    on_event: Callable[[AnyEvent], object] = bool,
) -> AsyncGenerator[Finding, None]:
    """Audit a desk's log, its attachments and its snapshot. The last finding is the `Summary`.

    Args:
        bus: The open store.
        desk: The desk's name.
        head: A head that an earlier audit gave, and that you kept elsewhere.
        on_event: Called with each event, to export it or to show progress.

    Raises:
        NotFoundError: The desk has no log.
    """
    reach = await stored.reach_of(bus, desk := desk_name(desk))
    audit = Audit(head, await stored.zone_of(bus, desk) or "UTC")
    for event in await stored.carried(bus, desk):
        if step := audit.recall(event):
            yield step
    async with aclosing(stored.with_attachments_checked(bus, desk, audit.chain)) as events:
        async for event in events:
            on_event(event)
            if event.kind is EventKind.ERASED and audit.chain.events:
                audit.chain.fault(f"the erasure at event {event.seq} is unfinished: erase again")
            if finding := audit.feed(event):
                yield finding
    if not audit.chain.faults(reach) and (fault := await stored.state_fault(bus, desk)):
        audit.chain.fault(fault)
    for last in audit.finish(reach):
        yield last


class Audit:
    """Feed it a desk's events in order, and then `finish`. `report` does so from a store.

    `kept_head` is as for `Chain`. Costs are added up by the days of `timezone`.
    """

    def __init__(self, kept_head: str | None = None, timezone: str = "UTC") -> None:
        self.chain = Chain(kept_head)
        self._zone = ZoneInfo(timezone)
        self._ledger = Ledger()
        self._orders: dict[str, Order] = {}
        self._timed: set[str] = set()
        self._seconds = Counter[float]()
        self._slowest = 0.0
        self._states = Counter[str]()
        self._days: dict[date, Day] = {}

    def recall(self, event: AnyEvent) -> Step | None:
        """Take an event that a `pruned` event carries, before any of the log's own."""
        if event.kind is EventKind.DELIVERED:
            self._timed.add(event.payload["trigger_id"])
        return self._step(event)

    def feed(self, event: AnyEvent) -> Order | Delivery | Step | None:
        """The finding that the next `event` completes. An order is one once it has an outcome."""
        try:
            self.chain.feed(event)
            step = self._step(event)
            return self._order(event) or self._count(event) or step
        except stored.MALFORMED:
            self.chain.fault(f"event {event.seq} is not a whole {event.kind} event")
            return None

    def finish(self, expected_seq: int = 0) -> Iterator[Order | Summary]:
        """The orders that still run, then the summary. The log must reach `expected_seq`."""
        yield from (order for order in self._orders.values() if order.outcome == "running")
        yield Summary(
            events=self.chain.events,
            final_states=self._states,
            unfinished=list(self._ledger.open.values()),
            median_seconds=_median(self._seconds),
            max_seconds=self._slowest if self._seconds else None,
            timezone=self._zone.key,
            days=[self._days[day] for day in sorted(self._days)],
            head=self.chain.head,
            faults=self.chain.faults(expected_seq),
        )

    def _step(self, event: AnyEvent) -> Step | None:
        step = step_of(event, self._ledger.open) if event.kind in _STEPS else None
        self._ledger.feed(event)
        return step

    def _order(self, event: AnyEvent) -> Order | None:
        if event.kind is EventKind.RECORDED or not (call_id := call_id_of(event)):
            return None
        order = self._ledger.advance(self._orders.pop(call_id, None), event)
        if not order or not order.side_effects:
            return None
        unfinished = order.outcome in ("held", "running", "withdrawn")
        if unfinished or order.outcome == "unknown":
            self._orders[call_id] = order
        return None if unfinished else order

    def _count(self, event: AnyEvent) -> Delivery | None:
        match event.kind:
            case EventKind.DELIVERED:
                return self._delivery(event)
            case EventKind.SETTLED:
                self._states[event.payload["state"]] += 1
                self._timed.discard(event.payload["trigger_id"])
            case EventKind.TURN_ENDED:
                self._add_cost(event)
                self._orders = {
                    call_id: order
                    for call_id, order in self._orders.items()
                    if order.outcome in ("running", "unknown")
                }
        return None

    def _delivery(self, event: Event[EventKind, payloads.Delivered]) -> Delivery | None:
        message = self._ledger.open.get(event.payload["trigger_id"])
        if not message or message.trigger_id in self._timed:
            return None
        self._timed.add(message.trigger_id)
        seconds = (event.created_at - message.received_at).total_seconds()
        self._seconds[float(f"{seconds:.3g}")] += 1  # few distinct values, however long the log
        self._slowest = max(self._slowest, seconds)
        return Delivery(message=message, seconds=seconds)

    def _add_cost(self, event: Event[EventKind, payloads.TurnEnded]) -> None:
        today, cost = event.created_at.astimezone(self._zone).date(), event.payload.get("cost_usd")
        day = self._days.get(today) or self._days.setdefault(today, Day(day=today))
        day.turns += 1
        day.turns_without_cost += cost is None
        day.cost_usd = round(day.cost_usd + (cost or 0), 9)


def _median(counts: Counter[float]) -> float | None:
    values, total = sorted(counts), counts.total()
    ranks = list(accumulate(counts[value] for value in values))
    middle = [values[bisect(ranks, n)] for n in ((total - 1) // 2, total // 2) if total]
    return sum(middle) / 2 if middle else None
