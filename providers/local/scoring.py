"""Exact probabilities of options, from one pass over each prompt."""

import copy
import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import torch

from providers.local.model import LocalModel
from providers.messages import Reply, Request, Stop, Usage

Tokens = tuple[int, ...]


def score(model: LocalModel, requests: Sequence[Request]) -> list[Reply]:
    """Score one request with an image, or any number without."""
    options = [_option_tokens(model.tokenizer, _last_word(request), request.options) for request in requests]
    replies: dict[int, Reply] = {}
    for tokens, group in groupby(sorted(range(len(requests)), key=options.__getitem__), key=options.__getitem__):
        indices = list(group)
        output, mask = _read_prompts(model, [requests[index] for index in indices])
        logprobs = _option_logprobs(model, output, mask, tokens, batched=requests[0].image is None)
        for index, row, length in zip(indices, logprobs.tolist(), mask.sum(1).tolist(), strict=True):
            if any(math.isnan(logprob) for logprob in row):
                raise ArithmeticError("its probabilities are not numbers; set the provider's dtype to float32")
            replies[index] = Reply(
                text="",
                stop=Stop.COMPLETE,
                probabilities=_by_option(requests[index].options, tokens, row),
                served_model=model.served_name,
                usage=Usage(length, 0),
            )
    return [replies[index] for index in range(len(requests))]


def _read_prompts(model: LocalModel, requests: Sequence[Request]) -> tuple[Any, torch.Tensor]:
    if requests[0].image:
        inputs = model.inputs(requests[0])
        return model.read_image_prompt(requests[0], inputs), inputs["attention_mask"]
    rows = [model.token_ids(request) for request in requests]
    width = max(map(len, rows))
    device = model.network.device
    ids = torch.tensor([row[:1] * (width - len(row)) + row for row in rows], device=device)
    mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=device)
    output = model.network(
        input_ids=ids, attention_mask=mask, position_ids=_positions(mask), use_cache=True, logits_to_keep=1
    )
    return output, mask


def _option_logprobs(
    model: LocalModel, output: Any, mask: torch.Tensor, options: Sequence[Tokens], *, batched: bool
) -> torch.Tensor:
    """One row for each prompt, one column for each option."""
    # The distribution of the next token after the prompt and then these tokens.
    after: dict[Tokens, torch.Tensor] = {(): output.logits[:, -1].float().log_softmax(-1)}
    for stem in sorted({option[:-1] for option in options}, key=len, reverse=True):
        if stem in after:
            continue
        ids = torch.tensor([stem], device=mask.device).expand(len(mask), -1)
        longer = torch.cat([mask, torch.ones_like(ids)], dim=1)
        # With an image the model places the tokens itself, since some count positions in three dimensions.
        placing = {"attention_mask": longer, "position_ids": _positions(longer)[:, -len(stem) :]} if batched else {}
        logits = model.network(input_ids=ids, cache=copy.deepcopy(output.cache), **placing).logits
        for end, distribution in enumerate(logits.float().log_softmax(-1).unbind(1), start=1):
            after[stem[:end]] = distribution
    columns = [torch.stack([after[option[:end]][:, token] for end, token in enumerate(option)]) for option in options]
    return torch.stack([column.sum(0) for column in columns], dim=1)


def _by_option(options: Sequence[str], tokens: Sequence[Tokens], logprobs: Sequence[float]) -> dict[str, float]:
    """Spellings that a tokenizer does not tell apart are one event, and count once."""
    return {
        option: math.exp(logprob) if tokens.index(tokens[index]) == index else 0.0
        for index, (option, logprob) in enumerate(zip(options, logprobs, strict=True))
    }


def _positions(mask: torch.Tensor) -> torch.Tensor:
    return (mask.cumsum(1) - 1).clamp(min=0)


def _last_word(request: Request) -> str:
    return (request.answer_prefix or request.prompt).rpartition(" ")[2]


@lru_cache(maxsize=1024)
def _option_tokens(tokenizer: Any, before: str, options: tuple[str, ...]) -> tuple[Tokens, ...]:
    """Each option as it is tokenised after `before`. Alone, SentencePiece would give it a second leading space."""

    def encode(text: str) -> Tokens:
        return tuple(tokenizer(text, add_special_tokens=False)["input_ids"])

    start = encode(before)
    joined = [encode(before + option) for option in options]
    return tuple(
        tokens[len(start) :] if tokens[: len(start)] == start else encode(option)
        for option, tokens in zip(options, joined, strict=True)
    )
