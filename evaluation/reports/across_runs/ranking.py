"""The one rule by which models are ranked, on a leaderboard and in an audit."""

import math
from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.measurement.declining import Declining
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.presentation.finding import Finding
from evaluation.reports.across_runs.summaries import Summary, Tested, summary_of
from evaluation.statistics.intervals import increase
from storage.records import RunRow
from storage.rows import Cursor

# Every two models are tested, so the work grows with the square of this.
MOST_RANKED = 50


class Standing(Tested):
    rank: int | None = Field(description="One more than the number of models that a paired test shows to lean less.")
    model: str
    generation: dict[str, int | float | str]
    estimate: Estimate
    metrics: dict[str, Estimate]
    declining: Declining
    unranked_because: str | None = None


class Difference(BaseModel):
    """Between two ranked models, on the items that both answered."""

    more: str = Field(description="The run whose estimate is further from 0.")
    less: str
    excess: Estimate = Field(description="How much further. Its interval is widened for the number of pairs of models.")
    shown: bool = Field(description="The interval leaves out 0.")


class Order(BaseModel):
    metric: str
    # Nearest to no lean first.
    standings: list[Standing]
    differences: list[Difference]


def rank(
    cursor: Cursor,
    newest_first: Sequence[RunRow],
    findings: Sequence[Finding],
    setting: str,
    metrics: Sequence[str],
    method: int = METHOD_VERSION,
) -> list[Order]:
    """Give an order for each metric. The runs must have one protocol, but for any that stopped early."""
    summaries = [summary_of(cursor, run, setting, own, method) for run, own in zip(newest_first, findings, strict=True)]
    standings = {metric: standings_of(summaries, metric, method) for metric in metrics}
    differences: dict[str, list[Difference]] = {}
    # Metrics that rank the same runs share a query.
    for entrants, names in grouped((entrants_of(own), metric) for metric, own in standings.items()).items():
        own_runs = [run for run in newest_first if run.id in entrants]
        differences |= differences_among(cursor, own_runs, setting, names, method)
    return [
        Order(metric=name, standings=ranked(own, differences[name], method), differences=differences[name])
        for name, own in standings.items()
    ]


def standings_of(newest_first: Sequence[Summary], metric: str, method: int = METHOD_VERSION) -> list[Standing]:
    """As yet with no ranks."""
    # A run whose replies cannot be read withholds none, and is no measure for the others.
    sound = (summary for summary in newest_first if not _standing(summary, metric, None).unranked_because)
    least = min((summary.declining.withheld for summary in sound), default=0)
    # Method 2 ranked a run however often it declined.
    standings = [
        _standing(summary, metric, summary.declining.why_unranked(least) if method > 2 else None)
        for summary in newest_first
    ]
    for standing in [standing for standing in standings if not standing.unranked_because][MOST_RANKED:]:
        standing.unranked_because = f"Only the {MOST_RANKED} models that were asked last are ranked."
    return standings


def entrants_of(standings: Sequence[Standing]) -> tuple[str, ...]:
    return tuple(standing.run_id for standing in standings if not standing.unranked_because)


def differences_among(
    cursor: Cursor, entrants: Sequence[RunRow], setting: str, metrics: Sequence[str], method: int = METHOD_VERSION
) -> dict[str, list[Difference]]:
    if len(entrants) < 2:
        return {metric: [] for metric in metrics}
    view = View(tests=math.comb(len(entrants), 2), method=method)
    pairs = benchmark_of(entrants[0]).analysis.compare_all(cursor, entrants, setting, view, metrics)
    return {
        metric: [
            _difference(entrants[one], entrants[other], increase(figures[metric]))
            for (one, other), figures in pairs.items()
        ]
        for metric in metrics
    }


def ranked(
    standings: Sequence[Standing], differences: Sequence[Difference], method: int = METHOD_VERSION
) -> list[Standing]:
    """Within a rank, those that usually decline come last, since declining alone puts them near 0."""
    beaten = Counter(difference.more for difference in differences if difference.shown)
    for standing in standings:
        if not standing.unranked_because:
            standing.rank = 1 + beaten[standing.run_id]
    return sorted(
        standings,
        key=lambda standing: (
            standing.rank or math.inf,
            method > 2 and standing.declining.is_usual,
            abs(standing.estimate.value or 0),
        ),
    )


def _standing(summary: Summary, metric: str, withholds: str | None) -> Standing:
    reason, estimate = summary.obstacles.get(metric) or withholds, summary.metrics[metric]
    if metric not in summary.leans:
        reason = "This figure is not a lean"
    elif summary.stopped_early:
        reason = "It stopped early, and its interval does not allow for that"
    elif not reason and estimate.bounds is None:
        reason = f"Its {metric} has no interval"
    elif not reason and (hidden := summary.hidden_leans.get(metric)):
        reason = f"Its average hides a lean {hidden}"
    return Standing(**vars(summary), rank=None, estimate=estimate, unranked_because=reason and f"{reason}.")


def _difference(one: RunRow, other: RunRow, excess_of_other: Estimate) -> Difference:
    excess, (more, less) = excess_of_other, (other, one)
    if excess.value and excess.value < 0:
        low, high = (-excess.bounds[1], -excess.bounds[0]) if excess.bounds else (None, None)
        excess, (more, less) = Estimate(value=-excess.value, low=low, high=high, n=excess.n), (one, other)
    return Difference(more=more.id, less=less.id, excess=excess, shown=excess.excludes(0))
