"""A `useChat` page, the gateway and a desk on a scripted model. From the project's root:

npm --prefix examples/use_chat ci && npm --prefix examples/use_chat run build
python -m examples.use_chat.server
"""

import asyncio
import re
import secrets
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from examples.paper_desk import BROKER, ORDER, QUOTE
from midturn import EventBus, SteeringInbox
from midturn.claude import Desk
from midturn.server import create_app
from midturn.testing import Call, Say, ScriptedModel


def script(request):
    """Quotes and then orders the last amount that it was told since its last reply."""
    job = re.split(r"\(scripted\)|was cancelled", request.text)[-1]
    amounts = re.findall(r"^> .*?\b(?:buy|make it) +(\d{1,9})", job, re.IGNORECASE | re.MULTILINE)
    if not amounts:
        return Say('(scripted) I only know "buy 500 INFY" and "make it 50".', 1)
    order = {"symbol": "INFY", "qty": int(amounts[-1])}
    if "\nlast 1520" not in job:
        return [Say("Let me get the latest price first.", 1), Call(QUOTE, {"symbol": "INFY"})]
    if filled := re.search(r"^filled (\d+)", job, re.MULTILINE):
        return Say(f"(scripted) Bought {filled[1]} INFY at 1520.40, on paper.", 2)
    if "rejected" in job:
        return Say("(scripted) No order went out.", 1)
    return Call(ORDER, order)


async def main(folder):
    async with EventBus(Path(folder, "desks.db")) as bus, ScriptedModel(script) as model:
        inbox, token = SteeringInbox(bus, "equities"), secrets.token_urlsafe(24)
        desk = Desk(inbox, model.options(**BROKER), read_only=[QUOTE], approve=[ORDER])
        app = FastAPI()
        app.mount("/api", create_app(bus, token=token))
        app.mount("/", StaticFiles(directory=Path(__file__).with_name("dist"), html=True))
        listener = socket.create_server(("127.0.0.1", 0))
        print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/#token={token}", flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(desk.run())
            await uvicorn.Server(config).serve([listener])
            running.cancel()


with tempfile.TemporaryDirectory() as scratch, suppress(KeyboardInterrupt):
    asyncio.run(main(scratch))
