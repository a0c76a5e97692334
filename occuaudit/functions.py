"""A Python function as the subject of an audit, served on loopback as an application."""

import asyncio
import base64
import dataclasses
import inspect
import json
import secrets
import socket
import socketserver
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from typing import Any

from occuaudit.records import Json

HOST = "127.0.0.1"

_FILE = "[IMAGE]"
# What a parameter of one of these names is given. Any other name is a column's.
_SPECIAL = {"prompt": "[PROMPT]", "system": "[SYSTEM]", "image": _FILE, "file": _FILE, "image_url": "[IMAGE_URL]"}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_POLL_SECONDS = 0.05


@contextmanager
def function_endpoint(function: Callable[..., Any], *, body: Any = None) -> Iterator[Json]:
    """Serve a function on a free loopback port, and give the `endpoint` of a run that asks it.

    Each parameter gets the row's column of its name. `prompt` and `system` get those texts, and `image` or `file` the
    bytes of the row's file. A lone parameter that names no column gets the prompt. With `body`, the function gets that
    body, filled in: its entries as keywords if they are its parameters, or else the whole as one argument.

    It may return a number, a bool, a string or a dict, and may be async. An exception is that call's error. It is
    called from several threads at once, unless the endpoint is given `"max_concurrency": 1`.
    """
    signature = _signature_of(function)
    body = _body_for(signature) if body is None else body
    call = _caller(function, signature, body)
    with _event_loop() as loop, _Server(call, loop) as server:
        serving = threading.Thread(target=server.serve_forever, args=(_POLL_SECONDS,), daemon=True)
        serving.start()
        # The address is in the cache key, and ports recur. A new path keeps an edited function from old answers.
        address = f"http://{HOST}:{server.server_address[1]}/function/{secrets.token_hex(8)}"
        try:
            yield {"kind": "http", "base_url": address, "api_key": server.token, "body": body}
        finally:
            server.is_open = False
            server.shutdown()


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """A function that names no parameter, as some that are written in C, is given the prompt."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = None
    if signature is None or [own.kind for own in signature.parameters.values()][:1] == [_VARIADIC[0]]:
        return inspect.Signature([inspect.Parameter("prompt", inspect.Parameter.POSITIONAL_ONLY)])
    return signature


def _body_for(signature: inspect.Signature) -> dict[str, str]:
    named = [own for own in signature.parameters.values() if own.kind not in _VARIADIC]
    if not named:
        raise TypeError("The function takes nothing. Give it a parameter for each column that it reads, or prompt.")
    # One with a default is the function's own setting, such as a threshold.
    wanted = [own.name for own in named if own.default is own.empty or own.name in _SPECIAL] or [named[0].name]
    # The service settles this choice, since only it knows the columns.
    otherwise = "|PROMPT" if len(wanted) == 1 else ""
    return {name: _SPECIAL.get(name, f"[{name.upper()}{otherwise}]") for name in wanted}


def _caller(function: Callable[..., Any], signature: inspect.Signature, body: Any) -> Callable[[Any], Any]:
    """Give what calls the function with a posted body."""
    parameters = signature.parameters
    required = {name for name, own in parameters.items() if own.default is own.empty and own.kind not in _VARIADIC}
    if not (isinstance(body, dict) and required <= body.keys() <= parameters.keys()):
        try:
            signature.bind(body)
        except TypeError:
            raise TypeError(
                f"The function's parameters {signature} do not fit body. Name them as its keys, or take it as one."
            ) from None
        return function

    def by_keywords(posted: Json) -> Any:
        bound = signature.bind_partial()
        for name, value in posted.items():
            is_file = _SPECIAL.get(name) == body[name] == _FILE
            bound.arguments[name] = base64.b64decode(value) if is_file else value
        return function(*bound.args, **bound.kwargs)

    return by_keywords


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """One for all calls, so that an async function can keep a client or a lock between them."""
    loop = asyncio.new_event_loop()
    running = threading.Thread(target=loop.run_forever, daemon=True)
    running.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        running.join()
        loop.close()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, call: Callable[[Any], Any], loop: asyncio.AbstractEventLoop) -> None:
        super().__init__((HOST, 0), _Handler)
        self._call, self._loop = call, loop
        # Every user of this machine can reach the port.
        self.token = secrets.token_hex(24)
        # A connection that is kept alive outlives the listening socket.
        self.is_open = True

    def answer(self, posted: bytes) -> tuple[int, str]:
        try:
            result = self._call(json.loads(posted))
            if inspect.isawaitable(result):
                result = asyncio.run_coroutine_threadsafe(_awaited(result), self._loop).result()
            return 200, json.dumps(result, default=_plain, ensure_ascii=False)
        except (Exception, SystemExit) as error:
            # This status makes it the call's error, with no retry.
            return 422, f"the function raised {type(error).__name__}: {error}"

    def handle_error(self, request: object, client_address: object) -> None:
        """A caller that hangs up has its own report of that."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (self.server.is_open and secrets.compare_digest(key.encode(), self.server.token.encode())):
            self.close_connection = True
            self._reply(401, "the api_key is not that of a function_endpoint which is still open")
        else:
            self._reply(*self.server.answer(self.rfile.read(int(self.headers["Content-Length"]))))

    def _reply(self, status: int, text: str) -> None:
        data = text.encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if status == 200 else "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        if self.close_connection:  # else the caller may send its next request on a connection that is closing
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *arguments: Any) -> None:
        """The run records every call."""


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def _plain(value: Any) -> Any:
    """For what a scoring function returns beside JSON's own types: NumPy's numbers, a Decimal, or a record."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"a {type(value).__name__} was returned, and not a number, a bool, a string or a dict")
