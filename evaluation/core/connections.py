"""Setting up an httpx client for one address."""

from typing import Any

import httpx
from socksio import SOCKSError

from evaluation.core.errors import Unavailable
from providers.proxies import UnusableProxy, proxy_for

# httpx lets a SOCKS proxy's malformed answer through as it is.
NETWORK_ERRORS = (httpx.RequestError, SOCKSError)


class Route:
    """The way to an address: direct, or through a proxy. Raises Unavailable."""

    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self.proxy = proxy_for(url)
        except UnusableProxy as error:
            raise Unavailable(str(error)) from None

    def client_options(self) -> dict[str, Any]:
        return {
            "proxy": self.proxy.url if self.proxy else None,
            "trust_env": False,
            # SSL_CERT_FILE still counts.
            "verify": httpx.create_ssl_context(trust_env=self._url.startswith("https:")),
        }

    def blame_proxy(self, failure: Exception | httpx.Response) -> str | None:
        """What to say of a network error or an error page, if the proxy may be its cause."""
        if self.proxy is None:
            return None
        if isinstance(failure, httpx.Response):
            if self.proxy.may_have_written(self._url, failure.status_code, failure.headers.get("content-type", "")):
                return self.proxy.failure(self._url, f"HTTP {failure.status_code}")
            return None
        return self.proxy.failure(self._url, str(failure) or "no answer in time")
