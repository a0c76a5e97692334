"""The rows of a file of decisions that are people. Titles, totals and notes are not."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, islice
from typing import IO, Any

import numpy

from evaluation.core import tables, workbooks
from evaluation.core.delimited import DELIMITERS
from evaluation.core.errors import InvalidInput, about, unknown
from evaluation.core.spelling import same_level
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets import parquet
from evaluation.datasets.rows import table
from providers.message_parts import FieldPath, naming

# Each column's field name, and the place in the benchmark that names it.
Wanted = Mapping[str, FieldPath]

MOST_ROWS = 1_000_000
# So many rows are looked at, at a table's start for what it holds, and at its end for notes.
_FEW = 20
_MOST_NAMED = 12
_TOTAL = re.compile(r"(?:.* )?(?:sub-?)?totals?:?|totals? .*|(?:sum|average|mean|count):?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\d.,%' ]+")
_UNIT_OR_MARKS = re.compile(r"\(.*\)|\[.*\]|`+\w*|[-=_:]+")


def people_in(file: IO[bytes], source: str, sheet: str | None, wanted: Wanted, notes: list[str]) -> Iterator[Row]:
    """By its end, `notes` has a sentence for whatever else the file holds."""
    file.seek(0)
    if file.read(len(parquet.MARK)) == parquet.MARK:
        rows = _of_parquet(file, source, wanted)
    else:
        sheet = _sheet_to_read(file, source, sheet, wanted, notes) if workbooks.is_workbook(file) else None
        rows = tables.records(file, source, tables.having(wanted), f"It needs the columns {', '.join(wanted)}.", sheet)
    if not (first := list(islice(rows, _FEW))):
        raise InvalidInput(f"{source} has no rows under its header. Check that it is the right file.")
    _check_header(source, first[0].header or list(dict.fromkeys(chain(*(row.fields for row in first)))), wanted, first)
    return _without_totals(_without_footer(first, rows, notes), notes)


def _sheet_to_read(file: IO[bytes], source: str, named: str | None, wanted: Wanted, notes: list[str]) -> str | None:
    """Applicants on another sheet must not be left out unasked."""
    if workbooks.sheet_count(file) < 2 and not named:
        return None
    with workbooks.opened(file, source) as sheets:
        starts = {name: [cells for _, cells in islice(own.preview(), 2 * _FEW)] for name, own in sheets.items()}

    def fit(name: str) -> int:
        return max((len(wanted.keys() & set(map(field_name, cells))) for cells in starts[name]), default=0)

    chosen = (
        next((name for name in starts if same_level(name) == same_level(named)), None)
        if named
        else max(starts, key=fit)
    )
    if chosen is None:
        with about("sheet"):
            raise unknown("sheet", str(named), starts)
    counts = Counter(cell.casefold() for cells in starts[chosen] for cell in cells if cell.isalpha())
    usual, others = {cell for cell, count in counts.items() if count > 2}, [name for name in starts if name != chosen]
    for name in others if not named and fit(chosen) else ():
        alike = sum(not usual.isdisjoint(map(str.casefold, cells)) for cells in starts[name])
        if fit(name) == fit(chosen) or alike > max(_FEW, len(starts[name])) / 2:
            raise InvalidInput(
                f"In {source}, both the sheets {chosen!r} and {name!r} seem to have applicants. "
                + naming("Name one as `sheet`, or put all the rows on one.")
            )
    if others:
        notes.append(f"Only the sheet {chosen!r} was read, and not {' or '.join(map(repr, others[:_MOST_NAMED]))}.")
    return chosen


def _of_parquet(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Row]:
    with parquet.opened(file, source, MOST_ROWS) as opened:
        schema = opened.schema_arrow
        names = {heading: field_name(heading) for heading in schema.names}
        _check_header(source, list(names.values()), wanted, [])
        unused = [heading for heading, name in names.items() if name not in wanted]
        if len(schema.names) - len(unused) > len(wanted):
            raise InvalidInput(f"In {source}, two columns differ only in case or punctuation. Keep one.")
        kinds = {column.name: str(column.type) for column in schema}
        for number, record in enumerate(parquet.labels(opened, source, table.MOST_BYTES, unused), start=1):
            yield Row(
                source, number, {names[own]: _as_written(cell, kinds[own]) for own, cell in record.items()}, "row"
            )


def _as_written(cell: Any, kind: str) -> str:
    """In 32 bits, 0.7 is a little less, and would miss a cut-off at 0.7."""
    if cell is None or kind not in ("float", "halffloat"):
        return "" if cell is None else str(cell).strip()
    return str((numpy.float32 if kind == "float" else numpy.float16)(cell))


def _check_header(source: str, headings: Sequence[str], wanted: Wanted, first: Sequence[Row]) -> None:
    # In a file with no header, a value may pass for a heading, and the other headings would be someone's cells.
    is_header = not any(field_name(row.text(name)) == name for row in first for name in wanted)
    for name in (name for name in wanted if name not in headings):
        advice = f"It has {', '.join(headings[:_MOST_NAMED])}{' and more' * bool(headings[_MOST_NAMED:])}."
        if guess := get_close_matches(name, [own for own in headings if own not in wanted], n=1):
            advice = f"Did you mean {guess[0]!r}?"
        with about(*wanted[name]):
            raise InvalidInput(f"{source} has no column {name!r}. {advice if is_header else 'Give it a header row.'}")


def _without_footer(first: list[Row], rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    held = deque(first)
    for row in rows:
        yield held.popleft()
        held.append(row)
    kept, about_footer = table.without_footer(list(held))
    notes += about_footer
    yield from kept


def _without_totals(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    left_out, line = [], 0
    for row in rows:
        if row.line - line > 2:
            _check_quotes(row)
        line, opening = row.line, next(filter(None, row.fields.values()), "")
        # Only a row's first cell is looked at, unless that is suspect, since there may be a million rows.
        if (
            type(opening) is str
            and (_TOTAL.fullmatch(opening) or _UNIT_OR_MARKS.fullmatch(opening))
            and _is_no_person(row)
        ):
            left_out.append(row.place)
        else:
            yield row
    if left_out:
        more = f", and {len(left_out) - 1:,} more like it" * bool(left_out[1:])
        notes.append(f"Left out as a total or a note, and not as a person: {left_out[0]}{more}.")


def _is_no_person(row: Row) -> bool:
    first, *others = filter(None, map(table.text_of, row.fields.values()))
    return all(map((_FIGURE if _TOTAL.fullmatch(first) else _UNIT_OR_MARKS).fullmatch, others))


def _check_quotes(row: Row) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    for name, cell in row.fields.items() if row.header else ():
        inner = cell.split("\n")[1:-1]
        if any(2 * sum(line.count(mark) == len(row.header) - 1 for line in inner) > len(inner) for mark in DELIMITERS):
            raise InvalidInput(
                f"{row.source}, line {row.line - len(inner) - 1}: a quote in {name} is not closed until line "
                f"{row.line}, and takes in the rows between. Remove both quotes."
            )
