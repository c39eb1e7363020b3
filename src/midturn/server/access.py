"""Checking a request's rights. A route does so first, before it reads a body."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request

from midturn.bus.bus import EventBus
from midturn.inbox.inbox import SteeringInbox
from midturn.server.callers import Caller, Right
from midturn.server.problems import RefusedError


@dataclass(slots=True)
class Access:
    """The caller of one request, and the rights on which its answer depends."""

    caller: Caller
    identify: Callable[[], Awaitable[Caller | None]]
    """Asks the host again who this is."""
    conditions: list[Callable[[Caller], bool]] = field(default_factory=list)

    def require(self, condition: Callable[[Caller], bool], refusal: str) -> None:
        if not condition(self.caller):
            raise RefusedError("forbidden", refusal)
        self.conditions.append(condition)

    async def still_holds(self) -> bool:
        caller = await self.identify()
        return caller is not None and all(holds(caller) for holds in self.conditions)


def access_of(request: Request) -> Access:
    access: Access = request.scope["midturn.access"]
    return access


def caller_of(request: Request) -> Caller:
    return access_of(request).caller


def bus_of(request: Request) -> EventBus:
    bus: EventBus = request.app.state.bus
    return bus


def require(request: Request, right: Right, desk: str) -> None:
    """Refuse a caller who lacks `right` on `desk`, or with "*" on the floor."""
    access_of(request).require(
        lambda caller: caller.may(right, desk), f"You need the right {right!r} on desk {desk!r}."
    )


def require_somewhere(request: Request, right: Right) -> None:
    """For a route that learns its desk from the body: refuse those who could use it on none."""
    access_of(request).require(
        lambda caller: caller.may_anywhere(right), f"You have the right {right!r} on no desk."
    )


def require_person(request: Request) -> None:
    """Refuse a feed, where the model would take its words for a user's."""
    access_of(request).require(lambda caller: not caller.is_feed, "A feed can only send messages.")


def inbox_for(request: Request, desk: str, *rights: Right) -> SteeringInbox:
    """The inbox of `desk`, for a caller who has all of `rights` on it."""
    inbox = SteeringInbox(bus_of(request), desk)
    for right in rights:
        require(request, right, inbox.name)
    return inbox


def authorship(request: Request, mode: object = None) -> dict[str, Any]:
    """The fields of a message that its caller decides. `mode` is the one that they asked for."""
    caller = caller_of(request)
    if mode is None and caller.is_feed:
        mode = "follow_up"
    fields = {"sender": caller.name, "source": caller.source, "mode": mode}
    return {name: value for name, value in fields.items() if value is not None}
