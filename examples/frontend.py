"""A frontend process: it gives an instruction, corrects it mid-turn, and waits for the reply."""

import asyncio

from midturn import EventBus, EventKind, SteeringInbox


async def main():
    async with EventBus("desks.db") as bus:
        inbox = SteeringInbox(bus, "equities")
        first = await inbox.send("buy 500 INFY", sender="asha")
        async for event in bus.subscribe(inbox.name, after=first.seq):
            if event.kind == EventKind.TOOL_STARTED:
                break
        receipt = await inbox.send("make it 50", sender="asha")
        print("saved; already running:", [call.tool_name for call in receipt.in_flight])
        status = await inbox.wait(receipt.trigger_id)
        print(f"{status.state}: {status.reply}")


asyncio.run(main())
