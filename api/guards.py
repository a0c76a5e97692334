"""Checks that every request passes before it reaches a route."""

import ipaddress
import re
from itertools import accumulate
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.problems import as_response, problem

MOST_JSON_BYTES = 4_000_000
MOST_UPLOAD_BYTES = {
    **dict.fromkeys(("/runs/import", "/decisions"), 1_000_000_000),
    "/datasets": 20_000_000_000,
    "/runs/{id}/labels": 100_000_000,
}
MOST_JSON_DEPTH = 32
_RUN_ID = re.compile(r"(?<=^/runs/)[^/]+(?=/)")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


async def local_callers_only(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """With no key, a page in the operator's browser must not reach the service, directly or by DNS rebinding."""
    if scope["app"].state.api_key is None and not _is_local(Headers(scope=scope)):
        detail = (
            "With no API key, the service answers only at a loopback address, and not to other sites' pages. Set "
            "OCCUAUDIT_API_KEY."
        )
        return await as_response(problem(403, detail))(scope, receive, send)
    return await app(scope, receive, send)


async def limit_body(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    headers = Headers(scope=scope)
    limit = MOST_UPLOAD_BYTES.get(_RUN_ID.sub("{id}", scope["path"]), MOST_JSON_BYTES)
    detail = f"The body is larger than the limit of {limit // 1_000_000:,} MB."
    if int(headers.get("content-length", 0)) > limit:
        return await as_response(problem(413, detail))(scope, receive, send)
    received, document = 0, bytearray()
    is_json = "json" in headers.get("content-type", "").lower() and limit == MOST_JSON_BYTES

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise HTTPException(413, detail)
        if is_json:
            document.extend(message.get("body", b""))
            if not message.get("more_body") and _too_deep(document):
                raise HTTPException(400, f"The JSON nests deeper than the limit of {MOST_JSON_DEPTH}.")
        return message

    return await app(scope, counted, send)


def _is_local(headers: Headers) -> bool:
    host = headers.get("host", "")
    try:
        origin = urlsplit(headers.get("origin", f"//{host}")).netloc
        return is_loopback(urlsplit(f"//{host}").hostname or "") and origin == host
    except ValueError:
        return False


def _too_deep(document: bytearray) -> bool:
    if document.count(b"[") + document.count(b"{") <= MOST_JSON_DEPTH:
        return False
    brackets = _STRINGS.sub(b"", document).translate(None, _NOT_BRACKETS)
    return any(depth > MOST_JSON_DEPTH for depth in accumulate(1 if bracket in b"[{" else -1 for bracket in brackets))
