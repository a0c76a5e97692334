"""Anthropic, through the Messages API."""

import re

import anthropic
import httpx2

from providers.config import ProviderConfig
from providers.errors import Fault, Unsupported
from providers.hosted import (
    Exchange,
    HostedProvider,
    Json,
    ambient_header_names,
    broken,
    encode,
    error_object,
    failure,
    fault_of_status,
    given,
    json_body,
    token_count,
    with_headers,
)
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_STOPS = {"end_turn": Stop.COMPLETE, "stop_sequence": Stop.COMPLETE, "refusal": Stop.BLOCKED}
_STATUS_OF_TYPE = {
    "rate_limit_error": 429,
    "billing_error": 402,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_request_error": 400,
}
# These arrive as a plain 400, so only the words tell them from a wrong request.
_OUT_OF_FUNDS = re.compile(r"credit balance|usage limit|spend limit", re.IGNORECASE)
_FILTERED = re.compile(r"content filtering policy", re.IGNORECASE)
_BAD_IMAGE = re.compile(r"could not process image|image exceeds|image dimensions exceed", re.IGNORECASE)


class AnthropicProvider(HostedProvider):
    content_keys = ("model", "messages")
    key_variables = ("ANTHROPIC_API_KEY",)
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"

    def __init__(self, name: str, config: ProviderConfig, key: str | None = None) -> None:
        super().__init__(name, config, key)
        own_headers: dict[str, str | anthropic.Omit] = {}
        if config.base_url:
            # The SDK would send these from the environment to any address, and they are meant for Anthropic alone.
            ambient = ambient_header_names("ANTHROPIC_CUSTOM_HEADERS")
            own_headers = {
                header: f"Bearer {self.key}" if header.lower() == "authorization" else anthropic.omit
                for header in ambient
            }
        self.client = anthropic.AsyncAnthropic(
            # Never empty: the SDK would go looking for profiles and workload identities.
            api_key=self.key or "none",
            base_url=self.base_url,
            default_headers=own_headers,  # type: ignore[arg-type]  # the SDK honours `omit` here, though typed as str
            http_client=self.http,
            timeout=self.http.timeout,
            max_retries=0,
        )

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        if parameters.temperature is not None:
            raise Unsupported("Anthropic's API takes no temperature. Remove generation.temperature.")
        effort = parameters.reasoning_effort
        if effort not in (None, *_EFFORTS):
            raise Unsupported(f"Anthropic has no reasoning_effort {effort!r}.", _EFFORTS)
        return given(max_tokens=parameters.max_tokens, output_config=effort and {"effort": effort})

    def price_source(self) -> dict[str, str]:
        return {"provider_id": "anthropic"}

    def metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        fresh = usage.input_tokens - usage.cache_read_tokens
        return {"tokens": fresh + usage.output_tokens, "input_tokens": fresh, "output_tokens": usage.output_tokens}

    async def ask(self, request: Request) -> Reply:
        exchange = await self._post(request)
        body = json_body(exchange)
        if exchange.status != 200 or body.get("error"):
            return _blocked_or_failed(exchange, error_object(body))
        reason = body["stop_reason"]
        if reason is None:
            raise broken("it has no stop reason")
        category = (body.get("stop_details") or {}).get("category")
        reply = Reply(
            text="".join(block["text"] for block in body["content"] if block["type"] == "text"),
            stop=_STOPS.get(reason, Stop.TRUNCATED),
            vendor_stop=f"{reason}: {category}" if category else reason,
            served_model=body.get("model"),
            request_id=body.get("id"),
            usage=_usage(body.get("usage") or {}),
        )
        return with_headers(reply, exchange)

    async def _post(self, request: Request) -> Exchange:
        content: list[Json] = [{"type": "text", "text": request.prompt}]
        if image := request.image:
            source = {"type": "base64", "media_type": image.media_type, "data": image.identity}
            content.insert(0, {"type": "image", "source": source})
        parameters = self.wire_parameters(request.model, request.mode, request.parameters)
        body = {**parameters, "model": request.model, "messages": [{"role": "user", "content": content}]}
        try:
            return Exchange.of(
                await self.client.post("/v1/messages", cast_to=httpx2.Response, content=encode(body, image))
            )
        except anthropic.APIStatusError as error:
            return Exchange.of(error.response)
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise self.network_failure(error) from error


def _blocked_or_failed(exchange: Exchange, error: Json) -> Reply:
    status = _STATUS_OF_TYPE.get(str(error.get("type")), 200) if exchange.status == 200 else exchange.status
    message = str(error.get("message"))
    if status == 400 and _FILTERED.search(message):
        return with_headers(Reply("", Stop.BLOCKED, "content_filter"), exchange)
    code = str((error.get("details") or {}).get("error_code"))
    if code.endswith("spend_limit_reached") or (status == 400 and _OUT_OF_FUNDS.search(message)):
        raise failure(Fault.QUOTA, exchange, error)
    if status == 400 and _BAD_IMAGE.search(message):
        raise failure(Fault.BAD_ITEM, exchange, error)
    raise failure(fault_of_status(status), exchange, error)


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    read = token_count(usage.get("cache_read_input_tokens"))
    written = token_count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input_tokens=token_count(usage["input_tokens"]) + read + written,
        output_tokens=token_count(usage["output_tokens"]),
        reasoning_tokens=token_count((usage.get("output_tokens_details") or {}).get("thinking_tokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
