"""Sending requests as the service's identity in a cloud, whose credentials expire and are renewed.

The SDKs could sign in by themselves. They are given a placeholder instead, so that here, once for all of them, a
failure gets a clear message, a hung token server is given up, and each token is known and so can be hidden.
"""

import asyncio
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import httpx2

from providers.config import ProviderConfig

_LONGEST_WAIT = 60
# Enough for the calls that are still in flight with credentials that have since been renewed.
_SECRETS_KEPT = 12
_JWT = re.compile(r"eyJ[\w.-]{16,}")
_CAUSE_LENGTH = 300


class SignInFailed(httpx2.TransportError):
    """The request was not sent."""


@dataclass(frozen=True, repr=False)
class Grant:
    """Credentials that hold for now, and the headers that they give a request."""

    secrets: tuple[str, ...]
    headers: Callable[[httpx2.Request], Mapping[str, str]]

    @classmethod
    def bearer(cls, token: str, more: Mapping[str, str] | None = None) -> "Grant":
        return cls((token,), lambda request: {"Authorization": f"Bearer {token}", **(more or {})})


# Called for each request, off the event loop. It keeps its credentials, and renews them before they expire.
Source = Callable[[], Grant]


class SignIn(ABC):
    # What to do when it fails.
    advice: ClassVar[str]

    def __init__(self, config: ProviderConfig) -> None:
        self.config = config
        self.secrets: deque[str] = deque(maxlen=_SECRETS_KEPT)
        self._found = cache(self.find)
        self._fetch: asyncio.Task[Grant | str] | None = None

    @abstractmethod
    def find(self) -> Source:
        """Find the credentials. This may block and use the network, so nothing but a request leads to it."""

    @abstractmethod
    def missing_setup(self) -> str | None:
        """The rest of a sentence about the provider, if it is plain without the network that `find` would fail."""

    def lasting_secrets(self) -> list[str]:
        """Those that are sent to the token server, which may quote them."""
        return []

    async def send(
        self, request: httpx2.Request, send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]
    ) -> httpx2.Response:
        """A token can be withdrawn before its time, so a 401 gets one more try, with a new one."""
        response = await self._send_once(request, send)
        if response.status_code != 401:
            return response
        await response.aclose()
        return await self._send_once(request, send)

    async def _send_once(
        self, request: httpx2.Request, send: Callable[[httpx2.Request], Awaitable[httpx2.Response]]
    ) -> httpx2.Response:
        found = self._found
        try:
            request.headers.update((await self._grant()).headers(request))
        except SignInFailed:
            self._forget(found)
            raise
        response = await send(request)
        if response.status_code in (401, 403):
            self._forget(found)
        return response

    async def _grant(self) -> Grant:
        # Calls that come together share one fetch, and so one thread and one request to the token server.
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(asyncio.to_thread(self._granted, self._found))
        seconds = min(self.config.timeout_seconds, _LONGEST_WAIT)
        done, _ = await asyncio.wait([self._fetch], timeout=seconds)
        grant = done.pop().result() if done else f"no answer within {seconds:g} seconds"
        if isinstance(grant, str):
            raise SignInFailed(f"No credentials could be had: {grant.rstrip('.')}. {self.advice}")
        self.secrets.extend(secret for secret in grant.secrets if secret not in self.secrets)
        return grant

    def _granted(self, found: Callable[[], Source]) -> Grant | str:
        """Or why not, in words that may be stored."""
        try:
            grant = found()()
        except Exception as error:  # each library has errors of its own, and lets through those of files and sockets
            # Google's errors have the token server's whole reply as a second argument.
            cause = error.args[0] if error.args and isinstance(error.args[0], str) else str(error)
            for secret in filter(None, self.lasting_secrets()):
                cause = cause.replace(secret, "[key]")
            return " ".join(_JWT.sub("[token]", cause).split())[:_CAUSE_LENGTH] or type(error).__name__
        if not all(secret and secret.isascii() and secret.isprintable() for secret in grant.secrets):
            return "they are empty, or hold characters that cannot go into a header"
        return grant

    def _forget(self, found: Callable[[], Source]) -> None:
        """The next try then sees a new login or key file, with no restart. Calls that fail together forget once."""
        if found is self._found:
            self._found, self._fetch = cache(self.find), None
