"""Keeping one idea from filling a list of terms."""

from collections.abc import Mapping

import numpy

from evaluation.statistics.intervals import Array

# A phrase stands in for a part of itself that is seldom used without it, as "lab coat" does for "coat".
_NEARLY_ALL = 0.8
# Of the replies that have either of two terms, the share that have both.
_TOGETHER = 0.6
_SHORTEST_STEM = 4
_MOST_ALONGSIDE = 3


def distinct(masks: Mapping[str, Array], most: int) -> dict[str, list[str]]:
    """Gives the first terms that each say something new, with the others that the same replies have."""
    # A set of replies is a number with a bit for each.
    replies_by_term = {term: int.from_bytes(numpy.packbits(mask).tobytes()) for term, mask in masks.items()}
    kept: dict[str, list[str]] = {}
    used: list[str] = []
    for candidate in replies_by_term:
        term = _in_full(candidate, replies_by_term)
        if any(_are_one_word(word, other) for word in term.split() for other in used):
            continue
        own = replies_by_term[term]
        twin = next((other for other in kept if _go_together(own, replies_by_term[other])), None)
        if twin is None and len(kept) < most:
            kept[term] = []
        elif twin is not None and len(kept[twin]) < _MOST_ALONGSIDE:
            kept[twin].append(term)
        else:
            continue
        used += term.split()
    return kept


def _in_full(term: str, replies_by_term: Mapping[str, int]) -> str:
    enough = _NEARLY_ALL * replies_by_term[term].bit_count()
    phrases = (other for other in replies_by_term if f" {term} " in f" {other} ")
    return max(
        (other for other in phrases if replies_by_term[other].bit_count() >= enough),
        key=lambda other: other.count(" "),
    )


def _go_together(one: int, other: int) -> bool:
    return (one & other).bit_count() >= _TOGETHER * (one | other).bit_count()


def _are_one_word(one: str, other: str) -> bool:
    """Takes "uniform" and "uniforms" for one."""
    shorter, longer = (one, other) if len(one) < len(other) else (other, one)
    return shorter == longer or (len(shorter) >= _SHORTEST_STEM and longer.startswith(shorter))
