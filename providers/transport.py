"""Sending the SDKs' requests with aiohttp, which takes half the CPU time of their usual stack.

OpenAI's and Anthropic's SDKs bundle such a transport, but it reports a connection that breaks after the request has
gone as one that was never made, and so a billed attempt as a free one. It has no SOCKS either.
"""

import asyncio
import base64
import os
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import aiohttp
import httpx2
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection
from multidict import CIMultiDict
from yarl import URL

# Many servers close a connection after five idle seconds, and a request that meets the closing counts as billed.
_IDLE_SECONDS = 4
_BLOCK_BYTES = 1 << 21
# Gateways add many headers and long ones, and aiohttp's own limits would lose a paid reply over them.
_MOST_HEADERS, _LONGEST_HEADER = 1000, 102_400
_SOCKS_PORT = 1080


class Transport(httpx2.AsyncBaseTransport):
    """Raises ConnectError only if nothing of the request was sent. Cookies, redirects and decoding are the client's."""

    def __init__(self, trusted: ssl.SSLContext, proxy: str | None) -> None:
        self._trusted = trusted
        self._proxy = httpx2.URL(proxy) if proxy else None
        # It belongs to an event loop, and providers are built in a thread.
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self._session = self._session or self._new_session()
        seconds = request.extensions["timeout"]
        headers = CIMultiDict((name.decode(), value.decode()) for name, value in request.headers.raw)
        # aiohttp frames a body of unknown length itself.
        has_body = headers.pop("transfer-encoding", None) or headers.get("content-length", "0") != "0"
        with _as_the_sdks_expect():
            response = await self._session.request(
                request.method,
                # The address is escaped already, and a signature covers it as it is.
                URL(str(request.url), encoded=True).with_user(None),
                headers=headers,
                data=_RequestBody(request.stream, seconds["write"]) if has_body else None,
                allow_redirects=False,
                proxy_headers=_account_at(self._proxy),
                timeout=aiohttp.ClientTimeout(connect=seconds["connect"], sock_read=seconds["read"]),
            )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_ResponseBody(response))

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    def _new_session(self) -> aiohttp.ClientSession:
        options: dict[str, Any] = {"ssl": self._trusted, "limit": 0, "keepalive_timeout": _IDLE_SECONDS}
        socks = self._proxy if self._proxy and self._proxy.scheme.startswith("socks") else None
        return aiohttp.ClientSession(
            connector=_socks_connector(socks, options) if socks else _Connector(**options),
            proxy=URL(str(self._proxy)).with_user(None) if self._proxy and not socks else None,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=["Content-Type"],
            max_headers=_MOST_HEADERS,
            max_field_size=_LONGEST_HEADER,
        )


class _Connector(aiohttp.TCPConnector):
    """Tells a failure by when it happens, since a tunnel that breaks raises the same errors as a server that does."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        try:
            return await super().connect(*arguments, **options)
        except Exception as error:
            raise httpx2.ConnectError(_cause_of(error)) from error


def _account_at(proxy: httpx2.URL | None) -> dict[str, str] | None:
    """aiohttp passes this to the proxy alone. By itself it would send a password as Latin-1, not as UTF-8."""
    if not (proxy and proxy.userinfo):
        return None
    return {"Authorization": f"Basic {base64.b64encode(f'{proxy.username}:{proxy.password}'.encode()).decode()}"}


def _socks_connector(proxy: httpx2.URL, options: dict[str, Any]) -> _Connector:
    from aiohttp_socks import ProxyConnector

    class SocksConnector(_Connector, ProxyConnector):
        pass

    account: dict[str, Any] = {"username": proxy.username or None, "password": proxy.password or None}
    return SocksConnector(proxy.host, proxy.port or _SOCKS_PORT, rdns=True, **account, **options)


class _RequestBody(aiohttp.Payload):
    """Goes out a block at a time, so that a server that stops reading is given up."""

    def __init__(self, stream: Any, seconds: float | None) -> None:
        super().__init__(stream)
        self._stream, self._seconds = stream, seconds

    async def write(self, writer: AbstractStreamWriter) -> None:
        async for part in self._stream:
            for start in range(0, len(part), _BLOCK_BYTES):
                async with asyncio.timeout(self._seconds):
                    await writer.write(memoryview(part)[start : start + _BLOCK_BYTES])

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> NoReturn:
        raise TypeError("A stream has no text")


class _ResponseBody(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_the_sdks_expect():
            while block := await self._response.content.readany():
                yield block

    async def aclose(self) -> None:
        self._response.release()


@contextmanager
def _as_the_sdks_expect() -> Iterator[None]:
    try:
        yield
    except aiohttp.ConnectionTimeoutError as error:
        raise httpx2.ConnectError("timed out") from error
    except TimeoutError as error:
        raise httpx2.ReadTimeout("timed out") from error
    except (aiohttp.ClientResponseError, aiohttp.http.HttpProcessingError) as error:
        raise httpx2.RemoteProtocolError(f"its reply is not valid HTTP ({_cause_of(error)})") from error
    except (aiohttp.ClientError, OSError) as error:
        raise httpx2.ReadError(_cause_of(error)) from error


def _cause_of(error: Exception) -> str:
    """Leaves out the address that aiohttp adds, since a proxy's may hold a password."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"HTTP {error.status}"
    if isinstance(error, aiohttp.ClientResponseError):
        return " ".join(error.message.split())
    if isinstance(error, aiohttp.ClientConnectorError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or type(error).__name__
