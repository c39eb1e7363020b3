"""Stopping a desk, deciding its calls, and changing how it works."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request
from pydantic import AwareDatetime

from midturn.base.errors import NotFoundError
from midturn.server.access import caller_of, inbox_for, require, require_person
from midturn.server.bodies import Body, read, takes
from midturn.server.problems import DOCUMENTED
from midturn.values.settings import Settings
from midturn.values.views import Hold, Receipt

router = APIRouter(prefix="/desks/{desk}", responses=DOCUMENTED)


class Reason(Body):
    reason: str = ""


class AnswersBody(Body):
    answers: dict[str, str]
    """By the text of each question."""


class CallResult(Body):
    result: str


class Pin(Body):
    key: str
    text: str
    until: AwareDatetime | None = None


class Record(Body):
    name: str
    payload: dict[str, Any]


# Stopping


@router.post("/cancel", status_code=204, openapi_extra=takes(Reason))
async def cancel(request: Request, desk: str) -> None:
    """End the running turn as soon as no side effect runs."""
    inbox, body = inbox_for(request, desk, "stop"), await read(request, Reason)
    await inbox.cancel(reason=body.reason, sender=caller_of(request).name)


@router.post("/pause", openapi_extra=takes(Reason))
async def pause(request: Request, desk: str) -> Hold:
    """Hold every call, and start no turn."""
    inbox, body = inbox_for(request, desk, "stop"), await read(request, Reason)
    return await inbox.pause(reason=body.reason, sender=caller_of(request).name)


@router.post("/halt", openapi_extra=takes(Reason))
async def halt(request: Request, desk: str) -> Hold:
    """Hold the desk, and cancel its turn and its queue."""
    inbox, body = inbox_for(request, desk, "stop"), await read(request, Reason)
    return await inbox.halt(reason=body.reason, sender=caller_of(request).name)


@router.post("/resume", status_code=204)
async def resume(request: Request, desk: str) -> None:
    """Lift your own pause, or else your own halt."""
    await inbox_for(request, desk, "stop").resume(sender=caller_of(request).name)


@router.delete("/holds/{hold_id}", status_code=204)
async def lift(request: Request, desk: str, hold_id: str) -> None:
    """Lift one hold. Another's takes the right `control`."""
    inbox = inbox_for(request, desk, "stop")
    require_to_lift(request, inbox.name, (await inbox.overview()).holds, hold_id)
    await inbox.resume(hold_id, sender=caller_of(request).name)


def require_to_lift(request: Request, desk: str, holds: Iterable[Hold], hold_id: str) -> None:
    """A hold keeps its id and its author, so what is found here is still true when it is lifted."""
    if not (hold := next((hold for hold in holds if hold.id == hold_id), None)):
        raise NotFoundError("hold", hold_id)
    if hold.by != caller_of(request).name:
        require(request, "control", desk)


# Calls


@router.post("/calls/{call_id}/approve", status_code=204)
async def approve(request: Request, desk: str, call_id: str) -> None:
    """Let a call that waits for approval run."""
    await inbox_for(request, desk, "approve").approve(call_id, sender=caller_of(request).name)


@router.post("/calls/{call_id}/reject", status_code=204, openapi_extra=takes(Reason))
async def reject(request: Request, desk: str, call_id: str) -> None:
    """Deny a call that waits for approval, and tell the model why."""
    inbox, body = inbox_for(request, desk, "approve"), await read(request, Reason)
    await inbox.reject(call_id, reason=body.reason, sender=caller_of(request).name)


@router.post("/calls/{call_id}/answer", status_code=204, openapi_extra=takes(AnswersBody))
async def answer(request: Request, desk: str, call_id: str) -> None:
    """Answer the model's questions."""
    require_person(request)
    inbox, body = inbox_for(request, desk, "send"), await read(request, AnswersBody)
    await inbox.answer(call_id, body.answers, sender=caller_of(request).name)


@router.post("/calls/{call_id}/reconcile", status_code=204, openapi_extra=takes(CallResult))
async def reconcile(request: Request, desk: str, call_id: str) -> None:
    """Record what became of a call whose outcome is unknown."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, CallResult)
    await inbox.reconcile(call_id, body.result, sender=caller_of(request).name)


# The desk


@router.post("/pins", status_code=202, openapi_extra=takes(Pin))
async def pin(request: Request, desk: str) -> Receipt:
    """Give a standing instruction, in place of any with the same key."""
    require_person(request)
    inbox, body = inbox_for(request, desk, "send", "control"), await read(request, Pin)
    sender = caller_of(request).name
    return await inbox.pin(body.text, key=body.key, until=body.until, sender=sender)


@router.delete("/pins/{key:path}", status_code=204)
async def unpin(request: Request, desk: str, key: str) -> None:
    """End a standing instruction."""
    await inbox_for(request, desk, "control").unpin(key, sender=caller_of(request).name)


@router.post("/conversation", status_code=204)
async def new_conversation(request: Request, desk: str) -> None:
    """Let the next turn start afresh."""
    await inbox_for(request, desk, "control").new_conversation(sender=caller_of(request).name)


@router.post("/records", status_code=204, openapi_extra=takes(Record))
async def record(request: Request, desk: str) -> None:
    """Put an event of your own in the desk's log."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, Record)
    await inbox.record(body.name, body.payload, sender=caller_of(request).name)


@router.patch("/settings", status_code=204, openapi_extra=takes(Settings))
async def configure(request: Request, desk: str) -> None:
    """Change the settings that the body names."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, Settings)
    await inbox.configure(sender=caller_of(request).name, **body.model_dump(exclude_unset=True))


@router.delete("", status_code=204)
async def erase(request: Request, desk: str) -> None:
    """Delete the desk's log, files and transcripts, for good."""
    await inbox_for(request, desk, "control").erase(sender=caller_of(request).name)
