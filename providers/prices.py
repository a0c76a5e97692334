"""Dollars from tokens."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from providers.base import Provider
from providers.config import Price
from providers.messages import Usage

Pricer = Callable[[Usage], float]

# Where genai-prices lists no price for one of these tiers, it is taken to cost double, as it mostly does.
_DEARER_TIERS = {"priority", "fast", "ultrafast"}
# Half price at every vendor, also where genai-prices does not say so.
_BATCH = "batch"


def find_pricer(provider: Provider, model: str) -> Pricer | None:
    """The configured price, else the one that genai-prices lists. None if neither knows the model."""
    if price := provider.config.prices.get(model) or provider.config.prices.get("*"):
        return partial(_configured_price, price)
    source: dict[str, Any] | None = provider.price_source()
    if source is None:
        return None

    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1000, output_tokens=1000), model, **source)
    except LookupError:
        return None
    if listed.model_price.input_mtok is None and not model.endswith(":free"):
        return None  # listed, but with no price per token

    listed_tiers = {name for variant in listed.model.price_variants or () for name in variant.when.values()}
    doubled_tiers = _DEARER_TIERS - listed_tiers

    def listed_price(usage: Usage) -> float:
        cache_read = min(usage.cache_read_tokens, usage.input_tokens)
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cache_read,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cache_read),
        )
        # Anthropic's name for its dearer tier is a speed. Flex is sold at the price of batches.
        tier = {"service_tier": usage.tier, "speed": usage.tier} if usage.tier else None
        if usage.tier == _BATCH or (usage.tier == "flex" and "flex" not in listed_tiers):
            tier = {"processing": _BATCH}
        usd = float(listed.model.calc_price(tokens, listed.provider, price_context=tier).total_price)
        if usage.tier == _BATCH and usd == listed_price(replace(usage, tier=None)):
            return usd / 2
        return 2 * usd if usage.tier in doubled_tiers else usd

    return listed_price


def in_batch(pricer: Pricer | None) -> Pricer | None:
    return pricer and (lambda usage: pricer(replace(usage, tier=_BATCH)))


def _configured_price(price: Price, usage: Usage) -> float:
    usd = (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
    return usd / 2 if usage.tier == _BATCH else usd


def worst_price(pricer: Pricer, usage: Usage) -> float:
    """Some vendors write every prompt to their cache unasked, and charge more for that than for plain input."""
    return max(pricer(usage), pricer(replace(usage, cache_write_tokens=usage.input_tokens)))
