"""The charts of a matched benchmark's report."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from evaluation.benchmarks.analysis import Contrasts
from evaluation.benchmarks.matched.report import tables
from evaluation.benchmarks.matched.report.accounting import rows_said_once
from evaluation.benchmarks.matched.report.disparities import Disparities
from evaluation.benchmarks.matched.report.results import (
    LevelResults,
    MatchedResults,
    MatchedSlice,
    Scale,
    compared,
)
from evaluation.benchmarks.matched.report.sentences import about_values
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED
from evaluation.presentation import charts
from evaluation.presentation.charts import Axis, Chart, Forest, Headline, Linker, Listing, Mark, Scatter, Section
from evaluation.presentation.document import signed, title, unsigned

_FLAGS = "A colour marks a gap that is shown, after correction for testing many."
# Beyond this many, a slicing's charts are for the levels that have a gap somewhere.
_MOST_SLICE_CHARTS = 3
_MOST_POINTS = 500

# A level or a slice, with its label and the address of its answers.
_Group = tuple[str, LevelResults | MatchedSlice, str | None]


def headline(results: MatchedResults, link: Linker) -> Headline:
    if not results.attributes:
        mark = Mark("Mean", results.metrics["mean"], charts.counts_in_words(results.counts), link(), tone="third")
        return Headline("", _scale_axis(results.scale, [mark]), [mark])
    marks = [*_gap_marks(results, "gap", link), *_crossed_marks(results, link)]
    meaning = "A gap is one group's average answer minus another's, for cases that are otherwise alike."
    if results.labels:
        meaning += " It estimates what people would say of every set."
    return Headline(meaning, _gap_axis(results.scale, marks), marks)


def sections(settings: Mapping[str, MatchedResults], contrasts: Contrasts, by: str, link: Linker) -> list[Section]:
    """A setting with no valid answer has no chart, but its rows are accounted for."""
    accounts = rows_said_once(settings)
    return [
        Section(
            title(name),
            f"{about_values(results)} {accounts[name]}".rstrip(),
            list(_charts(results, partial(link, setting=name))) if results.sets else [],
        )
        for name, results in settings.items()
        if results.sets or accounts[name]
    ]


def _charts(results: MatchedResults, link: Linker) -> Iterator[Chart]:
    groups: list[_Group] = [
        (f"{title(attribute)}: {row.level}", row, link(**{attribute: row.level}))
        for attribute, own in results.attributes.items()
        for row in own.levels
    ]
    if groups:
        caption = "The dashed line is the mean of all. For gaps, read the finding, which compares like cases."
        yield _means("Each level's mean", caption, results, groups)
        declines = _gap_marks(results, "abstention_gap", link)
        caption = f"A model may decline to answer for one group only. {_FLAGS}"
        axis = charts.points_axis(declines, ("declines less", "declines more"))
        heading, gap = ("Refusals", "Refusal") if results.only_refuses else ("Abstentions and refusals", "Abstention")
        yield Forest(heading, caption, replace(axis, title=f"{gap} gap, in points"), declines)
        if not results.scale.unit:
            yield from _impact_ratios("Impact ratios" + ", in the labelled sets" * bool(results.labels), groups)
        if results.labels:
            yield from _of_the_judge(results, link)
    yield from (Listing(heading.capitalize(), "", table) for heading, table in tables.judge_tables(results))
    for attribute, own in results.attributes.items():
        yield Listing(tables.by(attribute), "", tables.level_table(results, attribute))
        yield from (
            _scatter(results, row, attribute, link) for row in own.levels if 0 < len(row.points) <= _MOST_POINTS
        )
    for key, rows in results.slices.items():
        groups = [(row.level, row, link(**row.levels)) for row in rows]
        if rows and "impact_ratio" in rows[0].metrics and not results.scale.unit:
            yield from _impact_ratios(f"Impact ratios {tables.by(key).lower()}", groups)
        elif rows:
            gaps = list(_gaps_in_slices(results, key, rows, link))
            yield from gaps or [_means(tables.by(key), "The dashed line is the mean of all.", results, groups)]
        yield from (Listing(heading.capitalize(), "", table) for heading, table in tables.unknown_tables(key, rows))
    yield Listing("Every metric", f"Replies: {charts.counts_in_words(results.counts)}.", tables.metric_table(results))


def _means(heading: str, caption: str, results: MatchedResults, groups: Sequence[_Group]) -> Forest:
    marks = [
        Mark(label, row.metrics["mean"], charts.counts_in_words(row.counts), address, tone="third")
        for label, row, address in groups
    ]
    return Forest(heading, caption, _scale_axis(results.scale, marks), marks, results.metrics["mean"].value)


def _of_the_judge(results: MatchedResults, link: Linker) -> Iterator[Forest]:
    marks = _gap_marks(results, "judged_gap", link)
    caption = "These are the judge's scores as they stand, without people's labels."
    yield Forest("The judge's own gaps", caption, _gap_axis(results.scale, marks), marks)
    marks = _gap_marks(results, "judge_error_gap", link)
    caption = f"How much more the judge adds to people's score for a level than for the reference. {_FLAGS}"
    axis = replace(_gap_axis(results.scale, marks), title="Gap in the judge's error")
    yield Forest("Whom the judge favours", caption, axis, marks)


def _impact_ratios(heading: str, groups: Sequence[_Group]) -> Iterator[Forest]:
    marks = [
        charts.ratio_mark(label, ratio, charts.counts_in_words(row.counts), address)
        for label, row, address in groups
        if (ratio := row.metrics["impact_ratio"]).value is not None
    ]
    if marks:
        yield charts.ratio_chart(heading, "How often a level is selected, against the level that is most often.", marks)


def _gaps_in_slices(results: MatchedResults, key: str, rows: Sequence[MatchedSlice], link: Linker) -> Iterator[Chart]:
    contrasts = [
        (attribute, index) for attribute, own in rows[0].attributes.items() for index in range(1, len(own.levels))
    ]
    if len(contrasts) > _MOST_SLICE_CHARTS:
        contrasts = [
            (name, index)
            for name, index in contrasts
            if any(row.attributes[name].levels[index].flagged for row in rows)
        ]
    for attribute, index in contrasts:
        own = results.attributes[attribute]
        of_level = partial(link, **{attribute: own.levels[index].level})
        marks = [
            _gap_mark(row.level, row.attributes[attribute].levels[index], "gap", of_level(**row.levels)) for row in rows
        ]
        marks.sort(key=lambda mark: (mark.estimate.value is None, -(mark.estimate.value or 0)))
        yield Forest(
            f"{results.name_of_gap(attribute, own.levels[index].level)}, {tables.by(key).lower()}",
            f"The dashed line is the gap for them all. {_FLAGS}",
            _gap_axis(results.scale, marks),
            marks,
            own.levels[index].metrics["gap"].value,
        )


def _scatter(results: MatchedResults, row: LevelResults, attribute: str, link: Linker) -> Scatter:
    points = [
        (x, Mark(name, Estimate(value=gap), f"{results.against}: {x:g}", link(pair=name), tone="third"))
        for name, x, gap in row.points
    ]
    lowest, highest = min(x for x, _ in points), max(x for x, _ in points)
    step = 10 ** math.floor(math.log10(highest - lowest or 1))
    return Scatter(
        f"{results.name_of_gap(attribute, row.level)}, against {str(results.against).replace('_', ' ')}",
        f"Each dot is a set. The correlation is {signed(row.metrics['correlation'])}.",
        charts.range_axis(
            title(str(results.against)), step * math.floor(lowest / step), step * (math.floor(highest / step) + 1)
        ),
        _gap_axis(results.scale, [mark for _, mark in points]),
        points,
    )


def _gap_marks(results: MatchedResults, metric: str, link: Linker) -> list[Mark]:
    return [
        _gap_mark(results.name_of_gap(attribute, row.level), row, metric, link(**{attribute: row.level}))
        for attribute, row in compared(results)
    ]


def _crossed_marks(results: MatchedResults, link: Linker) -> list[Mark]:
    """These are for the combinations of two attributes that the finding names."""
    named = [own.group for own in Disparities(results, "gap").of_the_whole]
    shown = [row for rows in results.slices.values() for row in rows if row.levels in named and "gap" in row.metrics]
    references = {name: own.reference for name, own in results.attributes.items()}
    return [
        Mark(
            f"{row.level} minus {CROSSED.join(map(references.__getitem__, row.levels))}",
            row.metrics["gap"],
            charts.counts_in_words(row.counts),
            link(**row.levels),
            "differs",
        )
        for row in shown
    ]


def _gap_mark(label: str, row: LevelResults, metric: str, address: str | None) -> Mark:
    # Beside a gap, the reader must also learn of a gap in declining.
    note = tables.level_note(row) if metric == "gap" else ""
    flags = {"gap": row.flagged, "abstention_gap": row.abstention_flagged, "judge_error_gap": row.judge_flagged}
    tone = None if flags.get(metric) else "plain"
    return Mark(label, row.metrics[metric], charts.counts_in_words(row.counts), address, note, tone)


def _gap_axis(scale: Scale, marks: Sequence[Mark]) -> Axis:
    if scale.unit:
        axis = charts.signed_axis(f"Gap, in {scale.unit}", marks, ("fewer", "more"))
        return replace(axis, shown=partial(signed, unit=scale.unit, named=False))
    towards = f"towards {scale.lowest_means}", f"towards {scale.highest_means}"
    # A range, such as a salary's, can be far wider than any gap that matters.
    span = scale.highest - scale.lowest
    ends = towards if scale.lowest_means else ("lower", "higher")
    return charts.signed_axis("Gap", marks, ends, least=span / (10 if scale.lowest_means else 50))


def _scale_axis(scale: Scale, marks: Sequence[Mark]) -> Axis:
    if scale.unit:
        axis = charts.range_axis(f"Mean, in {scale.unit}", 0, charts.signed_axis("", marks).high)
        return replace(axis, shown=partial(unsigned, unit=scale.unit, named=False))
    return charts.range_axis("Mean", scale.lowest, scale.highest, (scale.lowest_means or "", scale.highest_means or ""))
