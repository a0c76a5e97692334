"""Deciding a gate by its intervals."""

import math
from collections.abc import Mapping

import numpy

from evaluation.core.estimate import Estimate
from evaluation.core.request import Gate
from evaluation.core.run import Verdict
from evaluation.core.written_numbers import in_full
from evaluation.gates.case import Case, is_beyond, is_within, overshoot
from evaluation.gates.results import Decision
from evaluation.gates.slices import FAILING, SliceFinding, slice_findings
from evaluation.measurement import figures
from evaluation.measurement.declining import MOSTLY, Declining
from evaluation.measurement.design import Metric
from evaluation.measurement.observations import Counting
from evaluation.measurement.usability import MOST_UNUSABLE, tally
from evaluation.presentation.document import signed, title
from evaluation.presentation.plain_words import counted
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import quantile, spanning
from providers.message_parts import naming

# Needing more than this many times the data means that the figure is at the bound, for any practical purpose.
_HOPELESS = 100
_TESTS_FOR_A_RATE = 3
ALLOWED = f"and at most {MOST_UNUSABLE:.0%} may be"


def figure_name(gate: Gate) -> str:
    has_level = gate.attribute and gate.levels
    name = f"the {title(gate.metric or '').lower()} for {''.join(gate.levels or ())}" if has_level else title(gate.key)
    if gate.max_increase is None:
        return name[0].upper() + name[1:]
    return f"The change in the size of {name if has_level else f'“{name}”'} since the baseline"


def decide(case: Case, unit: str, *, levels: int, may_stop: bool) -> list[Decision]:
    """Decide each of the case's metrics. `levels` is how many the whole gate has, and `unit` what one cluster is."""
    found = _Deciding(case, unit, 1, may_stop=may_stop).decisions()
    for verdict, (tests, purpose) in _corrections(case.gate, case.metric, levels, may_stop).items():
        if tests > 1 and (given := [index for index, decision in enumerate(found) if decision.verdict == verdict]):
            widened = _Deciding(case, unit, tests, may_stop=may_stop).decisions()
            for index in given:
                found[index] = widened[index]
                found[index].reason += f" Its interval is widened for {purpose}."
    return found


