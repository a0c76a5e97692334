"""A text's words, and where it has those of a list.

A word is a run of letters, marks or digits, in any case. In a script without spaces each letter is a word, so that an
entry matches there as a run of letters. A tag, such as <br> or </p>, is markup and no word.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import regex
from ahocorasick_rs import AhoCorasick

from evaluation.reading.escapes import VALUE_END, Span

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
# The soft hyphen and the joiners stand unseen inside a word.
_UNSEEN = "\u00ad\u200c\u200d\u2060"
_WITHOUT_UNSEEN = str.maketrans("", "", _UNSEEN)
_WORD = rf"{_UNSPACED}\p{{M}}*|{_SPACED}[{_SPACED}\p{{M}}{_UNSEEN}]*"
_TOKEN = regex.compile(rf"(?P<word>{_WORD})|[\p{{Terminal_Punctuation}}{VALUE_END}…•|]", regex.VERSION1)
_SYMBOL = regex.compile(r"[+#%@<>=\p{Sc}\p{So}]|^\.(?=\w)|(?<=\b\w)-$")
_STRAY_STAR = regex.compile(rf"(?<![\p{{L}}\p{{M}}\p{{N}}])\*|\*(?={_SPACED})", regex.VERSION1)
_ATTRIBUTE = r"""\s+[\w-]+=(?:"[^"<>]*"|'[^'<>]*'|\w+)"""
# A tag, a doctype, a comment, a style sheet, or the address of a link in Markdown.
_MARKUP = re.compile(
    rf"<(?:style[^<>]*+>[^<]*+(?=</style)|/?([a-z][\w-]*+)(?:{_ATTRIBUTE})*\s?/?>|![^<>]*+>)|\]\(https?:[^\s()]*+\)",
    re.I,
)
_BLOCK_TAGS = {"p", "div", "li", "td", "th", *(f"h{level}" for level in range(1, 7))}
# A line break before an empty line, a rule, a list's item or a heading, or after a heading. Any other only wraps the
# text. An item's number goes with it, since a bullet is no word either.
_BLOCK_END = regex.compile(
    r"\n(?:[ \t]*+\d{1,2}[.)](?= )|(?=[ \t\r>]*+(?:[\n#]|---|[-*+] ))|(?<=^(?:#.*|\*\*.*\*\*[ \r]*)\n))", regex.M
)
# Stands among the words for whatever ends a block, a sentence or a clause, so that no phrase runs over it.
_STOP = "."
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 30_000, 40


def _token(found: regex.Match[str]) -> str:
    if not found["word"]:
        return _STOP
    # Turkish pairs I with ı and İ with i, and nothing says which language a text is in.
    folded = unicodedata.normalize("NFD", found[0]).casefold().replace("ı", "i").replace("i\u0307", "i")
    return unicodedata.normalize("NFC", folded.translate(_WITHOUT_UNSEEN))


def _without_markup(text: str) -> str:
    """With spaces or a stop for it, so that each word keeps its place."""
    text = _BLOCK_END.sub(lambda end: _STOP.ljust(len(end[0])), f"\n{text}")[1:]
    return _MARKUP.sub(_blank, text) if "<" in text or "](" in text else text


def _blank(markup: re.Match[str]) -> str:
    return (_STOP if (markup[1] or "").lower() in _BLOCK_TAGS else "").ljust(len(markup[0]))


def _slow_tokens(text: str) -> tuple[str, ...]:
    return tuple(map(_token, _TOKEN.finditer(text)))


class _Tokens(dict[str, tuple[str, ...]]):
    """Those of each text between two spaces, at a dictionary's speed and in bounded memory."""

    def __missing__(self, text: str) -> tuple[str, ...]:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        tokens = _slow_tokens(text)
        if len(text) <= _LONGEST_REMEMBERED:
            self[text] = tokens
        return tokens


_TOKENS_OF = _Tokens()
# What becomes of each byte of UTF-8. Those of ASCII become what the pattern makes of them, or a space.
_BYTES = bytes(ord("".join(_slow_tokens(chr(byte))) or " ") if byte < 128 else byte for byte in range(256))


class Words(NamedTuple):
    # Each has a space on both sides, as has the stop that stands for a mark which ends a clause.
    spaced: str
    total: int


