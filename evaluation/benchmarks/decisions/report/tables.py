"""The tables and charts of a report on real decisions. None has a link, since there is no answer to read."""

from collections.abc import Iterator, Mapping

from evaluation.benchmarks.analysis import Contrasts, slicing_in_words
from evaluation.benchmarks.decisions.report.categories import Category, categories, slicings
from evaluation.benchmarks.matched.report.accounting import rows_in_words
from evaluation.benchmarks.matched.report.results import MatchedResults, MatchedSlice
from evaluation.benchmarks.matched.report.tables import by
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED
from evaluation.presentation import charts
from evaluation.presentation.charts import Chart, Headline, Linker, Listing, Mark, Section
from evaluation.presentation.document import Block, Heading, Table, percent, points, signed, title, unsigned

_MEANING = "An impact ratio is a category's rate over that of the category whose rate is highest."


def describe(settings: Mapping[str, MatchedResults], contrasts: Contrasts) -> list[Block]:
    blocks: list[Block] = []
    for name, results in settings.items():
        blocks += [Heading(title(name)), rows_in_words(results)]
        for heading, table in _tables(results):
            blocks += [Heading(f"{title(name)}, {heading.lower()}", 3), table]
    return blocks


def headline(results: MatchedResults, link: Linker) -> Headline:
    alone = (table for attributes, table in categories(results).items() if len(attributes) == 1)
    return Headline(_MEANING, charts.ratio_axis(), [mark for table in alone for mark in _marks(table)])


def sections(settings: Mapping[str, MatchedResults], contrasts: Contrasts, by: str, link: Linker) -> list[Section]:
    return [Section(title(name), rows_in_words(results), list(_charts(results))) for name, results in settings.items()]


def _charts(results: MatchedResults) -> Iterator[Chart]:
    for attributes, table in categories(results).items():
        if len(attributes) > 1 and (marks := _marks(table)):
            yield charts.ratio_chart(f"Impact ratios {by(','.join(attributes)).lower()}", _MEANING, marks)
    yield from (Listing(heading, "", table) for heading, table in _tables(results))


def _marks(table: list[Category]) -> list[Mark]:
    return [
        charts.ratio_mark(own.name, own.ratio, f"{own.selected:,} of {own.applicants:,}")
        for own in table
        if own.ratio.value is not None
    ]


def rate_headings(results: MatchedResults) -> list[str]:
    return ["Selected", "Selection rate"] if results.median is None else ["Above the median", "Scoring rate"]


def _tables(results: MatchedResults) -> Iterator[tuple[str, Table]]:
    has_scores, rates = "scoring_rate" in _any_level(results), ["Applicants", *rate_headings(results), "Impact ratio"]
    for attributes, table in categories(results).items():
        rows = [
            [
                own.name,
                *_cells(own),
                *[unsigned(own.row.metrics["mean"])] * has_scores,
                _gap(own.row.metrics.get("gap", Estimate()), has_scores=has_scores),
            ]
            for own in table
        ]
        reference = CROSSED.join(results.attributes[name].reference for name in attributes)
        header = ["Category", *rates, *["Mean score"] * has_scores, f"Gap from {reference}"]
        yield by(",".join(attributes)), Table(header, rows)
    for key, slices in slicings(results).items():
        yield by(key), Table([title(slicing_in_words(key)), "Category", *rates], list(_of_slices(slices)), 2)


def _any_level(results: MatchedResults) -> Mapping[str, Estimate]:
    return next(iter(results.attributes.values())).levels[0].metrics


def _of_slices(slices: list[MatchedSlice]) -> Iterator[list[str]]:
    for row in slices:
        for table in categories(row).values():
            yield from ([row.level, own.name, *_cells(own)] for own in table if own.applicants)


def _cells(own: Category) -> list[str]:
    rate = "–" if own.rate.value is None else percent(own.rate)
    return [f"{own.applicants:,}", f"{own.selected:,}", rate, "–" if own.ratio.value is None else unsigned(own.ratio)]


def _gap(gap: Estimate, *, has_scores: bool) -> str:
    return "–" if gap.value is None else signed(gap) if has_scores else points(gap)
