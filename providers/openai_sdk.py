"""The openai SDK and its error format, which OpenAI, Azure and the compatible servers share."""

import math
from collections.abc import Iterable

import httpx2
import openai

from providers.config import ProviderConfig
from providers.errors import Fault
from providers.hosted import (
    Exchange,
    HostedProvider,
    Json,
    ambient_header_names,
    encode,
    error_object,
    failure,
    fault_of_status,
    no_probabilities,
    token_count,
    with_headers,
)
from providers.inline_thinking import answer_of, first_token_of
from providers.messages import Image, Reply, Stop, Usage

_FILTER_CODES = {
    "content_filter",
    "content_policy_violation",
    "image_content_policy_violation",
    "invalid_prompt",
    "bio_policy",
    "misalignment_policy_violation",
    "ResponsibleAIPolicyViolation",
}
_QUOTA_CODES = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_hard_limit_reached",
    "organization_usage_limit_exceeded",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "api_key_spend_limit_exceeded",
}
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "slow_down": 429,
    "invalid_api_key": 401,
    "model_not_found": 404,
    "invalid_request_error": 400,
    "data_residency_mismatch": 403,
}
_DAILY_LIMIT_WORDS = ("per day", "per-day", "(rpd)", "(tpd)")


class OpenAISdkProvider(HostedProvider):
    def __init__(self, name: str, config: ProviderConfig, key: str | None = None) -> None:
        super().__init__(name, config, key)
        own_headers: dict[str, str | openai.Omit] = {}
        if config.base_url:
            # The SDK would send these from the environment to any address, and they are meant for OpenAI alone.
            ambient = ["OpenAI-Organization", "OpenAI-Project", *ambient_header_names("OPENAI_CUSTOM_HEADERS")]
            own_headers = {header: openai.omit for header in ambient if header.lower() != "authorization"}
            own_headers["Authorization"] = f"Bearer {self.key or 'none'}"
        if config.azure:
            own_headers["api-key"] = self.key
        self.client = openai.AsyncOpenAI(
            # Never empty: the SDK would fall back to OPENAI_API_KEY.
            api_key=self.key or "none",
            base_url=self.base_url,
            default_headers=own_headers,  # type: ignore[arg-type]  # the SDK honours `omit` here, though typed as str
            default_query={"api-version": config.api_version} if config.api_version else None,
            http_client=self.http,
            timeout=self.http.timeout,
            max_retries=0,
        )

    async def post(self, path: str, body: Json, image: Image | None = None) -> Exchange:
        try:
            return Exchange.of(await self.client.post(path, cast_to=httpx2.Response, content=encode(body, image)))
        except openai.APIStatusError as error:
            return Exchange.of(error.response)
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise self.network_failure(error) from error


def blocked_or_failed(exchange: Exchange, body: Json, usage: Usage | None = None) -> Reply:
    """Read an error, under any status. A content filter's is that item's reply; the others are raised."""
    error = error_object(body)
    inner = error.get("innererror") or error.get("inner_error") or {}
    codes = [str(code) for code in (error.get("code"), inner.get("code"), error.get("type")) if code]
    status = exchange.status
    if status == 200:
        inner_statuses = (int(code) if code.isdecimal() else _STATUS_OF_CODE.get(code) for code in codes)
        status = next(filter(None, inner_statuses), 200)
    # OpenRouter's 403 is a moderation flag only when it gives the reasons; otherwise it concerns the key.
    moderated = status == 403 and "reasons" in (error.get("metadata") or {})
    if moderated or _FILTER_CODES.intersection(codes):
        reason = "moderation" if moderated else codes[0]
        return with_headers(Reply("", Stop.BLOCKED, reason, usage=usage), exchange)
    failed = failure(_fault(status, codes, str(error.get("message")).lower()), exchange, error)
    failed.usage = usage
    raise failed


def _fault(status: int, codes: list[str], message: str) -> Fault:
    if _QUOTA_CODES.intersection(codes) or (status == 429 and any(words in message for words in _DAILY_LIMIT_WORDS)):
        return Fault.QUOTA
    if status in (200, 400) and any("image" in code for code in codes):
        return Fault.BAD_ITEM
    if status == 429 and message.startswith("request too large"):
        return Fault.REJECTED  # larger than the whole token limit, so no wait would help
    return fault_of_status(status)


def read_usage(body: Json, input_name: str, output_name: str) -> Usage | None:
    usage = body.get("usage") or {}
    if usage.get(input_name) is None or usage.get(output_name) is None:
        return None
    input_details = _details(usage, input_name)
    return Usage(
        input_tokens=token_count(usage[input_name]),
        output_tokens=token_count(usage[output_name]),
        reasoning_tokens=token_count(_details(usage, output_name).get("reasoning_tokens")),
        cache_read_tokens=token_count(input_details.get("cached_tokens")),
        cache_write_tokens=token_count(input_details.get("cache_write_tokens")),
    )


def _details(usage: Json, name: str) -> Json:
    """Odd details are no reason to throw a paid answer away."""
    details = usage.get(f"{name}_details")
    return details if isinstance(details, dict) else {}


def first_token_probabilities(tokens: Iterable[Json] | None, text: str) -> dict[str, float] | None:
    """The alternatives for the answer's first token, if `text` has an answer. Missing ones are a failure, not zeros."""
    if not (answer := answer_of(text)):
        return None
    first = first_token_of(answer, list(tokens or ()))
    probabilities: dict[str, float] = {}
    for entry in first.get("top_logprobs") or ():
        if entry["logprob"] > -9999:  # the API's placeholder for "unknown"
            probabilities[entry["token"]] = probabilities.get(entry["token"], 0.0) + math.exp(entry["logprob"])
    if not probabilities:
        raise no_probabilities()
    return probabilities
