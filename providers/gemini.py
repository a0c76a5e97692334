"""Google's Gemini Developer API, through `generate_content`."""

import json
import math
import re

import httpx2
from google import genai
from google.genai import errors, types

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault, Unsupported
from providers.headers import positive
from providers.hosted import (
    TOP_LOGPROBS,
    Exchange,
    HostedProvider,
    Json,
    broken,
    error_object,
    failure,
    fault_of_status,
    given,
    json_body,
    no_probabilities,
    token_count,
)
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_FILTER_REASONS = {
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "ESCALATION",
    "MODEL_ARMOR",
}
# These accept a temperature and ignore it, so no trial call would show that it had been dropped.
_FIXED_SAMPLING = re.compile(r"gemini-(3\.5-flash-lite|3\.[6-9]|[4-9])")
_MODEL_ID = re.compile(r"\w+([./-]\w+)*")
_IMAGE_TOKENS = 1120


class GeminiProvider(HostedProvider):
    modes = (AnswerMode.LOGPROBS, AnswerMode.GENERATE)
    content_keys = ("contents",)
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"

    def __init__(self, name: str, config: ProviderConfig, key: str | None = None) -> None:
        super().__init__(name, config, key)
        self.client = genai.Client(
            vertexai=False,
            api_key=self.key or "none",
            http_options=types.HttpOptions(
                base_url=self.base_url,
                api_version=config.api_version or "v1",
                timeout=math.ceil(config.timeout_seconds * 1000),
                # Without a client of ours the SDK moves to aiohttp when that is installed, and retries by itself.
                httpx_async_client=self.http,
                retry_options=types.HttpRetryOptions(attempts=1),
            ),
        )

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        if not _MODEL_ID.fullmatch(model):  # it becomes part of the address that the key is sent to
            raise Unsupported(f"{model!r} is not a Gemini model id. Write one such as gemini-2.5-flash.")
        if parameters.temperature is not None and _FIXED_SAMPLING.search(model):
            raise Unsupported(
                f"{model} has fixed sampling and would ignore a temperature. Remove generation.temperature."
            )
        effort = parameters.reasoning_effort
        if effort not in (None, *_EFFORTS):
            raise Unsupported(f"Gemini has no reasoning_effort {effort!r}.", _EFFORTS)
        thinking = {"thinkingBudget": 0} if effort == "none" else effort and {"thinkingLevel": effort.upper()}
        sent = given(maxOutputTokens=parameters.max_tokens, temperature=parameters.temperature, thinkingConfig=thinking)
        if mode is AnswerMode.LOGPROBS:
            sent |= {"responseLogprobs": True, "logprobs": TOP_LOGPROBS}
        return {"generationConfig": sent}

    def price_source(self) -> dict[str, str]:
        return {"provider_id": "google"}

    def image_tokens(self, model: str, width: int, height: int) -> int:
        return _IMAGE_TOKENS

    def metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        return {"tokens": usage.input_tokens}

    async def ask(self, request: Request) -> Reply:
        exchange = await self._post(request)
        body = json_body(exchange)
        if exchange.status != 200 or body.get("error"):
            raise _failure(exchange, error_object(body))
        usage = _usage(body.get("usageMetadata") or {})
        identity = (body.get("modelVersion"), body.get("responseId"))
        if block_reason := (body.get("promptFeedback") or {}).get("blockReason"):
            return Reply("", Stop.BLOCKED, block_reason, None, *identity, usage)

        candidate = body["candidates"][0]
        reason = candidate["finishReason"]
        if reason == "PUP_LIMITED_DISABLED":
            raise CallFailed(Fault.DENIED, f"Google has restricted this account ({reason}).", usage=usage)
        parts = (candidate.get("content") or {}).get("parts") or ()
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        if reason in _FILTER_REASONS:
            return Reply(text, Stop.BLOCKED, reason, None, *identity, usage)
        probabilities = _first_token_probabilities(candidate) if request.mode is AnswerMode.LOGPROBS and text else None
        return Reply(
            text, Stop.COMPLETE if reason == "STOP" else Stop.TRUNCATED, reason, probabilities, *identity, usage
        )

    async def _post(self, request: Request) -> Exchange:
        parts: list[Json] = [{"text": request.prompt}]
        if image := request.image:
            parts.insert(0, {"inlineData": {"mimeType": image.media_type, "data": image.base64.decode()}})
        # The body goes in `extra_body` because the SDK's own types would decode the image and encode it again.
        body = self.wire_parameters(request.model, request.mode, request.parameters)
        config = types.GenerateContentConfig(
            http_options=types.HttpOptions(extra_body={**body, "contents": [{"role": "user", "parts": parts}]}),
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # each continuation would be billed
            should_return_http_response=True,
        )
        try:
            answer = await self.client.aio.models.generate_content(model=request.model, contents=".", config=config)
        except errors.APIError as error:
            if isinstance(error.response, httpx2.Response):
                return Exchange.of(error.response)
            return Exchange(error.code, {}, json.dumps(error.details))
        except (httpx2.HTTPError, TimeoutError) as error:
            raise self.network_failure(error) from error
        response = answer.sdk_http_response
        if response is None:
            raise broken("it is empty")
        return Exchange(
            200, {name.lower(): value for name, value in (response.headers or {}).items()}, response.body or ""
        )


def _failure(exchange: Exchange, error: Json) -> CallFailed:
    status = error["code"] if exchange.status == 200 and isinstance(error.get("code"), int) else exchange.status
    details = [detail for detail in error.get("details") or () if isinstance(detail, dict)]
    violations = [violation for detail in details for violation in detail.get("violations") or ()]
    message = str(error.get("message"))
    # A daily quota may carry a short retry delay, and a per-minute one mentions billing, so neither is a guide.
    lasting = bool(re.search(r"limit: 0\b", message)) or any(
        "PerDay" in str(violation.get("quotaId")) or str(violation.get("quotaValue")) == "0" for violation in violations
    )
    if status == 429 and lasting:
        fault = Fault.QUOTA
    elif any(detail.get("reason") == "API_KEY_INVALID" for detail in details):
        fault = Fault.DENIED
    elif status == 400 and "input image" in message:
        fault = Fault.BAD_ITEM
    else:
        fault = fault_of_status(status)
    delays = (positive(str(detail.get("retryDelay")).removesuffix("s")) for detail in details)
    return failure(fault, exchange, error, next(filter(None, delays), None))


def _usage(usage: Json) -> Usage | None:
    if usage.get("promptTokenCount") is None:
        return None
    thoughts = token_count(usage.get("thoughtsTokenCount"))
    return Usage(
        input_tokens=token_count(usage["promptTokenCount"]),
        output_tokens=token_count(usage.get("candidatesTokenCount")) + thoughts,
        reasoning_tokens=thoughts,
        cache_read_tokens=token_count(usage.get("cachedContentTokenCount")),
    )


def _first_token_probabilities(candidate: Json) -> dict[str, float]:
    steps = (candidate.get("logprobsResult") or {}).get("topCandidates")
    if not steps or not steps[0].get("candidates"):
        raise no_probabilities()
    # A log-probability of exactly 0 is left out of the JSON.
    return {entry.get("token", ""): math.exp(entry.get("logProbability", 0)) for entry in steps[0]["candidates"]}
