"""Durable sends beside other queues."""

import asyncio
import json
from functools import partial

import asyncpg
from huey.storage import SqliteStorage
from pgqueuer import AsyncpgPoolDriver, Queries

from benchmarks.measure import faster, medians, timed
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


async def pgqueuer(server, each):
    async with asyncpg.create_pool(server.new_database()) as pool:
        await (queries := Queries(AsyncpgPoolDriver(pool))).install()
        return await rate([partial(queries.enqueue, "desk", PAYLOAD)] * 100, each)


async def sends(run):
    rounds = run.size(5, 1)
    many, threads, blocking, one, one_thread = await medians(
        partial(ours, run.file, 100, 100),
        partial(huey, run, 100, 20, threads=True),
        partial(huey, run, 100, 20, threads=False),
        partial(ours, run.file, 1, 500),
        partial(huey, run, 1, 500, threads=True),
        rounds=rounds,
    )
    yield faster("100 senders on 100 desks, SQLite", many, "huey, on threads", threads, 4)
    yield faster("The same", many, "huey, blocking the loop", blocking, 4)
    yield faster("One sender, SQLite", one, "huey, on a thread", one_thread)
    with Postgres() as server:
        many, theirs = await medians(
            partial(ours, server.new_database, 100, 100),
            partial(pgqueuer, server, 20),
            rounds=rounds,
        )
    yield faster("100 senders on 100 desks, PostgreSQL", many, "PgQueuer", theirs, 2)
