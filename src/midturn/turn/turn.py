"""One turn, as its runner sees it."""

import asyncio
from dataclasses import dataclass, field

from midturn.base.errors import TurnCancelledError
from midturn.bus.journal import Journal
from midturn.rules import handover
from midturn.rules.draft import Draft
from midturn.rules.state import RunningTurn
from midturn.rules.turns import Ending
from midturn.values.attachment import Attachment
from midturn.values.trigger import Trigger


@dataclass(eq=False)
class Turn:
    """Give it to `run_turn`, or give `prompt` and `attachments` to a model of your own."""

    trigger: Trigger
    """The message that opened the turn. Its id names the turn."""
    prompt: str
    """That message and those that ride along, framed."""
    attachments: list[Attachment]
    reply: str = field(default="", init=False)
    """What the `reply` event will say. A loop without the SDK sets it."""

    # The rest is for midturn's own edges.
    journal: Journal = field(repr=False)
    seq: int
    sent: list[str]
    """Messages in a request that the model has yet to be seen answering."""
    leans_on_history: bool
    """The prompt names messages instead of quoting them."""
    driver: "asyncio.Task[Ending] | None" = field(default=None, init=False, repr=False)
    """What talks to the CLI. The finalizer waits for it."""
    stopping: Ending | None = field(default=None, init=False)
    """Set once this process admits nothing more, to how the turn ends if it is cut short."""

    @property
    def state(self) -> RunningTurn | None:
        """None once the turn has ended, or another runner has taken the desk."""
        return self.journal.state.runs(self.seq)

    @property
    def must_end(self) -> bool:
        return bool(self.stopping or not self.state or self.state.closing)

    def stop(self, ending: Ending) -> None:
        self.stopping = self.stopping or ending
        self.journal.head.wake()

    def confirm(self, d: Draft) -> None:
        """A rule: the model has answered the request under way."""
        if d.desk.runs(self.seq):
            handover.confirm(d, self.sent)

    def raise_if_cancelled(self) -> None:
        if self.state and (cancel := self.state.cancel):
            raise TurnCancelledError(cancel.reason, cancel.sender)
