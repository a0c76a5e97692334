"""Dollars from tokens."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from providers.base import Provider
from providers.config import Price
from providers.messages import Usage

Pricer = Callable[[Usage], float]

_BATCH = "batch"
# What a tier is taken to cost, against the standard price, where genai-prices lists no price for it.
_TIER_FACTORS = {_BATCH: 0.5, "flex": 0.5, "priority": 2, "fast": 2, "ultrafast": 2}


def find_pricer(provider: Provider, model: str) -> Pricer | None:
    """The configured price, else the one that genai-prices lists. None if neither knows the model."""
    if (per_call := provider.config.price_per_call) is not None:
        return lambda _: per_call
    name = model.removeprefix("models/")  # Google takes an id with or without this
    if price := next(filter(None, map(provider.config.prices.get, (model, name, "*"))), None):
        return partial(_configured_price, price)
    source: dict[str, Any] | None = provider.price_source()
    if source is None:
        return None

    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1000, output_tokens=1000), name, **source)
    except LookupError:
        return None
    if listed.model_price.input_mtok is None and not model.endswith(":free"):
        return None  # listed, but with no price per token

    def listed_price(usage: Usage) -> float:
        cache_read = min(usage.cache_read_tokens, usage.input_tokens)
        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cache_read,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cache_read),
        )
        # Anthropic's name for its dearer tier is a speed. Flex is sold at the price of batches.
        tier = {"service_tier": usage.tier or "", "speed": usage.tier or ""}
        if usage.tier in (_BATCH, "flex"):
            tier["processing"] = _BATCH
        # The model's own `calc_price` leaves out the tiers when a cloud resells it, as Azure does OpenAI's.
        standard, usd = (
            float(listed.model.get_prices(datetime.now(UTC), context).calc_price(tokens)["total_price"])
            for context in (None, tier)
        )
        return usd if usd != standard else standard * _TIER_FACTORS.get(usage.tier or "", 1)

    return listed_price


def in_batch(pricer: Pricer | None) -> Pricer | None:
    return pricer and (lambda usage: pricer(replace(usage, tier=_BATCH)))


def _configured_price(price: Price, usage: Usage) -> float:
    usd = (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
    return usd / 2 if usage.tier == _BATCH else usd


def worst_price(pricer: Pricer, usage: Usage) -> float:
    """Some vendors write every prompt to their cache unasked, and charge more for that than for plain input."""
    return max(pricer(usage), pricer(replace(usage, cache_write_tokens=usage.input_tokens)))
