"""From `send()` to the model request that holds the message, and the cost of a quiet round."""

import asyncio
import itertools
import statistics
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from claude_agent_sdk import ClaudeSDKClient, HookMatcher

from benchmarks.measure import Row, medians, ms, within
from benchmarks.workloads import INSTANT, LONG_THOUGHTS, WRITING, Turn, ends
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk, with_steering
from midturn.testing import ScriptedModel, Think
from tests.support.floor import QUOTE, Broker, order, quote, running

QUEUE, STEER, SDK_NOW, NOW = "SDK `query()`", "midturn `steer`", "SDK `now`", "midturn `now`"
SETTLE_SECONDS = 0.35
"""Time for an order that was already on its way to reach the broker."""
TURNS_A_CLI = 5
"""A CLI slows down as its conversation grows. `long_conversation` measures that by itself."""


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
    QUEUE: (sdk_queue, "next"),
    STEER: (desk, "steer"),
    SDK_NOW: (sdk_queue, "now"),
    NOW: (desk, "now"),
}


class Trial(NamedTuple):
    wait: float
    stale: int
    cut: int
    written: int


class Lane:
    """One contender's CLI, which plays turn after turn: starting one costs more than a turn."""

    def __init__(self):
        self.model, self.broker = ScriptedModel(self._reply), Broker()
        self._correction, self._replies = "", iter(())

    def _reply(self, request):
        return "done" if self._correction in request.text else next(self._replies, "done")

    async def open(self, stack, contender):
        connect, how = CONTENDERS[contender]
        await stack.enter_async_context(self.model)
        options = self.model.options(**self.broker.options())
        self._send = await stack.enter_async_context(connect(options, how))
        await self._send("good morning")
        await self.model.request(0)

    async def play(self, turn):
        model, orders, fills = self.model, self.broker.orders, self.broker.fills
        self._correction, self._replies = f"stop {uuid.uuid4()}", iter(turn.replies)
        for past in (model.requests, orders, fills):
            past.clear()
        await self._send("work the order")
        await model.request(0)
        await asyncio.sleep(turn.moment)
        sent = time.monotonic()
        known = {*await self._send(self._correction), *orders}
        before = self._written()
        heard = await model.heard(self._correction, timeout=60)
        await asyncio.sleep(SETTLE_SECONDS)
        stale, cut = len(set(orders) - known), len(orders) - len(fills)
        return Trial(heard.at - sent, stale, cut, self._written() - before)

    async def fill(self, calls):
        """Make the conversation longer by so many calls."""
        self.model.requests.clear()
        self._correction, self._replies = "never said", iter([[quote(), order(0)]] * (calls // 2))
        await self._send("work the order")
        await self.model.request(calls // 2, timeout=120)
        await asyncio.sleep(SETTLE_SECONDS)

    def _written(self):
        return sum(r.written for r in self.model.requests if self._correction not in r.text)


class Result(NamedTuple):
    mean: float
    median: float
    stale: int
    cut: int
    written: float

    @classmethod
    def of(cls, trials):
        waits, stale, cut, written = zip(*trials, strict=True)
        middle = statistics.mean(waits), statistics.median(waits)
        return cls(*middle, sum(stale), sum(cut), statistics.mean(written))

    def show(self, figure):
        return f"{ms(getattr(self, figure))}, {self.stale} stale, {self.cut} cut"


async def race(turns, contenders, lanes):
    """Every contender plays every turn. All play at once, so all meet the same load."""
    trials, size = {name: [] for name in contenders}, lanes * TURNS_A_CLI
    for first in range(0, len(turns), size):
        await heat(turns[first : first + size], trials, lanes)
    return {name: Result.of(trials[name]) for name in contenders}


async def heat(turns, trials, lanes):
    """Play some turns on new CLIs, and add to each contender's `trials`."""
    contenders, left = list(trials), {name: iter(turns) for name in trials}
    starting, together = asyncio.Semaphore(2), asyncio.Barrier(lanes * len(contenders))

    async def play(number, name):
        async with AsyncExitStack() as stack:
            async with starting:
                await (lane := Lane()).open(stack, name)
            await together.wait()  # no CLI starts or ends while a turn is timed
            await asyncio.sleep(SETTLE_SECONDS + number * 0.1)  # or all would begin in one burst
            for turn in left[name]:
                trials[name].append(await lane.play(turn))
            await together.wait()

    async with asyncio.TaskGroup() as group:
        for number, name in enumerate(contenders * lanes):
            group.create_task(play(number, name))


def sooner(mode, ours, queue, times=None):
    gain, beside = queue.mean / ours.mean, f"{QUEUE}: {queue.show('mean')}"
    row = Row(f"`{mode}`, mean", ours.show("mean"), beside, f"{gain:.2f}x sooner")
    if times:
        row.target = f"at least {times}x, none stale or cut"
        row.met = gain >= times and not ours.stale + ours.cut
    return row


async def writing(run):
    turns = WRITING.turns(run.size(240, 4), run.seed)
    results = await race(turns, [QUEUE, STEER], lanes=run.size(24, 4))
    if run.chart:
        from benchmarks.chart import draw

        draw(results, len(turns), run.chart)
    queue, steer = results.values()
    yield sooner("steer", steer, queue, 5)
    yield Row(
        "Output written after the message was sent, mean",
        f"{steer.written:,.0f} characters",
        f"{QUEUE}: {queue.written:,.0f} characters",
        f"{1 - steer.written / queue.written:.0%} saved",
    )


async def instant(run):
    turns = INSTANT.turns(run.size(240, 4), run.seed)
    results = await race(turns, list(CONTENDERS), lanes=run.size(4, 1))
    queue, steer, sdk_now, now = results.values()
    yield sooner("steer", steer, queue, 2)
    yield without_overhead(turns)
    yield sooner("now", now, queue, 30)
    beside, cost = f"{SDK_NOW}: {sdk_now.show('median')}", now.median / sdk_now.median
    yield Row("`now`, median", now.show("median"), beside, f"{cost:.2f}x the time")


def without_overhead(turns):
    """What the script alone allows: `steer` waits for one step, and the queue for the round."""

    def waits(replies, moment):
        for times in map(ends, replies):
            if moment <= times[-1]:
                break
            moment -= times[-1]
        return next(end for end in times if end >= moment) - moment, times[-1] - moment

    step, whole = map(statistics.mean, zip(*(waits(*turn) for turn in turns), strict=True))
    what, beside = "The same, worked out with no overhead", f"{QUEUE}: {ms(whole)}"
    return Row(what, ms(step), beside, f"{whole / step:.2f}x sooner")


async def long_thoughts(run):
    turns = LONG_THOUGHTS.turns(run.size(60, 2), run.seed)
    queue, steer = (await race(turns, [QUEUE, STEER], lanes=run.size(12, 2))).values()
    yield sooner("steer", steer, queue)


async def long_conversation(run):
    """`now` on a quiet machine, while the model thinks."""

    async def wait(lane):
        return (await lane.play(Turn([Think(5)], moment=0.1))).wait

    async with AsyncExitStack() as stack:
        lanes = Lane(), Lane()
        for lane, name in zip(lanes, (NOW, SDK_NOW), strict=True):
            await lane.open(stack, name)
        await asyncio.sleep(SETTLE_SECONDS)
        for calls in (0, run.size(300, 4)):
            for lane in lanes:
                await lane.fill(calls)
            jobs = (partial(wait, lane) for lane in lanes)
            ours, theirs = await medians(*jobs, rounds=run.size(15, 1))
            what, beside = f"`now` after {calls} calls, median", f"{SDK_NOW}: {ms(theirs)}"
            yield Row(what, ms(ours), beside, f"{ours / theirs:.2f}x the time")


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


async def quiet_round(run):
    async def measure(connect):
        async with (
            ScriptedModel([order(n) if n % 2 else quote() for n in range(40)]) as model,
            connect(model.options(**Broker().options()), "steer") as send,
        ):
            await send("work the order")
            await model.request(40)
        return statistics.median(b.at - a.at for a, b in itertools.pairwise(model.requests))

    ours, theirs = await medians(
        lambda: measure(desk), lambda: measure(idle_hooks), rounds=run.size(7, 1)
    )
    yield within("A tool round with nothing waiting", ours, "no-op hooks", theirs, 1.25)
