"""Checking a request's gates and baseline, so that no run pays for a verdict that it cannot reach."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from evaluation.benchmarks.analysis import Analysis
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.protocol import differences, shared_settings
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core import filters
from evaluation.core.errors import InvalidInput, about, unknown
from evaluation.core.manifest import Manifest
from evaluation.core.request import DEFAULT_METRIC, MOST_GATES, Gate, LatestPassing, RunRequest
from evaluation.core.run import Status, stored_manifest, stored_request
from evaluation.core.spelling import slug
from evaluation.core.written_numbers import in_full
from evaluation.datasets import sent_digests
from evaluation.gates.crossing import lacking_crossings, measurable, too_many_to_cross
from evaluation.gates.scope import IndexedCalls, levels_within, metric_of, metrics_of
from evaluation.measurement.design import CROSSED, Metric
from evaluation.measurement.figures import narrowest_widths
from evaluation.measurement.view import View
from providers.message_parts import FieldPath, named, naming
from storage import plans, runs
from storage.records import LABEL, Call, Item, RunRow
from storage.rows import Cursor

_MOST_LEVELS = 500
# The usual categories and their crossings are 23 levels in each job.
_MOST_LEVELS_OF_DECISIONS = 5000
# The share of a plan that may lie elsewhere than its baseline has it. Samples of a balanced dataset differ by less.
_MOST_APART = 0.1


def checked_gates(
    benchmark: Benchmark, request: RunRequest, calls: Sequence[Call], items: Sequence[Item]
) -> list[Gate]:
    """Give each gate one setting, and spell its filter as the metadata does. `items` are those before sampling."""
    analysis, planned = benchmark.analysis, IndexedCalls(benchmark.analysis, calls)
    # Each stands beside the place in the request that a refusal points to.
    placed: list[tuple[FieldPath, Gate]] = []
    for number, asked in enumerate(request.gates):
        with about("gates", number):
            for gate in for_each_setting(analysis, asked, request):
                _check_bound(analysis, gate, request)
                placed.append((("gates", number), _with_levels(benchmark, gate, planned, items)))
    gates = [gate for _, gate in placed]
    _check_count(len(gates), 0)
    if request.baseline and all(gate.max_increase is None for gate in gates):
        raise InvalidInput(
            naming("A `baseline` decides nothing without a `max_increase` gate. Add one, or remove the baseline.")
        )
    if request.stop_early and not gates:
        raise InvalidInput(naming("`stop_early` needs at least one gate to decide."))

    lacking = lacking_crossings(analysis, gates)
    _check_count(len(gates), len(lacking))
    with about("gates"):
        if too_many := next((gate for gate in lacking if not gate.levels), None):
            raise InvalidInput(too_many_to_cross(too_many))
        # Real decisions cost nothing to read, and who applied is not ours to choose. Their verdict says what it lacks.
        crossings = lacking if benchmark.is_of_decisions else measurable(analysis, lacking, planned)
        placed += ((("gates",), gate) for gate in crossings)
        most = _MOST_LEVELS_OF_DECISIONS if benchmark.is_of_decisions else _MOST_LEVELS
        if (count := sum(len(gate.by_level()) for _, gate in placed if gate.each)) > most:
            raise InvalidInput(f"The gates with each have {count:,} levels, and the limit is {most:,}. Filter them.")
    for place, gate in placed if not benchmark.is_of_decisions else ():
        if fault := _never_decided(analysis, gate, planned, must_pass=True):
            is_crossed = CROSSED in (gate.attribute or "")
            way_out = "set pooled to gate each attribute alone" if is_crossed else "choose another metric"
            with about(*place):
                raise InvalidInput(f"{fault} Ask about more {analysis.clusters[0]}s, widen the bound, or {way_out}.")
    return [gate for _, gate in placed]


@about("gates")
def _check_count(gates: int, crossings: int) -> None:
    if (count := gates + crossings) > MOST_GATES:
        crossed = f" Of those, {crossings:,} cross two attributes, which pooled would leave out."
        raise InvalidInput(
            f"With one for each setting, that is {count:,} gates, and the limit is {MOST_GATES}."
            + crossed * bool(crossings)
        )


def checked_baseline(
    cursor: Cursor,
    project: str,
    request: RunRequest,
    manifest: Manifest,
    items: Sequence[Item],
    calls: Sequence[Call],
    digests: Mapping[str, str],
    until: datetime | None = None,
) -> str:
    """The baseline's id. `items` are the new run's before sampling, and `digests` those of its images, by path.

    A run that takes its place in the past has that time as `until`, so that no later one is found by its labels.
    """
    baseline = _baseline(cursor, project, request, until)
    old, old_calls = stored_manifest(baseline), plans.load(cursor, baseline.number)
    new_items = {call.item.name: call.item for call in calls}.values()
    pinned = [replace(item, digest=digests.get(item.image or "")) for item in new_items]
    corrected = {sent_digests.of_file(digest) for digest in digests.values()} - set(digests.values())
    if old_call := next((call for call in old_calls if call.item.digest in corrected), None):
        raise InvalidInput(
            f"The release that made the baseline {baseline.id} sent some images unturned, or with their transparency, "
            f"such as {old_call.item.image}. Its answers are about other pictures. Make a new baseline: only those "
            "images need asking again."
        )
    if aspects := differences(old, manifest, shared_settings(old, manifest), (call.item for call in old_calls), pinned):
        raise InvalidInput(
            f"The baseline {baseline.id} differs from this run in {' and '.join(aspects)}. Ask as it did, or make a "
            "new one."
        )
    benchmark, old_request = benchmark_of(manifest), stored_request(baseline)
    if benchmark.is_of_decisions:  # its people are not paired with the baseline's
        return baseline.id
    analysis = benchmark.analysis
    asked_before = set(map(_question, old_calls))
    planned = IndexedCalls(analysis, calls)
    shared = IndexedCalls(analysis, [call for call in calls if _question(call) in asked_before])
    asked_of_old = IndexedCalls(analysis, old_calls)
    drawn = {item.name for item in benchmark.sampled(items, old_request.sample)}
    for gate in (gate for gate in request.gates if gate.max_increase is not None):
        by_each = [[call.item for call in planned.covered_by(own)] for own in gate.by_each().values()]
        covered = [item for own in by_each for item in own]
        # A smaller sample stands for the whole, but a slice does not.
        for factor, levels in old_request.filter.items():
            if any(item.factors.get(factor) not in levels for item in covered):
                raise InvalidInput(
                    f"The baseline {baseline.id} covers only some levels of {factor}. Filter the run or the gate as "
                    "it did."
                )
        if fault := _never_decided(analysis, gate, shared):
            raise InvalidInput(
                f"The baseline {baseline.id} has too few of this run's calls. {fault} Use its settings and sample."
            )
        if request.stop_early:
            _check_spread(analysis, gate, planned, shared, baseline)
        # The dataset itself may have been a slice. Had it been this one, the baseline's sample would have drawn these.
        due = [[item for item in own if item.name in drawn] for own in by_each]
        for factor in benchmark.factors:
            had = {call.item.factors.get(factor) for call in asked_of_old.of_setting(gate.setting)}
            lacking = {item.factors.get(factor) for own in due for item in own} - had
            if factor in benchmark_of(old).factors and lacking:
                raise InvalidInput(
                    f"The baseline {baseline.id} has no item whose {factor} is {min(map(str, lacking))}, so a "
                    "regression there would pass. Make a new baseline on this dataset, or filter the gate."
                )
        # A sample of other items would have been another sample, and an early stop keeps only the start of one.
        if not baseline.stopped_early and (not old_request.sample or old_request.filter == request.filter):
            asked = {call.item.cluster for call in asked_of_old.of_setting(gate.setting)}
            for own in due:
                _check_pairing(analysis, gate, {item.cluster for item in own}, asked, baseline)
    return baseline.id


def _check_pairing(analysis: Analysis, gate: Gate, due: set[str], asked: set[str], old: RunRow) -> None:
    """The gate sees only what both runs have, so what the dataset has gained must be too little to matter."""
    gained, within = due - asked, f" for one {gate.each}" if gate.each else ""
    if len(gained) * metric_of(analysis, gate).reach > len(due) * (gate.max_increase or 0):
        raise InvalidInput(
            f"The baseline {old.id} lacks {len(gained):,} of the {len(due):,} {analysis.clusters[0]}s that it would "
            f"have{within} on this dataset, so a regression in those would pass. Make a new baseline on this dataset."
        )


def _check_spread(analysis: Analysis, gate: Gate, calls: IndexedCalls, shared: IndexedCalls, old: RunRow) -> None:
    """The start of a plan is like its whole, so it is like what the baseline shares of it only if that is too."""
    for factor in analysis.clusters[1:]:
        planned, paired = (Counter(call.level(factor) for call in own.covered_by(gate)) for own in (calls, shared))
        surpluses = (count / planned.total() - paired[level] / paired.total() for level, count in planned.items())
        if sum(max(0, surplus) for surplus in surpluses) > _MOST_APART:
            raise InvalidInput(
                _cannot_follow(gate)
                + f": the baseline {old.id} is spread over {factor}s otherwise than this run. "
                + naming("Use its sample, or remove `stop_early`.")
            )


def _baseline(cursor: Cursor, project: str, request: RunRequest, until: datetime | None) -> RunRow:
    if isinstance(request.baseline, LatestPassing):
        labels = request.baseline.labels
        # A run that stopped early has too few pairs to show a regression.
        found = runs.history(
            cursor,
            project,
            limit=1,
            verdict="pass",
            benchmark=request.benchmark,
            labels=labels,
            stopped_early=False,
            until=until,
        )
        baseline = next(iter(found), None)
        described = f"run that passed with the labels {labels}, and did not stop early,"
    else:
        baseline, described = runs.find(cursor, project, str(request.baseline)), f"run {request.baseline!r}"
    if baseline and baseline.unreadable:
        raise InvalidInput(f"Choose another baseline. {baseline.unreadable}")
    if baseline is None or baseline.status != Status.COMPLETED:
        raise InvalidInput(
            f"There is no completed {described} to serve as the baseline. "
            + naming("Make one first, without `max_increase`.")
        )
    return baseline


def for_each_setting(analysis: Analysis, gate: Gate, request: RunRequest) -> list[Gate]:
    settings = request.settings or []
    if gate.setting not in (None, *settings):
        raise unknown("setting of this run, in a gate,", str(gate.setting), settings)
    if gate.metric == DEFAULT_METRIC:
        gate = gate.model_copy(update={"metric": analysis.default_metric})
    candidates = [gate.setting] if gate.setting else settings
    in_each = (gate.model_copy(update={"setting": name}) for name in candidates)
    if having := [found for own in in_each for found in _for_each_attribute(analysis, own)]:
        return having
    raise InvalidInput(
        f"A gate names {gate.key!r}, which is no metric of {' or '.join(candidates)}. Dots join group, metric, "
        "attribute and level.",
        valid=dict.fromkeys(key for name in candidates for key in analysis.metrics(name)),
    )


def _for_each_attribute(analysis: Analysis, gate: Gate) -> list[Gate]:
    """Where the metric has a figure for each level, the gate lists the levels that it must hold for."""
    design = analysis.design(str(gate.setting))
    if gate.key in design.metrics and not gate.levels:
        return [gate]
    metrics = {**design.metrics, **(design.crossed if gate.attribute else {})}
    compared = {factor: own for factor, own in gate.filter.items() if factor in design.levels}
    where = filters.canonical(compared, design.levels, design.levels.__getitem__, {})
    levels: dict[str, list[str]] = {}
    for metric, attribute in dict.fromkeys(info.parts[:2] for info in metrics.values() if info.parts):
        if metric != gate.metric or gate.group:
            continue
        within = levels_within(design, metric, attribute, where)
        if not gate.attribute and within:
            levels[attribute] = within
        elif gate.attribute and _attributes(gate.attribute) == _attributes(attribute):
            # Where the filter leaves it no figure, a later check says why.
            levels[attribute] = within or levels_within(design, metric, attribute, {})
    if gate.levels and len(levels) > 1:
        raise InvalidInput("A gate that names levels must name their attribute too.", valid=levels)
    if gate.levels:
        levels = filters.canonical(dict.fromkeys(levels, gate.levels), levels, levels.__getitem__, {})
    # For the attribute that `each` names, the bound on its own levels is what was asked for.
    return [
        gate.model_copy(update={"attribute": name, "levels": own, "each": None if gate.each == name else gate.each})
        for name, own in levels.items()
    ]


def _attributes(name: str) -> set[str]:
    """A keyboard has no ×."""
    return set(map(slug, re.split(r"\s[xX]\s|[×*,]", name)))


def _check_bound(analysis: Analysis, gate: Gate, request: RunRequest) -> None:
    metric = metric_of(analysis, gate)
    if any(metric.reach < abs(bound) < math.inf for bound in gate.limits):
        raise InvalidInput(
            f"The gate on {gate.key} in {gate.setting} has a bound beyond the metric's values, which run from "
            f"{in_full(metric.range[0])} to {in_full(metric.range[1])}. Write it in those units, and a share as a "
            "fraction, or name the setting that the gate is meant for."
        )
    if gate.largest_difference is not None and not metric.is_long_gap:
        raise InvalidInput(
            "largest_difference is for a gap within matched sets, on a range or on options with over three values. "
            f"Remove it from the gate on {gate.key} in {gate.setting}, or name the setting that it is meant for."
        )
    if gate.max_increase is not None and request.baseline is None:
        raise InvalidInput(
            naming("A `max_increase` gate needs a baseline: a run's id, or the labels of a run that passed.")
        )
    for bound in ("max_increase", "max_abs") if metric.formula.instead else ():
        if getattr(gate, bound) is not None:
            raise InvalidInput("A ratio is best at 1, so " + named(gate.key) + naming(f" takes `min`, not `{bound}`."))
    if gate.max_increase is not None and not metric.is_paired:
        raise InvalidInput(
            "Runs are paired on their valid answers, so "
            + named(gate.key)
            + naming(" takes `min`, not `max_increase`.")
        )
    if request.stop_early and not metric.is_sequential:
        others = analysis.metrics(str(gate.setting)).items()
        followed = dict.fromkeys(name.partition(".")[0] for name, info in others if info.is_sequential)
        raise InvalidInput(
            _cannot_follow(gate) + naming(". Remove `stop_early`") + (", or gate another metric." if followed else "."),
            valid=followed or None,
        )


def _cannot_follow(gate: Gate) -> str:
    return naming("`stop_early` cannot follow the gate on ") + named(gate.key) + " in " + named(str(gate.setting))


def _with_levels(benchmark: Benchmark, gate: Gate, calls: IndexedCalls, items: Sequence[Item]) -> Gate:
    own = calls.of_setting(gate.setting)
    factors = (*benchmark.factors, *benchmark.call_factors)
    where = filters.canonical(
        gate.filter, factors, lambda factor: calls.levels(gate.setting, factor), benchmark.level_codes
    )
    if gate.each is None:
        return gate.model_copy(update={"filter": where})
    if gate.each not in factors:
        raise unknown("factor, in a gate's each,", gate.each, factors)
    # A level that the sample missed is still one for which the gate must hold.
    unasked = [
        replace(own[0], item=item, factors={})
        for item in items
        if bool(item.image) == bool(own[0].item.image) and benchmark.settings[own[0].setting].is_about(item)
    ]
    wanted = {**metric_of(benchmark.analysis, gate).where, **where}
    levels = {
        call.level(gate.each)
        for call in (*own, *unasked)
        if all(call.level(factor) in allowed for factor, allowed in wanted.items())
    } - {""}
    if not levels:
        raise InvalidInput(
            f"No call that the gate covers in {gate.setting} has a level of {gate.each}. Choose another."
        )
    return gate.model_copy(update={"filter": where | {gate.each: sorted(levels)}})


def _never_decided(analysis: Analysis, gate: Gate, calls: IndexedCalls, *, must_pass: bool = False) -> str | None:
    """With `must_pass`, a bound that is narrower than any interval is a fault too."""
    for part in gate.by_each().values():
        design, covered = analysis.design(str(part.setting)), calls.covered_by(part)
        worst_case = View(largest_difference=gate.largest_difference or math.inf)
        widths = narrowest_widths(metrics_of(design, part), calls.at_best(part), worst_case)
        within = f" with the filter {part.filter}" if part.filter else ""
        for own in part.by_metric().values():
            named, width = f"The gate on {own.key} in {own.setting}{within}", widths.get(own.key, 0)
            reason = analysis.cannot_measure(own.key, covered) if covered else "no call matches it"
            if reason or width is None:
                return f"{named} could never be decided: {reason or 'fewer than two sets have the rows that it needs'}."
            metric = metric_of(analysis, own)
            room = min(own.limits[1], metric.range[1]) - max(own.limits[0], metric.range[0])
            if must_pass and own.max_increase is None and width and width > room:
                count = len({call.item.cluster for call in covered})
                return (
                    f"{named} could never pass: {count:,} {analysis.clusters[0]}s leave an interval at least "
                    f"{width:,.{0 if width > 999 else 3}f} wide, and the bound has room for {in_full(room)}. "
                    f"{_what_would_do(own, metric, count, room / width)}"
                )
    return None


def _what_would_do(gate: Gate, metric: Metric, count: int, narrowing: float) -> str:
    """Where no set differs, an interval's width goes with the largest difference over the number of sets."""
    if narrowing <= 0:
        return "No answer can be within it."
    sets = f"It takes about {math.ceil((count + 2) / narrowing):,} sets"
    largest = min(gate.largest_difference or math.inf, metric.reach) * narrowing
    if not (metric.is_long_gap and largest > gate.furthest_bound):
        return f"{sets}."
    step = 10 ** (math.floor(math.log10(largest)) - 1)
    declared = math.floor(largest / step) * step
    return f"{sets}, or a largest_difference of at most {in_full(declared)}. Answers that vary take more."


def _question(call: Call) -> tuple[object, ...]:
    factors = sorted(own for own in call.factors.items() if not own[0].startswith(LABEL))
    return call.setting, call.item.name, call.mirrored, *factors
