"""A scripted reply, as the Messages API would send it."""

import asyncio
import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from aiohttp import web

from midturn.testing.script import (
    Call,
    Drop,
    Fail,
    Request,
    Say,
    Step,
    Stop,
    Think,
    Thinking,
    Usage,
)

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_PIECE = 4  # characters, about one token


def refusal(fail: Fail) -> web.Response:
    error = {
        "type": fail.type or _ERROR_TYPES.get(fail.status, "api_error"),
        "message": fail.message,
    }
    return web.json_response(
        {"type": "error", "error": error}, status=fail.status, headers=fail.headers
    )


async def stream(steps: Sequence[Step], request: Request, http: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):  # the CLI hangs up when it is interrupted
        await response.prepare(http)
        await _Writer(request, http, response).reply(steps)
    return response


class _Writer:
    def __init__(self, request: Request, http: web.Request, response: web.StreamResponse) -> None:
        self._request, self._http, self._response = request, http, response
        self._index = 0

    async def reply(self, steps: Sequence[Step]) -> None:
        usage = asdict(next((step for step in steps if isinstance(step, Usage)), Usage()))
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
        rest = {"model": self._request.body["model"], "content": [], "usage": usage}
        await self._send("message_start", message=message | rest)
        reason = "tool_use" if any(isinstance(step, Call) for step in steps) else "end_turn"
        for step in steps:
            match step:
                case Think(seconds):
                    await asyncio.sleep(seconds)
                case asyncio.Event():
                    await step.wait()
                case Stop():
                    reason = step.reason
                case Drop():
                    assert self._http.transport
                    self._http.transport.close()
                    return
                case str():
                    await self._block(Say([step]))
                case Say() | Thinking() | Call():
                    await self._block(step)
                case _ if not isinstance(step, Usage):
                    await step()
        await self._send("message_delta", delta={"stop_reason": reason}, usage=usage)
        await self._send("message_stop")

    async def _block(self, step: Say | Thinking | Call) -> None:
        match step:
            case Say(text):
                await self._start(type="text", text="")
                await self._write("text_delta", "text", _pieces(text), step.seconds)
            case Thinking(text):
                await self._start(type="thinking", thinking="", signature="")
                await self._write("thinking_delta", "thinking", _pieces(text), step.seconds)
                await self._delta(type="signature_delta", signature="scripted")
            case Call(name, arguments):
                await self._start(
                    type="tool_use", id=f"toolu_{uuid.uuid4().hex}", name=name, input={}
                )
                text = json.dumps(arguments)
                pieces = _pieces(text) if step.seconds else [text]
                await self._write("input_json_delta", "partial_json", pieces, step.seconds)
        await self._send("content_block_stop", index=self._index)
        self._index += 1

    async def _write(self, kind: str, key: str, pieces: Sequence[str], seconds: float) -> None:
        """The first piece goes at once, and each is followed by its share of `seconds`."""
        began = time.monotonic()
        for count, piece in enumerate(pieces, 1):
            await self._delta(type=kind, **{key: piece})
            self._request.pieces.append(piece)
            await asyncio.sleep(began + seconds * count / len(pieces) - time.monotonic())

    async def _start(self, **block: Any) -> None:
        await self._send("content_block_start", index=self._index, content_block=block)

    async def _delta(self, **delta: str) -> None:
        await self._send("content_block_delta", index=self._index, delta=delta)

    async def _send(self, kind: str, **fields: Any) -> None:
        data = json.dumps({"type": kind} | fields)
        await self._response.write(f"event: {kind}\ndata: {data}\n\n".encode())


def _pieces(text: str | Sequence[str]) -> Sequence[str]:
    if isinstance(text, str):
        return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return text
