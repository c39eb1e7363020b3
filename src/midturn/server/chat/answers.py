"""A desk's stream, as the answers that one caller's chat shows.

A chat expects one answer for each message, but a turn may read several. So the stream is divided
where the model reads a message of the caller's: from there on it answers their newest one. A turn
that someone else opened is the answer to that message. The division depends on the log alone, so
requests that overlap, on whichever gateway, agree on it and show nothing twice.
"""

from collections.abc import AsyncGenerator, Collection, Iterable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field

from midturn.inbox.inbox import SteeringInbox
from midturn.server.chat.calls import Calls
from midturn.server.chat.leaving import reconnects
from midturn.server.chat.parts import Ask, Begin, Heard, Lost, Outcome, Part, Waiting
from midturn.server.chat.spans import CLIENT_ID, Span, is_own
from midturn.server.chat.writing import Writing
from midturn.values.calls import ToolCall
from midturn.values.events import AnyEvent, Delta, EventKind
from midturn.values.payloads import Delivered, Json, Settled, TurnEnded

ECHO = "midturn-"
"""How the id of a message starts that the client did not write, and so must never send."""


@dataclass(frozen=True, slots=True)
class Recipient:
    """Whom a stream is for."""

    sender: str
    asked: Collection[str]
    """The kinds of `Ask` that they may reply to."""
    shown: Mapping[str, str]
    """The ids of the messages, calls and blocks that their client has, with each block's text."""
    connected: int | None
    """The seq at which they connected, if closing the connection stops their work."""
    one_stream: bool
    """Their client reads one stream at a time, so a newer message ends this one at once."""


@dataclass(slots=True)
class _Answer:
    trigger_id: str
    writing: Writing
    calls: Calls
    turns: list[Json] = field(default_factory=list)
    output: object = None


