"""Folding a stored log into a state, link by link."""

from dataclasses import dataclass

from midturn.base.errors import LogDamagedError
from midturn.bus.changes import PAGE
from midturn.rules.fold import fold
from midturn.rules.state import DeskState
from midturn.stores.base import Store
from midturn.stores.pages import Page


@dataclass(slots=True)
class Folding:
    """A state on its way along the log. It is changed in place."""

    store: Store
    state: DeskState
    size: int = 0
    """The length of the events folded."""

    async def next_page(self) -> Page:
        return await self.store.page(self.state.name, self.state.seq, PAGE)

    async def fold(self, page: Page, through: int | None = None) -> bool:
        """Fold the next page and those after it. False if the log does not go on from the state.

        It stops at `through`, or else where the log ended when `page` was read, so that no writer
        can keep it reading.
        """
        state, end = self.state, page.end
        while page:
            for event in page:
                if (event.seq - 1, event.prev_hash) != (state.seq, state.hash):
                    return False
                if state.seq == through:
                    return True
                try:
                    fold(state, event)
                except (LookupError, TypeError, ValueError) as error:
                    damage = (
                        f"event {event.seq} of desk {state.name!r} does not fit those before it"
                    )
                    raise LogDamagedError(self.store.name, damage) from error
                self.size += len(event.body)
                if state.seq == end.seq:
                    return state.hash == end.hash
            page = await self.next_page()
        return (state.seq, state.hash) == (end.seq, end.hash)
