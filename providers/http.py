"""The HTTP client that every SDK is given."""

from contextlib import aclosing
from functools import cache
from typing import Any

import httpx2
from socksio import SOCKSError

from providers.proxies import Proxy, UnusableProxy, proxy_for

MOST_REPLY_BYTES = 10_000_000
# A shorter key is a placeholder such as "none", which may well be a word of a real answer.
_SHORTEST_SECRET = 16
# Reading the system's certificates is most of the cost of a client, and a run with its own endpoint makes two.
trusted = cache(httpx2.create_ssl_context)


class ReplyTooLarge(httpx2.ReadError):
    pass


class GuardedClient(httpx2.AsyncClient):
    """Stops reading at the limit, counted after decompression, and hides our key if the server quotes it."""

    def __init__(self, url: str, key: str, **options: Any) -> None:
        self.proxy: Proxy | None = None
        self.proxy_problem: str | None = None
        try:
            self.proxy = proxy_for(url)
        except UnusableProxy as error:
            self.proxy_problem = str(error)
        super().__init__(verify=trusted(), proxy=self.proxy.url if self.proxy else None, trust_env=False, **options)
        self._key = key.encode(errors="replace")

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        body, options["stream"] = bytearray(), True
        async with aclosing(await self._open(request, **options)) as response:
            async for block in response.aiter_bytes():
                body += block
                if len(body) > MOST_REPLY_BYTES:
                    raise ReplyTooLarge(f"The reply is larger than the limit of {MOST_REPLY_BYTES // 10**6} MB")
        if len(self._key) >= _SHORTEST_SECRET:
            body = body.replace(self._key, b"[key]")
        headers = [(name, value) for name, value in response.headers.raw if name.lower() != b"content-encoding"]
        return httpx2.Response(response.status_code, headers=headers, content=bytes(body), request=request)

    async def _open(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Raises ProxyError, with a whole message, for a call that got no further than the proxy."""
        if self.proxy_problem:
            raise httpx2.ProxyError(self.proxy_problem)
        if self.proxy is None:
            return await super().send(request, **options)
        url = str(request.url)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, SOCKSError) as error:
            raise httpx2.ProxyError(self.proxy.failure(url, str(error) or "timed out")) from error
        if self.proxy.may_have_written(url, response.status_code, response.headers.get("content-type", "")):
            await response.aclose()
            raise httpx2.ProxyError(self.proxy.failure(url, f"HTTP {response.status_code}"))
        return response
