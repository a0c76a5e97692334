"""A loaded model, the prompts that it takes, and the replies that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from providers.errors import CallFailed, Fault
from providers.messages import Reply, Request, Stop, Usage

Inputs = dict[str, Any]
Tokens = tuple[int, ...]

# These are for the manifest alone. In the cache key, they would make every upgrade ask everything again.
_LIBRARIES = {"torch": str(torch.__version__), "transformers": transformers.__version__}


@dataclass(frozen=True)
class Prompt:
    request: Request
    tokens: Tokens
    # The processor's output, in the part that has a value for each token and the part that describes the image.
    text: Inputs
    pixels: Inputs
    options: dict[str, Tokens]
    # The most tokens that may follow: the longest option, or the reply.
    cap: int
    # The thinking that the chat template has begun, which the reply goes on with.
    opened_thinking: str


@dataclass(frozen=True)
class LocalModel:
    name: str
    weights: str
    network: Any
    # A tokenizer, for a model that sees no images.
    processor: Any
    sees_images: bool
    # Whether the fast path is known to be right for it. If not, it goes through `generate`, a call at a time.
    fast: bool
    # Whether a call's answer is the same whatever else is in its batch.
    batches: bool
    # How many tokens' keys and values there is memory for.
    cache_tokens: int
    # Whether it marks its thinking with special tokens, which must then stay in its replies.
    has_special_markers: bool

    @property
    def tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)

    def ends_with(self, token: int) -> bool:
        ends = self.network.generation_config.eos_token_id
        return token in (ends if isinstance(ends, list | tuple) else [ends])

    def written_reply(self, prompt: Prompt, written: Sequence[int]) -> Reply:
        """It starts with any thinking that the prompt began. Without that, thinking that is cut short would be read."""
        ended = self.ends_with(written[-1])
        shown = written[:-1] if ended and self.has_special_markers else written
        return Reply(
            text=prompt.opened_thinking
            + self.tokenizer.decode(shown, skip_special_tokens=not self.has_special_markers),
            stop=Stop.COMPLETE if ended else Stop.TRUNCATED,
            vendor_stop="eos" if ended else "length",
            served_model=f"{self.name}@{self.weights}",
            usage=Usage(len(prompt.tokens), len(written)),
            libraries=_LIBRARIES,
        )

    def scored_reply(self, prompt: Prompt, logprobs: dict[Tokens, float]) -> Reply | CallFailed:
        if any(map(math.isnan, logprobs.values())):
            return not_numbers()
        # Spellings that a tokenizer does not tell apart are one event, and count once.
        uncounted = dict(logprobs)
        return Reply(
            text="",
            stop=Stop.COMPLETE,
            probabilities={text: math.exp(uncounted.pop(own, -math.inf)) for text, own in prompt.options.items()},
            served_model=f"{self.name}@{self.weights}",
            usage=Usage(len(prompt.tokens), 0),
            libraries=_LIBRARIES,
        )

    def on_device(self, inputs: Inputs) -> Inputs:
        def moved(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(self.network.device, self.network.dtype if tensor.is_floating_point() else None)

        return {name: moved(value) if torch.is_tensor(value) else value for name, value in inputs.items()}


def not_numbers() -> CallFailed:
    return CallFailed(Fault.REJECTED, "The model's probabilities are not numbers. Set the provider's dtype to float32.")


def out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for this."""
    said = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "allocate memory")
    )
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)
