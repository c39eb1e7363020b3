"""A desk that connects, resumes and retries by itself. Run `frontend.py` beside it."""

import asyncio

from paper_desk import QUOTE, scripted_options

from midturn import EventBus, SteeringInbox
from midturn.claude import Desk


async def main():
    async with EventBus("desks.db") as bus, scripted_options() as options:
        inbox = SteeringInbox(bus, "equities")
        await inbox.configure(timezone="Asia/Kolkata")
        await Desk(inbox, options, read_only=[QUOTE]).run()


asyncio.run(main())
