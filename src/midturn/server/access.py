"""Who may do what. The guard settles Host, Origin, identity and size before a body is read."""

import hmac
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from midturn.base.validation import desk_name
from midturn.server.problems import RefusedError, respond

Action = Literal["read", "send", "control"]

LOOPBACK = ("localhost", "127.0.0.1", "::1")
PUBLIC = ("/", "/console.js", "/timeline.js", "/console.css", "/openapi.json")
"""The console's files and the API's description hold no data."""


@dataclass(frozen=True)
class Caller:
    """Who is calling, and what they may do on each desk. The desk "*" stands for any not named.

    `name` is the sender in the log. With a `source`, all that they send is labelled with it.
    """

    name: str
    desks: Mapping[str, Collection[Action]]
    source: str | None = None

    def __post_init__(self) -> None:
        desks = {d if d == "*" else desk_name(d): actions for d, actions in self.desks.items()}
        object.__setattr__(self, "desks", desks)

    def may(self, action: Action, desk: str) -> bool:
        return action in self.desks.get(desk, self.desks.get("*", ()))


Authorize = Callable[[Request], Caller | Awaitable[Caller | None] | None]


def bearer(token: str) -> Authorize:
    """Whoever holds `token` is "operator", and may do anything."""
    operator, secret = Caller("operator", {"*": ("read", "send", "control")}), token.encode()

    def authorize(request: Request) -> Caller | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), secret)
        return operator if matches and scheme.lower() == "bearer" else None

    return authorize


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        authorize: Authorize,
        hosts: Iterable[str],
        origins: Iterable[str],
        max_body: int,
    ) -> None:
        self._app, self._authorize, self._max_body = app, authorize, max_body
        self._hosts = {host.strip(" []").lower() for host in (*LOOPBACK, *hosts)}
        self._origins = set(origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            await self._check(Request(scope))
        except HTTPException as refusal:
            return await (await respond(None, refusal))(scope, receive, send)
        size = 0

        async def capped() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return await self._app(scope, capped, send)

    async def _check(self, request: Request) -> None:
        headers, scope = request.headers, request.scope
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:  # a page that points its own name at this address
            raise RefusedError("forbidden", "This Host is not one that the gateway allows.")
        if origin and origin.partition("://")[2] != host and origin not in self._origins:
            raise RefusedError("forbidden", "This Origin is not one that the gateway allows.")
        if scope["path"].removeprefix(scope.get("root_path", "")) not in PUBLIC:
            caller = self._authorize(request)
            scope["midturn.caller"] = await caller if inspect.isawaitable(caller) else caller
            if not isinstance(scope["midturn.caller"], Caller):
                raise RefusedError("unauthorized", "The credentials are missing or wrong.")
        if (length := headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise RefusedError("too_large", f"The body is past {self._max_body:,} bytes.")
