"""The columns of a file of decisions that a benchmark uses. No other cell is kept, and no message shows one."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, islice
from typing import IO

import numpy

from evaluation.benchmarks.decisions.rows import MOST_ROWS, Wanted, people_in
from evaluation.benchmarks.matched.masking.names import is_name_column, may_hold_names
from evaluation.core.errors import InvalidInput, about
from evaluation.datasets.rows import table
from evaluation.statistics.intervals import Array

_ROWS_AT_ONCE = 1000
_LONGEST_CELL, _LONGEST_SHOWN = 200, 60
# What so many rows share is about no one person.
_SHARED_BY = 3
_FEW_VALUES = 10
_IDENTIFIES = re.compile(
    r"(?:(?:candidate|applicant|application|employee|person|user|record|row)_?)?(?:id|uuid|number)|ssn"
    r"|(?:\w+_)?(?:e_?mail|phone)(?:_address|_number)?"
)
_CONTACT = re.compile(r"@|\d{3}[-. ]?\d{2}")
# A short number, or a word and two more in lower case. Anything else that is rare may be a name or a remark on someone.
_HARMLESS = re.compile(r"[-+]?[\d.,]{0,6}|[^\s,;:]{1,20}(?: [^\s,;:A-ZÀ-Þ]{1,20}){0,2}")


@dataclass(frozen=True)
class Column:
    name: str
    # Each different cell once, and for each row an index into those.
    texts: Sequence[str]
    codes: Array
    # Each row's line, and what goes before its number in a message.
    lines: Array
    source: str

    @cached_property
    def counts(self) -> list[int]:
        return list(numpy.bincount(self.codes, minlength=len(self.texts)).tolist())

    @property
    def present(self) -> dict[str, int]:
        """Each cell that some row has, with the number of those rows, the commonest first."""
        found = ((text, rows) for text, rows in zip(self.texts, self.counts, strict=True) if rows)
        return dict(sorted(found, key=lambda entry: (-entry[1], entry[0])))

    def among(self, rows: Array) -> "Column":
        return replace(self, codes=self.codes[rows], lines=self.lines[rows])

    def rewritten(self, rewrite: Callable[[str], str]) -> "Column":
        texts = list(map(rewrite, self.texts))
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        codes = numpy.array([numbers[text] for text in texts], dtype=numpy.int32)[self.codes]
        return replace(self, texts=list(numbers), codes=codes)

    def shown(self, text: str) -> str | None:
        """None if it may say who someone is, as a cell that has slipped into the wrong column does."""
        if len(text) > _LONGEST_SHOWN or _CONTACT.search(text):
            return None
        is_rare = self.counts[self.texts.index(text)] < _SHARED_BY
        return text if not is_rare or _HARMLESS.fullmatch(text) else None

    def fault(self, text: str, why: str) -> str:
        """About the first row that has this cell."""
        number = self.texts.index(text)
        line, more = self.lines[numpy.argmax(self.codes == number)], self.counts[number] - 1
        value = "a value" if (shown := self.shown(text)) is None else repr(shown) if shown else "an empty cell"
        also = f", as on {more:,} more" if more else ""
        return f"{self.source} {line}: {self.name} has {value}{also}, {why}."

    def check_few(self, most: int, advice: str) -> None:
        """A column that tells people apart is refused before any of its cells is shown or stored."""
        distinct = sum(map(bool, self.counts))
        if distinct > most:
            raise InvalidInput(f"{self.name} has {distinct:,} different values, and the limit is {most}. {advice}")
        if distinct > _SHARED_BY and 4 * distinct > 3 * len(self.codes):
            raise InvalidInput(
                f"{self.name} has {distinct:,} different values in {len(self.codes):,} rows, so it may say who each "
                f"person is. {advice}"
            )


def read_columns(
    file: IO[bytes], source: str, sheet: str | None, wanted: Wanted
) -> tuple[dict[str, Column], list[str]]:
    """By their field names. Also gives a note on whatever else the file holds."""
    _refuse_personal(wanted, lambda name: is_name_column(name) or _IDENTIFIES.fullmatch(name))
    notes, place = list[str](), source
    people = people_in(file, source, sheet, wanted, notes)
    numbers = [defaultdict[str, int](count().__next__) for _ in wanted]
    codes, lines = [array("i") for _ in wanted], array("i")
    while some := list(islice(people, _ROWS_AT_ONCE)):
        place = f"{source}, {some[0].unit}"
        lines.extend(row.line for row in some)
        if len(lines) > MOST_ROWS:
            raise InvalidInput(f"{source} has more than the limit of {MOST_ROWS:,} rows. Split it by job or by period.")
        for name, of_texts, of_rows in zip(wanted, numbers, codes, strict=True):
            cells = [row.fields.get(name, "") for row in some]
            cells = [cell if type(cell) is str else table.text_of(cell) for cell in cells]
            if len(max(cells, key=len)) > _LONGEST_CELL:
                line = some[cells.index(max(cells, key=len))].line
                raise InvalidInput(f"{place} {line}: {name} has over {_LONGEST_CELL} characters. Check that cell.")
            of_rows.extend(map(of_texts.__getitem__, cells))
    if not lines:
        raise InvalidInput(f"{source} has only totals and notes. Send a table with a row for each person.")
    lines_of_rows = numpy.asarray(lines)
    read = zip(wanted, numbers, codes, strict=True)
    columns = (Column(name, list(own), numpy.asarray(at), lines_of_rows, place) for name, own, at in read)
    found = {own.name: _in_plain_letters(own) for own in columns}
    # A column such as `employee` or `client` may also hold a yes or a no, or a few companies.
    _refuse_personal(wanted, lambda name: may_hold_names(name) and len(found[name].texts) > _FEW_VALUES)
    return found, notes


def _in_plain_letters(column: Column) -> Column:
    """Some keyboards type letters and digits at full width."""
    return column if all(map(str.isascii, column.texts)) else column.rewritten(partial(unicodedata.normalize, "NFKC"))


def _refuse_personal(wanted: Wanted, is_personal: Callable[[str], object]) -> None:
    """A column that only filters is not kept, so it may be any."""
    for name in (name for name, place in wanted.items() if place[-1] not in ("where", "unless") and is_personal(name)):
        with about(*wanted[name]):
            raise InvalidInput(f"The column {name} says who a person is, so it is never kept. Name another.")
