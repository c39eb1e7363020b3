"""midturn's hooks on a client of your own. Run `frontend.py` beside it; Ctrl-C ends it."""

import asyncio

from claude_agent_sdk import ClaudeSDKClient, ResultMessage
from paper_desk import QUOTE, scripted_options

from midturn import EventBus, SteeringInbox
from midturn.claude import run_turn, with_steering


async def main():
    async with EventBus("desks.db") as bus, scripted_options() as options:
        inbox = SteeringInbox(bus, "equities")
        async with ClaudeSDKClient(with_steering(options, inbox, read_only=[QUOTE])) as client:
            while True:
                async with inbox.turn() as turn:  # waits for work; leaving it is the finalizer
                    async for message in run_turn(client, turn):
                        if isinstance(message, ResultMessage):
                            print("agent:", message.result, flush=True)


asyncio.run(main())
