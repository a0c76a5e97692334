"""OpenAI and Azure OpenAI, through the Responses API."""

import math
import re
from dataclasses import replace

from providers import wordings
from providers.errors import Unsupported
from providers.hosted import TOP_LOGPROBS, Exchange, Json, data_url, given, thinking_text, unfinished
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage
from providers.openai_sdk import OpenAISdkProvider, first_token_probabilities, read_error
from providers.usage import openai_usage

_SMALLEST_CAP = 16


class OpenAIProvider(OpenAISdkProvider):
    modes = (AnswerMode.LOGPROBS, AnswerMode.GENERATE, AnswerMode.STRUCTURED)
    content_keys = ("model", "input")
    system_keys = ("instructions",)
    key_variables = ("OPENAI_API_KEY",)
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        if parameters.max_tokens is not None and parameters.max_tokens < _SMALLEST_CAP:
            raise Unsupported(f"OpenAI needs a max_tokens of at least {_SMALLEST_CAP}.")
        sent = given(
            max_output_tokens=parameters.max_tokens,
            temperature=parameters.temperature,
            reasoning=parameters.reasoning_effort and {"effort": parameters.reasoning_effort},
            store=False,
        )
        if mode is AnswerMode.LOGPROBS:
            sent |= {"top_logprobs": TOP_LOGPROBS, "include": ["message.output_text.logprobs"]}
        return sent

    def enforcing(self, schema: Json) -> Json:
        return {"text": {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}}

    def price_source(self) -> dict[str, str]:
        return {"provider_id": "azure" if self.config.azure else "openai"}

    def image_tokens(self, model: str, width: int, height: int) -> int:
        if re.match(r"gpt-(4o|4\.1)(?!-mini|-nano)", model):
            scale = min(1, 768 / min(width, height))
            return 85 + 170 * math.ceil(width * scale / 512) * math.ceil(height * scale / 512)
        return math.ceil(math.ceil(width / 32) * math.ceil(height / 32) * 1.2)

    def tokens_metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        # Both count the cap on arrival, whatever the model then writes.
        return {"tokens": usage.input_tokens + output_cap if self.config.azure else max(usage.input_tokens, output_cap)}

    async def post(self, request: Request) -> Exchange:
        return await self.post_to("/responses", self.body(request), request.image)

    def body(self, request: Request) -> Json:
        """For `encode`."""
        content: list[Json] = [{"type": "input_text", "text": request.prompt}]
        if request.image:
            content.insert(0, {"type": "input_image", "image_url": data_url(request.image)})
        parameters = self.parameters_for(request)
        sent = {**parameters, "model": request.model, "input": [{"role": "user", "content": content}]}
        return sent | given(instructions=request.system)

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        usage = openai_usage(body, "input_tokens", "output_tokens")
        if exchange.status != 200 or body.get("error"):
            return read_error(exchange, body, usage)
        reason = (body.get("incomplete_details") or {}).get("reason")
        if body["status"] not in ("completed", "incomplete") or wordings.is_failed_finish(reason):
            raise unfinished(reason or body["status"], usage)

        # Commentary is the model thinking aloud, and may name options that it then drops.
        messages = [part for part in body["output"] if part["type"] == "message" and part.get("phase") != "commentary"]
        parts = [part for message in messages for part in message["content"]]
        texts = [part for part in parts if part["type"] == "output_text"]
        refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
        if wordings.is_filter_finish(reason):
            stop = Stop.BLOCKED
        elif refusals:
            stop = Stop.REFUSED
        else:
            stop = Stop.COMPLETE if body["status"] == "completed" else Stop.TRUNCATED
        probabilities = None
        if mode is AnswerMode.LOGPROBS and texts:
            probabilities = first_token_probabilities(texts[0].get("logprobs"), texts[0]["text"])
        text = "".join(refusals or [part["text"] for part in texts])
        reply = Reply(text, stop, reason or body["status"], probabilities, body.get("model"), body.get("id"), usage)
        thoughts = [part for part in body["output"] if part["type"] == "reasoning" or part.get("phase") == "commentary"]
        return replace(reply, thinking=thinking_text(thoughts))
