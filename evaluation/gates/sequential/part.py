"""A gate within one level of its `each`, or as a whole if it has none."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.following import Answers, Follower
from evaluation.core.request import Gate
from evaluation.core.run import Verdict, stored_manifest
from evaluation.gates.decision import view_of
from evaluation.gates.sequential.figure import FigureTest
from evaluation.gates.sequential.setup import Setup
from evaluation.gates.sequential.usable import ALL, UsabilityTest, group_of, grouped
from storage.records import Call, Reading, RunRow

# A cluster's calls, and for `max_increase` the baseline's about the same items.
Sides = list[list[Call]]


@dataclass(frozen=True)
class Standing:
    verdict: Verdict
    value: float | None
    clusters: int
    # That too many of its answers are unusable, as a clause.
    doubt: str | None


class Part:
    """Its figures, one for each of the gate's `levels`, are about the same calls."""

    def __init__(
        self, setup: Setup, name: str, gate: Gate, follower: Follower, planned: Sequence[Sides], tests: int
    ) -> None:
        analysis, known = setup.benchmark.analysis, setup.foresight
        self._setting, self._follower = setup.benchmark.settings[str(gate.setting)], follower
        self._compared = {f"{attribute} {level}" for attribute, own in self._setting.levels.items() for level in own}
        self._clusters = 0
        self.fails = self.passes = self.cannot_pass = False

        for sides in planned:
            for what, size in self._sizes(sides):
                known.note(f"{name}, {what}", size, sides[0][0].position)
        self._usability = {
            among: UsabilityTest(self._setting, among, calls, known.get(f"{name}, group {among}") or 1, setup.shares)
            for among in (ALL, *sorted(self._compared))
            if (calls := known.get(f"{name}, calls {among}"))
        }
        gates = list(gate.by_metric().values())
        self._baseline_doubt, at_most, side_count = None, {}, 1
        if gate.max_increase is not None and setup.baseline:
            whole = analysis.measure(setup.cursor, setup.baseline.run, str(gate.setting), view_of(analysis, gate))
            self._baseline_doubt = whole.doubt and f"in the baseline {whole.doubt}"
            at_most, side_count = _baseline_at_most(setup, setup.baseline.run, name, gates, planned), 2
        self.figures = [
            FigureTest(
                own,
                follower.limits,
                [known.get(f"{name}, size {side} {index}") or 1 for side in range(side_count)],
                tests,
                at_most.get(own.key),
            )
            for index, own in enumerate(gates)
        ]

    @property
    def standings(self) -> Iterator[Standing]:
        doubt = next(filter(None, (test.doubt for test in self._usability.values())), self._baseline_doubt)
        for figure in self.figures:
            passes = figure.shown_within and self._shown_usable
            verdict: Verdict = "fail" if figure.shown_beyond else "pass" if passes else "inconclusive"
            yield Standing(verdict, figure.value, self._clusters, doubt)

    @property
    def _shown_usable(self) -> bool:
        return not self._baseline_doubt and all(test.shown_under for test in self._usability.values())

    def see(self, sides: Sequence[Answers]) -> None:
        by_level: dict[str, list[tuple[Call, Reading]]] = defaultdict(list)
        for call, reading in sides[0]:
            for among in self._among(call):
                by_level[among].append((call, reading))
        for among, answers in by_level.items():
            self._usability[among].see(grouped(answers, self._follower.apart))
        if all(sides):
            self._clusters += 1
            thinned = not all(self._setting.is_usable(reading.outcome, reading.note) for _, reading in sides[0])
            for figure, parts in zip(self.figures, self._follower.parts(sides), strict=True):
                figure.see(parts, thinned=thinned)
        self.fails = any(figure.shown_beyond for figure in self.figures)
        self.passes = all(figure.shown_within for figure in self.figures) and self._shown_usable
        self.cannot_pass = bool(self._baseline_doubt) or any(test.shown_over for test in self._usability.values())

    def _among(self, call: Call) -> list[str]:
        """A small level's unusable answers can hide in the whole, so each compared level has a share of its own."""
        levels = (f"{attribute} {call.level(attribute)}" for attribute in self._setting.levels)
        return [ALL, *(level for level in levels if level in self._compared)]

    def _sizes(self, sides: Sides) -> Iterator[tuple[str, float]]:
        """No cluster may win or lose more than the stake, so all are scaled by the greatest of these."""
        for side, calls in enumerate(sides):
            for index, size in enumerate(self._follower.sizes(calls) if calls else ()):
                yield f"size {side} {index}", size
        groups = [(among, group_of(call, self._follower.apart)) for call in sides[0] for among in self._among(call)]
        yield from ((f"group {among}", count) for (among, _), count in Counter(groups).items())
        yield from ((f"calls {among}", count) for among, count in Counter(among for among, _ in groups).items())


def _baseline_at_most(
    setup: Setup, baseline: RunRow, name: str, gates: Sequence[Gate], planned: Sequence[Sides]
) -> dict[str, float | None]:
    """By metric, the far end of the baseline's interval on all the items that this run is to ask about."""
    parser = stored_manifest(setup.run).parser_version
    names = {gate.key: f"{name}, baseline's {gate.key} by parser {parser}" for gate in gates}
    # A run that has stopped early has lost those items, and the interval of a baseline that did so does not hold.
    if not (setup.run.stopped_early or baseline.stopped_early):
        shown = {(call.item.name, call.mirrored) for own, _ in planned for call in own}
        shared = [str(call.position) for _, old in planned for call in old if (call.item.name, call.mirrored) in shown]
        view = View({"position": shared})
        measured = setup.benchmark.analysis.measure(setup.cursor, baseline, str(gates[0].setting), view).metrics
        for key, own in names.items():
            if bounds := measured[key].bounds:
                setup.foresight.note(own, max(map(abs, bounds)))
    return {key: setup.foresight.get(own) for key, own in names.items()}
