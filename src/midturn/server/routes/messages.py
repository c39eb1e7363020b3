"""Sending messages, and changing those that wait."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, FailFast, StrictInt

from midturn.base.errors import InvalidInputError, NotFoundError
from midturn.bus import telemetry
from midturn.bus.bus import logs_of
from midturn.inbox.inbox import SteeringInbox
from midturn.server.access import authorship, caller_of, inbox_for, require, require_person
from midturn.server.bodies import Body, read, takes
from midturn.server.callers import Right
from midturn.server.problems import DOCUMENTED
from midturn.values.attachment import Attachment
from midturn.values.trigger import Content
from midturn.values.views import Receipt, Status, matching


class _DirectRoute(APIRoute):
    """Hands the endpoint the bare request. FastAPI's own handler is a fifth of a send's cost."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            receipt: Receipt = await self.endpoint(request)
            return Response(receipt.model_dump_json(), 202, media_type="application/json")

        return handle


sending = APIRouter(prefix="/desks/{desk}", responses=DOCUMENTED, route_class=_DirectRoute)
router = APIRouter(prefix="/desks/{desk}", responses=DOCUMENTED)

_SENDING = takes(Content) | {
    "parameters": [
        {"name": "desk", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}},
        {
            "name": "create",
            "in": "query",
            "description": "With false, a desk that has no log is refused.",
            "schema": {"type": "string", "enum": ["true", "false"], "default": "true"},
        },
    ]
}
_FIELDS = frozenset(Content.model_fields)


class _Unchecked(BaseModel):
    """A `Content` with its files decoded. The inbox checks the rest, and so it is checked once."""

    model_config = ConfigDict(extra="allow")

    attachments: Annotated[tuple[Attachment, ...], FailFast()] = ()


class Edit(Body):
    text: str


class Priority(Body):
    priority: StrictInt


class Discard(Body):
    keep: tuple[str, ...] = ()


@sending.post("/messages", status_code=202, openapi_extra=_SENDING)
async def send(request: Request) -> Receipt:
    """Store a message. The answer comes after the commit."""
    inbox = inbox_for(request, request.path_params["desk"], "send")
    with telemetry.joining(request.headers):
        return await inbox.send(**await _message(request, inbox))


@sending.post("/redirect", status_code=202, openapi_extra=_SENDING)
async def redirect(request: Request) -> Receipt:
    """Cancel the turn and send a message in its place."""
    inbox = inbox_for(request, request.path_params["desk"], "send", "stop")
    with telemetry.joining(request.headers):
        return await inbox.redirect(**await _message(request, inbox))


@router.get("/messages")
async def pending(request: Request, desk: str) -> list[Status]:
    """The messages that the model has not read."""
    return await inbox_for(request, desk, "read").pending()


@router.get("/messages/{trigger_id}")
async def status(request: Request, desk: str, trigger_id: str) -> Status:
    """How far a message got, and its reply."""
    return await (await _own_or("read", request, desk, trigger_id)).status(trigger_id)


@router.patch("/messages/{trigger_id}", status_code=204, openapi_extra=takes(Edit))
async def edit(request: Request, desk: str, trigger_id: str) -> None:
    """Replace the text of a message that still waits."""
    inbox = inbox_for(request, desk, "send")  # new words are a message, whoever controls the desk
    if not await _is_own(request, inbox, trigger_id):
        require(request, "control", inbox.name)
        require_person(request)
    await inbox.edit(trigger_id, (await read(request, Edit)).text, sender=caller_of(request).name)


@router.delete("/messages/{trigger_id}", status_code=204)
async def retract(request: Request, desk: str, trigger_id: str) -> None:
    """Take back a message that still waits."""
    inbox = await _own_or("control", request, desk, trigger_id)
    await inbox.retract(trigger_id, sender=caller_of(request).name)


@router.put("/messages/{trigger_id}/priority", status_code=204, openapi_extra=takes(Priority))
async def prioritize(request: Request, desk: str, trigger_id: str) -> None:
    """Move a follow-up in the queue."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, Priority)
    await inbox.prioritize(trigger_id, body.priority, sender=caller_of(request).name)


@router.post("/discard", openapi_extra=takes(Discard))
async def discard(request: Request, desk: str) -> list[str]:
    """Retract all that waits, except messages with an id, a mode or a source in `keep`."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, Discard)
    return await inbox.discard(keep=matching(body.keep), sender=caller_of(request).name)


async def _message(request: Request, inbox: SteeringInbox) -> dict[str, Any]:
    """The arguments of `send`."""
    if not _may_create(request) and not await logs_of(inbox.bus).store.head(inbox.name):
        raise NotFoundError("desk", inbox.name)
    body = await read(request, _Unchecked, large=True)
    fields = body.model_extra or {}
    if unknown := fields.keys() - _FIELDS:
        raise InvalidInputError(f"{', '.join(sorted(unknown))}: a message has no such field")
    fields = {name: value for name, value in fields.items() if value is not None}
    if (key := request.headers.get("idempotency-key")) is not None:
        key = key.encode("latin-1").decode(errors="backslashreplace").strip().strip('"')
        if fields.setdefault("key", key) != key:
            raise InvalidInputError("key: differs from the Idempotency-Key header")
    if "replaces" in fields and "source" in fields and not caller_of(request).source:
        require(request, "control", inbox.name)  # it could take back what a feed has sent
    chosen = {"text": "", "attachments": body.attachments, **fields}
    return chosen | authorship(request, fields.get("mode"))


def _may_create(request: Request) -> bool:
    if not request.scope["query_string"]:  # the usual case, and parsing nothing takes time
        return True
    create = request.query_params.get("create", "true").lower()
    if create not in ("true", "false"):
        raise InvalidInputError("create: must be true or false")
    return create == "true"


async def _own_or(right: Right, request: Request, desk: str, trigger_id: str) -> SteeringInbox:
    """Senders may see and change their own messages. Those of others take `right`."""
    inbox = inbox_for(request, desk)
    if not (caller_of(request).may(right, inbox.name) or await _is_own(request, inbox, trigger_id)):
        require(request, right, inbox.name)
    return inbox


async def _is_own(request: Request, inbox: SteeringInbox, trigger_id: str) -> bool:
    caller = caller_of(request)
    if not caller.may("send", inbox.name):
        return False
    message = await inbox.status(trigger_id)
    return message.sender == caller.name and caller.source in (None, message.source)
