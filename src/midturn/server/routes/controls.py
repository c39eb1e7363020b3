"""Stopping a desk, deciding its calls and changing its settings."""

from fastapi import APIRouter, Request

from midturn.server.access import caller_of, inbox_for
from midturn.server.bodies import Body, read, takes
from midturn.server.problems import DOCUMENTED
from midturn.values.settings import Settings

router = APIRouter(prefix="/desks/{desk}", responses=DOCUMENTED)


class Reason(Body):
    reason: str = ""


@router.post("/cancel", status_code=204, openapi_extra=takes(Reason))
async def cancel(request: Request, desk: str) -> None:
    """End the running turn as soon as no side effect runs."""
    inbox, body = inbox_for(request, desk, "stop"), await read(request, Reason)
    await inbox.cancel(reason=body.reason, sender=caller_of(request).name)


@router.post("/pause", status_code=204)
async def pause(request: Request, desk: str) -> None:
    """Hold every call, and start no turn."""
    await inbox_for(request, desk, "stop").pause(sender=caller_of(request).name)


@router.post("/halt", status_code=204, openapi_extra=takes(Reason))
async def halt(request: Request, desk: str) -> None:
    """Pause and cancel."""
    inbox, body = inbox_for(request, desk, "stop"), await read(request, Reason)
    await inbox.halt(reason=body.reason, sender=caller_of(request).name)


@router.post("/resume", status_code=204)
async def resume(request: Request, desk: str) -> None:
    """End a pause."""
    await inbox_for(request, desk, "control").resume(sender=caller_of(request).name)


@router.post("/calls/{call_id}/approve", status_code=204)
async def approve(request: Request, desk: str, call_id: str) -> None:
    """Let a call that waits for approval run."""
    await inbox_for(request, desk, "approve").approve(call_id, sender=caller_of(request).name)


@router.post("/calls/{call_id}/reject", status_code=204)
async def reject(request: Request, desk: str, call_id: str) -> None:
    """Deny a call that waits for approval."""
    await inbox_for(request, desk, "approve").reject(call_id, sender=caller_of(request).name)


@router.patch("/settings", status_code=204, openapi_extra=takes(Settings))
async def configure(request: Request, desk: str) -> None:
    """Change the settings that the body names."""
    inbox, body = inbox_for(request, desk, "control"), await read(request, Settings)
    await inbox.configure(sender=caller_of(request).name, **body.model_dump(exclude_unset=True))
