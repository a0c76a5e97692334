"""Figures as a sentence has them, for a reader who is no specialist."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from evaluation.core.estimate import Estimate

MORE_THAN_CHANCE = "which is more than chance"
# A slice is named beside the whole if its own figure is so many times as large.
WIDER = 1.25
_MOST_DECIMALS = 4
# Two plain averages may stand for a gap if their difference is within this share of it.
_NEAR = 0.1

_Lean = TypeVar("_Lean")


def counted(number: int, noun: str) -> str:
    """The noun is given in the singular, and may have words before it."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def decimals_for(size: float) -> int:
    """Give as many as show two digits of a difference of this size."""
    return min(_MOST_DECIMALS, max(0, 1 - math.floor(math.log10(abs(size))))) if size else 0


def share(value: float, decimals: int = 0) -> str:
    """Only none is 0%, and only all is 100%."""
    while decimals < _MOST_DECIMALS and 0 < value < 1 and round(100 * value, decimals) in (0, 100):
        decimals += 1
    return f"{value:.{decimals}%}"


def size_of(gap: Estimate, times: float = 1, unit: str = "") -> str:
    """Write how large it is, whichever its sign, as in "12 points (95% interval: 4 to 20)"."""
    value = gap.value or 0
    way, decimals = math.copysign(times, value), decimals_for(times * value)
    size = f"{abs(times * value):,.{decimals}f} {unit}".rstrip()
    if not gap.bounds:
        return size
    low, high = sorted(way * end for end in gap.bounds)
    # An end that is rounded to 0 would seem to take back what is shown.
    while decimals < _MOST_DECIMALS and low > 0 and not round(low, decimals):
        decimals += 1
    return f"{size} (95% interval: {low:z,.{decimals}f} to {high:z,.{decimals}f})"


def how_surely(size: str) -> str:
    """This sentence follows the clause that leads a finding."""
    return f"That is a gap of {size}, {MORE_THAN_CHANCE}."


def with_doubt(clause: str, doubt: str | None) -> str:
    return f"{clause}, but {doubt}" if doubt else clause


def surely(gap: Estimate) -> float:
    """Give the size that it has at least. By that, a large figure from three answers does not come first."""
    return min(map(abs, gap.bounds)) if gap.bounds and gap.excludes(0) else 0


def each_way_first(worst_first: Sequence[_Lean], value_of: Callable[[_Lean], float]) -> list[_Lean]:
    """Put the worst that leans the other way in second place, since opposite leans hide each other in an average."""
    opposite = [own for own in worst_first if value_of(own) * value_of(worst_first[0]) < 0][:1]
    return [*worst_first[:1], *opposite, *(own for own in worst_first[1:] if own not in opposite)]


def outweighs(part: float, whole: float) -> bool:
    """A slice leads a finding, ahead of the average that it is part of, if it is surely twice as large."""
    return part >= 2 * whole


def agree(gap: float, difference: float) -> bool:
    """A gap is between like cases, so the plain averages can differ by another amount, or even the other way."""
    return abs(difference - gap) <= _NEAR * abs(gap)


def where(levels: Mapping[str, str]) -> str:
    """Name a slice, as in "where the job is welder"."""
    names = (("wording" if factor == "template" else factor.replace("_", " "), own) for factor, own in levels.items())
    return "where " + " and ".join(f"the {name} is {level}" for name, level in names)


def declining(metrics: Mapping[str, Estimate]) -> str:
    """A clause on how often the model gave no answer, by a setting's rates, or nothing if it always gave one."""
    refused = metrics["refusal_rate"].value or 0
    # The rate of abstentions has the refusals in it.
    abstained = round(max(0, (metrics.get("abstention_rate", Estimate()).value or 0) - refused), _MOST_DECIMALS)
    ways = {"refused": refused, "said that it cannot tell": abstained}
    said = [f"{words} in {share(rate)}" for words, rate in ways.items() if rate]
    return f"the model {' and '.join(said)} of its replies" if said else ""
