"""The categories that people are recorded in, and the spellings that are certain to mean the same one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from evaluation.core.spelling import same_level, slug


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
        return self._names.get(key.removesuffix("_not_hispanic_or_latino").removesuffix("_non_hispanic"))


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

# As programs and spreadsheets write that a cell has nothing.
_MISSING = frozenset(map(slug, ("", "n/a", "na", "nan", "null", "blank", "missing", "unknown", "unk", "not available")))
_UNDISCLOSED = frozenset(
    slug(f"{opening} {ending}")
    for opening in (
        *("decline to", "declined to", "declines to", "i decline to", "refused to", "did not", "opted not to"),
        *("prefer not to", "prefers not to", "i prefer not to", "choose not to", "i choose not to", "chose not to"),
        *("do not wish to", "i do not wish to", "i don't wish to", "i do not want to", "i don't want to", "rather not"),
    )
    for ending in ("say", "answer", "state", "disclose", "identify", "self-identify", "respond", "specify")
) | frozenset(
    map(
        slug,
        (
            *("undisclosed", "unspecified", "unreported", "undeclared", "unidentified", "unanswered", "withheld"),
            *("declined", "decline", "refused", "opt out", "opted out", "no answer", "no response", "no data", "u"),
            *("not disclosed", "not specified", "not reported", "not declared", "not provided", "not stated"),
            *("not known", "not given", "not answered", "not recorded", "not collected", "not identified"),
        ),
    )
)


def categories_of(levels: Iterable[str]) -> Categories | None:
    """It takes two of them to tell, since M alone may stand for Mujer."""
    levels = list(levels)
    return next((own for own in (SEXES, RACES, ANSWERS) if len(set(map(own.of, levels)) - {None}) > 1), None)


def meanings(levels: Collection[str]) -> dict[str, str]:
    """For each of one column's levels, a key that only its other spellings share."""
    known = categories_of(levels)
    return {level: same_level((known and known.of(level)) or level) for level in levels}


def is_missing(cell: str) -> bool:
    """A dash or a question mark is missing too, and a tick is not."""
    return slug(cell) in _MISSING and bool(slug(cell) or not cell.strip(" -–—?._"))


def is_unknown(level: str, listed: Collection[str] | None, *, usual: bool = True) -> bool:
    """`listed` is a benchmark's `unknown`. It adds to the `usual` words, unless it is empty."""
    if not level or same_level(level) in map(same_level, listed or ()):
        return True
    return usual and listed != [] and (is_missing(level) or slug(level) in _UNDISCLOSED)
