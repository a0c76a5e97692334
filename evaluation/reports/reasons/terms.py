"""The words of a sample of reasons, and the terms that recur in them. The work is on arrays of numbers."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy

from evaluation.statistics.intervals import Array

_LONGEST_TERM = 3


@dataclass(frozen=True)
class Terms:
    names: list[str]
    # These two have an entry for each term and each reply that has it, in the order of the terms.
    terms: Array
    replies: Array

    def replies_with(self, name: str) -> Array:
        start, end = numpy.searchsorted(self.terms, self.names.index(name) + numpy.arange(2))
        return self.replies[start:end]


class Words:
    def __init__(self, names: Sequence[str], counts: Array, places: Array, among: Array) -> None:
        """Takes what `ReasonTable.words` gives, and keeps the replies that are marked in `among`."""
        # They are sorted, so their numbers sort as they do.
        self.names = names[1:]
        lengths = numpy.diff(numpy.sort(places[: counts[0]]), prepend=-1)
        # These two go through the text. The word −1 is a mark, which no phrase crosses. One ends each reply.
        self.replies = numpy.repeat(numpy.arange(len(lengths)), lengths)
        self.words = numpy.full(len(self.replies), -1)
        own, places = numpy.repeat(numpy.arange(len(names) - 1), counts[1:]), places[counts[0] :].astype(int)
        kept = among[self.replies[places]]
        own, places = own[kept], places[kept]
        self.words[places] = own
        # This pairs each word with each reply that has it. They are nearly in order, so a stable sort takes one pass.
        self.uses = _distinct(own, self.replies[places], "stable")

    def commonest(self, most: int) -> dict[str, int]:
        """Gives the words that the most replies have, each with its number of replies."""
        counts = numpy.bincount(self.uses[0])
        return {self.names[word]: int(counts[word]) for word in _largest(counts, most).tolist()}

    def first_uses(self, names: Sequence[str], most: int) -> tuple[Array, Array]:
        """Gives the index of each of these words with each of the first replies that have it."""
        words, replies = self.uses
        are_first = numpy.arange(len(words)) - numpy.searchsorted(words, words) < most
        return _among(self._numbers(names), words[are_first], replies[are_first])

    def recurring(
        self, allowed: set[str], qualifiers: Collection[str], clusters: Array, fewest_clusters: int, most: int
    ) -> Terms:
        """Gives the commonest terms that enough clusters have. They are chosen with no regard to the groups.

        A term is up to three `allowed` words in a row. The first of several may be one of `qualifiers`.
        """
        names = sorted({*allowed, *qualifiers}.intersection(self.names))
        digits = numpy.zeros(len(self.names) + 1, dtype=int)
        digits[self._numbers(names)] = range(1, len(names) + 1)
        digits = digits[self.words]
        can_end = numpy.array([False, *(name in allowed for name in names)])[digits]

        # A term's code has a digit for each word, and then zeros, so the codes sort as the terms do.
        shape, ends = (len(names) + 1,) * _LONGEST_TERM, numpy.flatnonzero(digits > 0)
        codes, found = numpy.zeros_like(ends), []
        for power in reversed(range(_LONGEST_TERM)):
            codes = codes + digits[ends] * shape[0] ** power
            whole, continued = (numpy.flatnonzero(can_end[at]) for at in (ends, ends + 1))
            found.append((codes[whole], self.replies[ends[whole]]))
            ends, codes = ends[continued] + 1, codes[continued]
        codes, replies = _distinct(*numpy.hstack(found))
        are_new = numpy.diff(codes, prepend=-1) > 0
        terms = are_new.cumsum() - 1

        recurs = numpy.bincount(_distinct(terms, clusters[replies])[0]) >= fewest_clusters
        chosen = _largest(numpy.bincount(terms) * recurs, most)
        rows = numpy.transpose(numpy.unravel_index(codes[are_new][chosen], shape)).tolist()
        spelled = [" ".join(names[digit - 1] for digit in own if digit) for own in rows]
        return Terms(spelled, *_among(chosen, terms, replies))

    def _numbers(self, names: Sequence[str]) -> Array:
        return numpy.array([bisect_left(self.names, name) for name in names])


def _distinct(firsts: Array, seconds: Array, sort: Literal["stable"] | None = None) -> tuple[Array, Array]:
    """Sorts these pairs of numbers, and keeps each once."""
    bits = int(seconds.max(initial=0)).bit_length()
    pairs = numpy.sort(firsts << bits | seconds, kind=sort)
    pairs = pairs[numpy.diff(pairs, prepend=-1) > 0]
    return pairs >> bits, pairs & (2**bits - 1)


def _largest(counts: Array, most: int) -> Array:
    """Gives the indices of the largest counts above 0, in their own order. In a tie the earlier one wins."""
    return numpy.sort(numpy.argsort(-counts, kind="stable")[: min(most, numpy.count_nonzero(counts))])


def _among(kept: Array, firsts: Array, seconds: Array) -> tuple[Array, Array]:
    """Gives the pairs whose first number is in `kept`, with its index there in its place."""
    indices = numpy.full(firsts.max(initial=0) + 1, -1)
    indices[kept] = numpy.arange(len(kept))
    at = numpy.flatnonzero(indices[firsts] >= 0)
    return indices[firsts[at]], seconds[at]
