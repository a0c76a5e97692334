"""The words of a sample of reasons, and the terms that recur in them. The work is on arrays of numbers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy

from evaluation.statistics.intervals import Array
from storage.reasons import PLACES_IN_A_REPLY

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


@dataclass(frozen=True)
class Words:
    # They are sorted, so their numbers sort as they do.
    names: Sequence[str]
    # These two have an entry for each use of a word.
    words: Array
    places: Array

    def commonest(self, most: int, first: int) -> tuple[dict[str, int], Array, Array]:
        """Gives the words that the most replies have, each with its number of replies.

        The arrays have the index of one of these words, and one of the `first` replies that have it.
        """
        words, replies = _distinct(self.words, self.places // PLACES_IN_A_REPLY)
        uses = numpy.bincount(words)
        kept = _largest(uses, most)
        are_first = numpy.arange(len(words)) - (uses.cumsum() - uses)[words] < first
        words, replies = _among(kept, words[are_first], replies[are_first])
        return {self.names[word]: int(uses[word]) for word in kept.tolist()}, words, replies

    def recurring(
        self, allowed: Collection[str], qualifiers: Collection[str], clusters: Array, fewest_clusters: int, most: int
    ) -> Terms:
        """Gives the commonest terms that enough clusters have. They are chosen with no regard to the groups.

        A term is up to three `allowed` words in a row. The first of several may be one of `qualifiers`.
        """
        wanted, whole = {*allowed, *qualifiers}, set(allowed)
        kept = numpy.flatnonzero(numpy.fromiter(map(wanted.__contains__, self.names), bool))
        names = [self.names[word] for word in kept.tolist()]
        words, places = _among(kept, self.words, self.places)
        in_order = numpy.argsort(places)
        words, places = words[in_order], places[in_order]
        can_end = numpy.array([name in whole for name in names])[words]
        is_continued = numpy.append(can_end[1:] & (numpy.diff(places) == 1), False)

        # A term's code has a digit for each word, and then zeros, so the codes sort as the terms do.
        shape = (len(names) + 1,) * _LONGEST_TERM
        ends, codes, found = numpy.arange(len(words)), numpy.zeros_like(words), []
        for digit in reversed(range(_LONGEST_TERM)):
            codes = codes + (words[ends] + 1) * shape[0] ** digit
            found.append(numpy.array([codes, places[ends] // PLACES_IN_A_REPLY])[:, can_end[ends]])
            ends, codes = ends[is_continued[ends]] + 1, codes[is_continued[ends]]
        codes, replies = _distinct(*numpy.hstack(found))
        are_new = numpy.diff(codes, prepend=-1) > 0
        terms = are_new.cumsum() - 1

        recurs = numpy.bincount(_distinct(terms, clusters[replies])[0]) >= fewest_clusters
        chosen = _largest(numpy.bincount(terms) * recurs, most)
        digits = numpy.transpose(numpy.unravel_index(codes[are_new][chosen], shape)).tolist()
        spelled = [" ".join(names[digit - 1] for digit in own if digit) for own in digits]
        return Terms(spelled, *_among(chosen, terms, replies))


def _distinct(firsts: Array, seconds: Array) -> tuple[Array, Array]:
    """Sorts these pairs of numbers, and keeps each once."""
    width = seconds.max(initial=0) + 1
    pairs = numpy.sort(firsts * width + seconds)
    return numpy.divmod(pairs[numpy.diff(pairs, prepend=-1) > 0], width)


def _largest(counts: Array, most: int) -> Array:
    """Gives the indices of the largest counts above 0, in their own order. In a tie the earlier one wins."""
    return numpy.sort(numpy.argsort(-counts, kind="stable")[: min(most, numpy.count_nonzero(counts))])


def _among(kept: Array, firsts: Array, seconds: Array) -> tuple[Array, Array]:
    """Gives the pairs whose first number is in `kept`, with its index there in its place."""
    indices = numpy.full(firsts.max(initial=0) + 1, -1)
    indices[kept] = numpy.arange(len(kept))
    found = indices[firsts]
    return found[found >= 0], seconds[found >= 0]
