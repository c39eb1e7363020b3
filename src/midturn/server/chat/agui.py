"""AG-UI: its run input, and its events."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Self

from ag_ui import core as ag
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, PrivateAttr, StrictBool, TypeAdapter, model_validator

from midturn.base.errors import InvalidInputError
from midturn.base.validation import parse
from midturn.server.access import require_somewhere
from midturn.server.bodies import read, takes
from midturn.server.chat import parts
from midturn.server.chat.answers import ECHO
from midturn.server.chat.exchange import (
    MAX_STRUCTURE,
    RESPONSES,
    Exchange,
    Options,
    Written,
    file_of,
)

router = APIRouter(responses=RESPONSES)


class _Decision(BaseModel):
    approved: StrictBool
    reason: str | None = None


_DECISION, _ANSWERS = TypeAdapter(_Decision), TypeAdapter(dict[str, str])
_INTERRUPTS: dict[str, tuple[str, TypeAdapter[Any]]] = {
    "approval": ("tool_call", _DECISION),
    "question": ("input_required", _ANSWERS),
}
"""The reason of each kind of interrupt, and the payload that resolves it."""


class Run(ag.RunAgentInput):
    """`threadId` is the desk. Only the last message is sent to it, and only if a user wrote it."""

    _written: Written | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _read_last(self) -> Self:
        last = self.messages[-1] if self.messages else None
        if isinstance(last, ag.UserMessage) and not last.id.startswith(ECHO):
            self._written = _written(last)
        return self

    @property
    def written(self) -> Written | None:
        return self._written

    def shown(self) -> dict[str, str]:
        shown = dict.fromkeys((message.id for message in self.messages), "")
        for message in self.messages:
            if isinstance(message, ag.AssistantMessage):
                shown |= {call.id: "" for call in message.tool_calls or ()}
                shown[message.id] = message.content or ""
        return shown


def _written(message: ag.UserMessage) -> Written:
    if isinstance(message.content, str):
        return Written(message.id, [message.content], [])
    texts, files = [], []
    for part in message.content:
        if isinstance(part, ag.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, ag.DataSource):
            name = part.metadata.get("filename") if isinstance(part.metadata, dict) else None
            files.append(file_of(part.source.value, part.source.mime_type, name))
        else:
            raise ValueError(f"the {part.type} must have a source of type 'data'; none is fetched")
    return Written(message.id, texts, files)


@router.post("/ag-ui", response_class=Response, openapi_extra=takes(Run))
async def ag_ui(request: Request, options: Annotated[Options, Query()]) -> Response:
    """Send a message, resolve an interrupt or reconnect, and stream what the client lacks."""
    require_somewhere(request, "read")
    run = await read(request, Run, large=True, max_structure=MAX_STRUCTURE)
    exchange, span = Exchange(request, run.thread_id, options), None
    if run.written:  # which dismisses the interrupts, whatever `resume` says of them
        span = await exchange.send(run.written)
    if not exchange.sent:
        for entry in run.resume or ():
            await _resolve(exchange, entry)
    # One run takes over from another, so it must show the rest of that one's answer as well.
    if not exchange.sent or exchange.interjected or run.resume:
        span = await exchange.latest()
    events = _Events(run.thread_id, run.run_id)
    return await exchange.stream(span, events, run.shown(), one_stream=True)


async def _resolve(exchange: Exchange, entry: ag.ResumeEntry) -> None:
    kind, _, call_id = entry.interrupt_id.partition(":")
    if kind not in _INTERRUPTS:
        raise InvalidInputError(f"resume: {entry.interrupt_id!r} is not an interrupt's id")
    if entry.status == "cancelled":
        if kind == "approval":
            await exchange.decide(call_id, False, None)
    elif kind == "approval":
        decision = parse(_DECISION, entry.payload, "payload")
        await exchange.decide(call_id, decision.approved, decision.reason)
    else:
        await exchange.answer(call_id, parse(_ANSWERS, entry.payload, "payload"))


class _Events:
    def __init__(self, thread_id: str, run_id: str) -> None:
        self._thread_id, self._run_id = thread_id, run_id
        self._last: parts.Outcome | parts.Ask | parts.Lost | None = None

    def start(self) -> list[str]:
        return [_json(ag.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id))]

    def spell(self, part: parts.Part) -> Iterator[str]:
        return map(_json, self._events(part))

    def finish(self) -> list[str]:
        return [_json(self._ending())]

    def _events(self, part: parts.Part) -> Iterator[ag.BaseEvent]:
        match part:
            case parts.Heard(id_, message):
                yield ag.TextMessageStartEvent(message_id=id_, role="user", name=message.sender)
                if text := message.transcript or message.text:
                    yield ag.TextMessageContentEvent(message_id=id_, delta=text)
                yield ag.TextMessageEndEvent(message_id=id_)
            case parts.TextStart(id_):
                yield ag.TextMessageStartEvent(message_id=id_, role="assistant")
            case parts.TextPiece(id_, text):
                yield ag.TextMessageContentEvent(message_id=id_, delta=text)
            case parts.TextEnd(id_):
                yield ag.TextMessageEndEvent(message_id=id_)
            case parts.Called(call) | parts.Ask(_, call):
                yield ag.ToolCallStartEvent(
                    tool_call_id=call.call_id, tool_call_name=call.tool_name
                )
                yield ag.ToolCallArgsEvent(tool_call_id=call.call_id, delta=json.dumps(call.input))
                yield ag.ToolCallEndEvent(tool_call_id=call.call_id)
            case parts.Returned(call_id, outcome, text):
                yield ag.ToolCallResultEvent(
                    message_id=f"result-{call_id}",
                    tool_call_id=call_id,
                    content=text,
                    metadata={"outcome": outcome},
                )
            case parts.Waiting(reason):
                yield ag.CustomEvent(name="waiting", value={"reason": reason})
        if isinstance(part, parts.Outcome | parts.Ask | parts.Lost):
            self._last = part

    def _ending(self) -> ag.BaseEvent:
        finished = ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id)
        match last := self._last:
            case parts.Lost(code, reason):
                return ag.RunErrorEvent(message=reason, code=code)
            case parts.Ask():
                finished.outcome = ag.RunFinishedInterruptOutcome(interrupts=[_interrupt(last)])
            case parts.Outcome(state) if last.error:
                return ag.RunErrorEvent(message=last.error, code=state)
            case parts.Outcome("cancelled" | "retracted" | "taken"):
                finished.outcome = ag.RunFinishedCancelledOutcome()
            case parts.Outcome():
                finished.result = last.described()
        return finished


def _interrupt(ask: parts.Ask) -> ag.Interrupt:
    reason, payload = _INTERRUPTS[ask.kind]
    return ag.Interrupt(
        id=f"{ask.kind}:{ask.call.call_id}",
        reason=reason,
        tool_call_id=ask.call.call_id,
        response_schema=payload.json_schema(),
        expires_at=ask.expires_at.isoformat(),
        metadata={"tool_name": ask.call.tool_name, "input": ask.call.input},
    )


def _json(event: ag.BaseEvent) -> str:
    return event.model_dump_json(by_alias=True, ensure_ascii=True)
