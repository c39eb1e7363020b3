"""The gateway's routes. Each checks a permission and calls the inbox."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Path, Query, Request, Response
from pydantic import StrictInt

from midturn.base.errors import InvalidInputError, NotFoundError
from midturn.bus import telemetry
from midturn.bus.bus import logs_of
from midturn.inbox.inbox import SteeringInbox
from midturn.server.access import Action, Caller
from midturn.server.problems import DOCUMENTED, RefusedError
from midturn.server.stream import EventStream
from midturn.values.settings import Settings
from midturn.values.trigger import Content
from midturn.values.views import Overview, Receipt, Status, matching

router = APIRouter(responses=DOCUMENTED)

Reason = Annotated[str, Body(embed=True)]
# Read from the request itself: a declared header costs more than the rest of a send's checks.
_KEYED = {"parameters": [{"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}]}


def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["midturn.caller"]
    return caller


def _inbox(request: Request, desk: str, *needs: Action) -> SteeringInbox:
    inbox = SteeringInbox(request.app.state.bus, desk)
    for action in needs:
        if not _caller(request).may(action, inbox.name):
            raise RefusedError("forbidden", f"You may not {action} on desk {inbox.name!r}.")
    return inbox


async def _own_or(action: Action, request: Request, desk: str, trigger_id: str) -> SteeringInbox:
    """Senders may see and change their own messages. Those of others take `action`."""
    inbox, caller = SteeringInbox(request.app.state.bus, desk), _caller(request)
    if caller.may(action, inbox.name):
        return inbox
    own = caller.may("send", inbox.name) and (await inbox.status(trigger_id)).sender == caller.name
    return inbox if own else _inbox(request, desk, action)


def _fields(request: Request, content: Content) -> dict[str, Any]:
    caller = _caller(request)
    fields = {name: getattr(content, name) for name in content.model_fields_set}
    if (key := request.headers.get("idempotency-key")) is not None:
        key = key.encode("latin-1").decode(errors="backslashreplace").strip().strip('"')
        if fields.get("key") not in (None, key):
            raise InvalidInputError("key: differs from the Idempotency-Key header")
        fields["key"] = key
    if caller.source:
        fields["source"] = caller.source
    return {"text": "", **fields, "sender": caller.name}


# Messages


@router.post("/desks/{desk}/messages", status_code=202, openapi_extra=_KEYED)
async def send(request: Request, desk: str, content: Content) -> Receipt:
    """Store a message. The answer comes after the commit."""
    with telemetry.joining(request.headers):
        return await _inbox(request, desk, "send").send(**_fields(request, content))


@router.get("/desks/{desk}/messages")
async def pending(request: Request, desk: str) -> list[Status]:
    """The messages that the model has not read."""
    return await _inbox(request, desk, "read").pending()


@router.get("/desks/{desk}/messages/{trigger_id}")
async def status(request: Request, desk: str, trigger_id: str) -> Status:
    """How far a message got, and its reply."""
    return await (await _own_or("read", request, desk, trigger_id)).status(trigger_id)


@router.patch("/desks/{desk}/messages/{trigger_id}", status_code=204)
async def edit(
    request: Request, desk: str, trigger_id: str, text: Annotated[str, Body(embed=True)]
) -> None:
    """Replace the text of a message that still waits."""
    _inbox(request, desk, "send")  # new words are a message, whoever may control the desk
    inbox = await _own_or("control", request, desk, trigger_id)
    await inbox.edit(trigger_id, text, sender=_caller(request).name)


@router.delete("/desks/{desk}/messages/{trigger_id}", status_code=204)
async def retract(request: Request, desk: str, trigger_id: str) -> None:
    """Take back a message that still waits."""
    inbox = await _own_or("control", request, desk, trigger_id)
    await inbox.retract(trigger_id, sender=_caller(request).name)


@router.put("/desks/{desk}/messages/{trigger_id}/priority", status_code=204)
async def prioritize(
    request: Request, desk: str, trigger_id: str, priority: Annotated[StrictInt, Body(embed=True)]
) -> None:
    """Move a follow-up in the queue."""
    inbox = _inbox(request, desk, "control")
    await inbox.prioritize(trigger_id, priority, sender=_caller(request).name)


@router.post("/desks/{desk}/discard")
async def discard(
    request: Request, desk: str, keep: Annotated[tuple[str, ...], Body(embed=True)] = ()
) -> list[str]:
    """Retract all that waits, except messages with an id, a mode or a source in `keep`."""
    inbox = _inbox(request, desk, "control")
    return await inbox.discard(keep=matching(keep), sender=_caller(request).name)


# Controls


@router.post("/desks/{desk}/redirect", status_code=202, openapi_extra=_KEYED)
async def redirect(request: Request, desk: str, content: Content) -> Receipt:
    """Cancel the turn and send a message in its place."""
    with telemetry.joining(request.headers):
        return await _inbox(request, desk, "send", "control").redirect(**_fields(request, content))


@router.post("/desks/{desk}/cancel", status_code=204)
async def cancel(request: Request, desk: str, reason: Reason = "") -> None:
    """End the running turn as soon as no side effect runs."""
    await _inbox(request, desk, "control").cancel(reason=reason, sender=_caller(request).name)


@router.post("/desks/{desk}/pause", status_code=204)
async def pause(request: Request, desk: str) -> None:
    """Hold every call, and start no turn."""
    await _inbox(request, desk, "control").pause(sender=_caller(request).name)


@router.post("/desks/{desk}/halt", status_code=204)
async def halt(request: Request, desk: str, reason: Reason = "") -> None:
    """Pause and cancel."""
    await _inbox(request, desk, "control").halt(reason=reason, sender=_caller(request).name)


@router.post("/desks/{desk}/resume", status_code=204)
async def resume(request: Request, desk: str) -> None:
    """End a pause, and allow side effects again after an unknown outcome."""
    await _inbox(request, desk, "control").resume(sender=_caller(request).name)


@router.post("/desks/{desk}/calls/{call_id}/approve", status_code=204)
async def approve(request: Request, desk: str, call_id: str) -> None:
    """Let a call that waits for approval run."""
    await _inbox(request, desk, "control").approve(call_id, sender=_caller(request).name)


@router.post("/desks/{desk}/calls/{call_id}/reject", status_code=204)
async def reject(request: Request, desk: str, call_id: str) -> None:
    """Deny a call that waits for approval."""
    await _inbox(request, desk, "control").reject(call_id, sender=_caller(request).name)


@router.patch("/desks/{desk}/settings", status_code=204)
async def configure(request: Request, desk: str, settings: Settings) -> None:
    """Change the settings that the body names."""
    chosen = settings.model_dump(exclude_unset=True)
    await _inbox(request, desk, "control").configure(sender=_caller(request).name, **chosen)


# Reading


@router.get("/desks")
async def desks(request: Request) -> list[str]:
    """The desks that you may read."""
    names = await request.app.state.bus.desks()
    return [name for name in names if _caller(request).may("read", name)]


@router.get("/desks/{desk}")
async def overview(request: Request, desk: str) -> Overview:
    """What the desk is doing, and whether a runner is alive."""
    return await _inbox(request, desk, "read").overview()


@router.get(
    "/desks/{desk}/attachments/{sha256}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def attachment(
    request: Request, desk: str, sha256: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
) -> Response:
    """The bytes of an attachment that a `received` event lists."""
    inbox = _inbox(request, desk, "read")
    if (data := await logs_of(inbox.bus).store.blob(inbox.name, sha256)) is None:
        raise NotFoundError("attachment", sha256)
    return Response(data, 200, {"X-Content-Type-Options": "nosniff"}, "application/octet-stream")


@router.get("/desks/{desk}/events", response_class=EventStream)
async def events(
    request: Request,
    desk: str,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> EventStream:
    """The desk's events, for ever. Each `id` is a `seq`, and `Last-Event-ID` resumes after it."""
    inbox, seq = _inbox(request, desk, "read"), after if last_event_id is None else last_event_id
    if seq > await logs_of(inbox.bus).store.head(inbox.name):
        raise InvalidInputError(f"Desk {inbox.name!r} has no event {seq}. Is this another store?")
    return EventStream(inbox.bus.subscribe(inbox.name, seq))
