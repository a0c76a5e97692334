"""What goes to a model and what comes back, in terms that hold for every vendor."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from providers.answer_forms import AnswerForm


class AnswerMode(StrEnum):
    GENERATE = "generate"
    SCORE = "score"
    LOGPROBS = "logprobs"
    STRUCTURED = "structured"

    @property
    def is_written(self) -> bool:
        """Whether the answer is the model's text, and not its probabilities."""
        return self in (AnswerMode.GENERATE, AnswerMode.STRUCTURED)


class Stop(StrEnum):
    """Why a model stopped writing."""

    COMPLETE = "complete"
    TRUNCATED = "truncated"
    REFUSED = "refused"  # the vendor marks the reply as the model's own refusal
    BLOCKED = "blocked"  # a safety filter


@dataclass(frozen=True)
class Image:
    # Kept as base64 alone, which is what every vendor takes, so that it is encoded once for all its prompts.
    base64: bytes = field(repr=False)
    media_type: str
    width: int
    height: int
    # Equal for equal pixels.
    identity: str


@dataclass(frozen=True)
class Parameters:
    """None means "not asked for", and is never sent."""

    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    max_image_edge: int | None = None


@dataclass(frozen=True)
class Request:
    model: str
    prompt: str
    parameters: Parameters
    mode: AnswerMode = AnswerMode.GENERATE
    image: Image | None = None
    # In score mode: the continuations to score, after `answer_prefix`; and whether to use the chat template.
    options: tuple[str, ...] = ()
    answer_prefix: str = ""
    chat: bool = True
    # For local models: the weights to load, and the seed for sampling.
    weights: str | None = None
    seed: int = 0
    system: str | None = None
    # In structured mode: what the vendor is to hold the reply to.
    form: AnswerForm | None = None
    # For an application: its body, with the call's values filled in. The fields above are then only for the accounts.
    body: Any = None


@dataclass(frozen=True)
class Usage:
    """`input_tokens` includes cache reads and writes, and `output_tokens` includes reasoning."""

    input_tokens: int
    output_tokens: int
    reasoning_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # A service tier with a price of its own, such as priority or flex.
    tier: str | None = None
    # An application counts no tokens, and the call itself is what is priced.
    per_call: bool = False


@dataclass(frozen=True)
class Reply:
    text: str
    stop: Stop
    vendor_stop: str | None = None
    # Score mode: each option's probability. Logprobs mode: those of the likeliest first tokens.
    probabilities: dict[str, float] | None = None
    served_model: str | None = None
    request_id: str | None = None
    usage: Usage | None = None
    # Per-minute limits that the vendor's headers stated, by meter.
    limits: dict[str, float] = field(default_factory=dict)
    # For a local model: the versions of the libraries that computed this reply.
    libraries: dict[str, str] = field(default_factory=dict)
    # What the model thought first, where the vendor returns that apart from the text.
    thinking: str | None = None
    # A gateway says that it took this reply from its own cache, and asked no model.
    replayed: bool = False
