"""What a browser's request says about where it comes from."""

from starlette.datastructures import Headers

COOKIE = "occuaudit_session"
# A page's script sends this, with the project that the page was shown for.
PAGE_HEADER = "OccuAudit-Page"


def from_our_own_page(headers: Headers) -> bool:
    """Browsers set these headers themselves. SameSite alone would let another port or subdomain through."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    return headers.get("origin", "").partition("://")[2] == headers.get("host")


def is_navigation(headers: Headers) -> bool:
    """Some programs accept HTML by default, but only a browser that is opening an address sends this."""
    return "upgrade-insecure-requests" in headers
