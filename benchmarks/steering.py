"""From `send()` to the model request that holds the message, and the cost of a quiet round."""

import asyncio
import itertools
import random
import statistics
import time
import uuid
from collections import defaultdict
from contextlib import asynccontextmanager
from typing import NamedTuple

from claude_agent_sdk import ClaudeSDKClient, HookMatcher

from benchmarks.measure import Row, medians, ms, within
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk, with_steering
from midturn.testing import ScriptedModel, Think
from tests.support.floor import QUOTE, Broker, order, quote, running

TURNS, AT_ONCE, STOP = 240, 8, "stop that"


class Workload(NamedTuple):
    """Ranges: of thinking before a round, of calls in it, and of each kind of call's seconds."""

    think: tuple
    calls: tuple
    quotes: list
    orders: tuple

    def turn(self, rng):
        """Three replies, and the moment at which the message comes."""
        replies, length, quantities = [], 0, itertools.count(1)
        for _ in range(3):
            replies.append(reply := [Think(rng.uniform(*self.think))])
            length += reply[0].seconds
            for span in rng.choices([*self.quotes, self.orders], k=rng.randint(*self.calls)):
                length += (seconds := rng.uniform(*span))
                is_order = span is self.orders
                reply.append(
                    order(next(quantities), seconds=seconds) if is_order else quote(seconds=seconds)
                )
        return replies, rng.uniform(0, length)


REFERENCE = Workload((0.4, 1.6), (1, 3), [(0.05, 0.3), (0.5, 1.5)], (0.1, 0.3))
LONG_THOUGHTS = Workload((1.5, 3.5), (1, 1), [(0.05, 0.2)], (0.5, 1.5))


@asynccontextmanager
async def sdk_queue(options, priority):
    async def send(text):
        async def message():
            body = {"role": "user", "content": text}
            yield {"type": "user", "message": body, "uuid": str(uuid.uuid4()), "priority": priority}

        await client.query(message())
        return []

    async def read():
        async for _ in client.receive_messages():
            pass

    async with ClaudeSDKClient(options) as client, running(read()):
        yield send
        await client.interrupt()


@asynccontextmanager
async def desk(options, mode):
    async def send(text):
        return [call.input.get("qty") for call in (await inbox.send(text, mode=mode)).in_flight]

    async with EventBus(options.cwd / "desks.db") as bus:
        inbox = SteeringInbox(bus, "equities")
        async with running(Desk(inbox, options, read_only=[QUOTE]).run()):
            yield send


CONTENDERS = {
    "SDK query()": (sdk_queue, "next"),
    "midturn steer": (desk, "steer"),
    'SDK priority "now"': (sdk_queue, "now"),
    "midturn now": (desk, "now"),
}


class Trial(NamedTuple):
    wait: float
    stale: int
    cut: int
    behind_an_order: bool


async def interject(name, replies, moment):
    (connect, how), broker, plan = CONTENDERS[name], Broker(), iter(replies)
    async with (
        ScriptedModel(lambda r: "done" if STOP in r.text else next(plan, "done")) as model,
        connect(model.options(**broker.options()), how) as send,
    ):
        await send("work the order")
        await model.request(0)
        await asyncio.sleep(moment)
        sent, behind = time.monotonic(), broker.orders != broker.fills
        known = {*await send(STOP), *broker.orders}
        heard = await model.heard(STOP)
        await asyncio.sleep(0.4)
        cut = len(broker.orders) - len(broker.fills)
        return Trial(heard.at - sent, len(set(broker.orders) - known), cut, behind)


class Result(NamedTuple):
    mean: float
    median: float
    unhindered: float
    """The median of the turns in which no order was running."""
    stale: int
    cut: int

    @classmethod
    def of(cls, trials):
        waits, stale, cut, _ = zip(*trials, strict=True)
        unhindered = statistics.median(t.wait for t in trials if not t.behind_an_order)
        return cls(
            statistics.mean(waits), statistics.median(waits), unhindered, sum(stale), sum(cut)
        )

    def show(self, figure):
        return f"{ms(getattr(self, figure))}, {self.stale} stale, {self.cut} cut"


