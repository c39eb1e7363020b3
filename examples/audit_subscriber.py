"""Prints each mid-turn delivery and each blocked call of every desk. It keeps its place."""

import asyncio

from midturn import EventBus, EventKind


async def main():
    async with EventBus("desks.db") as bus:
        async for event in bus.subscribe(name="compliance"):
            p = event.payload
            if event.kind == EventKind.STEERING:
                fate = "delivered" if p["delivered"] else "requeued"
                print(event.desk, event.seq, p["trigger_id"], fate, flush=True)
            elif event.kind == EventKind.TOOL_BLOCKED:
                print(event.desk, event.seq, "blocked", p["tool_name"], p["input"], flush=True)


asyncio.run(main())
