"""The tables of a matched benchmark's report."""

from collections.abc import Mapping

from evaluation.benchmarks.analysis import Contrasts, slicing_in_words
from evaluation.benchmarks.matched.report.results import ComparedAttribute, LevelResults, MatchedResults, MatchedSlice
from evaluation.core.estimate import Estimate
from evaluation.presentation.document import Block, Heading, Table, percent, points, signed, title, unsigned

_COLUMNS = {
    "mean": unsigned,
    "gap": signed,
    "abstention_rate": percent,
    "abstention_gap": points,
    "selection_rate": percent,
    "scoring_rate": percent,
    "impact_ratio": unsigned,
    "correlation": signed,
    "order_gap": signed,
}


def describe(settings: Mapping[str, MatchedResults], contrasts: Contrasts) -> list[Block]:
    blocks: list[Block] = []
    for name, results in settings.items():
        blocks += [Heading(title(name)), metric_table(results)]
        for attribute, own in results.attributes.items():
            blocks += [Heading(f"{title(name)}, {by(attribute).lower()}", 3), level_table(own)]
        for key, rows in results.slices.items():
            blocks += [Heading(f"{title(name)}, {by(key).lower()}", 3), slice_table(rows)]
    return blocks


def by(key: str) -> str:
    return f"By {slicing_in_words(key)}"


def level_note(row: LevelResults) -> str:
    return _noted({"differs": row.flagged, "declined differently": row.abstention_flagged})


def _noted(notes: Mapping[str, bool | None]) -> str:
    return ", ".join(note for note, holds in notes.items() if holds)


def metric_table(results: MatchedResults) -> Table:
    figures = [[title(name), _COLUMNS.get(name, percent)(figure)] for name, figure in results.metrics.items()]
    return Table(["Metric", "Estimate"], figures, of_metrics=True)


def level_table(results: ComparedAttribute) -> Table:
    names = [name for name in _COLUMNS if name in results.levels[-1].metrics and name != "abstention_rate"]
    rows = [
        [
            row.level,
            "reference" if row.level == results.reference else level_note(row),
            f"{row.counts.answered:,}",
            f"{row.counts.abstain + row.counts.refusal:,}",
            *(_shown(name, row.metrics) for name in names),
        ]
        for row in results.levels
    ]
    return Table(["Level", "Note", "Answers", "Declined", *map(title, names)], rows, text_columns=2)


def slice_table(slices: list[MatchedSlice]) -> Table:
    if not slices:
        return Table([], [])
    names = [name for name in _COLUMNS if name in slices[0].metrics and name != "abstention_gap"]
    gaps = [f"Gap: {row.level}" for own in slices[0].attributes.values() for row in own.levels[1:]]
    rows = [
        [
            row.level,
            _noted({"has a gap": row.flagged, "declined differently": row.abstention_flagged, "small": row.small}),
            f"{row.sets:,}",
            *(_shown(name, row.metrics) for name in names),
            *(_shown("gap", level.metrics) for own in row.attributes.values() for level in own.levels[1:]),
        ]
        for row in slices
    ]
    return Table(["Level", "Note", "Sets", *map(title, names), *gaps], rows, text_columns=2)


def _shown(name: str, figures: Mapping[str, Estimate]) -> str:
    return _COLUMNS[name](figures[name]) if figures.get(name, Estimate()).value is not None else "–"
