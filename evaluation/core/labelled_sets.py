"""Which sets people label. Nobody chooses them, since the corrected interval holds only for a random sample."""

from collections.abc import Iterable

from evaluation.core.digests import drawn


def drawn_sets(sets: Iterable[str], measure: str, seed: str, count: int) -> list[str]:
    """`sets` are the clusters of all the measure's calls. A smaller sample is a prefix of a larger one."""
    return sorted(set(sets), key=lambda name: drawn(seed, measure, name))[:count]
