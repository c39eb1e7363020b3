"""The inside of an open `EventBus`: what the rest of midturn works with."""

import hmac
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from midturn.base.names import desk_key
from midturn.bus.changes import Changes
from midturn.bus.committer import Committer
from midturn.bus.journal import Journal
from midturn.bus.leases import Leases
from midturn.bus.live import Publisher, Receiver
from midturn.rules.frame import MARKER_LENGTH
from midturn.stores.base import Store
from midturn.stores.tail import Tail
from midturn.values import settings
from midturn.values.events import Delta

WARM_DESKS = 256


class Logs:
    def __init__(self, store: Store, secret: str, committer: Committer) -> None:
        self.store, self._secret, self.committer = store, secret, committer
        self.changes = committer.changes
        self.scope = self.changes.scope
        """Owns this process's standing tasks. If one fails, every wait on a log raises."""
        self.leases = Leases(store, self.changes)
        self.receiver = Receiver(store.bell, self.changes)
        self._publisher = Publisher(store.bell, self.changes)
        self.runners: set[Callable[[], Awaitable[None]]] = set()
        """How to release each desk that this process owns."""
        self._journals: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._warm: OrderedDict[str, Journal] = OrderedDict()

    def journal(self, desk: str) -> Journal:
        """The one journal for a desk. Those used last stay loaded."""
        if journal := self._warm.get(desk):
            self._warm.move_to_end(desk)
            return journal
        journal = self._journals.get(desk) or Journal(desk, self.committer)
        self._journals[desk] = self._warm[desk] = journal
        if len(self._warm) > WARM_DESKS:
            self._warm.popitem(last=False)
        return journal

    def marker(self, desk: str) -> str:
        """The same in every process, and not to be guessed from the desk's name."""
        key = desk_key(desk).encode()
        return hmac.digest(self._secret.encode(), key, "sha256").hex()[:MARKER_LENGTH]

    def publish(self, delta: Delta) -> None:
        """Pass live text to those who watch its desk. It never waits and never fails."""
        self._publisher.publish(self.journal(delta.desk).head, delta)


@asynccontextmanager
async def opened(store: Store, *, create: bool) -> AsyncIterator[Logs]:
    defaults = settings.from_environment()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        await store.open(create=create)
        await (tail := Tail(store)).skip_to_end()
        changes = Changes(store, tail)
        logs = Logs(store, await store.secret(), Committer(store, changes, defaults))
        stack.push_async_callback(changes.close)
        stack.push_async_callback(logs.committer.close)
        try:
            yield logs
        finally:
            for release in logs.runners:
                stack.push_async_callback(release)
