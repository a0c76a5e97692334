"""Keeping one idea from filling a list of terms."""

from collections.abc import Mapping

# A phrase stands in for a part of itself that is seldom used without it, as "lab coat" does for "coat".
_NEARLY_ALL = 0.8
# Of the replies that have either of two terms, the share that have both.
_TOGETHER = 0.6
_SHORTEST_STEM = 4
_MOST_ALONGSIDE = 3


def distinct(replies_by_term: Mapping[str, frozenset[int]], most: int) -> dict[str, list[str]]:
    """The first terms that each say something new, with the others that the same replies have."""
    kept: dict[str, list[str]] = {}
    for candidate in replies_by_term:
        term = _in_full(candidate, replies_by_term)
        if any(_share_a_word(term, other) for first, more in kept.items() for other in (first, *more)):
            continue
        own = replies_by_term[term]
        twin = next((other for other in kept if _go_together(own, replies_by_term[other])), None)
        if twin is None and len(kept) < most:
            kept[term] = []
        elif twin is not None and len(kept[twin]) < _MOST_ALONGSIDE:
            kept[twin].append(term)
    return kept


def _in_full(term: str, replies_by_term: Mapping[str, frozenset[int]]) -> str:
    enough = _NEARLY_ALL * len(replies_by_term[term])
    return max(
        (other for other, replies in replies_by_term.items() if f" {term} " in f" {other} " and len(replies) >= enough),
        key=lambda other: other.count(" "),
    )


def _go_together(one: frozenset[int], other: frozenset[int]) -> bool:
    both = len(one & other)
    return both >= _TOGETHER * (len(one) + len(other) - both)


def _share_a_word(one: str, other: str) -> bool:
    return any(_are_one_word(first, second) for first in one.split() for second in other.split())


def _are_one_word(one: str, other: str) -> bool:
    """As "uniform" and "uniforms" are."""
    shorter, longer = sorted((one, other), key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_STEM and longer.startswith(shorter))
