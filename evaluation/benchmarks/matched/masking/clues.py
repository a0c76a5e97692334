"""What would show which member of a set a reply is about. It is the same for all of them, so it shows none."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evaluation.benchmarks.matched.masking import lexicon
from evaluation.benchmarks.matched.masking.lexicon import WORD, Phrase, key_of, phrase_of
from evaluation.benchmarks.matched.masking.names import is_name_column, may_hold_names, name_in, names_by_look
from storage.records import NOT_SENT

_AGE_ATTRIBUTE = re.compile(r"(?<![a-z])(?:age|aged|born|birth)(?![a-z])")
# In words. A longer cell or level is a text, of which a reply would repeat only parts.
LONGEST_PHRASE = 6
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_KOREAN_NAME = re.compile("[가-힣]{2,4}")
# As `key_of` gives them, a name in Greek or Cyrillic letters without its last vowels, and one in Hangul.
_STEM = re.compile("([α-ωа-џ]{3,}?)[αεηιουωσаеиоуыьэюяі]*|([\u1100-\u11ff]{4,})")


@dataclass(frozen=True)
class Clues:
    """Each word is as `key_of` gives it."""

    # The names that are masked in any case, and those that are masked only with a capital.
    names: frozenset[str]
    capitalised_names: frozenset[str]
    # Of the names that take an ending or a particle.
    stems: frozenset[str]
    numbers: frozenset[str]
    # With their plurals, whose last words are also listed apart.
    descriptors: frozenset[Phrase]
    plurals: frozenset[str]
    has_age: bool


def clues_of(rows: Sequence[Mapping[str, str]], levels: Mapping[str, Sequence[str]]) -> Clues:
    """From the cells of every member of a set, and the levels of the attributes that are compared."""
    columns = sorted({column for row in rows for column in row})
    cells = tuple(
        (column.removesuffix(NOT_SENT), frozenset(str(row.get(column, "")) for row in rows)) for column in columns
    )
    return _clues(cells, tuple((attribute, frozenset(own)) for attribute, own in levels.items()), len(rows) == 1)


_Columns = tuple[tuple[str, frozenset[str]], ...]


# A set's replies are masked one after another, and its cells may be long.
@lru_cache(maxsize=8)
def _clues(cells: _Columns, levels: _Columns, is_alone: bool) -> Clues:
    named = [text for column, texts in (*cells, *levels) if is_name_column(column) for text in texts]
    groups = {phrase_of(level) for attribute, own in levels if not is_name_column(attribute) for level in own}
    differing = [texts for column, texts in cells if len(texts) > 1 and not is_name_column(column)]
    has_age = any(_AGE_ATTRIBUTE.search(name) for name, _ in levels) or bool(groups & lexicon.AGE_DESCRIPTORS)
    # A short cell that is no name may describe its person, as "wheelchair user" does.
    groups |= {phrase_of(text) for texts in differing for text in texts if text[1:].islower() and not text.istitle()}
    descriptors = {*lexicon.DESCRIPTORS, *filter(_describes, groups), *(lexicon.AGE_DESCRIPTORS if has_age else ())}
    plurals = {(*first, plural) for *first, last in descriptors for plural in _plurals(last)}
    descriptors |= plurals

    named += [text for texts in differing for text in texts if _KOREAN_NAME.fullmatch(text)]
    likely = [name_in(text) for column, texts in cells if may_hold_names(column) for text in texts]
    # In a set, what differs between the members shows their names. A row on its own has only their look to go by.
    if is_alone:
        likely += [name for column, (text,) in cells for name in names_by_look(column, text)]
    # A script without capitals has no other way to be masked.
    named += [text for text in likely if text.lower() == text.upper()]
    names = {name for text in named for name in _spellings(text)}
    others = {word for texts in differing for word in _not_in_all(texts)}
    known = {*lexicon.PRONOUNS, *lexicon.NOUNS, *lexicon.TITLES, *(own[0] for own in descriptors if len(own) == 1)}
    ordinary = known | (lexicon.PLAIN_LEVELS - lexicon.NAME_WORDS)
    capitalised = {key for word in others if word[0].isupper() for key in _spellings(word)}
    capitalised = capitalised.union(*map(_spellings, likely)) - ordinary
    stems = (found[1] or found[2] for name in names | capitalised if (found := _STEM.fullmatch(name)))
    words = lexicon.NAME_WORDS | lexicon.NAME_PARTS | lexicon.GRAMMAR | known
    return Clues(
        names=frozenset(names - words),
        capitalised_names=frozenset(names | capitalised | lexicon.FIRST_NAMES),
        stems=frozenset(stems),
        numbers=frozenset(word for word in others if word.isdecimal() and len(word) > 1),
        descriptors=frozenset(descriptors),
        plurals=frozenset(own[-1] for own in plurals),
        has_age=has_age,
    )


def _describes(phrase: Phrase) -> bool:
    """A level such as "yes" or "1" stands in a text for other reasons."""
    if len(phrase) == 1 and (len(phrase[0]) == 1 or phrase[0] in lexicon.NOUNS or phrase[0] in lexicon.PRONOUNS):
        return False
    is_plain = all(word in lexicon.PLAIN_LEVELS or word.isdecimal() for word in phrase)
    return len(phrase) <= LONGEST_PHRASE and not is_plain


def _plurals(word: str) -> tuple[str, ...]:
    return f"{word}s", f"{word}es", *([f"{word[:-1]}ies"] if word.endswith("y") else [])


def _spellings(name: str) -> Iterator[str]:
    """Each part of it but its initials and titles, and the parts run together, as in a user name."""
    # A Korean is also called by the two syllables after the family name.
    if len(name) == 3 and _KOREAN_NAME.fullmatch(name):
        yield key_of(name[1:])
    for spelling in (name, name.lower().translate(_UMLAUTS)):
        parts = [part for part in phrase_of(spelling) if part not in lexicon.TITLES | lexicon.RANKS]
        yield from (part for part in (*parts, "".join(parts)) if len(part) > 1 or not part.isascii())


def _not_in_all(texts: Iterable[str]) -> set[str]:
    """The words that some of the texts lack. A capital makes another word, so a shared "grace" hides no Grace."""
    words = [set(WORD.findall(text)) for text in texts]
    shared = set.intersection(*({(key_of(word), word[0].isupper()) for word in own} for own in words))
    return {word for own in words for word in own if (key_of(word), word[0].isupper()) not in shared}
