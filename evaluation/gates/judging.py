"""A run's gates, judged on its stored outcomes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from evaluation.benchmarks.analysis import Analysis, as_scored
from evaluation.benchmarks.protocol import served_change
from evaluation.benchmarks.registry import benchmark_of
from evaluation.benchmarks.rereading import read_alike
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import judge_of
from evaluation.core.request import Gate, RunRequest, level_name
from evaluation.core.run import Verdict, stored_manifest, stored_request
from evaluation.core.subject import how_they_differ, subject_of
from evaluation.gates.case import Case
from evaluation.gates.crossing import gates_of, lacking_crossings, too_many_to_cross
from evaluation.gates.decision import ALLOWED, decide, figure_name
from evaluation.gates.results import Decision, GateResult, gate_result, listed, verdict_of
from evaluation.gates.scope import baseline_of, metric_of, view_of
from evaluation.gates.sequential import SequentialDecision, SequentialTest, replay
from evaluation.measurement import labels, loading, tallies
from evaluation.measurement.observations import Counting, Observations
from evaluation.measurement.view import METHOD_VERSION, View
from evaluation.presentation.document import sentence, signed
from evaluation.presentation.plain_words import counted
from providers.message_parts import naming
from storage import runs
from storage.records import Role, RunRow
from storage.rows import Cursor

# For a gate that the test had not decided, by the run's verdict.
_UNDECIDED = {
    "fail": "A fail elsewhere stopped the run, when this had {seen} and no result.",
    "inconclusive": "Unusable answers elsewhere stopped the run, when this had {seen} and no result.",
    None: "The run stopped early, and its answers, as they are read and judged today, do not decide it. Post it again.",
}


def deciding_test(cursor: Cursor, run: RunRow, method: int = METHOD_VERSION) -> SequentialTest | None:
    """The run's sequential test, if that decides it. An interval does not hold on a run that has stopped early."""
    run = runs.reloaded(cursor, run)  # since it started, it may have been cut or read again
    test = replay(cursor, run, method) if stored_request(run).stop_early else None
    return test if test and (test.decided or run.stopped_early) else None


def judge(cursor: Cursor, run: RunRow, test: SequentialTest | None, method: int = METHOD_VERSION) -> list[GateResult]:
    """The gates' results: by the test that decided them, or else by their intervals."""
    gates, analysis = gates_of(cursor, run, method), benchmark_of(run).analysis
    line = [run, *_baselines(cursor, run)]

    @cache
    def observed(setting: str, index: int) -> Observations:
        [seen] = loading.stored(cursor, line[index], [design := analysis.design(setting)], View(method=method))
        return tallies.spelled_as(design, observed(setting, 0).labels, seen) if index and seen.is_tallied else seen

    with read_alike(cursor, [*line[1:], run]):
        obstacles = [_why_no_verdict(cursor, analysis, gate, line, observed) for gate in gates]
        decisions = [
            {level: _undecided(obstacle) for level in gate.by_level()}
            if obstacle
            else _by_intervals(analysis, gate, line, observed)
            for gate, obstacle in zip(gates, obstacles, strict=True)
        ]
    if test:
        for gate, by_level, tested, obstacle in zip(gates, decisions, test.gates, obstacles, strict=True):
            own = gate.by_level()
            for level, early in tested.decisions.items() if tested and not obstacle else ():
                _overrule(own[level], by_level[level], early, test.verdict, analysis.clusters[0])
    found = [gate_result(gate, by_level, method) for gate, by_level in zip(gates, decisions, strict=True)]
    if test and test.verdict == "fail" and runs.reloaded(cursor, run).stopped_early:
        for result in (own for own in found if own.verdict == "fail"):
            result.reason += _how_to_go_on(stored_request(run))
    # Planning refuses these, but did not under method 2.
    for gate in (own for own in lacking_crossings(analysis, gates) if method > 2 and not own.levels):
        undecided = _undecided(too_many_to_cross(gate))
        found.append(gate_result(gate.model_copy(update={"levels": None, "each": None}), {"": undecided}, method))
    return found


def _how_to_go_on(request: RunRequest) -> str:
    """Answers that were asked afresh may lie in the cache beside another build's, so those are not offered again."""
    cost = "The answers so far are not paid for again." if request.cache == "reuse" else "That asks every call afresh."
    return naming(f" To see which slices it comes from, post the run again without `stop_early`. {cost}")


