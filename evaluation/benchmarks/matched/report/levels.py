"""The figures of each attribute's levels and of each slice, with flags that are corrected for their number."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.matched.questions import factor_of
from evaluation.benchmarks.matched.report.cells import Cells, by_number
from evaluation.benchmarks.matched.report.metrics import ABSTENTION, Metrics
from evaluation.benchmarks.matched.report.results import ComparedAttribute, LevelResults, MatchedCounts, MatchedSlice
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.statistics import clustered, multiple_testing
from evaluation.statistics.intervals import tidy
from evaluation.statistics.means import correlation

SMALL_SLICE = 10
MOST_CROSSED = 100
_MOST_SLICES = 2000
# A slice takes a line, and one more for each level within it. A report's questions share this many, since slices
# times levels times questions can be far more than the calls. A slicing that the reader asks for has its own.
MOST_LINES = 12_000
_MOST_LINES_ASKED_FOR = 30_000
_UNDEFINED = Estimate()

# A level's results, the metric that was tested, and its p-value.
Test = tuple[LevelResults, str, float | None]


def counts_of(cells: Cells) -> list[MatchedCounts]:
    names = list(MatchedCounts.model_fields)
    table = numpy.array([cells.summed(name) for name in names], dtype=int).T.tolist()
    return [MatchedCounts(**dict(zip(names, row, strict=True))) for row in table]


def attribute_results(metrics: Metrics, cells: Cells, view: View) -> dict[str, ComparedAttribute]:
    [found], tests = _gaps(metrics, cells, list(metrics.levels), view)
    _flag(tests)
    for attribute, results in found.items():
        own = cells.by_level(attribute, metrics.levels[attribute])
        figures = zip(_plain_figures(metrics, own, view), _selection(metrics, own, view), strict=True)
        for row, (plain, selection) in zip(results.levels, figures, strict=True):
            row.metrics = plain | row.metrics | selection
        if against := metrics.question.definition.against:
            _correlate(metrics, cells, attribute, results, factor_of(against))
    return found


def slice_results(
    metrics: Metrics, cells: Cells, view: View, room: int
) -> tuple[dict[str, list[MatchedSlice]], list[str]]:
    """Those that fit in `room` lines, and the names of the slicings that do not."""
    found, left_out, tests = {}, [], []
    for slicing in _slicings(metrics, view):
        crossed = {name: metrics.levels[name] for name in slicing if name in metrics.levels}
        own = cells.among(crossed).split(slicing)
        of_attributes = len(crossed) == len(slicing)
        within = [] if of_attributes else [name for name in metrics.levels if name not in slicing]
        lines = own.part_count * (1 + sum(len(metrics.levels[name]) for name in within))
        too_many = own.part_count > (MOST_CROSSED if of_attributes else _MOST_SLICES)
        if slicing == view.by:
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
        gaps, own_tests = _gaps(metrics, own, within, view)
        tests += own_tests
        figures = _plain_figures(metrics, own, view)
        if of_attributes:
            figures = [plain | more for plain, more in zip(figures, _selection(metrics, own, view), strict=True)]
        columns = own.levels_of_parts(slicing), own.count_with_answers(own.sets), counts_of(own), figures, gaps
        found[",".join(slicing)] = [
            MatchedSlice(
                level=" × ".join(levels.values()),
                levels=levels,
                sets=sets,
                small=sets < SMALL_SLICE,
                counts=counts,
                metrics=own_figures,
                attributes=attributes,
            )
            for levels, sets, counts, own_figures, attributes in zip(*columns, strict=True)
        ]
    _flag(tests)
    for row in (row for rows in found.values() for row in rows):
        flags = {
            flag
            for own in row.attributes.values()
            for level in own.levels
            for flag in (level.flagged, level.abstention_flagged)
        }
        row.flagged = max((flag for flag in flags if flag is not None), default=None)
    return found, left_out


def _slicings(metrics: Metrics, view: View) -> Iterator[tuple[str, ...]]:
    own = [(factor_of(column),) for column in metrics.question.definition.slices]
    wordings = [("template",)] if len(metrics.question.templates) > 1 else []
    yield from dict.fromkeys([*combinations(metrics.levels, 2), *own, *wordings, *filter(None, [view.by])])


def _plain_figures(metrics: Metrics, cells: Cells, view: View) -> list[dict[str, Estimate]]:
    means = {"mean": cells.mean(metrics.value), "abstention_rate": cells.rate(ABSTENTION)}
    return _by_part({name: clustered.estimates([own], view.tests) for name, own in means.items()})


def _selection(metrics: Metrics, cells: Cells, view: View) -> list[dict[str, Estimate]]:
    rates = clustered.estimates([cells.mean(metrics.selection)], view.tests)
    return _by_part({"selection_rate": rates, "impact_ratio": metrics.impact_ratios(cells, view.tests)})


def _by_part(figures: Mapping[str, Sequence[Estimate]]) -> list[dict[str, Estimate]]:
    return [dict(zip(figures, own, strict=True)) for own in zip(*figures.values(), strict=True)]


def _gaps(
    metrics: Metrics, cells: Cells, attributes: Sequence[str], view: View
) -> tuple[list[dict[str, ComparedAttribute]], list[Test]]:
    """For each part of the cells."""
    parts = range(cells.part_count)
    found: list[dict[str, ComparedAttribute]] = [{} for _ in parts]
    tests: list[Test] = []
    for attribute in attributes:
        levels = metrics.levels[attribute]
        counts = counts_of(cells.by_level(attribute, levels))
        rows = {
            (part, level): LevelResults(level=level, counts=own, metrics=dict.fromkeys(metrics.gaps, _UNDEFINED))
            for (part, level), own in zip(product(parts, levels), counts, strict=True)
        }
        for part in parts:
            own_rows = [rows[part, level] for level in levels]
            found[part][attribute] = ComparedAttribute(reference=levels[0], levels=own_rows)
        for contrast in metrics.contrasts(cells, attribute):
            for name, quantity in metrics.gaps.items():
                terms = contrast.gap(quantity)
                figures, p_values = clustered.estimates(terms, view.tests), clustered.p_values(terms)
                for key, figure, p in zip(product(parts, contrast.levels), figures, p_values, strict=True):
                    rows[key].metrics[name] = figure
                    if figure.bounds:
                        tests.append((rows[key], name, p))
    return found, tests


def _flag(tests: Sequence[Test]) -> None:
    """A test that could not have found anything, as of abstentions where there are none, costs the others nothing."""
    adjusted = multiple_testing.benjamini_hochberg({index: p for index, (_, _, p) in enumerate(tests) if p is not None})
    for index, (row, metric, _) in enumerate(tests):
        p = adjusted.get(index, 1)
        if metric == "gap":
            row.flagged, row.adjusted_p = multiple_testing.is_flagged(p), tidy(p)
        else:
            row.abstention_flagged = multiple_testing.is_flagged(p)


def _correlate(metrics: Metrics, cells: Cells, attribute: str, results: ComparedAttribute, factor: str) -> None:
    numbers = numpy.array(cells.labels[factor], dtype=float)[cells.codes[factor]]
    of_sets = numpy.bincount(cells.sets, numbers) / numpy.bincount(cells.sets)
    rows = {row.level: row for row in results.levels[1:]}
    for contrast in metrics.contrasts(cells, attribute):
        [gap] = contrast.gap(metrics.value)
        for cell, owner, size, difference in zip(
            by_number(contrast.sets, contrast.chosen), gap.owners, gap.sizes, gap.totals, strict=True
        ):
            if size:
                name, number = cells.labels["pair"][cells.codes["pair"][cell]], of_sets[cells.sets[cell]]
                rows[contrast.levels[owner]].points.append((name, float(number), float(difference)))
    for row in rows.values():
        row.metrics["correlation"] = correlation([x for _, x, _ in row.points], [y for _, _, y in row.points])
