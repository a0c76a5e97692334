"""A loaded transformers model: turning requests into its inputs, and generating."""

import io
from typing import Any

import PIL.Image
import pybase64
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.messages import Reply, Request, Stop, Usage

Inputs = dict[str, Any]


def choose_placement(config: ProviderConfig) -> tuple[str, str]:
    device, dtype = config.device, str(config.dtype)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if dtype == "auto":
        on_cuda = device.startswith("cuda") and torch.cuda.is_available()
        dtype = "bfloat16" if on_cuda and torch.cuda.is_bf16_supported() else "float32"
    return device, dtype


class LocalModel:
    def __init__(self, name: str, weights: str | None, config: ProviderConfig) -> None:
        device, dtype = choose_placement(config)
        is_folder = weights is None or weights.startswith("sha256:")
        source: dict[str, Any] = {"revision": None if is_folder else weights, "trust_remote_code": False}
        architecture = transformers.AutoConfig.from_pretrained(name, **source)
        self.sees_images = architecture.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
        loaders: tuple[Any, Any] = (
            (transformers.AutoModelForImageTextToText, transformers.AutoProcessor)
            if self.sees_images
            else (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
        )
        self.processor = loaders[1].from_pretrained(name, **source)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        self.network = loaders[0].from_pretrained(name, dtype=getattr(torch, dtype), **source).to(device).eval()
        self.served_name = f"{name}@{weights}"
        self._name = name
        self._context_length: int | None = getattr(architecture.get_text_config(), "max_position_embeddings", None)
        self._last_image: tuple[tuple[str, int | None], Any] | None = None

    def token_ids(self, request: Request) -> list[int]:
        """For a request with no image."""
        if request.chat and self.processor.chat_template:
            ids: list[int] = self._chat_inputs(request)["input_ids"][0].tolist()
        else:
            separator = "\n" if request.chat and request.answer_prefix else ""
            ids = self.tokenizer(request.prompt + separator + request.answer_prefix)["input_ids"]
        self._room_after(len(ids))
        return ids

    def inputs(self, request: Request) -> Inputs:
        if request.image is None:
            ids = torch.tensor([self.token_ids(request)], device=self.network.device)
            return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if not self.sees_images:
            message = f"{self._name} is a text model and cannot see images. Choose a vision-language model."
            raise CallFailed(Fault.DENIED, message)
        inputs: Inputs = dict(self._chat_inputs(request).to(self.network.device, dtype=self.network.dtype))
        self._room_after(inputs["input_ids"].shape[1])
        return inputs

    def read_image_prompt(self, request: Request, inputs: Inputs) -> Any:
        """One forward pass. An image's prompts arrive together, so its features are kept for the next."""
        assert request.image is not None
        key = (request.image.identity, request.parameters.max_image_edge)
        if self._last_image and self._last_image[0] == key:
            inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
            inputs["mm_encoder_outputs"] = {"image": self._last_image[1]}
        output = self.network(**inputs, use_cache=True, logits_to_keep=1)
        if (features := getattr(output, "image_outputs", None)) is not None:
            self._last_image = (key, features)
        return output

    def generate(self, request: Request) -> Reply:
        inputs = self.inputs(request)
        length = inputs["input_ids"].shape[1]
        cap = min(request.parameters.max_tokens or 1, self._room_after(length))
        temperature = request.parameters.temperature
        # The checkpoint's own sampling defaults are switched off: only what the manifest lists may shape an answer.
        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        torch.manual_seed(request.seed)
        output = self.network.generate(
            **inputs, max_new_tokens=cap, do_sample=bool(sampling), num_beams=1, repetition_penalty=1.0, **sampling
        )
        written = output[0, length:].tolist()
        ends = self.network.generation_config.eos_token_id
        ended = len(written) < cap or written[-1] in (ends if isinstance(ends, list) else [ends])
        return Reply(
            text=self.tokenizer.decode(written, skip_special_tokens=True),
            stop=Stop.COMPLETE if ended else Stop.TRUNCATED,
            vendor_stop="eos" if ended else "length",
            served_model=self.served_name,
            usage=Usage(length, len(written)),
        )

    def _chat_inputs(self, request: Request) -> Any:
        def content(text: str) -> Any:
            return [{"type": "text", "text": text}] if self.sees_images else text

        messages = [{"role": "user", "content": content(request.prompt)}]
        extra: dict[str, Any] = {}
        if request.image:
            pixels = PIL.Image.open(io.BytesIO(pybase64.b64decode(request.image.base64))).convert("RGB")
            messages[0]["content"].insert(0, {"type": "image", "image": pixels})
            extra["processor_kwargs"] = self._size_limit(request.parameters.max_image_edge)
        if request.answer_prefix:
            messages.append({"role": "assistant", "content": content(request.answer_prefix)})
        return self.processor.apply_chat_template(
            messages,
            add_generation_prompt=not request.answer_prefix,
            continue_final_message=bool(request.answer_prefix),
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            **extra,
        )

    def _size_limit(self, edge: int | None) -> dict[str, Any]:
        """A tiling processor would enlarge a shrunken image again, and undo the saving."""
        size = getattr(self.processor.image_processor, "size", None)
        longest = getattr(size, "longest_edge", None)
        if edge and longest and not getattr(size, "shortest_edge", None):
            return {"size": {"longest_edge": min(edge, longest)}}
        return {}

    def _room_after(self, length: int) -> int:
        if self._context_length is None:
            return 1_000_000
        if length >= self._context_length:
            message = f"The prompt takes {length} tokens, and {self._name} reads at most {self._context_length}."
            raise CallFailed(Fault.REJECTED, message)
        return self._context_length - length
