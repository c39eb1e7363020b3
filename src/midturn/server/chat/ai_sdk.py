"""The Vercel AI SDK's `useChat`, versions 6 and 7: its requests, and its UI message stream."""

import json
from collections.abc import Container, Iterator
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, StrictBool, model_validator
from pydantic.alias_generators import to_camel

from midturn.base.errors import InvalidInputError
from midturn.server.access import require_somewhere
from midturn.server.bodies import read, takes
from midturn.server.chat import parts, spans
from midturn.server.chat.exchange import (
    MAX_STRUCTURE,
    RESPONSES,
    Exchange,
    Options,
    Written,
    file_of,
)
from midturn.values.attachment import Attachment
from midturn.values.calls import ToolCall
from midturn.values.payloads import Json

router = APIRouter(responses=RESPONSES)

ANSWER = "answer-"
"""An assistant message's id is this and the id of the message that it answers."""
_HEADERS = {"X-Vercel-AI-UI-Message-Stream": "v1"}


class ChatOptions(Options):
    steering: bool = Field(
        False, description="Show other messages as `steering-message`, which version 6 rejects."
    )


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _Approval(_Camel):
    approved: StrictBool | None = None
    reason: str | None = None


class _Part(_Camel):
    """The fields that matter here, of any type of part."""

    type: str
    id: str = ""
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str = ""
    state: str = ""
    approval: _Approval | None = None
    output: Any = None
    provider_executed: bool | None = None
    provider_metadata: dict[str, Json] | None = None

    def file(self) -> Attachment:
        head, comma, data = self.url.partition(";base64,")
        if not (comma and head.lower().startswith("data:")):
            raise ValueError(f"the file {self.filename!r} must be a data: URL; none is fetched")
        return file_of(data, self.media_type or head[5:], self.filename)


class _Message(_Camel):
    id: str
    role: str
    parts: list[_Part]

    def shown(self) -> dict[str, str]:
        shown: dict[str, str] = {}
        for part in self.parts:
            block = (part.provider_metadata or {}).get("midturn", {}).get("id")
            id_ = str(block or part.tool_call_id or part.id)
            shown[id_] = shown.get(id_, "") + part.text
        return shown


class ChatRequest(_Camel):
    """What `DefaultChatTransport` sends. One message is read, and the rest of the history is not.

    That is the assistant message which `messageId` names, or else the last.
    """

    id: str = Field(description="The desk.")
    messages: list[Json] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    _subject: Written | _Message = PrivateAttr()

    @model_validator(mode="after")
    def _read_subject(self) -> Self:
        submits = self.trigger == "submit-message"
        named = (m for m in self.messages if submits and m.get("id") == self.message_id)
        message = _Message.model_validate(next(named, self.messages[-1]))
        if message.role == "user":
            texts = [part.text for part in message.parts if part.type == "text"]
            files = [part.file() for part in message.parts if part.type == "file"]
            self._subject = Written(message.id, texts, files)
        elif message.role == "assistant" and message.id.startswith(ANSWER) and submits:
            self._subject = message
        else:
            raise ValueError("the last message must be a user's, or an answer to go on with")
        return self

    @property
    def subject(self) -> Written | _Message:
        return self._subject


@router.post("/chat", response_class=Response, openapi_extra=takes(ChatRequest))
async def chat(request: Request, options: Annotated[ChatOptions, Query()]) -> Response:
    """Send a message, or reply to an approval or a question, and stream the answer."""
    require_somewhere(request, "read")
    body = await read(request, ChatRequest, large=True, max_structure=MAX_STRUCTURE)
    exchange, subject = Exchange(request, body.id, options), body.subject
    if isinstance(subject, Written):
        span, shown, rejected = await exchange.send(subject), {}, set[str]()
    else:
        answered = await exchange.inbox.status(subject.id.removeprefix(ANSWER))
        span, shown = spans.of_message(answered.trigger_id, answered.seq), subject.shown()
        rejected = await _reply(exchange, subject)
    chunks = _Chunks(options.steering, shown, rejected)
    return await exchange.stream(span, chunks, shown, headers=_HEADERS)


@router.get(
    "/chat/{desk}/stream",
    response_class=Response,
    responses={204: {"description": "The desk has no answer to show."}},
)
async def resume_chat(
    request: Request, desk: str, options: Annotated[ChatOptions, Query()]
) -> Response:
    """Stream the latest answers from their start. Each replaces the client's copy."""
    exchange = Exchange(request, desk, options)
    if not (span := await exchange.latest()):
        return Response(status_code=204)
    return await exchange.stream(span, _Chunks(options.steering, (), ()), {}, headers=_HEADERS)


