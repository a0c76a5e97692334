"""Reading JSON objects one after another from text of any length, whether as lines or as an array."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from evaluation.core.errors import InvalidInput

# Room for the longest reply that a vendor may send, with every character escaped.
MOST_CHARACTERS = 32_000_000
_MOST_VALUES = 200_000
_BLOCK = 1_000_000
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff\x1a]*")
_STRING_OR_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)
# A word or an escape that the end of a block cuts is reported at its start.
_LONGEST_WORD = 12


def json_objects(file: IO[str], source: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each with the number of the line that it starts on."""
    decoder, text = json.JSONDecoder(), ""
    position, line, counted = 0, 1, 0
    while True:
        between = _BETWEEN_OBJECTS.match(text, position)
        position = between.end() if between else position
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            if _may_be_cut(error) and (more := file.read(_BLOCK)):
                text, position, counted = text[position:], 0, 0
                _check_size(text, f"{source}, line {line}")
                text += more
                continue
            if position == len(text):
                return
            why = getattr(error, "msg", "a value is too large")
            raise InvalidInput(f"{source}, line {line}: not valid JSON ({why}). Mend or remove that line.") from None
        if not isinstance(value, dict):
            raise InvalidInput(f"{source}, line {line}: expected one JSON object on each line.")
        yield line, value


def has_more_values(text: str, most: int) -> bool:
    """Roughly. Parsed, each value takes some hundred bytes, however few characters it had."""
    return text.count(",") + text.count("[") + text.count("{") > most and any(
        islice(_STRING_OR_VALUE.finditer(text), most, None)
    )


def _may_be_cut(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated string") or error.pos >= len(error.doc) - _LONGEST_WORD
    )


def _check_size(start: str, place: str) -> None:
    if len(start) > MOST_CHARACTERS or has_more_values(start, _MOST_VALUES):
        raise InvalidInput(
            f"{place}: the record is larger than the limit of {MOST_CHARACTERS // 10**6} million characters or "
            f"{_MOST_VALUES:,} values. Give each row an object of its own, with nothing around them but an array."
        )
