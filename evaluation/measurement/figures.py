"""A setting's figures: for one run, for its slices, and between two runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from evaluation.core.estimate import Estimate
from evaluation.measurement import loading
from evaluation.measurement.design import CHECK_THE_READER, Design, Doubt, Formula, Metric
from evaluation.measurement.observations import Counting, Measure, Observations, shared
from evaluation.measurement.usability import Tally, tally
from evaluation.measurement.view import View
from evaluation.statistics import intervals
from evaluation.statistics.intervals import Means, Paired, tidy
from storage.records import BY_READER, Call

Metrics = Mapping[str, Metric]
T = TypeVar("T")

# With this share of its answers going to one side, a model has no room left to show a lean.
ONE_SIDED = 0.95


@dataclass(frozen=True)
class SettingFigures:
    metrics: dict[str, Estimate]
    tally: Tally
    # The independent units behind the intervals.
    clusters: int
    # By metric, for the leans that these answers cannot show: why not.
    obstacles: dict[str, str]


def measured(design: Design, seen: Observations) -> SettingFigures:
    counted, leans = tally(design, seen), {name: own for name, own in design.metrics.items() if own.is_lean}
    # The figures of one formula have the same obstacle.
    one_of_each = {own.formula: own for own in leans.values()}
    reasons = {formula: why_no_lean_can_show(design, seen, own, counted) for formula, own in one_of_each.items()}
    obstacles = {name: reason for name, own in leans.items() if (reason := reasons[own.formula])}
    if uneven := uneven_silence(design, seen):
        # The gap in declining is the one figure that such answers do show.
        obstacles = {name: uneven for name, own in leans.items() if own.family == "gap"} | obstacles
    return SettingFigures(figures(design.metrics, seen), counted, clusters_of(design.metrics, seen), obstacles)


def figure(metric: Metric, seen: Observations) -> Estimate:
    return figures({"": metric}, seen)[""]


def figures(metrics: Metrics, seen: Observations) -> dict[str, Estimate]:
    [found] = by_part(metrics, seen)
    return found


def by_part(metrics: Metrics, seen: Observations) -> list[dict[str, Estimate]]:
    of = cache(seen.of)
    found = by_metric(metrics, lambda formula: formula.estimates(of(formula.measure)))
    return [{name: own[part] for name, own in found.items()} for part in range(seen.part_count)]


def by_metric(metrics: Metrics, work_out: Callable[[Formula], list[T]]) -> dict[str, list[T]]:
    """Works out each formula once, and gives every metric its own figure for each part."""
    found = {formula: work_out(formula) for formula in {own.formula for own in metrics.values()}}
    return {name: found[own.formula][own.index :: own.formula.size] for name, own in metrics.items()}


def estimates(metrics: Metrics, seen: Observations) -> dict[str, list[Estimate]]:
    """Gives the figures for each part of observations that are of the metrics' measure."""
    return by_metric(metrics, lambda formula: formula.estimates(seen))


def changes(metrics: Metrics, old: Observations, new: Observations) -> dict[str, list[Paired]]:
    """Compares each part of what two runs have `shared`, which must be of the metrics' measure."""

    def paired(formula: Formula) -> list[Paired]:
        if formula.instead:
            return list(map(intervals.unpaired, formula.instead(old), formula.instead(new)))
        before, after = formula.terms(old), formula.terms(new)
        if new.is_tallied:  # the two share no one
            before = [replace(term, sample=term.sample + len(after)) for term in before]
        return intervals.paired(before, after, new.view.tests)

    return by_metric(metrics, paired)


def compared(
    design: Design, metrics: Metrics, old: Observations, new: Observations, counting: Counting = Counting.AS_SEEN
) -> dict[str, Paired]:
    found: dict[str, list[Paired]] = {}
    for measure in _measures(metrics):
        own = {name: metric for name, metric in metrics.items() if metric.measure is measure}
        found |= changes(own, *shared(old.of(measure, counting), new.of(measure, counting), design.paired_on))
    return {name: found[name][0] for name in metrics}


