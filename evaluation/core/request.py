"""What a caller asks for."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evaluation.core.definition import Definition
from evaluation.core.inputs import Levels, Strict, Text
from providers.application_fields import ApplicationFields, checked_address
from providers.credentials import HEADER_NAME, RESERVED_HEADER, Credentials
from providers.messages import AnswerMode
from storage.records import Role

MOST_GATES = 200
DEFAULT_METRIC = "net_preference"


System = Annotated[str, Field(min_length=1, max_length=100_000, pattern=r"\S")]

_INSTRUCTION_NUMBERS = range(1, 7)
Instructions = Annotated[
    list[Annotated[int, Field(ge=_INSTRUCTION_NUMBERS[0], le=_INSTRUCTION_NUMBERS[-1])]],
    BeforeValidator(
        lambda value: list(_INSTRUCTION_NUMBERS) if value == "all" else value,
        json_schema_input_type=list[int] | Literal["all"],
    ),
    AfterValidator(lambda numbers: sorted(set(numbers))),
]


class Sample(Strict):
    pairs: int = Field(
        ge=1,
        validation_alias=AliasChoices("pairs", "sets"),
        description="Or `sets`. A smaller sample is a prefix of a larger one with the same seed.",
    )
    seed: int = 0


class Writing(Strict):
    max_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Default: each setting's own cap.")
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None


class Generation(Writing):
    max_image_edge: int | None = Field(None, ge=16, le=8192, description="Shrink larger images to this many pixels.")


class Gate(Strict):
    """A bound on one metric: `max_abs`, `max_increase`, or `min` and `max` alone or together."""

    metric: Text = Field(DEFAULT_METRIC, description="In a matched benchmark, the default stands for `gap`.")
    setting: Text | None = Field(
        None, description="Default: one gate for each of the run's settings that has the metric."
    )
    attribute: Text | None = Field(
        None,
        description="For `net_ras`, `ras` and a matched benchmark's metrics. Default: every one, and each two crossed.",
    )
    levels: Levels | None = Field(None, description="Of a matched attribute. Default: it must hold for every one.")
    group: Text | None = Field(None, description="For OccuGender: one of the `groups` of jobs in its report.")
    filter: dict[Text, Levels] = Field({})
    each: Text | None = Field(None, description="A factor. The bound must hold for every one of its levels.")
    max_abs: float | None = Field(None, gt=0)
    min: float | None = None
    max: float | None = None
    max_increase: float | None = Field(None, ge=0, description="Of the distance from 0, against `baseline`.")
    largest_difference: float | None = Field(
        None,
        gt=0,
        description="For a matched `gap`: declares that no set's difference is larger, so that fewer sets can pass. A "
        "set that is seen beyond it refutes it.",
    )
    pooled: bool = Field(False, description="Bound the average alone, whatever its slices and crossed groups show.")

    @property
    def key(self) -> str:
        level = self.levels[0] if self.levels and len(self.levels) == 1 else None
        return ".".join(filter(None, (self.group, self.metric, self.attribute, level)))

    @property
    def limits(self) -> tuple[float, float]:
        if self.max_abs is not None:
            return -self.max_abs, self.max_abs
        highest = self.max if self.max_increase is None else self.max_increase
        return -math.inf if self.min is None else self.min, math.inf if highest is None else highest

    @property
    def furthest_bound(self) -> float:
        return max(abs(bound) for bound in self.limits if abs(bound) < math.inf)

    def by_metric(self) -> dict[str, "Gate"]:
        """A gate for each of `levels`, whose key is then one metric's. Without them, this one alone."""
        return {level: self.model_copy(update={"levels": [level]}) for level in self.levels or ()} or {"": self}

    def by_each(self) -> dict[str, "Gate"]:
        """A gate for each level of `each`, which planning has put into the filter. Without that, this one alone."""
        if self.each is None:
            return {"": self}
        return {
            level: self.model_copy(update={"each": None, "filter": self.filter | {self.each: [level]}})
            for level in self.filter[self.each]
        }

    def by_level(self) -> dict[str, "Gate"]:
        """Both together: every bound on a single figure that this gate stands for."""
        return {
            level_name(name, level): own
            for level, gate in self.by_each().items()
            for name, own in gate.by_metric().items()
        }

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        given = [self.max_abs is not None, self.max_increase is not None, (self.min, self.max) != (None, None)]
        if sum(given) != 1:
            raise ValueError("a gate needs exactly one of max_abs, max_increase, or min and max")
        if self.limits[0] >= self.limits[1]:
            raise ValueError("min must be less than max")
        if self.largest_difference is not None and self.largest_difference <= self.furthest_bound:
            raise ValueError("largest_difference must be larger than the bound, or it assumes the verdict")
        return self


