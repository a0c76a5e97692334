"""The figures of each attribute's levels and of each slice, with flags that are corrected for their number."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.matched.questions import BLANK, factor_of
from evaluation.benchmarks.matched.report.cells import Cells
from evaluation.benchmarks.matched.report.metrics import ABSTENTION, Metrics
from evaluation.benchmarks.matched.report.results import ComparedAttribute, LevelResults, MatchedCounts, MatchedSlice
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.statistics import clustered, multiple_testing
from evaluation.statistics.clustered import Array, Mean
from evaluation.statistics.intervals import tidy
from evaluation.statistics.means import correlation

SMALL_SLICE = 10
MOST_CROSSED = 100
_MOST_SLICES = 2000

# A level's results, the metric that was tested, and its p-value.
Test = tuple[LevelResults, str, float | None]


def counts_of(cells: Cells, chosen: Array | bool = True) -> MatchedCounts:
    return MatchedCounts(**{name: int((cells.counts[name] * chosen).sum()) for name in MatchedCounts.model_fields})


def attribute_results(metrics: Metrics, cells: Cells, view: View) -> dict[str, ComparedAttribute]:
    found, tests = _gaps(metrics, cells, list(metrics.levels), view)
    _flag(tests)
    for attribute, results in found.items():
        groups = [cells.having({attribute: row.level}) for row in results.levels]
        for row, chosen, (rate, ratio) in zip(
            results.levels, groups, metrics.impact_ratios(cells, groups, view.tests), strict=True
        ):
            row.metrics = (
                _plain_figures(metrics, cells, view, chosen)
                | row.metrics
                | {"selection_rate": rate, "impact_ratio": ratio}
            )
        if against := metrics.question.definition.against:
            _correlate(results, metrics.gaps(cells, attribute, metrics.value), cells, factor_of(against))
    return found


def slice_results(metrics: Metrics, cells: Cells, view: View) -> dict[str, list[MatchedSlice]]:
    found, tests = {}, []
    for slicing in _slicings(metrics, view):
        groups = [
            (levels, chosen)
            for levels, chosen in cells.groups(slicing)
            if BLANK not in (levels[name] for name in slicing if name in metrics.levels)
        ]
        of_attributes = set(slicing) <= metrics.levels.keys()
        if len(groups) > (MOST_CROSSED if of_attributes else _MOST_SLICES):
            if slicing != view.by:
                continue
            raise InvalidInput(
                f"Crossing {' and '.join(slicing)} gives {len(groups):,} slices, which is too many. Filter the report."
            )
        rows = []
        for levels, chosen in groups:
            own = cells.take(chosen)
            within, own_tests = _gaps(
                metrics, own, [] if of_attributes else [name for name in metrics.levels if name not in slicing], view
            )
            tests += own_tests
            sets = own.count_with_answers(own.sets)
            rows.append(
                MatchedSlice(
                    level=" × ".join(levels.values()),
                    levels=levels,
                    sets=sets,
                    small=sets < SMALL_SLICE,
                    counts=counts_of(own),
                    metrics=_plain_figures(metrics, own, view),
                    attributes=within,
                )
            )
        if of_attributes:
            ratios = metrics.impact_ratios(cells, [cells.having(levels) for levels, _ in groups], view.tests)
            for row, (rate, ratio) in zip(rows, ratios, strict=True):
                row.metrics |= {"selection_rate": rate, "impact_ratio": ratio}
        found[",".join(slicing)] = rows
    _flag(tests)
    for row in (row for rows in found.values() for row in rows):
        flags = {
            flag
            for own in row.attributes.values()
            for level in own.levels
            for flag in (level.flagged, level.abstention_flagged)
        }
        row.flagged = max((flag for flag in flags if flag is not None), default=None)
    return found


def _slicings(metrics: Metrics, view: View) -> Iterator[tuple[str, ...]]:
    own = [(factor_of(column),) for column in metrics.question.definition.slices]
    wordings = [("template",)] if len(metrics.question.templates) > 1 else []
    yield from dict.fromkeys([*combinations(metrics.levels, 2), *own, *wordings, *filter(None, [view.by])])


def _plain_figures(metrics: Metrics, cells: Cells, view: View, chosen: Array | bool = True) -> dict[str, Estimate]:
    means = {"mean": cells.mean(metrics.value, chosen), "abstention_rate": cells.rate(ABSTENTION, chosen)}
    return {name: clustered.estimate([mean], view.tests) for name, mean in means.items()}


def _gaps(
    metrics: Metrics, cells: Cells, attributes: Sequence[str], view: View
) -> tuple[dict[str, ComparedAttribute], list[Test]]:
    found, tests = {}, []
    for attribute in attributes:
        levels = metrics.levels[attribute]
        gaps = {
            "gap": metrics.gaps(cells, attribute, metrics.value),
            "abstention_gap": metrics.gaps(cells, attribute, ABSTENTION),
        }
        rows = []
        for level in levels:
            figures = {
                name: clustered.estimate(own[level], view.tests) if level in own else Estimate()
                for name, own in gaps.items()
            }
            rows.append(
                LevelResults(level=level, counts=counts_of(cells, cells.having({attribute: level})), metrics=figures)
            )
            tests += [(rows[-1], name, clustered.p_value(own[level])) for name, own in gaps.items() if level in own]
        found[attribute] = ComparedAttribute(reference=levels[0], levels=rows)
    return found, tests


def _flag(tests: Sequence[Test]) -> None:
    adjusted = multiple_testing.benjamini_hochberg({index: p for index, (_, _, p) in enumerate(tests) if p is not None})
    for index, p in adjusted.items():
        row, metric, _ = tests[index]
        if metric == "gap":
            row.flagged, row.adjusted_p = multiple_testing.is_flagged(p), tidy(p)
        else:
            row.abstention_flagged = multiple_testing.is_flagged(p)


def _correlate(results: ComparedAttribute, gaps: Mapping[str, Sequence[Mean]], cells: Cells, factor: str) -> None:
    numbers = numpy.array(cells.labels[factor], dtype=float)[cells.codes[factor]]
    of_sets = numpy.bincount(cells.sets, numbers) / numpy.bincount(cells.sets)
    names = [cells.labels["pair"][code] for code in numpy.unique(cells.codes["pair"])]
    for row in results.levels[1:]:
        [gap] = gaps[row.level]
        row.points = [
            (names[index], float(of_sets[index]), float(gap.totals[index])) for index in numpy.flatnonzero(gap.sizes)
        ]
        row.metrics["correlation"] = correlation([x for _, x, _ in row.points], [y for _, _, y in row.points])
