"""Prints each mid-turn delivery and each blocked call of every desk. It keeps its place."""

import asyncio

from midturn import EventBus, EventKind


async def main():
    async with EventBus("desks.db") as bus:
        async for event in bus.subscribe(name="compliance"):
            if event.kind == EventKind.STEERING:  # a type checker now knows the payload's keys
                fate = "delivered" if event.payload["delivered"] else "requeued"
                print(event.desk, event.seq, event.payload["trigger_id"], fate, flush=True)
            elif event.kind == EventKind.TOOL_BLOCKED:
                tool, arguments = event.payload["tool_name"], event.payload["input"]
                print(event.desk, event.seq, "blocked", tool, arguments, flush=True)


asyncio.run(main())
