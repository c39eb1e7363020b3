"""Processes that wait: how soon they wake, and what they cost meanwhile."""

import asyncio
import statistics
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.measure import Row, child, megabytes, ms, share_of_a_core
from midturn import EventBus, SteeringInbox
from tests.support.postgres import Postgres

SENDS = 1000


async def subscribe(location):
    async with EventBus(location) as bus:
        async for event in bus.subscribe("equities"):
            print((datetime.now(UTC) - event.created_at).total_seconds())


async def wake(store, location):
    async with EventBus(location) as bus, child(subscribe, location) as process:
        inbox, delays = SteeringInbox(bus, "equities"), []
        await inbox.configure(max_waiting=SENDS)
        await process.stdout.readline()
        for _ in range(SENDS):
            await asyncio.sleep(0.005)
            await inbox.send("make it 50")
            delays.append(float(await process.stdout.readline()))
        idle = await share_of_a_core(process.pid)
    p99 = statistics.quantiles(delays, n=100)[-1]
    return Row(
        f"Send to a subscriber in another process, {store}",
        f"median {ms(statistics.median(delays))}",
        "",
        f"p99 {ms(p99)}; idle {idle:.1%} of a core",
        "under 10 ms and 1%",
        p99 < 0.01 and idle < 0.01,
    )


async def subscriber(run):
    yield await wake("SQLite", run.file())
    with Postgres() as server:
        yield await wake("PostgreSQL", server.new_database())


async def work(location, model_url):
    from midturn.claude import Worker
    from midturn.testing.sandbox import sealed_options

    with tempfile.TemporaryDirectory() as home:
        async with EventBus(location) as bus:
            print("ready")
            await Worker(bus, lambda _: sealed_options(model_url, Path(home)), idle=1).run()


async def idle_desks(run):
    from midturn.testing import ScriptedModel

    with Postgres() as server:
        for store, location in [("SQLite", run.file()), ("PostgreSQL", server.new_database())]:
            async with (
                ScriptedModel() as model,
                EventBus(location) as bus,
                child(work, location, model.url) as one,
                child(work, location, model.url) as two,
            ):
                await asyncio.gather(one.stdout.readline(), two.stdout.readline())
                before = megabytes(one.pid) + megabytes(two.pid)
                inboxes = [SteeringInbox(bus, f"desk-{n}") for n in range(10_000)]
                await asyncio.gather(*(inbox.send("for later", mode="note") for inbox in inboxes))
                for inbox in inboxes[::500]:
                    await inbox.wait((await inbox.send("position?")).trigger_id)
                while any(psutil.Process(worker.pid).children() for worker in (one, two)):
                    await asyncio.sleep(0.5)
                idle = await share_of_a_core(one.pid, two.pid)
                after = megabytes(one.pid) + megabytes(two.pid)
            yield Row(
                f"10,000 idle desks on two workers, {store}",
                f"{after:.0f} MB",
                f"no desks: {before:.0f} MB",
                f"{idle:.1%} of a core",
                "under 2%",
                idle < 0.02,
            )
