"""Which proxy from the environment a connection goes through. The service's HTTP clients are told from here."""

import ipaddress
from dataclasses import dataclass, field

import httpx2

# The library's own reading of NO_PROXY, which has no public name. The standard library's knows no address ranges.
from httpx2._utils import URLPattern, get_environment_proxies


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
    if _is_this_machine(target.host):
        return None
    proxies = get_environment_proxies()
    rule = min((rule for rule in map(URLPattern, proxies) if rule.matches(target)), default=None)
    if rule is None or (written := proxies[rule.pattern]) is None:
        return None
    variable = f"{rule.pattern.removesuffix('://').upper()}_PROXY"
    try:
        address = httpx2.Proxy(written).url.netloc.decode()
    except (ValueError, httpx2.InvalidURL):
        raise UnusableProxy(
            f"{variable} does not hold a proxy's address that can be used. Write http://, https://, socks5:// or "
            f"socks5h:// and then host:port, or add {target.host} to NO_PROXY."
        ) from None
    return Proxy(written, address, variable)


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    # Servers announce themselves at 0.0.0.0, and people copy that.
    return address.is_loopback or address.is_unspecified
