"""The rows of a table, whether it is JSON, delimited text or a workbook, and wherever its header stands."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any, NamedTuple

from evaluation.core import delimited, textfiles, workbooks
from evaluation.core.delimited import Lines
from evaluation.core.errors import InvalidInput
from evaluation.core.json_records import json_objects
from evaluation.core.textfiles import Row, field_name

# How well a row would serve as the header, from its field names and the cells under it. Zero is not at all.
Fit = Callable[[list[str], list[str]], int]

_MOST_TITLE_ROWS = 20
_LONGEST_HEADING = 64
_JSON_START = re.compile(r'[\s\[]*\{\s*["}]')
_JSON_START_CHARACTERS = 100_000


@dataclass(frozen=True)
class Sheet:
    """A table from its header on: the field names, and each line's number and cells."""

    source: str
    # None in a workbook.
    delimiter: str | None
    header: list[str]
    lines: list[tuple[int, list[str]]]

    @property
    def unit(self) -> str:
        return "line" if self.delimiter else "row"

    def row(self, line: int, cells: list[str]) -> Row:
        if any(cells[len(self.header) :]):
            raise InvalidInput(
                f"{self.source}, line {line}: {len(cells)} cells under a header of {len(self.header)}. "
                f"Put quotes round a value that holds {self.delimiter!r}."
            )
        fields = {name: cell for name, cell in zip(self.header, cells, strict=False) if name}
        return Row(self.source, line, fields, self.unit, self.header)


class _Header(NamedTuple):
    """A row that may be the header. The likeliest is the greatest."""

    fit: int = 0
    names_the_columns: bool = False
    minus_line: int = -(2**63)
    width: int = 0


class _NoHeader(InvalidInput):
    pass


def having(columns: Collection[str]) -> Fit:
    """The more of these a row has, the likelier it is the header."""
    return lambda names, below: len(set(columns) & set(names))


def records(file: IO[bytes], source: str, fit: Fit, hint: str | None = None, name: str | None = None) -> Iterator[Row]:
    """One at a time. With a `hint`, which says what the header needs, a table in which no row fits is refused.

    `name` is that of a workbook's sheet. By default it is the one whose header fits best.
    """
    if not workbooks.is_workbook(file):
        with textfiles.opened(file, source) as text:
            if source.lower().endswith((".jsonl", ".json")) or _JSON_START.match(text.read(_JSON_START_CHARACTERS)):
                text.seek(0)
                yield from (_json_row(source, line, value) for line, value in json_objects(text, source))
                return
    with _opened(file, source, fit, hint, name) as (sheet, lines):
        yield from (sheet.row(line, cells) for line, cells in lines)


def read_sheet(file: IO[bytes], source: str, fit: Fit, hint: str, most_rows: int) -> Sheet:
    """It stops one row past `most_rows`."""
    with _opened(file, source, fit, hint) as (sheet, lines):
        return replace(sheet, lines=list(islice(lines, most_rows + 1)))


def lacks_header(file: IO[bytes], source: str, fit: Fit) -> bool:
    """Whether no row fits, which can be told even of a table that has other faults."""
    try:
        with _opened(file, source, fit, "Add one."):
            return False
    except InvalidInput as fault:
        return isinstance(fault, _NoHeader)


@contextmanager
def _opened(
    file: IO[bytes], source: str, fit: Fit, hint: str | None, name: str | None = None
) -> Iterator[tuple[Sheet, Lines]]:
    """The sheet has none of its lines, which are yet to be read."""
    if workbooks.is_workbook(file):
        with workbooks.opened(file, source) as sheets:
            headers = {own: _likeliest_header(sheets[own].preview(), fit) for own in ([name] if name else sheets)}
            _check_found(headers.values(), source, hint)
            name = _only_table(headers, sheets, source)
            yield _from_header(sheets[name].lines(), headers[name], source, None)
    else:
        with textfiles.opened(file, source) as text:
            headers = {
                mark: _likeliest_header(delimited.preview(text, mark, source), fit) for mark in delimited.DELIMITERS
            }
            _check_found(headers.values(), source, hint)
            mark = max(headers, key=headers.__getitem__)
            yield _from_header(delimited.lines(text, mark, source), headers[mark], source, mark)


def _likeliest_header(lines: Lines, fit: Fit) -> _Header:
    top, found = list(islice(lines, _MOST_TITLE_ROWS)), [_Header()]
    # The first column may be an index, which has no name.
    filled = [{at for at, cell in enumerate(cells) if at and cell} for _, cells in top]
    for after, (line, cells) in enumerate(top, start=1):
        below = top[after][1] if top[after:] else []
        names = [field_name(cell[:1000]) for cell in cells]  # a cell may hold a whole document, and a heading cannot
        found.append(_Header(fit(names, below), _heads(cells, filled[after:]), -line, len(cells)))
    return max(found)


def _heads(cells: list[str], filled: Sequence[set[int]]) -> bool:
    """Whether these name every column that is `filled` in most of the rows below."""
    named = {at for at, cell in enumerate(cells) if 0 < len(cell) <= _LONGEST_HEADING}
    return len(named) > 1 and 2 * sum(bool(own) and own <= named for own in filled) >= max(1, len(filled))


def _check_found(headers: Iterable[_Header], source: str, hint: str | None) -> None:
    if hint and not max(headers).fit:
        raise _NoHeader(f"{source} has no header row that can be recognised. {hint}")


def _only_table(headers: Mapping[str, _Header], sheets: Mapping[str, workbooks.Worksheet], source: str) -> str:
    """The sheet whose header fits best. If none fits, as before a benchmark names its columns, the largest table."""
    if not (best := max(headers.values()).fit):
        return max(headers, key=lambda name: (headers[name].names_the_columns, sheets[name].size))
    found = [name for name, own in headers.items() if own.fit == best]
    if found[1:]:
        raise workbooks.several_sheets(source, found)
    return found[0]


def _from_header(lines: Lines, header: _Header, source: str, delimiter: str | None) -> tuple[Sheet, Lines]:
    lines = (line for line in lines if line[0] >= -header.minus_line)
    line, headings = next(lines, (0, []))
    sheet = Sheet(source, delimiter, [field_name(cell) for cell in headings], [])
    if repeated := [name for name, count in Counter(sheet.header).items() if name and count > 1]:
        raise InvalidInput(f"{source}, {sheet.unit} {line}: two columns are named {repeated[0]!r}. Keep one.")
    # Files that were joined repeat their header. In a table of one column, a row may well equal it.
    if sum(map(bool, sheet.header)) > 1:
        lines = (line for line in lines if not _repeats(sheet.header, line[1]))
    return sheet, lines


def _repeats(header: list[str], cells: list[str]) -> bool:
    return len(cells) == len(header) and all(field_name(cell) == name for cell, name in zip(cells, header, strict=True))


def _json_row(source: str, line: int, record: dict[str, Any]) -> Row:
    fields = {field_name(key): value for key, value in record.items()}
    for key, value in record.items() if len(fields) < len(record) else ():
        if (name := field_name(key)) and fields[name] is not value and fields[name] != value:
            raise InvalidInput(f"{source}, line {line}: two fields are named {name!r}, one as {key!r}. Keep one.")
    return Row(source, line, fields)
