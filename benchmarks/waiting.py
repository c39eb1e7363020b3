"""Processes that wait: how soon they wake, and what they cost meanwhile."""

import asyncio
import statistics
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.measure import Row, at_rest, child, in_batches, mb, memory, ms, p99, share_of_a_core
from midturn import EventBus, SteeringInbox
from midturn.claude import Worker
from midturn.testing import ScriptedModel
from midturn.testing.sandbox import sealed_options


async def subscribe(location):
    async with EventBus(location) as bus:
        async for event in bus.subscribe("equities"):
            print((datetime.now(UTC) - event.created_at).total_seconds())


async def subscriber(run, store, location):
    sends = run.size(300, 50)
    async with EventBus(location) as bus, child(subscribe, location) as process:
        inbox, delays = SteeringInbox(bus, "equities"), []
        await inbox.configure(max_waiting=sends)
        await process.stdout.readline()
        for _ in range(sends):
            await asyncio.sleep(0.005)
            await inbox.send("make it 50")
            delays.append(float(await process.stdout.readline()))
        idle = await share_of_a_core(process.pid, seconds=run.size(3, 1))
    row = Row(
        f"A send to a subscriber in another process, {store}",
        f"median {ms(statistics.median(delays))}",
        "",
        f"p99 {ms(p99(delays))}; idle, {idle:.1%} of a core",
        "under 10 ms and 1%",
        p99(delays) < 0.01 and idle < 0.01,
    )
    return [row]


async def work(location, model_url):
    with tempfile.TemporaryDirectory() as home:
        async with EventBus(location) as bus:
            print("ready")
            await Worker(bus, lambda _: sealed_options(model_url, Path(home)), idle=0.2).run()


async def idle_desks(run, store, location):
    count = run.size(10_000, 500)
    async with (
        ScriptedModel() as model,
        EventBus(location) as bus,
        child(work, location, model.url) as one,
        child(work, location, model.url) as two,
    ):
        await asyncio.gather(one.stdout.readline(), two.stdout.readline())
        before = memory(one.pid) + memory(two.pid)
        inboxes = [SteeringInbox(bus, f"desk-{n}") for n in range(count)]
        await in_batches(inbox.send("for later", mode="note") for inbox in inboxes)
        for inbox in inboxes[::2500]:
            await inbox.wait((await inbox.send("position?")).trigger_id)
        while any(psutil.Process(worker.pid).children() for worker in (one, two)):
            await asyncio.sleep(0.1)
        await asyncio.gather(at_rest(one.pid), at_rest(two.pid))
        idle = await share_of_a_core(one.pid, two.pid, seconds=run.size(4, 1))
        after = memory(one.pid) + memory(two.pid)
    what, beside = f"{count:,} idle desks on two workers, {store}", f"no desks: {mb(before)}"
    return [Row(what, mb(after), beside, f"{idle:.1%} of a core", "under 2%", idle < 0.02)]


async def waiting(run):
    for measure in (subscriber, idle_desks):
        for row in await run.on_both_stores(measure):
            yield row
