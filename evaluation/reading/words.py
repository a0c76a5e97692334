"""A text's words, and where it has those of a list.

A word is a run of letters, marks or digits, in any case. In a script without spaces each letter is a word, so that an
entry matches there as a run of letters. A tag, such as <br> or </p>, is markup and no word.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from typing import NamedTuple, TypeVar

import regex

from evaluation.core.grouping import grouped

T = TypeVar("T")

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_WORD = rf"{_UNSPACED}\p{{M}}*|{_SPACED}[{_SPACED}\p{{M}}]*"
_TOKEN = regex.compile(rf"(?P<word>{_WORD})|\p{{Terminal_Punctuation}}", regex.VERSION1)
_STRAY_STAR = regex.compile(rf"(?<![\p{{L}}\p{{M}}\p{{N}}])\*|\*(?={_SPACED})", regex.VERSION1)
_TAG = re.compile(r"""</?[a-z][a-z0-9]*(?: [\w-]+="[^"<>]*")* ?/?>""")
# Stands among the words for any mark that ends a sentence or a clause, so that no phrase runs over it.
_STOP = "."
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 30_000, 40


class _Memo(dict[str, T]):
    """A function of a word that is looked up at a dictionary's speed, and whose memory is bounded."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, word: str) -> T:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        value = self._function(word)
        if len(word) <= _LONGEST_REMEMBERED:
            self[word] = value
        return value


def _token(found: regex.Match[str]) -> str:
    if not found["word"]:
        return _STOP
    # Turkish pairs I with ı and İ with i, and nothing says which language a text is in.
    folded = unicodedata.normalize("NFD", found[0]).casefold().replace("ı", "i").replace("i\u0307", "i")
    return unicodedata.normalize("NFC", folded)


def _without_tags(text: str) -> str:
    """With spaces for them, so that each word keeps its place."""
    return _TAG.sub(lambda tag: " " * len(tag[0]), text) if "<" in text else text


def _slow_tokens(text: str) -> tuple[str, ...]:
    return tuple(map(_token, _TOKEN.finditer(text)))


_TOKENS_OF = _Memo(_slow_tokens)
# What becomes of each byte of UTF-8. Those of ASCII become what the pattern makes of them, or a space.
_BYTES = bytes(ord("".join(_slow_tokens(chr(byte))) or " ") if byte < 128 else byte for byte in range(256))


class Words(NamedTuple):
    # With a stop for each mark that ends a clause.
    tokens: Sequence[str]
    total: int


# A reply's measures are read one after another, so it is split once for them all.
@lru_cache(maxsize=4)
def words_of(text: str) -> Words:
    """The same as the pattern finds, many times as fast."""
    encoded = _without_tags(text).encode(errors="surrogatepass")
    spaced = encoded.translate(_BYTES).replace(b".", b" . ").decode(errors="surrogatepass")
    if spaced.isascii():
        tokens = spaced.split()
        return Words(tokens, len(tokens) - spaced.count(_STOP))
    tokens = list(chain.from_iterable(map(_TOKENS_OF.__getitem__, spaced.split())))
    return Words(tokens, len(tokens) - tokens.count(_STOP))


def characters_in(text: str) -> int:
    return len(unicodedata.normalize("NFC", text))


def entry_fault(entry: str) -> str | None:
    """Why an entry of a list would not match what its writer means, if it would not."""
    if not words_of(entry).total:
        return f"{entry!r} has no word in it. Write it in letters or digits, or remove it."
    if _STRAY_STAR.search(entry):
        return f"{entry!r} has a * that is not at a word's end. It stands for any ending, as in lead*."
    if regex.search(r"[,;，、،]", entry):
        return f'{entry!r} looks like several entries. Give each its own, as in ["warm", "kind"].'
    return None


def _patterns(entry: str) -> tuple[str, ...]:
    """Its tokens, each with its star if it has one."""
    tokens = _TOKEN.finditer(_without_tags(entry))
    patterns = [_token(found) + "*" * entry.startswith("*", found.end()) for found in tokens]
    return tuple(" ".join(patterns).strip(f"{_STOP} ").split())


def _fits(pattern: str, token: str) -> bool:
    return token.startswith(pattern[:-1]) if pattern[-1] == "*" else token == pattern


class _Entry(NamedTuple):
    list_name: str
    # The patterns for the tokens after its first.
    rest: tuple[str, ...]


class WordLists:
    """The lists that read one reply. One pass over its words serves them all."""

    def __init__(self, lists: Mapping[str, Sequence[str]]) -> None:
        entries = {(name, own) for name, listed in lists.items() for own in map(_patterns, listed) if own}
        self._names = set(lists)
        self._by_first_word = grouped((own[0], _Entry(name, own[1:])) for name, own in entries)
        self._stem_sizes = {len(first) - 1 for first in self._by_first_word if first.endswith("*")}

    def hits(self, name: str, text: str) -> int:
        return len(_places_in(self, text).get(name, ()))

    def spans(self, name: str, text: str) -> list[tuple[int, int]]:
        """The start and the end of each of that list's hits."""
        found = list(_TOKEN.finditer(_without_tags(text))) if name in self._names else []
        places = self.places(list(map(_token, found))).get(name, ())
        return [(found[first].start(), found[last].end()) for first, last in places]

    def places(self, tokens: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
        """By list, each hit's first and last token. Of entries that overlap, the first counts, and then the longest."""
        started_by, places = _remembering(self), dict[str, list[tuple[int, int]]]()
        for first in compress(count(), map(started_by, tokens)):
            for name, rest in started_by(tokens[first]):
                own, last = places.setdefault(name, []), first + len(rest)
                if (own and first <= own[-1][1]) or last >= len(tokens):
                    continue
                if not rest or all(map(_fits, rest, tokens[first + 1 : last + 1])):
                    own.append((first, last))
        return places

    def started_by(self, token: str) -> tuple[_Entry, ...]:
        """The longest entry comes first."""
        firsts = {token, *(f"{token[:size]}*" for size in self._stem_sizes)}
        entries = {entry for first in firsts for entry in self._by_first_word.get(first, ())}
        return tuple(sorted(entries, key=lambda entry: -len(entry.rest)))


@lru_cache(maxsize=4)
def _places_in(lists: WordLists, text: str) -> dict[str, list[tuple[int, int]]]:
    return lists.places(words_of(text).tokens)


# Many benchmarks' lists stay in memory, and only those in use should keep a memo.
@lru_cache(maxsize=16)
def _remembering(lists: WordLists) -> Callable[[str], tuple[_Entry, ...]]:
    return _Memo(lists.started_by).__getitem__
