"""The gateway's send rate and fan-out. The client is bare sockets, so that it is not the limit."""

import asyncio
import json
import re
import subprocess
import sys
import uuid
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial

from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.measure import always_under, faster, medians, timed
from benchmarks.sends import TEXT, rate
from tests.support.command import TOKEN, serving
from tests.support.postgres import await_port, free_port

empty = FastAPI()


class Body(BaseModel):
    text: str


@empty.post("/desks/{desk}/messages", status_code=202)
async def nothing(desk: str, body: Body):
    pass


@contextmanager
def empty_server():
    port = free_port()
    command = ["-m", "uvicorn", f"{__name__}:empty", "--port", str(port), "--log-level", "warning"]
    with subprocess.Popen([sys.executable, *command]) as server:
        try:
            await_port(port)
            yield port
        finally:
            server.terminate()


async def connect(stack, port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    stack.enter_context(closing(writer))
    return reader, writer


async def ask(connection, line, body=""):
    """Make a request, and return the head of its answer."""
    reader, writer = connection
    writer.write(
        f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 20"), head
    return head


async def post(connection, desk, body=json.dumps({"text": TEXT})):  # noqa: B008
    head = await ask(connection, f"POST /desks/{desk}/messages", body)
    await connection[0].readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def post_rate(port, each):
    async with AsyncExitStack() as stack:
        connections = [await connect(stack, port) for _ in range(100)]
        desks = (f"desk-{uuid.uuid4().hex[:8]}" for _ in connections)
        senders = [partial(post, *pair) for pair in zip(connections, desks, strict=True)]
        await rate(senders, 5)
        return await rate(senders, each)


async def send_rate(run):
    each = run.size(40, 5)
    with serving(run.file()) as server, empty_server() as port:
        ours, theirs = await medians(
            partial(post_rate, server.port, each),
            partial(post_rate, port, each),
            rounds=run.size(3, 1),
        )
    return faster("Sends through the gateway", ours, "an empty route", theirs, 0.5)


async def fan_out(run):
    clients = run.size(1000, 100)
    with serving(run.file()) as server:
        async with AsyncExitStack() as stack:
            streams = [await connect(stack, server.port) for _ in range(clients)]
            await asyncio.gather(*(ask(s, "GET /desks/equities/events") for s in streams))
            sender, times = await connect(stack, server.port), []
            for _ in range(run.size(20, 3)):
                await asyncio.sleep(0.1)
                arrivals = (reader.readuntil(b'"position"') for reader, _ in streams)
                times.append(await timed(asyncio.gather(*arrivals, post(sender, "equities"))))
    return always_under(f"One send to {clients:,} event streams", times, 0.25)


async def gateway(run):
    yield await send_rate(run)
    yield await fan_out(run)
