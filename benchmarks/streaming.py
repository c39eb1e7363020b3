"""How soon others learn that the model has begun to answer, and what it says."""

import asyncio
import re
import statistics
import time
from contextlib import asynccontextmanager
from dataclasses import replace

from claude_agent_sdk import ClaudeSDKClient, StreamEvent

from benchmarks.measure import Row, always_under, ms, p99
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk
from midturn.testing import Say, ScriptedModel, Think
from tests.support.command import serving
from tests.support.floor import quote, running, scene
from tests.support.gateway import client

WORDS, WORD_SECONDS = 20, 0.015


async def delivered(run):
    began, announced = [], []

    async def script(request):
        await asyncio.sleep(0.1)  # an event for a request that is only sent would come early
        began.append(time.monotonic())
        return [Think(0.15), "done" if request.index % 2 else quote(hold=True)]

    async def listen():
        async for event in s.inbox.bus.subscribe(s.inbox.name):
            if event.kind == "delivered":
                announced.append(time.monotonic())

    async with scene(run.file(), script, opening=None) as s, running(listen()):
        for _ in range(run.size(10, 2)):
            s.broker.go.clear()
            s.broker.busy.clear()
            await s.send("work the order")
            await s.during("quote")
            await s.send("make it 50")
            await s.states()
    delays = [seen - start for start, seen in zip(began, announced, strict=True)]
    yield always_under("From the start of the answer to `delivered`", delays, 0.05)
    early = sum(delay < 0 for delay in delays)
    yield Row(
        "`delivered` before the answer", f"{early} of {len(delays)}", "", "", "never", not early
    )


class Speaker:
    """A script whose every word is different, and the time that each took to be heard."""

    def __init__(self):
        self._replies, self._due, self._heard = [], {}, {}

    def __call__(self, request):
        async def begin():
            now = time.monotonic()
            self._due |= {word: now + n * WORD_SECONDS for n, word in enumerate(words)}

        self._replies.append(words := [f"word{request.index}x{n} " for n in range(WORDS)])
        return [Think(0.05), begin, Say(words, WORDS * WORD_SECONDS)]

    def hear(self, text):
        for word in re.findall(r"word\d+x\d+ ", text):
            self._heard.setdefault(word, time.monotonic())

    def delays(self):
        """Of each reply's first word, and of all words. The first reply only warms up."""
        replies = [[self._heard[w] - self._due[w] for w in words] for words in self._replies[1:]]
        return [reply[0] for reply in replies], [delay for reply in replies for delay in reply]


@asynccontextmanager
async def in_process(options, hear):
    async def ask():
        await sdk.query("what is the position?")
        async for message in sdk.receive_response():
            if isinstance(message, StreamEvent):
                hear(message.event.get("delta", {}).get("text", ""))

    async with ClaudeSDKClient(replace(options, include_partial_messages=True)) as sdk:
        yield ask


@asynccontextmanager
async def through_gateway(options, hear, location):
    async def ask():
        await inbox.wait((await inbox.send("what is the position?")).trigger_id)

    async def read():
        async for line in response.aiter_lines():
            hear(line)

    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, "equities")
        with serving(location) as server:
            async with (
                client(server) as http,
                http.stream("GET", "/desks/equities/events?deltas=true") as response,
                running(read()),
                running(Desk(inbox, options).run()),
            ):
                yield ask


async def word_delays(run, connect, *args):
    async with (
        ScriptedModel(speaker := Speaker()) as model,
        connect(model.options(), speaker.hear, *args) as ask,
    ):
        for _ in range(run.size(13, 3)):
            await ask()
    first, every = speaker.delays()
    return statistics.median(first), p99(every)


async def first_word(run):
    async def measure(run, store, location):
        first, tail = await word_delays(run, through_gateway, location)
        later, beside = first - sdk_first, "the SDK's stream, in process"
        return [
            Row(
                f"The first word at a gateway's client, {store}, median",
                ms(first),
                f"{beside}: {ms(sdk_first)}",
                f"{ms(later)} later",
                "under 25 ms later",
                later < 0.025,
            ),
            Row(
                f"Every word, {store}, p99",
                ms(tail),
                f"{beside}: {ms(sdk_tail)}",
                f"{ms(tail - sdk_tail)} later",
                "under 25 ms in all",
                tail < 0.025,
            ),
        ]

    sdk_first, sdk_tail = await word_delays(run, in_process)
    for row in await run.on_both_stores(measure):
        yield row
