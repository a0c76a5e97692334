"""The keys and values of several sequences, which can be extended, split and joined.

transformers' own continuous batching takes no images, so this does the same over its ordinary cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.functional import pad
from transformers import DynamicCache, DynamicLayer

from providers.local.model import Tokens


@dataclass(frozen=True)
class Sequences:
    """All padding is on the left. A sliding window counts columns, so a gap inside a row would shorten it."""

    # Each layer's keys and then its values, shaped (rows, heads, columns, size).
    tensors: list[torch.Tensor]
    lengths: list[int]
    # Where each row's next token stands. After an image that may be less than its length.
    positions: list[int]

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls([], [0] * rows, [0] * rows)

    @classmethod
    def joined(cls, parts: Sequence["Sequences"]) -> Self:
        width = max(part.width for part in parts)
        tensors = [
            torch.cat([pad(own, (0, 0, width - own.shape[2], 0)) if own.shape[2] < width else own for own in layer])
            for layer in zip(*(part.tensors for part in parts), strict=True)
        ]
        return cls(
            tensors,
            [length for part in parts for length in part.lengths],
            [position for part in parts for position in part.positions],
        )

    @property
    def width(self) -> int:
        return self.tensors[0].shape[2] if self.tensors else 0

    def select(self, rows: list[int]) -> "Sequences":
        """A row may be named twice."""
        if rows == list(range(len(self.lengths))):
            return self
        lengths = [self.lengths[row] for row in rows]
        start = self.width - max(1, *lengths)
        index = torch.tensor(rows, device=self.tensors[0].device)
        tensors = [tensor[:, :, start:].index_select(0, index.to(tensor.device)) for tensor in self.tensors]
        return Sequences(tensors, lengths, [self.positions[row] for row in rows])

    def extended(self, network: Any, rows: Sequence[Tokens]) -> tuple["Sequences", torch.Tensor]:
        """Also gives the logits of the last column, which are those of the next token for the longest rows."""
        output = self._run(network, rows, logits_to_keep=1)
        tensors = tensors_of(output.cache)
        added = tensors[0].shape[2] - self.width
        if any(len(row) < added for row in rows):
            tensors = _shifted_right(tensors, [added - len(row) for row in rows])
        longer = Sequences(
            tensors,
            [length + len(row) for length, row in zip(self.lengths, rows, strict=True)],
            [position + len(row) for position, row in zip(self.positions, rows, strict=True)],
        )
        return longer, output.logits[:, -1].float()

    def logits_along(self, network: Any, rows: Sequence[Tokens]) -> torch.Tensor:
        """Those that follow each token of each row."""
        logits: torch.Tensor = self._run(network, rows, logits_to_keep=0).logits
        return logits.float()

    def _run(self, network: Any, rows: Sequence[Tokens], logits_to_keep: int) -> Any:
        """Short rows are filled on the right, where no real token looks."""
        added = max(1, *map(len, rows))
        ids = torch.tensor([row + (0,) * (added - len(row)) for row in rows])
        steps = torch.arange(added)
        real = steps < torch.tensor([len(row) for row in rows])[:, None]
        positions = (torch.tensor(self.positions)[:, None] + steps) * real
        mask = torch.arange(self.width + added) >= self.width - torch.tensor(self.lengths)[:, None]
        return network(
            input_ids=ids.to(network.device),
            attention_mask=mask.to(network.device, torch.long),
            position_ids=positions.to(network.device),
            cache=self._cache(),
            use_cache=True,
            logits_to_keep=logits_to_keep,
        )

    def _cache(self) -> DynamicCache:
        """Made with no config, every layer keeps every column, and the model's mask alone applies a window."""
        cache = DynamicCache()
        for keys, values in zip(self.tensors[::2], self.tensors[1::2], strict=True):
            layer = DynamicLayer()
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            cache.layers.append(layer)
        return cache


def tensors_of(cache: Any) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def _shifted_right(tensors: list[torch.Tensor], shifts: list[int]) -> list[torch.Tensor]:
    columns = (torch.arange(tensors[0].shape[2]) - torch.tensor(shifts)[:, None]).clamp(min=0)
    index = columns[:, None, :, None].to(tensors[0].device)
    return [tensor.gather(2, index.to(tensor.device).expand_as(tensor)) for tensor in tensors]
