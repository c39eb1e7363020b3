"""The process behind `midturn hook`. It lives as long as one Claude Code session."""

import asyncio
import json
import os
import socket
import sys
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from midturn.base.errors import MidturnError
from midturn.base.tasks import stop, uninterrupted
from midturn.bus.bus import EventBus, logs_of
from midturn.inbox.inbox import SteeringInbox, runner_of
from midturn.plugin.session import Session
from midturn.turn.sigterm import draining_on_sigterm
from midturn.values.payloads import Json

IDLE_SECONDS = 30
"""How long it lasts between hooks when it cannot see the Claude Code process."""


class Keeper:
    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self._session: Session | None = None
        self._opening = asyncio.Lock()
        self._last_hook = time.monotonic()
        self._hooks_at_work = 0
        self._ended = False

    @property
    def needed(self) -> bool:
        if self._ended:
            return bool(self._hooks_at_work)
        if pid := os.environ.get("CLAUDE_PID"):
            with suppress(ProcessLookupError):
                os.kill(int(pid), 0)  # sends nothing
                return True
            return False
        return bool(self._hooks_at_work) or time.monotonic() - self._last_hook < IDLE_SECONDS

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._hooks_at_work += 1
        try:
            answer = asyncio.create_task(self._answer(await reader.readline()))
            hung_up = asyncio.create_task(reader.read())  # Claude Code gave up on a held call
            await asyncio.wait([answer, hung_up], return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                writer.write(json.dumps(answer.result()).encode() + b"\n")
            await stop(answer, hung_up)
        finally:
            writer.close()
            self._hooks_at_work -= 1
            self._last_hook = time.monotonic()

    async def _answer(self, line: bytes) -> Json:
        try:
            data = json.loads(line)
            if data.get("wait"):
                text = await (await self._open()).wait_for_work()
                return {"wake": text} if text else {}
            self._ended = data["hook_event_name"] == "SessionEnd"
            answer = (await self._open()).handle(data)
            may_be_held = data["hook_event_name"] == "PreToolUse"
            return await (answer if may_be_held else uninterrupted(answer))
        except Exception as error:
            return {"error": str(error) if isinstance(error, MidturnError) else repr(error)}

    async def _open(self) -> Session:
        async with self._opening:
            if not self._session:
                # A mistyped path must close the gate, not make an empty store that nobody sends to.
                bus = EventBus(os.environ["MIDTURN_DB"], create=False)
                inbox = SteeringInbox(bus, os.environ["MIDTURN_DESK"])
                await self._stack.enter_async_context(bus)
                runner = runner_of(inbox)
                self._stack.enter_context(logs_of(bus).leases.holding(runner.id))
                self._session = Session(runner, _tools("READ_ONLY"), _tools("APPROVE"))
            return self._session


def _tools(setting: str) -> list[str]:
    return os.environ.get(f"MIDTURN_{setting}", "").replace(",", " ").split()


async def main(fd: int, path: Path) -> None:
    with draining_on_sigterm():
        async with AsyncExitStack() as stack:
            keeper = Keeper(stack)
            server = await asyncio.start_unix_server(
                keeper.serve, sock=socket.socket(fileno=fd), limit=1 << 28
            )
            try:
                while keeper.needed:
                    await asyncio.sleep(0.2)
            finally:
                path.unlink(missing_ok=True)
                server.close()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), Path(sys.argv[2])))
