"""How the processes that share a store reach each other, without writing to it."""

from collections.abc import Callable, Collection
from typing import Protocol


class Bell(Protocol):
    """Carries rings and small packets. Either may be lost, and sending never waits or fails."""

    address: str
    """Names this opening of the store."""
    room: int
    """The most bytes that a packet may have."""

    def ring(self) -> None:
        """Tell the others that a log has grown. The store calls it after each append."""

    def send(self, to: str | None, packet: bytes) -> None:
        """Send one line of JSON to an address, or to all. Only the store's users can read it."""

    async def listen(self, connected: Callable[[], None], hear: Callable[[bytes], None]) -> None:
        """Until cancelled, pass each packet to `hear`. A ring is an empty packet.

        `connected` is called at the start, and again after each break in which some were lost.
        """

    async def present(self) -> bool:
        """Whether the others could now tell, by `gone`, if this process died."""

    async def gone(self, addresses: Collection[str]) -> set[str]:
        """Those of these addresses, each of which has been `present`, whose process has died."""
