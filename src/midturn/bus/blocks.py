"""The block of text that a model is writing, and which part of it each watcher may have next.

A process keeps one block for a desk, and all its watchers read from that. So a watcher that stalls
costs nothing, and one that joins late gets the text so far in one delta.
"""

import io
from dataclasses import replace

from midturn.values.events import AnyEvent, Delta, EventKind

MAX_CHARS = 500_000
"""The rest of a longer block comes only with its `said`. A kept character takes four bytes."""


class Block:
    """The text of one block from its start, with no gap."""

    def __init__(self, of: Delta) -> None:
        self.id, self.after, self.length = of.block_id, of.after, 0
        self._of, self._text = replace(of, text=""), io.StringIO()

    def add(self, delta: Delta) -> None:
        """Keep what is new in a delta, unless some text before it is missing."""
        if delta.offset <= self.length:
            start = self.length - delta.offset
            self._text.seek(self.length)
            self.length += self._text.write(delta.text[start : start + MAX_CHARS - self.length])
            self.after = max(self.after, delta.after)

    def since(self, offset: int, after: int) -> Delta:
        self._text.seek(offset)
        return replace(self._of, offset=offset, text=self._text.read(), after=after)


class Bookmark:
    """How far one watcher has got, in the log and in the blocks of the running turn."""

    def __init__(self, seq: int) -> None:
        self.seq = seq
        self._stale_before = seq
        """A block last written before this seq may have been said without this watcher seeing."""
        self._offsets: dict[str, int] = {}

    def pass_event(self, event: AnyEvent) -> None:
        pruned = event.seq != self.seq + 1
        if pruned or event.kind in (EventKind.TURN_ENDED, EventKind.ERASED):
            self._stale_before = event.seq
            self._offsets.clear()
        if event.kind == EventKind.SAID:
            self._offsets[event.payload["block_id"]] = MAX_CHARS
        self.seq = event.seq

    def next_delta(self, block: Block | None) -> Delta | None:
        """The text that is new to this watcher, once it has had the events that came before."""
        if not block or not self._stale_before <= block.after <= self.seq:
            return None
        if (offset := self._offsets.get(block.id, 0)) >= block.length:
            return None
        self._offsets[block.id] = block.length
        return block.since(offset, self.seq)
