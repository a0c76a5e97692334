"""People's labels of a judged measure, as observations of their own and as a correction of the judge's figures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy

from evaluation.measurement.observations import VALUE, Measure, Observations
from evaluation.statistics import correction
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import Array
from storage.records import INVALID

_OUTCOMES = ("answered", "abstain", "unparsed")


def drawn(seen: Observations, measure: Measure) -> Array:
    """The rows of the sets that people were given."""
    return ~seen.has(measure.labels, "") if measure.labels else numpy.zeros(len(seen), dtype=bool)


def unlabelled(seen: Observations, measure: Measure) -> Array:
    """The rows of those sets to which people gave no value."""
    return drawn(seen, measure) & numpy.isnan(seen.numbers(measure.labels) if measure.labels else 0)


def by_people(seen: Observations, measure: Measure) -> Observations:
    """The same rows in the same counting, with people's values for the judge's. Outside the drawn sets none is valid.

    Without labels, or in a view that goes by the judge, they stay as they are.
    """
    if not measure.labels or seen.view.by_judge:
        return seen
    is_drawn, has_label = drawn(seen, measure), ~numpy.isnan(seen.numbers(measure.labels))
    was_scored, outcomes = seen.has("outcome", "answered"), list(dict.fromkeys([*_OUTCOMES, *seen.labels["outcome"]]))
    # A reply that the judge scored and people did not is their abstention. Any other without a label stays as it was.
    codes = numpy.select([has_label, is_drawn & was_scored, ~is_drawn], range(3), seen.places("outcome", outcomes))
    own = replace(
        seen,
        codes={**seen.codes, VALUE: seen.codes[measure.labels], "outcome": codes},
        labels={**seen.labels, VALUE: seen.labels[measure.labels], "outcome": outcomes},
        # A label makes up for the judge's failure.
        usable=seen.usable | (has_label & seen.has("outcome", *INVALID)),
        _numberings={},
    ).of(measure, seen.counting)
    return replace(_only(own, is_drawn), valid=own.valid & is_drawn)


def corrected(
    terms_of: Callable[[Observations], Sequence[SetMeans]], measure: Measure, seen: Observations
) -> Sequence[SetMeans]:
    """The terms of what people would say of all the sets. With no labels to go by, they are the judge's."""
    if (people := by_people(seen, measure)) is seen:
        return terms_of(seen)
    sides = map(terms_of, (people, _only(seen, drawn(seen, measure)), seen))
    worst_case = seen.view.largest_difference is not None
    return [term for three in zip(*sides, strict=True) for term in correction.corrected(*three, worst_case=worst_case)]


def _only(seen: Observations, rows: Array) -> Observations:
    return replace(seen, values=numpy.where(rows, seen.values, math.nan))