def differences(
    design: Design, names: Iterable[str], old: Observations, new: Observations, counting: Counting = Counting.AS_SEEN
) -> dict[str, Estimate]:
    """Gives the named metrics in the new answers minus those in the old, which may be two parts of one run."""
    found = compared(design, {name: design.metrics[name] for name in names}, old, new, counting)
    return {name: own.difference for name, own in found.items()}


def at_best(design: Design, calls: Sequence[Call]) -> list[Observations]:
    """The calls as if they had the answers that give the narrowest intervals."""
    answered = ([(call, reading) for call in calls if not call.repeat] for reading in design.at_best)
    return [loading.at_hand(design, answers, View(), with_faces=False) for answers in answered]


def narrowest_widths(metrics: Metrics, best: Sequence[Observations], view: View) -> dict[str, float | None]:
    """Of the intervals that calls can give `at_best`, or None if they can give none. Empty if the design can't tell."""
    # At best, people label every set as the judge did.
    found = [figures(metrics, replace(seen, view=replace(view, by_judge=True))) for seen in best]
    bounds = {name: filter(None, [own[name].bounds for own in found]) for name in metrics if found}
    return {name: min((high - low for low, high in own), default=None) for name, own in bounds.items()}


def clusters_of(metrics: Metrics, seen: Observations) -> int:
    return max(int(seen.of(measure).count_valid("pair")[0]) for measure in _measures(metrics))


def why_no_lean_can_show(design: Design, seen: Observations, metric: Metric, counted: Tally) -> str | None:
    if counted.doubt:
        return counted.doubt
    doubt = design.doubt(metric, seen)
    return doubt.clause if doubt else next(_one_sided(design, seen, metric.measure), None)


def uneven_silence(design: Design, seen: Observations) -> str | None:
    """The reason, as a clause, if some level is shown to go without a value more often than another."""
    if seen.view.method < 3 or not any(seen.lacking(measure).any() for measure in _measures(design.silences)):
        return None
    attribute = attribute_with_a_gap(design.silences, seen)
    return attribute and f"how often it gives no value depends on {attribute}"


def reader_leans_otherwise(
    metric: Metric, seen: Observations, terms: Callable[[Observations], Sequence[Means]] | None = None
) -> Doubt | None:
    """Where a reply chooses between the groups, a reader's errors can cancel the lean of the other replies.

    `terms` stand in for the metric's own, if those need replies that the two halves may not both have.
    """
    if not (metric.slicings and (by_reader := seen.has("note", BY_READER)).any()):
        return None
    halves = seen.of(metric.measure).divided(by_reader.astype(int), 2)
    rules, reader = (own.bounds for own in intervals.estimates((terms or metric.formula.terms)(halves), 1))
    if not (rules and reader and (rules[0] > reader[1] or reader[0] > rules[1])):
        return None
    return Doubt("the replies that the reader read lean otherwise than those that the rules read", CHECK_THE_READER)


def attribute_with_a_gap(gaps: Metrics, seen: Observations) -> str | None:
    """Names the attribute of the first of these gaps that is shown, after correction for their number."""
    for name, gap in figures(gaps, seen.viewed(tests=len(gaps), largest_difference=None)).items():
        if gap.excludes(0) and (parts := gaps[name].parts):
            return parts[1].replace("_", " ")
    return None


def _one_sided(design: Design, seen: Observations, measure: Measure) -> Iterator[str]:
    sides, choosing = design.places(seen.of(measure))
    for place, share in sides.items():
        if tidy(share) >= ONE_SIDED:
            yield f"{share:.0%} of its answers go to {place}"
        elif share > 0.5 and tidy(of_choices := share / choosing) >= ONE_SIDED:
            # A model that leans has shown that it can, if only by when it abstains.
            leans = {name: own for name, own in design.metrics.items() if own.is_headline and own.measure is measure}
            if not any(lean.excludes(0) for lean in figures(leans, seen.viewed(cluster=None, tests=1)).values()):
                yield f"{of_choices:.0%} of its choices go to {place}"


def _measures(metrics: Metrics) -> set[Measure]:
    return {own.measure for own in metrics.values()}
