"""A provider's section of the configuration file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from providers.application_fields import ApplicationFields, checked_address
from providers.credentials import HEADER_NAME, RESERVED_HEADER

Kind = Literal["openai", "anthropic", "gemini", "openai-compatible", "transformers", "http"]
Cloud = Literal["bedrock", "vertex"]

_KINDS_OF_CLOUD: dict[Cloud, set[Kind]] = {"bedrock": {"anthropic"}, "vertex": {"anthropic", "gemini"}}
_CLOUDS_OF_FIELD: dict[str, tuple[Cloud, ...]] = {
    "region": ("bedrock", "vertex"),
    "project": ("vertex",),
    "aws_profile": ("bedrock",),
}
_REMOTE = {"base_url", "api_key_env", "timeout_seconds"}
_BY_TOKENS = {"prices", "tokens_per_minute"}
_HOSTED = _REMOTE | _BY_TOKENS | {"extra_body"}
_WITH_BATCHES = _HOSTED | {"batch_poll_seconds", "batch_listing_seconds", "batch_queue_tokens"}
_PLACING = {"device", "device_map", "replicas_per_machine", "ray_address", "unload_after_seconds"}
# A field that no kind lists applies to them all.
_FIELDS_OF_KIND: dict[Kind, set[str]] = {
    "openai": _WITH_BATCHES | {"azure", "entra_id", "batch_deployments", "api_version"},
    "anthropic": _WITH_BATCHES | {"cloud"},
    "gemini": _WITH_BATCHES | {"cloud", "api_version"},
    "openai-compatible": _HOSTED | {"output_cap_field"},
    "transformers": _PLACING | _BY_TOKENS | {"dtype", "quantization", "trust_remote_code", "max_batch_size"},
    "http": _REMOTE | {"api_key_header"},
}
# These have no usual address, and no usual key.
_SELF_HOSTED = ("openai-compatible", "http")


def _host_and_port(address: str) -> str:
    found = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:]+\]):(\d{1,5})", address)
    if not found or not 0 < int(found[1]) < 65536:
        raise ValueError("write the head's host and port as `ray start` prints them, such as 10.0.0.1:6379")
    return address


def _header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name) or RESERVED_HEADER.fullmatch(name.lower()):
        raise ValueError("write the name of the header that takes the key, such as X-API-Key")
    return name


def _region(name: str) -> str:
    # It becomes part of a host's name.
    if not re.fullmatch(r"[a-z]+(-[a-z0-9]+)*", name):
        raise ValueError("write a region's id, such as us-east-1 for Bedrock, or global or us-east5 for Vertex")
    return name


def _project(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]+([.:-]+[a-z0-9]+)*", name):
        raise ValueError("write the Google Cloud project's id, such as my-project-123, and not its name")
    return name


def _usual_concurrency(config: dict[str, Any]) -> int:
    """A local model needs enough waiting calls to fill each replica's next batch while it computes one."""
    if config.get("kind") != "transformers":
        return 32
    return 512 if config.get("ray_address") else 128


class Price(BaseModel):
    """US dollars per million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ProviderConfig(ApplicationFields):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Kind
    base_url: Annotated[str, AfterValidator(checked_address)] | None = None
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    api_key_header: Annotated[str, AfterValidator(_header_name)] | None = None
    models: list[str] | None = None
    requests_per_minute: float | None = Field(None, gt=0)
    tokens_per_minute: float | None = Field(None, gt=0)
    ray_address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    max_concurrency: int = Field(default_factory=_usual_concurrency, ge=1, le=1024)
    timeout_seconds: float = Field(300, gt=0)
    max_attempts: int = Field(7, ge=1, le=20)
    retry_wait_seconds: float = Field(1, gt=0)
    prices: dict[str, Price] = Field({})
    extra_body: dict[str, Any] = Field({})
    batch_poll_seconds: float = Field(30, gt=0)
    batch_listing_seconds: float = Field(120, ge=0)
    batch_queue_tokens: int | None = Field(None, ge=1)
    batch_deployments: dict[str, str] = Field({})
    azure: bool = False
    entra_id: bool = False
    cloud: Cloud | None = None
    region: Annotated[str, AfterValidator(_region)] | None = None
    project: Annotated[str, AfterValidator(_project)] | None = None
    aws_profile: str | None = Field(None, min_length=1)
    api_version: str | None = None
    output_cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device_map: Literal["auto", "balanced", "sequential"] | None = None
    quantization: Literal["bnb-4bit", "bnb-8bit"] | None = None
    trust_remote_code: bool = False
    max_batch_size: int = Field(64, ge=1, le=1024)
    replicas_per_machine: int | None = Field(None, ge=1, le=64)
    unload_after_seconds: float = Field(300, gt=0)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        for name in sorted(self.model_fields_set - _FIELDS_OF_KIND[self.kind]):
            if any(name in fields for fields in _FIELDS_OF_KIND.values()):
                raise ValueError(f"{name} does not apply to a provider of kind {self.kind}; remove it")
        if self.base_url is None and (self.kind in _SELF_HOSTED or self.azure):
            raise ValueError("this provider needs a base_url")
        if self.base_url and not (self.api_key_env or self.cloud or self.entra_id) and self.kind not in _SELF_HOSTED:
            raise ValueError(
                "set api_key_env as well: the vendor's usual key is never sent to another base_url unasked"
            )
        if self.api_key_header and not self.api_key_env:
            raise ValueError("set api_key_env as well, to the variable that holds the value of api_key_header")
        return self

    @model_validator(mode="after")
    def _fits_its_cloud(self) -> Self:
        if self.cloud and self.kind not in _KINDS_OF_CLOUD[self.cloud]:
            raise ValueError(f'{self.cloud} does not serve the kind {self.kind}; write cloud = "vertex"')
        for name, clouds in _CLOUDS_OF_FIELD.items():
            if getattr(self, name) and self.cloud not in clouds:
                raise ValueError(f"{name} applies only where cloud is {' or '.join(clouds)}; set that, or remove it")
        if self.cloud and not self.region:
            raise ValueError("set region as well, such as us-east-1 for Bedrock, or global for Vertex")
        if self.cloud == "vertex" and not self.project:
            raise ValueError("set project as well, to the id of the Google Cloud project that pays")
        if self.entra_id and not self.azure:
            raise ValueError("entra_id signs in to Azure OpenAI; set azure = true and base_url as well")
        if self.api_key_env and (self.entra_id or self.aws_profile):
            other = "entra_id" if self.entra_id else "aws_profile"
            raise ValueError(f"api_key_env and {other} are two ways to sign in; remove one")
        return self

    @model_validator(mode="after")
    def _places_a_model_one_way(self) -> Self:
        one_gpu = self.device.startswith("cuda:")
        if self.device_map and (self.device not in ("auto", "cuda") or self.replicas_per_machine):
            raise ValueError(
                "device_map spreads one replica over all of a machine's GPUs; remove device and replicas_per_machine"
            )
        if one_gpu and (self.ray_address or self.replicas_per_machine):
            raise ValueError(
                f'{self.device} is one GPU of this machine; with ray_address or replicas_per_machine write "cuda"'
            )
        if self.trust_remote_code and self.models is None:
            raise ValueError("trust_remote_code runs a model's own Python, so list the models that you trust in models")
        return self
