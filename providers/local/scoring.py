"""Exact probabilities of options, each continued from its prompt's keys and values."""

from collections.abc import Iterable, Sequence

import torch

from providers.errors import CallFailed
from providers.local.model import LocalModel, Tokens
from providers.local.prompts import Prompt
from providers.local.sequences import Sequences
from providers.messages import Reply


def score(model: LocalModel, prompts: Sequence[Prompt], read: Sequences, most_rows: int) -> list[Reply | CallFailed]:
    """`read` holds each prompt but for its last token."""
    paths = [
        (row, stem, options)
        for row, prompt in enumerate(prompts)
        for stem, options in by_stem(prompt.options.values()).items()
    ]
    paths.sort(key=lambda path: len(path[1]))
    logprobs: list[dict[Tokens, float]] = [{} for _ in prompts]
    for start in range(0, len(paths), most_rows):
        batch = paths[start : start + most_rows]
        rows = [prompts[row].tokens[-1:] + stem for row, stem, _ in batch]
        logits = read.select([row for row, _, _ in batch]).logits_along(model.network, rows)
        for (row, _, options), along in zip(batch, logits, strict=True):
            logprobs[row] |= option_logprobs(along, options)
    return [
        model.scored_reply(len(prompt.tokens), prompt.options, found)
        for prompt, found in zip(prompts, logprobs, strict=True)
    ]


def by_stem(options: Iterable[Tokens]) -> dict[Tokens, list[Tokens]]:
    """The fewest continuations that must be read to score the options, and the options that each one serves."""
    stems: dict[Tokens, list[Tokens]] = {}
    for option in sorted(set(options), key=lambda option: (-len(option), option)):
        own = option[:-1]
        stems.setdefault(next((stem for stem in stems if stem[: len(own)] == own), own), []).append(option)
    return stems


def option_logprobs(logits: torch.Tensor, options: Sequence[Tokens]) -> dict[Tokens, float]:
    """`logits` are those after the prompt, and then after each token of the options' stem."""
    steps = [step for option in options for step in range(len(option))]
    tokens = [token for option in options for token in option]
    found = iter(logits.log_softmax(-1)[steps, tokens].tolist())
    return {option: sum(next(found) for _ in option) for option in options}
