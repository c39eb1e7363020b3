"""Carrying live text from the process that runs a desk to those that watch it.

There are three packets, and any of them may be lost:

- `want`, from a watching process to all: the desks that it watches. It is repeated while it does.
  With an offset it also asks for the current block from there, after a join or a loss.
- `hello`, from a process that begins to publish, to all. Each watching process answers with `want`.
- `text`, to each process that wants the desk. With none, nothing is sent.
"""

import asyncio
import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from midturn.base.names import desk_key
from midturn.bus.blocks import MAX_CHARS, Block
from midturn.bus.changes import Changes, Head
from midturn.stores.bell import Bell
from midturn.values.events import Delta

REPEAT_SECONDS = 3.0
WANTED_SECONDS = 10.0
PAUSE_SECONDS = 0.005
"""Between `want` packets, so that a long list of desks does not overflow those who read it."""


class Publisher:
    """Sends the text that is written in this process."""

    def __init__(self, bell: Bell, changes: Changes) -> None:
        self._bell, self._changes, self._started = bell, changes, False
        self._wanted: dict[str, dict[str, float]] = {}
        """For each desk, the addresses that want its text, and until when."""

    def publish(self, head: Head, delta: Delta) -> None:
        self._start()
        if not head.block or head.block.id != delta.block_id:
            head.block = Block(delta)
        head.block.add(delta)
        head.wake_watchers()
        if delta.offset < MAX_CHARS:
            for address in self._wanted.get(desk_key(delta.desk), ()):
                self._send(address, delta)

    def _start(self) -> None:
        if not self._started and not self._changes.closed:
            self._started, listener = True, self._changes.listener
            listener.on_connect.append(self._greet)
            listener.on_packet.append(self._hear)
            listener.start()
            self._changes.scope.start(self._forget_the_silent())
            self._greet()

    def _greet(self) -> None:
        self._bell.send(None, _packet("hello"))

    def _hear(self, packet: bytes) -> None:
        match json.loads(packet):
            case ["want", address, desks] if address != self._bell.address:
                for desk, offset in desks.items():
                    self._note_want(address, desk, offset)

    def _note_want(self, address: str, desk: str, offset: int | None) -> None:
        addresses = self._wanted.setdefault(desk, {})
        if offset is None and address not in addresses:
            offset = 0
        addresses[address] = time.monotonic() + WANTED_SECONDS
        block = self._changes.head(desk).block
        if block and offset is not None and offset < block.length:
            self._send(address, block.since(offset, block.after))

    def _send(self, address: str, d: Delta) -> None:
        packet = _packet("text", d.desk, d.turn, d.block_id, d.offset, d.text, d.after)
        if len(packet) <= self._bell.room:
            self._bell.send(address, packet)
        elif half := len(d.text) // 2:
            self._send(address, replace(d, text=d.text[:half]))
            self._send(address, replace(d, text=d.text[half:], offset=d.offset + half))

    async def _forget_the_silent(self) -> None:
        while True:
            await asyncio.sleep(REPEAT_SECONDS)
            now = time.monotonic()
            self._wanted = {
                desk: current
                for desk, addresses in self._wanted.items()
                if (current := {a: until for a, until in addresses.items() if until > now})
            }


class Receiver:
    """Asks other processes for the text of the desks that are watched in this one."""

    def __init__(self, bell: Bell, changes: Changes) -> None:
        self._bell, self._changes, self._started = bell, changes, False
        self._watchers: Counter[str] = Counter()
        self._to_ask: dict[str, int | None] = {}
        self._asking = asyncio.Event()

    @contextmanager
    def watching(self, desk: str) -> Iterator[None]:
        """Meanwhile the desk's head, which the caller holds, gets the text."""
        self._changes.start()
        self._start()
        self._watchers[desk := desk_key(desk)] += 1
        if self._watchers[desk] == 1:
            self._ask(desk, 0)
        try:
            yield
        finally:
            self._watchers[desk] -= 1
            if not self._watchers[desk]:
                del self._watchers[desk]

    def _start(self) -> None:
        if not self._started:
            self._started, listener = True, self._changes.listener
            listener.on_connect.append(self._ask_for_all)
            listener.on_packet.append(self._hear)
            self._changes.scope.start(self._send_wants())
            self._changes.scope.start(self._repeat())

    def _hear(self, packet: bytes) -> None:
        match json.loads(packet):
            case ["hello"]:
                self._ask_for_all()
            case ["text", desk, *fields] if desk_key(desk) in self._watchers:
                self._receive(Delta(desk, *fields))

    def _receive(self, delta: Delta) -> None:
        head = self._changes.head(delta.desk)
        if not head.block or head.block.id != delta.block_id:
            if head.block and head.block.after > delta.after:
                return  # the last words of a runner that has since given the desk up
            head.block = Block(delta)
        head.block.add(delta)
        head.wake_watchers()
        if head.block.length < delta.offset:
            self._ask(desk_key(delta.desk), head.block.length)

    def _ask(self, desk: str, offset: int) -> None:
        self._to_ask[desk] = offset
        self._asking.set()

    def _ask_for_all(self) -> None:
        self._to_ask = dict.fromkeys(self._watchers) | self._to_ask
        self._asking.set()

    async def _repeat(self) -> None:
        while True:
            await asyncio.sleep(REPEAT_SECONDS)
            self._ask_for_all()

    async def _send_wants(self) -> None:
        while await self._asking.wait():
            self._asking.clear()
            wants, self._to_ask = list(self._to_ask.items()), {}
            for packet in self._packets(wants):
                self._bell.send(None, packet)
                await asyncio.sleep(PAUSE_SECONDS)

    def _packets(self, wants: list[tuple[str, int | None]]) -> Iterator[bytes]:
        packet = _packet("want", self._bell.address, dict(wants))
        if wants and len(packet) <= self._bell.room:
            yield packet
        elif half := len(wants) // 2:
            yield from self._packets(wants[:half])
            yield from self._packets(wants[half:])


def _packet(*fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="surrogatepass")
