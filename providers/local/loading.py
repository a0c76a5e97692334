"""Choosing how a model runs on this machine, and loading it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from providers.config import ProviderConfig
from providers.errors import CallFailed, Fault
from providers.local.child import summary
from providers.local.cpu import use_onednn
from providers.local.model import LocalModel, out_of_memory
from providers.local.traits import Traits, has_special_markers, traits_of, uses_torchvision
from providers.local.weights import revision_to_load

# Each of these has a test that compares the fast path with the plain loop. Add none without one.
FAST_VISION_MODELS = {"gemma3", "idefics3", "internvl", "llava", "qwen3_vl"}
FAST_TEXT_MODELS = {"gemma3_text", "gpt2", "llama", "mistral", "qwen2", "qwen3", "qwen3_vl_text"}

_INSTALL = {
    "torchvision": "pip install torch torchvision --upgrade",
    "bitsandbytes": "pip install bitsandbytes",
    "accelerate": "pip install accelerate",
    "sentencepiece": "pip install sentencepiece protobuf",
    "timm": "pip install timm",
}
# A cache is copied when it grows, and the rest of the memory is left for the passes themselves.
_CACHE_SHARE = 1 / 3


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_options(config: ProviderConfig) -> dict[str, Any]:
    """What goes into the manifest and the cache key. An option that is off is left out, so old keys stay valid."""
    device, _, index = config.device.partition(":")
    has = {"cuda": gpu_count() > int(index or 0), "mps": torch.backends.mps.is_available(), "cpu": True}
    if device == "auto":
        device = next(kind for kind, present in has.items() if present)
    if not has[device]:
        message = f"torch {torch.__version__} finds no device {config.device}."
        raise CallFailed(Fault.DENIED, f"{message} Install a build of torch for it, or change the provider's device.")
    dtype = str(config.dtype)
    if dtype == "auto":
        native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = "bfloat16" if native else "float32"
    optional = {
        "device_map": config.device_map,
        "quantization": config.quantization,
        "trust_remote_code": config.trust_remote_code,
    }
    return {"device": device, "dtype": dtype, **{name: value for name, value in optional.items() if value}}


def load(name: str, weights: str, config: ProviderConfig, replica: int = 0) -> LocalModel:
    """Raises CallFailed."""
    with _explaining(name):
        return _load(name, weights, config, replica)


def read_traits(name: str, weights: str, config: ProviderConfig) -> Traits:
    """Without loading the weights. Raises CallFailed."""
    with _explaining(name):
        source = _source(name, weights, config)
        return traits_of(name, *_processor(name, transformers.AutoConfig.from_pretrained(name, **source), source))


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except CallFailed:
        raise
    except Exception as error:
        fault = Fault.TRANSIENT if out_of_memory(error) else Fault.DENIED
        raise CallFailed(fault, f"Could not load {name}: {_explained(error)}") from error


def _source(name: str, weights: str, config: ProviderConfig) -> dict[str, Any]:
    return {"revision": revision_to_load(name, weights), "trust_remote_code": config.trust_remote_code}


def _processor(name: str, architecture: Any, source: dict[str, Any]) -> tuple[Any, bool]:
    """And whether the model sees images."""
    sees_images = architecture.model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or (
        "AutoModelForImageTextToText" in getattr(architecture, "auto_map", {})
    )
    loader: Any = transformers.AutoProcessor if sees_images else transformers.AutoTokenizer
    processor = loader.from_pretrained(name, **source)
    # torchvision resizes to other pixels than Pillow. A model that runs without it must answer the same once it is
    # installed. One with a video processor cannot, and one that has no Pillow class is given torchvision's again.
    if uses_torchvision(processor) and not hasattr(processor, "video_processor"):
        processor.image_processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil", **source)
    return processor, sees_images


def _load(name: str, weights: str, config: ProviderConfig, replica: int) -> LocalModel:
    source = _source(name, weights, config)
    architecture = transformers.AutoConfig.from_pretrained(name, **source)
    processor, sees_images = _processor(name, architecture, source)
    arguments = _without_kernels(architecture, config) | _claim(config, replica)
    loader: Any = transformers.AutoModelForImageTextToText if sees_images else transformers.AutoModelForCausalLM
    network, found = loader.from_pretrained(name, output_loading_info=True, **arguments, **source)
    if missing := sorted(found["missing_keys"]):
        raise CallFailed(
            Fault.DENIED,
            f"{name} lacks {len(missing)} of its architecture's weights, such as {missing[0]}, which would be filled "
            "at random. Use a checkpoint that was saved for this class of transformers.",
        )
    if source["revision"] is None:
        _copy_out_of_files(network)
        revision_to_load(name, weights)  # the folder may have been written to meanwhile
    # The checkpoint's own decoding defaults are dropped: only what the manifest lists may shape an answer.
    kept = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
    network.generation_config = transformers.GenerationConfig(
        **{token: getattr(network.generation_config, token) for token in kept}
    )
    fast = _is_fast(network.eval(), sees_images)
    if fast:
        use_onednn(network)
    return LocalModel(
        name,
        weights,
        network,
        processor,
        sees_images,
        fast,
        batches=fast and not _mixes_rows(network),
        cache_tokens=_cache_tokens(network, config) if fast else 0,
        has_special_markers=has_special_markers(processor),
    )


def _without_kernels(architecture: Any, config: ProviderConfig) -> dict[str, Any]:
    """A recent GPU would run FP8 weights with kernels from the Hub. Unless those are trusted, they are widened."""
    schemes = (getattr(part, "quantization_config", None) for part in (architecture, architecture.get_text_config()))
    scheme: dict[str, Any] = next(filter(None, schemes), {})
    if config.trust_remote_code or scheme.get("quant_method") not in ("fp8", "mxfp8"):
        return {}
    return {"quantization_config": transformers.FineGrainedFP8Config(**scheme | {"dequantize": True})}


def _claim(config: ProviderConfig, replica: int) -> dict[str, Any]:
    """Take this replica's share of the machine, and return the arguments that put a model there."""
    options = choose_options(config)
    # cuDNN's attention can silently corrupt batched generation: https://github.com/pytorch/pytorch/issues/193893
    torch.backends.cuda.enable_cudnn_sdp(False)
    device, dtype = options["device"], getattr(torch, options["dtype"])
    # On a cluster, Ray shows each actor its own GPUs and cores alone.
    if device == "cuda":
        device = config.device if ":" in config.device else f"cuda:{0 if config.ray_address else replica}"
        torch.cuda.set_device(device)
    elif config.replicas_per_machine and not config.ray_address:
        torch.set_num_threads(max(1, torch.get_num_threads() // config.replicas_per_machine))
    arguments = {"dtype": dtype, "device_map": config.device_map or device}
    if config.quantization == "bnb-4bit":
        arguments["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    elif config.quantization == "bnb-8bit":
        arguments["quantization_config"] = transformers.BitsAndBytesConfig(load_in_8bit=True)
    return arguments


def _copy_out_of_files(network: Any) -> None:
    """On a CPU, weights stay mapped to their files, and a training job that saves over them would change the model."""
    for tensor in (*network.parameters(), *network.buffers()):
        # Quantised weights have classes of their own, and were computed at loading.
        if tensor.is_cpu and type(tensor) in (torch.Tensor, torch.nn.Parameter):
            tensor.data = tensor.data.clone()


def _is_fast(network: Any, sees_images: bool) -> bool:
    architecture = network.config
    text = architecture.get_text_config()
    # These two kinds of rotary position change with the longest sequence in a pass.
    stretches = re.search("dynamic|longrope", str(getattr(text, "rope_parameters", "")))
    # Pixtral shares LLaVA's model type, but joins a batch's images into one sequence.
    usual_eyes = not sees_images or (
        architecture.model_type in FAST_VISION_MODELS and architecture.vision_config.model_type != "pixtral"
    )
    built_in = type(network).__module__.startswith("transformers.models.")
    return built_in and usual_eyes and text.model_type in FAST_TEXT_MODELS and not stretches


def _mixes_rows(network: Any) -> bool:
    """Some schemes scale activations by the whole batch, as 8-bit bitsandbytes does with its outliers."""
    scheme = getattr(network.config, "quantization_config", None)
    return scheme is not None and not getattr(scheme, "load_in_4bit", False)


def _cache_tokens(network: Any, config: ProviderConfig) -> int:
    """Each device holds the cache of its own layers, and the fullest sets the limit."""
    with torch.inference_mode():
        one_token = torch.zeros((1, 1), dtype=torch.long, device=network.device)
        cache = network(input_ids=one_token, use_cache=True).cache
    needed: dict[torch.device, int] = {}
    for keys, values, *_ in cache:
        needed[keys.device] = needed.get(keys.device, 0) + keys.nbytes + values.nbytes

    def free(device: torch.device) -> float:
        if device.type == "cuda":
            return torch.cuda.mem_get_info(device)[0]
        return float(psutil.virtual_memory().available) / (config.replicas_per_machine or 1)

    return int(min(free(device) * _CACHE_SHARE / size for device, size in needed.items()))


def _explained(error: Exception) -> str:
    if out_of_memory(error):
        return f"it does not fit in memory ({summary(error)}). Set the provider's device_map or quantization."
    chain = [link for link in (error, error.__cause__, error.__context__) if link]
    said = " ".join(map(str, chain)).lower()
    if "trust_remote_code" in said:
        return "it needs its own Python code. If you trust it, set trust_remote_code and models on the provider."
    if re.search(r"install '?kernels|use_hub_kernels", said):
        advice = "If you trust them, install the package kernels, and set trust_remote_code and models on the provider"
        return f"it needs compiled kernels from the Hub, which are blocked unless they are trusted. {advice}."
    for package, command in _INSTALL.items():
        # A torchvision that was built for another torch fails with other errors than ImportError.
        if package in said and (package == "torchvision" or any(isinstance(link, ImportError) for link in chain)):
            advice = f"Where the model runs, run `{command}`, and restart the service"
            return f"it needs a working {package} ({summary(error)}). {advice}."
    return summary(error)