async def _reply(exchange: Exchange, message: _Message) -> set[str]:
    """Pass on what the user has filled in, and return the calls that they rejected."""
    rejected = set()
    for part in message.parts:
        approval = part.approval or _Approval()
        if part.state == "approval-responded" and approval.approved is not None:
            await exchange.decide(part.tool_call_id, approval.approved, approval.reason)
            if not approval.approved:
                rejected.add(part.tool_call_id)
        elif part.state == "output-available" and not part.provider_executed:
            await exchange.answer(part.tool_call_id, part.output)
        elif part.state == "output-error" and not part.provider_executed:
            raise InvalidInputError("A question takes an answer, or a new message to dismiss it.")
    return rejected


class _Chunks:
    """`shown` has the ids of the calls that the client holds, and `rejected` those it refused."""

    def __init__(self, steering: bool, shown: Container[str], rejected: Container[str]) -> None:
        self._steering, self._shown, self._rejected = steering, shown, rejected
        self._last: Json = {"type": "finish", "finishReason": "stop"}

    def start(self) -> list[str]:
        return []

    def spell(self, part: parts.Part) -> Iterator[str]:
        return map(json.dumps, self._chunks(part))

    def finish(self) -> list[str]:
        return [json.dumps(self._last), "[DONE]"]

    def _chunks(self, part: parts.Part) -> Iterator[Json]:
        match part:
            case parts.Begin(trigger_id):
                self._last = {"type": "finish", "finishReason": "stop"}
                yield {"type": "start", "messageId": ANSWER + trigger_id}
            case parts.Heard(id_, message, own=False):
                yield self._heard(id_, message.model_dump(mode="json"))
            case parts.TextStart(id_):
                # The client keeps no id for a text, but does send this back.
                yield {
                    "type": "text-start",
                    "id": id_,
                    "providerMetadata": {"midturn": {"id": id_}},
                }
            case parts.TextPiece(id_, text):
                yield {"type": "text-delta", "id": id_, "delta": text}
            case parts.TextEnd(id_):
                yield {"type": "text-end", "id": id_}
            case parts.Called(call):
                yield _input(call, by_desk=True)
            case parts.Returned():
                yield self._output(part)
            case parts.Ask(kind, call):
                self._last = {"type": "finish", "finishReason": "tool-calls"}
                if call.call_id not in self._shown:
                    # A client replies only once no other call of the last step is running.
                    yield {"type": "start-step"}
                    yield _input(call, by_desk=kind == "approval")
                if kind == "approval":
                    ids = {"approvalId": call.call_id, "toolCallId": call.call_id}
                    yield {"type": "tool-approval-request", **ids}
            case parts.Waiting(reason):
                yield {"type": "data-waiting", "data": {"reason": reason}, "transient": True}
            case parts.Outcome():
                yield {"type": "message-metadata", "messageMetadata": part.described()}
                if part.error:
                    self._last = {"type": "error", "errorText": part.error}
            case parts.Lost(_, reason):
                self._last = {"type": "error", "errorText": reason}

    def _heard(self, id_: str, message: Json) -> Json:
        text = message["transcript"] or message["text"]
        about = {name: message[name] for name in ("sender", "source", "mode", "attachments")}
        if not self._steering:
            return {"type": "data-message", "id": id_, "data": {"text": text, **about}}
        content = {"type": "text", "text": text, "providerMetadata": {"midturn": about}}
        return {"type": "steering-message", "id": id_, "parts": [content]}

    def _output(self, part: parts.Returned) -> Json:
        # Without `providerExecuted`, a client would send an answered question back for ever.
        call = {"toolCallId": part.call_id, "providerExecuted": True}
        if part.outcome in ("ok", "reconciled"):
            return {"type": "tool-output-available", "output": part.text, **call}
        if part.outcome == "blocked" and part.call_id in self._rejected:
            return {"type": "tool-output-denied", "toolCallId": part.call_id}
        return {"type": "tool-output-error", "errorText": part.text, **call}


def _input(call: ToolCall, *, by_desk: bool) -> Json:
    return {
        "type": "tool-input-available",
        "toolCallId": call.call_id,
        "toolName": call.tool_name,
        "input": call.input,
        "dynamic": True,
        "providerExecuted": by_desk,
    }
