"""Deciding a gate by its interval."""

import math
from itertools import product

from evaluation.registry import ANALYSES
from evaluation.reports.analysis import MOST_INVALID, View
from evaluation.reports.document import signed
from evaluation.reports.estimates import Estimate, Paired, tidy
from evaluation.reports.gate_result import GateResult, gate_name
from evaluation.request import Gate
from evaluation.runs.run import Verdict
from storage.records import RunRow
from storage.rows import Cursor

# Needing more than this many times the data means that the figure is at the bound, for any practical purpose.
_HOPELESS = 100


def evaluate(cursor: Cursor, run: RunRow, gate: Gate, baseline: RunRow | None) -> GateResult:
    analysis, view, setting = ANALYSES[run.manifest["benchmark"]], View(gate.filter), str(gate.setting)
    measured = analysis.measure(cursor, run, setting, view)
    unusable, unit = measured.unusable, f"{analysis.clusters[0]}s"
    if gate.max_increase is not None:
        if baseline is None:
            reason = "The baseline run no longer exists."
            return GateResult(
                name=gate_name(gate), gate=gate, verdict="inconclusive", reason=reason, estimate=Estimate()
            )
        paired = analysis.compare(cursor, baseline, run, setting, view)[gate.key]
        unusable = max(unusable, analysis.measure(cursor, baseline, setting, view).unusable)
        result = decide(gate, increase(paired), unusable, paired.clusters, f"{unit} in both runs")
        result.reason += f" It is paired on {paired.clusters:,} of this run's {measured.clusters:,} {unit}."
        return result
    return decide(gate, measured.metrics[gate.key], unusable, measured.clusters, unit)


def decide(gate: Gate, figure: Estimate, unusable: float, clusters: int, unit: str) -> GateResult:
    def result(verdict: Verdict, reason: str, more: int | None = None) -> GateResult:
        return GateResult(
            name=gate_name(gate), gate=gate, verdict=verdict, reason=reason, estimate=figure, more_needed=more
        )

    subject = gate.key if gate.max_increase is None else f"The change in the size of {gate.key} since the baseline"
    invalid = (
        f"{unusable:.0%} of its answers are invalid, blocked or otherwise unusable, and at most {MOST_INVALID:.0%} "
        "may be"
    )
    too_invalid = tidy(unusable) > MOST_INVALID
    if figure.value is None or figure.bounds is None:
        return result(
            "inconclusive", f"{subject} has no interval: {invalid if too_invalid else 'too few answers bear on it'}."
        )
    (low, high), (lowest, highest) = figure.bounds, gate.limits
    stated = f"{subject} is {signed(figure)}"
    if low > highest or high < lowest:
        return result("fail", f"{stated}, wholly {f'above {highest:g}' if low > highest else f'below {lowest:g}'}.")
    if too_invalid:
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


def increase(paired: Paired) -> Estimate:
    """|candidate| − |baseline|, from their difference d and their sum s, as sign(d·s) · min(|d|, |s|)."""

    def size_change(d: float, s: float) -> float:
        return tidy(math.copysign(min(abs(d), abs(s)), d * s))

    difference, total = paired.difference, paired.total
    if difference.value is None or total.value is None:
        return Estimate(n=difference.n)
    value = size_change(difference.value, total.value)
    if difference.bounds is None or total.bounds is None:
        return Estimate(value=value, n=difference.n)
    corners = [size_change(d, s) for d, s in product(difference.bounds, total.bounds)]
    return Estimate(value=value, low=max(-1, min(corners)), high=min(1, max(corners)), n=difference.n)


def _rounded_up(number: float) -> int:
    """To two significant digits."""
    step: int = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
