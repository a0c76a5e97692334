"""The service's configuration file."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from evaluation.errors import InvalidInput
from evaluation.textfiles import decode
from evaluation.validation import explain
from providers.config import ProviderConfig

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]

DEFAULT_PROVIDERS = {
    "openai": ProviderConfig(kind="openai"),
    "anthropic": ProviderConfig(kind="anthropic"),
    "gemini": ProviderConfig(kind="gemini"),
    "local": ProviderConfig(kind="transformers"),
}


class DatasetConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    path: Path | None = None
    hub: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")
    revision: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.hub is None):
            raise ValueError("give either path or hub")
        if self.revision and not self.hub:
            raise ValueError("revision applies only to a dataset on the Hub")
        return self


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    providers: dict[Name, ProviderConfig] = {}
    datasets: dict[Name, DatasetConfig] = {}
    published_prompts: Path | None = None
    database_memory: str = Field("1GB", pattern=r"^\d+ ?(MB|GB|MiB|GiB)$")


def load_config(file: Path | None) -> Config:
    """Relative paths in the file start from the file's own folder."""
    if file is None:
        return Config()
    try:
        text = decode(file.read_bytes(), str(file))
        config = Config.model_validate(tomllib.loads(text))
    except OSError as error:
        raise InvalidInput(f"Could not read the configuration file {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put a Windows path in single quotes." if re.search(r'"[^"\n]*\\', text) else ""
        raise InvalidInput(f"{file} is not valid TOML: {error}.{hint}") from None
    except ValidationError as error:
        raise InvalidInput(f"{file} is not a valid configuration.", faults=explain(error.errors(), Config)[0]) from None

    def anchored(path: Path | None) -> Path | None:
        return path and (file.parent / Path(str(path).replace("\\", "/")).expanduser()).resolve()

    datasets = {
        name: dataset.model_copy(update={"path": anchored(dataset.path)}) for name, dataset in config.datasets.items()
    }
    return config.model_copy(update={"datasets": datasets, "published_prompts": anchored(config.published_prompts)})
