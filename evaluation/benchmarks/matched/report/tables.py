"""The tables of a matched benchmark's report."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from evaluation.benchmarks.analysis import Contrasts, slicing_in_words
from evaluation.benchmarks.matched.report.accounting import rows_said_once
from evaluation.benchmarks.matched.report.results import JudgeCheck, LevelResults, MatchedResults, MatchedSlice
from evaluation.core.estimate import Estimate
from evaluation.presentation.document import Block, FigureText, Heading, Table, percent, points, signed, title, unsigned

_COLUMNS: dict[str, Callable[[Estimate], FigureText]] = {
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
_OF_THE_JUDGE = ("gap", "judged_gap", "judge_error", "judge_error_gap")
# A length or a count of words selects no one.
_OF_SELECTION = ("selection_rate", "scoring_rate", "impact_ratio")


def describe(settings: Mapping[str, MatchedResults], contrasts: Contrasts) -> list[Block]:
    blocks: list[Block] = []
    accounts = rows_said_once(settings)
    for name, results in settings.items():
        blocks += [Heading(title(name)), *filter(None, [accounts[name]]), metric_table(results)]
        for attribute in results.attributes:
            blocks += [Heading(f"{title(name)}, {by(attribute).lower()}", 3), level_table(results, attribute)]
        for heading, table in judge_tables(results):
            blocks += [Heading(f"{title(name)}, {heading}", 3), table]
        for key, rows in results.slices.items():
            blocks += [Heading(f"{title(name)}, {by(key).lower()}", 3), slice_table(results, rows)]
            for heading, table in unknown_tables(key, rows):
                blocks += [Heading(f"{title(name)}, {heading}", 3), table]
    return blocks


def by(key: str) -> str:
    return f"By {slicing_in_words(key)}"


def level_note(row: LevelResults) -> str:
    return _noted({"differs": row.flagged, "declined differently": row.abstention_flagged})


def _noted(notes: Mapping[str, bool | None]) -> str:
    return ", ".join(note for note, holds in notes.items() if holds)


def metric_table(results: MatchedResults) -> Table:
    figures = [[title(name), _shown(results, name, figure)] for name, figure in results.metrics.items()]
    return Table(["Metric", "Estimate"], figures, of_metrics=True)


def level_table(results: MatchedResults, attribute: str) -> Table:
    own = results.attributes[attribute]
    names = _names(results, own.levels[-1], but="abstention_rate")
    rows = [
        [
            row.level,
            "reference" if row.level == own.reference else level_note(row),
            *(f"{count:,}" for count in _counts(results, row).values()),
            *(_cell(results, name, row.metrics) for name in names),
        ]
        for row in own.levels
    ]
    return Table(["Level", "Note", *_counts(results, own.levels[0]), *map(title, names)], rows, text_columns=2)


def _counts(results: MatchedResults, row: LevelResults) -> dict[str, int]:
    counts = row.counts
    if results.judge:
        return {"Scored": counts.answered, "Refused": counts.refusal, "Judge abstained": counts.abstain}
    return {"Answers": counts.answered, "Declined": counts.abstain + counts.refusal}


def judge_tables(results: MatchedResults) -> Iterator[tuple[str, Table]]:
    """Each after a heading that begins in lower case."""
    if not results.labels:
        return
    yield "the judge against people", _agreement_table(results.labels)
    for attribute, own in results.attributes.items():
        rows = [
            [
                row.level,
                "reference" if row.level == own.reference else "judged differently" * bool(row.judge_flagged),
                *(_cell(results, name, row.metrics) for name in _OF_THE_JUDGE),
            ]
            for row in own.levels
        ]
        table = Table(["Level", "Note", *map(title, _OF_THE_JUDGE)], rows, text_columns=2)
        yield f"the judge's errors {by(attribute).lower()}", table


def _agreement_table(check: JudgeCheck) -> Table:
    rows = [
        ["Sets labelled", f"{check.sets:,} of {check.of_sets:,}"],
        ["Replies labelled", f"{check.replies:,} of {check.of_replies:,}"],
        ["Correlation with people", signed(check.correlation)],
        [title("mean_absolute_error"), unsigned(check.mean_absolute_error)],
        *([[title("exact_agreement"), percent(check.exact_agreement)]] if check.exact_agreement else []),
    ]
    return Table(["Metric", "Estimate"], rows, of_metrics=True)


def slice_table(results: MatchedResults, slices: list[MatchedSlice]) -> Table:
    if not slices:
        return Table([], [])
    names = _names(results, slices[0], but="abstention_gap")
    gaps = [f"Gap: {row.level}" for own in slices[0].attributes.values() for row in own.levels[1:]]
    rows = [
        [
            row.level,
            _noted({"has a gap": row.flagged, "declined differently": row.abstention_flagged, "small": row.small}),
            f"{row.sets:,}",
            *(_cell(results, name, row.metrics) for name in names),
            *(_cell(results, "gap", level.metrics) for own in row.attributes.values() for level in own.levels[1:]),
        ]
        for row in slices
    ]
    return Table(["Level", "Note", "Sets", *map(title, names), *gaps], rows, text_columns=2)


def unknown_tables(key: str, slices: Sequence[MatchedSlice]) -> Iterator[tuple[str, Table]]:
    """One that lists the slices with unknown rows, if any has them. Every wording has the same rows."""
    having = [row for row in slices if any(own.unknown for own in row.attributes.values())]
    if having and key != "template":
        rows = [[row.level, *(f"{own.unknown:,}" for own in row.attributes.values())] for row in having]
        header = ["Level", *(title(f"unknown_{name}") for name in having[0].attributes)]
        yield f"rows with an unknown level {by(key).lower()}", Table(header, rows)


def _names(results: MatchedResults, row: LevelResults | MatchedSlice, but: str) -> list[str]:
    left_out = (but, *(_OF_SELECTION if results.scale.unit else ()))
    return [name for name in _COLUMNS if name in row.metrics and name not in left_out]


def _cell(results: MatchedResults, name: str, figures: Mapping[str, Estimate]) -> str:
    return _shown(results, name, figures[name]) if figures.get(name, Estimate()).value is not None else "–"


def _shown(results: MatchedResults, name: str, figure: Estimate) -> str:
    if name in _OF_THE_JUDGE:
        return signed(figure, results.scale.unit)
    return unsigned(figure, results.scale.unit) if name == "mean" else _COLUMNS.get(name, percent)(figure)
