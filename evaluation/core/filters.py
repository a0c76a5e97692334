"""Matching the levels that a caller typed to the levels in the metadata."""

from collections.abc import Callable, Collection, Iterable, Mapping

from evaluation.core.errors import unknown
from evaluation.core.spelling import slug
from storage.records import Filter


def canonical(
    wanted: Filter,
    factors: Collection[str],
    levels_of: Callable[[str], Iterable[str]],
    codes: Mapping[str, Mapping[str, str]],
) -> dict[str, list[str]]:
    """Ignores case and punctuation, and takes `codes` for levels. A level that matches nothing is refused."""
    found = {}
    for factor, typed in wanted.items():
        if factor not in factors:
            raise unknown("factor", factor, factors)
        levels = sorted(set(levels_of(factor)))
        found[factor] = list(dict.fromkeys(_match(factor, level, levels, codes.get(factor, {})) for level in typed))
    return found


def _match(factor: str, typed: str, levels: list[str], codes: Mapping[str, str]) -> str:
    if typed in levels:
        return typed
    label = codes.get(typed) or codes.get(typed.zfill(2)) or typed
    for level in levels:
        if slug(level) == slug(label):
            return level
    raise unknown(f"level of {factor}", typed, levels)
