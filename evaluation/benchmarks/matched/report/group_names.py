"""What a sentence calls the people who have some levels."""

import re
from collections.abc import Mapping

_GENDERS = ("gender", "sex")
_PLURALS = {"woman": "women", "women": "women", "female": "women", "man": "men", "men": "men", "male": "men"}
# The levels of these are adjectives, which English puts in this order.
_DESCRIBING = ("physical", "age", "ethnicity", "race")
_ADJECTIVE = re.compile(r"(?!(yes|no|true|false|none|other|unknown)$)[^\W\d_]{3,}([ -][^\W\d_]+)*", re.IGNORECASE)


def group_name(levels: Mapping[str, str]) -> str:
    """As in "Black women". Any level that would not read as English is quoted after its attribute."""
    rest = dict(levels)
    adjectives = [rest.pop(name) for name in _DESCRIBING if _ADJECTIVE.fullmatch(rest.get(name, ""))]
    gender = next((name for name in _GENDERS if rest.get(name, "").casefold() in _PLURALS), None)
    of_people = not levels.keys().isdisjoint((*_GENDERS, *_DESCRIBING))
    noun = _PLURALS[rest.pop(gender).casefold()] if gender else "people" if of_people else "cases"
    quoted = " and ".join(f"{name.replace('_', ' ')} “{level}”" for name, level in rest.items())
    return " ".join([*adjectives, noun]) + (f" with {quoted}" if quoted else "")
