"""The demo's stand-in for a model: a few rules that know "buy N", "make it N" and "stop"."""

import asyncio
import re
import sys

from midturn.bus.bus import logs_of
from midturn.demo.broker import ORDER, QUOTE, PaperBroker
from midturn.inbox.inbox import SteeringInbox
from midturn.testing import Call, Request, Think
from midturn.testing.script import Reply, Script

LABEL = "(scripted)"
INTERJECTIONS = {1: "make it 50", 3: "what is my position?"}
"""What a second process sends while the model works on these requests."""


def scripted_trader(broker: PaperBroker, story: SteeringInbox | None) -> Script:
    async def script(request: Request) -> Reply:
        if story and (text := INTERJECTIONS.get(request.index)):
            command = ["-m", "midturn", "send", story.name, text, "--sender", "asha"]
            sender = await asyncio.create_subprocess_exec(
                *(sys.executable, *command, "--db", logs_of(story.bus).store.name),
                stdout=asyncio.subprocess.DEVNULL,
            )
            await sender.wait()
        return [Think(broker.pace * 0.7), _next_step(request.text, sum(broker.fills))]

    return script


def _next_step(conversation: str, position: int) -> str | Call:
    job = re.split(rf"{re.escape(LABEL)}|was cancelled\.", conversation)[-1]
    wanted, stopped = None, False
    for line in re.findall(r"^> (.*)", job, re.MULTILINE):
        if re.search(r"\b(stop|cancel|don'?t|do not)\b", line, re.IGNORECASE):
            wanted, stopped = None, True
        elif amount := re.search(r"\b(?:buy|make it)\s+(\d[\d,]{0,11})", line, re.IGNORECASE):
            wanted, stopped = int(amount[1].replace(",", "")), False
    if filled := re.search(r"^FILLED (\d+)", job, re.MULTILINE):
        late = "" if wanted == int(filled[1]) else " Your change came after the order."
        return f"{LABEL} Bought {filled[1]} INFY.{late}"
    if stopped:
        return f"{LABEL} Stopped. No order went out."
    if not wanted:
        return f"{LABEL} You hold {position} INFY."
    if "\nLAST " not in job:
        return Call(QUOTE, {"symbol": "INFY"})
    return Call(ORDER, {"symbol": "INFY", "qty": wanted})
