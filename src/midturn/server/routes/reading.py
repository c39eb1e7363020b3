"""Reading a desk: how it stands, its past and its files."""

import asyncio
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from midturn.audit import Story, as_html, story_of
from midturn.base.errors import NotFoundError
from midturn.bus.bus import logs_of
from midturn.server.access import bus_of, caller_of, inbox_for
from midturn.server.problems import DOCUMENTED
from midturn.server.routes.events import LoggedEvent, Ordinal, as_json
from midturn.values.attachment import UNKNOWN, Attachment
from midturn.values.views import Overview

router = APIRouter(responses=DOCUMENTED)

_SHOWN = ("image/png", "image/jpeg", "image/gif", "image/webp", "text/plain", "audio/")
"""The types that a browser shows without running anything. It saves the rest."""
_INERT = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; media-src 'self'; "
    "frame-ancestors 'none'; sandbox allow-same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-store",
}
"""For what others wrote. Whatever it holds, it runs no script and loads nothing."""


class History(BaseModel):
    events: list[LoggedEvent]
    """Newest first. A page is also bounded in bytes, so a short one need not be the last."""
    before: int | None
    """What to ask for next, or None at the start of the log."""


@router.get("/desks")
async def desks(request: Request) -> list[str]:
    """The desks that you may read."""
    caller = caller_of(request)
    return [name for name in await bus_of(request).desks() if caller.may("read", name)]


@router.get("/desks/{desk}")
async def overview(request: Request, desk: str) -> Overview:
    """What the desk is doing, and whether a runner is alive."""
    return await inbox_for(request, desk, "read").overview()


@router.get("/desks/{desk}/limits")
async def limits(request: Request, desk: str) -> dict[str, int]:
    """The desk's `max_` settings and the gateway's `max_body`, to check before an upload."""
    inbox = inbox_for(request, desk)
    if not caller_of(request).may("read", inbox.name):
        inbox_for(request, desk, "send")
    settings = (await inbox.overview()).settings
    found = {name: value for name, value in settings if name.startswith("max_")}
    return found | {"max_body": request.app.state.uploads.max_body}


@router.get("/desks/{desk}/history", response_model=History)
async def history(
    request: Request,
    desk: str,
    before: Annotated[Ordinal | None, Query()] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The events before the seq `before`, or else the newest."""
    inbox = inbox_for(request, desk, "read")
    page = await inbox.bus.page(inbox.name, before, limit)
    earlier = page[-1].seq if page and page[-1].seq > 1 else "null"
    body = f'{{"events":[{",".join(map(as_json, page))}],"before":{earlier}}}'
    return Response(body, media_type="application/json")


@router.get("/desks/{desk}/calls/{call_id}/audit")
async def audit(request: Request, desk: str, call_id: str) -> Story:
    """One call's whole story, from the log alone."""
    inbox = inbox_for(request, desk, "read")
    return await story_of(inbox.bus, inbox.name, call_id)


@router.get("/desks/{desk}/calls/{call_id}/audit.html", response_class=HTMLResponse)
async def audit_page(request: Request, desk: str, call_id: str) -> HTMLResponse:
    """The same story, as one page to file."""
    page = await asyncio.to_thread(as_html, await audit(request, desk, call_id))
    return HTMLResponse(page, headers=_INERT)


@router.get(
    "/desks/{desk}/attachments/{sha256}",
    response_class=Response,
    responses={200: {"content": {"*/*": {}}}},
)
async def attachment(
    request: Request,
    desk: str,
    sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")],
    name: Annotated[str, Query(max_length=1000)] = "",
) -> Response:
    """An attachment that a `received` event lists. A browser shows or saves it under `name`."""
    inbox = inbox_for(request, desk, "read")
    if (data := await logs_of(inbox.bus).store.blob(inbox.name, sha256)) is None:
        raise NotFoundError("attachment", sha256)
    file = Attachment(name=name, data=data)
    shown, filename = file.media_type.startswith(_SHOWN), quote(file.name or sha256, safe="")
    disposition = f"{'inline' if shown else 'attachment'}; filename*=UTF-8''{filename}"
    headers = _INERT | {"Content-Disposition": disposition}
    return Response(data, 200, headers, file.media_type if shown else UNKNOWN)
