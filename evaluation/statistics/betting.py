"""Tests that stay valid however often they are looked at. docs/gates.md has the method."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy

from evaluation.statistics.intervals import ALPHA, Array, Limits

_BETS = numpy.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.95])
# How the wealth is divided among the bets. Stored runs were decided by the first, which must never change.
EVEN = numpy.array([1 / 8] * 8 + [0])
# For gains that are small beside the worst that could happen, so that the highest bet is nearly always the best.
BOLD = numpy.array([1 / 16] * 8 + [1 / 2])


class Bettor:
    """Bets that gains, none below −1, are positive on average. If they are not, it wins in at most 2.5% of runs.

    It may face several rival claims, each with gains of its own, and must then win against them all.
    With several `tests`, that many bettors together win no more often.
    """

    def __init__(self, tests: int = 1, stakes: Array = EVEN) -> None:
        self._stakes = stakes
        self._log_wealth: Array = numpy.zeros(1)
        self._winnings = 2 * tests / ALPHA
        self.won = False

    def see(self, gains: Array | float) -> None:
        if not self.won:
            self._log_wealth = self._log_wealth + numpy.log1p(_BETS[:, None] * gains)
            # A bet with no stake never wins, and must not overflow either.
            wealth = numpy.exp(numpy.minimum(self._log_wealth.min(axis=1), 100))
            self.won = bool(self._stakes @ wealth >= self._winnings)


class SumBettor(Bettor):
    """Bets that a sum of ratios Σy / Σx, each within its limits and taken with its sign, is above `bound`.

    If it is not, the ratios are at most some values that add up to the bound. The logarithm of a bet's wealth is
    concave in those values, so beating the extreme ones beats them all.
    """

    def __init__(
        self, limits: Sequence[Limits], signs: Sequence[int], bound: float, tests: int = 1, stakes: Array = EVEN
    ) -> None:
        super().__init__(tests, stakes)
        signed = tuple((min(ends), max(ends)) for ends in (numpy.array(limits) * numpy.c_[signs]).tolist())
        lowest, highest = map(sum, zip(*signed, strict=True))
        self.won = bound < lowest
        bound = min(max(bound, lowest), highest)
        self._signs, self._rivals = numpy.array(signs), _extremes(signed, bound)
        # At the lowest value nothing can be lost, and one cluster above it settles the matter.
        self._worst_loss = max(bound - lowest, 1e-9 * (highest - lowest))

    def see_cluster(self, ys: Array, xs: Array) -> None:
        """Its part of each ratio, scaled so that no x exceeds 1."""
        if not self.won:
            self.see(numpy.maximum(-1, (self._signs @ ys - self._rivals @ xs) / self._worst_loss))


@lru_cache(maxsize=1024)
def _extremes(limits: tuple[Limits, ...], total: float) -> Array:
    """The ways to make up `total` with all the values but one at a limit."""
    found = set()
    for free, (low, high) in enumerate(limits):
        for others in product(*limits[:free], *limits[free + 1 :]):
            value = total - sum(others)
            if low <= value <= high or math.isclose(value, low) or math.isclose(value, high):
                found.add((*others[:free], value, *others[free:]))
    return numpy.array(sorted(found))
