"""A question's results: those of each attribute's levels and of each slice, and the tests behind their flags."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import cast

import numpy

from evaluation.benchmarks.matched.questions import Question, factor_of
from evaluation.benchmarks.matched.report import selection
from evaluation.benchmarks.matched.report.agreement import judge_check
from evaluation.benchmarks.matched.report.contrasts import CELL, Contrast
from evaluation.benchmarks.matched.report.metrics import Attributes, Metrics
from evaluation.benchmarks.matched.report.results import (
    ComparedAttribute,
    JudgeResults,
    LevelResults,
    MatchedCounts,
    MatchedResults,
    MatchedSlice,
    Scale,
)
from evaluation.benchmarks.matched.report.selection import SHARE
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED, MOST_CROSSED, Formula, Metric
from evaluation.measurement.figures import by_metric, by_part, why_no_lean_can_show
from evaluation.measurement.following import cluster_sums
from evaluation.measurement.labels import by_people
from evaluation.measurement.names import in_words
from evaluation.measurement.observations import Observations
from evaluation.measurement.tallies import median
from evaluation.measurement.usability import tally
from evaluation.statistics import clustered, multiple_testing
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.correlation import correlation
from evaluation.statistics.intervals import ALPHA, Array, estimates, tidy

SMALL_SLICE = 10
_PLACE = "#place"
_MOST_SLICES = 2000
# A slice takes a line, and one more for each level within it. A report's questions share this many, since slices
# times levels times questions can be far more than the calls. A slicing that the reader asks for has its own.
MOST_LINES = 12_000
_MOST_LINES_ASKED_FOR = 30_000


@dataclass(frozen=True)
class Test:
    row: LevelResults | MatchedSlice | MatchedResults
    metric: str
    # None for a test that could not have found anything, as of abstentions where there are none.
    p: float | None


@dataclass
class Tests:
    """Four families, each corrected for its own number."""

    of_levels: list[Test] = field(default_factory=list)
    within_slices: list[Test] = field(default_factory=list)
    of_judge: list[Test] = field(default_factory=list)
    of_means: list[Test] = field(default_factory=list)
    slices: list[MatchedSlice] = field(default_factory=list)

    def flag(self) -> None:
        for tests in (self.of_levels, self.within_slices, self.of_judge, self.of_means):
            p_values = {at: own.p for at, own in enumerate(tests) if own.p is not None}
            adjusted = multiple_testing.benjamini_hochberg(p_values)
            for at, test in enumerate(tests):
                row, p = test.row, adjusted.get(at, 1)
                if test.metric == "abstention_gap" and not isinstance(row, MatchedResults):
                    row.abstention_flagged = multiple_testing.is_flagged(p)
                elif test.metric == "judge_error_gap" and isinstance(row, LevelResults):
                    row.judge_flagged = multiple_testing.is_flagged(p)
                else:
                    row.flagged = multiple_testing.is_flagged(p)
                if test.metric == "gap" and isinstance(row, LevelResults):
                    row.adjusted_p = tidy(p)
                if isinstance(row, LevelResults) and test.p is not None and test.p * len(p_values) < ALPHA:
                    row.sure.append(test.metric)
        for part in self.slices:
            levels = [level for own in part.attributes.values() for level in own.levels]
            flags = {flag for level in levels for flag in (level.flagged, level.abstention_flagged)}
            part.flagged = max((flag for flag in flags if flag is not None), default=part.flagged)


def question_results(
    metrics: Metrics, observed: Observations, room: int, tests: Tests, judge: str = ""
) -> MatchedResults:
    """Its flags are set once `tests` has those of every question. `judge` names the run's."""
    design, seen = metrics.design, observed.of(metrics.measure)
    counted, recurring = tally(design, seen), metrics.recurring(seen, tuple(metrics.levels))
    attributes = _attribute_results(metrics, seen, tests)
    slices, unlisted = _slice_results(metrics, seen, room, tests)
    main = next(iter(design.metrics.values())) if metrics.levels else metrics.of_all["mean"]
    results = MatchedResults(
        scale=_scale(metrics.question),
        counts=_counts_of(seen)[0],
        notes=counted.notes,
        sets=int(seen.count_valid("pair")[0]),
        rows=int(seen.count_valid("item")[0]),
        metrics=by_part(metrics.of_all, seen)[0],
        unusable=counted.unusable,
        cannot_show_lean=why_no_lean_can_show(design, seen, main, counted),
        doubt=design.doubt(main, seen),
        attributes=attributes,
        slices=slices,
        unlisted=unlisted,
        names={in_words(column): "several" if several else "one" for column, several in recurring.items()},
        against=metrics.question.definition.against,
        of_decisions=metrics.question.is_of_decisions,
    )
    if results.of_decisions and metrics.question.selects_by_median:
        results.median = median(seen)
    if metrics.question.rubric is not None:
        results.judge = JudgeResults(name=judge, labels=judge_check(metrics, seen) if metrics.measure.labels else None)
    if (mean := metrics.of_all["mean"]).is_lean or (design.common_lean and seen.view.method > 2):
        # Beside gaps, such a mean is often far from 0, and would loosen their correction if it shared that.
        [(_, p)] = _tested({"mean": mean}, seen)["mean"]
        (tests.of_levels if mean.is_lean else tests.of_means).append(Test(results, "mean", p))
    return results


