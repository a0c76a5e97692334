"""An id and a log line for every request."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evaluation.core import logs
from storage.turns import working_for

logger = logging.getLogger(__name__)

HEADER = "X-Request-ID"
_POLLED = ("/health", "/metrics")


async def log_request(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    given = Headers(scope=scope).get(HEADER, "")
    request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else f"req_{secrets.token_hex(8)}"
    logs.request_id.set(request_id)
    logs.run_id.set(None)
    working_for.set(None)
    started, status = time.monotonic(), 500

    async def stamped(message: Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            MutableHeaders(scope=message)[HEADER] = request_id
        await send(message)

    try:
        return await app(scope, receive, stamped)
    finally:
        if status != 200 or scope["path"] not in _POLLED:
            caller = scope.get("state", {}).get("caller")
            # Never the query, the headers or the body: any of them may hold a key.
            fields = {"method": scope["method"], "path": scope["path"], "status": status}
            fields |= {"ms": round(1000 * (time.monotonic() - started)), "project": caller and caller.project}
            logger.info("Request", extra={"fields": fields})
