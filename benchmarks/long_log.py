"""Making a long log, and using it. It imports little, so that `probe` weighs midturn alone."""

import asyncio
import statistics

from benchmarks.measure import memory, timed
from midturn import EventBus, SteeringInbox
from tests.support.history import place

TEXT = "Stop, make it 50 and keep the limit at 1520.40."


async def fill(path, events):
    """A desk whose messages are sent and answered, 50 to a turn. Each turn places one order."""
    async with EventBus(path) as bus:
        inbox = SteeringInbox(bus, "equities")
        while (seq := (await inbox.overview()).seq) < events:
            await asyncio.gather(*(inbox.send(TEXT, sender="asha") for _ in range(50)))
            async with inbox.turn() as turn:
                await place(turn, f"call-{seq}")
                turn.reply = "done"


async def probe(path):
    async def open_and_send():
        async with EventBus(path) as bus:
            inbox = SteeringInbox(bus, "equities")
            opening = await timed(inbox.overview())
            sending = await timed(inbox.send(TEXT))
            await inbox.discard()
            return opening, sending

    times = [await open_and_send() for _ in range(100)]
    print([*map(statistics.median, zip(*times, strict=True)), memory()])
