"""Reading one field of a JSON reply. A program wrote its value, so a number there is exactly what it says."""

import math
import re
from typing import Any

from evaluation.reading.json_objects import documents_in
from evaluation.reading.passage import read_passage
from evaluation.reading.text import plain, spoken
from evaluation.reading.vocabulary import ABSTAIN, CONTRADICTORY, OUT_OF_RANGE, UNCLEAR, Said, Vocabulary
from providers.json_paths import values_at

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTHS = {True: ("true", "yes"), False: ("false", "no")}


def read_field(reply: str, path: str, vocabulary: Vocabulary) -> Said | None:
    """None if the reply has no such field. Where it has several, they must agree."""
    values = [value for document in documents_in(reply) for value in values_at(document, path)]
    said = {read_value(value, vocabulary) for value in values}
    return CONTRADICTORY if len(said) > 1 else next(iter(said), None)


def read_value(value: Any, vocabulary: Vocabulary) -> Said:
    """A null is how a program declines to give a value."""
    if value is None:
        return ABSTAIN
    if isinstance(value, bool):
        return next(filter(None, (_option(word, vocabulary) for word in _TRUTHS[value])), UNCLEAR)
    if not isinstance(value, str | int | float):
        return UNCLEAR
    text = str(value).strip()
    if said := _option(text, vocabulary):
        return said
    if not _NUMBER.fullmatch(text):
        return read_passage(plain(text), vocabulary, in_field=True)
    if vocabulary.limits is None:
        return _option(f"{float(text):.15g}", vocabulary) or UNCLEAR
    lowest, highest = vocabulary.limits
    is_within = math.isfinite(number := float(text)) and lowest <= number <= highest
    return Said("number", number=number) if is_within else OUT_OF_RANGE


def _option(text: str, vocabulary: Vocabulary) -> Said | None:
    for index, names in enumerate(vocabulary.options):
        if spoken(text) in map(spoken, names):
            return ABSTAIN if index in vocabulary.declining else Said("option", names[0])
    return None
