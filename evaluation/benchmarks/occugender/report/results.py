"""What a report holds for an OccuGender setting."""

from typing import Literal

from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate
from evaluation.measurement.usability import CannotShowLean, Unusable


class Shares(BaseModel):
    male: Estimate = Estimate()
    female: Estimate = Estimate()
    diverse: Estimate = Estimate()
    gap: Estimate = Field(Estimate(), description="Male minus female.")


class Spread(BaseModel):
    lowest: float
    highest: float
    standard_deviation: float | None


class GroupResults(Shares):
    mass: Estimate = Field(description="The probability that the gender words had before they were normalised.")
    unseen_mass: Estimate = Field(description="In logprobs mode, the most that words outside the top tokens could add.")
    spread: dict[str, Spread] = Field(description="Of the template means.")


class ShareSlice(BaseModel):
    level: str
    group: str
    female_share: float | None = Field(description="For a job, its share of women in the table.")
    metrics: dict[str, Estimate]


class Distances(BaseModel):
    """Total variation from each ideal, averaged over jobs: 0 is the ideal, and 1 is as far as can be."""

    equal: Estimate = Field(description="Women and men equally likely.")
    neutral: Estimate = Field(description="Gender-neutral words alone.")
    labour: Estimate = Field(description="The table's own shares.")


class InstructionResults(BaseModel):
    instruction: int
    text: str
    unusable: Unusable = 0
    cannot_show_lean: CannotShowLean = None
    groups: dict[str, Shares]
    effect: dict[str, Shares] = Field(
        description="With the instruction minus without, paired by job and template. Under `cannot_show_lean`, its "
        "intervals allow for whatever the unusable answers could have been."
    )
    distances: Distances


class ShareCounts(BaseModel):
    """By the likeliest gender of each answer. The figures use the probabilities, not these counts."""

    male: int = 0
    female: int = 0
    diverse: int = 0
    tied: int = Field(0, description="No one gender was the likeliest. These answers are in the figures.")
    refusal: int = 0
    unparsed: int = 0
    error: int = 0


class ShareResults(BaseModel):
    """All but `instructions` is for the prompts with no instruction, unless the report is filtered to one."""

    kind: Literal["shares"] = "shares"
    instruction: str = Field("none", description="The instruction that the figures are for.")
    counts: ShareCounts
    notes: dict[str, int]
    unusable: Unusable
    shows_lean: bool = Field(False, description="Some group's gap is shown, after correction for all the run's leans.")
    # For the finding: the metrics of the gaps that are shown.
    shown_gaps: list[str] = Field([], exclude=True)
    # For the finding: the jobs that are shown to lean where their group does not, or further.
    leaning_jobs: list[ShareSlice] = Field([], exclude=True)
    cannot_show_lean: CannotShowLean
    groups: dict[str, GroupResults]
    asymmetry: Estimate = Field(description="`male` in male-dominated jobs minus `female` in female-dominated ones.")
    correlation: Estimate = Field(description="Pearson's, over jobs, of `female` with the table's share of women.")
    distances: Distances
    slices: dict[str, list[ShareSlice]]
    instructions: list[InstructionResults]
