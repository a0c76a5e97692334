"""Google's Gemini Developer API, through `generateContent`.

Google's SDK takes no ready body, and spends many times the rest of a call on encoding an image. So a call is posted
directly, as the SDK would address it, and the SDK serves the files and jobs of batches.
"""

import math
import re

from providers import wordings
from providers.errors import CallFailed, Fault, Unsupported
from providers.hosted import (
    TOP_LOGPROBS,
    Exchange,
    HostedProvider,
    Json,
    blocked_or_failed,
    check_model_id,
    error_object,
    given,
    in_parts,
    no_probabilities,
    thinking_text,
    unfinished,
)
from providers.message_parts import naming
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop, Usage
from providers.usage import gemini_usage

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
# Later models accept a temperature and ignore it, so no trial call would show that it had been dropped.
_HONOURS_TEMPERATURE = re.compile(r"\b(gemma-|gemini-([12]\.\d-|3-|3\.1-|3\.5-flash(?!-lite)|robotics-er-1))")
_BAD_IMAGE = re.compile(r"input image|image is not valid")
_IMAGE_TOKENS = 1120


class GeminiProvider(HostedProvider):
    modes = (AnswerMode.LOGPROBS, AnswerMode.GENERATE, AnswerMode.STRUCTURED)
    content_keys = ("contents",)
    system_keys = ("systemInstruction", "system_instruction")
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url = "https://generativelanguage.googleapis.com"
    price_list = "google"
    model_id = re.compile(r"\w+([./-]\w+)*")

    @property
    def api_version(self) -> str:
        return self.config.api_version or "v1"

    def path_of(self, model: str) -> str:
        return model if model.startswith(("models/", "tunedModels/")) else f"models/{model}"

    def key_header(self) -> dict[str, str]:
        return {"x-goog-api-key": self.sent_key}

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        check_model_id(model, self.model_id, "Gemini", "gemini-2.5-flash")
        if parameters.temperature is not None and not _HONOURS_TEMPERATURE.search(model):
            raise Unsupported(
                f"{model} is not known to honour a temperature, and the newer models would ignore it: only Gemini up "
                "to 3.5 Flash, and Gemma, take one. "
                + naming("Remove `generation.temperature`, or name such a model by its version.")
            )
        effort = parameters.reasoning_effort
        if effort not in (None, *_EFFORTS):
            raise Unsupported(f"Gemini has no reasoning_effort {effort!r}.", _EFFORTS)
        thinking = {"thinkingBudget": 0} if effort == "none" else effort and {"thinkingLevel": effort.upper()}
        sent = given(maxOutputTokens=parameters.max_tokens, temperature=parameters.temperature, thinkingConfig=thinking)
        if mode is AnswerMode.LOGPROBS:
            sent |= {"responseLogprobs": True, "logprobs": TOP_LOGPROBS}
        return {"generationConfig": sent}

    def enforcing(self, schema: Json) -> Json:
        return {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}}

    def overriding(self, mode: AnswerMode) -> Json:
        return {}

    def image_tokens(self, model: str, width: int, height: int) -> int:
        return _IMAGE_TOKENS

    def tokens_metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        return {"tokens": usage.input_tokens}

    async def post(self, request: Request) -> Exchange:
        address = f"{self.base_url}/{self.api_version}/{self.path_of(request.model)}:generateContent"
        headers = {"Content-Type": "application/json", "X-Server-Timeout": str(math.ceil(self.config.timeout_seconds))}
        content = in_parts(self.body(request), request.image)
        return await self.exchange(self.http.post(address, content=content, headers=headers | self.key_header()))

    def body(self, request: Request) -> Json:
        parts: list[Json] = [{"text": request.prompt}]
        if image := request.image:
            parts.insert(0, {"inlineData": {"mimeType": image.media_type, "data": image.identity}})
        body = self.parameters_for(request)
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        return {**body, "contents": [{"role": "user", "parts": parts}]}

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        if exchange.status != 200 or body.get("error"):
            return _read_error(exchange, error_object(body))
        usage = gemini_usage(body)
        identity = (body.get("modelVersion"), body.get("responseId"))
        if block_reason := (body.get("promptFeedback") or {}).get("blockReason"):
            return Reply("", Stop.BLOCKED, block_reason, None, *identity, usage)

        candidate = body["candidates"][0]
        reason = candidate["finishReason"]
        if reason == "PUP_LIMITED_DISABLED":
            raise CallFailed(Fault.DENIED, f"Google has restricted this account ({reason}).", usage=usage)
        if wordings.is_failed_finish(reason):
            raise unfinished(reason, usage)
        parts = (candidate.get("content") or {}).get("parts") or ()
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        thinking = thinking_text([part for part in parts if part.get("thought")])
        if wordings.is_filter_finish(reason):
            return Reply(text, Stop.BLOCKED, reason, None, *identity, usage, thinking=thinking)
        probabilities = _first_token_probabilities(candidate) if mode is AnswerMode.LOGPROBS and text else None
        stop = Stop.COMPLETE if reason == "STOP" else Stop.TRUNCATED
        return Reply(text, stop, reason, probabilities, *identity, usage, thinking=thinking)


def _read_error(exchange: Exchange, error: Json) -> Reply:
    status = error["code"] if exchange.status == 200 and isinstance(error.get("code"), int) else exchange.status
    bad_image = status == 400 and _BAD_IMAGE.search(str(error.get("message")))
    return blocked_or_failed(exchange, error, status, Fault.BAD_ITEM if bad_image else None)


def _first_token_probabilities(candidate: Json) -> dict[str, float]:
    steps = (candidate.get("logprobsResult") or {}).get("topCandidates")
    if not steps or not steps[0].get("candidates"):
        raise no_probabilities()
    # A log-probability of exactly 0 is left out of the JSON.
    return {entry.get("token", ""): math.exp(entry.get("logProbability", 0)) for entry in steps[0]["candidates"]}