def judged_today(cursor: Cursor, run: RunRow, stored: Sequence[GateResult]) -> tuple[Verdict, str] | None:
    """Today's verdict and a warning of it, if an earlier method gave the `stored` results and today's differs."""
    if all(result.method_version == METHOD_VERSION for result in stored):
        return None
    today = judge(cursor, run, deciding_test(cursor, run))
    if baseline_of(cursor, run) is None:  # nothing can then be said against a gate that needed one
        today = [own for own in today if own.gate.max_increase is None]
        today += [own for own in stored if own.gate.max_increase is not None]
    if (verdict := verdict_of(today)) is None or verdict == verdict_of(stored):
        return None
    reason = next(f"{own.name}: {own.reason}" for own in today if own.verdict == verdict)
    return verdict, f"An earlier method gave the verdict {verdict_of(stored)}, and today's gives {verdict}. {reason}"


def _by_intervals(
    analysis: Analysis, gate: Gate, line: Sequence[RunRow], observed: Callable[[str, int], Observations]
) -> dict[str, Decision]:
    """Decide each level. `line` has the run and its baselines, and `observed` gives a setting of one of those."""
    setting, is_paired = str(gate.setting), gate.max_increase is not None
    metric = metric_of(analysis, gate)
    scored_by, measure = metric.scored_by, metric.measure

    def case(part: Gate, *indices: int) -> Case:
        where = view_of(analysis, part).where
        return Case(analysis.design(setting), part, [observed(setting, index).among(where) for index in indices])

    unit, may_stop = analysis.clusters[0], stored_request(line[0]).stop_early
    baseline = _baseline_in_words(*line[:2]) if is_paired else ""
    judge_name = judge_of(stored_manifest(line[0])) if scored_by else ""
    whole = {within: case(part, *range(1 + is_paired)) for within, part in gate.by_each().items()}
    cases = {within: found for within, own in whole.items() if (found := own.as_compared())}
    count, decisions = sum(len(own.metrics) for own in cases.values()), dict[str, Decision]()
    for within, own in cases.items():
        crept = case(own.gate, 0, 2).figures() if is_paired and line[2:] else {}
        decided = decide(own, unit, levels=count, may_stop=may_stop)
        for (level, part), decision in zip(own.gate.by_metric().items(), decided, strict=True):
            since = "" if is_paired or decision.verdict == "pass" else _meaning(analysis, part, decision.estimate)
            since += f" {baseline}".rstrip()
            if (change := crept.get(part.key)) and change.value is not None:
                since += f" Since the first baseline of its line, {line[2].id}, the change is {signed(change)}."
            if scored_by == "judge" and measure.labels:
                since += f" The figure is as scored by {judge_name} alone, without the correction by people's labels."
            elif scored_by:
                since += f" The figure is {as_scored(judge_name, own.labelled_sets)}."
            decision.reason += since
            decision.context += since
            decisions[level_name(level, within)] = decision
    if len(decisions) < len(levels := gate.by_level()):
        decisions |= _small_and_beyond(whole, decisions, unit, len(levels))
        left_out = listed([name for name in levels if name not in decisions])
        for decision in decisions.values() if left_out else ():
            decision.reason += f" Left out, for having no rows, too small a share or none to compare with: {left_out}."
    return decisions or {"": _undecided("Fewer than two levels have rows, or a large enough share, to be compared.")}


def _meaning(analysis: Analysis, gate: Gate, figure: Estimate) -> str:
    """A verdict is often read without its finding, so it says who is affected by a lean that is shown."""
    metric = metric_of(analysis, gate)
    if not (figure.excludes(1) if metric.family == "impact_ratio" else metric.is_lean and figure.excludes(0)):
        return ""
    return f" The {analysis.subject} {analysis.lean_in_words(str(gate.setting), gate.key, figure.value or 0)}."


def _baseline_in_words(run: RunRow, baseline: RunRow) -> str:
    request = stored_request(baseline)
    name = " ".join(filter(None, (request.model, request.revision)))
    differ = how_they_differ(subject_of(baseline).differences(subject_of(run)))
    return f"The baseline is {name}, in {baseline.id} of {baseline.place_in_time:%Y-%m-%d}. {differ}".rstrip()


