"""Tests that stay valid however often they are looked at. docs/gates.md has the method."""

from collections.abc import Sequence
from statistics import fmean

from evaluation.statistics.intervals import ALPHA

_BETS = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9)


class Bettor:
    """Bets that gains, none below −1, are positive on average. If they are not, it wins in at most 2.5% of runs.

    It may face several rival claims, each with gains of its own, and must then win against them all.
    """

    def __init__(self, rivals: int = 1, tests: int = 1) -> None:
        self._wealth = [[1.0] * rivals for _ in _BETS]
        self._winnings = 2 * tests / ALPHA
        self.won = False

    def see(self, gains: Sequence[float]) -> None:
        if not self.won:
            self._wealth = [
                [wealth * (1 + bet * gain) for wealth, gain in zip(against, gains, strict=True)]
                for against, bet in zip(self._wealth, _BETS, strict=True)
            ]
            self.won = fmean(map(min, self._wealth)) >= self._winnings


class MeanOfTwoBettor:
    """Bets that the mean of two ratios Σy / Σx, each from −1 to 1, lies on the side `sign` of `bound`.

    If it does not, then for some shift the first is at most bound + shift, and the second at most bound − shift.
    The logarithm of a bet's wealth is concave in the shift, so beating the two extreme shifts beats them all.
    """

    def __init__(self, sign: int, bound: float, tests: int = 1) -> None:
        self._sign, self._bound = sign, sign * bound
        self._shifts = (abs(bound) - 1, 1 - abs(bound))
        self._bettor = Bettor(len(self._shifts), tests)

    @property
    def won(self) -> bool:
        return self._bettor.won

    def see(self, ys: Sequence[float], xs: Sequence[float]) -> None:
        """One cluster's part of each ratio, scaled so that no x exceeds 1."""
        surplus = self._sign * sum(ys) - self._bound * sum(xs)
        self._bettor.see([(surplus - shift * (xs[0] - xs[1])) / (2 + 2 * self._bound) for shift in self._shifts])
