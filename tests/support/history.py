"""Making a log without a model, through the loop that any agent can use, and looking at it."""

import json
from pathlib import Path

from midturn import ToolCall
from midturn.audit import report


async def answer(inbox, text, **fields):
    """Send a message, and run a turn that answers it."""
    await inbox.send(text, **fields)
    async with inbox.turn() as turn:
        turn.reply = "done"


async def place(turn, call_id, outcome="ok"):
    call = ToolCall(call_id, "order", {"qty": 5})
    await turn.admit(call)
    await turn.end_call(call_id, outcome, "FILLED-5" if outcome == "ok" else "")


async def faults(inbox):
    return [finding async for finding in report(inbox.bus, inbox.name)][-1].faults


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def files_with(text, *folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file.name for file in files if text.encode() in file.read_bytes()]
