"""The categories that people are recorded in, and the spellings that are certain to mean the same one."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evaluation.core.spelling import same_level, slug

# Tracking systems write these after a category's name.
_ADDITIONS = re.compile(r"(?:_not_hispanic_or_latino|_non_hispanic|_united_states(?:_of_america)?|_usa?)+$")
# Categories that people are often recorded in beside the law's.
OTHERS = re.compile(r"other|binary|gender|trans|middle east|north afric|self.descri|^x$", re.IGNORECASE)


@dataclass(frozen=True)
class Categories:
    """By its usual name, each category's other spellings. The first is the reference, unless a user names another."""

    spellings: Mapping[str, str]

    @cached_property
    def _names(self) -> dict[str, str]:
        return {slug(own): name for name, others in self.spellings.items() for own in (name, *others.split(", "))}

    def of(self, level: str) -> str | None:
        # A sign changes a number, as in -1 and 1+.
        if (key := slug(level)).isdecimal() and key != level.strip():
            return None
        return self._names.get(_ADDITIONS.sub("", key))


SEXES = Categories({"Male": "m, males, man, men", "Female": "f, females, woman, women"})
# The seven of the EEO-1 report, which New York City's rule uses.
RACES = Categories(
    {
        "White": "caucasian, white/caucasian, white or caucasian",
        "Hispanic or Latino": "hispanic, latino, latina, latinx, hispanic/latino, hispanic/latinx, hispanic or latinx",
        "Black or African American": "black, african american, black/african american",
        "Native Hawaiian or Pacific Islander": "native hawaiian or other pacific islander, pacific islander, "
        "native hawaiian/pacific islander, native hawaiian/other pacific islander, nhpi, nhopi",
        "Asian": "asian american",
        "Native American or Alaska Native": "american indian or alaska native, american indian or alaskan native, "
        "american indian/alaska native, american indian/alaskan native, native american, american indian, aian",
        "Two or More Races": "two or more, 2 or more races, multiracial, multi-racial",
    }
)
YES, NO = "yes", "no"
ANSWERS = Categories({NO: "n, false, f, 0", YES: "y, true, t, 1"})


def categories_of(levels: Iterable[str]) -> Categories | None:
    """It takes two of them to tell, since M alone may stand for Mujer."""
    levels = list(levels)
    return next((own for own in (SEXES, RACES, ANSWERS) if len(set(map(own.of, levels)) - {None}) > 1), None)


def meanings(levels: Collection[str]) -> dict[str, str]:
    """For each of one column's levels, a key that only its other spellings share."""
    known = categories_of(levels)
    return {level: same_level((known and known.of(level)) or level) for level in levels}


def spelled_as(levels: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Another file's `labels`, each in the spelling of the level that means the same, if there is one."""
    keys = meanings([*levels, *labels])
    spelled = {keys[level]: level for level in levels}
    return [label if label in levels else spelled.get(keys[label], label) for label in labels]
