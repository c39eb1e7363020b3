"""One request of a chat client: what it does to the desk, and the stream that answers it."""

import base64
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Protocol

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.types import Message, Receive, Scope, Send

from midturn.base.errors import NotFoundError
from midturn.base.validation import Keyword
from midturn.bus import telemetry
from midturn.server.access import authorship, caller_of, inbox_for, require, require_person
from midturn.server.chat import spans
from midturn.server.chat.answers import Answers, Recipient
from midturn.server.chat.leaving import Presence
from midturn.server.chat.parts import Part
from midturn.server.chat.spans import CLIENT_ID, Span
from midturn.server.problems import DOCUMENTED
from midturn.server.stream import EventStream, frame
from midturn.values.attachment import Attachment

MAX_STRUCTURE = 512 * 1024
"""These clients send their whole history with each request."""
RESPONSES = DOCUMENTED | {
    200: {"description": "Events in the client's protocol.", "content": {"text/event-stream": {}}}
}


class Options(BaseModel):
    """The query of a chat route. Unlike the body, a client sends it when it reconnects too."""

    on_close: Annotated[Literal["stop", "continue"], Keyword] = Field(
        "stop", description="What closing the connection does to the caller's unfinished work."
    )
    grace: float = Field(
        10, ge=0, le=300, description="Seconds in which a reconnection undoes that stop."
    )


@dataclass(frozen=True, slots=True)
class Written:
    """A message that a user wrote, with the id that their client gave it."""

    id: str
    texts: Sequence[str]
    files: Sequence[Attachment]


def file_of(data: str, media_type: str, name: str | None) -> Attachment:
    """A file from its base64. For a validator, so it raises `ValueError`."""
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise ValueError(f"the file {name or media_type!r} is not in base64") from None
    return Attachment(name=name, media_type=media_type, data=content)


def _only_looks(request: Request) -> bool:
    """A ticket is for reading, and any site can make a browser follow a link with its cookies."""
    is_link = request.headers.get("sec-fetch-mode") in ("navigate", "no-cors")
    return request.method == "GET" and (is_link or "ticket" in request.query_params)


class Dialect(Protocol):
    """Spells parts for one kind of client. Each string is the data of a server-sent event."""

    def start(self) -> Iterable[str]: ...
    def spell(self, part: Part) -> Iterable[str]: ...
    def finish(self) -> Iterable[str]: ...


class Exchange:
    def __init__(self, request: Request, desk: str, options: Options) -> None:
        self._request, self._caller = request, caller_of(request)
        self.inbox = inbox_for(request, desk, "read")
        may_stop = self._caller.may("stop", self.inbox.name) and not self._caller.is_feed
        self._stops = may_stop and options.on_close == "stop" and not _only_looks(request)
        self._presence = Presence(self.inbox, self._caller.name, options.grace)
        self.sent: int | None = None
        """The seq of the message that this request brought, unless the desk had it already."""
        self.interjected = False
        """The desk had other work when that message came."""
        self._replied = False

    async def send(self, written: Written) -> Span:
        """Store a message, once however often it comes. After a stop, it replaces the work."""
        require(self._request, "send", self.inbox.name)
        before = await self.inbox.overview()
        stopped = self._stops and await self._presence.pauses()
        with telemetry.joining(self._request.headers):
            receipt = await (self.inbox.redirect if stopped else self.inbox.send)(
                "\n\n".join(written.texts),
                attachments=written.files,
                key=f"chat:{written.id}",
                metadata={CLIENT_ID: written.id},
                **authorship(self._request),
            )
        self.sent = receipt.seq if receipt.seq > before.seq else None
        self.interjected = before.has_work
        return spans.of_message(receipt.trigger_id, receipt.seq)

    async def decide(self, call_id: str, approved: bool, reason: str | None) -> None:
        """Approve or reject. If that comes too late, the stream shows what became of the call."""
        require(self._request, "approve", self.inbox.name)
        self._replied = True
        with suppress(NotFoundError):
            if approved:
                await self.inbox.approve(call_id, sender=self._caller.name)
            else:
                await self.inbox.reject(call_id, reason=reason or "", sender=self._caller.name)

    async def answer(self, call_id: str, answers: dict[str, str]) -> None:
        """Answer a question, as `decide` does an approval."""
        require(self._request, "send", self.inbox.name)
        require_person(self._request)
        self._replied = True
        with suppress(NotFoundError):
            await self.inbox.answer(call_id, answers, sender=self._caller.name)

    async def latest(self) -> Span | None:
        return await spans.latest(self.inbox, self._caller.name)

    async def stream(
        self,
        span: Span | None,
        dialect: Dialect,
        shown: Mapping[str, str],
        *,
        one_stream: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> EventStream:
        """The response. `shown` and `one_stream` are those of a `Recipient`."""
        parts, left = None, None
        if span:
            connected = await self._connect(span.awaited) if span.awaited else None
            viewer = Recipient(
                self._caller.name, self._may_reply_to(), shown, connected, one_stream
            )
            parts = Answers(self.inbox, span, viewer).parts()
            if span.awaited and connected:
                left = partial(self._presence.left, span.awaited, connected)
        return _ChatStream(self._request, _frames(parts, dialect), headers, left)

    async def _connect(self, trigger_id: str) -> int | None:
        """Take charge of the caller's open message, if closing the connection is to stop it."""
        if not self._stops:
            return None
        if not (connected := self.sent):
            message = await self.inbox.status(trigger_id)
            if message.final or not spans.is_own(dict(message), self._caller.name):
                return None
            if self._replied:  # the stream that asked has ended, so there is none to replace
                connected = (await self.inbox.overview()).seq
            else:
                connected = await self._presence.reconnected()
        await self._presence.came_back(with_message=bool(self.sent))
        return connected

    def _may_reply_to(self) -> list[str]:
        caller, desk = self._caller, self.inbox.name
        may = {
            "approval": caller.may("approve", desk),
            "question": caller.may("send", desk) and not caller.is_feed,
        }
        return [kind for kind in may if may[kind]]


async def _frames(
    parts: AsyncGenerator[Part, None] | None, dialect: Dialect
) -> AsyncGenerator[str, None]:
    yield "".join(map(frame, dialect.start()))
    if parts:
        async with aclosing(parts):
            async for part in parts:
                yield "".join(map(frame, dialect.spell(part)))
    yield "".join(map(frame, dialect.finish()))


class _ChatStream(EventStream):
    """Awaits `left` if it was the client that ended the stream."""

    def __init__(
        self,
        request: Request,
        frames: AsyncGenerator[str, None],
        headers: Mapping[str, str] | None,
        left: Callable[[], Coroutine[Any, Any, None]] | None,
    ) -> None:
        super().__init__(request, frames, headers=headers)
        self._left = left

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hung_up = False

        async def noting() -> Message:
            nonlocal hung_up
            message = await receive()
            hung_up = message["type"] == "http.disconnect"
            return message

        await super().__call__(scope, noting, send)
        if hung_up and self._left:
            await self._left()
