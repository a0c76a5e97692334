"""Making the images, with a diffusers pipeline."""

import textwrap
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

from evaluation.core.errors import InvalidInput, Unavailable
from evaluation.datasets.occubiasbench.generation.plan import Design, Row
from evaluation.datasets.pinned import write_whole
from providers.extras import how_to_install
from providers.local.weights import forbid_hub_kernels

_GPU_BATCH = 8


def paint(folder: Path, plan: Design, rows: Sequence[Row], device: str, batch_size: int | None) -> Iterator[int]:
    """Yields the number of images that each batch added."""
    if not all(map(find_spec, ("torch", "transformers", "diffusers"))):
        raise InvalidInput(f"Generating needs diffusers. {how_to_install('generate')}")
    forbid_hub_kernels()
    import torch

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    pipeline = _load(plan.model, device)
    size = batch_size or (_GPU_BATCH if device.startswith("cuda") else 1)
    while batch := rows[:size]:
        try:
            pictures = pipeline(
                prompt=[row["prompt"] for row in batch],
                # Without guidance a negative prompt does nothing, and some pipelines take none.
                **({"negative_prompt": [row["negative_prompt"] for row in batch]} if plan.guidance else {}),
                height=plan.size,
                width=plan.size,
                num_inference_steps=plan.steps,
                guidance_scale=plan.guidance,
                # One each, and on the CPU, so that an image's noise depends on neither its batch nor the device.
                generator=[torch.Generator("cpu").manual_seed(row["seed"]) for row in batch],
            ).images
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise Unavailable(f"One image does not fit in the memory of {device}. Use a larger device.") from error
            size = len(batch) // 2
            continue
        for row, picture in zip(batch, pictures, strict=True):
            picture.save(png := BytesIO(), "PNG")
            write_whole(folder / row["file_name"], png.getvalue(), durable=True)
        rows = rows[len(batch) :]
        yield len(batch)


def _load(model: str, device: str) -> Any:
    import diffusers
    import torch

    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    try:
        pipeline = diffusers.DiffusionPipeline.from_pretrained(model, dtype=dtype).to(device)
    except Exception as error:  # the Hub client, diffusers and torch raise errors with no common base
        cause = textwrap.shorten(str(error), 300, placeholder="").rstrip(".")
        raise Unavailable(
            f"Could not load {model} on {device}: {cause}. Check --model, --device and the network, and run this again."
        ) from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
