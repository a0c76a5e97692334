"""The openai SDK and its error format, which OpenAI, Azure and the compatible servers share."""

import math
import re
from collections.abc import Iterable
from typing import Any

import httpx2
import openai

from providers import wordings
from providers.errors import Fault
from providers.hosted import (
    NOT_STREAMED,
    Exchange,
    HostedProvider,
    Json,
    ambient_header_names,
    blocked_or_failed,
    error_object,
    in_parts,
    no_probabilities,
)
from providers.inline_thinking import answer_of, first_token_of
from providers.messages import Image, Reply, Usage

_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "slow_down": 429,
    "invalid_api_key": 401,
    "model_not_found": 404,
    "invalid_request_error": 400,
    "data_residency_mismatch": 403,
}
# From gpt-5.6 on, every prompt is written to a cache at 1.25 times the price, and none of ours is read back.
_FIRST_TO_CHARGE_FOR_CACHING = (5, 6)
_NO_CACHE_WRITE: Json = {"prompt_cache_options": {"mode": "explicit"}}


class OpenAISdkProvider(HostedProvider):
    status_errors, network_errors = (openai.APIStatusError,), (openai.APIConnectionError, httpx2.HTTPError)

    def set_up(self, **options: Any) -> None:
        config, own_headers = self.config, dict[str, Any]()
        if config.base_url:
            # The SDK would send these from the environment to any address, and they are meant for OpenAI alone.
            ambient = ["OpenAI-Organization", "OpenAI-Project", *ambient_header_names("OPENAI_CUSTOM_HEADERS")]
            own_headers = {header: openai.omit for header in ambient if header.lower() != "authorization"}
            own_headers["Authorization"] = f"Bearer {self.sent_key}"
        if config.azure and not config.entra_id:
            own_headers["api-key"] = self.key
        query = {"api-version": config.api_version} if config.api_version else None
        self.client = openai.AsyncOpenAI(
            api_key=self.sent_key, base_url=self.base_url, default_headers=own_headers, default_query=query, **options
        )
        self._without_cache_options: set[str] = set()

    async def post_to(self, path: str, body: Json, image: Image | None = None) -> Exchange:
        # Given the whole address, the SDK parses it once less.
        address, options = self.base_url + path, self.cache_options(body["model"])
        content = in_parts(options | body | NOT_STREAMED, image)
        exchange = await self.exchange(self.client.post(address, cast_to=httpx2.Response, content=content))
        if options and self.refuses_cache_options(body["model"], exchange):
            return await self.post_to(path, body, image)
        return exchange

    def cache_options(self, model: str) -> Json:
        return _NO_CACHE_WRITE if _charges_for_caching(model) and model not in self._without_cache_options else {}

    def refuses_cache_options(self, model: str, exchange: Exchange) -> bool:
        """Not every gateway and deployment knows them. After a refusal they are left out."""
        if refused := exchange.status in (400, 422) and "prompt_cache_options" in exchange.text:
            self._without_cache_options.add(model)
        return refused


def _charges_for_caching(model: str) -> bool:
    # One digit, since Azure spells gpt-3.5 as gpt-35.
    version = re.match(r"gpt-(\d)(?:\.(\d+))?\b", model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_TO_CHARGE_FOR_CACHING


def read_error(exchange: Exchange, body: Json, usage: Usage | None) -> Reply:
    """An error in OpenAI's format, under any status."""
    error = error_object(body)
    codes, status = wordings.error_codes(error), exchange.status
    if status == 200:
        inner_statuses = (int(code) if code.isdecimal() else _STATUS_OF_CODE.get(code) for code in codes)
        status = next(filter(None, inner_statuses), 200)
    fault = None
    if status in (200, 400) and any("image" in code for code in codes):
        fault = Fault.BAD_ITEM
    elif status == 429 and str(error.get("message")).lower().startswith("request too large"):
        fault = Fault.REJECTED  # larger than the whole token limit, so no wait would help
    return blocked_or_failed(exchange, error, status, fault, usage)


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
