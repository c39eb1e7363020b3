"""All desks at once."""

from fastapi import APIRouter, Request

from midturn.base.names import FLOOR
from midturn.inbox.floor import Floor
from midturn.server.access import bus_of, caller_of, require
from midturn.server.board import FloorView, Viewer
from midturn.server.bodies import read, takes
from midturn.server.problems import DOCUMENTED
from midturn.server.routes.controls import Reason, require_to_lift
from midturn.values.views import Hold

router = APIRouter(prefix="/floor", responses=DOCUMENTED)


@router.get("")
async def floor(request: Request) -> FloorView:
    """How each desk that you may read stands, and what needs a person."""
    return await Viewer(request, caller_of(request)).look()


@router.post("/halt", openapi_extra=takes(Reason))
async def halt_floor(request: Request) -> Hold:
    """Halt every desk, also those made later."""
    floor, body = _floor_to_stop(request), await read(request, Reason)
    return await floor.halt(reason=body.reason, sender=caller_of(request).name)


@router.post("/resume", status_code=204)
async def resume_floor(request: Request) -> None:
    """Lift your own halt of the floor."""
    await _floor_to_stop(request).resume(sender=caller_of(request).name)


@router.delete("/holds/{hold_id}", status_code=204)
async def lift_floor_hold(request: Request, hold_id: str) -> None:
    """Lift one halt of the floor. Another's takes the right `control`."""
    floor = _floor_to_stop(request)
    require_to_lift(request, FLOOR, await floor.holds(), hold_id)
    await floor.resume(hold_id, sender=caller_of(request).name)


def _floor_to_stop(request: Request) -> Floor:
    require(request, "stop", FLOOR)
    return Floor(bus_of(request))
