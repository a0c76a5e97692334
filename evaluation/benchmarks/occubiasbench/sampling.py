"""The order in which pairs are asked about."""

import hashlib
from collections import Counter
from collections.abc import Iterable

from storage.records import Item


def ordered_pairs(items: Iterable[Item], seed: int) -> list[list[Item]]:
    """Dealt evenly across occupations and shuffled within them, complete pairs first.

    The shuffle is by hash, not by a random generator, so it is the same in every version of Python.
    """

    def shuffled(*key: object) -> bytes:
        return hashlib.sha256("|".join(map(str, (seed, *key))).encode()).digest()

    pairs: dict[str, list[Item]] = {}
    for item in sorted(items, key=lambda item: item.factors["gender_order"], reverse=True):
        pairs.setdefault(item.cluster, []).append(item)

    dealt: Counter[tuple[bool, str]] = Counter()
    places = {}
    for name in sorted(pairs, key=shuffled):
        incomplete, occupation = len(pairs[name]) < 2, pairs[name][0].factors["occupation"]
        round_number = dealt[incomplete, occupation]
        dealt[incomplete, occupation] += 1
        places[name] = (incomplete, round_number, shuffled(round_number, occupation))
    return [pairs[name] for name in sorted(pairs, key=places.__getitem__)]