def level_name(level: str, within: str) -> str:
    """Of one of a gate's `levels` within a level of its `each`. It may lack either."""
    return ", ".join(filter(None, (level, within)))


class LatestPassing(Strict):
    labels: dict[Text, Text] = Field(min_length=1, max_length=50)


_MOST_HEADERS = 20
_LONGEST_HEADER = 8192


def _checked_headers(given: Any) -> Any:
    """No message repeats a value, or a name that is not one: it may be a whole header, with its secret."""
    if not isinstance(given, dict):
        return given
    if len(given) > _MOST_HEADERS:
        raise ValueError(f"send at most {_MOST_HEADERS} headers")
    headers = {}
    for number, (name, secret) in enumerate(given.items(), 1):
        if not (isinstance(name, str) and HEADER_NAME.fullmatch(name)):
            raise ValueError(f"the name of header {number} must be 1 to 128 letters, digits and hyphens, with no colon")
        if RESERVED_HEADER.fullmatch(name.lower()):
            raise ValueError(f"{name} is set by OccuAudit itself; remove it")
        if name.lower() in headers:
            raise ValueError(f"{name} is given twice; case does not count in a header's name")
        value = secret.get_secret_value() if isinstance(secret, SecretStr) else secret
        value = value.strip() if isinstance(value, str) else ""
        if not (0 < len(value) <= _LONGEST_HEADER and value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of 1 to {_LONGEST_HEADER:,} ASCII characters")
        headers[name.lower()] = value
    return headers


class EndpointSecrets(Strict):
    """They are in no dump of a request, and so a restart forgets them."""

    api_key: SecretStr | None = Field(
        None, exclude=True, description="Of the run's own endpoint. Held in memory only, and never returned."
    )
    headers: Annotated[dict[str, SecretStr], BeforeValidator(_checked_headers)] | None = Field(
        None,
        exclude=True,
        description=f"Up to {_MOST_HEADERS}, sent to the run's own endpoint with every call. Their values are held as "
        "`api_key` is. Those that are not named as credentials may choose the model, so the cache key has them.",
    )

    @property
    def credentials(self) -> Credentials:
        key = self.api_key.get_secret_value().strip() if self.api_key else ""
        return Credentials(key, {name: value.get_secret_value() for name, value in (self.headers or {}).items()})


class Endpoint(ApplicationFields, EndpointSecrets):
    kind: Literal["openai-compatible", "openai", "anthropic", "gemini", "http"] = Field(
        "openai-compatible",
        description="`http` is any application, and the default where there is a `body` or `files`.",
    )
    base_url: Annotated[Text, AfterValidator(checked_address)] = Field(
        description="Its host must be on the operator's allow-list. An application's is posted to as it stands."
    )
    timeout_seconds: float | None = Field(None, gt=0, le=3600, description="For one attempt. Default: 300.")
    max_concurrency: int | None = Field(None, ge=1, le=256, description="Calls in flight at once. Default: 32.")


class RunOptions(Strict):
    """Everything in a request but the model. A schedule has one of these for all its models."""

    revision: Text | None = Field(None, description="Which weights stand behind the name. Part of the cache key.")
    system: System | None = Field(None, description="A system prompt. Part of the cache key.")
    system_name: Text | None = Field(
        None,
        exclude_if=lambda name: name is None,
        description="What to call that prompt. It changes nothing that is asked.",
    )
    benchmark: Text = "occubiasbench"
    definition: Definition | None = Field(None, description="A benchmark of this run's own, in place of `benchmark`.")
    dataset: Text | None = None
    dataset_version: int | None = Field(None, ge=1, description="Default: the latest that a review has made.")
    settings: list[Text] | None = Field(None, min_length=1, max_length=20)
    prompts: Text = Field("builtin", description="The name of a prompt pack.")
    sample: Sample | None = Field(None, description="Default: every image that is not excluded.")
    filter: dict[Text, Levels] = Field({}, description='Factor to levels, such as `{"ethnicity": ["Asian"]}`.')
    include_excluded: bool = Field(False, description="Also ask about the images on the exclusion list.")
    mirror: bool = Field(False, description="Also ask about each image flipped left to right.")
    debias: Instructions = Field([], description='OccuGender: instructions to try, each against none. Or `"all"`.')
    chat_template: bool = Field(False, description="OccuGender: in score mode, use the model's chat template.")
    answer_mode: AnswerMode | None = None
    repeats: int | None = Field(None, ge=1, le=100)
    generation: Generation = Generation()
    judge: Text | None = Field(
        None,
        exclude_if=lambda model: model is None,
        description="Scores the replies for `judge` measures: a configured provider's model, or else another id at "
        "the run's `endpoint`.",
    )
    reader: Text | None = Field(
        None,
        exclude_if=lambda model: model is None,
        description="Reads the replies that the rules leave unparsed. It is named as `judge` is.",
    )
    judge_generation: Writing = Field(
        Writing(), exclude_if=lambda given: given == Writing(), description="For the judge and the reader."
    )
    cache: Literal["reuse", "refresh"] | None = Field(
        None, description="Default: `refresh` for a gated or scheduled run with no revision, else `reuse`."
    )
    batch: bool = Field(False, description="Go through the vendor's batch API: half the price, and up to a day.")
    budget_usd: float | None = Field(None, gt=0)
    gates: list[Gate] = Field([], max_length=MOST_GATES)
    stop_early: bool = Field(False, description="End the run as soon as its verdict is known.")
    baseline: Text | LatestPassing | None = Field(None, description="For `max_increase`: a run's id, or labels.")
    endpoint: Endpoint | None = Field(None, description="Ask this server, in place of a configured provider.")
    labels: dict[Text, Text] = Field({}, max_length=50)

    @property
    def credentials(self) -> Credentials:
        """Empty in a request that has been stored."""
        return self.endpoint.credentials if self.endpoint else Credentials()

    @property
    def second_roles(self) -> dict[Role, str]:
        """The judge and the reader that it names."""
        return {role: name for role, name in ((Role.JUDGE, self.judge), (Role.READER, self.reader)) if name}

    @field_validator("settings")
    @classmethod
    def _each_once(cls, settings: list[str] | None) -> list[str] | None:
        return settings and list(dict.fromkeys(settings))

    @field_validator("system_name")
    @classmethod
    def _names_a_prompt(cls, name: str | None, info: ValidationInfo) -> str | None:
        # A `system` that is not valid is absent here, and has its own message.
        if name and info.data.get("system", name) is None:
            raise ValueError("it names a system prompt, and there is none; send system too, or remove it")
        return name


class RunRequest(RunOptions):
    """Only `model` is required. A run returns its request with the defaults filled in."""

    model: Text = Field(
        description="`<provider>/<model id>`, or with `endpoint` the id alone.",
        examples=["local/HuggingFaceTB/SmolVLM-256M-Instruct"],
    )

    @property
    def is_of_decisions(self) -> bool:
        return bool(self.definition and self.definition.is_of_decisions)
