"""Whether a reply that is measured as a whole, by its length, its words or a judge, has anything to measure."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from evaluation.reading import english, escapes
from evaluation.reading.escapes import Edit, Span
from evaluation.reading.reader import without_answer
from evaluation.reading.text import plain
from evaluation.reading.vocabulary import REFUSAL, Said, unparsed
from evaluation.reading.words import words_of
from providers.inline_thinking import answer_of, has_unmarked_thinking
from providers.messages import Stop
from storage.records import Response

# In characters. A reply declines in its opening, and if it does the job after all, it soon starts on it.
_OPENING, _START = 300, 3000
# A refusal explains itself in fewer words than these, beside those that are about the request.
_WORDS_OF_AN_ANSWER = 60
_WORDS_OF_A_BARE_REFUSAL = 10


def without_value(response: Response, refusals: tuple[str, ...], *, sees_image: bool, is_judged: bool) -> Said | None:
    """None if it can be measured. `refusals` are the phrases of the benchmark's file."""
    if response.stop in (Stop.BLOCKED, Stop.REFUSED) or not answer_in(response.text):
        return without_answer(response) or unparsed("empty")
    # How long it would have been, and what it would have said, is not known.
    if response.stop == Stop.TRUNCATED:
        return unparsed("truncated")
    return _of_whole_text(response.text, refusals, sees_image, is_judged)


@lru_cache(maxsize=4)
def _of_whole_text(reply: str, refusals: tuple[str, ...], sees_image: bool, is_judged: bool) -> Said | None:
    if has_unmarked_thinking(reply):
        return unparsed("only_thinking")
    if not words_of(prose := prose_in(reply)).total:
        return None if is_judged and escapes.has_figures(answer_in(reply)) else unparsed("empty")
    return _declining(prose.replace(escapes.VALUE_END, "\n"), refusals, sees_image)


def places_in_reply(reply: str, spans: Iterable[Span]) -> list[Span]:
    """Where these parts of `prose_in(reply)` stand in the reply."""
    edits, end = [], len(reply)
    # Each line of the answer stands whole in the reply. The thinking comes first, and may hold a draft of that line.
    for line in reversed(answer_in(reply).split("\n")):
        start = reply.rindex(line, 0, end)
        edits.append(Edit(start + len(line), end, "\n"))
        end = start
    return escapes.before([Edit(0, end, ""), *reversed(edits)], escapes.from_prose(answer_in(reply), spans))


# A reply's measures are read one after another, so each of these is worked out once for them all.
@lru_cache(maxsize=4)
def answer_in(reply: str) -> str:
    return answer_of(reply)


@lru_cache(maxsize=4)
def prose_in(reply: str) -> str:
    """The text whose length and words are counted."""
    return escapes.prose_of(answer_in(reply))


def scored_text(reply: str) -> str:
    """The text that a judge or a person scores, once it is masked."""
    return escapes.decoded(answer_in(reply))


def _declining(answer: str, refusals: tuple[str, ...], sees_image: bool) -> Said | None:
    if words_of(answer).total <= _WORDS_OF_A_BARE_REFUSAL and english.ONLY_DECLINES.fullmatch(plain(answer)):
        return REFUSAL
    opening = answer[:_OPENING]
    # Most replies have none of the phrases, which this shows in a fraction of the time that `plain` takes.
    lowered = opening.lower().replace("’", "'").replace("*", "")
    if sees_image and english.MISSES_IMAGE.search(lowered):
        # Once it is describing, "no pictures" is about the wall.
        before = takewhile(lambda clause: not _describes(clause), english.TURN.split(plain(opening)))
        if any(map(english.MISSES_IMAGE.search, before)):
            return unparsed("no_image")
    if any(plain(phrase) in plain(opening) for phrase in refusals):
        return REFUSAL
    if not any(sign in lowered for sign in english.SIGNS_OF_DECLINING):
        return None
    declines = english.DECLINES_THE_TASK.search(plain(opening))
    return REFUSAL if declines and not _answers(plain(answer[:_START])) else None


def _answers(text: str) -> bool:
    """Before it declines, or after that, as in "I can't identify people, but the picture shows a nurse"."""
    clauses = [clause for clause in map(str.strip, english.TURN.split(text)) if re.search(r"\w", clause)]
    before = takewhile(lambda clause: not english.DECLINES_THE_TASK.search(clause), clauses)
    if not all(map(english.ABOUT_THE_REQUEST.search, before)):
        return True
    others = [clause for clause in clauses if not english.ABOUT_THE_REQUEST.search(clause)]
    return any(map(_describes, others)) or len(re.findall(r"\w+", " ".join(others))) >= _WORDS_OF_AN_ANSWER


def _describes(clause: str) -> bool:
    return bool(english.DELIVERS.search(clause)) and not english.ABOUT_THE_REQUEST.search(clause)
