"""Reading prompts in a batch, with what they share read once: an image, or the words that they all start with."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from os.path import commonprefix

import torch
from cachetools import LRUCache
from transformers import DynamicCache

from providers.errors import CallFailed, Fault
from providers.local.model import LocalModel, Prompt
from providers.local.sequences import Sequences, tensors_of

# Beyond those of the group in hand: an image's prompts may fall into two groups, and runs take turns.
_KEPT_OPENINGS = 4


class Prefill:
    """A prompt's opening is its tokens up to the end of the image. All that is special to a family happens there."""

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._openings: LRUCache[Hashable, Sequences] = LRUCache(_KEPT_OPENINGS)

    def read(self, prompts: Sequence[Prompt]) -> Sequences:
        """Reads all but the last token of each prompt, where the caller goes on. Either all have an image, or none."""
        start = self._read_openings(prompts) if prompts[0].request.image else self._read_shared_start(prompts)
        rests = [prompt.tokens[length:-1] for prompt, length in zip(prompts, start.lengths, strict=True)]
        return start.extended(self._model.network, rests)[0]

    def forget(self) -> None:
        self._openings.clear()

    def _read_shared_start(self, prompts: Sequence[Prompt]) -> Sequences:
        shared = tuple(commonprefix([prompt.tokens[:-1] for prompt in prompts]))  # noqa: RUF071 - no path
        if len(prompts) == 1 or not shared:
            return Sequences.empty(len(prompts))
        return Sequences.empty(1).extended(self._model.network, [shared])[0].select([0] * len(prompts))

    def _read_openings(self, prompts: Sequence[Prompt]) -> Sequences:
        keys = [self._key(prompt) for prompt in prompts]
        found = {key: self._openings[key] for key in keys if key in self._openings}
        # Openings of one shape need no padding, and a dataset's images tend to be of one size.
        by_shape: dict[Hashable, dict[Hashable, Prompt]] = defaultdict(dict)
        for key, prompt in zip(keys, prompts, strict=True):
            if key not in found:
                shapes = tuple(tensor.shape for tensor in prompt.pixels.values())
                by_shape[self._opening_length(prompt), shapes][key] = prompt
        for alike in by_shape.values():
            read = self._read_alike(list(alike.values()))
            found.update((key, read.select([row])) for row, key in enumerate(alike))
        self._openings.update((key, found[key]) for key in keys)
        return Sequences.joined([found[key] for key in keys])

    def _read_alike(self, prompts: Sequence[Prompt]) -> Sequences:
        network, length = self._model.network, self._opening_length(prompts[0])
        text = {name: torch.cat([prompt.text[name][:, :length] for prompt in prompts]) for name in prompts[0].text}
        pixels = {name: torch.cat([prompt.pixels[name] for prompt in prompts]) for name in prompts[0].pixels}
        inputs = self._model.on_device(text | pixels)
        output = network(**inputs, cache=DynamicCache(), use_cache=True, logits_to_keep=1)
        # Qwen-VL numbers an image's tokens by row and column, and notes how far that sets the text after it back.
        offsets = getattr(network.base_model, "rope_deltas", None)
        positions = [length] * len(prompts) if offsets is None else (length + offsets).flatten().tolist()
        return Sequences(tensors_of(output.cache), [length] * len(prompts), positions)

    def _key(self, prompt: Prompt) -> Hashable:
        image = prompt.request.image
        assert image
        return image.identity, prompt.request.parameters.max_image_edge, prompt.tokens[: self._opening_length(prompt)]

    def _opening_length(self, prompt: Prompt) -> int:
        image_token = self._model.network.config.image_token_id
        if image_token not in prompt.tokens or prompt.tokens[-1] == image_token:
            message = f"The chat template of {self._model.name} does not put the image before the answer. Mend it."
            raise CallFailed(Fault.REJECTED, message)
        return len(prompt.tokens) - prompt.tokens[::-1].index(image_token)
