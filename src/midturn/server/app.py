"""The gateway as an ASGI app."""

import os
from collections.abc import Iterable
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from midturn.base.errors import InvalidInputError
from midturn.bus.bus import EventBus
from midturn.server import bodies, chat, openapi, pages, problems
from midturn.server.board import Board
from midturn.server.callers import Authorize, bearer
from midturn.server.console import markdown
from midturn.server.guard import Guard
from midturn.server.routes import controls, events, floor, identity, messages, reading

MAX_BODY = 48 * 1024 * 1024
"""It holds 36 MiB of files as base64."""

ROUTERS = [
    messages.sending,  # first, as routes are tried in order and sends are the most frequent
    messages.router,
    controls.router,
    reading.router,
    events.router,
    floor.router,
    identity.router,
    markdown.router,
    chat.router,
]


def create_app(
    bus: EventBus,
    *,
    token: str | None = None,
    authorize: Authorize | None = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body: int = MAX_BODY,
) -> FastAPI:
    """The gateway, to serve or to mount.

    Args:
        bus: It must be open by the first request.
        token: The bearer token, if there is no `authorize`. By default, `MIDTURN_TOKEN`.
        authorize: Gives the `Caller` of a request, or None. It may be async. While an event stream
            is open, it is asked again every few seconds.
        hosts: Names by which clients reach the gateway, besides loopback.
        origins: Other sites whose pages may call it.
        max_body: The most bytes in one request. All uploads in progress may hold twice that.
    """
    if not authorize:
        if not (token := (token or os.environ.get("MIDTURN_TOKEN", "")).strip()):
            raise InvalidInputError("The gateway needs token=, MIDTURN_TOKEN or authorize=.")
        authorize = bearer(token)
    console = pages.routes()
    app = openapi.DescribedApp(
        title="midturn",
        version=version("midturn"),
        exception_handlers=problems.HANDLERS,
        routes=[*(route for router in ROUTERS for route in router.routes), *console],
    )
    app.state.bus, app.state.board, app.state.uploads = bus, Board(bus), bodies.Uploads(max_body)
    origins = [origin.strip().rstrip("/").lower() for origin in origins]
    app.add_middleware(
        Guard,
        bus=bus,
        authorize=authorize,
        hosts=hosts,
        origins=origins,
        public={openapi.PATH, *(route.path for route in console)},
        uploads=app.state.uploads,
    )
    if origins:
        app.add_middleware(
            CORSMiddleware,
            origins,
            ["*"],
            ["*"],
            allow_credentials=True,
            expose_headers=["Retry-After"],
        )
    return app
