"""Finding where a text names an option or a number. Whether it gives that as its answer is for `stating.py`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import merge

from evaluation.reading import english
from evaluation.reading.numbers import numbers_in
from evaluation.reading.text import spoken
from evaluation.reading.vocabulary import ABSTAIN, Said, Vocabulary

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
LETTER = rf"[^\W{_UNSPACED}]"
_WORD_STARTS = rf"(?:(?=[{_UNSPACED}])|(?<!{LETTER})(?<!-))"
_WORD_ENDS = rf"(?:(?<=[{_UNSPACED}])|(?![-']?{LETTER}|(?<=\d)[.,]\d))"
_WORD = re.compile(r"\w")
# No more than this is looked at on either side of a mention, so that the time keeps in proportion to the text.
LONGEST_SENTENCE = 600

_Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Mention:
    text: str
    said: Said
    start: int
    end: int
    is_number: bool = False

    @property
    def word(self) -> str:
        return self.text[self.start : self.end]

    @cached_property
    def before(self) -> str:
        """The words from the start of its sentence."""
        return english.SENTENCE_END.split(self.text[max(0, self.start - LONGEST_SENTENCE) : self.start])[-1]

    @property
    def after(self) -> str:
        return self.text[self.end : self.end + LONGEST_SENTENCE]

    @cached_property
    def until_reasons(self) -> str:
        """The words after it, up to "because" or the end of its sentence."""
        return english.REASONS_START.split(self.after, maxsplit=1)[0]

    @property
    def opens_passage(self) -> bool:
        """Whether its sentence is the first."""
        return not _WORD.search(self.text, 0, self.start - len(self.before))

    @property
    def is_last_line(self) -> bool:
        """A line that answers a heading or a question above it does not count."""
        above = self.text[: self.start - len(self.before)]
        return (
            above.endswith("\n")
            and not re.match(r"[^\W\d]|[:?]", above.rstrip()[-1:])
            and not _WORD.search(self.text, self.end)
        )


def mentions_in(text: str, vocabulary: Vocabulary) -> Iterator[Mention]:
    """In the order in which they stand."""
    if not vocabulary.limits:
        return _options_in(text, vocabulary)
    numbers = (Mention(text, *number, is_number=True) for number in numbers_in(text, vocabulary.limits))
    return merge(_options_in(text, vocabulary), numbers, key=lambda found: found.start)


def _options_in(text: str, vocabulary: Vocabulary) -> Iterator[Mention]:
    if not vocabulary.options:
        return
    pattern, index_of = _finder(vocabulary.options, vocabulary.phrasing.names, text.isascii())
    for found in pattern.finditer(text):
        # In other languages, a "no" before a word is as likely to be the answer.
        is_english = found[0] == "a" or (found[0] == "no" and "yes" in index_of)
        if not (is_english and english.ARTICLE.match(text, found.start())):
            index = found.lastindex - 1 if found.lastindex else index_of[found[0]]
            said = ABSTAIN if index in vocabulary.declining else Said("option", vocabulary.options[index][0])
            yield Mention(text, said, *found.span())


@lru_cache(maxsize=1024)
def _finder(options: tuple[_Names, ...], patterns: _Names, is_ascii: bool) -> tuple[re.Pattern[str], dict[str, int]]:
    """It finds whole words, and the longest first, since one option can hold another."""
    index_of = {spoken(name): index for index, names in enumerate(options) for name in names}
    words = sorted((name for name, index in index_of.items() if index >= len(patterns)), key=len, reverse=True)
    alternatives = "|".join([*(f"({pattern})" for pattern in patterns), *map(re.escape, words)])
    # The unspaced scripts are slow to compile, which is done for each row with options of its own. ASCII has none.
    starts, ends = (edge.replace(_UNSPACED, r"\u0e00") if is_ascii else edge for edge in (_WORD_STARTS, _WORD_ENDS))
    return re.compile(f"{starts}(?:{alternatives}){ends}"), index_of
