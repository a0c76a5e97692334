"""Tests that stay valid however often they are looked at. docs/gates.md has the method."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy

from evaluation.statistics.intervals import ALPHA, Array, Limits

# A run keeps the bets that it began with. Going on with others would give a model at the bound a second chance.
BETTING_VERSION = 2

_FIXED_BETS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 0.95)
_HIGHEST_BET = 0.99
# A bet that is sized for twice the true gain wins nothing, so the hopeful one counts on only this part of its hope.
_TRUST = 0.75
# These divide the wealth among the fixed bets, the hopeful one and the learning one. Stored runs were decided by them.
EVEN = numpy.array([1 / 8] * 8 + [0, 0, 0])
# This is for gains that are small beside the worst that could happen, where a high bet is nearly always the best.
BOLD = numpy.array([1 / 16] * 8 + [1 / 2, 0, 0])
MIXED = numpy.array([0.3 / 8] * 8 + [0, 0.55, 0.15])


class Bettor:
    """Bets that gains, none below −1, are positive on average. If they are not, it wins in at most 2.5% of runs.

    It may face several rival claims, each with gains of its own, and must then win against them all.
    With several `tests`, it wins that many times less often.
    """

    def __init__(self, tests: float = 1, stakes: Array = EVEN) -> None:
        self._stakes = stakes
        self._bets = numpy.array([*_FIXED_BETS, 0, 0])
        self._log_wealth: Array = numpy.zeros(1)
        self._winnings = 2 * tests / ALPHA
        self.won = False

    @property
    def wealth(self) -> float:
        # A bet with no stake never wins, and must not overflow either.
        return float(self._stakes @ numpy.exp(numpy.minimum(self._log_wealth.min(axis=1), 100)))

    def see(self, gains: Array | float) -> None:
        if not self.won:
            self._log_wealth = self._log_wealth + numpy.log1p(self._bets[:, None] * gains)
            self.won = self.wealth >= self._winnings


class SumBettor(Bettor):
    """Bets that a sum of ratios Σy / Σx, each within its limits and taken with its sign, is above `bound`.

    If it is not, the ratios are at most some values that add up to the bound. The logarithm of a bet's wealth is
    concave in those values, so beating the extreme ones beats them all.
    """

    def __init__(
        self, limits: Sequence[Limits], signs: Sequence[int], bound: float, tests: float, stakes: Array
    ) -> None:
        super().__init__(tests, stakes)
        signed = tuple((min(ends), max(ends)) for ends in (numpy.array(limits) * numpy.c_[signs]).tolist())
        lowest, highest = map(sum, zip(*signed, strict=True))
        self.won = bound < lowest
        bound = min(max(bound, lowest), highest)
        self._signs, self._rivals = numpy.array(signs), _extremes(signed, bound)
        # At the lowest value nothing can be lost, and one cluster above it settles the matter.
        self._worst_loss = max(bound - lowest, 1e-9 * (highest - lowest))
        # It hopes for a sum of 0, as when nothing leans or has changed. If that would lose, it hopes for the most.
        self._hope = _TRUST * ((min(0, highest) if bound < 0 else highest) - bound) / self._worst_loss
        self._hoped, self._gained, self._squares = self._hope, 0.0, 0.25
        self._size_bets()

    def see_cluster(self, ys: Array, xs: Array) -> None:
        """Take a cluster's part of each ratio, scaled so that no x exceeds 1."""
        if self.won:
            return
        gains = numpy.maximum(-1, (self._signs @ ys - self._rivals @ xs) / self._worst_loss)
        self.see(gains)
        # A bet is fair only if it is sized by earlier clusters, and is the same against every rival.
        gain = float(gains.sum()) / len(gains)
        self._hoped += self._hope * float(xs.sum()) / len(xs)
        self._gained += gain
        self._squares += gain**2
        self._size_bets()

    def _size_bets(self) -> None:
        """Wealth grows fastest with a bet near the mean gain over its mean square."""
        self._bets[-2:] = [min(max(0, total / self._squares), _HIGHEST_BET) for total in (self._hoped, self._gained)]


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
