"""Whether the log, the time or the memory grows faster than the job."""

import json
import time
import tracemalloc
from contextlib import AsyncExitStack, asynccontextmanager

import psutil

from benchmarks.gateway import ask, connect
from benchmarks.long_log import fill, probe
from benchmarks.measure import at_rest, child, kb, mb, medians, memory, ms, within
from midturn import EventBus, SteeringInbox, ToolCall
from midturn.claude import Desk
from midturn.testing import ScriptedModel, Usage
from tests.support.command import serving
from tests.support.floor import running

COMPACT_EVERY = 100
TEXT = "a report of a thousand characters " * 30


async def log_bytes(inbox):
    return sum([len(event.body) async for event in inbox.bus.replay(inbox.name)])


async def log_of_steers(run, steers):
    async with EventBus(run.file()) as bus:
        await (inbox := SteeringInbox(bus, "equities")).send("work the order")
        async with inbox.turn() as turn:
            for n in range(steers):
                await inbox.send("make it 50")
                await inbox.take_text()
                await inbox.confirm()
                assert await turn.admit(ToolCall(f"call-{n}", "order", {"qty": 50}))
                await turn.end_call(f"call-{n}")
            turn.reply = "done"
        return await log_bytes(inbox)


async def log_of_notes(run, call_bytes):
    async with EventBus(run.file()) as bus:
        await (inbox := SteeringInbox(bus, "equities")).send("write the report")
        async with inbox.turn() as turn:
            await turn.admit(ToolCall("call", "write", {"text": "x" * call_bytes}))
            before = await log_bytes(inbox)
            for _ in range(50):
                await inbox.send("tick", mode="note")
            return await log_bytes(inbox) - before


async def stalled_streams(run, streams=30):
    async with EventBus(path := run.file()) as bus:
        inbox = SteeringInbox(bus, "equities")
        for _ in range(100):
            await inbox.send("x" * 260_000, mode="note")
    with serving(path) as server:
        before = memory(server.pid)
        async with AsyncExitStack() as stack:
            for _ in range(streams):
                await ask(await connect(stack, server.port), "GET /desks/equities/events")
            await at_rest(server.pid)
            after = memory(server.pid)
    what = f"A gateway's memory with {streams} stalled streams of a 26 MB log"
    return within(what, after, "with none", before, show=mb)


async def on_a_long_log(run):
    figures, events = [], run.size(100_000, 3000)
    for size in (1000, events):
        await fill(path := run.file(), size)
        async with child(probe, path) as process:
            figures.append(json.loads(await process.stdout.readline()))
    titles = ("Opening a desk", ms), ("A send", ms), ("Memory", mb)
    return [
        within(f"{what} at {events:,} events", long, "at 1,000", short, 2, show)
        for (what, show), short, long in zip(titles, *figures, strict=True)
    ]


async def growth(run):
    few, many = await log_of_steers(run, 50), await log_of_steers(run, 500)
    yield within("The log of a turn with 500 steers", many, "with 50", few, show=kb)
    small, big = await log_of_notes(run, 5), await log_of_notes(run, 5_000_000)
    yield within("The log of 50 notes during a 5 MB call", big, "a 5-byte call", small, show=kb)
    yield await stalled_streams(run)
    for row in await on_a_long_log(run):
        yield row


@asynccontextmanager
async def aged_desk(path, turns):
    """A desk that has run this many turns, and was last compacted half a cycle ago."""

    def script(request):
        del model.requests[:-1]
        return [TEXT, Usage(990_000)] if full else TEXT

    async with ScriptedModel(script) as model, EventBus(path) as bus:
        inbox = SteeringInbox(bus, "aged")
        async with running(Desk(inbox, model.options()).run()):
            for n in range(turns):
                full = n % COMPACT_EVERY == COMPACT_EVERY // 2
                await inbox.wait((await inbox.send(TEXT)).trigger_id)
        full = False
        yield inbox, model


async def resume(inbox, model):
    """The seconds from starting a runner to its first reply, and the memory of its CLI."""
    receipt, started = await inbox.send("where are we?"), time.perf_counter()
    async with running(Desk(inbox, model.options()).run()):
        await inbox.wait(receipt.trigger_id)
        seconds = time.perf_counter() - started
        assert model.requests[-1].text.count(TEXT.strip()) > COMPACT_EVERY // 2, "it did not resume"
        clis = [child for child in psutil.Process().children() if child.name() == "claude"]
        return seconds, sum(memory(cli.pid) for cli in clis)


async def resuming(run):
    async def seconds(desk):
        return (await resume(*desk))[0]

    async def peak(desk):
        tracemalloc.start()
        _, cli = await resume(*desk)
        _, runner = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return cli + runner

    young, old = run.size((300, 3000), (100, 200))
    async with aged_desk(run.file(), young) as one, aged_desk(run.file(), old) as other:
        before, after = await medians(
            lambda: seconds(one), lambda: seconds(other), rounds=run.size(3, 1)
        )
        small, big = await peak(one), await peak(other)
    what, beside = f"Resuming a desk after {old:,} turns", f"after {young:,}"
    yield within(what, after, beside, before, 2)
    yield within(f"{what}, memory", big, beside, small, 2, mb)
