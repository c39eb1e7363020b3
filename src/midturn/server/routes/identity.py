"""Telling callers who they are, and giving them tickets."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from midturn.server.access import bus_of, caller_of, inbox_for
from midturn.server.bodies import Body, read, takes
from midturn.server.callers import Right
from midturn.server.problems import DOCUMENTED
from midturn.server.tickets import SignIn

router = APIRouter(responses=DOCUMENTED)


class Me(BaseModel):
    name: str
    source: str | None
    rights: list[Right]


class TicketOrder(Body):
    path: Annotated[str, Field(pattern=r"^/[^?#]*$", max_length=2000)]
    """From the gateway's root, with no query."""
    expires_in: Annotated[float, Field(gt=0, le=86_400)] = 600


class SealedTicket(BaseModel):
    ticket: str
    expires_at: datetime


@router.get("/me")
async def me(request: Request, desk: str | None = None) -> Me:
    """Who you are, and your rights on `desk`, or else on the floor."""
    caller, name = caller_of(request), "*" if desk is None else inbox_for(request, desk).name
    return Me(name=caller.name, source=caller.source, rights=caller.rights(name))


@router.post("/tickets", openapi_extra=takes(TicketOrder))
async def ticket(request: Request) -> SealedTicket:
    """A `?ticket=` that stands for your `Authorization` header in a GET of one path."""
    order = await read(request, TicketOrder)
    expires_at = datetime.now(UTC) + timedelta(seconds=order.expires_in)
    made = SignIn(request.headers.get("authorization", ""), unquote(order.path), expires_at)
    return SealedTicket(ticket=await made.seal(bus_of(request)), expires_at=expires_at)
