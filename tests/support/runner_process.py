"""A desk in a process of its own, to be killed, with a broker whose journal outlives it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def enter(journal, call_id, entry):
    """As a broker with idempotency keys does, keep a call's first entry, and return that."""
    with suppress(FileExistsError):
        os.symlink(json.dumps(entry), Path(journal, call_id))  # atomic, and holds no lock
    return json.loads(os.readlink(Path(journal, call_id)))


def orders(journal):
    entries = {path.name: json.loads(os.readlink(path)) for path in Path(journal).iterdir()}
    return {call_id: entry for call_id, entry in entries.items() if entry}


class RunnerProcess:
    """Shares no folder with any other. `close` ends it and whatever it started."""

    def __init__(self, location, desk, model_url, journal, *, reconcile=False):
        self._home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-m",
                __name__,
                location,
                desk,
                model_url,
                journal,
                "reconcile" * reconcile,
            ],
            cwd=ROOT,
            env=os.environ | {"TMPDIR": self._home.name},
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.pid, self.signal = self.process.pid, self.process.send_signal

    def clis(self):
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        return [int(pid) for children in lists for pid in children.read_text().split()]

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        self._home.cleanup()


async def main(location, desk, model_url, journal, reconciles):
    from claude_agent_sdk import create_sdk_mcp_server, tool

    from midturn import EventBus, SteeringInbox
    from midturn.claude import Desk, call_id
    from midturn.testing.sandbox import sealed_options

    @tool("quote", "Get a price", {"seconds": float})
    async def quote(args):
        await asyncio.sleep(args["seconds"])
        return {"content": [{"type": "text", "text": "last 1520.40"}]}

    @tool("order", "Place an order", {"qty": int, "seconds": float})
    async def order(args):
        placed = enter(journal, call_id(), args | {"at": time.time()})
        await asyncio.sleep(args["seconds"])
        return {
            "content": [{"type": "text", "text": f"FILLED-{args['qty']}" if placed else "VOID"}]
        }

    async def reconcile(call):
        placed = enter(journal, call.call_id, None)  # voids the key, in case its runner wakes up
        return f"FILLED-{placed['qty']}" if placed else "It never reached the broker."

    servers = {"broker": create_sdk_mcp_server("broker", tools=[quote, order])}
    home = Path(tempfile.mkdtemp())
    options = sealed_options(model_url, home, mcp_servers=servers, allowed_tools=["mcp__broker"])
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, desk)
        await Desk(
            inbox, options, read_only=["*quote"], reconcile=reconcile if reconciles else None
        ).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
