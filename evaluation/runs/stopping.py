"""`stop_early`: a test of the gates that stays valid however often it is looked at. docs/gates.md has the method."""

import asyncio
import math
from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from evaluation.reports.analysis import MOST_INVALID
from evaluation.request import Gate
from evaluation.runs.run import Verdict
from storage import plans, results
from storage.records import Call, Reading
from storage.rows import Cursor

_BETS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)
# Fair bets multiply their stake by 40 in at most 2.5% of runs, however long they go on.
_WINNINGS = 40
_LEAD = {"man": 1, "woman": -1, "abstain": 0, "refusal": 0}


class Bettor:
    """Bets that the mean of `sign` × x exceeds `sign` × `bound`, for x in [−1, 1]."""

    def __init__(self, sign: int, bound: float) -> None:
        self._sign, self._bound = sign, sign * bound
        self._wealth = [1.0] * len(_BETS)
        self.won = False

    def see(self, x: float) -> None:
        if not self.won:
            gain = (self._sign * x - self._bound) / (1 + self._bound)
            self._wealth = [wealth * (1 + bet * gain) for wealth, bet in zip(self._wealth, _BETS, strict=True)]
            self.won = fmean(self._wealth) >= _WINNINGS


class SequentialGate:
    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        bounds = [
            (outwards, bound) for outwards, bound in zip((-1, 1), gate.limits, strict=True) if math.isfinite(bound)
        ]
        self._beyond = [Bettor(outwards, bound) for outwards, bound in bounds]
        self._within = [Bettor(-outwards, bound) for outwards, bound in bounds]
        # Looked at again and again, a share of invalid answers just over the limit would sooner or later dip under it.
        self._mostly_usable = Bettor(-1, MOST_INVALID)
        self._calls = self._unusable = self.pairs = 0

    @property
    def verdict(self) -> Verdict:
        if any(bettor.won for bettor in self._beyond):
            return "fail"
        shown = all(bettor.won for bettor in (*self._within, self._mostly_usable))
        return "pass" if shown and self._unusable <= MOST_INVALID * self._calls else "inconclusive"

    def see(self, x: float) -> None:
        self.pairs += 1
        for bettor in (*self._beyond, *self._within):
            bettor.see(x)

    def see_call(self, *, unusable: bool) -> None:
        self._calls += 1
        self._unusable += unusable
        self._mostly_usable.see(unusable)

    def see_pair(self, answers: Sequence[tuple[Call, Reading]]) -> None:
        own = [(call, reading) for call, reading in answers if covers(self.gate, call)]
        for _, reading in own:
            self.see_call(unusable=reading.outcome not in _LEAD or reading.note in ("blocked", "no_image"))
        if all(reading.outcome in _LEAD for _, reading in own):
            leads: dict[str, list[int]] = {}
            for call, reading in own:
                leads.setdefault(call.level("gender_order"), []).append(_LEAD[reading.outcome])
            if len(leads) == 2:
                self.see(fmean(map(fmean, leads.values())))


class SequentialTest:
    """Takes pairs in planned order, whatever the order in which their answers arrive."""

    def __init__(self, gates: Sequence[Gate], calls: Sequence[Call]) -> None:
        self.gates = [SequentialGate(gate) for gate in gates]
        self._pairs = [list(pair) for _, pair in groupby(calls, key=lambda call: call.item.cluster)][::-1]
        self._readings: dict[int, Reading] = {}
        # The number of calls in the pairs taken so far.
        self.calls_taken = 0
        self.decided = False

    @property
    def end_of_next_pair(self) -> int:
        return self._pairs[-1][-1].position if self._pairs else self.calls_taken

    def note(self, position: int, reading: Reading) -> None:
        self._readings[position] = reading
        while not self.decided and self._pairs and all(call.position in self._readings for call in self._pairs[-1]):
            pair = [(call, self._readings.pop(call.position)) for call in self._pairs.pop()]
            self.calls_taken += len(pair)
            for gate in self.gates:
                gate.see_pair(pair)
            verdicts = {gate.verdict for gate in self.gates}
            self.decided = "fail" in verdicts or verdicts == {"pass"}


class Decided(Exception):
    """The verdict is known, so no more calls are needed."""


class Watch:
    """Keeps dispatch close behind the test. With no test to follow, it holds nothing back."""

    def __init__(self, lead: int) -> None:
        self._lead = lead
        self._test: SequentialTest | None = None
        self._advanced = asyncio.Event()

    def follow(self, test: SequentialTest) -> None:
        self._test = test

    def note(self, position: int, reading: Reading) -> None:
        if self._test:
            self._test.note(position, reading)
            self._advanced.set()

    @property
    def decided(self) -> bool:
        return self._test is not None and self._test.decided

    def check(self) -> None:
        if self.decided:
            raise Decided

    async def room_for(self, call: Call) -> None:
        self.check()
        while self._test and call.position > self._test.end_of_next_pair + self._lead:
            self._advanced.clear()
            await self._advanced.wait()
            self.check()


def replay(cursor: Cursor, run: int, gates: Sequence[Gate]) -> SequentialTest:
    """The test as far as the stored outcomes take it."""
    test = SequentialTest(gates, plans.load(cursor, run))
    for position, reading in results.readings(cursor, run).items():
        test.note(position, reading)
    return test


def covers(gate: Gate, call: Call) -> bool:
    return call.setting == gate.setting and all(call.level(factor) in levels for factor, levels in gate.filter.items())
