"""Wait hints and rate limits in vendors' response headers."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_LIMIT_HEADERS = {
    "x-ratelimit-limit-requests": "requests",
    "x-ratelimit-limit-tokens": "tokens",
    "anthropic-ratelimit-requests-limit": "requests",
    "anthropic-ratelimit-tokens-limit": "tokens",
    "anthropic-ratelimit-input-tokens-limit": "input_tokens",
    "anthropic-ratelimit-output-tokens-limit": "output_tokens",
}


def stated_limits(headers: Mapping[str, str]) -> dict[str, float]:
    """Per-minute limits by meter. Azure's 0 and -1 mean "not stated"."""
    return {meter: limit for name, meter in _LIMIT_HEADERS.items() if (limit := positive(headers.get(name)))}


def wait_hint(headers: Mapping[str, str]) -> float | None:
    if milliseconds := positive(headers.get("retry-after-ms")):
        return milliseconds / 1000
    hint = headers.get("retry-after", "")
    if seconds := positive(hint):
        return seconds
    try:
        return max(0.0, (parsedate_to_datetime(hint) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return None


def positive(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 < number < math.inf else None
