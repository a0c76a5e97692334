"""The service's configuration file."""

import re
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

import httpx
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from evaluation.core.errors import InvalidInput
from evaluation.core.inputs import Name
from evaluation.core.textfiles import decode
from evaluation.core.validation import validated
from providers.config import ProviderConfig

DEFAULT_PROJECT = "default"
DEFAULT_PROVIDERS = {
    "openai": ProviderConfig(kind="openai"),
    "anthropic": ProviderConfig(kind="anthropic"),
    "gemini": ProviderConfig(kind="gemini"),
    "local": ProviderConfig(kind="transformers"),
}
_TOML_HINTS = {
    r'"[^"\n]*\\': " Put a Windows path in single quotes.",
    r"[\xa0“”‘’]": " Retype the no-break spaces or curly quotes, which come from a web page or a word processor.",
}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DatasetConfig(_Section):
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


class ProjectConfig(_Section):
    providers: list[Name] = []
    datasets: list[Name] = []
    monthly_budget_usd: float | None = Field(None, ge=0, allow_inf_nan=False)


class Config(_Section):
    providers: dict[Name, ProviderConfig] = {}
    datasets: dict[Name, DatasetConfig] = {}
    projects: dict[Name, ProjectConfig] = {}
    allowed_hosts: list[str] = []
    published_prompts: Path | None = None
    signing_key: Path | None = None
    database_memory: str | None = Field(None, pattern=r"^\d+ ?(MB|GB|MiB|GiB)$")

    @field_validator("signing_key")
    @classmethod
    def _is_no_key(cls, file: Path | None) -> Path | None:
        """Later messages quote the path."""
        if "-----BEGIN" in str(file):
            raise ValueError("give the path of the key's file, not the key itself")
        return file

    @model_validator(mode="after")
    def _grants_exist(self) -> Self:
        for name, project in self.projects.items():
            strangers = (
                set(project.providers) - {*DEFAULT_PROVIDERS, *self.providers}
                | set(project.datasets) - self.datasets.keys()
            )
            if strangers:
                raise ValueError(f"the project {name} is granted {min(strangers)}, which is not configured")
            for granted in project.providers if name != DEFAULT_PROJECT else ():
                provider = (DEFAULT_PROVIDERS | self.providers)[granted]
                if provider.kind == "transformers" and provider.models is None:
                    raise ValueError(
                        f"the project {name} is granted {granted}, and could load any folder or Hub model with it; "
                        f"list those it may load in providers.{granted}.models"
                    )
        return self

    def providers_of(self, project: str) -> list[str]:
        grants = self._grants_of(project)
        return sorted(grants.providers if grants else {*DEFAULT_PROVIDERS, *self.providers})

    def datasets_of(self, project: str) -> list[str]:
        """Of those that are configured. The ones that ship are open to all."""
        grants = self._grants_of(project)
        return sorted(grants.datasets if grants else self.datasets)

    @property
    def project_names(self) -> list[str]:
        return sorted({DEFAULT_PROJECT, *self.projects})

    def cap_of(self, project: str) -> float | None:
        return self.projects[project].monthly_budget_usd if project in self.projects else None

    def _grants_of(self, project: str) -> ProjectConfig | None:
        """None for everything, which the default project has unless its section is more than a cap."""
        section = self.projects.get(project)
        if project == DEFAULT_PROJECT and (section is None or section.model_fields_set == {"monthly_budget_usd"}):
            return None
        return section or ProjectConfig()

    def check_allowed(self, url: str) -> None:
        """For an address that a caller gives. It is parsed as the client that will connect to it parses it."""
        try:
            address = httpx.URL(url)
            host = address.host
        except (httpx.InvalidURL, UnicodeError) as error:
            raise InvalidInput(f"The address is not valid: {error}.") from error
        port = address.port or {"http": 80, "https": 443}.get(address.scheme)
        names = (host, f"{host}:{port}")
        if not any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.allowed_hosts):
            raise InvalidInput(
                f"{names[1]} is not a host that this service may call. Ask the operator to add it to allowed_hosts, "
                f"or to start the service with --allow-host {names[1]}."
            )


def load_config(file: Path | None) -> Config:
    """Relative paths in the file start from the file's own folder."""
    if file is None:
        return Config()
    try:
        text = decode(file.read_bytes(), str(file))
        config = validated(Config, tomllib.loads(text), f"{file} is not a valid configuration.")
    except OSError as error:
        raise InvalidInput(f"Could not read the configuration file {file}: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "".join(advice for pattern, advice in _TOML_HINTS.items() if re.search(pattern, text))
        raise InvalidInput(f"{file} is not valid TOML: {error}.{hint}") from None

    def anchored(path: Path | None) -> Path | None:
        return path and (file.parent / Path(str(path).replace("\\", "/")).expanduser()).resolve()

    datasets = {
        name: dataset.model_copy(update={"path": anchored(dataset.path)}) for name, dataset in config.datasets.items()
    }
    paths = {"published_prompts": anchored(config.published_prompts), "signing_key": anchored(config.signing_key)}
    return config.model_copy(update={"datasets": datasets, **paths})