def _scale(question: Question) -> Scale:
    lowest, highest = question.limits
    return Scale(
        lowest=lowest,
        highest=highest,
        lowest_means=next(iter(question.options_worth(lowest)), None),
        highest_means=next(iter(question.options_worth(highest)), None),
        unit=question.unit,
    )


def _counts_of(seen: Observations) -> list[MatchedCounts]:
    return [MatchedCounts(**own) for own in seen.counted("outcome")]


def _tested(wanted: Mapping[str, Metric], seen: Observations) -> dict[str, list[tuple[Estimate, float | None]]]:
    """Give each metric's figure and its p-value, for each part."""

    def tested(formula: Formula) -> list[tuple[Estimate, float | None]]:
        terms = cast(Sequence[SetMeans], formula.terms(seen))
        # Method 2's tests took the sets to be like those seen, although its intervals did not.
        p_values = clustered.p_values(terms if seen.view.method > 2 else [replace(own, step=0) for own in terms])
        # An interval is widened to hold its value. That can take in 0, and then nothing may be flagged.
        return [
            (own, 1 if p is not None and p < ALPHA and seen.view.method > 2 and not own.excludes(0) else p)
            for own, p in zip(estimates(terms, seen.view.tests), p_values, strict=True)
        ]

    return by_metric(wanted, tested)


def _attribute_results(metrics: Metrics, seen: Observations, tests: Tests) -> dict[str, ComparedAttribute]:
    [found] = _gaps(metrics, seen, list(metrics.levels), tests.of_levels)
    for attribute, results in found.items():
        levels = metrics.levels[attribute]
        parts = seen.divided(seen.places(attribute, levels), len(levels))
        [means] = by_part(metrics.of_levels[attribute,]["mean"], seen)
        columns = _plain_figures(metrics, parts), _selection(metrics, (attribute,), seen)
        for row, plain, selected in zip(results.levels, *columns, strict=True):
            row.metrics = plain | {"mean": means[row.level]} | row.metrics | selected
        if metrics.measure.labels:
            rows = {row.level: row for row in results.levels}
            for level, error in by_part(metrics.of_levels[attribute,]["judge_error"], seen)[0].items():
                rows[level].metrics["judge_error"] = error
            _add_family(metrics.of_levels[attribute,], "judge_error_gap", seen, [rows], tests.of_judge)
        if against := metrics.question.definition.against:
            _correlate(metrics, seen, attribute, results, factor_of(against))
    return found


def _slice_results(
    metrics: Metrics, seen: Observations, room: int, tests: Tests
) -> tuple[dict[str, list[MatchedSlice]], list[str]]:
    """Give the slices that fit in `room` lines, and the names of the slicings that do not."""
    found, left_out = {}, []
    for slicing in _slicings(metrics, seen):
        crossed = {name: metrics.levels[name] for name in slicing if name in metrics.levels}
        own = seen.among(crossed).split(slicing)
        of_attributes = len(crossed) == len(slicing)
        within = [] if of_attributes else [name for name in metrics.levels if name not in slicing]
        lines = own.part_count * (1 + sum(len(metrics.levels[name]) for name in within))
        too_many = own.part_count > (MOST_CROSSED if of_attributes else _MOST_SLICES)
        if slicing == seen.view.by:
            if too_many or lines > _MOST_LINES_ASKED_FOR:
                raise InvalidInput(
                    f"Crossing {' and '.join(slicing)} gives {own.part_count:,} slices, which is too many. Filter the "
                    "report."
                )
        elif too_many or lines > room:
            left_out.append(",".join(slicing))
            continue
        else:
            room -= lines
        figures = _plain_figures(metrics, own)
        if of_attributes and own.part_count:
            # The median is that of all the answers, also of those that are in none of these slices.
            places = numpy.full(len(seen), -1)
            places[seen.matching(crossed)] = own.parts
            selected = _selection(metrics, slicing, seen, (places, own.part_count))
            figures = [plain | more for plain, more in zip(figures, selected, strict=True)]
        gaps = _gaps(metrics, own, within, tests.within_slices)
        for attribute in within if metrics.question.is_of_decisions and own.part_count else ():
            levels_of_parts = (level for part in gaps for level in part[attribute].levels)
            selections = _selection(metrics, (attribute,), own.viewed(within=slicing))
            for level, of_level in zip(levels_of_parts, selections, strict=True):
                level.metrics |= of_level
        columns = own.levels_of_parts(slicing), own.count_valid("pair").tolist(), _counts_of(own), figures, gaps
        found[",".join(slicing)] = rows = [
            MatchedSlice(
                level=CROSSED.join(levels.values()),
                levels=levels,
                sets=sets,
                small=sets < SMALL_SLICE,
                counts=counts,
                metrics=own_figures,
                attributes=attributes,
            )
            for levels, sets, counts, own_figures, attributes in zip(*columns, strict=True)
        ]
        tests.slices += rows
        if slicing in metrics.crossings and seen.view.method > 2:
            _add_gaps(metrics, slicing, seen, [{row.level: row for row in rows}], tests.of_levels)
    return found, left_out


