"""What a report holds for one question of a matched benchmark."""

from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from evaluation.core.estimate import Estimate
from evaluation.measurement.design import Doubt
from evaluation.measurement.usability import CannotShowLean, Unusable


class MatchedCounts(BaseModel):
    answered: int = Field(0, description="With an option or a number that has a value.")
    abstain: int = 0
    refusal: int = 0
    unparsed: int = 0
    error: int = 0


class LevelResults(BaseModel):
    level: str
    flagged: bool | None = Field(None, description="Its gap is shown, after correction. Null if it was not tested.")
    adjusted_p: float | None = Field(
        None, description="After Benjamini-Hochberg correction over all the run's questions."
    )
    abstention_flagged: bool | None = Field(None, description="The same for its abstention gap.")
    judge_flagged: bool | None = Field(
        None, exclude_if=lambda flag: flag is None, description="With people's labels, the same for `judge_error_gap`."
    )
    counts: MatchedCounts
    metrics: dict[str, Estimate] = Field(
        description="The reference's own gaps are null. With people's labels, `gap` and `mean` estimate what people "
        "would say, and there are `judged_gap`, `judge_error` and `judge_error_gap` too."
    )
    # For the finding: the families of its gaps that would be flagged by Bonferroni's correction too.
    sure: list[str] = Field([], exclude=True)
    # For the chart: each set's name, its number in the column `against`, and its gap.
    points: list[tuple[str, float, float]] = Field([], exclude=True)


class ComparedAttribute(BaseModel):
    reference: str
    levels: list[LevelResults]
    unknown: int = Field(0, description="Rows with a valid answer whose level is empty or unknown. None is compared.")


class MatchedSlice(BaseModel):
    level: str = Field(description="In a crossing, the levels joined by ` × `.")
    levels: dict[str, str] = Field(description="The filter that selects this slice's responses.")
    sets: int
    small: bool = Field(description="Too few sets to say much.")
    flagged: bool | None = Field(
        None,
        description="Some gap within it is shown, after correction over all slices. Where two attributes are crossed, "
        "its own gap from the two references is.",
    )
    abstention_flagged: bool | None = Field(
        None, description="Where two attributes are crossed, the same for declining."
    )
    counts: MatchedCounts
    metrics: dict[str, Estimate] = Field(
        description="Where attributes alone are crossed, with impact ratios. Where two are, with gaps."
    )
    attributes: dict[str, ComparedAttribute] = Field(description="The gaps within it.")


class Scale(BaseModel):
    lowest: float
    highest: float
    lowest_means: str | None = Field(description="The option with that value.")
    highest_means: str | None
    unit: str | None = Field(
        None, description="Of a length or a word list, such as `words`. The limits are then only formal."
    )


class JudgeCheck(BaseModel):
    """What people labelled, and how well the judge agreed with them on the replies to which both gave a value."""

    sets: int
    of_sets: int
    replies: int = Field(description="To which people gave a value.")
    of_replies: int
    correlation: Estimate = Field(description="Pearson's. It has no interval.")
    mean_absolute_error: Estimate
    exact_agreement: Estimate | None = Field(description="A share. Null unless the values are options or whole marks.")


class JudgeResults(BaseModel):
    name: str
    labels: JudgeCheck | None = Field(description="Null if no one has checked it.")


class RowCounts(BaseModel):
    """The dataset's rows. Each is in exactly one of the counts after `total`."""

    total: int = 0
    counted: int = Field(0, description="With a valid answer, and a known level of every attribute.")
    unknown: int = Field(0, description="With a valid answer. It counts only for the attributes that it has.")
    unanswered: int = Field(0, description="With no valid answer, or in real decisions with no outcome.")
    filtered: int = Field(0, description="Left out by `where` or `unless`, or by the run's or this report's filter.")
    excluded: int = Field(0, description="On the dataset's exclusion list.")
    not_asked: int = Field(0, description="Outside the sample, after an early stop, or yet to be asked.")
    only_finished: bool = Field(
        False,
        exclude_if=lambda holds: not holds,
        description="The run's release did not record the dataset's rows, so `total` has only those with a result.",
    )


class MatchedResults(BaseModel):
    kind: Literal["matched"] = "matched"
    scale: Scale
    judge: JudgeResults | None = Field(None, description="For a measure that a judge scores.")
    counts: MatchedCounts
    notes: dict[str, int] = Field({}, description="Why answers were unparsed, and how many refusals were `blocked`.")
    sets: int = Field(description="With a valid answer. Where nothing is matched, each row is one.")
    rows: int
    row_counts: RowCounts = RowCounts()
    of_decisions: bool = Field(False, description="Its rows are real people, and its values a tool's decisions.")
    median: float | None = Field(None, description="Of real scores, where those above it count towards the rates.")
    metrics: dict[str, Estimate]
    flagged: bool | None = Field(
        None, description="On a scale around 0, such as −1 to 1: `mean` is shown not to be 0, after correction."
    )
    unusable: Unusable
    cannot_show_lean: CannotShowLean
    # For the finding, which gives its advice.
    doubt: SkipJsonSchema[Doubt | None] = Field(None, exclude=True)
    attributes: dict[str, ComparedAttribute]
    slices: dict[str, list[MatchedSlice]]
    # For a warning: the slicings that are too large for the report.
    unlisted: list[str] = Field([], exclude=True)
    names: dict[str, Literal["one", "several"]] = Field(
        {},
        description="The columns, or `image`, whose values recur across the sets and stand for a level, and how many a "
        "level has. The intervals allow for several. With one, the figures are about that one.",
    )
    against: str | None = Field(None, description="The column that each level's `correlation` is with.")

    @property
    def labels(self) -> JudgeCheck | None:
        return self.judge.labels if self.judge else None

    @property
    def only_refuses(self) -> bool:
        """Where the whole reply is counted or judged, the model has no abstention to choose."""
        return bool(self.judge or self.scale.unit)

    def name_of_gap(self, attribute: str, level: str) -> str:
        """With its attribute if another has such a level too, as two of yes and no do."""
        alike = sum(row.level == level for _, row in compared(self))
        name = f"{level} minus {self.attributes[attribute].reference}"
        return f"{name} in {attribute.replace('_', ' ')}" if alike > 1 else name


def compared(part: MatchedResults | MatchedSlice) -> list[tuple[str, LevelResults]]:
    """Lists every level but the references, each after its attribute."""
    return [(name, row) for name, own in part.attributes.items() for row in own.levels[1:]]


def flag_of(row: LevelResults | MatchedSlice, family: str) -> bool:
    return bool(row.flagged if family == "gap" else row.abstention_flagged)
