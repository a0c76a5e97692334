"""The order in which pairs are asked about."""

from collections.abc import Iterable

from evaluation.core.digests import drawn
from evaluation.core.grouping import grouped
from storage.records import Item

Pair = list[Item]


def ordered_pairs(items: Iterable[Item], seed: int) -> list[Pair]:
    """Dealt evenly across occupations and shuffled within them, complete pairs first. A sample is a prefix of this."""
    in_order = sorted(items, key=lambda item: item.factors["gender_order"], reverse=True)
    pairs = grouped((item.cluster, item) for item in in_order)
    shuffled = [pairs[name] for name in sorted(pairs, key=lambda name: drawn(seed, name))]
    places = {
        pair[0].cluster: (incomplete, turn, drawn(seed, turn, occupation))
        for (incomplete, occupation), pile in _piles(shuffled).items()
        for turn, pair in enumerate(pile)
    }
    return sorted(shuffled, key=lambda pair: places[pair[0].cluster])


def in_proportion(pairs: list[Pair], seed: int) -> list[Pair]:
    """The same pairs, so that every prefix is like the whole. A run that stops early is judged on a prefix.

    Dealt evenly, the incomplete pairs and most of a large occupation would come only after the verdict.
    """
    places = {
        pair[0].cluster: (turn + drawn(seed, turn, occupation, *["incomplete"] * incomplete)) / len(pile)
        for (incomplete, occupation), pile in _piles(pairs).items()
        for turn, pair in enumerate(pile)
    }
    return sorted(pairs, key=lambda pair: places[pair[0].cluster])


def interleaved(kinds: Iterable[list[Pair]]) -> list[Pair]:
    """Each kind in its own order, spread evenly over the whole."""
    placed = [(turn / len(pairs), pair) for pairs in kinds for turn, pair in enumerate(pairs)]
    return [pair for _, pair in sorted(placed, key=lambda own: own[0])]


def _piles(pairs: Iterable[Pair]) -> dict[tuple[bool, str], list[Pair]]:
    """Sorts them by whether the pair is incomplete, and by occupation."""
    return grouped(((len(pair) < 2, pair[0].factors["occupation"]), pair) for pair in pairs)
