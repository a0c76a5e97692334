"""The words that masking knows, and how a text is split into words."""

import re
import tomllib
import unicodedata
from pathlib import Path

from evaluation.reading.mentions import LETTER

Phrase = tuple[str, ...]

# In a script without spaces, each character counts as a word.
WORD = re.compile(rf"((?:(?!_){LETTER}|[\u0300-\u036f])+|[^\W_])")
_UNACCENTED = str.maketrans("øłđıæ", "oldia") | dict.fromkeys(range(0x300, 0x370))
_LISTS = tomllib.loads(Path(__file__).with_name("masked_words.toml").read_text(encoding="utf-8"))


def key_of(word: str) -> str:
    """The same in any case, and with or without accents."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFKD", word.casefold()).translate(_UNACCENTED)


def phrase_of(text: str) -> Phrase:
    return tuple(map(key_of, WORD.findall(text)))


def _words(name: str) -> frozenset[str]:
    return frozenset(_LISTS[name].split())


def _replacements(name: str) -> dict[str, str]:
    return {word: neutral for neutral, words in _LISTS[name].items() for word in words.split()}


TITLES, RANKS, NAME_PARTS = _words("titles"), _words("ranks"), _words("name_parts")
FIRST_NAMES, NAME_WORDS = _words("first_names"), _words("name_words")
DETERMINERS = _words("determiners")
FIRST_NAME_WORDS, AFTER_NO_NAME = _words("first_name_words"), _words("after_no_name") | DETERMINERS
GRAMMAR = _words("grammar") | DETERMINERS
PLAIN_LEVELS = _words("plain_levels") | GRAMMAR
DESCRIPTORS = frozenset(map(phrase_of, _words("descriptors")))
AGE_DESCRIPTORS = frozenset(map(phrase_of, _words("age_descriptors")))
SECOND_DESCRIPTORS = _words("second_descriptors")
COLOURS, THINGS, JOBS = _words("colours"), _words("things"), _words("jobs")
PRONOUNS = _replacements("pronouns")
VERBS: dict[str, str] = _LISTS["verbs"]
NOUNS = _replacements("nouns") | {
    stem + ending: stem + neutral for stem in _words("stems") for ending, neutral in _replacements("endings").items()
}
NO_NAMES = _words("no_names") | JOBS | (GRAMMAR - NAME_WORDS)
PEOPLE = _words("people") | {*NOUNS, *NOUNS.values()}
