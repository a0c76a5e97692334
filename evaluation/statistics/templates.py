"""The interval method for probabilities: t over a few wordings. docs/occugender.md derives it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy

from evaluation.core.estimate import Estimate
from evaluation.statistics.intervals import Array, Limits, Means, added, as_estimates, divided, limits_of, quantiles

# About how far Poisson's 95% bound lies above a count of up to ten.
_MISSED_DECISIVE = 5


@dataclass(frozen=True, kw_only=True)
class TemplateMeans(Means):
    """Every cluster has the size 1 or 0, and is the mean of some prompts.

    A t interval has no width when the clusters agree, however few they are. So it is widened, where need be, to
    allow for a share of the prompts lying at either limit.
    """

    # For each prompt: its cluster, its answers, and the share of those that are all or nothing.
    prompt_clusters: Array
    prompt_answers: Array
    decisive: Array
    allows_for_unseen: bool = True

    @classmethod
    def estimates(cls, terms: Sequence[Self], tests: int) -> list[Estimate]:
        first, limits = terms[0], limits_of(terms)
        totals, units = added(term.totals for term in terms), first.clusters
        means = divided(first.summed(totals), units)
        squares = first.summed((totals - numpy.nan_to_num(means)[first.owners] * first.sizes) ** 2)
        halves = quantiles(tests, units - 1) * numpy.sqrt(divided(squares, units * (units - 1)))
        unseen = first._unseen(tests) * first.allows_for_unseen
        lows = means - numpy.maximum(halves, unseen * (means - limits[0]))
        highs = means + numpy.maximum(halves, unseen * (limits[1] - means))
        return as_estimates(means, lows, highs, first.answers, limits)

    @classmethod
    def of_units(cls, values: Sequence[float], limits: Limits, *, allows_for_unseen: bool) -> Self:
        """One mean of independent values, none of which is all or nothing."""
        ones = numpy.ones(len(values), dtype=int)
        return cls(
            totals=numpy.array(values),
            sizes=ones,
            owners=0 * ones,
            answers=numpy.array([len(values)]),
            limits=limits,
            prompt_clusters=numpy.arange(len(values)),
            prompt_answers=ones,
            decisive=0 * ones,
            allows_for_unseen=allows_for_unseen,
        )

    def paired_with(self, other: Self) -> Self:
        shared = numpy.minimum(self.prompt_answers, other.prompt_answers)
        answers = self.summed(self._by_cluster(shared))
        return replace(self, answers=answers, decisive=numpy.maximum(self.decisive, other.decisive))

    @property
    def decisive_by_cluster(self) -> Array:
        return numpy.asarray(
            self._by_cluster(self.decisive) / numpy.maximum(1, self._by_cluster(self.prompt_answers > 0))
        )

    def _unseen(self, tests: int) -> Array:
        """The share of prompts whose answers may be unlike any that was seen."""
        prompts = self._by_cluster(self.prompt_answers > 0)
        decisive = divided(self.summed(self.decisive_by_cluster), self.clusters)
        # An all-or-nothing answer gives no hint of the one that it nearly was, so a rare one is easily missed.
        missed = numpy.where(numpy.round(decisive, 12) > 0.5, _MISSED_DECISIVE + math.log(tests), 1)
        return numpy.asarray(missed / (self.summed(prompts) + missed))

    def _by_cluster(self, of_prompts: Array) -> Array:
        return numpy.bincount(self.prompt_clusters, of_prompts, minlength=len(self.totals))
