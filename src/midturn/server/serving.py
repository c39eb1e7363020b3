"""Serving the gateway beside other jobs, and stopping all of them in order."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from midturn.base.errors import InvalidInputError
from midturn.base.tasks import stop


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A listening socket and its URL."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


async def serve_until_stopped(
    app: ASGIApp, listener: socket.socket, *jobs: Callable[[], Coroutine[Any, Any, object]]
) -> None:
    """On SIGTERM or SIGINT the jobs drain first, so that a Halt still gets through meanwhile."""
    server = _Server(uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off"))
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopped.set)
    gc.freeze()  # or each full collection walks all that was imported, while a Halt waits
    serving = asyncio.create_task(server.serve([listener]))
    tasks = [asyncio.create_task(job()) for job in (stopped.wait, *jobs)]
    try:
        done, _ = await asyncio.wait([serving, *tasks], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        try:
            await stop(*tasks)
        finally:
            await _shut_down(server, serving)


async def _shut_down(server: uvicorn.Server, serving: asyncio.Task[None]) -> None:
    server.should_exit = True
    while not (await asyncio.wait([serving], timeout=0.5))[0]:
        for connection in list(server.server_state.connections):  # event streams never end
            connection.transport.abort()
