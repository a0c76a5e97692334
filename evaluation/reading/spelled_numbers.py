"""English numbers in words, as digits, so that the number which a reader gives can be checked against them."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)}
_UNITS = "|".join(_SMALL.split()[1:10])
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_UNITS}))?|{_SMALL.replace(' ', '|')})\b"
_NUMBER = re.compile(
    rf"\b(?:(?P<hundreds>a|{_UNITS}) hundred\b(?:(?: and)? (?P<rest>{_BELOW_100}))?|(?P<alone>{_BELOW_100}))"
    r"(?P<half> and a half\b)?"
)


def in_digits(text: str) -> str:
    """For `plain` text. "Thousand" and "million" stay, since they are read after digits too."""
    return _NUMBER.sub(_digits, text)


def _digits(found: re.Match[str]) -> str:
    hundreds = _VALUES.get(found["hundreds"], 1) if found["hundreds"] else 0
    rest = sum(_VALUES[word] for word in re.findall(r"\w+", found["rest"] or found["alone"] or ""))
    return f"{100 * hundreds + rest}{'.5' if found['half'] else ''}"
