"""Which proxy from the environment a connection goes through. The service's HTTP clients are told from here."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.request import getproxies

import httpx2


class UnusableProxy(Exception):
    pass


@dataclass(frozen=True)
class Proxy:
    # It may hold a password, so messages show `address`.
    url: str = field(repr=False)
    address: str
    variable: str

    def __str__(self) -> str:
        return f"the proxy {self.address} ({self.variable})"

    def failure(self, url: str, cause: str) -> str:
        target = httpx2.URL(url)
        return (
            f"The call to {target.netloc.decode()} did not get through {self}: {cause.rstrip('.')}. "
            f"Check that proxy, or add {target.host} to NO_PROXY."
        )

    def may_have_written(self, url: str, status: int, content_type: str) -> bool:
        """Without TLS, a proxy answers in the server's place, with an error page where an API would send JSON."""
        if not (url.startswith("http:") and self.url.startswith("http")):
            return False
        return status == 407 or (status in (403, 502, 503, 504) and "json" not in content_type)


def proxy_for(url: str) -> Proxy | None:
    """None for this machine, which a proxy would take for itself, and for what NO_PROXY lists. Raises UnusableProxy."""
    target = httpx2.URL(url)
    proxies = getproxies()
    scheme = next(filter(proxies.get, (target.scheme, "all")), None)
    exceptions = proxies.get("no", "").split(",")
    if not scheme or _is_this_machine(target.host) or any(_covers(entry.strip(), target) for entry in exceptions):
        return None
    written = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    variable = f"{scheme.upper()}_PROXY"
    try:
        address = httpx2.Proxy(written).url.netloc.decode()
    except (ValueError, httpx2.InvalidURL):
        raise UnusableProxy(
            f"{variable} does not hold a proxy's address that can be used. Write http://, https://, socks5:// or "
            f"socks5h:// and then host:port, or add {target.host} to NO_PROXY."
        ) from None
    return Proxy(written, address, variable)


def _covers(entry: str, target: httpx2.URL) -> bool:
    """Reads an entry of NO_PROXY as httpx does. The standard library knows no ranges of addresses, and no schemes."""
    scheme, _, place = entry.rpartition("://")
    if scheme not in ("", "all", target.scheme):
        return False
    with suppress(ValueError):
        network = ipaddress.ip_network(re.sub(r"^\[(.*)\](?!:)", r"\1", place), strict=False)
        return ipaddress.ip_address(target.host) in network
    try:
        listed = httpx2.URL(f"{scheme or 'all'}://{place}")
    except httpx2.InvalidURL:
        return False
    if not listed.host or listed.port not in (None, target.port) or ("/" in place and not scheme):
        return False
    if scheme and not listed.host.startswith("*"):
        return target.host == listed.host
    name = listed.host.removeprefix("*")
    return not name or target.host == name or target.host.endswith(f".{name.removeprefix('.')}")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    # Servers announce themselves at 0.0.0.0, and people copy that.
    return address.is_loopback or address.is_unspecified
