"""The gateway as an ASGI app."""

import os
from collections.abc import Iterable
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware

from midturn.base.errors import InvalidInputError
from midturn.bus.bus import EventBus
from midturn.server import problems
from midturn.server.access import Authorize, Guard, bearer
from midturn.server.routes import router

MAX_BODY = 72 * 1024 * 1024
"""The largest message of the default limits, as JSON."""

_CONSOLE = {
    "/": ("index.html", "text/html"),
    "/console.js": ("console.js", "text/javascript"),
    "/timeline.js": ("timeline.js", "text/javascript"),
    "/console.css": ("console.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(
    bus: EventBus,
    *,
    token: str | None = None,
    authorize: Authorize | None = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body: int = MAX_BODY,
) -> FastAPI:
    """The gateway, to serve or to mount. `bus` must be open by the first request.

    Args:
        token: The bearer token, if there is no `authorize`. By default, `MIDTURN_TOKEN`.
        authorize: Gives the `Caller` of a request, or None. It may be async.
        hosts: Names by which clients reach the gateway, besides loopback.
        origins: Other sites whose pages may call it.
    """
    if not authorize:
        if not (token := (token or os.environ.get("MIDTURN_TOKEN", "")).strip()):
            raise InvalidInputError("The gateway needs token=, MIDTURN_TOKEN or authorize=.")
        authorize = bearer(token)
    app = _Gateway(
        title="midturn",
        version=version("midturn"),
        docs_url=None,  # those pages load scripts from other hosts
        redoc_url=None,
        exception_handlers=problems.HANDLERS,
        routes=list(router.routes),
    )
    app.state.bus = bus
    for path, (name, media_type) in _CONSOLE.items():
        content = (files("midturn.server") / "console" / name).read_bytes()
        app.add_route(path, Response(content, 200, _PAGE_HEADERS, media_type), ["GET"], None, False)  # type: ignore[arg-type]
    origins = [origin.strip().rstrip("/").lower() for origin in origins]
    app.add_middleware(Guard, authorize, hosts, origins, max_body)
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


class _Gateway(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """FastAPI cannot see the guard's authentication."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"bearer": []}]}
