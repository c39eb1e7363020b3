"""A run: some desks on one store work through a plan of faults, and are then judged."""

import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, closing
from pathlib import Path

from benchmarks.chaos.faults import NEED_POSTGRES, OF_ALL_DESKS, OF_ONE_DESK
from benchmarks.chaos.lane import Lane, together
from benchmarks.chaos.provider import PIN, Provider
from benchmarks.chaos.storage import Storage
from benchmarks.chaos.verdict import verdict
from midturn.testing import ScriptedModel

FAULTS = {fault.__name__: fault for fault in OF_ONE_DESK + OF_ALL_DESKS}
STUCK_SECONDS = 60


def plan(store, seed, count=None, names=FAULTS):
    """Rounds of each kind of fault, shuffled, with those of all desks last. By default, one."""
    kinds = [f for f in map(FAULTS.get, names) if store == "postgres" or f not in NEED_POSTGRES]
    rng = random.Random(seed)

    def rounds():
        while kinds:
            yield from sorted(rng.sample(kinds, len(kinds)), key=OF_ALL_DESKS.__contains__)

    return list(itertools.islice(rounds(), count or len(kinds)))


async def run(store, seed, faults, desks):
    began = time.monotonic()
    async with Storage(store) as storage, AsyncExitStack() as stack:
        lanes = []
        for n in range(desks):
            model = await stack.enter_async_context(ScriptedModel(Provider()))
            journal = stack.enter_context(tempfile.TemporaryDirectory())
            lane = Lane(f"lane-{n}", seed, storage, model, journal)
            lanes.append(stack.enter_context(closing(lane)))
            await lane.inbox.pin(PIN, key="limit")
        await _work([_nothing], lanes)
        for shared, some in itertools.groupby(faults, OF_ALL_DESKS.__contains__):
            crews = [lanes] if shared else [[lane] for lane in lanes]
            await together(_work(some, crew) for crew in crews)
        await _work([_nothing], lanes)  # in which the model is told of the last fault
        report = await _report(lanes)
    counts = Counter(fault.__name__ for fault in faults)
    return {"store": store, "faults": counts, **report, "took": round(time.monotonic() - began)}


async def _nothing(_):
    pass


async def _work(faults, lanes):
    """Take the next fault each time, until none is left or a desk has broken down."""
    for fault in faults:
        if any(lane.wrong for lane in lanes):
            return
        await _suffer(fault, lanes)


async def _suffer(fault, lanes):
    try:
        async with asyncio.timeout(STUCK_SECONDS):
            await fault(lanes[0] if fault in OF_ONE_DESK else lanes)
            await together(lane.recover() for lane in lanes)
    except TimeoutError:
        for lane in lanes:
            lane.wrong.append(f"stuck after {fault.__name__}: {(await lane.overview()).reason}")


async def _report(lanes):
    wrong, totals, seconds = [], Counter(), defaultdict(list)
    for lane in lanes:
        broken, counts = await verdict(lane)
        totals += counts
        for what, values in lane.seconds.items():
            seconds[what] += values
        if broken := lane.wrong + broken:
            broken.append(f"the evidence is in {await _keep_evidence(lane)}")
        wrong += [f"{lane.inbox.name}: {text}" for text in broken]
    timings = {
        what: {"median": round(statistics.median(values), 3), "max": round(max(values), 3)}
        for what, values in sorted(seconds.items())
    }
    return {**totals, "seconds": timings, "wrong": wrong}


async def _keep_evidence(lane):
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    history = await lane.storage.bus.history(lane.inbox.name)
    (folder / "log").write_text("".join(f"{e.seq} {e.kind} {e.payload}\n" for e in history))
    (folder / "orders").write_text(json.dumps(lane.orders(), indent=1))
    for request in lane.model.requests:
        (folder / f"request-{request.index}").write_text(request.text)
    return folder
