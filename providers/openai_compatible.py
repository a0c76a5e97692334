"""Any server that speaks Chat Completions: vLLM, Ollama, llama.cpp, OpenRouter, `transformers serve`."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import httpx2
import openai

from providers import wordings
from providers.base import Send
from providers.errors import CallFailed, Fault, Unsupported
from providers.hosted import (
    TOP_LOGPROBS,
    Exchange,
    Json,
    broken,
    data_url,
    given,
    json_body,
    no_probabilities,
    parsed,
    thinking_text,
    unfinished,
    with_headers,
)
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage
from providers.openai_sdk import OpenAISdkProvider, first_token_probabilities, read_error
from providers.usage import openai_usage

_CUT_SHORT = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
# Servers that send several of these send the same text in each.
_THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking", "reasoning_details")
_LISTING_SECONDS = 3
# What asks for a prompt's own probabilities, of /completions and of /chat/completions.
_ECHOED: Json = {"echo": True, "logprobs": 1}
_CONTINUED: Json = {"prompt_logprobs": 0, "add_generation_prompt": False, "continue_final_message": True}


class OpenAICompatibleProvider(OpenAISdkProvider):
    modes = (AnswerMode.SCORE, AnswerMode.LOGPROBS, AnswerMode.GENERATE, AnswerMode.STRUCTURED)
    content_keys = ("model", "messages", "prompt")

    def set_up(self, **options: Any) -> None:
        super().set_up(**options)
        self._checked_models: set[str] = set()

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        if mode is AnswerMode.SCORE:
            return {"max_tokens": 1}  # nothing is generated, but not every server accepts 0
        sent = {self.config.output_cap_field: parameters.max_tokens} | given(
            temperature=parameters.temperature, reasoning_effort=parameters.reasoning_effort
        )
        if mode is AnswerMode.LOGPROBS:
            sent |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if httpx2.URL(self.base_url).host == "openrouter.ai":
            # Otherwise OpenRouter drops parameters in silence and moves between upstream hosts.
            sent["provider"] = {"require_parameters": True, "allow_fallbacks": False}
        return sent

    def enforcing(self, schema: Json) -> Json:
        described = {"name": "answer", "schema": schema, "strict": True}
        return {"response_format": {"type": "json_schema", "json_schema": described}}

    def overriding(self, mode: AnswerMode) -> Json:
        return super().overriding(mode) | (_ECHOED | _CONTINUED if mode is AnswerMode.SCORE else {})

    def price_source(self) -> dict[str, str]:
        return {"provider_api_url": self.base_url}

    def http_requests(self, request: Request) -> int:
        return len(request.options) if request.mode is AnswerMode.SCORE and request.chat else 1

    async def check_model(self, model: str, send: Send) -> None:
        if model in self._checked_models:
            return
        listed = await self._listed_models()
        if listed and model not in listed:
            # Servers take aliases that they do not list, so only a refusal shows that the name is wrong.
            try:
                await send(Request(model, "Hello", Parameters(max_tokens=1)))
            except CallFailed as refusal:
                if refusal.fault in (Fault.DENIED, Fault.REJECTED):
                    message = f"The server of {self.name} has no model {model!r} ({refusal.message})."
                    raise Unsupported(message, listed) from refusal
                return
        if listed:
            self._checked_models.add(model)

    async def ask(self, request: Request) -> Reply:
        if request.mode is AnswerMode.SCORE:
            return await (self._score_chat(request) if request.chat else self._score_text(request))
        exchange = await self.post(request)
        try:
            with self.reading():
                return self.read(exchange, request.mode)
        except CallFailed as failed:
            # A server that has listed the model is a chat server, whatever it sends now.
            is_known = request.model in self._checked_models or failed.too_long
            failed.unlike_chat = not is_known and _is_unlike_chat(exchange)
            if failed.unlike_chat and exchange.status == 200 and exchange.text.lstrip().startswith("{"):
                quoted = self.http.without_secrets(exchange.text)[:80]
                failed.message = f"The server's reply could not be read: it has no choices: {quoted!r}"
            raise

    async def post(self, request: Request) -> Exchange:
        return await self._chat(request, messages=_turns(request))

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        if blocked := _blocked(exchange, body):
            return blocked
        choice = body["choices"][0]
        finish, message = _finish_reason(choice), choice.get("message") or {}
        if wordings.is_failed_finish(finish):
            raise unfinished(finish, _usage(body))
        stop, thinking = _stop(finish, message), _thinking(message)
        if stop is Stop.COMPLETE and not (message and (finish or message.get("content") or thinking)):
            raise broken(f"generation ended with {finish or 'no message'}")
        text = _text(message.get("refusal") or message.get("content"))
        probabilities = None
        if mode is AnswerMode.LOGPROBS and stop not in (Stop.BLOCKED, Stop.REFUSED):
            probabilities = first_token_probabilities((choice.get("logprobs") or {}).get("content"), text)
        return Reply(
            text, stop, finish, probabilities, body.get("model"), body.get("id"), _usage(body), thinking=thinking
        )

    async def _score_text(self, request: Request) -> Reply:
        """One request to /completions, which echoes each prompt with its tokens' log-probabilities."""
        context = request.prompt + request.answer_prefix
        prompts = [context + option for option in request.options]
        exchange = await self.post_to("/completions", self._body(request, prompt=prompts, **_ECHOED))
        body = json_body(exchange)
        if blocked := _blocked(exchange, body):
            return blocked
        choices = sorted(body["choices"], key=lambda choice: choice["index"])
        if len(choices) != len(prompts):
            raise no_probabilities()
        probabilities = {}
        for option, prompt, choice in zip(request.options, prompts, choices, strict=True):
            echoed = choice.get("logprobs") or {}
            if not str(choice.get("text")).startswith(prompt) or len(echoed.get("tokens") or ()) < 2:
                raise no_probabilities()
            tokens = list(zip(echoed["tokens"], echoed["token_logprobs"], strict=True))
            # The last token is the one generated, unless the server generated none.
            generated = choice["text"] != prompt or not "".join(echoed["tokens"][-len(option) :]).endswith(option)
            probabilities[option] = _probability_of_ending(option, tokens[:-1] if generated else tokens)
        return _scored(exchange, body, probabilities)

    async def _score_chat(self, request: Request) -> Reply:
        """One request for each option, through vLLM's `prompt_logprobs`, which also takes images."""
        probabilities = {}
        replies: list[Reply] = []
        for option in request.options:
            messages = [*_turns(request), {"role": "assistant", "content": request.answer_prefix + option}]
            try:
                exchange = await self._chat(request, messages=messages, **_CONTINUED)
                body = json_body(exchange)
                if blocked := _blocked(exchange, body):
                    return blocked
            except CallFailed as failed:
                failed.maybe_billed |= bool(replies)
                raise
            entries = [next(iter(entry.values())) for entry in body.get("prompt_logprobs") or () if entry]
            tokens = [(entry["decoded_token"], entry["logprob"]) for entry in entries]
            probabilities[option] = _probability_of_ending(option, tokens)
            replies.append(_scored(exchange, body, probabilities))
        usages = [reply.usage for reply in replies if reply.usage]
        usage = Usage(
            sum(usage.input_tokens for usage in usages),
            sum(usage.output_tokens for usage in usages),
            tier=usages[-1].tier if usages else None,
        )
        return replace(replies[-1], usage=usage if len(usages) == len(replies) else None)

    async def _chat(self, request: Request, **content: object) -> Exchange:
        return await self.post_to("/chat/completions", self._body(request, **content), request.image)

    def _body(self, request: Request, **content: object) -> Json:
        return {**self.parameters_for(request), "model": request.model, **content}

    async def _listed_models(self) -> list[str]:
        try:
            # The SDK's own timeout is for each read, and its classes would take seconds over a long listing.
            async with asyncio.timeout(min(_LISTING_SECONDS, self.config.timeout_seconds)):
                listing = await self.client.get("/models", cast_to=httpx2.Response)
            return sorted(str(model["id"]) for model in json_body(Exchange.of(listing))["data"])
        except (openai.OpenAIError, httpx2.HTTPError, CallFailed, TimeoutError, LookupError, TypeError):
            return []  # a listing is optional, and the trial call reports a server that is down


