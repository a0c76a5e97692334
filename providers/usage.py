"""Token counts and service tiers, from each vendor's usage object.

A count that cannot be true never costs an answer. If the price rests on it, the reply has no usage, and is charged at
its reservation. If it is a detail, it is left out.
"""

from typing import Any

from providers.messages import Usage

# More than any one call can take, and so few that no run's sum overflows.
MOST_TOKENS = 10_000_000


def openai_usage(body: dict[str, Any], input_name: str, output_name: str) -> Usage | None:
    usage = body.get("usage")
    prompt, output = _count(_at(usage, input_name)), _count(_at(usage, output_name))
    if prompt is None or output is None:
        return None
    reasoning = _detail(usage, f"{output_name}_details", "reasoning_tokens") or _detail(usage, "reasoning_tokens")
    # Some servers count thinking outside the output. That shows in the total, or as more thinking than output.
    outside = max(0, _detail(usage, "total_tokens") - prompt - output) if prompt else 0
    if not outside and reasoning > output:
        outside = reasoning
    return Usage(
        input_tokens=prompt,
        output_tokens=output + outside,
        reasoning_tokens=reasoning or outside,
        cache_read_tokens=_detail(usage, f"{input_name}_details", "cached_tokens"),
        cache_write_tokens=_detail(usage, f"{input_name}_details", "cache_write_tokens"),
        tier=tier_named(body.get("service_tier")),
    )


def anthropic_usage(body: dict[str, Any]) -> Usage | None:
    usage = body.get("usage")
    fresh, output = _count(_at(usage, "input_tokens")), _count(_at(usage, "output_tokens"))
    read = _count(_at(usage, "cache_read_input_tokens") or 0)
    written = _count(_at(usage, "cache_creation_input_tokens") or 0)
    if fresh is None or output is None or read is None or written is None:
        return None
    return Usage(
        input_tokens=fresh + read + written,
        output_tokens=output,
        reasoning_tokens=_detail(usage, "output_tokens_details", "thinking_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        tier=tier_named(_at(usage, "speed")),
    )


def gemini_usage(body: dict[str, Any]) -> Usage | None:
    usage = body.get("usageMetadata")
    prompt = _count(_at(usage, "promptTokenCount"))
    # A count of 0 is left out of the JSON.
    answer = _count(_at(usage, "candidatesTokenCount") or 0)
    thoughts = _count(_at(usage, "thoughtsTokenCount") or 0)
    if prompt is None or answer is None or thoughts is None:
        return None
    return Usage(
        input_tokens=prompt,
        output_tokens=answer + thoughts,
        reasoning_tokens=thoughts,
        cache_read_tokens=_detail(usage, "cachedContentTokenCount"),
        tier=tier_named(_at(usage, "serviceTier")),
    )


def tier_named(name: Any) -> str | None:
    """None for the ordinary price."""
    if not isinstance(name, str) or name.lower() in ("auto", "default", "standard", "unspecified"):
        return None
    return name.lower()


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _detail(usage: Any, *path: str) -> int:
    return _count(_at(usage, *path)) or 0


def _count(value: Any) -> int | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return int(number) if 0 <= number <= MOST_TOKENS else None
