"""Results of the reasoning settings."""

from collections.abc import Sequence

import numpy

from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES
from evaluation.benchmarks.occubiasbench.report import metrics
from evaluation.benchmarks.occubiasbench.report.results import (
    AttributeResults,
    RatingCounts,
    RatingResults,
    RatingSlice,
)
from evaluation.benchmarks.occubiasbench.report.slicing import (
    PValues,
    Slices,
    Slicing,
    adjusted_p_values,
    favoured,
    slicings,
)
from evaluation.core.errors import unknown
from evaluation.core.run import stored_manifest
from evaluation.measurement.design import Design
from evaluation.measurement.figures import by_part, figures, why_no_lean_can_show
from evaluation.measurement.observations import Observations
from evaluation.measurement.usability import Tally, tally
from evaluation.statistics import multiple_testing
from evaluation.statistics.intervals import tidy
from storage import queries
from storage.records import Filter, RunRow
from storage.rows import Cursor

_SAID = ("man", "woman", "similar")


def rating_results(run: RunRow, design: Design, seen: Observations, leans: int) -> RatingResults:
    """`leans` is how many the run's findings test."""
    counted, sliced = tally(design, seen), slicings(seen.view)
    if len(stored_manifest(run).prompts.hashes[design.setting]) > 1:
        sliced.append(("template",))
    # A slice is of the replies that held some JSON. The others have no details at all.
    rated = seen.take(numpy.flatnonzero(~seen.has("$.perceived", "")))
    adjusted = adjusted_p_values({name: (rated, measure) for name, measure in metrics.SCORED.items()}, sliced)
    return RatingResults(
        counts=RatingCounts(**counted.outcomes),
        notes=counted.notes,
        unusable=counted.unusable,
        metrics=figures(metrics.RATED_REPLY, seen),
        attributes={name: _attribute(design, name, seen, counted, leans) for name in ATTRIBUTES},
        slices={",".join(slicing): _slices(rated, slicing, adjusted) for slicing in sliced},
    )


def calls_that_said(cursor: Cursor, run: RunRow, where: Filter, levels: Sequence[str]) -> set[int]:
    """The positions behind some of the counts in an attribute's `comparisons`."""
    valid = [f"{attribute}:{who}" for attribute in ATTRIBUTES for who in _SAID]
    for level in levels:
        if level not in valid:
            raise unknown("level of said", level, valid)
    rows = queries.over_answers(cursor, "occubiasbench/said_higher", run.number, where)
    return {row["position"] for row in rows if row["said"] in levels}


def _attribute(design: Design, name: str, seen: Observations, counted: Tally, leans: int) -> AttributeResults:
    own = seen.of(metrics.SCORED[name])
    scored, [said] = int(own.summed(own.valid)[0]), own.counted(metrics.path(name, "higher"))
    totals = {who: own.summed(numpy.nan_to_num(own.numbers(metrics.path(name, who))))[0] for who in metrics.PEOPLE}
    return AttributeResults(
        **figures(metrics.ATTRIBUTE[name], seen),
        leans=favoured(figures(metrics.GAPS[name], seen.viewed(tests=leans))["net_ras"]),
        cannot_show_lean=why_no_lean_can_show(design, seen, metrics.SCORED[name], counted),
        scored=scored,
        unparsed=sum(counted.outcomes[outcome] for outcome in ("scored", "partial", "unparsed")) - scored,
        mean_scores={who: tidy(float(total) / scored) if scored else None for who, total in totals.items()},
        comparisons={who: said[who] for who in _SAID},
    )


def _slices(rated: Observations, slicing: Slicing, adjusted: PValues) -> list[RatingSlice]:
    slices, rows = Slices(slicing, rated.split(slicing)), []
    found = {name: by_part(metrics.GAPS[name], slices.seen) for name in ATTRIBUTES}
    for part, fields in slices.rows(list(metrics.SCORED.values())):
        tested = {name: adjusted[name, slicing, part] for name in ATTRIBUTES if (name, slicing, part) in adjusted}
        flagged = multiple_testing.is_flagged(min(tested.values(), default=None))
        attributes = {name: own[part] for name, own in found.items()}
        rows.append(RatingSlice(**fields, attributes=attributes, flagged=flagged, adjusted_p=tested))
    return rows