def _is_unlike_chat(exchange: Exchange) -> bool:
    """A chat server's refusal has an error object, or names the model."""
    try:
        body = parsed(exchange.text)
    except (ValueError, CallFailed):
        body = None
    fields = body if isinstance(body, dict) else {}
    if exchange.status == 200:
        # A reply that is empty or cut short may be a chat server's passing fault.
        is_other = bool(fields) or exchange.text.lstrip().startswith("<")
        return is_other and fields.keys().isdisjoint(("choices", "error", "object"))
    if exchange.status in (404, 405):
        return "model" not in exchange.text.lower()
    return exchange.status in (400, 415, 422) and not isinstance(fields.get("error"), dict) and "object" not in fields


def _turns(request: Request) -> list[Json]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, _user(request)]


def _user(request: Request) -> Json:
    if request.image is None:
        return {"role": "user", "content": request.prompt}
    image = {"type": "image_url", "image_url": {"url": data_url(request.image)}}
    return {"role": "user", "content": [image, {"type": "text", "text": request.prompt}]}


def _blocked(exchange: Exchange, body: Json) -> Reply | None:
    """None for an ordinary answer. Errors also arrive under a 200, at the top or inside the choice."""
    for part in (body, *(body.get("choices") or ())[:1]):
        if exchange.status != 200 or part.get("error"):
            return read_error(exchange, part, _usage(body))
    return None


