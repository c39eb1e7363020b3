"""Durable sends beside other queues, and on a log that has grown old."""

import asyncio
import json
import statistics
import subprocess
from functools import partial
from pathlib import Path

import asyncpg
from huey.storage import SqliteStorage
from pgqueuer import AsyncpgPoolDriver, Queries

from benchmarks.measure import Row, child, faster, medians, megabytes, ms, timed
from midturn import EventBus, SteeringInbox
from tests.support.postgres import Postgres

TEXT = "Stop, make it 50 and keep the limit at 1520.40."
PAYLOAD = json.dumps({"sender": "asha", "text": TEXT}).encode()


async def rate(senders, each):
    """Sends a second, when each sender awaits one before it makes the next."""

    async def keep_sending(send):
        for _ in range(each):
            await send()

    return len(senders) * each / await timed(asyncio.gather(*map(keep_sending, senders)))


async def ours(fresh_store, desks, each):
    async with EventBus(fresh_store()) as bus:
        inboxes = [SteeringInbox(bus, f"desk-{n}") for n in range(desks)]
        await asyncio.gather(*(inbox.configure(max_waiting=each) for inbox in inboxes))
        return await rate([partial(inbox.send, TEXT, sender="asha") for inbox in inboxes], each)


async def huey(run, senders, each, *, threads):
    queue = SqliteStorage(filename=run.file(), fsync=True)

    async def blocking():
        queue.enqueue(PAYLOAD)

    send = partial(asyncio.to_thread, queue.enqueue, PAYLOAD) if threads else blocking
    return await rate([send] * senders, each)


async def sqlite(run):
    many, *hueys = await medians(
        partial(ours, run.file, 100, 100),
        partial(huey, run, 100, 20, threads=True),
        partial(huey, run, 100, 20, threads=False),
    )
    yield faster("Durable sends, 100 senders on 100 desks", many, "huey, threads", hueys[0], 4)
    yield faster("The same", many, "huey, blocking the loop", hueys[1], 4)
    one, theirs = await medians(
        partial(ours, run.file, 1, 1000), partial(huey, run, 1, 1000, threads=True), rounds=9
    )
    yield faster("Durable sends, one sender", one, "huey, `to_thread`", theirs, 1)


async def postgres(_):
    async def pgqueuer():
        async with asyncpg.create_pool(server.new_database()) as pool:
            await (queries := Queries(AsyncpgPoolDriver(pool))).install()
            return await rate([partial(queries.enqueue, "desk", PAYLOAD)] * 100, 30)

    with Postgres() as server:
        many, theirs = await medians(partial(ours, server.new_database, 100, 100), pgqueuer)
    yield faster("Sends on PostgreSQL, 100 senders", many, "PgQueuer", theirs, 2)


async def in_memory(run):
    script = Path(__file__).with_name("in_memory.py")
    costs = json.loads(subprocess.check_output([run.peers, "-W", "ignore", script, TEXT]))
    alone = 1 / await ours(run.file, 1, 1000)
    for peer, cost in costs.items():
        beside = f"{peer}, which stores nothing: {cost * 1e6:.1f} µs"
        yield Row("One send", f"{alone * 1e6:.0f} µs", beside, f"{alone / cost:.0f}x the time")


async def fill(path, events):
    """A desk whose messages are sent and answered, 50 to a turn."""
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, "equities")
        while (await inbox.overview()).seq < events:
            await asyncio.gather(*(inbox.send(TEXT, sender="asha") for _ in range(50)))
            async with inbox.turn() as turn:
                turn.reply = "done"


async def probe(path):
    async def open_and_send():
        async with EventBus(path) as bus:
            inbox = SteeringInbox(bus, "equities")
            opening = await timed(inbox.overview())
            sending = await timed(inbox.send(TEXT))
            await inbox.discard()
            return opening, sending

    times = [await open_and_send() for _ in range(200)]
    print([*map(statistics.median, zip(*times, strict=True)), megabytes(None)])


async def old_desk(run):
    figures = []
    for events in (1000, 1_000_000):
        await fill(path := run.file(), events)
        async with child(probe, path) as process:
            figures.append(json.loads(await process.stdout.readline()))
    titles = ("Opening a desk", ms), ("A send", ms), ("Memory", "{:.0f} MB".format)
    for (what, show), young, old in zip(titles, *figures, strict=True):
        beside, growth = f"at 1,000: {show(young)}", old / young
        yield Row(
            f"{what} at 1,000,000 events",
            show(old),
            beside,
            f"{growth:.2f}x",
            "within 2x",
            growth <= 2,
        )
