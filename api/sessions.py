"""Browsers that have signed in. The cookie holds a random token, never the key."""

import secrets
import time

from starlette.datastructures import Headers

COOKIE = "occuaudit_session"
LIFETIME_SECONDS = 12 * 3600
_MOST_SESSIONS = 10_000


class Sessions:
    """Kept in memory with the key that opened them, so a restart or a revoked key ends them."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[str, float]] = {}

    def begin(self, key: str) -> str:
        if len(self._open) >= _MOST_SESSIONS:
            del self._open[next(iter(self._open))]
        token = secrets.token_urlsafe(32)
        self._open[token] = (key, time.monotonic() + LIFETIME_SECONDS)
        return token

    def key_of(self, token: str | None) -> str | None:
        key, expiry = self._open.get(token or "", (None, 0.0))
        return key if time.monotonic() < expiry else None

    def end(self, token: str | None) -> None:
        self._open.pop(token or "", None)


def from_our_own_page(headers: Headers) -> bool:
    """Browsers set these headers themselves. SameSite alone would let another port or subdomain through."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    return headers.get("origin", "").partition("://")[2] == headers.get("host")
