"""Reading a request's JSON without letting it hold up a halt, or fill the memory."""

import asyncio
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from midturn.base.errors import InvalidInputError
from midturn.base.validation import explain
from midturn.server.problems import RefusedError
from midturn.server.weight import Weight

M = TypeVar("M", bound=BaseModel)

SMALL_BODY = 64 * 1024
"""Up to this, a body is parsed at once, and is never refused because of other uploads."""
MAX_TEXT = 8 * 1024 * 1024
"""All the strings of a body that are not files."""
MAX_STRUCTURE = SMALL_BODY
UPLOAD_SECONDS = 300

DESCRIBED: list[type[BaseModel]] = []
"""The bodies that OpenAPI must list."""


class Body(BaseModel):
    """A request's body. A misspelled key is refused, not ignored."""

    model_config = ConfigDict(extra="forbid")


@dataclass
class Uploads:
    """What the bodies of all requests in progress hold, which is at most two of the largest."""

    max_body: int
    held: int = 0


@dataclass(slots=True)
class Upload:
    """One request's share of `Uploads`. It ends with the request, or when a stream answers it."""

    uploads: Uploads
    held: int = 0

    def hold(self, size: int) -> None:
        if size <= SMALL_BODY:
            return
        if self.uploads.held - self.held + size > 2 * self.uploads.max_body:
            raise RefusedError("busy", "Other uploads are in progress. Retry in a moment.")
        self.uploads.held += size - self.held
        self.held = size

    def release(self) -> None:
        self.uploads.held -= self.held
        self.held = 0


def upload_of(request: Request) -> Upload:
    upload: Upload = request.scope["midturn.upload"]
    return upload


async def read(
    request: Request, model: type[M], *, large: bool = False, max_structure: int = MAX_STRUCTURE
) -> M:
    """The request's body. Call it once the caller's rights are checked.

    Args:
        model: What the body must be. No body at all is read as `{}`.
        large: It may hold files, up to the gateway's `max_body`.
        max_structure: How many of its bytes may lie outside strings.
    """
    upload = upload_of(request)
    limit = upload.uploads.max_body
    limit = limit if large else min(limit, MAX_TEXT)
    if (length := request.headers.get("content-length", "")).isdecimal():
        _check_size(int(length), limit)
    data, weight = bytearray(), Weight()
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                _check_size(len(data) + len(chunk), limit)
                upload.hold(len(data) + len(chunk))
                data += chunk
                if len(data) > SMALL_BODY:
                    _weigh(weight, data, max_structure)
    except (TimeoutError, ClientDisconnect):
        raise RefusedError("timeout", f"The body did not arrive in {UPLOAD_SECONDS} s.") from None
    if data and not _is_json(request.headers.get("content-type", "")):
        raise InvalidInputError("The Content-Type must be application/json.")
    if len(data) <= SMALL_BODY:
        return _parse(model, data)
    return await asyncio.to_thread(_parse, model, data)


def takes(model: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route whose body is `model`."""
    DESCRIBED.append(model)
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    required = any(field.is_required() for field in model.model_fields.values())
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": required, "content": content}}


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusedError("too_large", f"The body is past {limit:,} bytes.")


def _weigh(weight: Weight, data: bytearray, max_structure: int) -> None:
    """In slices, so that a chunk of nothing but values is given up early."""
    while weight.size < len(data):
        weight.add(bytes(data[weight.size : weight.size + SMALL_BODY]))
        if weight.structure > max_structure:
            raise RefusedError("too_large", "The body holds too many JSON values.")
        if weight.text > MAX_TEXT:
            raise RefusedError("too_large", f"The body's text is past {MAX_TEXT:,} bytes.")


def _is_json(content_type: str) -> bool:
    """Another site's form cannot send this type."""
    essence = content_type.partition(";")[0].strip().lower()
    return essence == "application/json" or essence.endswith("+json")


def _parse(model: type[M], data: bytearray) -> M:
    if data.startswith(BOM_UTF8):
        del data[: len(BOM_UTF8)]
    try:
        value = from_json(data or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInputError(f"The body is not JSON: {error}.") from None
    data.clear()
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InvalidInputError(explain(error.errors(include_url=False), "body")) from None
