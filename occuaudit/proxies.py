"""The client's side of the rule in providers/proxies.py. A test keeps the two alike.

That module cannot be imported here: occuaudit-client lacks it.
"""

import ipaddress
from urllib.request import getproxies, proxy_bypass

import httpx


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_variable(url: httpx.URL) -> str | None:
    """The variable that names this address's proxy, if it has one."""
    if is_this_machine(url.host) or proxy_bypass(url.netloc.decode()):
        return None
    return next((f"{scheme.upper()}_PROXY" for scheme in (url.scheme, "all") if scheme in getproxies()), None)
