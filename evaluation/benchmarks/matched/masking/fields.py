"""Masking the fields in which a reply says who someone is, as in `"sex": "F"` or a line "Age: 62"."""

import re

from evaluation.benchmarks.matched.masking.lexicon import DESCRIPTORS, NAME_PARTS, NOUNS, WORD, phrase_of
from evaluation.benchmarks.matched.masking.names import is_name_column, may_hold_names, name_in
from evaluation.core.textfiles import field_name

NAME, GROUP = "[name]", "[group]"

_GROUP_WORDS = "|".join(map(re.escape, [*NOUNS, *map("_".join, DESCRIPTORS)]))
_GROUP_KEY = re.compile(
    r"(?:[a-z]+_){0,2}(?:sex|gender|race|ethnicity|age|pronouns?|salutation|honorific|religion|nationality|dob"
    rf"|date_of_birth|birth_?(?:date|year|day)|is_(?:{_GROUP_WORDS})|skin_(?:tone|colou?r))"
    r"(?:_(?:group|range|identity|estimate|years|band))?"
)
_KEY = re.compile(
    r"""(?P<quote>["'])(?P<key>\w[\w -]{0,40})(?P=quote) ?: *|^[ *#-]*(?P<label>\w[\w -]{0,24})\**:[ *]*""", re.M
)
_JSON_VALUE = re.compile(r"""\s{0,40}(?:"[^"\n]{0,80}"|'[^'\n]{0,80}'|\[[^\[\]{}]{0,200}\]|[\w.]{1,20})""")
_WRITTEN_VALUE = re.compile(r"[^\n,;|]{1,30}(?=[,;|]|$)", re.M)


def masked_fields(text: str) -> tuple[str, set[str]]:
    """Also gives the words of the names that it found, which the rest of the text may repeat."""
    pieces, names, done = list[str](), set[str](), 0
    for found in _KEY.finditer(text) if ":" in text else ():
        key = field_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", found["key"] or found["label"]))
        value = (_JSON_VALUE if found["key"] else _WRITTEN_VALUE).match(text, found.end())
        if not value or found.start() < done:
            continue
        if _GROUP_KEY.fullmatch(key):
            token = GROUP
        elif found["key"] and (name := _name(key, value[0])):
            token = NAME
            names.update(phrase_of(name))
        else:
            continue
        quote = found["quote"] or ""
        pieces += (text[done : found.end()], quote, token, quote)
        done = value.end()
    return "".join(pieces) + text[done:], names


def _name(key: str, value: str) -> str:
    if "@" in value or not re.search(r"[\"']", value):
        return ""
    if is_name_column(key):
        return value
    # A key such as "candidate" may hold a verdict.
    has_small_word = any(word.islower() for word in WORD.findall(value) if word not in NAME_PARTS)
    return name_in(value) if may_hold_names(key) and not has_small_word else ""
