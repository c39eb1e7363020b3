"""Group commit: the desks that queued commands during one commit share the next."""

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, TypeVar

from midturn.changes import Changes
from midturn.settings import Settings
from midturn.stores.base import Store

if TYPE_CHECKING:
    from midturn.journal import Journal, Proposal

T = TypeVar("T")


class Committer:
    def __init__(self, store: Store, changes: Changes, defaults: Settings) -> None:
        self.store, self.changes, self.defaults = store, changes, defaults
        self.loop = asyncio.get_running_loop()
        self._ready: list[Journal] = []
        self._committing = False
        self._tasks: set[asyncio.Future[Any]] = set()

    def enlist(self, journal: "Journal") -> None:
        self._ready.append(journal)
        if not self._committing:
            self._committing = True
            self.loop.call_soon(self._commit)

    def spawn(self, work: Awaitable[T]) -> asyncio.Future[T]:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _commit(self) -> None:
        ready, self._ready = self._ready, []
        proposals = [proposal for journal in ready if (proposal := journal.propose())]
        if not proposals:
            self._committing = False
            return
        result = self.spawn(self.store.append([proposal.append for proposal in proposals]))
        result.add_done_callback(lambda _: self._finish(proposals, result))

    def _finish(self, proposals: list["Proposal"], result: asyncio.Future[set[str]]) -> None:
        error = (
            RuntimeError("The commit was cancelled.") if result.cancelled() else result.exception()
        )
        for proposal in proposals:
            if isinstance(error, Exception):
                proposal.journal.failed(proposal.commands, error)
            elif proposal.append.desk in result.result():
                self.spawn(proposal.journal.conflicted(proposal))
            else:
                proposal.journal.committed(proposal)
        self.changes.appended()
        self.loop.call_soon(self._commit)  # after the senders just answered have sent again

    async def close(self) -> None:
        while self._tasks or self._committing:
            await (asyncio.wait(self._tasks) if self._tasks else asyncio.sleep(0))
