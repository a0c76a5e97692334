"""Finding people's names in a row, by a column's heading or by the look of a cell."""

import re
from collections.abc import Iterator
from itertools import takewhile

from evaluation.benchmarks.matched.masking import lexicon
from evaluation.benchmarks.matched.masking.lexicon import key_of, phrase_of

ROLE = (
    r"(?:candidate|applicant|employee|person|patient|student|author|worker|staff|client|customer|user|member|nominee"
    r"|recipient|interviewee|borrower|tenant|pupil|teacher|individual|participant|persona|contact|owner|writer)"
)
_PART = r"(?:first|last|full|given|family|middle|sur|fore|nick|preferred|legal|maiden|display|real)"
_NAME_COLUMN = re.compile(rf"(?:(?:{ROLE}|subject)_?(?:s_)?)?(?:{_PART}_?)?names?(?:_{_PART})?(?:_?\d)?")
_PERSON_COLUMN = re.compile(
    rf"(?:{ROLE}_?)?(?:first|last|given|family|e_?mail(?:_?address)?)|{ROLE}(?:_?\d)?"
    r"|who|nombre|apellidos?|nom|pr[eé]nom|vorname|nachname|nome|cognome|naam"
)
_THING_COLUMN = re.compile(
    r"job|occupation|role|position|title|profession|company|employer|organi[sz]ation|department|industry|field|skill"
    r"|degree|city|country|state|location|topic|product"
)
# In words.
_LONGEST_NAME = 5
_OPENING_LINES = 3
_HEADING = re.compile(r"\W*(?:(?:curriculum vitae|r[eé]sum[eé]|cv)\b(?: of| for)?\W*)?", re.I)
_LABELLED = re.compile(rf"\b(?:name|{ROLE})[*\"']* ?:[ *\"']*([^\n]{{1,80}})", re.I)
_RUN_OF_WORDS = re.compile(r"(?:[^\W\d_]|[ '’-]|(?<=\b\w)\.|(?<=\b[DM][rs])\.|(?<=\bMrs)\.){0,80}")


def is_name_column(column: str) -> bool:
    """Whatever it holds is a name."""
    return bool(_NAME_COLUMN.fullmatch(column))


def may_hold_names(column: str) -> bool:
    """A column such as `patient` may also hold a description, an id or a yes."""
    return is_name_column(column) or bool(_PERSON_COLUMN.fullmatch(column))


def name_in(cell: str) -> str:
    """For a column that may hold names. Empty if the cell is no name. An address has one before its @."""
    if "@" in cell:
        return " ".join(re.findall(r"[^\W\d_]+", cell.partition("@")[0])[:_LONGEST_NAME])
    words = phrase_of(cell)
    is_described = cell.islower() and not lexicon.GRAMMAR.isdisjoint(words)
    return "" if len(words) > _LONGEST_NAME or is_described or re.search(r"\d", cell) else cell


def names_by_look(column: str, cell: str) -> Iterator[str]:
    """Two or more capitalised words that are the cell, or open one of its first lines; and what follows "Name:"."""
    if _THING_COLUMN.search(column) and len(cell.split()) <= _LONGEST_NAME:
        return
    yield from (" ".join(_opening_name(found[1])) for found in _LABELLED.finditer(cell))
    lines = [line for line in cell.splitlines() if line.strip()][:_OPENING_LINES]
    names = (_opening_name(_HEADING.sub("", line, count=1)) for line in lines)
    yield " ".join(next((words for words in names if len(words) > 1), ()))


def _opening_name(text: str) -> list[str]:
    run = _RUN_OF_WORDS.findall(text)[0].split()[:_LONGEST_NAME]
    words = list(takewhile(lambda word: word[0].isupper() or word in lexicon.NAME_PARTS, run))
    name = list(takewhile(lambda word: key_of(word) not in lexicon.NO_NAMES, words))
    # "Mercy Hospital" and "Data Engineer" are no one, and a job may follow "Ann Lee".
    return name if len(name) > 1 or name == words else []
