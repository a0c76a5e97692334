"""One call at a time through `generate`, for a model whose fast path is not known to be right.

Scoring goes through it too, since it alone knows how to continue every architecture's inputs.
"""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from providers.errors import CallFailed
from providers.local.model import LocalModel, Prompt, Tokens, not_numbers
from providers.local.scoring import by_stem, float32_logits, option_logprobs
from providers.messages import AnswerMode, Reply


def answer(model: LocalModel, prompt: Prompt, cancelled: Callable[[], bool]) -> Reply | CallFailed:
    inputs = model.on_device(prompt.text | prompt.pixels)
    if prompt.request.mode is not AnswerMode.SCORE:
        return _write(model, prompt, inputs, cancelled)
    logprobs: dict[Tokens, float] = {}
    for stem, options in by_stem(prompt.options.values()).items():
        logprobs |= option_logprobs(_logits_along(model, inputs, stem), options)
    return model.scored_reply(prompt, logprobs)


def _write(model: LocalModel, prompt: Prompt, inputs: dict[str, Any], cancelled: Callable[[], bool]) -> Reply:
    def check(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if not logits.max().isfinite():
            raise not_numbers()
        return logits

    def stop(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return torch.tensor([cancelled()], device=ids.device)

    temperature = prompt.request.parameters.temperature
    sampling = {"temperature": float(temperature), "top_k": 0} if temperature else {}
    torch.manual_seed(prompt.request.seed)
    output = model.network.generate(
        **inputs,
        max_new_tokens=prompt.cap,
        do_sample=bool(sampling),
        logits_processor=transformers.LogitsProcessorList([check]),
        stopping_criteria=transformers.StoppingCriteriaList([stop]),
        **sampling,
    )
    # An encoder-decoder's output starts with one token of its own, not with the prompt.
    start = 1 if model.network.config.is_encoder_decoder else len(prompt.tokens)
    return model.written_reply(prompt, output[0, start:].tolist())


def _logits_along(model: LocalModel, inputs: dict[str, Any], stem: Tokens) -> torch.Tensor:
    """Make the model write the stem, and note what it would have liked to write."""
    seen: list[torch.Tensor] = []

    def dictate(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        seen.append(logits[0])
        forced = torch.full_like(logits, -torch.inf)
        forced[0, stem[len(seen) - 1] if len(seen) <= len(stem) else 0] = 0
        return forced

    processors = transformers.LogitsProcessorList([dictate])
    with float32_logits(model.network):
        model.network.generate(**inputs, max_new_tokens=len(stem) + 1, do_sample=False, logits_processor=processors)
    return torch.stack(seen)
