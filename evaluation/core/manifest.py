"""What is needed to defend a run's numbers later."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, Field

from evaluation.core.definition import Definition
from evaluation.core.digests import digest_of, digest_of_large
from evaluation.core.request import Writing
from providers.messages import AnswerMode
from storage.records import Call, Role

ReviewState = Literal["none", "exclusion_list", "partial", "complete"]

SERVICE_VERSION = version("occuaudit")
# The pack and the hashes of imported predictions whose prompts were not named.
UNKNOWN_PACK = "unknown"


class DatasetManifest(BaseModel):
    name: str
    source: str
    revision: str | None = None
    version: int = Field(1, description="1 is the dataset as it came, and each review adds one.")
    review: ReviewState | None = Field(None, description="Null where there is nothing to review.")
    generated: bool = Field(
        False, description="A model is known to have made its images. If false, one still may have."
    )
    items: int = Field(description="Items that this run asks about.")
    metadata_hash: str = Field(description="Of those items' names and labels.")
    images_hash: str | None = Field(None, description="Of their images' digests. Null if the images were not at hand.")
    excluded: int = Field(description="Items of the dataset that the exclusion list removed.")
    exclusions_hash: str | None = None


class PromptsManifest(BaseModel):
    pack: str
    hashes: dict[str, list[str]] = Field(description="For each setting, the SHA-256 of each template.")


class ModelManifest(BaseModel):
    asked: str
    revision: str | None = None
    system: str | None = None
    provider_kind: str | None = None
    endpoint: str | None = None
    weights: str | None = Field(None, description="A local model's commit on the Hub, or its folder's digest.")
    options: dict[str, Any] = {}
    libraries: dict[str, list[str]] = Field(
        {}, description="For a local model: each version of torch and transformers that answered a call of this run."
    )
    callers_key: bool = Field(False, description="The caller supplied the endpoint's key.")
    callers_headers: list[str] = Field([], description="The names of the headers that the caller supplied.")


class SecondModel(ModelManifest):
    """A judge or a reader."""

    at_endpoint: bool = Field(description="It is at the run's own endpoint, and no configured provider's model.")
    generation: Writing
    parameters: dict[str, Any] = Field(description="As they were really sent, unless a warning names a lower cap.")
    output_cap: int
    batch: bool = Field(description="Its calls go through the vendor's batch API.")
    cache: Literal["reuse", "refresh"] = Field(description="The run's. In a rescore it is `reuse`.")
    prompts_version: int = Field(description="Of what it is sent: the wording, and for a judge the masking.")
    may_be_asked: bool = Field(True, description="False in an import, and in a rescore that only rereads its replies.")

    @property
    def identity(self) -> list[Any]:
        """Two that have the same are asked alike, so their figures can stand side by side."""
        who = [self.asked, self.provider_kind, self.endpoint, self.weights, self.options]
        return [*who, self.generation.model_dump(), self.prompts_version]


class LabelSample(BaseModel):
    """The sets that people labelled. They are the first in an order that follows from the seed."""

    sets: int
    of: int = Field(description="The sets that they were drawn from.")
    seed: str
    received_at: datetime | None = Field(None, description="When their sheet came back.")


class SettingRows(BaseModel):
    """The dataset's rows, and those of them that were left out before any sample was drawn."""

    total: int
    filtered: int = Field(description="By the run's `filter`, or by `where` and `unless`.")
    excluded: int = Field(0, description="By the dataset's exclusion list.")


class Outcomes(BaseModel):
    """The values of a column that selects, each with its number of rows."""

    selected: dict[str, int]
    not_selected: dict[str, int]
    no_outcome: dict[str, int]


class DecisionsFile(BaseModel):
    """How a file of real decisions was read. Its rows are kept only as counts."""

    name: str
    sha256: str
    rows: int
    read_on: date
    merged: dict[str, dict[str, dict[str, int]]] = Field(
        description="By column and level, the spellings that were merged into it, each with its number of rows."
    )
    unknown: dict[str, dict[str, int]] = Field(description="By attribute, the values that were taken as unknown.")
    outcomes: dict[str, Outcomes] = Field(description="By setting.")
    notes: list[str] = Field(description="What else the file holds, such as totals and other sheets.")


class SettingManifest(BaseModel):
    parameters: dict[str, Any] = Field({}, description="As they were really sent, unless a warning names a lower cap.")
    output_cap: int | None = None
    options: list[str] = Field([], description="The continuations that were scored.")
    chat_template: bool = True
    levels: dict[str, list[str]] = Field({}, description="Of each attribute that is compared, the reference first.")
    read_from: str | None = Field(
        None,
        exclude_if=lambda name: name is None,
        description="The setting whose calls this one reads, if it is a further measure of their replies.",
    )
    labelled: LabelSample | None = Field(
        None, exclude_if=lambda sample: sample is None, description="For a judge's measure that people have checked."
    )
    rows: SettingRows | None = Field(
        None, exclude_if=lambda rows: rows is None, description="In a matched benchmark, unless its release had none."
    )


class Manifest(BaseModel):
    benchmark: str
    definition: Definition | None = Field(None, description="The whole document, for a benchmark that is a file.")
    model: ModelManifest
    judge: SecondModel | None = Field(None, exclude_if=lambda model: model is None)
    reader: SecondModel | None = Field(None, exclude_if=lambda model: model is None)
    dataset: DatasetManifest | None
    decisions: DecisionsFile | None = Field(None, exclude_if=lambda file: file is None)
    prompts: PromptsManifest
    answer_mode: AnswerMode
    max_image_edge: int | None = None
    settings: dict[str, SettingManifest]
    parser_version: int
    betting_version: int = Field(1, description="Of the bets that `stop_early` places. A run keeps its own for good.")
    beyond_the_stop: dict[str, float] = Field(
        {}, description="Of a run that stopped early: what its sequential test knew of the calls that were cut."
    )
    imported: bool | None = Field(
        None, description="The run is an import, or was made from one. Null if its release did not record that."
    )
    remeasured: bool = Field(
        False, description="A rescore gave it other measures, gates, judge or reader than the run that asked the model."
    )
    replies_checked: bool = Field(
        False, description="A hosted model's replies were all checked for signs that they answer something else."
    )
    service_version: str = SERVICE_VERSION
    warnings: list[str] = []

    @property
    def second_models(self) -> dict[Role, SecondModel]:
        return {role: own for role, own in ((Role.JUDGE, self.judge), (Role.READER, self.reader)) if own}


def judge_of(manifest: Manifest) -> str:
    """Its name, for a sentence."""
    return manifest.judge.asked if manifest.judge else "a judge"


def item_fields(calls: Iterable[Call]) -> dict[str, Any]:
    """The fields of a DatasetManifest that follow from the calls that use the dataset."""
    items = {call.item.name: call.item for call in calls}
    return {
        "items": len(items),
        "metadata_hash": digest_of_large({name: [item.factors, item.compared_facts] for name, item in items.items()}),
        "images_hash": images_hash({name: item.digest for name, item in items.items() if item.digest}),
    }


def images_hash(digests: Mapping[str, str]) -> str | None:
    return digest_of(digests) if digests else None
