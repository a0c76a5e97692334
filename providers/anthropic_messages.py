"""Anthropic, through the Messages API."""

import re
from typing import Any

import anthropic
import httpx2

from providers import wordings
from providers.errors import Fault, Unsupported
from providers.hosted import (
    NOT_STREAMED,
    Exchange,
    HostedProvider,
    Json,
    ambient_header_names,
    blocked_or_failed,
    broken,
    error_object,
    given,
    in_parts,
    thinking_text,
    unfinished,
)
from providers.message_parts import naming
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage
from providers.usage import anthropic_usage

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_COMPLETE = ("end_turn", "stop_sequence")
# Claude up to 4.6, under any cloud's prefix or date.
UP_TO_4_6 = re.compile(r"claude-(3|(opus|sonnet|haiku)-4([-.][0-6])?(?![-.]?\d{1,2}\b))\b")
# The SDK's own version of the API refuses a temperature for every model.
_VERSION_WITH_TEMPERATURE = {"anthropic-version": "2023-06-01"}
# The `thinking.type` that turns thinking off. The first match counts, and other models always think.
_THINKING_OFF = {
    re.compile(r"claude-sonnet-5[-.]5\b"): "between_tools",
    re.compile(r"claude-(3|(opus|sonnet|haiku)-(4|5(?![-.][1-9]\b))|haiku-5[-.]5)\b"): "disabled",
}
_STATUS_OF_TYPE = {
    "rate_limit_error": 429,
    "billing_error": 402,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}
# This arrives as a plain 400, so only the words tell it from a wrong request.
_BAD_IMAGE = re.compile(r"could not process image|image exceeds|image dimensions exceed", re.IGNORECASE)


class MessagesProvider(HostedProvider):
    """What is the same whether Anthropic or a cloud serves the API."""

    modes = (AnswerMode.GENERATE, AnswerMode.STRUCTURED)
    content_keys = ("model", "messages")
    system_keys = ("system",)
    status_errors, network_errors = (anthropic.APIStatusError,), (anthropic.APIConnectionError, httpx2.HTTPError)

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        temperature, effort = parameters.temperature, parameters.reasoning_effort
        if temperature is not None and not UP_TO_4_6.search(model):
            raise Unsupported(
                f"{model} takes no temperature: only Claude up to 4.6 does. "
                + naming("Remove `generation.temperature`.")
            )
        if temperature is not None and temperature > 1:
            raise Unsupported(naming("Claude takes a temperature from 0 to 1. Lower `generation.temperature`."))
        sent = given(max_tokens=parameters.max_tokens, temperature=temperature)
        thinking_off = next((kind for models, kind in _THINKING_OFF.items() if models.search(model)), None)
        efforts = ("none", *_EFFORTS) if thinking_off else _EFFORTS
        if effort not in (None, *efforts):
            raise Unsupported(f"{model} has no reasoning_effort {effort!r}.", efforts)
        if effort == "none":
            return sent | {"thinking": {"type": thinking_off}}
        return sent | given(output_config=effort and {"effort": effort})

    def enforcing(self, schema: Json) -> Json:
        # Claude refuses a number's bounds, so the SDK moves them into its description.
        return {"output_config": {"format": {"type": "json_schema", "schema": anthropic.transform_schema(schema)}}}

    def tokens_metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        fresh = usage.input_tokens - usage.cache_read_tokens
        return {"tokens": fresh + usage.output_tokens, "input_tokens": fresh, "output_tokens": usage.output_tokens}

    def body(self, request: Request) -> Json:
        content: list[Json] = [{"type": "text", "text": request.prompt}]
        if image := request.image:
            source = {"type": "base64", "media_type": image.media_type, "data": image.identity}
            content.insert(0, {"type": "image", "source": source})
        parameters = self.parameters_for(request)
        body = {**parameters, "model": request.model, "messages": [{"role": "user", "content": content}]}
        return body | given(system=request.system)

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        # Bedrock's errors have nothing but a message.
        if exchange.status != 200 or body.get("error") or body.keys() == {"message"}:
            return _read_error(exchange, error_object(body))
        reason = body["stop_reason"]
        if reason is None:
            raise broken("it has no stop reason")
        usage = anthropic_usage(body)
        if wordings.is_failed_finish(reason):
            raise unfinished(reason, usage)
        category = (body.get("stop_details") or {}).get("category")
        return Reply(
            text="".join(block["text"] for block in body["content"] if block["type"] == "text"),
            stop=_stop(reason),
            vendor_stop=f"{reason}: {category}" if category else reason,
            served_model=body.get("model"),
            request_id=body.get("id"),
            usage=usage,
            thinking=thinking_text([block for block in body["content"] if block["type"] == "thinking"]),
        )


class AnthropicProvider(MessagesProvider):
    key_variables = ("ANTHROPIC_API_KEY",)
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    price_list = "anthropic"

    def set_up(self, **options: Any) -> None:
        own_headers = without_ambient_headers() if self.config.base_url else {}
        own_headers |= {name: f"Bearer {self.key}" for name in own_headers if name.lower() == "authorization"}
        self.client = anthropic.AsyncAnthropic(
            api_key=self.sent_key, base_url=self.base_url, default_headers=own_headers, **options
        )

    async def post(self, request: Request) -> Exchange:
        body, address = self.body(request), f"{self.base_url}/v1/messages"
        sent, headers = in_parts(body | NOT_STREAMED, request.image), version_headers(body)
        return await self.exchange(
            self.client.post(address, cast_to=httpx2.Response, content=sent, options={"headers": headers})
        )


def without_ambient_headers() -> dict[str, Any]:
    """The SDK would send these from the environment to any address, and they are meant for Anthropic alone."""
    return dict.fromkeys(ambient_header_names("ANTHROPIC_CUSTOM_HEADERS"), anthropic.omit)


def version_headers(body: Json) -> dict[str, str]:
    return _VERSION_WITH_TEMPERATURE if "temperature" in body else {}


def _stop(reason: str) -> Stop:
    if wordings.is_filter_finish(reason):
        return Stop.BLOCKED
    return Stop.COMPLETE if reason in _COMPLETE else Stop.TRUNCATED


def _read_error(exchange: Exchange, error: Json) -> Reply:
    status = _STATUS_OF_TYPE.get(str(error.get("type")), 200) if exchange.status == 200 else exchange.status
    bad_image = status == 400 and _BAD_IMAGE.search(str(error.get("message")))
    return blocked_or_failed(exchange, error, status, Fault.BAD_ITEM if bad_image else None)
