"""Exact probabilities of options, each continued from its prompt's keys and values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from providers.errors import CallFailed
from providers.local.model import LocalModel, Prompt, Tokens
from providers.local.sequences import Sequences
from providers.messages import Reply

# A head is widened this many tokens at a time, since a whole one can take gigabytes.
_HEAD_ROWS = 16_384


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
        with float32_logits(model.network):
            logits = read.select([row for row, _, _ in batch]).logits_along(model.network, rows)
        for (row, _, options), along in zip(batch, logits, strict=True):
            logprobs[row] |= option_logprobs(along, options)
    return list(map(model.scored_reply, prompts, logprobs))


@contextmanager
def float32_logits(network: Any) -> Iterator[None]:
    """In bfloat16, logits near 100 lie half a unit apart, which would move a word's probability by up to a quarter."""
    head = network.get_output_embeddings()
    if type(head) is not torch.nn.Linear or head.weight.element_size() != 2 or head.weight.is_meta:
        yield
        return

    def again(_head: object, inputs: tuple[torch.Tensor], rounded: torch.Tensor) -> torch.Tensor:
        states = inputs[0].to(head.weight.device, torch.float32)
        logits = torch.cat([states @ rows.float().T for rows in head.weight.split(_HEAD_ROWS)], -1)
        return (logits if head.bias is None else logits + head.bias).to(rounded.device)

    with head.register_forward_hook(again):
        yield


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
