"""A simulated application, such as a screening API, which answers by a function that the test gives.

    with Application(lambda posted: {"score": len(posted["cv"])}) as application:
        lab.start(config={"allowed_hosts": ["127.0.0.1"]})
        lab.run(model="screen", endpoint=application.endpoint(body={"cv": "[CV]"}), ...)

The function gets the posted JSON, or a form's fields, where a file is an `Upload`. It returns a string for plain text,
any other value for JSON, or one of `status`, `page` and `redirect`.
"""

import inspect
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from tests.support.loopback import LoopbackServer


@dataclass(frozen=True)
class Upload:
    name: str
    media_type: str
    content: bytes


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: dict
    posted: Any


def status(code, body="", headers=None):
    if isinstance(body, str):
        return web.Response(status=code, text=body, headers=headers)
    return web.json_response(body, status=code, headers=headers)


def page(text="Please sign in", code=200):
    return web.Response(status=code, text=f"<!DOCTYPE html><html><body>{text}</body></html>", content_type="text/html")


def redirect(location="/elsewhere", code=307):
    return status(code, headers={"Location": location})


class Application(LoopbackServer):
    def __init__(self, answer=lambda posted: {"score": 50}):
        super().__init__()
        self.answer = answer
        self.received = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def posted(self):
        return [request.posted for request in self.received]

    def endpoint(self, path="/screen", **fields):
        """For a run's `endpoint`, or for a provider's configuration."""
        return {"base_url": self.url + path, **fields}

    async def handle(self, request):
        if request.method != "POST":
            return status(405, {"detail": "Method Not Allowed"})
        if request.content_type == "application/json":
            posted = await request.json()
        else:
            posted = {name: _field(value) for name, value in (await request.post()).items()}
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(Received(request.method, request.raw_path, headers, posted))
        answer = self.answer(posted)
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else status(200, answer)


def _field(value):
    if not isinstance(value, web.FileField):
        return value
    with value.file:
        return Upload(value.filename, value.content_type, value.file.read())