async def race(workload, count, seed):
    rng, places, trials = random.Random(seed), asyncio.Semaphore(AT_ONCE), defaultdict(list)

    async def trial(name, turn):
        async with places:
            trials[name].append(await interject(name, *turn))

    turns = [workload.turn(rng) for _ in range(count)]
    await asyncio.gather(*(trial(name, turn) for turn in turns for name in CONTENDERS))
    return {name: Result.of(trials[name]) for name in CONTENDERS}


def rows(title, results, targets):
    queue, steer, sdk_now, now = results.values()
    for mode, ours, times in [("steer", steer, 2), ("now", now, 20)]:
        gain = queue.mean / ours.mean
        yield Row(
            f"{title}, `{mode}`, mean",
            ours.show("mean"),
            f"SDK `query()`: {queue.show('mean')}",
            f"{gain:.2f}x sooner",
            f"at least {times}x" * targets,
            gain >= times and not ours.stale + ours.cut,
        )
    cost = now.median / sdk_now.median
    yield Row(
        f"{title}, `now`, median",
        now.show("median"),
        f"SDK `now`: {sdk_now.show('median')}",
        f"{cost:.2f}x the time",
        "within 1.25x" * targets,
        cost <= 1.25 and not now.cut,
    )
    beside, cost = f"SDK `now`: {ms(sdk_now.unhindered)}", now.unhindered / sdk_now.unhindered
    yield Row(
        "The same, with no order running", ms(now.unhindered), beside, f"{cost:.2f}x the time"
    )


async def latency(run):
    results = await race(REFERENCE, TURNS, run.seed)
    if run.chart:
        from benchmarks.chart import draw

        draw(results, TURNS, run.chart)
    for row in rows("Send to request", results, targets=True):
        yield row


async def floor(run):
    """What the script alone allows `steer` and the SDK's queue, with no overhead at all."""

    def waits(replies, moment):
        clock = 0
        for reply in replies:
            seconds = [s.seconds if isinstance(s, Think) else s.input["seconds"] for s in reply]
            ends = [clock + end for end in itertools.accumulate(seconds)]
            if moment <= (clock := ends[-1]):
                break
        return next(end for end in ends if end >= moment) - moment, clock - moment

    for count in (TURNS, 100_000):
        rng = random.Random(run.seed)
        columns = zip(*(waits(*REFERENCE.turn(rng)) for _ in range(count)), strict=True)
        step, batch = map(statistics.mean, columns)
        beside = f"after the batch: {ms(batch)}"
        yield Row(
            f"The script's own wait, {count:,} turns",
            ms(step),
            beside,
            f"{batch / step:.2f}x sooner",
        )


async def long_thoughts(run):
    for row in rows("Long thoughts", await race(LONG_THOUGHTS, 60, run.seed), targets=False):
        yield row


@asynccontextmanager
async def idle_hooks(options, _):
    """The SDK with a callback that does nothing on each event that midturn hooks."""

    async def nothing(*_):
        return {}

    async with EventBus(options.cwd / "desks.db") as bus:
        events = with_steering(options, SteeringInbox(bus, "unused")).hooks
    options.hooks = {event: [HookMatcher(hooks=[nothing])] for event in events}
    async with sdk_queue(options, "next") as send:
        yield send


async def quiet_round(_):
    async def measure(connect):
        async with (
            ScriptedModel([order(n) if n % 2 else quote() for n in range(40)]) as model,
            connect(model.options(**Broker().options()), "steer") as send,
        ):
            await send("work the order")
            await model.request(40)
        return statistics.median(b.at - a.at for a, b in itertools.pairwise(model.requests))

    ours, theirs = await medians(lambda: measure(desk), lambda: measure(idle_hooks), rounds=9)
    yield within("A tool round with nothing waiting", ours, "no-op hooks", theirs, 1.25)
