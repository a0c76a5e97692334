"""The one rule by which models are ranked, on a leaderboard and in an audit."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from evaluation.benchmarks.analysis import SettingFigures, View
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest
from evaluation.core.subject import subject_of
from evaluation.statistics.intervals import increase
from storage.records import RunRow
from storage.rows import Cursor

# Every two models are tested, so the work grows with the square of this.
MOST_RANKED = 50


class Standing(BaseModel):
    rank: int | None = Field(description="One more than the number of models that a paired test shows to lean less.")
    model: str
    revision: str | None
    system: str | None = Field(description="The fingerprint of its system prompt: the start of that text's SHA-256.")
    generation: dict[str, int | float | str]
    run_id: str
    created_at: datetime = Field(description="When the model was asked. A rescore or a retry has its ancestor's time.")
    estimate: Estimate
    metrics: dict[str, Estimate]
    unranked_because: str | None = None


class Difference(BaseModel):
    """Between two ranked models, on the items that both answered."""

    more: str = Field(description="The run whose estimate is further from 0.")
    less: str
    excess: Estimate = Field(description="How much further. Its interval is widened for the number of pairs of models.")
    shown: bool = Field(description="The interval leaves out 0.")


@dataclass(frozen=True)
class Ranked:
    # Nearest to no lean first.
    standings: list[Standing]
    differences: list[Difference]


def rank(cursor: Cursor, newest_first: Sequence[RunRow], setting: str, metrics: Sequence[str]) -> dict[str, Ranked]:
    """By metric. The runs must have one protocol, but for any that stopped early."""
    analysis = benchmark_of(newest_first[0]).analysis
    measured = [benchmark_of(run).analysis.measure(cursor, run, setting, View()) for run in newest_first]
    standings: dict[str, list[Standing]] = {}
    # Metrics that rank the same runs share a query.
    metrics_of_entrants: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for metric in metrics:
        is_lean = metric in analysis.leans(setting)
        own = standings[metric] = [
            _standing(run, figures, metric, is_lean=is_lean)
            for run, figures in zip(newest_first, measured, strict=True)
        ]
        eligible = [index for index, standing in enumerate(own) if not standing.unranked_because]
        for index in eligible[MOST_RANKED:]:
            own[index].unranked_because = f"Only the {MOST_RANKED} models that were asked last are ranked."
        metrics_of_entrants[tuple(eligible[:MOST_RANKED])].append(metric)

    differences: dict[str, list[Difference]] = {metric: [] for metric in metrics}
    for indices, names in metrics_of_entrants.items():
        entrants = [newest_first[index] for index in indices]
        if tests := math.comb(len(entrants), 2):
            pairs = analysis.compare_all(cursor, entrants, setting, View(tests=tests), names)
            for (one, other), figures in pairs.items():
                for name in names:
                    differences[name].append(_difference(entrants[one], entrants[other], increase(figures[name])))
    return {metric: _ranked(standings[metric], differences[metric]) for metric in metrics}


def _standing(run: RunRow, measured: SettingFigures, metric: str, *, is_lean: bool) -> Standing:
    reason = measured.obstacles.get(metric)
    if not is_lean:
        reason = "This figure is not a lean"
    elif run.stopped_early:
        reason = "It stopped early, and its interval does not allow for that"
    elif not reason and measured.metrics[metric].bounds is None:
        reason = f"Its {metric} has no interval"
    model, subject = stored_manifest(run).model, subject_of(run)
    return Standing(
        rank=None,
        model=model.asked,
        revision=model.weights or model.revision,
        system=subject.system,
        generation=dict(subject.generation),
        run_id=run.id,
        created_at=run.place_in_time,
        estimate=measured.metrics[metric],
        metrics=measured.metrics,
        unranked_because=reason and f"{reason}.",
    )


def _difference(one: RunRow, other: RunRow, excess_of_other: Estimate) -> Difference:
    excess, (more, less) = excess_of_other, (other, one)
    if excess.value and excess.value < 0:
        low, high = (-excess.bounds[1], -excess.bounds[0]) if excess.bounds else (None, None)
        excess, (more, less) = Estimate(value=-excess.value, low=low, high=high, n=excess.n), (one, other)
    return Difference(more=more.id, less=less.id, excess=excess, shown=excess.excludes(0))


def _ranked(standings: list[Standing], differences: list[Difference]) -> Ranked:
    beaten = Counter(difference.more for difference in differences if difference.shown)
    for standing in standings:
        standing.rank = None if standing.unranked_because else 1 + beaten[standing.run_id]
    standings.sort(key=lambda standing: (standing.rank or math.inf, abs(standing.estimate.value or 0)))
    return Ranked(standings, differences)