class Answers:
    def __init__(self, inbox: SteeringInbox, span: Span, viewer: Recipient) -> None:
        self._inbox, self._span, self._viewer = inbox, span, viewer
        self._answer: _Answer | None = None
        self._begun: str | None = None
        self._own: list[str] = []
        """The viewer's open messages, oldest first."""
        self._read: set[str] = set()
        self._settled: dict[str, Settled] = {}
        self._in_turn = self._superseded = False
        self._awaited = span.awaited
        """Until its outcome has been shown."""
        self._waiting: Waiting | None = None

    async def parts(self) -> AsyncGenerator[Part, None]:
        """Yield what the viewer is shown, until the span is over or they are asked something."""
        async with aclosing(self._inbox.watch(after=self._span.first - 1)) as stream:
            async for item in stream:
                for part in await self._parts_of(item):
                    yield part
                    if isinstance(part, Ask | Lost):
                        yield Waiting(None)
                        return
                if isinstance(item, Delta) or item.seq < self._span.last:
                    continue
                if self._is_over():
                    break
                if (waiting := Waiting((await self._inbox.overview()).reason)) != self._waiting:
                    self._waiting = waiting
                    yield waiting
        if not self._superseded:
            yield Waiting(None)
        for part in self._last_parts():
            yield part

    def _is_over(self) -> bool:
        if self._superseded:
            return self._viewer.one_stream or not self._visible
        return not self._visible and (not self._awaited or self._awaited in self._settled)

    def _last_parts(self) -> Iterator[Part]:
        if answer := self._visible:
            yield from answer.writing.close()
        elif self._awaited and (settled := self._settled.get(self._awaited)):
            yield Begin(self._awaited)
            yield Outcome(settled["state"], settled["reason"])

    async def _parts_of(self, item: AnyEvent | Delta) -> list[Part]:
        answer = self._visible
        if isinstance(item, Delta):
            return self._show(answer.writing.delta(item)) if answer else []
        if lost := self._loss(item):
            return [lost]
        if item.kind == EventKind.DELIVERED:
            return [*self._follow(item), *await self._heard(item.payload)]
        if answer and (ask := await self._ask(item)):
            return self._show([*answer.writing.close(), ask])
        return [*(self._show(_content(answer, item)) if answer else ()), *self._follow(item)]

    def _loss(self, event: AnyEvent) -> Lost | None:
        connected = self._viewer.connected
        if connected and event.seq > connected and reconnects(event, self._viewer.sender):
            return Lost("reconnected", "This answer goes on in a newer connection of yours.")
        return Lost("erased", "This chat was erased.") if event.kind == EventKind.ERASED else None

    # Which answer is under way

    def _follow(self, event: AnyEvent) -> Iterator[Part]:
        match event.kind:
            case EventKind.RECEIVED if is_own(event.payload, self._viewer.sender):
                self._own.append(event.payload["trigger_id"])
                self._superseded = event.seq > self._span.last
            case EventKind.TURN_STARTED:
                self._in_turn = True
                self._answer = self._answer or self._new(event.payload["trigger_id"])
            case EventKind.DELIVERED if is_own(event.payload, self._viewer.sender):
                self._in_turn = True
                yield from self._turn_to(
                    self._own[-1] if self._own else event.payload["trigger_id"]
                )
            case EventKind.SETTLED:
                self._settled[trigger_id := event.payload["trigger_id"]] = event.payload
                self._own = [own for own in self._own if own != trigger_id]
                if not self._in_turn:
                    yield from self._end_if_done()
            case EventKind.TURN_ENDED:
                self._in_turn = False
                yield from self._end_if_done()

    def _new(self, trigger_id: str) -> _Answer:
        return _Answer(trigger_id, Writing(self._viewer.shown), Calls(self._viewer.shown))

    def _turn_to(self, trigger_id: str) -> Iterator[Part]:
        answer = self._answer
        if answer and answer.trigger_id == trigger_id:
            return
        if answer and answer.trigger_id == self._begun:
            yield from self._end(answer, Outcome("superseded", None, tuple(answer.turns)))
        # The request that brought a newer message shows the rest.
        self._answer = None if self._superseded else self._new(trigger_id)

    def _end_if_done(self) -> Iterator[Part]:
        if not (answer := self._answer):
            return
        if settled := self._settled.get(answer.trigger_id):
            outcome = Outcome(
                settled["state"], settled["reason"], tuple(answer.turns), answer.output
            )
            yield from self._end(answer, outcome)
        elif answer.trigger_id not in (*self._own, *self._read):  # a turn that has no message
            self._answer = None

    def _end(self, answer: _Answer, outcome: Outcome) -> list[Part]:
        parts = self._show([*answer.writing.close(), *answer.calls.close(), outcome])
        self._answer = None
        if answer.trigger_id == self._awaited:
            self._awaited = None
        return parts

    @property
    def _visible(self) -> _Answer | None:
        answer, span = self._answer, self._span
        return answer if answer and (not span.alone or answer.trigger_id == span.awaited) else None

    def _show(self, parts: Iterable[Part]) -> list[Part]:
        """An answer begins with its first part, so that a chat gets no empty ones."""
        if not (answer := self._visible) or not (shown := list(parts)):
            return []
        if self._begun != answer.trigger_id:
            self._begun = answer.trigger_id
            shown.insert(0, Begin(answer.trigger_id))
        return shown

    # What only the desk can tell

    async def _heard(self, message: Delivered) -> list[Part]:
        trigger_id, own = message["trigger_id"], is_own(message, self._viewer.sender)
        id_ = str(message["metadata"][CLIENT_ID]) if own else ECHO + trigger_id
        repeated = trigger_id in self._read
        self._read.add(trigger_id)
        if repeated or id_ in self._viewer.shown or not self._visible:
            return []
        return self._show([Heard(id_, await self._inbox.status(trigger_id), own)])

    async def _ask(self, event: AnyEvent) -> Ask | None:
        """The request that `event` makes, if it is still open and the viewer may reply."""
        if event.kind == EventKind.APPROVAL_REQUESTED and "approval" in self._viewer.asked:
            for approval in (await self._inbox.overview()).approvals:
                if approval.call.call_id == event.payload["call_id"]:
                    return Ask("approval", approval.call, approval.expires_at)
        if event.kind == EventKind.QUESTION and "question" in self._viewer.asked:
            for question in (await self._inbox.overview()).questions:
                if question.call_id == event.payload["call_id"]:
                    return Ask("question", ToolCall.of(event.payload), question.expires_at)
        return None


def _content(answer: _Answer, event: AnyEvent) -> Iterator[Part]:
    if event.kind == EventKind.SAID:
        yield from answer.writing.said(event.payload["block_id"], event.payload["text"])
    elif event.kind == EventKind.REPLY:
        answer.output = event.payload.get("output")
    elif event.kind == EventKind.TURN_ENDED:
        answer.turns.append(_spending(event.payload))
        yield from answer.writing.close()
        yield from answer.calls.close()
    else:
        yield from answer.calls.read(event)


def _spending(turn: TurnEnded) -> Json:
    return {name: turn.get(name) for name in ("model", "usage", "cost_usd")}
