"""Every error, as an RFC 9457 problem."""

import errno
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from api import request_log, sessions
from api.pages.rendering import render
from api.pages.wording import plain_refusal
from evaluation.core import logs
from evaluation.core.errors import Conflict, InvalidInput, NotFound, ServiceError, TooMany, Unavailable
from evaluation.core.validation import explain
from storage.errors import DiskFull, StorageError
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
_PAGES = ("/", "/new", "/compare", "/sign-in", "/sign-out")


class Problem(BaseModel):
    type: str = Field(examples=["urn:occuaudit:problem:invalid-request"])
    title: str
    status: int
    detail: str = Field(description="The cause, and what to do next.")
    valid: list[str] | None = Field(None, description="What would have been accepted.")
    errors: list[str] | None = Field(None, description="The separate things that are wrong.")


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": description, "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
    for status, description in (("4XX", "The request was refused."), ("5XX", "The service could not answer."))
}


def problem(
    status: int,
    detail: str,
    valid: Sequence[str] | None = None,
    errors: Sequence[str] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = Problem(
        type=f"urn:occuaudit:problem:{_TYPE_OF_STATUS.get(status, 'internal')}",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=storable(detail),
        valid=None if valid is None else list(map(storable, valid)),
        errors=list(map(storable, errors[:_MOST_ERRORS])) or None,
    )
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    explainers: dict[type[Exception], Callable[[Request, Any], Response]] = {
        ServiceError: _refused,
        RequestValidationError: _invalid,
        HTTPException: _http_error,
        StorageError: _storage_failed,
        Exception: _unexpected,
    }
    for kind, explainer in explainers.items():
        app.add_exception_handler(kind, partial(_answer, explainer))


async def _answer(explainer: Callable[[Request, Any], Response], request: Request, error: Exception) -> Response:
    """A browser gets the problem in the pages' words, and as a page if it asked for one."""
    response = explainer(request, error)
    found = Problem.model_validate_json(bytes(response.body))
    if sessions.PAGE_HEADER in request.headers:
        return problem(found.status, plain_refusal(found.detail))
    is_page = request.query_params.get("format") == "html" or request.url.path in _PAGES
    if not (sessions.is_navigation(request.headers) or (is_page and "text/html" in request.headers.get("accept", ""))):
        return response
    if found.status == 401:
        back = f"{request.url.path}?{request.url.query}".rstrip("?")
        return RedirectResponse(f"/sign-in?{urlencode({'next': back})}", 303)
    if isinstance(error, HTTPException) and found.status in (404, 405):
        found.detail = f"There is no page at {request.url.path}. Check the address."
    return await render(request, "problem.html", found.status, problem=found)


def _refused(request: Request, refusal: ServiceError) -> Response:
    return problem(_STATUS_OF_REFUSAL[type(refusal)], str(refusal), refusal.valid, refusal.faults)


def _invalid(request: Request, failure: RequestValidationError) -> Response:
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
    return problem(422, " ".join(sentences[:5]), valid, sentences)


def _http_error(request: Request, error: HTTPException) -> Response:
    detail = error.detail
    if error.status_code in (404, 405):
        detail = f"There is no route {request.method} {request.url.path}. /openapi.json lists the routes."
    elif error.status_code == 400 and error.__cause__:
        detail = _why_unreadable(error.__cause__) or detail
    return problem(error.status_code, detail, headers=error.headers)


def _why_unreadable(cause: BaseException) -> str | None:
    """FastAPI gives one message for whatever stops it from reading a body."""
    if isinstance(cause, ServiceError):
        return str(cause)
    if isinstance(cause, UnicodeDecodeError):
        return f"The body is not valid {cause.encoding.upper()}, at byte {cause.start + 1}. Save or send it as UTF-8."
    if isinstance(cause, ValueError):
        return f"The body cannot be read: {str(cause).partition(';')[0]}."
    return None


def _storage_failed(request: Request, error: StorageError) -> Response:
    logger.error("%s", error)
    if isinstance(error, DiskFull):
        return problem(503, _DISK_FULL)
    return problem(503, "The database cannot be used. Ask the operator to check the disk and the service's log.")


def _unexpected(request: Request, error: Exception) -> Response:
    request_id = str(logs.request_id.get())
    headers = {request_log.HEADER: request_id}
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return problem(503, _DISK_FULL, headers=headers)
    return problem(500, f"An internal error occurred. The service's log has it under {request_id}.", headers=headers)
