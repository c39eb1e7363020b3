"""A runner's way to write to its desk's log: in order, and however long the store is down."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from midturn.base.errors import StoreUnavailableError
from midturn.base.tasks import log, patiently
from midturn.base.validation import storable, too_deep
from midturn.bus.logs import Logs
from midturn.rules.draft import Draft
from midturn.values.events import Delta

T = TypeVar("T")

MAX_DELTAS = 1000
MASK = "…"
"""Stands where the model or a tool has repeated the desk's marker."""


class Recorder:
    def __init__(self, logs: Logs, desk: str, runner: str) -> None:
        self.logs, self.runner = logs, runner
        self.journal, self.marker = logs.journal(desk), logs.marker(desk)
        self._notes: list[Callable[[Draft], object]] = []
        self._deltas: deque[Delta] = deque(maxlen=MAX_DELTAS)
        self._one_commit = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    @property
    def behind(self) -> bool:
        return bool(self._notes)

    def note(self, rule: Callable[[Draft], object]) -> None:
        """Record a fact soon, ahead of any later commit. It must do no harm if it runs twice."""
        self._notes.append(rule)
        if not self._writer or self._writer.done():
            self._writer = self.logs.scope.start(self._write())

    def publish(self, delta: Delta) -> None:
        """Pass live text on, once the events that come before it are in the log."""
        if self._notes:
            self._deltas.append(delta)
        else:
            self.logs.publish(delta)

    async def _write(self) -> None:
        while self._notes:
            await patiently(self.catch_up)

    def commit(self, rule: Callable[[Draft], T]) -> Awaitable[T]:
        """With nothing noted, the rule is queued at once, and can join a commit in the making."""
        return self._commit_after_notes(rule) if self._notes else self.journal.run(rule)

    async def catch_up(self) -> None:
        async with self._one_commit:
            if self._notes:
                await self._with_notes(lambda _: None)

    async def _commit_after_notes(self, rule: Callable[[Draft], T]) -> T:
        async with self._one_commit:
            return await self._with_notes(rule)

    async def _with_notes(self, rule: Callable[[Draft], T]) -> T:
        notes = self._notes.copy()

        def after_notes(d: Draft) -> T:
            for earlier in notes:
                earlier(d)
            return rule(d)

        result = await self.journal.run(after_notes)
        del self._notes[: len(notes)]
        while self._deltas and not self._notes:
            self.logs.publish(replace(self._deltas.popleft(), after=self.journal.state.seq))
        return result

    async def flush(self) -> None:
        """Wait until all that was noted is in the log, unless the store is down."""
        try:
            await self.catch_up()
        except StoreUnavailableError as error:
            name = self.journal.state.name
            log.warning("Desk %r will record its last steps later: %s", name, error.cause)

    def scrub(self, text: str) -> str:
        """Make text from the model or a tool fit for the log, where the marker must not appear."""
        return storable(text).replace(self.marker, MASK)

    def scrub_json(self, value: Any) -> Any:
        text = self.scrub(json.dumps(value, ensure_ascii=False, default=str))
        return {"json": text} if too_deep(value) else json.loads(text)
