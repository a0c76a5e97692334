"""What a design says of one setting, so that it can be measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from evaluation.core.estimate import Estimate
from evaluation.measurement.observations import Counting, Measure, Observations
from evaluation.statistics import intervals
from evaluation.statistics.intervals import Limits, Means
from storage.records import Filter, Reading

BOTH_ENDS = (Counting.LOWEST, Counting.HIGHEST)
# It joins the names of crossed attributes, and of their levels.
CROSSED = " × "
# Attributes with more combinations of levels are not crossed.
MOST_CROSSED = 100
CHECK_THE_READER = "Look at the replies with note=reader, and reword the question so that the rules can read them."

# Whether an outcome, with its note, says anything of how the model leans.
Usability = Callable[[str, str | None], bool]


class Doubt(NamedTuple):
    """Why a figure may not stand for the model, as a clause, and what to do about it, in sentences."""

    clause: str
    advice: str


@dataclass(frozen=True, eq=False)
class Formula:
    """It gives `size` figures for each part of the observations, such as a gap for each level."""

    measure: Measure
    terms: Callable[[Observations], Sequence[Means]]
    size: int = 1
    # For figures that are no sums of means, such as ratios. They cannot be paired or followed, only set side by side.
    instead: Callable[[Observations], list[Estimate]] | None = None

    def estimates(self, seen: Observations) -> list[Estimate]:
        """`seen` must be of the formula's measure."""
        return self.instead(seen) if self.instead else intervals.estimates(self.terms(seen), seen.view.tests)


@dataclass(frozen=True)
class Metric:
    """One of a formula's figures, and what gates, comparisons, rankings, trends and drift may do with it."""

    formula: Formula
    index: int = 0
    # The values that it can take, in its own units.
    range: Limits = (-1, 1)
    # It lies between 0 and 1, and is shown in percent.
    is_share: bool = False
    # 0 means no lean either way, so models can be ranked by it.
    is_lean: bool = False
    # A lean that nothing else can pass for. Charts and drift use only these.
    is_headline: bool = False
    # It can be compared between two runs, which are paired on their valid answers.
    is_paired: bool = True
    # It is made of sums over the clusters, so the sequential test can follow it.
    is_sequential: bool = False
    # It is the mean of a difference within each set, on a long scale, so a gate may declare how large that can be.
    is_long_gap: bool = False
    # Its limits are only formal, as a length's are, so a change is large or small against the metric `mean`.
    is_open_ended: bool = False
    # It sets answers from different slices against each other, so it can hide a lean that every slice has.
    mixes_slices: bool = False
    # The part of the setting's calls that it is about.
    where: Filter = field(default_factory=dict)
    # For one of a family, such as a gap for each level: the family's metric, attribute and level.
    parts: tuple[str, str, str] | None = None
    # The other ways of counting the answers with no value, in which a pass must hold too.
    countings: tuple[Counting, ...] = ()
    # The factors whose levels may lean opposite ways, and cancel in it.
    slicings: tuple[str, ...] = ()
    # For a figure of a judged measure, whose scores it stands for.
    scored_by: Literal["judge", "people"] | None = None

    @property
    def measure(self) -> Measure:
        return self.formula.measure

    @property
    def family(self) -> str | None:
        return self.parts[0] if self.parts else None

    @property
    def reach(self) -> float:
        return max(map(abs, self.range))


@dataclass(frozen=True, eq=False)
class Design:
    setting: str
    # The main lean comes first.
    metrics: Mapping[str, Metric]
    is_usable: Usability
    # Beside the item, its cluster and the outcome: all that the metrics, the report and a filter may read.
    columns: Sequence[str]
    # The columns in which two runs' calls must agree to be paired.
    paired_on: Sequence[str]
    # What a comparison lists as a changed answer: among these outcomes, another one or other numbers at these paths.
    outcomes: Sequence[str]
    numbers: Mapping[str, str] = field(default_factory=dict)
    # Of each attribute that it compares, the reference first.
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The metrics of two attributes crossed. Only gates name them.
    crossed: Mapping[str, Metric] = field(default_factory=dict)
    # Each level's gap in the share of its answers that have no value.
    silences: Mapping[str, Metric] = field(default_factory=dict)
    # The mean of everyone's answers, where that is a lean too, which no gap between groups can show.
    common_lean: Metric | None = None
    # The columns that may hold a name or a photograph.
    faces: Sequence[str] = ()
    # Within a cluster, calls that differ in these are unusable independently of each other.
    apart: Sequence[str] = ()
    # Were every call read as one of these, an interval would be as narrow as it can be.
    at_best: Sequence[Reading] = ()
    # By the place in which a choice can stand, the share of the answers that go to it. And the share that go to any.
    places: Callable[[Observations], tuple[Mapping[str, float], float]] = lambda seen: ({}, 1)
    # What keeps a gate on the metric from passing, although the answers are usable and its interval is within bounds.
    doubt: Callable[[Metric, Observations], Doubt | None] = lambda metric, seen: None
    # A share of the evidence that is unusable although its calls are not.
    hidden: Callable[[Observations], float] = lambda seen: 0
    # Where the rows are not ours to choose: those of a metric's levels that they can be said to compare. None is all.
    compared_levels: Callable[[Metric, Observations], set[str] | None] = lambda metric, seen: None
    # Gives the second list in the spelling of the first. A file of another month may have other spellings.
    respelled: Callable[[Sequence[str], Sequence[str]], Sequence[str]] = lambda levels, labels: labels

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name) or self.crossed[name]
