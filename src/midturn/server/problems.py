"""Errors as RFC 9457 problem details, each with one of midturn's stable codes."""

from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from midturn.base.errors import MidturnError
from midturn.base.tasks import log
from midturn.base.validation import explain, storable

MEDIA_TYPE = "application/problem+json"
MAX_DETAIL = 2000
"""A detail may quote the request, which can be large."""

STATUS = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "timeout": 408,
    "key_conflict": 409,
    "not_waiting": 409,
    "turn_ended": 409,
    "desk_busy": 409,
    "too_large": 413,
    "invalid_input": 422,
    "inbox_full": 429,
    "busy": 429,
    "store_unavailable": 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


class RefusedError(HTTPException):
    """A refusal by the gateway itself."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(STATUS[code], detail)
        self.code = code


async def respond(_: Request | None, error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, RequestValidationError):
        status, code, detail = 422, "invalid_input", explain(error.errors())
    elif isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, dict(error.headers or {})
        code = getattr(error, "code", HTTPStatus(status).name.lower())
    else:
        assert isinstance(error, MidturnError)
        status, code, detail = STATUS.get(error.code, 503), error.code, str(error)
        if status == 503:  # where the store is, is not the client's business
            log.warning("%s", error)
            detail = "The store is unavailable. Retry with the same Idempotency-Key."
    detail = storable(detail if len(detail) <= MAX_DETAIL else f"{detail[:MAX_DETAIL]}…")
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    return Response(
        problem.model_dump_json(), status, _HEADERS.get(status, {}) | headers, MEDIA_TYPE
    )


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (RequestValidationError, HTTPException, MidturnError), respond
)

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": ", ".join(code for code in STATUS if STATUS[code] == status)
        or "bad_request",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    for status in sorted({400, *STATUS.values()})
}
