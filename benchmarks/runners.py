"""How soon a desk runs when its runner has died, or its worker is crowded."""

import asyncio
import signal
import time
from contextlib import ExitStack, closing

from benchmarks.measure import Row, always_under, at_rest, in_batches, ms
from midturn import EventBus, SteeringInbox
from midturn.claude import Worker
from midturn.testing import ScriptedModel, Think
from tests.support.floor import ORDER, Broker, event, order, running
from tests.support.runner_process import RunnerProcess

PLACES = 4


async def after_kills(run, store, location):
    claims, requests = [], []
    async with (
        ScriptedModel(lambda request: "done" if request.index % 2 else Think(60)) as model,
        EventBus(location) as bus,
    ):
        with ExitStack() as stack:

            def start():
                process = RunnerProcess(location, "equities", model.url, str(run.folder))
                return stack.enter_context(closing(process))

            inbox, owner = SteeringInbox(bus, "equities"), start()
            for n in range(run.size(3, 1)):
                receipt = await inbox.send("work the order")
                await model.request(2 * n)
                await at_rest((standby := start()).pid)
                killed = time.monotonic()
                owner.signal(signal.SIGKILL)
                await event(inbox, "claimed", n + 2)
                claims.append(time.monotonic() - killed)
                requests.append((await model.request(2 * n + 1)).at - killed)
                await inbox.wait(receipt.trigger_id)
                owner = standby
    beside = f"its first request to the model: at most {ms(max(requests))}"
    return [always_under(f"From a kill until the standby has the desk, {store}", claims, 1, beside)]


async def takeover(run):
    for row in await run.on_both_stores(after_kills):
        yield row


def starts(what, seconds):
    return Row(what, ms(seconds), "", "", "under 2,000 ms", seconds < 2)


async def behind_declined_desks(run, store, location):
    count = run.size(10_000, 500)
    async with EventBus(location) as bus:
        await in_batches(SteeringInbox(bus, f"other-{n}").send("go") for n in range(count))
        await SteeringInbox(bus, "ours").send("work the order")
    async with ScriptedModel() as model, EventBus(location) as bus:
        worker = Worker(bus, lambda name: model.options() if name == "ours" else None)
        started = time.monotonic()
        async with running(worker.run()):
            seconds = (await model.request(0)).at - started
    return [starts(f"Behind {count:,} desks that the factory declines, {store}", seconds)]


async def behind_parked_desks(run, store, location):
    places, broker = run.size(PLACES, 1), Broker()
    async with (
        ScriptedModel(lambda request: "done" if "position?" in request.text else order(5)) as model,
        EventBus(location) as bus,
    ):
        worker = Worker(
            bus, lambda _: model.options(**broker.options()), max_desks=places, approve=[ORDER]
        )
        async with running(worker.run()):
            parked = [SteeringInbox(bus, f"parked-{n}") for n in range(2 * places)]
            await asyncio.gather(*(inbox.send("work the order") for inbox in parked))
            await asyncio.gather(*(event(inbox, "approval_requested") for inbox in parked))
            sent = time.monotonic()
            await SteeringInbox(bus, "ours").send("position?")
            seconds = (await model.heard("position?")).at - sent
    return [starts(f"Behind {len(parked)} desks that wait for approval, {store}", seconds)]


async def crowded_worker(run):
    for crowd in (behind_declined_desks, behind_parked_desks):
        for row in await run.on_both_stores(crowd):
            yield row
