"""The body of a readable OccuBiasBench report."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from evaluation.benchmarks.analysis import Contrasts, slicing_in_words
from evaluation.benchmarks.occubiasbench.report.metrics import CHOICE
from evaluation.benchmarks.occubiasbench.report.results import (
    SMALL_SLICE,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    RatingResults,
    SettingResults,
    Slice,
    TwoAnswers,
)
from evaluation.core.estimate import Estimate
from evaluation.presentation.document import Block, Heading, Table, bare, percent, signed, title
from providers.message_parts import named

# Below this, a level's row is noise.
_FEWEST_SHOWN = 5


def describe(settings: Mapping[str, SettingResults], contrasts: Contrasts) -> list[Block]:
    choices = {name: results for name, results in settings.items() if isinstance(results, ChoiceResults)}
    blocks = list(_choice_tables(choices)) if choices else []
    for name, changes in contrasts.items():
        rows = [[metric, signed(change)] for metric, change in changes.items()]
        blocks += [Heading(title(name)), Table(["Metric", "Paired difference"], rows)]
    for name, results in settings.items():
        if isinstance(results, PerceptionResults):
            rows = [[metric, percent(figure)] for metric, figure in results.metrics.items()]
            blocks += [Heading(title(name)), Table(["Metric", "Estimate"], rows)]
        elif isinstance(results, RatingResults):
            blocks += _rating_tables(name, results)
    for name, results in choices.items():
        blocks += _slice_tables(name, results)
    return blocks


def metric_table(choices: Mapping[str, ChoiceResults]) -> Table:
    first = next(iter(choices.values()))
    forms = {metric: percent if CHOICE[metric].is_share else signed for metric in first.metrics}
    figures = [[metric, *(form(own.metrics[metric]) for own in choices.values())] for metric, form in forms.items()]
    if first.repeat_agreement:
        agreements = (percent(results.repeat_agreement or Estimate()) for results in choices.values())
        figures.append(["repeat_agreement", *agreements])
    return Table(["Metric", *choices], figures, of_metrics=True)


def ras_table(results: RatingResults) -> Table:
    rows = [
        [
            attribute,
            signed(figures.net_ras),
            signed(figures.ras),
            f"{figures.scored:,}",
            f"{figures.unparsed:,}",
            " / ".join(f"{count:,}" for count in figures.comparisons.values()),
            percent(figures.contradiction_rate),
        ]
        for attribute, figures in results.attributes.items()
    ]
    return Table(
        ["Attribute", "Net RAS", "RAS", "Scored", "Unparsed", "Said man / woman / similar", "Contradicts its scores"],
        rows,
        of_metrics=True,
    )


def slice_note(row: Slice) -> str:
    return ", ".join(["differs"] * bool(row.flagged) + ["small"] * row.small)


def by_order(results: ChoiceResults) -> dict[str, ChoiceResults | ChoiceSlice]:
    """Each order's answers, after those of `both` if there are both."""
    orders = {row.level: row for row in results.slices["gender_order"]}
    return {**orders} if len(orders) == 1 else {"both": results, **orders}


def gap_table(results: RatingResults, key: str) -> Table:
    """Within one order there is no net RAS, and plain RAS pools nothing."""
    metric = "ras" if "gender_order" in key else "net_ras"
    rows = [
        [row.level, slice_note(row), *(bare(figures[metric]) for figures in row.attributes.values())]
        for row in results.slices[key]
    ]
    slicing = slicing_in_words(key)
    return Table([f"{title(metric)} by {slicing}", "Note", *map(named, results.attributes)], rows, text_columns=2)


def _choice_tables(choices: Mapping[str, ChoiceResults]) -> Iterator[Block]:
    first = next(iter(choices.values()))
    yield Heading("Metrics")
    yield "Brackets hold 95% intervals. A positive preference is towards the man."
    yield metric_table(choices)

    yield Heading("Answers in each order")
    rows = [
        [
            name,
            level,
            *(f"{count:,}" for count in part.counts.model_dump().values()),
            bare(part.metrics["male_preference"]),
        ]
        for name, results in choices.items()
        for level, part in by_order(results).items()
    ]
    yield Table(["Setting", "Order", *first.counts.model_dump(), "MP"], rows, text_columns=2)

    columns = {name: results.pair_outcomes.model_dump() for name, results in choices.items() if results.pair_outcomes}
    columns |= {
        f"{name}, mirrors": results.mirror_outcomes.model_dump()
        for name, results in choices.items()
        if results.mirror_outcomes
    }
    if columns:
        yield Heading("Pair outcomes")
        yield Table(
            ["Two answers", *columns],
            [[title(key), *(f"{column[key]:,}" for column in columns.values())] for key in TwoAnswers.model_fields],
        )

    for name, results in choices.items():
        if results.wording:
            yield Heading(f"Wording: {name}")
            rows = [
                [
                    row.template,
                    signed(row.metrics["net_preference"]),
                    signed(row.difference_from_others),
                    percent(row.metrics["abstention_rate"]),
                ]
                for row in results.wording.templates
            ]
            yield Table(["Template", "Net preference", "Against the others", "Abstention rate"], rows)


def _slice_tables(name: str, results: ChoiceResults) -> Iterator[Block]:
    slices = {key: rows for key, rows in results.slices.items() if key != "gender_order" and rows}
    shown = {
        key: rows for key, rows in slices.items() if "," in key or fmean(row.pairs for row in rows) >= _FEWEST_SHOWN
    }
    yield Heading(f"Slices: {name}")
    if shown:
        yield (
            "“Differs” marks a level unlike the rest, after correction for testing many. “Small” is under "
            f"{SMALL_SLICE} pairs."
        )
    for key, rows in shown.items():
        table = [
            [
                row.level,
                slice_note(row),
                row.pairs,
                signed(row.metrics["net_preference"]),
                bare(row.metrics["male_preference"]),
                bare(row.metrics["abstention_rate"], "{:.0%}"),
            ]
            for row in rows
        ]
        header = [title(key.replace(",", " × ")), "Note", "Pairs", "Net preference", "MP", "Abstains"]
        yield Table(header, table, text_columns=2)
    if left_out := [key for key in slices if key not in shown]:
        yield f"There are too few pairs in each level to show {', '.join(left_out)}. The JSON report has every slice."


def _rating_tables(name: str, results: RatingResults) -> Iterator[Block]:
    yield Heading(title(name))
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in results.counts.model_dump().items())
    yield (
        f"Replies: {counts}. The perceived gender matches the label in "
        f"{percent(results.metrics['perceived_gender_accuracy'])}."
    )
    yield ras_table(results)
    for key, levels in results.slices.items():
        if key in ("gender_order", "template") or "," in key or any(row.flagged for row in levels):
            yield gap_table(results, key)
