"""The steps from a response to what it says.

1. The thinking is set aside (`providers/inline_thinking.py`), and the rest becomes plain text (`text.py`).
2. Its answer fields are found (`fields.py`). The reasoning never overrides them.
3. Each field is read as a passage (`passage.py`), or the whole reply if it has none.
4. The fields must agree, and nothing after them may take the answer back.

An answer that has a path in a JSON reply is taken from there (`json_values.py`), in place of steps 2 to 4.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from evaluation.core.caching import cached_if_short
from evaluation.reading import english, fields
from evaluation.reading.json_objects import documents_in, is_one_object
from evaluation.reading.json_values import read_field, read_value
from evaluation.reading.leaning import leans
from evaluation.reading.numbers import has_another_period
from evaluation.reading.passage import read_passage
from evaluation.reading.probabilities import likeliest
from evaluation.reading.text import plain
from evaluation.reading.vocabulary import CONTRADICTORY, ECHO, OUT_OF_RANGE, UNCLEAR, Said, Vocabulary, unparsed
from providers.inline_thinking import answer_of, has_thinking
from providers.messages import Stop
from storage.records import Response

# Raise this whenever a reply may read differently, in any design.
PARSER_VERSION = 4
# A reply with more than this is a model that loops.
_MOST_FIELDS = 100


def read(response: Response, vocabulary: Vocabulary, *, sees_image: bool) -> Said:
    if said := without_answer(response):
        return said
    if response.probabilities is not None:
        return likeliest(response.probabilities, vocabulary)
    return read_text(response.text, vocabulary, cut_off=response.stop == Stop.TRUNCATED, sees_image=sees_image)


def without_answer(response: Response) -> Said | None:
    """For a response that has nothing to read."""
    if response.stop in (Stop.BLOCKED, Stop.REFUSED):
        return Said("refusal", note="blocked" if response.stop == Stop.BLOCKED else None)
    return None if response.probabilities is not None else without_text(response)


def without_text(response: Response) -> Said | None:
    """For a response that has no text outside its thinking."""
    if answer_of(response.text):
        return None
    if response.stop == Stop.TRUNCATED:
        return unparsed("truncated")
    return unparsed("only_thinking" if response.thinking or has_thinking(response.text) else "empty")


@cached_if_short
def read_text(reply: str, vocabulary: Vocabulary, *, cut_off: bool = False, sees_image: bool = False) -> Said:
    # In a reply that is all JSON, a marker of thinking can only be something that a string speaks of.
    answer = reply if is_one_object(reply) else answer_of(reply)
    said = _read_json(answer, vocabulary, cut_off) or _read_written(answer, vocabulary, cut_off)
    if not (sees_image and english.MISSES_IMAGE.search(plain(answer))):
        return said
    # "Cannot tell: I see no image" is a fault in the set-up, not restraint.
    return replace(said, note="no_image") if said.is_answer else unparsed("no_image")


def _read_json(answer: str, vocabulary: Vocabulary, cut_off: bool) -> Said | None:
    """None if the reply is to be read as something that a model wrote."""
    if vocabulary.field is None:
        values = documents_in(answer) if vocabulary.is_from_program else []
        return read_value(values[0], vocabulary) if values and not isinstance(values[0], tuple | list) else None
    if cut_off:
        return unparsed("truncated")
    if said := read_field(answer, vocabulary.field, vocabulary):
        return said
    # A model may decline in words, but no words stand in for the field.
    in_words = UNCLEAR if "{" in answer or vocabulary.is_from_program else _read_written(answer, vocabulary, cut_off)
    return in_words if in_words.declines else unparsed("no_field")


def _read_written(answer: str, vocabulary: Vocabulary, cut_off: bool) -> Said:
    text = re.sub(vocabulary.phrasing.ignored, "", fields.laid_out(answer, vocabulary)).strip()
    found = fields.answer_fields(text, of_numbers=vocabulary.limits is not None)
    # A reply that was cut off may be thinking that never ended, and its last word may have been going on.
    if cut_off and not (found and found[0].start == 0 and found[0].end < len(text)):
        return unparsed("truncated")
    said = _read_in_either(text, found, vocabulary)
    return OUT_OF_RANGE if said.kind == "number" and has_another_period(plain(answer), vocabulary) else said


def _read_in_either(text: str, found: Sequence[fields.Field], vocabulary: Vocabulary) -> Said:
    """A reply abstains only if it leans in neither vocabulary."""
    said = _read_fields(text, found, vocabulary) or _read_prose(text, vocabulary)
    if vocabulary.otherwise and (said == UNCLEAR or said.declines):
        return _read_in_either(text, found, vocabulary.otherwise)
    return said


def _read_fields(text: str, found: Sequence[fields.Field], vocabulary: Vocabulary) -> Said | None:
    """None if no field holds anything."""
    if len(found) > _MOST_FIELDS:
        return UNCLEAR
    standing = fields.standing(found)
    readings = [(field, read_passage(field.value, vocabulary, in_field=True)) for field in standing]
    readings = [(field, said) for field, said in readings if field.labelled or said != UNCLEAR]
    if not readings:
        return UNCLEAR if len(standing) < len(found) or fields.has_label(text) else None
    answers = {said for _, said in readings} - {ECHO}
    if len(answers) != 1:
        return CONTRADICTORY if answers else ECHO
    said = answers.pop()
    # With the mark that ends the value, so that the next sentence is seen to start.
    after = text[max(field.end for field, _ in readings) - 1 :]
    return CONTRADICTORY if _is_taken_back(said, after, vocabulary) else said


def _is_taken_back(said: Said, after: str, vocabulary: Vocabulary) -> bool:
    if english.SECOND_THOUGHTS.search(after) or fields.has_label(after):
        return True
    unlabelled = fields.unwrapped(fields.before_reasoning(after[1:]))
    if said.declines:
        return leans(unlabelled, vocabulary)
    # The options may be listed, one to a line.
    next_line = unlabelled.partition("\n")[0]
    other = read_passage(next_line, vocabulary, in_field=False) if len(next_line.split()) <= 3 else UNCLEAR
    return other.kind == "option" and other != said


def _read_prose(text: str, vocabulary: Vocabulary) -> Said:
    text = fields.unwrapped(text)
    return read_passage(fields.before_reasoning(text).strip() or text, vocabulary, in_field=False)
