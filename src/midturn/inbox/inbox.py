"""A desk's inbox: all that a frontend or a runner does to a desk."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from functools import cached_property, partial
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

from midturn.base.errors import KeyConflictError, NotFoundError, NotWaitingError
from midturn.base.validation import LABEL, TEXT, desk_name, parse
from midturn.bus import archive, telemetry
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.journal import Journal
from midturn.rules import controls, frame, gate, handover, queue
from midturn.rules.draft import Draft
from midturn.rules.queue import Post
from midturn.rules.state import DeskState
from midturn.turn.runner import Runner
from midturn.turn.turn import Turn
from midturn.values.attachment import Attachment
from midturn.values.events import Event, EventKind
from midturn.values.payloads import DeliveryMode, Mode
from midturn.values.settings import SETTINGS
from midturn.values.trigger import Trigger
from midturn.values.views import Overview, Receipt, Status

T = TypeVar("T")

_TRIGGER = TypeAdapter(Trigger)
_PRIORITY = TypeAdapter[int](Annotated[int, Field(ge=-1_000_000, le=1_000_000)])


class SteeringInbox:
    """One desk's messages. Make as many as you like, in any process: they share the desk's log.

    Any method may raise `InvalidInputError`, in which case nothing was stored, or
    `StoreUnavailableError`.
    """

    def __init__(self, bus: EventBus, name: str) -> None:
        self.bus, self.name = bus, desk_name(name)

    # Sending

    async def send(
        self,
        text: str = "",
        *,
        sender: str = "user",
        source: str = "user",
        mode: Mode | None = None,
        key: str | None = None,
        attachments: Sequence[Attachment] = (),
        expires_in: float | timedelta | None = None,
        only_into: str | None = None,
        delivery: DeliveryMode | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Store a message durably. The same `key` and content gives the first receipt again.

        Raises:
            InboxFullError: The desk has `max_waiting` messages of this mode.
            TooLargeError: The message is past a limit.
            KeyConflictError: The key was used for other content.
            TurnEndedError: The turn that `only_into` names is not running.
        """
        fields: dict[str, object] = {"text": text, "sender": sender}
        for name, value in (  # a default needs no checking
            ("source", None if source == "user" else source),
            ("mode", mode),
            ("key", key),
            ("attachments", attachments or None),
            ("expires_in", expires_in),
            ("only_into", only_into),
            ("delivery", delivery),
            ("metadata", metadata),
        ):
            if value is not None:
                fields[name] = value
        return await self._add(parse(_TRIGGER, fields), maybe_seen=key is not None)

    async def add(self, trigger: Trigger, running_trigger_id: str | None = None) -> Receipt:
        """Store a trigger, as `send` does. Its id is its idempotency key.

        `running_trigger_id` records which turn the sender saw. It is no condition.
        """
        saw_turn = running_trigger_id and parse(LABEL, running_trigger_id, "running_trigger_id")
        return await self._add(parse(_TRIGGER, dict(trigger)), maybe_seen=True, saw_turn=saw_turn)

    async def redirect(self, text: str, *, sender: str = "user", **fields: Any) -> Receipt:
        """`cancel` and `send` in one append, even when the inbox is full. Takes `send`'s fields."""
        trigger = parse(_TRIGGER, {"text": text, "sender": sender, **fields})
        return await self._add(trigger, controls.redirect, maybe_seen=True)

    async def _add(
        self,
        trigger: Trigger,
        rule: Callable[[Draft, Post], Event] = queue.receive,
        *,
        maybe_seen: bool,
        saw_turn: str | None = None,
    ) -> Receipt:
        post = Post(trigger, queue.content_of(trigger), saw_turn, telemetry.traceparent())
        journal, checked, blobs = self._journal, 0 if maybe_seen else math.inf, None
        if trigger.attachments:
            files = zip(post.content["attachments"], trigger.attachments, strict=True)
            blobs = {file["sha256"]: attachment.data for file, attachment in files}
        while not (received := await journal.run(partial(_receive, rule, post, checked), blobs)):
            checked = journal.state.seq
            earlier: Sequence[Event] = await logs_of(self.bus).store.events_about(
                self.name, trigger.id
            )
            if earlier and earlier[0].kind == EventKind.RECEIVED:
                if not post.content.items() <= earlier[0].payload.items():
                    raise KeyConflictError(trigger.key or trigger.id, trigger.id)
                return Receipt.of(earlier[0])
        return Receipt.of(received)

    # Following

    async def status(self, trigger_id: str) -> Status:
        """How far a message got.

        Raises:
            NotFoundError: The desk has no such message.
        """
        trigger_id = parse(LABEL, trigger_id, "trigger_id")
        if message := (await self._current()).messages.get(trigger_id):
            return Status.model_validate(message)
        return await archive.status(self.bus, self.name, trigger_id)

    async def wait(self, trigger_id: str) -> Status:
        """Return a message's status once its state is final."""
        journal = self._journal
        while not (status := await self.status(trigger_id)).final:
            message = journal.state.messages.get(status.trigger_id)
            expires_at = message.expires_at if message and not message.was_handed else None
            await journal.until(lambda desk: status.trigger_id not in desk.messages, expires_at)
        return status

    async def pending(self) -> list[Status]:
        """The messages that the model has not read, oldest first."""
        return _pending(await self._current())

    async def overview(self) -> Overview:
        """The desk as it is now."""
        desk = await self._current()
        return Overview(
            desk=self.name,
            seq=desk.seq,
            runner=desk.owner
            if desk.owner and await logs_of(self.bus).leases.alive(desk.owner)
            else None,
            turn=desk.turn.trigger_id if desk.turn else None,
            paused=desk.paused,
            pending=_pending(desk),
            in_flight=list(desk.calls.values()),
            unknown=list(desk.unknown.values()),
            approvals=[a for a in desk.approvals.values() if a.approved is None],
            settings=self._journal.draft(desk).settings,
        )

    async def arrival(self) -> None:
        """Return once a steer is unread or the turn is cancelled, so that a long tool can end."""
        journal = self._journal
        await journal.refresh()
        await journal.until(lambda d: gate.unread_by(d, None) or (d.turn and d.turn.closing))

    # Changing the queue. Each raises `NotWaitingError` once the model was handed the message.

    async def edit(self, trigger_id: str, text: str, *, sender: str = "user") -> None:
        """Replace a message's text. The log keeps the original."""
        await self._change(queue.edit, trigger_id, sender, parse(TEXT, text, "text"))

    async def retract(self, trigger_id: str, *, sender: str = "user") -> None:
        """Take a message back."""
        await self._change(queue.retract, trigger_id, sender)

    async def prioritize(self, trigger_id: str, priority: int, *, sender: str = "user") -> None:
        """Move a follow-up in the queue. Higher goes first, and all start at 0."""
        await self._change(
            queue.prioritize, trigger_id, sender, parse(_PRIORITY, priority, "priority")
        )

    async def discard(
        self, *, keep: Callable[[Status], bool] | None = None, sender: str = "user"
    ) -> list[str]:
        """Retract each message not yet handed over, unless `keep` says otherwise. Returns ids."""
        chosen = {m.trigger_id for m in await self.pending() if not (keep and keep(m))}
        return await self._control(queue.discard, sender, chosen)

    # Controls

    async def cancel(self, *, reason: str = "", sender: str = "user") -> None:
        """End the running turn as soon as no side effect runs, and cancel `sender`'s unread steers.

        Other senders' messages, follow-ups and anything sent later still run.
        """
        await self._control(controls.cancel, sender, parse(TEXT, reason, "reason"))

    async def pause(self, *, sender: str = "user") -> None:
        """Hold every call at the gate and start no turn, across restarts, until `resume`."""
        await self._control(controls.pause, sender)

    async def halt(self, *, reason: str = "", sender: str = "user") -> None:
        """`pause` and `cancel` in one append."""
        await self._control(controls.halt, sender, parse(TEXT, reason, "reason"))

    async def resume(self, *, sender: str = "user") -> None:
        """End a pause, and allow side effects again after an unknown outcome."""
        await self._control(controls.resume, sender)

    async def approve(self, call_id: str, *, sender: str = "user") -> None:
        """Let a call run.

        Raises:
            NotFoundError: It is not waiting, or a timeout or a newer steer has denied it.
        """
        await self._control(controls.decide, sender, parse(LABEL, call_id, "call_id"), True)

    async def reject(self, call_id: str, *, sender: str = "user") -> None:
        """Deny a call that waits for approval. Raises as `approve` does."""
        await self._control(controls.decide, sender, parse(LABEL, call_id, "call_id"), False)

    async def configure(self, *, sender: str = "user", **settings: object) -> None:
        """Change desk settings, for every process. `Settings` lists them."""
        chosen = parse(SETTINGS, settings).model_dump(exclude_unset=True)
        await self._control(controls.configure, sender, chosen)

    # Running the desk

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        """Wait to own the desk and for work, then run one turn. Leaving it is the finalizer."""
        return self.runner.turn()

    @property
    def instructions(self) -> str:
        """Explains the frame. `with_steering` adds it to the system prompt; other loops should."""
        return frame.explanation(logs_of(self.bus).marker(self.name))

    async def take_text(self) -> str | None:
        """Hand the waiting messages over as one text, for an agent loop without the SDK.

        An attachment, and all that was sent after it, waits for the next turn.

        Raises:
            TurnCancelledError: The turn was cancelled.
        """

        def hand(d: Draft) -> str:
            turn = d.desk.turn
            mine = not turn or (self.runner.current and not turn.cancel)
            return handover.hand(d, handover.TEXT).text if mine else ""

        text = await self._journal.run(hand)
        if turn := self.runner.current:
            turn.raise_if_cancelled()
        return frame.stamp(text, logs_of(self.bus).marker(self.name)) or None

    async def confirm(self) -> None:
        """Announce that the model has answered a request that held all the text taken so far."""

        def confirm(d: Draft) -> None:
            if not d.desk.turn or self.runner.current:
                handover.confirm(d, [message.trigger_id for message in d.desk.having("handed")])

        await self._journal.run(confirm)

    async def take_undelivered(self, *, sender: str = "user") -> list[Trigger]:
        """Remove the unread messages and return them, oldest first, for a queue of your own."""
        # Attachments are read first: once a message is taken, a failing store must not lose it.
        unread = (await self._current()).having("waiting", "handed")
        triggers = {m.trigger_id: await archive.trigger(self.bus, self.name, m) for m in unread}
        taken = await self._control(handover.take, sender, triggers.keys())
        return [triggers[m.trigger_id].model_copy(update={"text": m.text}) for m in taken]

    @cached_property
    def runner(self) -> Runner:
        """What `turn()` and the hooks of this inbox share."""
        return Runner(self.bus, self.name)

    @property
    def _journal(self) -> Journal:
        return logs_of(self.bus).journal(self.name)

    async def _current(self) -> DeskState:
        journal = self._journal
        await journal.run(queue.expire)
        return journal.state

    async def _control(self, rule: Callable[..., T], sender: str, *args: object) -> T:
        by = parse(LABEL, sender, "sender")
        return await self._journal.run(lambda d: rule(d, *args, by=by))

    async def _change(
        self, rule: Callable[..., None], trigger_id: str, sender: str, *args: object
    ) -> None:
        try:
            await self._control(rule, sender, parse(LABEL, trigger_id, "trigger_id"), *args)
        except NotFoundError:
            raise NotWaitingError(trigger_id, (await self.status(trigger_id)).state) from None


def _pending(desk: DeskState) -> list[Status]:
    return [Status.model_validate(message) for message in desk.having("waiting", "handed")]


def _receive(
    rule: Callable[[Draft, Post], Event], post: Post, checked: float, d: Draft
) -> Event | None:
    """None if the message may be a repeat: it is open, or one settled after the event `checked`."""
    if post.trigger.id in d.desk.messages or d.desk.settled_at > checked:
        return None
    return rule(d, post)
