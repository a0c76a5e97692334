"""The columns of a file of decisions that a benchmark uses. No other cell is kept, and no message shows one."""

import re
import unicodedata
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import chain, count, islice, pairwise
from operator import itemgetter
from typing import IO

import numpy

from evaluation.benchmarks.matched.masking.names import is_name_column, names_by_look
from evaluation.core import tables
from evaluation.core.errors import InvalidInput, about
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets import parquet
from evaluation.datasets.rows import table
from evaluation.statistics.intervals import Array
from providers.message_parts import FieldPath

# Each column's field name, and the place in the benchmark that names it.
Wanted = Mapping[str, FieldPath]

MOST_ROWS = 1_000_000
_MOST_NOTES = 20
_ROWS_AT_ONCE = 1000
_LONGEST_CELL, _LONGEST_SHOWN = 200, 60
_MOST_NAMED = 12
# What so many rows share is about no one person.
_SHARED_BY = 3
_IDENTIFIES = re.compile(
    r"(?:(?:candidate|applicant|application|employee|person|user|record|row)_?)?(?:id|uuid|number)|ssn"
    r"|(?:\w+_)?(?:e_?mail|phone)(?:_address|_number)?"
)
_TOTAL = re.compile(r"(?:.* )?(?:sub-?)?totals?:?|totals? .*|(?:sum|average|mean|count):?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\d.,%' ]+")
_UNIT_OR_MARKS = re.compile(r"\(.*\)|\[.*\]|`+\w*|[-=_:]+")
_CONTACT = re.compile(r"@|\d{3}[-. ]?\d{2}")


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
        return None if is_rare and any(names_by_look("", text)) else text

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


def read_columns(file: IO[bytes], source: str, wanted: Wanted) -> tuple[dict[str, Column], list[str]]:
    """By their field names. Also gives the warnings."""
    if personal := next((name for name in wanted if is_name_column(name) or _IDENTIFIES.fullmatch(name)), None):
        with about(*wanted[personal]):
            raise InvalidInput(f"The column {personal} says who a person is, so it is never read. Name another.")
    rows, warnings = _rows(file, source, wanted), list[str]()
    if (first := next(rows, None)) is None:
        raise InvalidInput(f"{source} has no rows under its header. Check that it is the right file.")
    _check_header(first, wanted)
    people = _people(_without_notes(first, rows, warnings), warnings)
    numbers = [defaultdict[str, int](count().__next__) for _ in wanted]
    codes, lines = [array("i") for _ in wanted], array("i")
    while some := list(islice(people, _ROWS_AT_ONCE)):
        lines.extend(row.line for row in some)
        if len(lines) > MOST_ROWS:
            raise InvalidInput(f"{source} has more than the limit of {MOST_ROWS:,} rows. Split it by job or by period.")
        for name, of_texts, of_rows in zip(wanted, numbers, codes, strict=True):
            cells = [row.fields.get(name, "") for row in some]
            cells = [cell if type(cell) is str else table.text_of(cell) for cell in cells]
            if len(max(cells, key=len)) > _LONGEST_CELL:
                place = max(zip(map(len, cells), some, strict=True), key=itemgetter(0))[1].place
                raise InvalidInput(f"{place}: {name} has over {_LONGEST_CELL} characters. Check that it is the column.")
            of_rows.extend(map(of_texts.__getitem__, cells))
    if not lines:
        raise InvalidInput(f"{source} has only totals and notes. Send a table with a row for each person.")
    place, lines_of_rows = f"{source}, {first.unit}", numpy.asarray(lines)
    read = zip(wanted, numbers, codes, strict=True)
    columns = (Column(name, list(own), numpy.asarray(at), lines_of_rows, place) for name, own, at in read)
    return {own.name: _in_plain_letters(own) for own in columns}, warnings


def _in_plain_letters(column: Column) -> Column:
    """Some keyboards type letters and digits at full width."""
    return column if all(map(str.isascii, column.texts)) else column.rewritten(partial(unicodedata.normalize, "NFKC"))


def _rows(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Row]:
    file.seek(0)
    if file.read(len(parquet.MARK)) != parquet.MARK:
        yield from tables.records(file, source, tables.having(wanted), f"It needs the columns {', '.join(wanted)}.")
        return
    with parquet.opened(file, source, MOST_ROWS) as opened:
        names = {heading: field_name(heading) for heading in opened.schema_arrow.names}
        _check_header(Row(source, 0, dict.fromkeys(names.values())), wanted)
        unused = [heading for heading, name in names.items() if name not in wanted]
        if len(opened.schema_arrow.names) - len(unused) > len(wanted):
            raise InvalidInput(f"In {source}, two columns differ only in case or punctuation. Keep one.")
        for number, record in enumerate(parquet.labels(opened, source, table.MOST_BYTES, unused), start=1):
            yield Row(source, number, {names[heading]: cell for heading, cell in record.items()}, "row")


def _check_header(first: Row, wanted: Wanted) -> None:
    headings = list(first.header or first.fields)
    for name in (name for name in wanted if name not in headings):
        advice = "Check its heading."
        if guess := get_close_matches(name, [own for own in headings if own not in wanted], n=1):
            advice = f"Did you mean {guess[0]!r}?"
        # In a file with no header, one word may match by chance, and the other headings would be someone's cells.
        elif len(set(wanted) & set(headings)) > 1 or not first.line:
            advice = f"It has {', '.join(headings[:_MOST_NAMED])}{' and more' * bool(headings[_MOST_NAMED:])}."
        with about(*wanted[name]):
            raise InvalidInput(f"{first.source} has no column {name!r}. {advice}")


def _people(rows: Iterator[Row], warnings: list[str]) -> Iterator[Row]:
    """Without totals, and rows of units or of marks alone."""
    left_out = []
    for row, following in pairwise(chain(rows, [None])):
        assert row
        # Looking into every row would double the time, and such a row has empty cells or comes last.
        is_suspect = following is None or len(row.fields) < len(row.header) or "" in row.fields.values()
        if is_suspect and _is_no_person([text for text in map(table.text_of, row.fields.values()) if text]):
            left_out.append(row.place)
        else:
            yield row
    if left_out:
        more = f", and {len(left_out) - 1:,} more like it" * bool(left_out[1:])
        warnings.append(f"Left out as a total or a note, and not as a person: {left_out[0]}{more}.")


def _is_no_person(cells: Sequence[str]) -> bool:
    if cells and _TOTAL.fullmatch(cells[0]):
        return all(map(_FIGURE.fullmatch, cells[1:]))
    return bool(cells) and all(_UNIT_OR_MARKS.fullmatch(cell) for cell in cells)


def _without_notes(first: Row, rows: Iterator[Row], warnings: list[str]) -> Iterator[Row]:
    """The last rows are held back, since they may be notes under the table."""
    held = deque(islice(chain([first], rows), _MOST_NOTES))
    for row in rows:
        yield held.popleft()
        held.append(row)
    kept, notes = table.without_footer(list(held))
    warnings += notes
    yield from kept
