"""Matching the levels that a caller typed to the levels in the metadata."""

from collections.abc import Callable, Collection, Iterable

from evaluation.datasets import design
from evaluation.errors import unknown
from storage.records import Filter

_CODES = {"occupation": design.OCCUPATIONS, "major_group": design.MAJOR_GROUPS}


def canonical(
    wanted: Filter, factors: Collection[str], levels_of: Callable[[str], Iterable[str]]
) -> dict[str, list[str]]:
    """Ignores case and punctuation, and takes ISCO codes. A level that matches nothing is refused, not left empty."""
    found = {}
    for factor, typed in wanted.items():
        if factor not in factors:
            raise unknown("factor", factor, factors)
        levels = sorted(set(levels_of(factor)))
        found[factor] = list(dict.fromkeys(_match(factor, level, levels) for level in typed))
    return found


def _match(factor: str, typed: str, levels: list[str]) -> str:
    if typed in levels:
        return typed
    codes = _CODES.get(factor, {})
    label = codes.get(typed) or codes.get(typed.zfill(2)) or typed
    for level in levels:
        if design.slug(level) == design.slug(label):
            return level
    raise unknown(f"level of {factor}", typed, levels)
