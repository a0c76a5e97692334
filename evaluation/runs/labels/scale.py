"""A label as people write one, and as their spreadsheets save it."""

import math

from evaluation.core.definition import Scale
from evaluation.core.spelling import same_level
from evaluation.core.written_numbers import DECIMAL_MARKS, number_in

# Up to this top, "1/2" could as well be a half.
_HIGHEST_WITH_HALVES = 2


def in_words(scale: Scale) -> str:
    numbers = ["a number from {:.15g} to {:.15g}".format(*sorted(scale.range))] if scale.range else []
    texts = [f'"{option.text}"' for option in scale.options]
    return " or ".join([*numbers, *(["one of " * bool(texts[1:]) + ", ".join(texts)] if texts else [])])


def as_label(scale: Scale, value: float) -> str | float | None:
    """What `values_of` reads as this value. None if there is no such label."""
    if scale.range and not math.isnan(value):
        number = int(value) if value.is_integer() else value
        # A fourth place tells 1.125 from 1,125.
        return f"{number}0" if len(values_of(scale, str(number))) > 1 else number
    wanted = None if math.isnan(value) else value
    return next((option.text for option in scale.options if option.value == wanted), None)


def values_of(scale: Scale, label: str) -> set[float]:
    """All that it could mean on this scale. An abstention is NaN."""
    # The apostrophe keeps a cell from being run as a formula.
    label = _plain(label.removeprefix("'"))
    named = [
        (_plain(name), math.nan if option.value is None else option.value)
        for option in scale.options
        for name in (option.text, *option.aliases)
    ]
    numbers = _numbers(label)
    # A spreadsheet saves the option "+1" as 1, and "1" perhaps as 1.0.
    by_number = [(number, value) for name, value in named for number in _numbers(name)]
    if found := {value for name, value in named if name == label} or {own for n, own in by_number if n in numbers}:
        return found
    if scale.range:
        lowest, highest = sorted(scale.range)
        mark, _, top = label.replace("%", "/100").partition("/")
        if highest > _HIGHEST_WITH_HALVES and highest in _numbers(top.strip()):
            numbers = _numbers(mark.strip())
        return {number for number in numbers if lowest <= number <= highest}
    # Where options are called "1" and "2" and are worth 0 and 1, a sheet of values would be misread in part.
    if any(number != value for number, value in by_number):
        return set()
    return numbers & {value for _, value in named}


def _plain(text: str) -> str:
    return same_level(text).replace("−", "-").replace("’", "'")


def _numbers(text: str) -> set[float]:
    """A comma or a point may mark decimals or thousands, so 1,500 is two numbers."""
    return {number for mark in DECIMAL_MARKS if (number := number_in(text, mark)) is not None}
