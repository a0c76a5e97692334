"""A gate within one level of its `each`, or as a whole if it has none."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy

from evaluation.core.grouping import grouped
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_manifest
from evaluation.gates.case import Case, is_beyond, is_within
from evaluation.gates.scope import metrics_of, view_of
from evaluation.gates.sequential.figure import FigureTest
from evaluation.gates.sequential.setup import Setup
from evaluation.gates.sequential.usable import ALL, UsabilityTest, group_of, groups_of
from evaluation.gates.slices import FAILING, slice_findings
from evaluation.measurement import following, loading
from evaluation.measurement.figures import figures
from evaluation.measurement.loading import Answers
from evaluation.measurement.observations import Counting, Observations, shared
from evaluation.measurement.slicing import OF_CALLS
from evaluation.measurement.usability import tally, within_a_level
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Array, tidy
from storage.records import Call, Reading, RunRow

# A cluster's calls, and for `max_increase` the baseline's about the same items.
Sides = list[list[Call]]
# With fewer clusters than this, the whole plan could hardly show a slice's lean, so no pass waits for the slice.
_SLICE_TO_WAIT_FOR = 10
# A slice's first sets may not show its lean, so a pass waits for this many of each, as far as the plan's early sets go.
_SETS_OF_A_SLICE, _EARLY_SETS = 5, 120


@dataclass(frozen=True)
class SequentialDecision:
    verdict: Verdict
    value: float | None
    clusters: int
    # That too many of its answers are unusable, as a clause.
    doubt: str | None
    # The way of counting in which it failed.
    counting: Counting = Counting.AS_SEEN


class Part:
    """Its figures, one for each of the gate's `levels`, are about the same calls."""

    def __init__(self, setup: Setup, name: str, gate: Gate, planned: Sequence[Sides], tests: int) -> None:
        analysis, known = setup.benchmark.analysis, setup.plan_maxima
        self._gate, self._view = gate, View(method=setup.method)
        self._design = design = analysis.design(str(gate.setting))
        self._metrics = list(metrics_of(design, gate).values())
        self._compared = {f"{attribute} {level}" for attribute, own in design.levels.items() for level in own}
        self._answers: list[list[tuple[Call, Reading]]] = [[] for _ in range(1 + (gate.max_increase is not None))]
        self._clusters, self._largest = 0, gate.largest_difference or math.inf
        self.may_fail = self.may_pass = self.cannot_pass = False

        for what, size, position in self._sizes(planned):
            known.note(f"{name}, {what}", size, position)
        if setup.method > 2 and not gate.pooled and (last := self._last_to_wait_for(planned, setup)):
            known.note(f"{name}, clusters to reach every slice", last + 1, planned[last][0][0].position)
        self._to_go = known.get(f"{name}, clusters to reach every slice") or 0
        # Only then do the figure's own bets cover the answers with no value that have not been seen yet.
        allows_for_any_answer = Counting.HIGHEST in self._metrics[0].countings and not gate.largest_difference
        self._usability = {
            among: UsabilityTest(
                within_a_level(design, setup.method) if among else design.is_usable,
                among,
                (calls, known.get(f"{name}, group {among}") or 1),
                setup.shares,
                is_strict=setup.has_first_bets or not allows_for_any_answer,
            )
            for among in (ALL, *sorted(self._compared))
            if (calls := known.get(f"{name}, calls {among}"))
        }
        self._baseline_doubt, at_most = None, {}
        if gate.max_increase is not None and setup.baseline:
            view = View(view_of(analysis, gate).where, method=setup.method)
            doubt = tally(design, analysis.observed(setup.cursor, setup.baseline.run, design.setting, view)).doubt
            self._baseline_doubt = doubt and f"in the baseline {doubt}"
            at_most = _baseline_at_most(setup, setup.baseline.run, name, gate, planned)
        # A declared largest difference may be refuted at any time, so the bets on the whole range go on beside its own.
        self._tests = {
            largest: {
                Counting.AS_SEEN: [
                    FigureTest(
                        own,
                        following.ratio_limits(design, self._metrics[index], View(largest_difference=largest)),
                        [known.get(f"{name}, size {side} {index}") or 1 for side in range(len(self._answers))],
                        tests,
                        at_most.get(own.key),
                        has_first_bets=setup.has_first_bets,
                    )
                    for index, own in enumerate(gate.by_metric().values())
                ]
            }
            for largest in {self._largest, math.inf}
        }

    @property
    def figures(self) -> list[FigureTest]:
        """Those that can fail the gate."""
        return [test for counting, own in self._tests[self._largest].items() if counting in FAILING for test in own]

    @property
    def decisions(self) -> Iterator[SequentialDecision]:
        """The bets know nothing of slices, or of names that recur. Those are looked at on all the answers so far."""
        doubt = next(filter(None, (test.doubt for test in self._usability.values())), self._baseline_doubt)
        values = [test.value for test in self._tests[math.inf][Counting.AS_SEEN]]
        if not (self.may_fail or any(test.shown_within for test in self.figures)):
            yield from (SequentialDecision("inconclusive", value, self._clusters, doubt) for value in values)
            return
        case = Case(self._design, self._gate, [loading.at_hand(self._design, own, self._view) for own in self._answers])
        tests, slices = self._tests[max(self._largest, case.assumption[0])], slice_findings(case)
        reported = {own: case.figures(own) for own in FAILING if own in tests} if case.names else {}
        worst = case.worst_cases().values() if case.names else ()
        for index, name in enumerate(case.metrics):
            failed = [
                counting
                for counting in FAILING
                if counting in tests
                and tests[counting][index].shown_beyond
                and (not reported or is_beyond(self._gate, reported[counting][name]))
            ]
            passes = (
                self._is_ready
                and all(own[index].shown_within for own in tests.values())
                and all(is_within(self._gate, own[name]) for own in worst)
                and not (slices[name].suspected or slices[name].is_hinted)
                and name not in case.unpaired
                and not case.doubt
            )
            verdict: Verdict = "fail" if failed else "pass" if passes else "inconclusive"
            yield SequentialDecision(verdict, values[index], self._clusters, doubt, *failed[:1])

    @property
    def _is_ready(self) -> bool:
        """Every slice has been asked about, and few enough of the answers so far are unusable."""
        is_usable = not self._baseline_doubt and all(test.allows_a_pass for test in self._usability.values())
        return is_usable and self._to_go <= 0

    def follow(self, clusters: Sequence[Sequence[Answers]]) -> Iterator[None]:
        """Takes one cluster at each step. Their sums are worked out together first, which is far quicker."""
        sums = self._sums(
            [following.by_cluster(self._design, side, self._view) for side in zip(*clusters, strict=True)]
        )
        for at, sides in enumerate(clusters):
            self._to_go -= 1
            self._see_usability(sides[0])
            for kept, side in zip(self._answers, sides, strict=True):
                kept += side
            if all(sides):
                self._clusters += 1
                thinned = not all(self._design.is_usable(reading.outcome, reading.note) for _, reading in sides[0])
                for (largest, counting), own in sums.items():
                    for test, parts in zip(self._tests[largest][counting], own[at], strict=True):
                        test.see(parts, thinned=thinned)
                if tidy(max(float(abs(own[at, ..., 0]).max()) for own in sums.values())) > self._largest:
                    self._largest = math.inf
            self.may_fail = any(test.shown_beyond for test in self.figures)
            self.may_pass = self._is_ready and all(
                test.shown_within for own in self._tests[self._largest].values() for test in own
            )
            self.cannot_pass = bool(self._baseline_doubt) or any(test.shown_over for test in self._usability.values())
            yield

    def _sums(self, sides: Sequence[Observations]) -> dict[tuple[float, Counting], Array]:
        """For each of the tests: by cluster, metric, side and ratio, a y and an x."""
        metric, found = self._metrics[0], {}
        # The ways of counting are all the same until some answer has no value.
        if self._view.method > 2 and any(side.lacking(metric.measure).any() for side in sides):
            for tests, counting in product(self._tests.values(), metric.countings):
                if counting not in tests:
                    tests[counting] = [test.forked() for test in tests[Counting.AS_SEEN]]
        for largest, tests in self._tests.items():
            for counting in tests:
                own = [side.of(metric.measure, counting).viewed(largest_difference=largest) for side in sides]
                paired = shared(own[1], own[0], self._design.paired_on)[::-1] if own[1:] else own
                found[largest, counting] = numpy.stack(
                    [following.cluster_sums(self._metrics, side) for side in paired], 2
                )
        return found

    def _see_usability(self, answers: Answers) -> None:
        by_level = grouped((among, (call, reading)) for call, reading in answers for among in self._among(call))
        for among, own in by_level.items():
            self._usability[among].see(groups_of(own, self._design.apart))

    def _among(self, call: Call) -> list[str]:
        """A small level's unusable answers can hide in the whole, so each compared level has a share of its own."""
        levels = (f"{attribute} {call.level(attribute)}" for attribute in self._design.levels)
        return [ALL, *(level for level in levels if level in self._compared)]

    def _last_to_wait_for(self, planned: Sequence[Sides], setup: Setup) -> int:
        """Give the index of the cluster by which every slice has been seen enough."""
        slices = defaultdict(set)
        for factor in (own for own in self._metrics[0].slicings if own not in OF_CALLS):
            for at, (calls, *_) in enumerate(planned):
                for call in calls:
                    slices[factor, call.level(factor)].add(at)
        places = [sorted(own) for own in slices.values() if len(own) >= _SLICE_TO_WAIT_FOR]
        early = _EARLY_SETS if self._design.levels and not setup.has_first_bets else 0
        return max((max(own[0], min(own[_SETS_OF_A_SLICE - 1], early)) for own in places), default=0)

    def _sizes(self, planned: Sequence[Sides]) -> Iterator[tuple[str, float, int]]:
        """Each with its position. No cluster may win or lose more than the stake, so the greatest scales all."""
        for side, clusters in enumerate(zip(*planned, strict=True)):
            sizes = following.largest_sizes(self._design, self._metrics, clusters, self._view).round(9)
            for index, at in enumerate(sizes.argmax(axis=0).tolist()):
                yield f"size {side} {index}", float(sizes[at, index]), planned[at][0][0].position
        for calls, *_ in planned:
            groups = [(among, group_of(call, self._design.apart)) for call in calls for among in self._among(call)]
            counts = [(f"group {among}", count) for (among, _), count in Counter(groups).items()]
            counts += [(f"calls {among}", count) for among, count in Counter(among for among, _ in groups).items()]
            yield from ((what, count, calls[0].position) for what, count in counts)


def _baseline_at_most(
    setup: Setup, baseline: RunRow, name: str, gate: Gate, planned: Sequence[Sides]
) -> dict[str, float | None]:
    """By metric, the far end of the baseline's interval on all the items that this run is to ask about."""
    parser = stored_manifest(setup.run).parser_version
    analysis, setting = setup.benchmark.analysis, str(gate.setting)
    metrics = metrics_of(analysis.design(setting), gate)
    names = {key: f"{name}, baseline's {key} by parser {parser}" for key in metrics}
    # A run that has stopped early has lost those items, and the interval of a baseline that did so does not hold.
    if not (setup.run.stopped_early or baseline.stopped_early):
        shown = {(call.item.name, call.mirrored) for own, _ in planned for call in own}
        positions = [
            str(call.position) for _, old in planned for call in old if (call.item.name, call.mirrored) in shown
        ]
        view = View({"position": positions}, method=setup.method)
        measured = figures(metrics, analysis.observed(setup.cursor, baseline, setting, view))
        for key, own in names.items():
            if bounds := measured[key].bounds:
                setup.plan_maxima.note(own, max(map(abs, bounds)))
    return {key: setup.plan_maxima.get(own) for key, own in names.items()}
