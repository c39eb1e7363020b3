"""A turn as an agent loop sees it. `lifecycle.py` has its whole life."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.trigger import Trigger


@dataclass(frozen=True)
class Admission:
    """The gate's verdict on a call. It is true if the call may run."""

    admitted: bool
    reason: str = ""
    """Why not, in words for the model. Give it as the call's result."""
    approved: bool = False
    """Whether a person approved this very input."""
    answers: dict[str, str] | None = None
    """What a person said, if the call was a question."""

    def __bool__(self) -> bool:
        return self.admitted


class Turn(ABC):
    """Give it to `run_turn`, or give `prompt` and `attachments` to a model of your own."""

    trigger: Trigger
    """The message that opened the turn. Its id names the turn."""
    prompt: str
    """That message and those that ride along, framed."""
    attachments: list[Attachment]
    reply: str = ""
    """A loop without the SDK sets it to the model's last words."""

    @abstractmethod
    async def admit(self, call: ToolCall, *, needs_approval: bool = False) -> Admission:
        """Put a call to the gate. Run it only if the result is true, and then call `end_call`.

        It waits while the desk is held. If the store is down, the call is refused.

        Args:
            call: What the model asked for, under an id of its own.
            needs_approval: Whether to wait for `inbox.approve` first.
        """

    @abstractmethod
    async def end_call(
        self, call_id: str, outcome: Literal["ok", "error", "unknown"] = "ok", result: str = ""
    ) -> None:
        """Record how an admitted call ended. If the store is down, that is done once it is back.

        Args:
            call_id: That of the admitted call.
            outcome: `unknown` if it got no answer. So is a call still open when the turn ends.
            result: What it returned, or its error.
        """
