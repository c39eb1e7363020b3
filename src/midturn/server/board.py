"""The floor view: a short card for each desk, kept for all callers and read again when it changes.

Only the first look reads every desk. After that a look costs a few queries, and one overview for
each desk that has changed.
"""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from fastapi import Request
from pydantic import BaseModel

from midturn.base.errors import LogDamagedError, StoreFormatError
from midturn.base.names import desk_key
from midturn.bus.bus import EventBus, logs_of
from midturn.inbox.floor import Floor
from midturn.inbox.inbox import SteeringInbox
from midturn.server.callers import Caller, Right
from midturn.stores.tail import Tail
from midturn.values.views import Hold, Overview

Need = Literal["approval", "question", "unknown_outcome", "hold", "stalled", "no_runner"]

BATCH = 32
"""How many desks are worked on before other requests get a turn."""
REVISIT_SECONDS = 2
"""A runner's death, a timer and midnight change a card with no event. So often they are sought."""


class DeskCard(BaseModel):
    desk: str
    seq: int = 0
    runner: str | None = None
    turn: str | None = None
    has_work: bool = False
    waiting: int = 0
    reason: str | None = None
    """Why its work waits."""
    holds: list[Hold] = []
    cost_today_usd: float = 0
    needs: list[Need] = []
    """What it needs a person for."""
    rights: list[Right] = []
    """Those of the caller."""


class FloorView(BaseModel):
    holds: list[Hold]
    workers: int
    """How many are alive. With one, an idle desk needs no runner."""
    cost_today_usd: float
    """Of all desks that the caller may read."""
    desks: list[DeskCard]


class Board:
    def __init__(self, bus: EventBus) -> None:
        self._bus, self._lock = bus, asyncio.Lock()
        self.holds: list[Hold] = []
        self.workers = self.version = 0
        self._cards: dict[str, tuple[int, DeskCard]] = {}
        """Each with the version at which it changed, in that order."""
        self._names: dict[str, str] = {}
        self._stale: set[str] = set()
        self._restless: dict[str, DeskCard] = {}
        """The cards that can change with no event, those read longest ago first."""
        self._tail: Tail | None = None
        self._refreshed = self._revisited = -float("inf")

    def changed_after(self, version: int) -> Iterator[DeskCard]:
        for changed, card in reversed(self._cards.values()):
            if changed <= version:
                return
            yield card

    async def refresh(self, *, max_age: float = 0) -> None:
        """Bring the cards up to `max_age` seconds ago. Those who ask at once share the work."""
        wanted = time.monotonic() - max_age
        async with self._lock:
            if self._refreshed > wanted:
                return
            started = time.monotonic()
            self.holds = await Floor(self._bus).holds()
            self.workers = (await logs_of(self._bus).leases.living()).workers
            await self._find_grown()
            if started - self._revisited > REVISIT_SECONDS:
                self._revisited = started
                self._stale.update(islice(self._restless, BATCH))
                self._stale.update(name for name, card in self._restless.items() if card.runner)
            while batch := list(islice(self._stale, BATCH)):
                for card in await asyncio.gather(*map(self._read, batch)):
                    self._keep(card)
            self._refreshed = started

    async def _find_grown(self) -> None:
        tail, self._tail = self._tail, None  # if this is interrupted, the next look starts over
        growth = await tail.advance() if tail else None
        if not tail or not growth or growth.rewritten or growth.more:
            await (tail := Tail(logs_of(self._bus).store)).skip_to_end()
            self._stale.update((await self._list()).values())
        else:
            names = self._names if growth.heads.keys() <= self._names.keys() else await self._list()
            self._stale.update(names[key] for key in growth.heads if key in names)
        self._tail = tail

    async def _list(self) -> dict[str, str]:
        self._names = {desk_key(name): name for name in await self._bus.desks()}
        return self._names

    async def _read(self, desk: str) -> DeskCard:
        try:
            return _card(await SteeringInbox(self._bus, desk).overview(), self.workers)
        except (LogDamagedError, StoreFormatError):  # one such desk must not hide the others
            return DeskCard(desk=desk, reason="Its log cannot be read.", needs=["stalled"])

    def _keep(self, card: DeskCard) -> None:
        self._stale.discard(card.desk)
        self._restless.pop(card.desk, None)
        if card.runner or card.has_work or card.waiting or card.cost_today_usd:
            self._restless[card.desk] = card
        if card.desk not in self._cards or self._cards[card.desk][1] != card:
            self.version += 1
            self._cards.pop(card.desk, None)
            self._cards[card.desk] = self.version, card


class Viewer:
    """What one caller has been shown of the board."""

    def __init__(self, request: Request, caller: Caller) -> None:
        self._board: Board = request.app.state.board
        self._caller, self._version = caller, 0
        self._costs: dict[str, float] = {}

    async def look(self, *, max_age: float = 0) -> FloorView:
        """The floor, with the desks that have changed since the last look: at first, all."""
        board, desks = self._board, []
        await board.refresh(max_age=max_age)
        changed, self._version = list(board.changed_after(self._version)), board.version
        for count, card in enumerate(sorted(changed, key=lambda card: card.desk), 1):
            if "read" in (rights := self._caller.rights(card.desk)):
                desks.append(card.model_copy(update={"rights": rights}))
                self._costs[card.desk] = card.cost_today_usd
            if count % BATCH == 0:
                await asyncio.sleep(0)
        return FloorView(
            holds=board.holds if self._caller.may_anywhere("read") else [],
            workers=board.workers,
            cost_today_usd=sum(self._costs.values()),
            desks=desks,
        )


def _card(desk: Overview, workers: int) -> DeskCard:
    needs: dict[Need, object] = {
        "approval": desk.approvals,
        "question": desk.questions,
        "unknown_outcome": desk.unknown,
        "hold": desk.holds,
        "stalled": desk.trouble,
        "no_runner": desk.has_work and not desk.runner and not workers,
    }
    return DeskCard(
        desk=desk.desk,
        seq=desk.seq,
        runner=desk.runner,
        turn=desk.turn,
        has_work=desk.has_work,
        waiting=len(desk.pending),
        reason=desk.reason,
        holds=desk.holds,
        cost_today_usd=desk.cost_today_usd,
        needs=[need for need, found in needs.items() if found],
    )
