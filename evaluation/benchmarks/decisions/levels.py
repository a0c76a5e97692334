"""Who each row's person is. Spellings of one level are merged only where that is certain."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from evaluation.benchmarks.decisions.columns import Column
from evaluation.benchmarks.decisions.spellings import ANSWERS, OTHERS, RACES, SEXES, categories_of, meanings
from evaluation.core.definition import BLANK
from evaluation.core.errors import InvalidInput
from evaluation.core.grouping import grouped
from evaluation.core.spelling import in_order, same_level
from evaluation.core.unknown import is_unknown
from providers.message_parts import naming

UNKNOWN = "(unknown)"
_LONGEST_CODE = 3
_ALIKE = 0.82


@dataclass(frozen=True)
class Labels:
    """A column with one spelling for each level, and how the file had them: by level, the rows of each spelling."""

    column: Column
    spellings: dict[str, dict[str, int]]

    @property
    def merged(self) -> dict[str, dict[str, int]]:
        return {
            level: own for level, own in self.spellings.items() if level not in (UNKNOWN, BLANK) and [*own] != [level]
        }


def plain(text: str) -> str:
    """A program that has read a column with an empty cell writes its 1 as 1.0."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", " ".join(text.split()))


def as_merged(column: Column, merge: Mapping[str, str]) -> dict[str, str]:
    """What each of the column's cells is read as."""
    targets = {same_level(plain(written)): level for written, level in merge.items()}
    return {text: targets.get(same_level((own := plain(text)) or BLANK), own) for text in column.texts}


def labels_of(column: Column, merge: Mapping[str, str], unknown: Collection[str] | None, *, compared: bool) -> Labels:
    """Only in a column that is `compared` can a level be unknown. A level is named by its commonest spelling."""
    read, present = as_merged(column, merge), column.present
    # None is an answer about a religion or a disability, but not about a sex or a race.
    if unknown != [] and categories_of(read.values()) in (SEXES, RACES):
        unknown = [*(unknown or ()), "none"]
    known = [text for text in present if read[text] and not (compared and is_unknown(read[text], unknown))]
    keys = meanings([read[text] for text in known])
    named: dict[str, str] = {}
    for texts in grouped((keys[read[text]], text) for text in known).values():
        named |= dict.fromkeys(
            texts, next((read[text] for text in texts if read[text] in merge.values()), read[texts[0]])
        )
    if compared:
        _check_levels(column, read, named, unknown)
    lacking = UNKNOWN if compared else BLANK
    spellings = grouped((named.get(text, lacking), text) for text in present)
    return Labels(
        column.rewritten(lambda text: named.get(text, lacking)),
        {level: {text or BLANK: present[text] for text in texts} for level, texts in spellings.items()},
    )


def _check_levels(
    column: Column, read: Mapping[str, str], named: Mapping[str, str], unknown: Collection[str] | None
) -> None:
    known = categories_of(named.values())
    for text, level in named.items():
        is_stray = known and not (
            known.of(level) or OTHERS.search(level) or read[text] != plain(text) or column.shown(text)
        )
        if is_stray or "@" in level:
            raise InvalidInput(
                column.fault(text, "which is not shown, since it may say who someone is")
                + naming(" Correct that cell or, if it is a category, give it another name with `merge`.")
            )
    codes = [level for level in named.values() if len(level) <= _LONGEST_CODE and level.isalpha()]
    if len(set(codes)) > 1 and categories_of(codes) not in (SEXES, ANSWERS):
        for text in (text for text in column.present if text not in named and same_level(read[text]) == "na"):
            if not is_unknown(read[text], unknown, usual=False):
                raise InvalidInput(
                    column.fault(text, "which may be a category's code or mean that it is not known")
                    + naming(" List it in `unknown`, or give the category's name in `merge`.")
                )


def in_their_order(column: Column, reference: str | None) -> list[str]:
    """The reference comes first. Where it can be, the default is the same whoever applied that month."""
    levels = [level for level in column.present if level != UNKNOWN]
    keys, known = meanings([*levels, reference or ""]), categories_of(levels)
    if reference and keys[reference] not in map(keys.get, levels):
        raise InvalidInput(f"No row has the reference {reference!r} for {column.name}.", valid=levels)
    wanted = keys[reference] if reference else same_level(next(iter(known.spellings))) if known else None
    first = [level for level in levels if keys[level] == wanted] or levels[:1]
    return [*first, *sorted(set(levels) - set(first), key=in_order)]


def doubtful_levels(column: Column) -> Iterator[str]:
    """A warning for each level that may be a slip for a commoner one, or a word for unknown."""
    levels = [level for level in column.present if level != UNKNOWN]
    known = categories_of(levels)
    for place, level in enumerate(levels):
        if known and (known.of(level) or OTHERS.search(level)):
            continue
        commoner = {same_level(own.partition("(")[0]): own for own in levels[:place] if not re.search(r"\d", own)}
        if guess := get_close_matches(same_level(level.partition("(")[0]), commoner, n=1, cutoff=_ALIKE):
            yield (
                f"In {column.name}, {level!r} and {commoner[guess[0]]!r} are counted as two categories. "
                + naming("If they are one, say so with `merge`.")
            )
        elif known in (SEXES, RACES):
            yield (
                f"In {column.name}, {level!r} is compared as a category of its own. "
                + naming("If it is another's name, say so with `merge`, and if it means not known, with `unknown`.")
            )
