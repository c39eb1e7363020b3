"""A desk's inbox: all that a frontend or a runner does to a desk."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

from midturn.audit import erasing
from midturn.base.errors import InvalidInputError, NotFoundError, NotWaitingError
from midturn.base.names import desk_name
from midturn.base.validation import LABEL, TEXT, SmallJson, Text, parse
from midturn.bus import archive, telemetry
from midturn.bus.bus import EventBus, logs_of
from midturn.bus.journal import Journal
from midturn.inbox import looking, sending
from midturn.rules import (
    accepting,
    controls,
    decisions,
    describing,
    frame,
    gate,
    handover,
    holds,
    outcomes,
    queue,
)
from midturn.rules.draft import Draft
from midturn.rules.state import DeskState
from midturn.turn.lifecycle import Signal
from midturn.turn.runner import Runner
from midturn.turn.seam import Turn
from midturn.values.attachment import Attachment
from midturn.values.events import AnyEvent, Delta, Event
from midturn.values.payloads import DeliveryMode, Json, Mode
from midturn.values.settings import SETTINGS
from midturn.values.trigger import Moment, Trigger
from midturn.values.views import Hold, Overview, Receipt, Status

T = TypeVar("T")

_TRIGGER, _MOMENT = TypeAdapter(Trigger), TypeAdapter[datetime](Moment)
_PRIORITY = TypeAdapter[int](Annotated[int, Field(ge=-1_000_000, le=1_000_000)])
_ANSWERS, _PAYLOAD = TypeAdapter(dict[Text, Text]), TypeAdapter[Json](SmallJson)


class SteeringInbox:
    """One desk's messages. Make as many as you like, in any process: they share the desk's log.

    In every method, `sender` is who the log and the model are told is acting, and `trigger_id` is
    a message's id, from its receipt. A `reason` is logged, and shown to those whom it affects. Any
    method may raise `StoreUnavailableError`, or `InvalidInputError`, in which case nothing was
    stored.

    Args:
        bus: An open `EventBus`.
        name: The desk's name. The desk comes into being with its first event.
    """

    def __init__(self, bus: EventBus, name: str) -> None:
        self.bus, self.name = bus, desk_name(name)
        self._runner: Runner | None = None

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
        not_before: datetime | None = None,
        replaces: str | None = None,
        only_into: str | None = None,
        delivery: DeliveryMode | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Receipt:
        """Store a message durably.

        Args:
            text: What it says. It may be empty if there is an attachment.
            sender: Who it is from.
            source: The channel or feed. Any but "user" needs a `mode`.
            mode: `steer`, the default, corrects the work; `now` also cuts the model's request
                short; `note` adds context; `follow_up` waits for a turn of its own.
            key: The same sender, key and content gives the first receipt again.
            attachments: Its files.
            expires_in: Seconds after which it is dropped if unread. A timer's run from its time.
            not_before: Makes it a timer, which does nothing until then.
            replaces: A topic. It takes the place of this source's unread message on that topic.
            only_into: The turn that must still be running.
            delivery: `one_at_a_time` gives it a request of its own.
            metadata: JSON that comes back on its events. The model does not see it.

        Raises:
            InboxFullError: The desk has `max_waiting` messages of this mode and source.
            TooLargeError: The message is past a limit.
            KeyConflictError: The sender has used the key for other content.
            TurnEndedError: The turn that `only_into` names is not running.
        """
        fields: dict[str, object] = {"text": text, "sender": sender}
        for name, value in (  # a default needs no checking
            ("source", None if source == "user" else source),
            ("mode", mode),
            ("key", key),
            ("attachments", attachments or None),
            ("expires_in", expires_in),
            ("not_before", not_before),
            ("replaces", replaces),
            ("only_into", only_into),
            ("delivery", delivery),
            ("metadata", metadata),
        ):
            if value is not None:
                fields[name] = value
        return await self._add(parse(_TRIGGER, fields), fresh=key is None)

    async def add(self, trigger: Trigger, running_trigger_id: str | None = None) -> Receipt:
        """Store a trigger, as `send` does.

        Args:
            trigger: The message. Its `id` is its idempotency key.
            running_trigger_id: The turn that the sender saw, for the record. The message is
                accepted even if that turn has ended.
        """
        saw_turn = running_trigger_id and parse(LABEL, running_trigger_id, "running_trigger_id")
        return await self._add(parse(_TRIGGER, dict(trigger)), saw_turn=saw_turn)

    async def redirect(self, text: str, *, sender: str = "user", **fields: Any) -> Receipt:
        """Cancel the work and send `text` in its place, even when the inbox is full.

        Both are one append. `fields` are the other arguments of `send`.
        """
        given = {name: value for name, value in fields.items() if value is not None}
        trigger = parse(_TRIGGER, {"text": text, "sender": sender, **given})
        return await self._add(trigger, controls.redirect)

    async def pin(
        self, text: str, *, key: str, until: datetime | None = None, sender: str = "user"
    ) -> Receipt:
        """Give a standing instruction, which the model has before it whenever it acts.

        It closes the gate as a steer does, and starts no turn.

        Args:
            text: The instruction.
            key: Its name on this desk. A later pin with that key replaces it.
            until: When it ends by itself.
            sender: Who it is from.
        """
        now, key = datetime.now(UTC), parse(LABEL, key, "key").lower()
        if until is not None and (until := parse(_MOMENT, until, "until")) <= now:
            raise InvalidInputError("until: is in the past")
        fields = {"text": text, "sender": sender, "replaces": key, "created_at": now}
        trigger = parse(_TRIGGER, fields | {"expires_in": until and until - now})
        return await self._add(trigger, accepting.pin, fresh=True)

    async def unpin(self, key: str, *, sender: str = "user") -> None:
        """End the standing instruction `key`, or raise `NotFoundError`. The model is told."""
        await self._control(queue.unpin, sender, parse(LABEL, key, "key").lower())

    async def record(self, name: str, payload: Mapping[str, Any], *, sender: str = "user") -> Event:
        """Put an event of your own in the chain, such as a risk decision. No model sees it.

        Args:
            name: What kind of record it is.
            payload: Up to 16 KiB of JSON.
            sender: Who records it.
        """
        checked = parse(LABEL, name, "name"), parse(_PAYLOAD, payload, "payload")
        return await self._control(controls.record, sender, *checked)

    async def _add(
        self,
        trigger: Trigger,
        accept: sending.Accept = accepting.receive,
        *,
        fresh: bool = False,
        saw_turn: str | None = None,
    ) -> Receipt:
        about = trigger, saw_turn, telemetry.traceparent()
        if trigger.attachments:  # hashing them would hold up the event loop
            post = await asyncio.to_thread(accepting.post, *about)
        else:
            post = accepting.post(*about)
        return await sending.store(self.bus, self.name, post, accept, fresh=fresh)

    # Following

    async def status(self, trigger_id: str) -> Status:
        """How far a message got, and what it waits for. Raises `NotFoundError` if there is none."""
        trigger_id = parse(LABEL, trigger_id, "trigger_id")
        desk = await self._current()
        if message := desk.messages.get(trigger_id):
            (situation,) = await looking.situations(self.bus, [desk])
            return describing.open_statuses(situation, [message])[0]
        return await archive.status(self.bus, self.name, trigger_id)

    async def wait(self, trigger_id: str) -> Status:
        """Return a message's status once its state is final."""
        trigger_id, journal = parse(LABEL, trigger_id, "trigger_id"), self._journal

        def moved_on(due: datetime | None, desk: DeskState) -> bool:
            message = desk.messages.get(trigger_id)
            return not message or queue.deadline_of(desk, message) != due

        while message := (await self._current()).messages.get(trigger_id):
            due = queue.deadline_of(journal.state, message)
            await journal.until(partial(moved_on, due), due)
        return await archive.status(self.bus, self.name, trigger_id)

    async def pending(self) -> list[Status]:
        """The messages that the model has not read, oldest first."""
        return (await self.overview()).pending

    async def overview(self) -> Overview:
        """The desk as it is now."""
        (situation,) = await looking.situations(self.bus, [await self._current()])
        return describing.overview(situation)

    def watch(self, after: int = 0) -> AsyncGenerator[AnyEvent | Delta, None]:
        """The events after the seq `after`, for ever, and between them text as it is written."""
        return self.bus.watch(self.name, after)

    async def arrival(self) -> None:
        """Return once a steer is unread or the turn is cancelled, so that a long tool can end."""
        journal = self._journal
        await journal.refresh()
        await journal.until(lambda d: gate.unread_by(d, None) or (d.turn and d.turn.closing))

    # Changing the queue. Each raises `NotWaitingError` once the model is getting the message.

    async def edit(self, trigger_id: str, text: str, *, sender: str = "user") -> None:
        """Replace a message's `text`. The log keeps the original, and the editor is named."""
        await self._change(queue.edit, trigger_id, sender, parse(TEXT, text, "text"))

    async def retract(self, trigger_id: str, *, sender: str = "user") -> None:
        """Take a message back."""
        await self._change(queue.retract, trigger_id, sender)

    async def prioritize(self, trigger_id: str, priority: int, *, sender: str = "user") -> None:
        """Move a follow-up in the queue. A higher `priority` goes first, and all start at 0."""
        await self._change(
            queue.prioritize, trigger_id, sender, parse(_PRIORITY, priority, "priority")
        )

    async def discard(
        self, *, keep: Callable[[Status], bool] | None = None, sender: str = "user"
    ) -> list[str]:
        """Retract all that waits, but pins and what `keep` is true of. Returns the ids."""
        chosen = {m.trigger_id for m in await self.pending() if not (keep and keep(m))}
        return await self._control(queue.discard, sender, chosen)

    # Controls

    async def cancel(self, *, reason: str = "", sender: str = "user") -> None:
        """End the running turn as soon as no side effect runs, and cancel `sender`'s unread steers.

        Other senders' messages, follow-ups and anything sent later still run.

        Raises:
            NotFoundError: The desk has no log.
        """
        await self._stop(controls.cancel, reason, sender)

    async def pause(self, *, reason: str = "", sender: str = "user") -> Hold:
        """Keep every call at the gate and start no turn, across restarts, until `resume`."""
        return await self._control(holds.pause, sender, parse(TEXT, reason, "reason"))

    async def halt(self, *, reason: str = "", sender: str = "user") -> Hold:
        """Pause the desk, end its turn, and cancel all that waits but notes and pins.

        Raises:
            NotFoundError: The desk has no log.
        """
        return await self._stop(holds.halt, reason, sender)

    async def resume(self, hold_id: str | None = None, *, sender: str = "user") -> None:
        """Lift one hold: `hold_id`, or else the pause of `sender`, or else their halt.

        Raises:
            NotAllowedError: There are only other people's holds, or the hold is the floor's.
            NotFoundError: The desk has no such hold.
        """
        which = hold_id if hold_id is None else parse(LABEL, hold_id, "hold_id").lower()
        await self._control(holds.resume, sender, which)

    async def approve(self, call_id: str, *, sender: str = "user") -> None:
        """Let the call `call_id` run.

        Raises:
            NotFoundError: It is not waiting, or a timeout or a newer steer has denied it.
            NotAllowedError: `self_approval` is off, and the call had read a message of `sender`.
        """
        await self._control(decisions.decide, sender, parse(LABEL, call_id, "call_id"), True, "")

    async def reject(self, call_id: str, *, reason: str = "", sender: str = "user") -> None:
        """Deny the call `call_id`, and tell the model the `reason`. Raises as `approve` does."""
        call_id, reason = parse(LABEL, call_id, "call_id"), parse(TEXT, reason, "reason")
        await self._control(decisions.decide, sender, call_id, False, reason)

    async def answer(
        self, call_id: str, answers: Mapping[str, str], *, sender: str = "user"
    ) -> None:
        """Answer the `question` event `call_id`. `answers` maps each question's text to its answer.

        Raises:
            NotFoundError: It is not open, or a timeout or a newer steer has dismissed it.
        """
        checked = parse(LABEL, call_id, "call_id"), parse(_ANSWERS, answers, "answers")
        await self._control(decisions.answer, sender, *checked)

    async def reconcile(self, call_id: str, result: str, *, sender: str = "user") -> None:
        """Record what became of the call `call_id`. The model is told the `result`.

        Raises:
            NotFoundError: Its outcome is not unknown.
        """
        if not parse(TEXT, result, "result").strip():
            raise InvalidInputError("result: is empty. Say what became of the call.")
        await self._control(outcomes.reconcile, sender, parse(LABEL, call_id, "call_id"), result)

    async def new_conversation(self, *, sender: str = "user") -> None:
        """Start the next turn afresh, with only the pins and any unknown outcomes."""
        await self._control(controls.new_conversation, sender)

    async def configure(self, *, sender: str = "user", **settings: object) -> None:
        """Change desk settings, for every process. `Settings` lists them."""
        chosen = parse(SETTINGS, settings).model_dump(exclude_unset=True)
        await self._control(controls.configure, sender, chosen)

    async def erase(self, *, sender: str = "user") -> erasing.Erasure:
        """Delete the desk's log, files and transcripts, once its turn has ended.

        Only the fact, its author and the last hash remain.
        """
        return await erasing.erase(self.bus, self.name, sender)

    # Running the desk

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        """Wait to own the desk and for work, then run one turn. Leaving it is the finalizer."""
        return runner_of(self).turn()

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
        if turn := runner_of(self).current:
            return await turn.take_text() or None
        text = await self._journal.run(handover.hand_without_turn)
        return frame.stamp(text, logs_of(self.bus).marker(self.name)) or None

    async def confirm(self) -> None:
        """Announce that the model has answered a request that held all the text taken so far."""
        runner = runner_of(self)
        if turn := runner.current:
            turn.signal(Signal.TEXT_ANSWERED)
            await runner.recorder.catch_up()
        else:
            await self._journal.run(handover.confirm_without_turn)

    async def take_undelivered(self, *, sender: str = "user") -> list[Trigger]:
        """Remove the unread messages and return them, oldest first, for a queue of your own."""
        # Attachments are read first: once a message is taken, a failing store must not lose it.
        unread = (await self._current()).having("waiting", "handed")
        triggers = {m.trigger_id: await archive.trigger(self.bus, self.name, m) for m in unread}
        taken = await self._control(handover.take, sender, triggers.keys())
        return [triggers[m.trigger_id].model_copy(update={"text": m.text}) for m in taken]

    @property
    def _journal(self) -> Journal:
        return logs_of(self.bus).journal(self.name)

    async def _current(self) -> DeskState:
        return await looking.current(self.bus, self.name)

    async def _control(self, rule: Callable[..., T], sender: str, *args: object) -> T:
        by = parse(LABEL, sender, "sender")
        return await self._journal.run(lambda d: rule(d, *args, by=by))

    async def _stop(self, rule: Callable[[Draft, str, str], T], reason: str, sender: str) -> T:
        def stop(d: Draft, reason: str, by: str) -> T:
            controls.check_exists(d)
            return rule(d, reason, by)

        return await self._control(stop, sender, parse(TEXT, reason, "reason"))

    async def _change(
        self, rule: Callable[..., None], trigger_id: str, sender: str, *args: object
    ) -> None:
        try:
            await self._control(rule, sender, parse(LABEL, trigger_id, "trigger_id"), *args)
        except NotFoundError:
            raise NotWaitingError(trigger_id, (await self.status(trigger_id)).state) from None


def runner_of(inbox: SteeringInbox) -> Runner:
    """What `turn()` and the hooks of one inbox object share, for the rest of midturn."""
    inbox._runner = inbox._runner or Runner(inbox.bus, inbox.name)
    return inbox._runner
