"""Observations of real people, who are stored as tallies: some values, and how many people have each.

A million different scores come down to three rows for each combination of levels. `condensed` gives rows with the
same means and intervals as the people's own, and `around_cut` rows with the same people on each side of a cut.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy

from evaluation.measurement.design import Design
from evaluation.measurement.observations import TALLY, VALUE, Observations, by_number, extremes, renumbered
from evaluation.measurement.scores import Scores
from evaluation.statistics.intervals import Array, divided

_GROUP = "#group"


def of_people(design: Design, results: Observations) -> Observations:
    """From a row for each tally. Levels are spelled as in the design, which may be another run's."""
    listed, counted = (
        [numpy.array(json.loads(results.labels[column][code] or lacking), float) for code in results.codes[column]]
        for column, lacking in zip(TALLY, ("[null]", "[1]"), strict=True)
    )
    rows = numpy.repeat(numpy.arange(len(results)), numpy.array(list(map(len, listed)), dtype=int))
    values, people = numpy.concatenate([[], *listed]), numpy.concatenate([[], *counted]) * results.counts[rows]
    groups, scored = results.codes["item"].astype(int), ~numpy.isnan(values)
    scores: Scores | None = Scores.of(groups[rows][scored], values[scored], people[scored])
    if scores and len(scores.values) > 2:
        kept, values, people = _three_rows(groups[rows], values, people)
        rows = rows[kept]
    else:
        scores = None
    columns = results.codes.keys() - {*TALLY, "item", "pair"}
    seen = replace(
        results,
        codes={name: results.codes[name] for name in columns} | {_GROUP: groups},
        labels={name: results.labels[name] for name in columns},
        is_tallied=True,
        scores=scores,
    )
    return _with_rows(spelled_as(design, design.levels, seen), rows, values, people)


def spelled_as(design: Design, levels: Mapping[str, Sequence[str] | Array], seen: Observations) -> Observations:
    factors = (name for name in design.columns if name in levels and name in seen.labels)
    labels = {name: design.respelled(list(levels[name]), list(seen.labels[name])) for name in factors}
    return replace(seen, labels={**seen.labels, **labels})


def condensed(seen: Observations, groups: Array) -> tuple[Observations, Array]:
    """Each row is then a cluster. Also gives for each a row of its group in `seen`."""
    rows, values, people = _three_rows(groups, seen.values, seen.counts)
    few, clusters = seen.take(rows), numpy.arange(len(rows))
    codes, labels = {**few.codes, "pair": clusters}, {**few.labels, "pair": clusters}
    return replace(few, codes=codes, labels=labels, counts=people, values=values), rows


def around_cut(seen: Observations, top_share: float, at: float | None = None) -> Observations:
    """With each group's people above, at and below the score `at`, or that at which this share of a pool is full."""
    if not (scores := seen.scores):
        return seen
    rows, groups = _one_row_of_each_group(seen)
    pools = renumbered(seen.numbered(*seen.view.within)[rows] * bool(seen.view.within))
    everyone, last = scores.at_least(groups, 0), len(scores.values) - 1
    if at is None:
        ranks = scores.cut(groups, pools, top_share * numpy.bincount(pools, everyone))[pools]
    else:
        ranks = numpy.full(len(groups), min(last, int(numpy.searchsorted(scores.values, at))))
    above, reaching = scores.at_least(groups, ranks + 1), scores.at_least(groups, ranks)
    others = numpy.flatnonzero(~seen.has("outcome", "answered"))
    values = scores.values[numpy.concatenate([ranks + 1, ranks, ranks - 1]).clip(0, last)]
    people = numpy.concatenate([above, reaching - above, everyone - reaching, seen.counts[others]])
    values, rows = numpy.append(values, numpy.full(len(others), math.nan)), numpy.append(numpy.tile(rows, 3), others)
    return _with_rows(seen, rows[people > 0], values[people > 0], people[people > 0])


def median(seen: Observations) -> float | None:
    """Of everyone who has a value. With an even number of them, it lies halfway between two."""
    values = seen.numbers(VALUE)
    if not (scored := ~numpy.isnan(values)).any():
        return None
    scores = seen.scores or Scores.of(seen.codes[_GROUP][scored], values[scored], seen.counts[scored])
    groups = _one_row_of_each_group(seen)[1]
    count = scores.at_least(groups, 0).sum()
    middles = (scores.cut(groups, 0 * groups, numpy.array([most])) for most in ((count - 1) // 2, count // 2))
    return float(scores.values[numpy.concatenate(list(middles))].mean())


def _one_row_of_each_group(seen: Observations) -> tuple[Array, Array]:
    answered = numpy.flatnonzero(seen.has("outcome", "answered"))
    groups, firsts = numpy.unique(seen.codes[_GROUP][answered], return_index=True)
    return answered[firsts], groups


def _with_rows(seen: Observations, rows: Array, values: Array, people: Array) -> Observations:
    own = seen.take(rows)
    codes, labels = {**own.codes, VALUE: numpy.arange(len(rows))}, {**own.labels, VALUE: values}
    return replace(own, codes=codes, labels=labels, counts=people, values=values)


def _three_rows(groups: Array, values: Array, counts: Array) -> tuple[Array, Array, Array]:
    """For each group, and apart for its people with no value: one of its rows, and new values and counts.

    A mean and its interval depend only on the values' number, sum, sum of squares and extremes. Fractions of the people
    at the two extremes and at the mean can have all of those exactly.
    """
    numbers, known = renumbered(2 * groups + numpy.isnan(values)), numpy.nan_to_num(values)
    people = numpy.bincount(numbers, counts)
    lows, highs = extremes(numbers, known, len(people))
    means = numpy.clip(numpy.bincount(numbers, counts * known) / people, lows, highs)
    squares = numpy.bincount(numbers, counts * (known - means[numbers]) ** 2)
    at_low, at_high = (numpy.nan_to_num(divided(squares, abs(end - means) * (highs - lows))) for end in (lows, highs))
    counts = numpy.concatenate([at_low, at_high, people - at_low - at_high])
    rows = numpy.tile(by_number(numbers, numpy.arange(len(groups))), 3)[kept := counts > 0]
    values = numpy.where(numpy.isnan(values[rows]), math.nan, numpy.concatenate([lows, highs, means])[kept])
    return rows, values, counts[kept]