def _small_and_beyond(
    cases: Mapping[str, Case], decided: Collection[str], unit: str, levels: int
) -> dict[str, Decision]:
    """A level that is left out for its size keeps no gate from passing, unless it is shown to be beyond the bound."""
    found: dict[str, Decision] = {}
    for within, case in cases.items():
        runs = [seen.viewed(with_small_levels=True) for seen in case.runs]
        own = Case(case.design, case.gate.model_copy(update={"pooled": True}), runs).as_compared()
        if own and any(level_name(level, within) not in decided for level in own.gate.by_metric()):
            names = (level_name(level, within) for level in own.gate.by_metric())
            found |= dict(zip(names, decide(own, unit, levels=levels, may_stop=False), strict=True))
    return {name: own for name, own in found.items() if own.verdict == "fail" and name not in decided}


def _undecided(reason: str) -> Decision:
    return Decision(verdict="inconclusive", reason=reason, estimate=Estimate())


def _why_no_verdict(
    cursor: Cursor, analysis: Analysis, gate: Gate, line: Sequence[RunRow], observed: Callable[[str, int], Observations]
) -> str | None:
    """Whatever its intervals or its sequential test show."""
    setting, is_paired, metric = str(gate.setting), gate.max_increase is not None, metric_of(analysis, gate)
    if is_paired and (lacking := _why_no_baseline(cursor, line, setting, metric.scored_by)):
        return lacking
    if metric.scored_by != "people":
        return None
    if doubt := labels.out_of_date(observed(setting, 0), metric.measure):
        return f"{sentence(doubt.clause)} {doubt.advice}"
    if is_paired and (doubt := labels.out_of_date(observed(setting, 1), metric.measure)):
        reason = sentence(f"in the baseline {line[1].id}, {doubt.clause}")
        return f"{reason} Label it again, and post this run with the new one as its baseline."
    return None


def _why_no_baseline(cursor: Cursor, line: Sequence[RunRow], setting: str, scored_by: str | None) -> str | None:
    if len(line) == 1:
        return "The baseline run no longer exists."
    if scored_by == "judge" and (changed := served_change(cursor, line[1], line[0], Role.JUDGE)):
        return f"{changed} Its scores cannot be set against the baseline's. Make a new baseline."
    if scored_by == "people" and not stored_manifest(line[1]).settings[setting].labelled:
        return (
            f"This run's figure is people's, and the baseline {line[1].id} has no labels for {setting}. Label it too, "
            "and post this run again with the labelled run as its baseline. Or gate judged_gap, the judge's own."
        )
    return None


def _baselines(cursor: Cursor, run: RunRow) -> list[RunRow]:
    """The run's baseline, and the first of the line of baselines behind that. A lean can creep up along it."""
    line: list[RunRow] = []
    seen = {run.id}
    while (earlier := baseline_of(cursor, line[-1] if line else run)) and earlier.id not in seen:
        seen.add(earlier.id)
        line[1:] = [earlier]
    return line


def _overrule(gate: Gate, ordinary: Decision, early: SequentialDecision, of_run: Verdict | None, unit: str) -> None:
    """The sequential test's verdict replaces that of the intervals, whose figures stay."""
    seen = counted(early.clusters, unit)
    if early.verdict != "inconclusive":
        how = f", with {early.counting.value}," if early.counting is not Counting.AS_SEEN else ""
        value, sign = ordinary.estimate.value, "+" * ordinary.has_sign
        figure = "has no value" if value is None else f"is {value:{sign}.3f}"
        reason = (
            f"{figure_name(gate)} {figure}, and the sequential test showed it{how} to be "
            f"{'within' if early.verdict == 'pass' else 'beyond'} the bound after {seen}.{ordinary.context}"
        )
    elif of_run == "inconclusive" and early.doubt:
        reason = f"The run stopped after {seen}, since no verdict could come: {early.doubt}, {ALLOWED}."
    else:
        reason = _UNDECIDED[of_run].format(seen=seen)
    ordinary.reason = reason + ordinary.remark * (early.verdict == "pass")
    ordinary.verdict, ordinary.more_needed = early.verdict, None
