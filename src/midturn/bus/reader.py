"""One subscriber's way through a log."""

from collections import deque
from collections.abc import Iterator
from functools import partial

from midturn.base.tasks import patiently
from midturn.bus.changes import Changes
from midturn.stores.pages import Page
from midturn.values.events import AnyEvent

REMEMBERED = 64
"""If a failover takes back up to this many events, a reader still gets all that replace them."""


class Reader:
    """Reads a desk's log after a seq or, with no desk, all logs after a position."""

    def __init__(self, changes: Changes, desk: str | None, after: int) -> None:
        self.head, self._desk, self.after = changes.head(desk), desk, after
        self._doubts = self.head.doubts
        self._read_at: int | None = None
        """Where the head was before the last read, if that reached the end of the log."""
        self._recent: deque[tuple[int, str]] = deque(maxlen=REMEMBERED)
        """The place and hash of the last events given."""
        self._given: set[str] = set()
        """Those of them that are being read for a second time."""

    @property
    def is_behind(self) -> bool:
        if self._read_at is None or self._doubts != self.head.doubts:
            return True
        return self.head.value != self._read_at and self.head.value > self.after

    async def read(self) -> Iterator[AnyEvent]:
        """The next page, which moves `after` as it is used. It waits out a store that is down."""
        if self._doubts != self.head.doubts and self._recent:
            self.after = min(self._recent)[0] - 1
            self._given = {hash_ for _, hash_ in self._recent}
        self._doubts, head_was = self.head.doubts, self.head.value
        page = await patiently(partial(self.head.page, self._desk, self.after))
        self._read_at = None if page.full else head_was
        return self._new_in(page)

    def _new_in(self, page: Page) -> Iterator[AnyEvent]:
        for event in page:
            self.after = event.position if self._desk is None else event.seq
            if event.hash not in self._given:
                self._recent.append((self.after, event.hash))
                yield event
