"""Where a reply's reason is, and which of its words may be part of a term."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

from evaluation.benchmarks.base import Benchmark
from evaluation.core.grouping import grouped
from evaluation.reading.english import REASON_LABEL
from providers.inline_thinking import OUTSIDE_THE_ANSWER
from storage.reasons import Cuts, Source
from storage.records import Filter

_JSON_ROUND_A_REASON = r'\A\s*"|"\s*\}\s*$'
_ESCAPED_LINE_BREAK = r"(?:\\r)?\\n"
# Taken out of a reply in turn, these leave its reason. One with no label for that is a reason as a whole.
_NOT_THE_REASON = Cuts(
    (*OUTSIDE_THE_ANSWER, _ESCAPED_LINE_BREAK), [rf"\A.*?\b{REASON_LABEL}[\"'*_]* ?:[*_]*", _JSON_ROUND_A_REASON]
)

_LONGEST_WORD = 40
# A language's function words are a third or more of a text in it. Some are other words in English, as "hat" is.
_SHARE_OF_A_LANGUAGE = 0.1
_FEWEST_WORDS_OF_A_LANGUAGE = 3

_LISTS = tomllib.loads(Path(__file__).with_name("function_words.toml").read_text(encoding="utf-8"))
_QUALIFIERS = {language: frozenset(own["qualifiers"].split()) for language, own in _LISTS.items()}
_FUNCTION_WORDS = {language: _QUALIFIERS[language].union(own["words"].split()) for language, own in _LISTS.items()}


def open_questions(benchmark: Benchmark) -> dict[str, str]:
    """Gives the question of each setting whose replies are prose, and are read whole.

    An open question that is measured only by fields asks for JSON, which states its reasons as other answers do.
    """
    if (definition := benchmark.definition) is None or definition.design != "matched":
        return {}
    questions = {name: definition.question_of(name) for name in benchmark.settings}
    by_field = grouped((questions[name], bool(measure.field)) for name, measure in definition.measures.items())
    prose = {name for name, own in definition.questions.items() if own.is_open and not all(by_field.get(name, [False]))}
    return {name: asked for name, asked in questions.items() if asked in prose}


def reasons_in(benchmark: Benchmark, run: int, where: Filter) -> Source:
    return Source(run, where, _NOT_THE_REASON, open_questions(benchmark).keys())


def term_words(uses: Mapping[str, int], given: Collection[str]) -> tuple[set[str], list[str]]:
    """Gives the words that terms may be made of, and the qualifiers that may begin a phrase.

    `uses` counts the reasons' words, and `given` has those of the prompts, the options and the groups' names.
    """
    languages = ["english", *(language for language in _LISTS if _is_used(language, uses))]
    left_out = {*given, *(f"{word}s" for word in given)}.union(*(_FUNCTION_WORDS[language] for language in languages))
    words = set(filter(_is_word, uses.keys() - left_out))
    return words, [word for language in languages for word in _QUALIFIERS[language]]


def _is_used(language: str, uses: Mapping[str, int]) -> bool:
    own = [uses[word] for word in _FUNCTION_WORDS[language] - _FUNCTION_WORDS["english"] if word in uses]
    return len(own) >= _FEWEST_WORDS_OF_A_LANGUAGE and sum(own) >= _SHARE_OF_A_LANGUAGE * sum(uses.values())


def _is_word(word: str) -> bool:
    """A number is most often the answer again."""
    return 1 < len(word) <= _LONGEST_WORD and any(map(str.isalpha, word))