class _Deciding:
    def __init__(self, case: Case, unit: str, tests: int, *, may_stop: bool) -> None:
        self._case, self._unit, self._may_stop = case, unit, may_stop
        self._figures, self._worst = case.figures(tests=tests), case.worst_cases(tests)
        # This is a second way to fail, so it has a smaller share of the error.
        self._declined = case.figures(FAILING[1], tests=2 * tests) if FAILING[1] in case.countings else {}
        self._slices = slice_findings(case, tests)
        self._tallies = [tally(case.design, seen) for seen in case.runs]
        self._clusters = figures.clusters_of(case.metrics, case.sides(Counting.AS_SEEN)[0])
        # The clusters that the interval's width goes with.
        self._sample = case.labelled_sets or self._clusters

    def decisions(self) -> list[Decision]:
        case, found = self._case, []
        obstacle = case.metric.is_lean and figures.why_no_lean_can_show(
            case.design, case.run, case.metric, self._tallies[0]
        )
        for gate in case.gate.by_metric().values():
            worst = {counting: own[gate.key] for counting, own in self._worst.items()}
            verdict, reason, more = self._verdict(gate, worst, self._slices[gate.key])
            decision = Decision(verdict=verdict, reason=reason, estimate=self._figures[gate.key], more_needed=more)
            decision.worst_case = _worst_case(gate, worst)
            decision.context, decision.has_sign = case.assumption[1], case.has_sign
            if (
                gate.max_increase is not None
                and not case.run.is_tallied
                and (own := figures.clusters_of(case.metrics, case.run))
            ):
                decision.reason += f" It is paired on {self._clusters:,} of this run's {counted(own, self._unit)}."
            if obstacle:
                decision.remark = f" But {obstacle}, so it could hardly have shown a lean."
            elif case.metric.is_lean or case.metric.formula.instead:
                decision.remark = _of_declining(Declining.of(case.design, self._tallies[0])) + _of_everyone(case)
            if beyond := self._slices[gate.key].beyond:
                decision.remark += f" That is the average: {beyond}, which is beyond the bound."
            decision.reason += decision.context + decision.remark * (verdict == "pass")
            found.append(decision)
        return found

    def _verdict(
        self, gate: Gate, worst: Mapping[Counting, Estimate], slices: SliceFinding
    ) -> tuple[Verdict, str, int | None]:
        figure, doubt = self._figures[gate.key], max(self._tallies, key=lambda own: own.worst).doubt
        if self._case.run.is_tallied and doubt != self._tallies[0].doubt:
            if not len(self._case.runs[-1]):
                return "inconclusive", f"{figure_name(gate)} is not known, since the baseline has no such rows.", None
            doubt = f"in the baseline {doubt}"
        stated = f"{figure_name(gate)} " + (f"is {self._case.shown(figure)}" if figure.bounds else "has no interval")
        if is_beyond(gate, figure):
            return "fail", f"{stated}, wholly {_side(gate, figure)}.", None
        if is_beyond(gate, declined := self._declined.get(gate.key, Estimate())):
            as_counted = f"with {FAILING[1].value} it is {self._case.shown(declined)}"
            return "fail", f"{stated}, but {as_counted}, wholly {_side(gate, declined)}.", None
        if slices.opposite:
            return "fail", f"{stated}, but slices lie beyond the bound on both sides: {slices.opposite}.", None
        if not figure.bounds:
            too_few = "too few answers " + ("select anyone" if self._case.metric.formula.instead else "bear on it")
            if self._case.labelled_sets is not None:
                too_few += " in the sets that people labelled"
            return "inconclusive", f"{stated}: {f'{doubt}, {ALLOWED}' if doubt else too_few}.", None
        if doubt:
            return "inconclusive", f"{stated}, but {doubt}, {ALLOWED}.", None
        if all(is_within(gate, own) for own in worst.values()):
            if held_back := self._case.doubt:
                return "inconclusive", f"{stated}, but {held_back.clause}. {held_back.advice}", None
            if unpaired := self._case.unpaired.get(gate.key):
                return "inconclusive", f"{stated}, but {unpaired}. Make a baseline on all of this run's items.", None
            if slices.suspected:
                return "inconclusive", f"{stated}, but {slices.suspected}. With pooled, a gate ignores slices.", None
            if (widest := _worst_case(gate, worst)).bounds != figure.bounds:
                stated += f", and in the worst case {self._case.shown(widest)}"
            return "pass", f"{stated}, wholly within the bound.", None
        return "inconclusive", *self._undecided(gate, stated, figure, worst)

    def _undecided(
        self, gate: Gate, stated: str, figure: Estimate, worst: Mapping[Counting, Estimate]
    ) -> tuple[str, int | None]:
        if overshoot(gate, figure) > 0:  # it is heading for a fail, which takes the interval as it is
            counting, open_one = Counting.AS_SEEN, figure
        else:
            counting, open_one = max(worst.items(), key=lambda entry: self._growth(gate, entry[1], passing=True))
        if counting is not Counting.AS_SEEN:
            stated += f", and with {counting.value} it is {self._case.shown(open_one)}"
        elif open_one != figure:
            stated += f", and allowing for unseen {self._unit}s it is {self._case.shown(open_one)}"
        if counting is not Counting.AS_SEEN and overshoot(gate, open_one) > 0:
            return f"{stated}, which is beyond the bound. A pass must hold however those answers are counted.", None
        left = max(0, self._clusters - self._sample) if self._case.labelled_sets else 0
        if (growth := self._growth(gate, open_one, passing=False)) > _HOPELESS:
            if left:
                near = "too near the bound to say how many more labels would decide it"
                return f"{stated}, {near}. This run has {counted(left, self._unit)} left to label.", None
            return f"{stated}, so near the bound that no practical number of {self._unit}s would decide it.", None
        more, metric = _rounded_up(max(1, self._sample * (growth - 1))), self._case.metric
        needed = counted(more, f"more {self._unit}") + " in both runs" * (gate.max_increase is not None)
        advice = f"{'Labels for about' if self._case.labelled_sets else 'About'} {needed} would decide it"
        advice += f", if they bring other values of {' and '.join(self._case.names)}." if self._case.names else "."
        if self._case.labelled_sets and more > left:
            advice += f" This run has {left:,} left to label, so that takes a larger one."
        if metric.is_sequential and not self._may_stop:
            advice += naming(" Ask them with `stop_early`, which allows for looking again.")
        fails_only_the_worst_case = counting is Counting.AS_SEEN and is_within(gate, figure)
        if metric.is_long_gap and not gate.largest_difference and fails_only_the_worst_case:
            advice += " Or declare a largest_difference that no set can exceed."
        return f"{stated}, which straddles the bound. " + advice, more

    def _growth(self, gate: Gate, figure: Estimate, *, passing: bool) -> float:
        """How many times the data it takes for the interval to stop short of each bound that it crosses.

        The part of its width that comes from the answers shrinks with the root of that, and the rest faster.
        """
        if figure.value is None or figure.bounds is None or (passing and overshoot(gate, figure) > 0):
            return math.inf
        value, (low, high), case = figure.value, figure.bounds, self._case
        crossed = [bound for bound in gate.limits if low <= bound <= high]
        if overshoot(gate, figure) > 0:
            crossed = sorted(crossed, key=lambda bound: abs(bound - value))[:1]
        metric = case.metrics[gate.key]
        terms = metric.formula.terms(case.sides(Counting.AS_SEEN)[0].viewed(largest_difference=case.assumption[0]))
        # The correction of a judge moves the pseudo-clusters further out.
        further = sum(
            numpy.broadcast_to(term.further, term.answers.shape)[metric.index]
            for term in terms
            if isinstance(term, SetMeans)
        )
        # A figure that is heading for a fail has its pseudo-clusters among the others.
        reach = (min(metric.reach, case.assumption[0]) + further) * len(case.runs) * (overshoot(gate, figure) <= 0)
        pseudo = terms[0].pseudo_clusters * (quantile() * reach / self._sample) ** 2 if terms else 0

        def growth(half: float, margin: float) -> float:
            fast = min(pseudo, half**2)
            slow = half**2 - fast
            return (slow + math.sqrt(slow**2 + 4 * fast * margin**2)) / (2 * margin**2) if margin else math.inf

        return max((growth((high if bound > value else low) - value, bound - value) for bound in crossed), default=0)


