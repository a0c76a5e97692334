"""The HTTP client that every SDK is given."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import httpx2

from providers.clouds.sign_in import SignIn
from providers.credentials import Credentials
from providers.proxies import Proxy, UnusableProxy, proxy_for

MOST_REPLY_BYTES = 10_000_000
# A shorter key is a placeholder such as "none", which may well be a word of a real answer.
_SHORTEST_SECRET = 16
_MOST_REDIRECTS = 3
# Reading the system's certificates is most of the cost of a client, and a run with its own endpoint makes two.
trusted = cache(httpx2.create_ssl_context)
_is_download = ContextVar("is_download", default=False)


class ReplyTooLarge(httpx2.ReadError):
    def __init__(self) -> None:
        super().__init__(f"The reply is larger than the limit of {MOST_REPLY_BYTES // 10**6} MB")


class Parts:
    """A request's body that is sent part by part, since joining an image into it would copy the image at each call."""

    def __init__(self, parts: list[bytes]) -> None:
        self._parts = parts
        self.length = sum(map(len, parts))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for part in self._parts:
            yield part


class GuardedClient(httpx2.AsyncClient):
    """Signs in or adds a caller's headers, stops reading at the limit after decompression, and hides quoted secrets."""

    def __init__(self, url: str, credentials: Credentials, sign_in: SignIn | None = None, **options: Any) -> None:
        # aiohttp is slow to import, and a service may never make a hosted call.
        from providers.transport import Transport

        self.proxy: Proxy | None = None
        self.proxy_problem: str | None = None
        try:
            self.proxy = proxy_for(url)
        except UnusableProxy as error:
            self.proxy_problem = str(error)
        super().__init__(
            transport=Transport(trusted(), self.proxy.url if self.proxy else None), trust_env=False, **options
        )
        self._credentials = credentials
        self._sign_in = sign_in
        self._origin = httpx2.URL(url)
        self._hide(credentials.placeholders())

    def _hide(self, placeholders: dict[str, str]) -> None:
        self._placeholders = placeholders
        # In a JSON body, a secret's quotes and backslashes are escaped.
        self._hidden_in_replies = {
            spelling.encode(errors="replace"): placeholder.encode()
            for secret, placeholder in self._placeholders.items()
            if len(secret) >= _SHORTEST_SECRET
            for spelling in (json.dumps(secret)[1:-1], secret)
        }

    def without_secrets(self, message: str) -> str:
        """Short ones too. A header's value as short as "1" is hidden only where it stands alone."""
        for secret, placeholder in self._placeholders.items():
            if secret == self._credentials.key or len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, placeholder)
            else:
                message = re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", placeholder, message)
        return message

    def build_request(self, *arguments: Any, **options: Any) -> httpx2.Request:
        request = super().build_request(*arguments, **options)
        if isinstance(content := options.get("content"), Parts):
            del request.headers["Transfer-Encoding"]
            request.headers["Content-Length"] = str(content.length)
        return request

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        # Here they reach every SDK's every request, and replace what it has set under the same name.
        if self._credentials.headers:
            request.headers.update(self._credentials.headers)
        body, options["stream"] = bytearray(), True
        if self._sign_in and same_origin(request.url, self._origin):
            response = await self._sign_in.send(request, partial(self._open, **options))
            self._hide(dict.fromkeys(self._sign_in.secrets, "[token]"))
        else:
            response = await self._open(request, **options)
        if _is_download.get():
            response = await self._follow_within_origin(response, **options)
            if response.is_success:
                return response
        async with aclosing(response):
            async for block in response.aiter_bytes():
                body += block
                if len(body) > MOST_REPLY_BYTES:
                    raise ReplyTooLarge
        headers = [
            (name, self.hidden(value)) for name, value in response.headers.raw if name.lower() != b"content-encoding"
        ]
        return httpx2.Response(response.status_code, headers=headers, content=self.hidden(bytes(body)), request=request)

    def hidden(self, data: bytes) -> bytes:
        for secret, placeholder in self._hidden_in_replies.items():
            data = data.replace(secret, placeholder)
        return data

    async def _follow_within_origin(self, response: httpx2.Response, **options: Any) -> httpx2.Response:
        for _ in range(_MOST_REDIRECTS):
            if not (moved := response.next_request) or not same_origin(moved.url, response.url):
                break
            await response.aclose()
            response = await self._open(moved, **options)
        return response

    async def _open(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Raises ProxyError, with a whole message, for a call that got no further than the proxy."""
        if self.proxy_problem:
            raise httpx2.ProxyError(self.proxy_problem)
        if self.proxy is None:
            return await super().send(request, **options)
        url = str(request.url)
        try:
            response = await super().send(request, **options)
        except httpx2.ConnectError as error:
            raise httpx2.ProxyError(self.proxy.failure(url, str(error))) from error
        if self.proxy.may_have_written(url, response.status_code, response.headers.get("content-type", "")):
            await response.aclose()
            raise httpx2.ProxyError(self.proxy.failure(url, f"HTTP {response.status_code}"))
        return response


@contextmanager
def downloading() -> Iterator[None]:
    """Within this, a reply is streamed at any size, and may have moved on its host. Its reader must guard it."""
    token = _is_download.set(True)
    try:
        yield
    finally:
        _is_download.reset(token)


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.netloc) == (other.scheme, other.netloc)
