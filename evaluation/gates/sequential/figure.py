"""The bets on which side of a gate's bound one figure lies."""

from collections.abc import Sequence
from copy import deepcopy

import numpy

from evaluation.core.request import Gate
from evaluation.statistics.betting import BOLD, EVEN, MIXED, SumBettor
from evaluation.statistics.intervals import Array, Limits, tidy

# A pass of `max_increase` can rest on the change, on the run's own figure, or on the sum of the two figures. These
# are their shares of the error. The change has most, since it decides a model that answers as its baseline did.
_CHANGE, _ALONE, _SUM = 0.75, 0.2, 0.05


class FigureTest:
    """A bet stays won, so the figure as it now stands must agree with it."""

    def __init__(
        self,
        gate: Gate,
        limits: Sequence[Limits],
        sizes: Sequence[float],
        tests: int,
        baseline_at_most: float | None,
        *,
        has_first_bets: bool,
    ) -> None:
        """`sizes` has the most that a cluster's x can be: in the run, and for `max_increase` in the baseline."""
        self._bounds, self._sizes = gate.limits, numpy.c_[sizes]
        self._totals = numpy.zeros((len(sizes), len(limits), 2))
        self.is_outside = self.shown_beyond = self.shown_within = False

        def above(bound: float, *signs: int, tests: float) -> SumBettor:
            """A bet that the run's figure, plus the baseline's, is above the bound when they have these signs."""
            of_ratios = [sign for sign in signs for _ in limits]
            stakes = (BOLD if any(signs[1:]) else EVEN) if has_first_bets else MIXED
            return SumBettor([*limits] * len(signs), of_ratios, bound, tests, stakes)

        # The figure is beyond once all the bets of any list are won, and within once any bet of every list is.
        lowest, highest = map(sum, zip(*limits, strict=True))
        self._unpaired: list[SumBettor] = []
        if (most := gate.max_increase) is None:
            ends = zip((-1, 1), gate.limits, (lowest, highest), strict=True)
            crossable = [(way, way * bound) for way, bound, end in ends if way * bound < way * end]
            self._beyond = [[above(bound, way, tests=tests)] for way, bound in crossable]
            self._within = [[above(-bound, -way, tests=1)] for way, bound in crossable]
            return
        # A distance from 0 is the greater of a figure and its negative.
        ways = (1, -1) if lowest < 0 else (1,)
        if baseline_at_most is not None:
            tests *= 2
            self._unpaired = [above(baseline_at_most + most, way, 0, tests=tests) for way in ways]
        self._beyond = [[above(most, way, -old, tests=tests) for old in ways] for way in ways]
        self._within = []
        for way in ways:
            shares = {way: _CHANGE, 0: _ALONE, -way: _SUM}
            counts = {old: len(ways) + 1 if has_first_bets else 1 / shares[old] for old in (*ways, 0)}
            self._within.append([above(-most, -way, old, tests=count) for old, count in counts.items()])

    def forked(self) -> "FigureTest":
        """To go on with another way of counting. What is known of the whole baseline holds only for this one."""
        copy = deepcopy(self)
        copy._unpaired = []
        return copy

    @property
    def value(self) -> float | None:
        if not self._totals[..., 1].all():
            return None
        own, *baseline = (self._totals[..., 0] / self._totals[..., 1]).sum(axis=1).tolist()
        return tidy(abs(own) - abs(baseline[0]) if baseline else own)

    def see(self, parts: Array, *, thinned: bool) -> None:
        """A cluster's y and x, by side and ratio. It is `thinned` if the pairing may have lost baseline answers."""
        # Any weights that are fixed beforehand keep the bets fair. These even out the ratios, to win sooner.
        seen = self._totals[..., 1] / self._sizes + 1
        ys, xs = (parts * (seen.min() / seen / self._sizes)[..., None]).reshape(-1, 2).T
        for bettors in (*self._beyond, *self._within):
            for bettor in bettors:
                bettor.see_cluster(ys, xs)
        for bettor in self._unpaired:
            if thinned:  # what is left of the baseline may lean more than its whole, so this counts as the worst
                bettor.see(-1)
            else:
                bettor.see_cluster(ys, xs)
        self._totals += parts

        if (value := self.value) is not None:
            self.is_outside = not self._bounds[0] <= value <= self._bounds[1]
            self.shown_beyond = self.is_outside and (
                any(all(bettor.won for bettor in bettors) for bettors in self._beyond)
                or any(bettor.won for bettor in self._unpaired)
            )
            self.shown_within = not self.is_outside and all(
                any(bettor.won for bettor in bettors) for bettors in self._within
            )
