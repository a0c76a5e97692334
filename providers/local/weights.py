"""Which weights stand behind a local model's name."""

import hashlib
import os
import sys
from functools import lru_cache
from pathlib import Path

from providers.errors import CallFailed, Fault, Unsupported

_MODEL_FILES = {".safetensors", ".bin", ".json", ".jinja", ".model", ".txt", ".py"}
_DIGEST = "sha256:"


def forbid_hub_kernels() -> None:
    """By default, transformers and bitsandbytes fetch compiled code from the Hub. Only the first has a switch."""
    os.environ["USE_HUB_KERNELS"] = "NO"
    sys.modules.setdefault("kernels", None)  # type: ignore[arg-type]


def resolve(model: str, revision: str | None) -> str:
    """A Hub model's commit, or a digest of a model folder's files."""
    if not (Path(model).is_absolute() or model.startswith(".")):
        return _hub_commit(model, revision)
    if not Path(model, "config.json").is_file():
        raise Unsupported(
            f"{model} is not a model folder: it has no config.json. Check the path on the service's machine."
        )
    return _folder_digest(Path(model))


def revision_to_load(model: str, weights: str) -> str | None:
    """Raises CallFailed unless this machine, at this moment, would load the weights that the run was planned with."""
    folder = Path(model)
    if not weights.startswith(_DIGEST):
        if folder.exists():
            message = f"The folder {folder.resolve()} would be loaded in place of the Hub's {model}. Rename the folder."
            raise CallFailed(Fault.DENIED, message)
        return weights
    if not folder.is_dir() or _folder_digest(folder) != weights:
        message = f"{model} does not hold the weights that the run was planned with. Restore them, or post a new run."
        raise CallFailed(Fault.DENIED, message)
    return None


def _folder_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(file for file in folder.iterdir() if file.suffix in _MODEL_FILES):
        stat = file.stat()
        digest.update(file.name.encode() + _file_digest(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return _DIGEST + digest.hexdigest()


@lru_cache(maxsize=4096)
def _file_digest(file: Path, *_unchanged_since: int) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def _hub_commit(model: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
    except Exception as error:  # the Hub client raises HTTP, file and validation errors with no common base
        at = f" at revision {revision!r}" if revision else ""
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), type(error).__name__)
        raise Unsupported(
            f"Could not find the model {model!r}{at} on the Hugging Face Hub ({cause[:200]}). Name a Hub model "
            "(set HF_TOKEN if it is gated) or the absolute path of a model folder. These are already downloaded:",
            _downloaded(),
        ) from error


def _downloaded() -> list[str]:
    from huggingface_hub import constants

    folders = Path(constants.HF_HUB_CACHE).glob("models--*")
    return sorted(
        folder.name.removeprefix("models--").replace("--", "/") for folder in folders if any(folder.glob("snapshots/*"))
    )
