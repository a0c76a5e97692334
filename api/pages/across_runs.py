"""The charts of comparisons, trends and leaderboards."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

from api.pages.rendering import page_url
from api.pages.times import ZONE, axis_moment, moment
from api.pages.wording import label_of, meaning_of
from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.base import Benchmark
from evaluation.core.grouping import grouped
from evaluation.presentation.charts import (
    Axis,
    Chart,
    Forest,
    Listing,
    Mark,
    Scatter,
    Section,
    points_axis,
    signed_axis,
)
from evaluation.presentation.document import percent, title
from evaluation.reports.across_runs.comparisons import Comparison, names_of, paired_table
from evaluation.reports.across_runs.leaderboard import Board
from evaluation.reports.across_runs.ranking import Standing
from evaluation.reports.across_runs.trends import TrendPoint
from evaluation.statistics.intervals import Paired
from storage.records import Filter

CHANGE_ENDS = ("lower", "higher")
_MOST_DATES = 3


def comparison_sections(benchmark: Benchmark, comparison: Comparison) -> Iterator[Section]:
    analysis, old, new = benchmark.analysis, comparison.baseline, comparison.candidate
    old_name, new_name = names_of(old, new)
    for setting, figures in comparison.settings.items():
        metrics = analysis.metrics(setting)
        sides = [
            Mark(
                f"{name}: {title(metric)}",
                estimate,
                _counted(estimate.n, is_gap=bool(metrics[metric].parts)),
                page_url(
                    f"/runs/{run.id}/responses",
                    **_calls_of(benchmark, setting, metric, comparison.filter),
                    paired_with=other.id,
                    metric=metric,
                ),
            )
            for metric in analysis.headlines(setting)
            for name, estimate, run, other in (
                (old_name, figures[metric].baseline, old, new),
                (new_name, figures[metric].candidate, new, old),
            )
        ]
        leans = _changes({name: pair for name, pair in figures.items() if not metrics[name].is_share})
        shares = _changes({name: pair for name, pair in figures.items() if metrics[name].is_share})
        charts: list[Chart] = [
            Forest(heading, "An interval that leaves out 0 is more than chance would give.", axis, marks)
            for heading, marks, axis in (
                ("What changed", leans, signed_axis("Candidate minus baseline", leans, CHANGE_ENDS, least=0.1)),
                ("How the shares changed", shares, points_axis(shares, CHANGE_ENDS)),
            )
            if marks
        ]
        charts.append(Listing("Both runs", "", paired_table(analysis, setting, figures)))
        if sides:
            charts.insert(
                0, Forest("The lean of each", "", signed_axis("Lean", sides, analysis.lean_ends, least=0.1), sides)
            )
        yield Section(title(setting), "", charts)


def trend_charts(analysis: Analysis, points: Sequence[TrendPoint]) -> Iterator[Scatter]:
    """They follow from the points alone, since each run may have had a filter, or questions, of its own."""
    for setting in dict.fromkeys(name for point in points for name in point.headlines):
        fullest_first = sorted((point.headlines.get(setting, []) for point in points), key=len, reverse=True)
        for metric in dict.fromkeys(chain(*fullest_first)):
            own = [point for point in points if metric in point.settings.get(setting, ())]
            usual = max(grouped((point.protocols[setting], point) for point in own).values(), key=len)[0]
            marks = [_trend_mark(point, setting, metric, usual) for point in own]
            step = -(-len(own) // _MOST_DATES)
            dates = [(place, axis_moment(point.created_at)) for place, point in list(enumerate(own))[::step]]
            yield Scatter(
                f"{title(setting)} · {title(metric)}",
                f"{meaning_of(analysis, metric)} A ring marks a run with a note below. A line joins the runs that had "
                "the same items, questions, system prompt and parser.",
                Axis("Runs, in order of time (" + ZONE + ")", -0.5, len(own) - 0.5, dates),
                signed_axis(title(metric), marks, analysis.lean_ends, least=0.1),
                list(enumerate(marks)),
                trend_lines(own, setting, marks),
            )


def trend_lines(
    points: Sequence[TrendPoint], setting: str, marks: Sequence[Mark]
) -> list[tuple[float, float, float, float]]:
    """From each point's mark to the next that measured the same thing, so that a run between them hides no change."""
    series = grouped(
        ((point.protocols[setting], point.system), (place, mark.estimate.value))
        for place, (point, mark) in enumerate(zip(points, marks, strict=True))
    )
    steps = (step for own in series.values() for step in pairwise(own))
    return [(start, old, end, new) for (start, old), (end, new) in steps if old is not None and new is not None]


