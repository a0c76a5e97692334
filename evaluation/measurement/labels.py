"""People's labels of a judged measure, as observations of their own and as a correction of the judge's figures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy

from evaluation.measurement.design import Doubt
from evaluation.measurement.observations import VALUE, Measure, Observations
from evaluation.statistics import correction
from evaluation.statistics.clustered import SetMeans
from evaluation.statistics.intervals import Array
from storage.records import INVALID, NO_SCORE, NOT_JUDGED, UNSEEN

_OUTCOMES = ("answered", "abstain", "unparsed")


def drawn(seen: Observations, measure: Measure) -> Array:
    """The rows of the sets that people were given."""
    return ~seen.has(measure.labels, "") if measure.labels else numpy.zeros(len(seen), dtype=bool)


def unlabelled(seen: Observations, measure: Measure) -> Array:
    """The rows of those sets to which people gave no value."""
    return drawn(seen, measure) & numpy.isnan(seen.numbers(measure.labels) if measure.labels else 0)


def for_the_judge(seen: Observations) -> Array:
    """The rows whose reply was the judge's to score, whether or not it did."""
    return numpy.asarray(seen.has("outcome", "answered", "abstain") | seen.has("note", NOT_JUDGED, *NO_SCORE))


def unseen(seen: Observations, measure: Measure) -> Array:
    """The rows of the drawn sets whose reply came after the sheet, as from a retry, so that people never saw it."""
    return seen.has(measure.labels, UNSEEN) & for_the_judge(seen) if measure.labels else drawn(seen, measure)


def out_of_date(seen: Observations, measure: Measure) -> Doubt | None:
    """Calls do not fail at random, so the labels stand for nothing while the replies that came later have none."""
    if not (count := int(seen.counts[unseen(seen, measure)].sum())):
        return None
    return Doubt(
        f"people never saw {count:,} of the replies in the labelled sets, which came after their sheet",
        "Draw the sheet again from this run: it comes with the earlier labels in it.",
    )


def by_people(seen: Observations, measure: Measure) -> Observations:
    """The same rows in the same counting, with people's values for the judge's. Outside the drawn sets none is valid.

    Without labels, or in a view that goes by the judge, they stay as they are.
    """
    if not measure.labels or seen.view.by_judge:
        return seen
    is_drawn, has_label = drawn(seen, measure), ~numpy.isnan(seen.numbers(measure.labels))
    was_scored, outcomes = seen.has("outcome", "answered"), list(dict.fromkeys([*_OUTCOMES, *seen.labels["outcome"]]))
    # A reply that the judge scored and people did not is their abstention. Any other without a label stays as it was.
    is_unseen = unseen(seen, measure)
    kinds = [has_label, is_drawn & was_scored & ~is_unseen, ~is_drawn | is_unseen]
    codes = numpy.select(kinds, range(3), seen.places("outcome", outcomes))
    own = replace(
        seen,
        codes={**seen.codes, VALUE: seen.codes[measure.labels], "outcome": codes},
        labels={**seen.labels, VALUE: seen.labels[measure.labels], "outcome": outcomes},
        # A label makes up for the judge's failure.
        usable=(seen.usable & ~is_unseen) | (has_label & seen.has("outcome", *INVALID)),
        _numberings={},
    ).of(measure, seen.counting)
    return _only(own, is_drawn)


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
    return replace(seen, values=numpy.where(rows, seen.values, math.nan), valid=seen.valid & rows)
