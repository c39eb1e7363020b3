"""Live text for a client that can only append.

A delta may be lost, repeated or late. One is passed on only where it fits the end of what the
client has, and the `said` event supplies the rest.
"""

import io
from collections.abc import Iterator, Mapping

from midturn.server.chat.parts import Part, TextEnd, TextPiece, TextStart
from midturn.values.events import Delta


class Writing:
    """The blocks of text of one stream. `shown` is what the client had of each beforehand."""

    def __init__(self, shown: Mapping[str, str]) -> None:
        self._shown = shown
        self._open: dict[str, io.StringIO] = {}
        self._ended: set[str] = set()

    def delta(self, delta: Delta) -> Iterator[Part]:
        block = delta.block_id
        known = self._open[block].tell() if block in self._open else len(self._text(block))
        if block not in self._ended and delta.offset <= known:
            yield from self._append(block, delta.text[known - delta.offset :])

    def said(self, block: str, text: str) -> Iterator[Part]:
        while not text.startswith(known := self._text(block)):  # it cannot be taken back
            yield from self._end(block)
            block += "+"
        yield from self._append(block, text[len(known) :])
        yield from self._end(block)

    def close(self) -> Iterator[Part]:
        for block in list(self._open):
            yield from self._end(block)

    def _text(self, block: str) -> str:
        return self._open[block].getvalue() if block in self._open else self._shown.get(block, "")

    def _append(self, block: str, text: str) -> Iterator[Part]:
        if not text:
            return
        if block not in self._open:
            self._open[block] = io.StringIO()
            self._open[block].write(self._shown.get(block, ""))
            yield TextStart(block)
        self._open[block].write(text)
        yield TextPiece(block, text)

    def _end(self, block: str) -> Iterator[Part]:
        self._ended.add(block)
        if self._open.pop(block, None):
            yield TextEnd(block)
