"""What every provider offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from providers.config import ProviderConfig
from providers.credentials import Credentials
from providers.messages import AnswerMode, Parameters, Reply, Request, Usage

# `Provider.send`, by way of whoever keeps the accounts.
Send = Callable[[Request], Awaitable[Reply]]


@dataclass(frozen=True)
class Identity:
    """Whatever, beside the request, decides a model's answers. All of it goes into the cache key."""

    endpoint: str
    weights: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


class Provider(ABC):
    # Modes that some model of this provider may have.
    modes: ClassVar[tuple[AnswerMode, ...]] = (AnswerMode.GENERATE,)
    # A paid call in flight is always awaited and stored; an unpaid one is dropped when its run stops.
    paid: ClassVar[bool] = True
    # Whether a call without a temperature always gives the same answer.
    greedy: ClassVar[bool] = False
    # An application is no model: it takes no parameters, counts no tokens, and cannot be asked a probe's question.
    is_model: ClassVar[bool] = True

    def __init__(self, name: str, config: ProviderConfig, credentials: Credentials | None = None) -> None:
        """With a caller's `credentials`, even empty ones, no key is taken from the environment."""
        self.name = name
        self.config = config
        # Tells apart the models that a caller's headers may choose among, at one address and under one name.
        self.route = credentials.route(config.base_url or "") if credentials else None

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one attempt. Raises CallFailed."""

    @abstractmethod
    async def identify(self, model: str, revision: str | None) -> Identity:
        """Calls no model. Raises Unsupported."""

    @abstractmethod
    def wire_parameters(self, model: str, mode: AnswerMode, parameters: Parameters) -> dict[str, Any]:
        """The parameters as they are really sent. Raises Unsupported for one that would be dropped."""

    @abstractmethod
    async def close(self) -> None: ...

    def missing_setup(self) -> str | None:
        """What the operator must do before this provider can be used, if anything."""
        return None

    def check_additions(self, model: str, mode: AnswerMode, parameters: Parameters) -> None:  # noqa: B027
        """Raise Unsupported if something that the configuration adds to a request would be overwritten.

        Only new runs are checked, so that one which is under way can always be finished as it was planned.
        """

    @abstractmethod
    async def check_system(self, model: str, weights: str | None, *, with_images: bool) -> None:
        """Raise Unsupported if a system prompt is known not to reach the model. Calls no model."""

    async def check_model(self, model: str, send: Send) -> None:  # noqa: B027 - most leave this to the trial call
        """Raise Unsupported if the model is known not to exist."""

    async def has_mode(self, request: Request, send: Send) -> bool:
        """Whether the model answers in this small request's mode. Raises CallFailed if there is no telling."""
        return request.mode in self.modes

    def price_source(self) -> dict[str, str] | None:
        """How genai-prices finds this vendor."""
        return None

    def http_requests(self, request: Request) -> int:
        return 1

    def image_tokens(self, model: str, width: int, height: int) -> int:
        return math.ceil(width / 28) * math.ceil(height / 28) + 3

    def most_usage(self, request: Request, image_size: tuple[int, int] | None) -> Usage:
        """The estimated input and the output cap."""
        text = (request.system or "") + request.prompt + request.answer_prefix
        if request.form:
            text += str(request.form.schema())
        # Three bytes a token errs on the high side for English, which is the safe side for a budget.
        tokens = len(text.encode(errors="replace")) // 3 + 16
        if image_size:
            tokens += self.image_tokens(request.model, *image_size)
        if request.mode is AnswerMode.SCORE:
            return Usage(tokens * len(request.options), len(request.options))
        return Usage(tokens, request.parameters.max_tokens or 0)

    def metered(self, request: Request, usage: Usage) -> dict[str, float]:
        """What a call counts against each of the vendor's limits."""
        tokens = self.tokens_metered(usage, request.parameters.max_tokens or 0)
        return {"requests": self.http_requests(request), **tokens}

    def tokens_metered(self, usage: Usage, output_cap: int) -> dict[str, float]:
        return {"tokens": usage.input_tokens + usage.output_tokens}
