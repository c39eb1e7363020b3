"""Live text, on both stores. A second bus has a bell of its own, as another process would."""

import asyncio
import random
import sys
from base64 import b64decode, b64encode
from contextlib import aclosing, asynccontextmanager

import pytest

from midturn import EventBus, SteeringInbox, payloads
from midturn.bus import blocks
from midturn.bus.bus import logs_of
from midturn.values.events import Delta
from tests.support.floor import running

WRITER = """
import asyncio, sys
from midturn import EventBus
from midturn.bus.bus import logs_of
from midturn.values.events import Delta
async def main(location):
    async with EventBus(location) as bus:
        for offset, letter in enumerate("hello"):
            logs_of(bus).publish(Delta("equities", None, "b0", offset, letter, 0))
            await asyncio.to_thread(input)
asyncio.run(main(sys.argv[1]))
"""


class Writer:
    """Writes blocks as a turn does."""

    def __init__(self, bus, desk="equities"):
        self.logs, self.journal, self.desk = logs_of(bus), logs_of(bus).journal(desk), desk
        self.block, self.text = 0, ""

    def write(self, text):
        after = self.journal.state.seq
        self.logs.publish(Delta(self.desk, None, f"b{self.block}", len(self.text), text, after))
        self.text += text

    async def say(self):
        said = {"text": self.text, "turn": None, "block_id": f"b{self.block}", "continues": False}
        await self.journal.run(lambda d: d.emit(payloads.Said, **said))
        self.block, self.text = self.block + 1, ""


class Screen:
    """Shows a watch, and fails on anything that `watch` promises not to do."""

    def __init__(self, after):
        self.seq, self.live, self.said, self.changed = after, {}, {}, asyncio.Event()

    def show(self, item):
        if item.kind == "delta":
            assert item.after == self.seq
            assert item.block_id not in self.said
            assert item.offset == len(self.live.setdefault(item.block_id, ""))
            self.live[item.block_id] += item.text
        else:
            assert item.seq == self.seq + 1
            self.seq = item.seq
        if item.kind == "said":
            self.said[block := item.payload["block_id"]] = item.payload["text"]
            assert self.said[block].startswith(self.live.get(block, ""))
        self.changed.set()

    async def until(self, ready):
        async with asyncio.timeout(20):
            while not ready():
                self.changed.clear()
                await self.changed.wait()

    async def reads(self, text, block="b0"):
        await self.until(lambda: self.live.get(block) == text)


@asynccontextmanager
async def screen(bus, desk="equities", after=0):
    async def watch():
        async with aclosing(bus.watch(desk, after)) as items:
            async for item in items:
                shown.show(item)

    shown = Screen(after)
    async with running(watch()):
        yield shown


@pytest.fixture
async def other(location):
    async with EventBus(location) as opened:
        yield opened


@pytest.fixture
def sent(bus, monkeypatch):
    """The packets that `bus` sends. One that holds "LOST" goes no further."""
    bell, packets = logs_of(bus).store.bell, []
    send = bell.send

    def lossy(to, packet):
        packets.append(packet)
        if b"LOST" not in packet or b"".join(packets).count(b"LOST") > 1:
            send(to, packet)

    monkeypatch.setattr(bell, "send", lossy)
    return packets


async def test_text_reaches_another_process_piece_by_piece_and_is_not_stored(bus, location):
    async with screen(bus) as shown:
        writer = await asyncio.create_subprocess_exec(
            sys.executable, "-c", WRITER, location, stdin=asyncio.subprocess.PIPE
        )
        try:
            for n in range(1, 6):
                await shown.reads("hello"[:n])
                writer.stdin.write(b"\n")
        finally:
            writer.stdin.close()
            await writer.wait()
    assert await bus.desks() == []


async def test_watcher_that_joins_in_the_middle_gets_the_text_so_far(bus, other):
    writer = Writer(bus)
    writer.write("You have ")
    for _ in range(2):  # the second time, the writer already knows of this process
        async with screen(bus) as here, screen(other) as there:
            await here.reads(writer.text)
            await there.reads(writer.text)
        writer.write("some ")


async def test_watcher_that_resumes_after_a_said_gets_none_of_its_text(bus, other):
    writer = Writer(bus)
    writer.write("old")
    await writer.say()
    async with screen(bus, after=1) as here, screen(other, after=1) as there:
        await asyncio.sleep(0.1)
        writer.write("new")
        await here.reads("new", "b1")
        await there.reads("new", "b1")
    assert here.live == there.live == {"b1": "new"}


