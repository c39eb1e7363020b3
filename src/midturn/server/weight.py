"""Telling what a JSON text will cost to parse and check, while it arrives.

A parser keeps the GIL, so a thread alone does not keep it from holding up a halt. Files in base64
are cheap. Many values are costly, and so is long text, which can take four bytes a character.
"""

import re

_FILE_KEYS = (b"data", b"url", b"value")
"""Where the gateway, the AI SDK and AG-UI put a file."""
_WIDE_ESCAPE = re.compile(rb"\\u0?[1-9a-fA-F]")


class Weight:
    """Counts the bytes of a JSON text that comes in chunks, cut anywhere.

    Attributes:
        size: All of them.
        structure: Quotes, and all outside strings that is not white space.
    """

    def __init__(self) -> None:
        self.size = self.structure = self._earlier_text = self._length = 0
        self._in_string = self._is_file = self._escaped = False
        self._start = b""

    @property
    def text(self) -> int:
        """All in strings that are not files."""
        return self._earlier_text + (0 if self._is_file else self._length)

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self._escaped:
            chunk = b"\\" + chunk
        if b"\\" in chunk:  # leave only the quotes that open and close strings
            chunk = chunk.replace(b"\\\\", b"\xff\xff").replace(b'\\"', b"\xff\xff")
        self._escaped = chunk.endswith(b"\\")
        first, *after_quotes = chunk.removesuffix(b"\\").split(b'"')
        self._add_piece(first)
        for piece in after_quotes:
            self._add_quote()
            self._add_piece(piece)

    def _add_quote(self) -> None:
        self.structure += 1
        self._in_string = not self._in_string
        if self._in_string:
            self._earlier_text, self._is_file = self.text, self._start in _FILE_KEYS
            self._start, self._length = b"", 0

    def _add_piece(self, piece: bytes) -> None:
        if not self._in_string:
            self.structure += len(piece.translate(None, b" \t\r\n"))
            return
        self._start = (self._start + piece[:8])[:8]
        self._length += len(piece)
        if self._is_file:
            self._is_file = piece.isascii() and not (b"\\" in piece and _WIDE_ESCAPE.search(piece))
