"""Seconds for one message through two in-memory inboxes.

It runs in an environment of its own, since penguiflow needs an older `mcp` than midturn does.
"""

import asyncio
import json
import sys
import time

from penguiflow.steering import SteeringEvent, SteeringEventType, SteeringInbox
from pydantic_deep.features.message_queue import MessageQueue

COUNT = 10_000


async def main(text):
    inbox = SteeringInbox(maxsize=COUNT, max_pending_user_messages=COUNT)
    queue, kind = MessageQueue(max_pending=COUNT), SteeringEventType.USER_MESSAGE
    senders = {
        "penguiflow": lambda: inbox.push(
            SteeringEvent(session_id="s", task_id="t", event_type=kind, payload={"text": text})
        ),
        "pydantic-deep": lambda: queue.steer(text),
    }
    costs = {}
    for name, send in senders.items():
        started = time.perf_counter()
        for _ in range(COUNT):
            await send()
        costs[name] = (time.perf_counter() - started) / COUNT
    print(json.dumps(costs))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
