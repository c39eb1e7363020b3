"""Dropping a desk's settled history. Nothing else in midturn deletes."""

from contextlib import aclosing
from datetime import datetime

from midturn.base.errors import InvalidInputError
from midturn.base.validation import LABEL, desk_name, parse
from midturn.bus.bus import EventBus, logs_of
from midturn.stores.cursors import CursorTable
from midturn.stores.deleting import Deleter
from midturn.values.events import Event, EventKind

_OPENS = (EventKind.RECEIVED, EventKind.TURN_STARTED)
_CLOSES = (EventKind.SETTLED, EventKind.TURN_ENDED)


async def prune(bus: EventBus, desk: str, before: datetime, *, sender: str = "user") -> int:
    """Delete the oldest events and their attachments, and return how many events that was.

    It cuts at the last moment before `before` at which no message or turn was open. It spares
    what a named subscriber has not had, and what the model may still have to be told. A `pruned`
    event vouches for the cut, so the rest still verifies. Dropped messages' keys are forgotten.
    """
    if before.tzinfo is None:
        raise InvalidInputError("before: has no time zone")
    by, journal = parse(LABEL, sender, "sender"), logs_of(bus).journal(desk := desk_name(desk))
    state = await journal.refresh()
    max_seq = min(
        state.checkpoint.seq if state.past_checkpoint else state.seq,
        state.recap.after if state.has_news else state.seq,
        _or(await CursorTable(logs_of(bus).store).slowest_cursor(desk), state.seq),
    )
    max_position = _or(
        await CursorTable(logs_of(bus).store).slowest_cursor(""),
        await logs_of(bus).store.position(),
    )
    first, still_open = 0, 0
    cut: Event | None = None
    async with aclosing(bus.replay(desk)) as events:
        async for event in events:
            if event.created_at >= before or event.seq > max_seq or event.position > max_position:
                break
            first = first or event.seq
            still_open = max(still_open + (event.kind in _OPENS) - (event.kind in _CLOSES), 0)
            cut = cut if still_open else event
    if not cut:
        return 0
    await journal.run(lambda d: d.emit(EventKind.PRUNED, through=cut.seq, hash=cut.hash, by=by))
    await Deleter(logs_of(bus).store).drop(desk, cut.seq)
    return cut.seq - first + 1


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
