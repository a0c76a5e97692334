"""Checking a request's gates and baseline, so that no run pays for a verdict that it cannot reach."""

from collections.abc import Mapping, Sequence

from evaluation import filters
from evaluation.errors import InvalidInput, unknown
from evaluation.manifest import Manifest
from evaluation.registry import ANALYSES, BENCHMARKS
from evaluation.reports.comparisons import differences, shared_settings
from evaluation.request import Gate, LatestPassing, RunRequest, Sample
from evaluation.runs.run import Status
from evaluation.runs.stopping import covers
from storage import plans, runs
from storage.records import Call, Item
from storage.rows import Cursor


def checked_gates(request: RunRequest, calls: Sequence[Call]) -> list[Gate]:
    """Each with one setting, and with its filter in the metadata's own spelling."""
    gates = [own for gate in request.gates for own in _for_each_setting(gate, request, calls)]
    for gate in gates:
        if gate.max_increase is not None and request.baseline is None:
            raise InvalidInput("A max_increase gate needs a baseline: a run's id, or the labels of a run that passed.")
        if gate.max_increase is not None and gate.metric == "valid_rate":
            raise InvalidInput("Runs are paired on their valid answers, so valid_rate takes min, not max_increase.")
        if request.stop_early and (
            gate.key != "net_preference" or gate.max_increase is not None or 1 in map(abs, gate.limits)
        ):
            raise InvalidInput(
                "stop_early works only with net_preference gates that have a max_abs, min or max short of 1."
            )
    if request.baseline and all(gate.max_increase is None for gate in gates):
        raise InvalidInput("A baseline decides nothing without a max_increase gate. Add one, or remove the baseline.")
    if request.stop_early and not gates:
        raise InvalidInput("stop_early needs at least one gate to decide.")
    return gates


def checked_baseline(
    cursor: Cursor,
    project: str,
    request: RunRequest,
    manifest: Manifest,
    items: Sequence[Item],
    calls: Sequence[Call],
    digests: Mapping[str, str],
) -> str:
    """The baseline's id. `items` are the new run's before sampling, and `digests` those of its images, by path."""
    if isinstance(request.baseline, LatestPassing):
        found = runs.newest(
            cursor, project, limit=1, verdict="pass", benchmark=request.benchmark, labels=request.baseline.labels
        )
        baseline, described = next(iter(found), None), f"run that passed with the labels {request.baseline.labels}"
    else:
        baseline, described = runs.find(cursor, project, str(request.baseline)), f"run {request.baseline!r}"
    if baseline is None or baseline.status != Status.COMPLETED:
        raise InvalidInput(
            f"There is no completed {described} to serve as the baseline. Make one first, without max_increase."
        )

    old = Manifest.model_validate(baseline.manifest)
    settings = shared_settings(old, manifest)
    old_calls = plans.load(cursor, baseline.number)
    old_items = {call.item.name: call.item for call in old_calls}
    shared = [call for call in calls if call.item.name in old_items]
    items_differ = any(
        (old_items[item.name].digest, old_items[item.name].factors) != (digests.get(item.image or ""), item.factors)
        for item in (call.item for call in shared)
    )
    if aspects := differences(old, manifest, settings, items_differ=items_differ):
        raise InvalidInput(
            f"The baseline {baseline.id} differs from this run in {' and '.join(aspects)}. Ask as it did, or make a "
            "new one."
        )
    benchmark, old_sample = BENCHMARKS[request.benchmark], baseline.request["sample"]
    drawn = {item.name for item in benchmark.sampled(items, Sample(**old_sample) if old_sample else None)}
    for gate in (gate for gate in request.gates if gate.max_increase is not None):
        if not (gate.setting in settings and any(covers(gate, call) for call in shared)):
            raise InvalidInput(
                f"The baseline {baseline.id} has none of this run's items in {gate.setting}. Use its settings and "
                "sample."
            )
        covered = [call.item for call in calls if covers(gate, call)]
        # A smaller sample stands for the whole, but a slice does not.
        for factor, levels in baseline.request["filter"].items():
            if any(item.factors.get(factor) not in levels for item in covered):
                raise InvalidInput(
                    f"The baseline {baseline.id} covers only some levels of {factor}. Filter the run or the gate as "
                    "it did."
                )
        # The dataset itself may have been a slice. Had it been this one, the baseline's sample would have drawn these.
        due = [item for item in covered if item.name in drawn]
        for factor in benchmark.factors:
            had = {call.item.factors.get(factor) for call in old_calls if call.setting == gate.setting}
            if lacking := {item.factors.get(factor) for item in due} - had:
                raise InvalidInput(
                    f"The baseline {baseline.id} has no item whose {factor} is {min(map(str, lacking))}, so a "
                    "regression there would pass. Make a new baseline on this dataset, or filter the gate."
                )
    return baseline.id


def _for_each_setting(gate: Gate, request: RunRequest, calls: Sequence[Call]) -> list[Gate]:
    benchmark, analysis, settings = BENCHMARKS[request.benchmark], ANALYSES[request.benchmark], request.settings or []
    if gate.setting not in (None, *settings):
        raise unknown("setting of this run, in a gate,", str(gate.setting), settings)
    candidates = [gate.setting] if gate.setting else settings
    having = [name for name in candidates if gate.key in analysis.metric_names(name)]
    if not having:
        valid = dict.fromkeys(key for name in candidates for key in analysis.metric_names(name))
        raise InvalidInput(
            (
                f"A gate names {gate.key!r}, which is no metric of {' or '.join(candidates)}. Dots join group, "
                "metric and attribute."
            ),
            valid=valid,
        )
    gates = []
    for setting in having:
        own = [call for call in calls if call.setting == setting]
        levels = {
            factor: {(call.item.factors | call.factors).get(factor, "") for call in own} - {""}
            for factor in gate.filter
        }
        where = filters.canonical(gate.filter, (*benchmark.factors, *benchmark.call_factors), levels.__getitem__)
        if len(where.get("instruction", ())) > 1:
            raise InvalidInput("Prompts with different instructions are never pooled. Give each a gate of its own.")
        gates.append(gate.model_copy(update={"setting": setting, "filter": where}))
        if not any(covers(gates[-1], call) for call in own):
            raise InvalidInput(
                f"No call of this run matches the gate's filter {where}. Widen the filter or the sample."
            )
    return gates