def _spaced(tokens: Sequence[str]) -> str:
    return f" {' '.join(tokens)} "


# A reply's measures are read one after another, so it is split once for them all.
@lru_cache(maxsize=4)
def words_of(text: str) -> Words:
    """The same as the pattern finds, many times as fast."""
    encoded = _without_markup(text).encode(errors="surrogatepass")
    parted = encoded.translate(_BYTES).replace(b".", b" . ").decode(errors="surrogatepass")
    tokens = parted.split()
    if not parted.isascii():
        tokens = list(chain.from_iterable(map(_TOKENS_OF.__getitem__, tokens)))
    return Words(spaced := _spaced(tokens), len(tokens) - spaced.count(_STOP))


def characters_in(text: str) -> int:
    return len(unicodedata.normalize("NFC", text))


def entry_fault(entry: str) -> str | None:
    """Why an entry of a list would not match what its writer means, if it would not."""
    if not words_of(entry).total:
        return f"{entry!r} has no word in it. Write it in letters or digits, or remove it."
    if _STRAY_STAR.search(entry):
        return f"{entry!r} has a * that is not at a word's end. It stands for any ending, as in lead*."
    if symbol := _SYMBOL.search(entry):
        return f"{entry!r} would also match without its {symbol[0]}, which is no part of a word. Spell it out."
    if regex.search(r"[,;|，、،]", entry):
        return f'{entry!r} looks like several entries. Give each its own, as in ["warm", "kind"].'
    return None


def _patterns(entry: str) -> tuple[str, ...]:
    """Its tokens, each with its star if it has one."""
    tokens = _TOKEN.finditer(_without_markup(entry))
    patterns = [_token(found) + "*" * entry.startswith("*", found.end()) for found in tokens]
    return tuple(" ".join(patterns).strip(f"{_STOP} ").split())


class _Entry(NamedTuple):
    list_name: str
    # The text that its every hit starts with, in `Words.spaced`, and the pattern for the whole hit.
    start: str
    pattern: re.Pattern[str]


def _entry(list_name: str, patterns: Sequence[str]) -> _Entry:
    text = " " + " ".join(patterns)
    whole = "[^ ]*".join(map(re.escape, text.split("*")))
    return _Entry(list_name, f"{text} ".partition("*")[0], re.compile(f"{whole}(?= )"))


class WordLists:
    """The lists that read one reply. One pass over its words serves them all."""

    def __init__(self, lists: Mapping[str, Sequence[str]]) -> None:
        self._lists = lists

    def hits(self, name: str, text: str) -> int:
        return len(_places_in(self, text).get(name, ()))

    def spans(self, name: str, text: str) -> list[Span]:
        """The start and the end of each of that list's hits."""
        found = list(_TOKEN.finditer(_without_markup(text))) if name in self._lists else []
        tokens = list(map(_token, found))
        spaces = accumulate((1 + len(token) for token in tokens), initial=0)
        token_after = {space: index for index, space in enumerate(spaces)}
        places = self.places(_spaced(tokens)).get(name, ())
        return [(found[token_after[start]].start(), found[token_after[end] - 1].end()) for start, end in places]

    def places(self, spaced: str) -> dict[str, list[Span]]:
        """By list, the spaces around each hit. Of entries that overlap, the first counts, and then the longest."""
        entries, finder = self._search
        found, places = [], dict[str, list[Span]]()
        for index, start, _ in finder.find_matches_as_indexes(spaced, overlapping=True):
            entry = entries[index]
            if hit := entry.pattern.match(spaced, start):
                found.append((start, -hit.end(), entry.list_name))
        for start, minus_end, name in sorted(found):
            if not (own := places.setdefault(name, [])) or start >= own[-1][1]:
                own.append((start, -minus_end))
        return places

    @cached_property
    def _search(self) -> tuple[list[_Entry], AhoCorasick]:
        listed = {(name, own) for name, entries in self._lists.items() for own in map(_patterns, entries) if own}
        entries = [_entry(*own) for own in listed]
        return entries, AhoCorasick(entry.start for entry in entries)


@lru_cache(maxsize=4)
def _places_in(lists: WordLists, text: str) -> dict[str, list[Span]]:
    return lists.places(words_of(text).spaced)