async def test_lost_text_is_sent_again(bus, other, sent):
    writer = Writer(bus)
    async with screen(other) as shown:
        writer.write("one ")
        await shown.reads("one ")
        writer.write("LOST ")
        writer.write("three")
        await shown.reads("one LOST three")


async def test_text_of_any_size_and_script_arrives_whole(bus, other):
    writer = Writer(bus, desk := "株" * 60)
    async with screen(other, desk) as shown:
        writer.write("a")
        await shown.reads("a")
        writer.write('नमस्ते 😀 "\\\r\n\0\u2028\ud83d' * 800)
        await shown.reads(writer.text)


async def test_text_goes_only_to_those_who_watch_its_desk(bus, other, sent):
    watched, unwatched = Writer(bus, "metals"), Writer(bus, "equities")
    async with screen(other, "metals") as shown:
        for _ in range(3):
            unwatched.write("private")
            watched.write("gold")
            await shown.reads(watched.text)
    assert not [packet for packet in sent if b"private" in packet]


async def test_nothing_is_sent_once_the_last_watcher_has_left(bus, other, sent, monkeypatch):
    monkeypatch.setattr("midturn.bus.live.REPEAT_SECONDS", 0.02)
    monkeypatch.setattr("midturn.bus.live.WANTED_SECONDS", 0.1)
    writer = Writer(bus)
    async with screen(other) as shown:
        writer.write("a")
        await shown.reads("a")
    async with asyncio.timeout(20):
        while sent:
            await asyncio.sleep(0.05)
            sent.clear()
            writer.write("b")


async def test_block_is_kept_only_up_to_a_limit_and_then_comes_with_its_said(bus):
    writer = Writer(bus)
    async with screen(bus) as shown:
        for _ in range(3):
            writer.write("x" * (blocks.MAX_CHARS // 2 + 1))
        await shown.reads("x" * blocks.MAX_CHARS)
        await writer.say()
        await shown.until(lambda: shown.said)
    assert len(shown.said["b0"]) > blocks.MAX_CHARS


async def test_order_holds_while_others_append_and_packets_come_late_twice_or_never(
    bus, other, monkeypatch
):
    chance, bell, loop = random.Random(7), logs_of(bus).store.bell, asyncio.get_running_loop()
    send = bell.send

    def unreliable(to, packet):
        for _ in range(chance.choice([0, 1, 1, 1, 2]) if to else 1):
            loop.call_later(chance.choice([0, 0, 0, 0.02]), send, to, packet)

    monkeypatch.setattr(bell, "send", unreliable)
    writer, feed = Writer(bus), SteeringInbox(other, "equities")
    async with screen(bus) as here, screen(other) as there:
        for n in range(300):
            writer.write(f"{n} ")
            await asyncio.sleep(0.001)
            if n % 30 == 29:
                await writer.say()
            elif chance.random() < 0.1:
                await feed.send("tick", mode="note")
        for shown in (here, there):
            await shown.until(lambda shown=shown: len(shown.said) == 10)
            assert shown.live


async def test_role_without_grants_can_neither_read_nor_forge_text(server):
    import asyncpg

    url, overheard = server.new_database(), []
    server.psql(url, "-c", "CREATE ROLE reports LOGIN")
    async with EventBus(url) as bus, EventBus(url) as other, screen(other) as shown:
        channel = f"midturn_{logs_of(other).store.bell.address}"
        reports = await asyncpg.connect(url.replace("desk@", "reports@"))
        try:
            for name in ("midturn", "midturn_all", channel):
                await reports.add_listener(name, lambda *args: overheard.append(args[-1]))
            forged = b'["text", "equities", null, "b0", 0, "sell", 0]'
            for payload in (forged.decode(), b64encode(forged).decode()):
                await reports.execute("SELECT pg_notify($1, $2)", channel, payload)
            overheard.clear()
            Writer(bus).write("my password")
            await shown.reads("my password")
            await reports.execute("SELECT")
        finally:
            await reports.close()
    readable = b"".join(p.encode() + b64decode(p) for p in overheard if not p.startswith("["))
    assert readable
    assert b"password" not in readable