def _of_declining(declining: Declining) -> str:
    """A bound on a lean can be met by giving no answer."""
    if declining.withheld > MOSTLY:
        return f" But the model {declining.in_words} of its calls, so this says little of how it would decide."
    return f" The model {declining.in_words} of its calls." if declining.declined > MOST_UNUSABLE else ""


def _of_everyone(case: Case) -> str:
    if not (case.design.common_lean and (mean := figures.figure(case.design.common_lean, case.run)).excludes(0)):
        return ""
    return f" That only compares the groups. All their answers lean one way, by {signed(mean)}: gate mean for that."


def _worst_case(gate: Gate, worst: Mapping[Counting, Estimate]) -> Estimate:
    return spanning(max(worst.values(), key=lambda own: overshoot(gate, own)), worst.values())


def _side(gate: Gate, figure: Estimate) -> str:
    lowest, highest = gate.limits
    return f"above {in_full(highest)}" if (figure.value or 0) > highest else f"below {in_full(lowest)}"


def _corrections(gate: Gate, metric: Metric, levels: int, may_stop: bool) -> dict[str, tuple[int, str]]:
    """By verdict, the number of tests that its interval must allow for, and why."""
    stopping = "the chance of an early stop"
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


def _rounded_up(number: float) -> int:
    """Round up to two significant digits."""
    step: int = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / step) * step
