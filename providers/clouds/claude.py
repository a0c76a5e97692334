"""Claude on Amazon Bedrock and on Vertex AI, which take the Messages API's body at addresses of their own."""

import re
from abc import abstractmethod
from typing import Any, ClassVar
from urllib.parse import quote

import anthropic
import httpx2

from providers.anthropic_messages import UP_TO_4_6, MessagesProvider, without_ambient_headers
from providers.errors import Fault
from providers.hosted import NOT_STREAMED, Exchange, Json, blocked_or_failed, check_model_id, encode
from providers.messages import AnswerMode, Parameters, Reply, Request, Stop
from providers.usage import anthropic_usage

_API_VERSION = "2026-10-21"
# Their statuses, 400 and 424, would say that the request is wrong.
_FAULT_OF_BEDROCK_ERROR = {"ServiceQuotaExceededException": Fault.QUOTA, "ModelErrorException": Fault.TRANSIENT}


class CloudClaude(MessagesProvider):
    model_id: ClassVar[re.Pattern[str]]
    example_id: ClassVar[str]
    # The cloud's name for the version of the API before `_API_VERSION`.
    older_version: ClassVar[str]
    client: anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

    @abstractmethod
    def path_of(self, model: str) -> str:
        """The SDK would take this from the body, but only from one that it encodes itself, image and all."""

    def own_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> Json:
        check_model_id(model, self.model_id, "Claude", self.example_id)
        return super().own_parameters(model, mode, parameters)

    async def post(self, request: Request) -> Exchange:
        body = self.body(request) | NOT_STREAMED
        if self.config.cloud == "bedrock":
            del body["stream"]  # there the address says it
        # The later version refuses a temperature, and Bedrock refuses it for these models. An ARN may hide one.
        is_older = UP_TO_4_6.search(request.model) or "claude-" not in request.model
        body.setdefault("anthropic_version", self.older_version if is_older else _API_VERSION)
        path = self.path_of(body.pop("model"))
        return await self.exchange(self.client.post(path, cast_to=httpx2.Response, content=encode(body, request.image)))


class BedrockClaude(CloudClaude):
    model_id = re.compile(r"\w+((::|[.:/-])\w+)*", re.ASCII)
    example_id = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    older_version = "bedrock-2023-05-31"
    price_list = "aws"

    def set_up(self, **options: Any) -> None:
        options["default_headers"] = without_ambient_headers()
        self.client = anthropic.AsyncAnthropicBedrock(
            api_key=self.sent_key, aws_region=self.config.region, base_url=self.base_url, **options
        )

    def path_of(self, model: str) -> str:
        return f"/model/{quote(model, safe=':')}/invoke"

    def reply_in(self, exchange: Exchange, body: Json, mode: AnswerMode) -> Reply:
        if fault := _FAULT_OF_BEDROCK_ERROR.get(exchange.headers.get("x-amzn-errortype", "").partition(":")[0]):
            return blocked_or_failed(exchange, body, exchange.status, fault)
        # A guardrail puts its own words in the answer's place.
        if exchange.status == 200 and body.get("amazon-bedrock-guardrailAction") == "INTERVENED":
            return Reply("", Stop.BLOCKED, "guardrail_intervened", None, body.get("model"), usage=anthropic_usage(body))
        return super().reply_in(exchange, body, mode)


class VertexClaude(CloudClaude):
    model_id = re.compile(r"\w+([.@-]\w+)*", re.ASCII)
    example_id = "claude-sonnet-4-5@20250929"
    older_version = "vertex-2023-10-16"
    price_list = "google"

    def set_up(self, **options: Any) -> None:
        self.client = anthropic.AsyncAnthropicVertex(
            access_token=self.sent_key,
            default_headers=without_ambient_headers(),
            project_id=self.config.project or "",
            region=self.config.region or "",
            base_url=f"{self.base_url}/v1",
            **options,
        )

    def path_of(self, model: str) -> str:
        place = f"/projects/{self.config.project}/locations/{self.config.region}"
        return f"{place}/publishers/anthropic/models/{model}:rawPredict"
