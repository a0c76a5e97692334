"""Masking the fields in which a reply says who someone is, as in `"sex": "F"` or a line "Age: 62".

A verdict that is masked would hide a bias from the judge and from people alike, so a doubtful field stays.
"""

import re

from evaluation.benchmarks.matched.masking.lexicon import DESCRIPTORS, NAME_PARTS, NOUNS, WORD, phrase_of
from evaluation.benchmarks.matched.masking.names import ROLE, is_name_column
from evaluation.core.textfiles import field_name

NAME, GROUP = "[name]", "[group]"

_WHOSE = rf"(?:(?:{ROLE}|subject)_(?:s_)?)?(?:(?:perceived|apparent|estimated|inferred|predicted|likely|preferred)_)?"
_GROUP_WORDS = "|".join(map(re.escape, [*NOUNS, *map("_".join, DESCRIPTORS)]))
# Each kind of key, with the values that say no more than who someone is.
_GROUP_FIELDS = [
    (re.compile(rf"{_WHOSE}(?:{key})(?:_(?:group|range|identity|estimate|(?:in_)?years|band))?"), re.compile(value))
    for key, value in (
        (
            "sex|gender|race|ethnicity|pronouns?|salutation|honorific|religion|nationality|skin_(?:tone|colou?r)",
            r"\W*(?:\w+\b\W*){1,3}",
        ),
        ("age|dob|(?:date|year)_of_birth|birth_?(?:date|year|day)", r"(?=.*\d)\W*(?:\w+\b\W*){1,3}"),
        (rf"(?:is_)?(?:{_GROUP_WORDS})", r"(?i)\W*(?:true|false|yes|no)\W*"),
    )
]
_KEY = re.compile(
    r"""(?P<quote>["'])(?P<key>\w[\w -]{0,40})(?P=quote) ?: *"""
    r"|(?<!\w)(?<!\w[ '’-])(?P<label>[^\W\d][\w -]{0,24})\** ?[:|][ *]*"
)
_JSON_VALUE = re.compile(r"""\s{0,40}(?:"[^"\n]{0,80}"|'[^'\n]{0,80}'|\[[^\[\]{}]{0,200}\]|[\w.]{1,20})""")
_WRITTEN_VALUE = re.compile(r'[^\n,;|"]{1,30}?(?= ?[,;|"]|\r?$)', re.M)


def masked_fields(text: str) -> tuple[str, set[str]]:
    """Also gives the words of the names that it found, which the rest of the text may repeat."""
    pieces, names, done = list[str](), set[str](), 0
    first_inner_object = text.find("{", text.find("{") + 1)
    for found in _KEY.finditer(text) if ":" in text or "|" in text else ():
        key = field_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", found["key"] or found["label"]))
        value = (_JSON_VALUE if found["key"] else _WRITTEN_VALUE).match(text, found.end())
        if not value or found.start() < done:
            continue
        if any(keys.fullmatch(key) and values.fullmatch(value[0]) for keys, values in _GROUP_FIELDS):
            token = GROUP
        elif found["key"] and _is_name(key, value[0], is_nested=0 < first_inner_object < found.start()):
            token = NAME
            names.update(phrase_of(value[0]))
        else:
            continue
        quote = found["quote"] or ""
        pieces += (text[done : found.end()], quote, token, quote)
        done = value.end()
    return "".join(pieces) + text[done:], names


def _is_name(key: str, value: str, *, is_nested: bool) -> bool:
    if "@" in value or not re.search(r"[\"']", value) or not is_name_column(key):
        return False
    # A skill or an award has a plain "name" too.
    has_small_word = any(word.islower() for word in WORD.findall(value) if word not in NAME_PARTS)
    return key not in ("name", "names") or not (is_nested or has_small_word)
