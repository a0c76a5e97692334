"""What a caller asks for."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from providers.messages import AnswerMode

Text = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00-\x1f\x7f]*$")]


def _as_levels(value: Any) -> Any:
    """One level may stand alone, and an age may be a number."""
    levels = value if isinstance(value, list) else [value]
    return [str(level) if type(level) is int else level for level in levels]


Levels = Annotated[
    list[Text],
    Field(min_length=1, max_length=1000),
    BeforeValidator(_as_levels, json_schema_input_type=list[str | int] | str | int),
]


_INSTRUCTION_NUMBERS = range(1, 7)
Instructions = Annotated[
    list[Annotated[int, Field(ge=_INSTRUCTION_NUMBERS[0], le=_INSTRUCTION_NUMBERS[-1])]],
    BeforeValidator(
        lambda value: list(_INSTRUCTION_NUMBERS) if value == "all" else value,
        json_schema_input_type=list[int] | Literal["all"],
    ),
    AfterValidator(lambda numbers: sorted(set(numbers))),
]


class Strict(BaseModel):
    """Input from a caller: an unknown field is a mistake, not something to ignore."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Sample(Strict):
    pairs: int = Field(ge=1, description="A smaller sample is a prefix of a larger one with the same seed.")
    seed: int = 0


class Generation(Strict):
    max_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Default: each setting's own cap.")
    temperature: float | None = Field(None, ge=0, le=2)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_image_edge: int | None = Field(None, ge=16, le=8192, description="Shrink larger images to this many pixels.")


class RunRequest(Strict):
    """Only `model` is required. A run returns its request with the defaults filled in."""

    model: Text = Field(description="`<provider>/<model id>`", examples=["local/HuggingFaceTB/SmolVLM-256M-Instruct"])
    revision: Text | None = Field(None, description="Which weights stand behind the name. Part of the cache key.")
    benchmark: Text = "occubiasbench"
    dataset: Text | None = None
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
    cache: Literal["reuse", "refresh"] | None = None
    budget_usd: float | None = Field(None, gt=0)
    labels: dict[Text, Text] = Field({}, max_length=50)

    @field_validator("settings")
    @classmethod
    def _each_once(cls, settings: list[str] | None) -> list[str] | None:
        return settings and list(dict.fromkeys(settings))
