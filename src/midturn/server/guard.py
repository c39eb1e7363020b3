"""What every request passes before a route sees it: its Host, its Origin and who is calling."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from functools import partial

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from midturn.base.errors import MidturnError
from midturn.base.tasks import awaited
from midturn.bus.bus import EventBus
from midturn.server import tickets
from midturn.server.access import Access
from midturn.server.bodies import Upload, Uploads
from midturn.server.callers import Authorize, Caller
from midturn.server.problems import RefusedError, respond

LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        *,
        bus: EventBus,
        authorize: Authorize,
        hosts: Iterable[str],
        origins: Iterable[str],
        public: Collection[str],
        uploads: Uploads,
    ) -> None:
        self._app, self._bus, self._authorize = app, bus, authorize
        self._hosts = {host.strip(" []").lower() for host in (*LOOPBACK, *hosts)}
        self._origins, self._public, self._uploads = set(origins), public, uploads

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, path = Request(scope), scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            self._check_site(request)
            if path not in self._public:
                scope["midturn.access"] = await self._admit(request, path)
        except (HTTPException, MidturnError) as refusal:
            return await (await respond(None, refusal))(scope, receive, send)
        upload = scope["midturn.upload"] = Upload(self._uploads)
        try:
            return await self._app(scope, receive, send)
        finally:
            upload.release()

    def _check_site(self, request: Request) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:  # a page that points its own name at this address
            raise RefusedError("forbidden", "This Host is not one that the gateway allows.")
        if origin and origin.partition("://")[2] != host and origin not in self._origins:
            raise RefusedError("forbidden", "This Origin is not one that the gateway allows.")

    async def _admit(self, request: Request, path: str) -> Access:
        identify = partial(self._identify, request.scope)
        if request.method == "GET" and (sealed := request.query_params.get("ticket")):
            ticket = await tickets.unseal(self._bus, sealed)
            if not ticket or ticket.path != path:
                raise RefusedError("unauthorized", "The ticket is not one for this path.")
            identify = partial(self._identify_holder, request.scope, ticket)
        if not (caller := await identify()):
            raise RefusedError("unauthorized", "The credentials are missing, wrong or expired.")
        return Access(caller, identify)

    async def _identify(self, scope: Scope) -> Caller | None:
        caller = await awaited(self._authorize(Request(scope)))
        return caller if isinstance(caller, Caller) else None

    async def _identify_holder(self, scope: Scope, ticket: tickets.SignIn) -> Caller | None:
        if datetime.now(UTC) >= ticket.expires_at:
            return None
        headers = [header for header in scope["headers"] if header[0] != b"authorization"]
        if ticket.authorization:
            headers.append((b"authorization", ticket.authorization.encode("latin-1")))
        return await self._identify({**scope, "headers": headers})
