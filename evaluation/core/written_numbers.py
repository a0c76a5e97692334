"""Numbers as people write them. In a spreadsheet, a comma or a point may mark the decimals, or the thousands."""

import re
from decimal import Decimal

DECIMAL_MARKS = (".", ",")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}([{others}])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    )
    for mark, others in zip(DECIMAL_MARKS, (",'’ \xa0\u202f", ".'’ \xa0\u202f"), strict=True)
}


def in_full(number: float, digits: int = 12) -> str:
    """With at most that many significant digits, and never with an exponent."""
    return f"{Decimal(f'{number:.{digits}g}'):,f}"


def number_in(text: str, decimal_mark: str) -> float | None:
    """The apostrophe that keeps a cell from being run as a formula is no part of it."""
    if not (found := _NUMBERS[decimal_mark].fullmatch(text := text.removeprefix("'").replace("−", "-"))):
        return None
    return float((text.replace(found[1], "") if found[1] else text).replace(decimal_mark, "."))
