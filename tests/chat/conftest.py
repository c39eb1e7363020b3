"""The real npm clients, each in a Node process, on a real gateway."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from midturn import EventBus
from midturn.server import Caller
from tests.chat.cable import cable
from tests.support.gateway import hosting

HERE = Path(__file__).parent
RIGHTS = {
    "asha": ["read", "send", "stop", "approve"],
    "ravi": ["read", "approve"],
    "junior": ["read", "send"],
    "writer": ["send"],
}
"""A caller's token is their name."""


@pytest.fixture
async def gateway(path):
    """It has a bus of its own, as it would in another process. `cut()` drops its connections."""
    callers = {name: Caller(name, {"desk-*": rights}) for name, rights in RIGHTS.items()}
    async with (
        EventBus(path) as bus,
        hosting(bus, callers) as http,
        cable(str(http.base_url)) as (url, cut),
    ):
        yield SimpleNamespace(url=url, http=http, cut=cut)


class Client:
    def __init__(self, process):
        self._process = process

    async def do(self, action, *args):
        """Start an action of `client.mjs`, and return what the client shows."""
        self._process.stdin.write(json.dumps([action, *args]).encode() + b"\n")
        return SimpleNamespace(**json.loads(await self._process.stdout.readline()))

    async def until(self, condition):
        for _ in range(1500):
            if condition(shown := await self.do("show")):
                return shown
            await asyncio.sleep(0.02)
        raise AssertionError(f"The client still shows {shown}")

    async def shows(self, line):
        return await self.until(lambda shown: line in shown.lines)

    async def idle(self):
        return await self.until(lambda shown: shown.idle)


@asynccontextmanager
async def _client(*args):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "node", HERE / "client.mjs", *args, stdin=pipe, stdout=pipe, limit=1 << 24
    )
    try:
        yield Client(process)
    finally:
        process.stdin.close()
        await process.wait()


@pytest.fixture(params=["ai6", "ai7", "agui"])
def kind(request):
    if not (shutil.which("node") and (HERE / "node_modules").exists()):
        pytest.skip("The chat clients are not installed: npm --prefix tests/chat ci")
    return request.param


@pytest.fixture
async def connect(kind, gateway):
    """Opens a client with no history on the desk of a scene."""
    async with AsyncExitStack() as stack:

        async def connect(scene, caller="asha", query=""):
            url = f"{gateway.url}{'ag-ui' if kind == 'agui' else 'chat'}?{query}"
            return await stack.enter_async_context(_client(kind, url, scene.inbox.name, caller))

        yield connect
