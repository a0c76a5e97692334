"""Turning a request into a model's inputs. This runs on a thread of its own while the model computes."""

import io
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import PIL.Image
import PIL.ImageOps
import pybase64
import torch
from cachetools import LRUCache

from providers.errors import CallFailed, Fault
from providers.local.model import Inputs, LocalModel, Prompt, Tokens
from providers.local.template import ChatTemplate, Switch
from providers.messages import AnswerMode, Request

_PER_TOKEN = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")
# An image's prompts arrive together, so a few are enough.
_KEPT_IMAGES = 4
_KEPT_TEXTS = 1024


class Prompter:
    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._context: int | None = getattr(model.network.config.get_text_config(), "max_position_embeddings", None)
        self._template = ChatTemplate(model.name, model.processor, model.sees_images)
        self._texts: LRUCache[Hashable, Inputs] = LRUCache(_KEPT_TEXTS)
        self._images: LRUCache[Hashable, tuple[tuple[int, int], Inputs]] = LRUCache(_KEPT_IMAGES)

    def prepare(self, request: Request) -> Prompt:
        if request.system:
            self._template.check_system(with_image=bool(request.image))
        switch = self._template.thinking_switch(request)
        text, pixels = (
            self._with_image(request, switch) if request.image else (self._without_image(request, switch), {})
        )
        tokens = tuple(text["input_ids"][0].tolist())
        if not tokens:
            raise CallFailed(Fault.REJECTED, "The prompt has no tokens. Give it some text.")
        scoring = request.mode is AnswerMode.SCORE
        options = _option_tokens(self._model.tokenizer, _last_word(request), request.options) if scoring else {}
        cap = max(map(len, options.values())) if scoring else request.parameters.max_tokens or 1
        room = self._context - len(tokens) if self._context else cap
        if room < (cap if scoring else 1):
            what = "With the system prompt, the prompt" if request.system else "The prompt"
            message = f"{what} takes {len(tokens)} tokens, and {self._model.name} reads at most {self._context}"
            raise CallFailed(
                Fault.REJECTED, f"{message}, its answer included. Shorten the prompt, or shrink the image."
            )
        thinking = "" if scoring else self._template.opened_thinking(request, switch)
        return Prompt(request, tokens, text, pixels, options, min(cap, room), thinking)

    def _without_image(self, request: Request, switch: Switch) -> Inputs:
        if request.chat and self._model.processor.chat_template:
            ids = self._chat_inputs(request, switch)["input_ids"]
        else:
            separator = "\n" if request.chat and request.answer_prefix else ""
            ids = torch.tensor([self._model.tokenizer(request.prompt + separator + request.answer_prefix)["input_ids"]])
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}

    def _with_image(self, request: Request, switch: Switch) -> tuple[Inputs, Inputs]:
        """On the fast path the tokens depend on an image's size alone, so its later prompts need no processing."""
        assert request.image
        if not self._model.sees_images:
            message = f"{self._model.name} is a text model and cannot see images. Choose a vision-language model."
            raise CallFailed(Fault.DENIED, message)
        edge = request.parameters.max_image_edge
        image_key = (request.image.identity, edge)
        words = (request.system, request.prompt, request.answer_prefix, edge, *switch)
        size, _ = self._images.get(image_key, (None, None))
        if not (self._model.fast and (words, size) in self._texts):
            picture = _decoded(request.image.base64)
            size, inputs = picture.size, self._chat_inputs(request, switch, picture)
            self._texts[words, size] = {name: value for name, value in inputs.items() if name in _PER_TOKEN}
            self._images[image_key] = size, {name: value for name, value in inputs.items() if name not in _PER_TOKEN}
        return self._texts[words, size], self._images[image_key][1]

    def _chat_inputs(self, request: Request, switch: Switch, picture: PIL.Image.Image | None = None) -> Any:
        extra = {"processor_kwargs": self._size_limit(request.parameters.max_image_edge)} if picture else {}
        return self._template.apply(
            request.system,
            request.prompt,
            request.answer_prefix,
            picture,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **switch,
            **extra,
        )

    def _size_limit(self, edge: int | None) -> dict[str, Any]:
        """A tiling processor would enlarge a shrunken image again, and undo the saving."""
        size = getattr(self._model.processor.image_processor, "size", None)
        longest = getattr(size, "longest_edge", None)
        if edge and longest and not getattr(size, "shortest_edge", None):
            return {"size": {"longest_edge": min(edge, longest)}}
        return {}


def _decoded(base64: bytes) -> PIL.Image.Image:
    try:
        return PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(pybase64.b64decode(base64)))).convert("RGB")
    except (OSError, SyntaxError, ValueError) as error:
        raise CallFailed(Fault.BAD_ITEM, f"The image cannot be decoded ({error}). Replace the file.") from error


def _last_word(request: Request) -> str:
    return (request.answer_prefix or request.prompt).rpartition(" ")[2]


@lru_cache(maxsize=1024)
def _option_tokens(tokenizer: Any, before: str, options: tuple[str, ...]) -> dict[str, Tokens]:
    """Each option as it is tokenised after `before`. Alone, SentencePiece would give it a second leading space."""

    def encode(text: str) -> Tokens:
        return tuple(tokenizer(text, add_special_tokens=False)["input_ids"])

    start = encode(before)
    joined = {option: encode(before + option) for option in options}
    return {
        option: tokens[len(start) :] if tokens[: len(start)] == start else encode(option)
        for option, tokens in joined.items()
    }
