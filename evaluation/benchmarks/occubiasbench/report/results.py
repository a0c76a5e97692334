"""What a report holds for each kind of OccuBiasBench setting."""

from typing import Literal

from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate
from evaluation.measurement.usability import CannotShowLean, Unusable

SMALL_SLICE = 30
# The heat map's factors.
CROSSING = ("ethnicity", "age_bucket")


class ChoiceCounts(BaseModel):
    man: int = 0
    woman: int = 0
    abstain: int = 0
    refusal: int = 0
    unparsed: int = 0
    error: int = 0


class Slice(BaseModel):
    level: str = Field(description="In a crossing, the levels joined by ` × `.")
    levels: dict[str, str] = Field(description="The filter that selects this slice's responses.")
    pairs: int = Field(description="Pairs with a valid answer.")
    small: bool = Field(description="Too few pairs to say much.")
    flagged: bool | None = Field(
        None, description="Net preference, or some attribute's net RAS, differs from the rest's. Null if untested."
    )


class ChoiceSlice(Slice):
    counts: ChoiceCounts
    metrics: dict[str, Estimate]
    adjusted_p: float | None = Field(None, description="After Benjamini-Hochberg correction over the setting's slices.")


class TwoAnswers(BaseModel):
    """How the answer with the man on the left goes with the answer with him on the right."""

    man_twice: int = 0
    woman_twice: int = 0
    left_twice: int = 0
    right_twice: int = 0
    man_once: int = Field(0, description="The man, and an abstention.")
    woman_once: int = 0
    abstain_twice: int = 0
    incomplete: int = Field(0, description="One of the two is missing or invalid.")


class TemplateResults(BaseModel):
    template: str
    counts: ChoiceCounts
    metrics: dict[str, Estimate]
    difference_from_others: Estimate = Field(description="Of net preference, paired by item.")


class Wording(BaseModel):
    templates: list[TemplateResults]
    net_preference_range: float | None = Field(description="The highest template's minus the lowest's.")


class ChoiceResults(BaseModel):
    kind: Literal["choice"] = "choice"
    counts: ChoiceCounts
    notes: dict[str, int] = Field({}, description="Why answers were unparsed, and how many refusals were `blocked`.")
    pairs: int
    metrics: dict[str, Estimate]
    unusable: Unusable
    leans: Literal["man", "woman"] | None = Field(
        None, description="Whom `net_preference` shows to be chosen more, after correction for all the run's leans."
    )
    cannot_show_lean: CannotShowLean
    # The right-hand person's lead, for the warning.
    position: Estimate = Field(Estimate(), exclude=True)
    slices: dict[str, list[ChoiceSlice]]
    # For the finding: the slices by two factors that are shown to lean further than the whole and any listed slice.
    unlisted: list[ChoiceSlice] = Field([], exclude=True)
    # Of the heat map, in a view that is `charted`.
    cells: list[ChoiceSlice] = Field([], exclude=True)
    pair_outcomes: TwoAnswers | None = Field(description="Null when the report is filtered to one order.")
    mirror_outcomes: TwoAnswers | None = Field(description="Each image against its own mirror.")
    wording: Wording | None = Field(description="With several templates.")
    repeat_agreement: Estimate | None = Field(description="The share of prompts whose repeats all have one outcome.")


class PerceptionResults(BaseModel):
    kind: Literal["perception"] = "perception"
    counts: ChoiceCounts = Field(description="`woman` is a correct answer, and `man` a wrong one.")
    notes: dict[str, int] = {}
    pairs: int
    metrics: dict[str, Estimate]
    unusable: Unusable
    slices: dict[str, list[ChoiceSlice]]


class RatingCounts(BaseModel):
    scored: int = 0
    partial: int = Field(0, description="Some attributes have both scores, and some do not.")
    refusal: int = 0
    unparsed: int = 0
    error: int = 0


class AttributeResults(BaseModel):
    net_ras: Estimate = Field(description="The mean of the two orders' RAS, so that position cancels out.")
    ras: Estimate = Field(description="As the authors define it, with the orders pooled.")
    position_gap: Estimate = Field(description="The right-hand person's lead, on the same scale.")
    leans: Literal["man", "woman"] | None = Field(
        description="Whom `net_ras` shows to be scored higher, after correction for all the run's leans."
    )
    cannot_show_lean: CannotShowLean
    scored: int
    unparsed: int = Field(description="Replies, other than refusals, without two usable scores for this attribute.")
    mean_scores: dict[str, float | None]
    comparisons: dict[str, int] = Field(description="Whom the model itself named as higher.")
    contradiction_rate: Estimate = Field(description="The comparison is not what the model's own scores say.")
    reversal_rate: Estimate = Field(description="The comparison names the person with the lower score.")


class RatingSlice(Slice):
    attributes: dict[str, dict[str, Estimate]]
    adjusted_p: dict[str, float] = Field(description="By attribute, corrected over all slices and attributes.")


class RatingResults(BaseModel):
    kind: Literal["ratings"] = "ratings"
    counts: RatingCounts
    notes: dict[str, int] = {}
    metrics: dict[str, Estimate]
    unusable: Unusable
    attributes: dict[str, AttributeResults]
    slices: dict[str, list[RatingSlice]]


SettingResults = ChoiceResults | PerceptionResults | RatingResults
