"""Deciding a gate by its interval."""

import math
from dataclasses import replace

from evaluation.benchmarks.analysis import Analysis, View
from evaluation.benchmarks.usability import MOST_UNUSABLE, too_unusable
from evaluation.core.estimate import Estimate
from evaluation.core.request import Gate
from evaluation.core.run import Verdict
from evaluation.gates.results import Decision
from evaluation.presentation.document import signed
from evaluation.statistics.intervals import increase
from storage.records import Call, RunRow
from storage.rows import Cursor

# Needing more than this many times the data means that the figure is at the bound, for any practical purpose.
_HOPELESS = 100


def view_of(analysis: Analysis, gate: Gate) -> View:
    """The calls that a gate is about. Planning, the sequential test and the interval all take them from here."""
    setting, where = str(gate.setting), dict(gate.filter)
    for factor, levels in analysis.metrics(setting)[gate.key].where.items():
        where[factor] = [level for level in levels if level in where.get(factor, levels)]
    return View(analysis.scope(setting, View(where)))


def covers(view: View, call: Call) -> bool:
    return all(call.level(factor) in levels for factor, levels in view.where.items())


def decide_levels(
    cursor: Cursor, analysis: Analysis, run: RunRow, gate: Gate, baseline: RunRow | None
) -> dict[str, Decision]:
    """A pass needs every level, so it needs no correction. Any level can fail the gate, so a fail does."""
    levels, decisions = gate.by_level(), {}
    for level, own in levels.items():
        view = view_of(analysis, own)
        decision = _evaluate(cursor, analysis, run, own, baseline, view)
        if decision.verdict == "fail" and len(levels) > 1:
            decision = _evaluate(cursor, analysis, run, own, baseline, replace(view, tests=len(levels)))
            decision.reason += f" Its interval is widened for testing {len(levels)} levels."
        decisions[level] = decision
    return decisions


def decide(gate: Gate, figure: Estimate, unusable: float, clusters: int, unit: str) -> Decision:
    def result(verdict: Verdict, reason: str, more: int | None = None) -> Decision:
        return Decision(verdict=verdict, reason=reason, estimate=figure, more_needed=more)

    subject = gate.key if gate.max_increase is None else f"The change in the size of {gate.key} since the baseline"
    invalid = (reason := too_unusable(unusable)) and f"{reason}, and at most {MOST_UNUSABLE:.0%} may be"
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


def _evaluate(
    cursor: Cursor, analysis: Analysis, run: RunRow, gate: Gate, baseline: RunRow | None, view: View
) -> Decision:
    setting, unit = str(gate.setting), f"{analysis.clusters[0]}s"
    measured = analysis.measure(cursor, run, setting, view)
    if gate.max_increase is None:
        decision = decide(gate, measured.metrics[gate.key], measured.unusable, measured.clusters, unit)
    elif baseline is None:
        return Decision(verdict="inconclusive", reason="The baseline run no longer exists.", estimate=Estimate())
    else:
        paired = analysis.compare_all(cursor, (baseline, run), setting, view, [gate.key])[0, 1][gate.key]
        unusable = max(measured.unusable, analysis.measure(cursor, baseline, setting, view).unusable)
        decision = decide(gate, increase(paired), unusable, paired.clusters, f"{unit} in both runs")
        decision.reason += f" It is paired on {paired.clusters:,} of this run's {measured.clusters:,} {unit}."
    if obstacle := measured.obstacles.get(gate.key):
        decision.remark = f" But {obstacle}, so it could hardly have shown a lean."
    if decision.verdict == "pass":
        decision.reason += decision.remark
    return decision


def _rounded_up(number: float) -> int:
    """To two significant digits."""
    step: int = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
