"""Observations of real people, who are stored as tallies: some values, and how many people have each."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy

from evaluation.core.categories import meanings
from evaluation.measurement.design import Design
from evaluation.measurement.observations import TALLY, VALUE, Observations, by_number, extremes, renumbered
from evaluation.statistics.intervals import Array, divided

# Less than this much of a person comes from rounding.
_NO_ONE = 1e-9


def spread_out(design: Design, seen: Observations) -> Observations:
    """A row for each value of each result. Levels are spelled as in the design, which may be another run's."""
    values, counts = (
        [numpy.array(json.loads(seen.labels[column][code] or lacking), dtype=float) for code in seen.codes[column]]
        for column, lacking in zip(TALLY, ("[null]", "[1]"), strict=True)
    )
    rows = numpy.repeat(numpy.arange(len(seen)), numpy.array(list(map(len, values)), dtype=int))
    distinct, places = numpy.unique(numpy.concatenate([[], *values]), return_inverse=True)
    kept = seen.codes.keys() - {*TALLY, "item", "pair"}
    # There may be a million rows, and no column has many levels.
    seen = replace(seen, codes={name: seen.codes[name].astype(numpy.int16) for name in kept}).take(rows)
    labels = {name: _spelled_as(design.levels.get(name, ()), list(seen.labels[name])) for name in kept}
    return replace(
        seen,
        codes={**seen.codes, VALUE: places.astype(numpy.int32)},
        labels={**labels, VALUE: distinct},
        counts=(seen.counts * numpy.concatenate([[], *counts])).astype(numpy.int32),
        is_tallied=True,
    )


def _spelled_as(levels: Sequence[str], labels: Sequence[str]) -> list[str]:
    keys = meanings([*levels, *labels])
    spelled = {keys[level]: level for level in levels}
    return [label if label in levels else spelled.get(keys[label], label) for label in labels]


def condensed(seen: Observations, groups: Array) -> tuple[Observations, Array]:
    """At most three rows for each group, which are its clusters, and for each a row of the group that it stands for.

    A mean and its interval depend only on the values' number, sum, sum of squares and extremes. Fractions of the people
    at the two extremes and at the mean can have all those exactly.
    """
    numbers = renumbered(2 * groups + numpy.isnan(seen.values))
    values, people = numpy.nan_to_num(seen.values), numpy.bincount(numbers, seen.counts)
    lows, highs = extremes(numbers, values, len(people))
    means = numpy.clip(numpy.bincount(numbers, seen.counts * values) / people, lows, highs)
    squares = numpy.bincount(numbers, seen.counts * (values - means[numbers]) ** 2)
    at_low, at_high = (numpy.nan_to_num(divided(squares, abs(end - means) * (highs - lows))) for end in (lows, highs))
    counts = numpy.concatenate([at_low, at_high, people - at_low - at_high])
    kept = numpy.flatnonzero(counts > _NO_ONE * numpy.tile(numpy.sqrt(people), 3))
    rows = numpy.tile(by_number(numbers, numpy.arange(len(seen))), 3)[kept]
    few, clusters = seen.take(rows), numpy.arange(len(rows))
    return replace(
        few,
        codes={**few.codes, "pair": clusters},
        labels={**few.labels, "pair": clusters},
        counts=counts[kept],
        values=numpy.where(numpy.isnan(few.values), math.nan, numpy.concatenate([lows, highs, means])[kept]),
    ), rows
