"""What a closed connection does to the work that it was showing.

A stock client's stop button only closes the connection, and so does a reload or a lost network.
The desk is therefore paused at once, which is safe for a stop. If the sender is back in time the
pause is lifted, which makes a reload harmless; if not, the turn is cancelled.

Only a sender's newest connection counts, since a dead one may be noticed long after its successor
came. The log says which that is, so the two may be to different gateways.
"""

from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from midturn.base.errors import NotFoundError
from midturn.base.tasks import move_on_after, uninterrupted
from midturn.inbox.inbox import SteeringInbox
from midturn.server.chat.spans import is_own
from midturn.values.events import AnyEvent, EventKind
from midturn.values.views import Hold

RECONNECTED = "chat_reconnected"
"""The name of the record that a connection makes if it brings no message."""


def reconnects(event: AnyEvent, sender: str) -> bool:
    if event.kind != EventKind.RECORDED:
        return False
    return event.payload["name"] == RECONNECTED and event.payload["by"] == sender


@dataclass(frozen=True, slots=True)
class Presence:
    """The comings and goings of one sender, who has `grace` seconds to come back."""

    inbox: SteeringInbox
    sender: str
    grace: float

    async def pauses(self) -> list[Hold]:
        """The pauses that their closed connections have placed, and none that a person did."""
        return [hold for hold in (await self.inbox.overview()).holds if hold.reason == self._reason]

    async def reconnected(self) -> int:
        """Make the connection that calls this their newest, and return the seq which says so."""
        return (await self.inbox.record(RECONNECTED, {}, sender=self.sender)).seq

    async def came_back(self, *, with_message: bool) -> None:
        """Lift their pauses. One that a killed gateway left for too long is a stop all the same."""
        for hold in await self.pauses():
            away = (datetime.now(UTC) - hold.created_at).total_seconds()
            await self._lift(hold, stop=away > self.grace and not with_message)

    async def left(self, trigger_id: str, connected: int) -> None:
        """Pause the desk until it is clear what was meant.

        Args:
            trigger_id: The message that their connection was following.
            connected: The seq at which that connection was made.
        """
        # Under the sender's own name, it would be one with a pause that they had placed by hand.
        hold = await self.inbox.pause(reason=self._reason, sender=f"chat connection {connected}")
        stop = True
        try:
            async with move_on_after(self.grace):
                await self._cleared_up(hold, trigger_id, connected)
                stop = False
        finally:  # a gateway that shuts down must not leave the desk paused
            await uninterrupted(self._lift(hold, stop=stop))

    @property
    def _reason(self) -> str:
        return f"{self.sender} pressed stop or lost the connection to the chat"

    async def _lift(self, hold: Hold, *, stop: bool) -> None:
        if stop:
            await self.inbox.cancel(reason=self._reason, sender=self.sender)
        with suppress(NotFoundError):  # the old connection and the new one both lift it
            await self.inbox.resume(hold.id, sender=self.sender)

    async def _cleared_up(self, hold: Hold, trigger_id: str, after: int) -> None:
        """Return once the sender is back, the message is settled or someone lifts the pause."""
        async with aclosing(self.inbox.bus.subscribe(self.inbox.name, after)) as events:
            async for event in events:
                match event.kind:
                    case EventKind.RECEIVED if is_own(event.payload, self.sender):
                        return
                    case EventKind.RECORDED if reconnects(event, self.sender):
                        return
                    case EventKind.SETTLED if event.payload["trigger_id"] == trigger_id:
                        return
                    case EventKind.RESUMED if event.payload.get("hold_id") == hold.id:
                        return
                    case EventKind.ERASED:
                        return
