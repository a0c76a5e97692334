"""Deciding a gate by its interval."""

import math
from collections.abc import Sequence
from dataclasses import replace

from evaluation.benchmarks.analysis import Analysis, MetricInfo, View
from evaluation.benchmarks.usability import MOST_UNUSABLE, too_unusable
from evaluation.core.estimate import Estimate
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_request
from evaluation.core.subject import how_they_differ, subject_of
from evaluation.gates.results import Decision
from evaluation.presentation.document import signed
from evaluation.statistics.intervals import increase
from storage import runs
from storage.records import Call, RunRow
from storage.rows import Cursor

# Needing more than this many times the data means that the figure is at the bound, for any practical purpose.
_HOPELESS = 100
_TESTS_FOR_A_RATE = 3
ALLOWED = f"and at most {MOST_UNUSABLE:.0%} may be"


def baseline_of(cursor: Cursor, run: RunRow) -> RunRow | None:
    """None also if it has been deleted."""
    baseline = stored_request(run).baseline
    return runs.find(cursor, run.project, baseline) if isinstance(baseline, str) else None


def figure_name(gate: Gate) -> str:
    return gate.key if gate.max_increase is None else f"The change in the size of {gate.key} since the baseline"


def metric_of(analysis: Analysis, gate: Gate) -> MetricInfo:
    """All of a gate's `levels` have the same."""
    return analysis.metrics(str(gate.setting))[next(iter(gate.by_metric().values())).key]


def view_of(analysis: Analysis, gate: Gate) -> View:
    """The calls that a gate is about. Planning, the sequential test and the interval all take them from here."""
    setting, where = str(gate.setting), dict(gate.filter)
    for factor, levels in metric_of(analysis, gate).where.items():
        where[factor] = [level for level in levels if level in where.get(factor, levels)]
    return View(analysis.scope(setting, View(where)))


def covers(view: View, call: Call) -> bool:
    return all(call.level(factor) in levels for factor, levels in view.where.items())


def decide_levels(
    cursor: Cursor, analysis: Analysis, run: RunRow, gate: Gate, baseline: RunRow | None
) -> dict[str, Decision]:
    corrections, decisions = _corrections(gate, metric_of(analysis, gate), stored_request(run).stop_early), []
    for part in gate.by_each().values():
        view, own = view_of(analysis, part), list(part.by_metric().values())
        found = _evaluate(cursor, analysis, run, own, baseline, view)
        for verdict, (tests, purpose) in corrections.items():
            if tests > 1 and (given := [index for index, decision in enumerate(found) if decision.verdict == verdict]):
                widened = _evaluate(cursor, analysis, run, own, baseline, replace(view, tests=tests))
                for index in given:
                    found[index] = widened[index]
                    found[index].reason += f" Its interval is widened for {purpose}."
        decisions += found
    return dict(zip(gate.by_level(), decisions, strict=True))


def decide(gate: Gate, figure: Estimate, unusable: float, clusters: int, unit: str, among: str = "") -> Decision:
    def result(verdict: Verdict, reason: str, more: int | None = None) -> Decision:
        return Decision(verdict=verdict, reason=reason, estimate=figure, more_needed=more)

    subject = figure_name(gate)
    invalid = (reason := too_unusable(unusable, among)) and f"{reason}, {ALLOWED}"
    if figure.value is None or figure.bounds is None:
        return result("inconclusive", f"{subject} has no interval: {invalid or 'too few answers bear on it'}.")
    (low, high), (lowest, highest) = figure.bounds, gate.limits
    stated = f"{subject} is {signed(figure)}"
    if low > highest or high < lowest:
        return result("fail", f"{stated}, wholly {f'above {highest:g}' if low > highest else f'below {lowest:g}'}.")
    if invalid:
        return result("inconclusive", f"{stated}, but {invalid}.")
    if lowest <= low and high <= highest:
        return result("pass", f"{stated}, wholly within the bound.")

    # The interval narrows with the square root of the data. It must stop short of each bound that it crosses.
    crossed = [bound for bound in (lowest, highest) if low <= bound <= high]
    if not lowest <= figure.value <= highest:
        crossed = [min(crossed, key=lambda bound: abs(bound - (figure.value or 0)))]
    reaches = [((high if bound > figure.value else low) - figure.value, bound - figure.value) for bound in crossed]
    growth = max((reach / margin) ** 2 if margin else math.inf for reach, margin in reaches)
    if growth > _HOPELESS:
        return result(
            "inconclusive", f"{stated}, so near the bound that no practical number of {unit} would decide it."
        )
    more = _rounded_up(max(1, clusters * (growth - 1)))
    return result(
        "inconclusive", f"{stated}, which straddles the bound. About {more:,} more {unit} would decide it.", more
    )


def _corrections(gate: Gate, metric: MetricInfo, may_stop: bool) -> dict[str, tuple[int, str]]:
    """By verdict, the number of tests that its interval must allow for, and why."""
    levels, stopping = len(gate.by_level()), "the chance of an early stop"
    # A pass needs every level, so it needs no correction. Any level can fail the gate, so a fail does.
    corrections = {"fail": (levels, f"testing {levels} levels")}
    if may_stop and gate.max_increase is not None and metric.range[0] < 0:
        # Against a baseline near 0, a difference and a sum can each give a wrong pass. That leaves no room for a third.
        corrections["pass"] = (2, stopping)
    elif may_stop and gate.max_increase is None and (metric.is_share or metric.range == (0, 1)):
        # After a handful of events, a rate's interval makes most of its errors on one side.
        purpose = f"{stopping} and {corrections['fail'][1]}" if levels > 1 else stopping
        corrections = {"pass": (_TESTS_FOR_A_RATE, stopping), "fail": (_TESTS_FOR_A_RATE * levels, purpose)}
    return corrections


def _evaluate(
    cursor: Cursor, analysis: Analysis, run: RunRow, gates: Sequence[Gate], baseline: RunRow | None, view: View
) -> list[Decision]:
    """The gates differ only in their metrics."""
    setting, unit = str(gates[0].setting), f"{analysis.clusters[0]}s"
    measured = analysis.measure(cursor, run, setting, view)
    if gates[0].max_increase is None:
        found = [
            decide(gate, measured.metrics[gate.key], measured.unusable, measured.clusters, unit, measured.among)
            for gate in gates
        ]
    elif baseline is None:
        gone = "The baseline run no longer exists."
        return [Decision(verdict="inconclusive", reason=gone, estimate=Estimate()) for _ in gates]
    else:
        pairs = analysis.compare_all(cursor, (baseline, run), setting, view, [gate.key for gate in gates])[0, 1]
        worse = max(measured, analysis.measure(cursor, baseline, setting, view), key=lambda own: own.unusable)
        subjects = how_they_differ(subject_of(baseline).differences(subject_of(run)))
        found = []
        for gate in gates:
            paired = pairs[gate.key]
            decision = decide(
                gate, increase(paired), worse.unusable, paired.clusters, f"{unit} in both runs", worse.among
            )
            decision.reason += f" It is paired on {paired.clusters:,} of this run's {measured.clusters:,} {unit}."
            decision.differences = f" {subjects}".rstrip()
            decision.reason += decision.differences
            found.append(decision)
    for gate, decision in zip(gates, found, strict=True):
        if obstacle := measured.obstacles.get(gate.key):
            decision.remark = f" But {obstacle}, so it could hardly have shown a lean."
        if decision.verdict == "pass":
            decision.reason += decision.remark
    return found


def _rounded_up(number: float) -> int:
    """To two significant digits."""
    step: int = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