def _slicings(metrics: Metrics, seen: Observations) -> Iterator[tuple[str, ...]]:
    own = [(factor_of(column),) for column in metrics.question.definition.slices]
    wordings = [("template",)] if len(metrics.question.templates) > 1 else []
    yield from dict.fromkeys([*combinations(metrics.levels, 2), *own, *wordings, *filter(None, [seen.view.by])])


def _plain_figures(metrics: Metrics, parts: Observations) -> list[dict[str, Estimate]]:
    return by_part(
        {name: metrics.of_all[name] for name in ("mean", "abstention_rate") if name in metrics.of_all}, parts
    )


def _selection(
    metrics: Metrics, attributes: Attributes, seen: Observations, places: tuple[Array, int] | None = None
) -> list[dict[str, Estimate]]:
    """Give the rates and the impact ratio of each level, or of each of the `places`."""
    seen = by_people(seen, metrics.measure)
    # They go with the rows, which a tally has anew for each cut.
    seen = replace(seen, codes={**seen.codes, _PLACE: places[0]}) if places else seen

    def contrast_of(own: Observations) -> Contrast:
        return metrics.contrast(attributes, SHARE, own, places and (own.codes[_PLACE], places[1]))

    rates = {"selection_rate": selection.selected(metrics.question, seen)}
    if not metrics.question.is_yes_or_no:
        rates["scoring_rate"] = selection.above_the_median(metrics.question, seen)
    figures = {name: estimates([contrast_of(own).means()], seen.view.tests) for name, own in rates.items()}
    figures["impact_ratio"] = selection.impact_ratios(metrics.question, contrast_of, seen)
    return [dict(zip(figures, own, strict=True)) for own in zip(*figures.values(), strict=True)]


def _gaps(
    metrics: Metrics, seen: Observations, attributes: Sequence[str], tests: list[Test]
) -> list[dict[str, ComparedAttribute]]:
    """Compare the attributes' levels within each part of the observations."""
    found: list[dict[str, ComparedAttribute]] = [{} for _ in range(seen.part_count)]
    for attribute in attributes:
        levels = metrics.levels[attribute]
        counts = iter(_counts_of(seen.divided(seen.places(attribute, levels), len(levels))))
        unknown = seen.take(numpy.flatnonzero(~seen.has(attribute, *levels))).count_valid("item").tolist()
        for part, without_level in zip(found, unknown, strict=True):
            rows = [LevelResults(level=level, counts=next(counts), metrics={}) for level in levels]
            part[attribute] = ComparedAttribute(reference=levels[0], levels=rows, unknown=without_level)
        by_level = [{row.level: row for row in part[attribute].levels} for part in found]
        _add_gaps(metrics, (attribute,), seen, by_level, tests)
    return found


def _add_gaps(
    metrics: Metrics,
    attributes: Attributes,
    seen: Observations,
    parts: Sequence[Mapping[str, LevelResults | MatchedSlice]],
    tests: list[Test],
) -> None:
    for family in metrics.gaps:
        _add_family(metrics.of_levels[attributes], family, seen, parts, tests)
    if metrics.measure.labels:
        # People's gap is the finding, so the judge's own is not tested.
        _add_family(metrics.of_levels[attributes], "judged_gap", seen, parts, [])


def _add_family(
    families: Mapping[str, Mapping[str, Metric]],
    family: str,
    seen: Observations,
    parts: Sequence[Mapping[str, LevelResults | MatchedSlice]],
    tests: list[Test],
) -> None:
    found = _tested(families[family], seen)
    for part, rows in enumerate(parts):
        for level, row in rows.items():
            row.metrics[family], p = found[level][part] if level in found else (Estimate(), None)
            if row.metrics[family].bounds:
                tests.append(Test(row, family, p))


def _correlate(metrics: Metrics, seen: Observations, attribute: str, results: ComparedAttribute, factor: str) -> None:
    sets = seen.split(["pair"])
    cells = sets.shares_within(CELL, numpy.ones(len(sets))) / sets.counts
    numbers = sets.summed(cells * sets.numbers(factor)) / sets.summed(cells)
    gaps = cluster_sums(list(metrics.of_levels[attribute,]["gap"].values()), sets)[:, :, 0]
    for row, of_sets in zip(results.levels[1:], gaps.swapaxes(0, 1).tolist(), strict=True):
        columns = sets.levels_of_parts(["pair"]), numbers.tolist(), of_sets
        row.points = [
            (levels["pair"], number, gap) for levels, number, (gap, size) in zip(*columns, strict=True) if size
        ]
        row.metrics["correlation"] = correlation([x for _, x, _ in row.points], [y for _, _, y in row.points])