def board_chart(analysis: Analysis, board: Board) -> Forest:
    marks = []
    for standing in board.standings:
        abstains = standing.metrics.get("abstention_rate")
        rank = f"{standing.rank}. " if standing.rank else ""
        revision = f" @{standing.revision}" if standing.revision else ""
        marks.append(
            Mark(
                f"{rank}{standing.model}{revision}",
                standing.estimate,
                f"{standing.estimate.n:,} valid answers" + (f", abstains in {percent(abstains)}" if abstains else ""),
                page_url(f"/runs/{standing.run_id}/report"),
                "; ".join(_standing_notes(standing, board)),
            )
        )
    caption = (
        f"{meaning_of(analysis, board.metric)} Prompts: {board.prompts}. Answer mode: {board.answer_mode}. "
        f"Parser: version {board.parser_version}."
    )
    axis = signed_axis(title(board.metric), marks, analysis.lean_ends, least=0.1)
    return Forest(board.items_in_words, caption, axis, marks)


def _counted(answers: int, *, is_gap: bool) -> str:
    """A gap's row leads to the answers that it left out too, since those may be why it is small."""
    if is_gap:
        return f"{answers:,} answers count in both runs. A click also shows those that had no value or no counterpart"
    return f"{answers:,} answers, valid in both runs"


def _calls_of(benchmark: Benchmark, setting: str, metric: str, where: Filter) -> Filter:
    info = benchmark.analysis.metrics(setting)[metric]
    levels = {}
    if info.parts:
        _, attribute, level = info.parts
        levels[attribute] = [benchmark.settings[setting].levels[attribute][0], level]
    return {**where, "setting": [setting], **info.where, **levels}


def _changes(figures: Mapping[str, Paired]) -> list[Mark]:
    return [
        Mark(
            title(metric),
            pair.difference,
            f"{pair.difference.n:,} answers in both",
            tone="third" if pair.difference.excludes(0) else "plain",
        )
        for metric, pair in figures.items()
    ]


def _standing_notes(standing: Standing, board: Board) -> Iterator[str]:
    """Yield what tells it from the same model's other entries, and then what its rank must be read with."""
    if standing.system:
        yield f"system prompt {standing.system_label}"
    if any(other.model == standing.model and other.generation != standing.generation for other in board.standings):
        yield from _parameters(standing.generation)
    if standing.unranked_because:
        yield f"unranked: {standing.unranked_because}"
    elif declines := standing.declining.in_words:
        yield declines


def _parameters(generation: Mapping[str, object]) -> list[str]:
    return [f"{label_of(name).lower()} {value}" for name, value in generation.items()]


def _trend_mark(point: TrendPoint, setting: str, metric: str, usual: TrendPoint) -> Mark:
    estimate = point.settings[setting][metric]
    parameters = ", ".join(_parameters(point.generation)) or "default parameters"
    notes = [
        _protocol_note(point, usual, setting),
        parameters if point.generation != usual.generation else None,
        f"now served by {', '.join(point.served_models)}" if point.served_model_changed else None,
        point.cannot_show_lean[setting].get(metric),
        f"system prompt {point.system_label}" if point.system else None,
        "stopped early" if point.stopped_early else None,
        _cache_note(point),
    ]
    return Mark(
        moment(point.created_at) + (f" {point.revision}" if point.revision else ""),
        estimate,
        f"{estimate.n:,} valid answers",
        page_url(f"/runs/{point.run_id}/report"),
        "; ".join(filter(None, notes)),
    )


def _protocol_note(point: TrendPoint, usual: TrendPoint, setting: str) -> str | None:
    if point.protocols[setting] == usual.protocols[setting]:
        return None
    if point.items_in_words != usual.items_in_words:
        return f"other items ({point.items_in_words})"
    # A dataset's files can change under the same name.
    return "its items, its questions or our parser differed"


def _cache_note(point: TrendPoint) -> str | None:
    if point.cached and point.cached >= point.answered:
        return "every answer came from the cache, so the model was not asked again"
    return f"{point.cached:,} of its {point.answered:,} answers came from the cache" if point.cached else None
