"""HTTP clients for the gateway, and a host whose users can change while it runs."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import uvicorn
from fastapi import FastAPI

from midturn.server import create_app
from midturn.server.serving import listen
from tests.support.command import TOKEN

BEARER = {"Authorization": f"Bearer {TOKEN}"}
DESK = "/desks/equities"
MESSAGES = f"{DESK}/messages"


def client(server):
    return httpx.AsyncClient(base_url=server.url, headers=BEARER, trust_env=False, timeout=30)


def in_process(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


def by(name):
    return {"Authorization": f"Bearer {name}"}


@asynccontextmanager
async def hosting(bus, callers, **options):
    """A client of a gateway that a host has mounted. `callers` maps tokens to callers."""

    async def authorize(request):
        return callers.get(request.headers.get("authorization", "").removeprefix("Bearer "))

    host, (listener, url) = FastAPI(), listen("127.0.0.1", 0)
    host.mount("/steering", create_app(bus, authorize=authorize, **options))
    server = uvicorn.Server(uvicorn.Config(host, log_config=None, timeout_graceful_shutdown=1))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        async with httpx.AsyncClient(base_url=f"{url}steering", trust_env=False) as http:
            http.timeout = 30
            yield http
    finally:
        server.should_exit = True
        with suppress(asyncio.CancelledError):
            await serving


def problem(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


@dataclass
class Frame:
    id: int | None
    event: str
    data: Any


@asynccontextmanager
async def stream(http, url=f"{DESK}/events", headers=None):
    """The server-sent events that have data."""

    async def frames(response):
        fields = {}
        async for line in response.aiter_lines():
            if line:
                fields.update([line.split(": ", 1)])
                continue
            if "data" in fields:
                seq = int(fields["id"]) if "id" in fields else None
                yield Frame(seq, fields.get("event", "message"), json.loads(fields["data"]))
            fields = {}

    async with http.stream("GET", url, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield frames(response)