def _usage(body: Json) -> Usage | None:
    return openai_usage(body, "prompt_tokens", "completion_tokens")


def _scored(exchange: Exchange, body: Json, probabilities: dict[str, float]) -> Reply:
    reply = Reply("", Stop.COMPLETE, None, probabilities, body.get("model"), body.get("id"), _usage(body))
    return with_headers(reply, exchange)


def _finish_reason(choice: Json) -> str | None:
    """OpenRouter may say "stop", and give the upstream vendor's filter or failure beside it."""
    native = choice.get("native_finish_reason")
    if wordings.is_filter_finish(native) or (
        wordings.is_failed_finish(native) and choice.get("finish_reason") == "stop"
    ):
        return native
    return choice.get("finish_reason")


def _stop(finish: str | None, message: Json) -> Stop:
    if message.get("refusal"):
        return Stop.REFUSED
    if wordings.is_filter_finish(finish):
        return Stop.BLOCKED
    return Stop.TRUNCATED if str(finish).lower() in _CUT_SHORT else Stop.COMPLETE


def _thinking(message: Json) -> str | None:
    content = message.get("content")
    parts = [part for part in content if part["type"] in ("thinking", "reasoning")] if isinstance(content, list) else []
    return next(filter(None, map(thinking_text, [*map(message.get, _THINKING_FIELDS), parts])), None)


def _text(content: str | list[Json] | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def _probability_of_ending(option: str, tokens: Sequence[tuple[str, float | None]]) -> float:
    """The product over the last tokens, which must spell the option."""
    spelled, total = "", 0.0
    for token, logprob in reversed(tokens):
        if logprob is None:
            break
        # Some servers return the tokenizer's own marks for a leading space.
        spelled = token.replace("Ġ", " ").replace("▁", " ") + spelled
        total += logprob
        if spelled.strip() == option.strip():
            return math.exp(total)
    raise no_probabilities()
