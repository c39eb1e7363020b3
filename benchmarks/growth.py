"""Whether a desk gets slower or bigger to resume as it ages."""

import time
import tracemalloc
from contextlib import asynccontextmanager

import psutil

from benchmarks.measure import Row, medians, megabytes, within
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk
from midturn.testing import ScriptedModel, Usage
from tests.support.floor import running

COMPACT_EVERY = 100
TEXT = "a report of a thousand characters " * 30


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
    """The seconds from starting a runner to its first reply, and the megabytes of its CLI."""
    receipt, started = await inbox.send("where are we?"), time.perf_counter()
    async with running(Desk(inbox, model.options()).run()):
        await inbox.wait(receipt.trigger_id)
        seconds = time.perf_counter() - started
        assert model.requests[-1].text.count(TEXT.strip()) > COMPACT_EVERY // 2, "it did not resume"
        clis = [child for child in psutil.Process().children() if child.name() == "claude"]
        return seconds, sum(megabytes(cli.pid) for cli in clis)


async def resuming(run, young=300, old=3000):
    async def seconds(desk):
        return (await resume(*desk))[0]

    async def memory(desk):
        tracemalloc.start()
        _, cli = await resume(*desk)
        _, runner = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return cli + runner / 2**20

    async with aged_desk(run.file(), young) as one, aged_desk(run.file(), old) as other:
        before, after = await medians(lambda: seconds(one), lambda: seconds(other))
        small, big = await memory(one), await memory(other)
    what, beside = f"Resuming a desk after {old:,} turns", f"after {young:,}"
    yield within(what, after, beside, before, 2)
    sizes = f"{big:,.0f} MB", f"{beside}: {small:,.0f} MB"
    yield Row(f"{what}: memory", *sizes, f"{big / small:.2f}x", "within 2x", big <= 2 * small)
