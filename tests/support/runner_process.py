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

from tests.support import remote_broker
from tests.support.remote_broker import enter

ROOT = Path(__file__).parents[2]
REMOTE_TIMEOUT_MS = 1000


def orders(journal):
    entries = {path.name: json.loads(os.readlink(path)) for path in Path(journal).iterdir()}
    return {call_id: entry for call_id, entry in entries.items() if entry}


class RunnerProcess:
    """Shares no folder with any other. `close` ends it and whatever it started.

    With `remote` it also has the tool of `remote_broker`, which writes to the same journal.
    """

    def __init__(self, location, desk, model_url, journal, *, reconcile=False, remote=False):
        self._home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._folder = Path(self._home.name)
        arguments = json.dumps([location, desk, model_url, journal, reconcile, remote])
        with (self._folder / "errors").open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, arguments],
                cwd=ROOT,
                env=os.environ | {"TMPDIR": self._home.name},
                stderr=errors,
                start_new_session=True,
            )
        self.pid, self.signal = self.process.pid, self.process.send_signal

    @property
    def started(self):
        """Whether it has opened the store."""
        return (self._folder / "started").exists()

    def errors(self):
        return (self._folder / "errors").read_text()

    def clis(self):
        pids = []
        for children in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
                pids += map(int, children.read_text().split())
        return pids

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()
        self._home.cleanup()


async def main(location, desk, model_url, journal, reconciles, remote):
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
        placed = enter(journal, call_id(), args | {"at": time.monotonic()})
        await asyncio.sleep(args["seconds"])
        return {
            "content": [{"type": "text", "text": f"FILLED-{args['qty']}" if placed else "VOID"}]
        }

    async def reconcile(call):
        placed = enter(journal, call.call_id, None)  # voids the key, in case its runner wakes up
        return f"FILLED-{placed['qty']}" if placed else "It never reached the broker."

    servers = {"broker": create_sdk_mcp_server("broker", tools=[quote, order])}
    if remote:
        command = {"command": sys.executable, "args": ["-IS", remote_broker.__file__, journal]}
        servers["remote"] = command | {"timeout": REMOTE_TIMEOUT_MS}
    home, allowed = Path(tempfile.mkdtemp()), [f"mcp__{name}" for name in servers]
    options = sealed_options(model_url, home, mcp_servers=servers, allowed_tools=allowed)
    async with EventBus(location) as bus:
        inbox = SteeringInbox(bus, desk)
        (home.parent / "started").touch()
        await Desk(
            inbox, options, read_only=["*quote"], reconcile=reconcile if reconciles else None
        ).run()


if __name__ == "__main__":
    asyncio.run(main(*json.loads(sys.argv[1])))
