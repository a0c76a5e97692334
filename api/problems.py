"""Every error, as an RFC 9457 problem."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from api import request_log, sessions
from api.pages.rendering import render
from api.pages.wording import in_labels
from evaluation.core import logs
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, TooMany, Unavailable
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.validation import explain
from providers.message_parts import FieldPath, joined
from storage.errors import DiskFull, StorageError, WorkerLost
from storage.rows import storable

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_DISK_FULL = (
    "The service's disk is full. Ask the operator to free some space in its data folder or TMPDIR, and try again."
)
_STATUS_OF_REFUSAL = {InvalidInput: 422, NotFound: 404, Conflict: 409, TooMany: 429, Unavailable: 503}
# These are part of the contract, so they are not derived from the names of classes or statuses.
_TYPE_OF_STATUS = {
    400: "malformed-request",
    401: "unauthenticated",
    403: "forbidden",
    404: "not-found",
    405: "method-not-allowed",
    409: "conflict",
    413: "too-large",
    422: "invalid-request",
    429: "too-many",
    503: "unavailable",
}
_MOST_ERRORS = 100
_PAGES = ("/", "/new", "/check", "/decisions", "/compare", "/sign-in", "/sign-out")


class FieldFault(BaseModel):
    pointer: str = Field(
        description="A JSON Pointer to the field, in the body, the form or the query.", examples=["#/gates/0/max_abs"]
    )
    detail: str


class Problem(WithMessages):
    type: str = Field(examples=["urn:occuaudit:problem:invalid-request"])
    title: str
    status: int
    detail: MessageText = Field(description="The cause, and what to do next.")
    cause: MessageText | None = Field(None, description="What `detail` says before it lists `errors`, if anything.")
    valid: list[MessageText] | None = Field(None, description="What would have been accepted.")
    errors: list[MessageText] | None = Field(None, description="The separate things that are wrong.")
    faults: list[FieldFault] | None = Field(None, description="The things that are wrong in a field that is known.")


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for status, description in (("4XX", "The request was refused."), ("5XX", "The service could not answer."))
}


def problem(status: int, detail: str, **more: Any) -> Problem:
    kind = f"urn:occuaudit:problem:{_TYPE_OF_STATUS.get(status, 'internal')}"
    return Problem(type=kind, title=HTTPStatus(status).phrase, status=status, detail=detail, **more)


def as_response(found: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(found.model_dump_json(exclude_none=True), found.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    for kind in (ServiceError, RequestValidationError, HTTPException, StorageError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    """A browser gets the problem in the pages' words, and as a page if it asked for one."""
    if isinstance(error, StorageError):
        logger.error("%s", error)
    found = _problem_of(request, error)
    if sessions.PAGE_HEADER in request.headers:
        detail = "Your sign-in has ended." if found.status == 401 else in_labels(found.detail)
        return as_response(problem(found.status, detail, faults=found.faults))
    is_page = request.query_params.get("format") == "html" or request.url.path in _PAGES
    if not (sessions.is_navigation(request.headers) or (is_page and "text/html" in request.headers.get("accept", ""))):
        headers = error.headers if isinstance(error, HTTPException) else None
        # An unexpected error is answered from outside the middleware that adds the request's id.
        return as_response(found, headers or {request_log.HEADER: str(logs.request_id.get())})
    if found.status == 401:
        back = f"{request.url.path}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': back})}", 303)
    if isinstance(error, HTTPException) and found.status in (404, 405):
        found.detail = f"There is no page at {request.url.path}. Check the address."
    return await render(request, "problem.html", found.status, problem=found)


def _problem_of(request: Request, error: Exception) -> Problem:
    match error:
        case ServiceError():
            cause = error.cause if error.faults else None
            status = next(status for kind, status in _STATUS_OF_REFUSAL.items() if isinstance(error, kind))
            return problem(status, str(error), cause=cause, **_lists(error))
        case RequestValidationError():
            return _invalid(request, error)
        case HTTPException(status_code=404 | 405):
            detail = f"There is no route {request.method} {request.url.path}. /openapi.json lists the routes."
            return problem(error.status_code, detail)
        case HTTPException(status_code=400, __cause__=ServiceError() | ValueError() as reason):
            return problem(400, _why_unreadable(reason))
        case HTTPException():
            return problem(error.status_code, error.detail)
        case WorkerLost():
            return problem(503, str(error))
        case DiskFull() | OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(503, _DISK_FULL)
        case StorageError():
            return problem(
                503, "The database cannot be used. Ask the operator to check the disk and the service's log."
            )
    return problem(500, f"An internal error occurred. The service's log has it under {logs.request_id.get()}.")


def _lists(refusal: ServiceError) -> dict[str, Any]:
    located = [(path, fault) for path, fault in refusal.located()[:_MOST_ERRORS] if path]
    faults = [FieldFault(pointer=_pointer(path), detail=storable(fault)) for path, fault in located]
    return {"valid": refusal.valid, "errors": refusal.faults[:_MOST_ERRORS] or None, "faults": faults or None}


def _pointer(path: FieldPath) -> str:
    """Write it as the fragment of a URI, as RFC 9457 does."""
    return "#/" + "/".join(quote(str(key).replace("~", "~0").replace("/", "~1")) for key in path)


def _invalid(request: Request, failure: RequestValidationError) -> Problem:
    errors = list(failure.errors())
    if errors[0]["type"] == "json_invalid":
        return problem(
            400, f"The body is not valid JSON: {errors[0]['ctx']['error']}, at character {errors[0]['loc'][-1]}."
        )
    if errors[0]["loc"] == ("body",) and errors[0]["type"] != "value_error":
        return problem(422, "The body must be a JSON object, sent with Content-Type: application/json.")
    body = getattr(request.scope["route"], "body_field", None)
    sentences, valid = explain(
        [{**error, "loc": error["loc"][1:]} for error in errors], body and body.field_info.annotation
    )
    return problem(422, joined(sentences[:5]), **_lists(InvalidInput("", valid=valid, faults=sentences)))


def _why_unreadable(cause: ServiceError | ValueError) -> str:
    """FastAPI gives one message for whatever stops it from reading a body."""
    if isinstance(cause, ServiceError):
        return str(cause)
    if isinstance(cause, UnicodeDecodeError):
        return f"The body is not valid {cause.encoding.upper()}, at byte {cause.start + 1}. Save or send it as UTF-8."
    return f"The body cannot be read: {str(cause).partition(';')[0]}."
