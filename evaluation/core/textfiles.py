"""Reading text files as editors and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, zip_longest
from typing import IO, Any

import charset_normalizer

from evaluation.core.caching import cached_if_short
from evaluation.core.errors import InvalidInput
from evaluation.core.json_records import json_objects

# Each with its number and its cells.
Lines = Iterator[tuple[int, list[str]]]

_CODE_PAGE = "cp1252"
_ARCHIVE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
# When two fit equally, the earlier wins: a comma is the likeliest to be part of a heading.
_DELIMITERS = ("\t", ";", ",", "|")
_MOST_TITLE_ROWS = 20
_LONGEST_HEADING = 64
_BLOCK = 1 << 20
_LONGEST_LINE = 1_000_000
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PHRASE_NOT_ASCII = re.compile(rf'[^\n\t",;|]*{_NOT_ASCII.pattern}[^\n\t",;|]*')


@dataclass(frozen=True, slots=True)
class Row:
    """A record and where it stands. Field names are in lower case, with underscores."""

    source: str
    line: int
    fields: dict[str, Any]
    unit: str = "line"

    @property
    def place(self) -> str:
        return f"{self.source}, {self.unit} {self.line}"

    def text(self, name: str) -> str:
        """A field as trimmed text, empty if it is absent."""
        value = self.fields.get(name)
        return "" if value is None else " ".join(str(value).split())


@dataclass(frozen=True)
class Sheet:
    """A delimited file from its header on: the field names, and each line's number and cells."""

    source: str
    delimiter: str
    header: list[str]
    lines: list[tuple[int, list[str]]]

    def row(self, line: int, cells: list[str]) -> Row:
        if any(cells[len(self.header) :]):
            raise InvalidInput(
                f"{self.source}, line {line}: {len(cells)} cells under a header of {len(self.header)}. "
                f"Put quotes round a value that holds {self.delimiter!r}."
            )
        return Row(self.source, line, {name: cell for name, cell in zip(self.header, cells, strict=False) if name})


def decode(data: bytes, source: str) -> str:
    """Text with plain line ends, from Unicode or Windows-1252."""
    with _opened(io.BytesIO(data), source) as text:
        return text.read().rstrip("\x1a")


def telling_part(file: IO[bytes]) -> bytes:
    """What shows a file's encoding, for `encoding_warnings`: its first block that is not UTF-8, if it has one."""
    file.seek(0)
    try:
        for _ in codecs.iterdecode(iter(partial(file.read, _BLOCK), b""), "utf_8"):
            pass
    except UnicodeDecodeError as error:
        return error.object
    return b""


def encoding_warnings(data: bytes, source: str, names: Iterable[str] = ()) -> list[str]:
    """Nothing in a file tells one code page from another, so the user is shown a name, or other words, as read."""
    match = _match(data)
    if match is None or match.encoding != _CODE_PAGE:
        return []
    text = "\n".join([*names, str(match)])
    at = next(_NOT_ASCII.finditer(text)).start()
    phrase = _PHRASE_NOT_ASCII.findall(text[max(0, at - 60) : at + 60])[0].strip()
    return [
        f"{source} is not Unicode, and was read as Windows-1252, which gives {phrase!r}. "
        "If that is garbled, save the file as UTF-8."
    ]


def records(file: IO[bytes], source: str, is_header: Callable[[list[str]], bool], header_hint: str) -> Iterator[Row]:
    """The rows of JSON Lines, a JSON array or a delimited table, whichever the file holds, one at a time."""
    with _opened(file, source) as text:
        if _is_json(text, source):
            yield from _json_rows(text, source)
        else:
            sheet, lines = _sheet(text, source, is_header, header_hint, any)
            yield from (sheet.row(line, cells) for line, cells in lines)


def any_records(file: IO[bytes], source: str, columns: Collection[str]) -> Iterator[Row]:
    """The rows of a file whose headings could be anything. `columns` are some that it should have."""
    with _opened(file, source) as text:
        if _is_json(text, source):
            yield from _json_rows(text, source)
            return
        candidates = []
        for delimiter in _DELIMITERS:
            top = list(islice(_cells(text, delimiter, source), _MOST_TITLE_ROWS))
            for at, (line, cells) in enumerate(top):
                known = len(set(columns) & set(map(field_name, cells)))
                heads = _heads(cells, [below for _, below in top[at + 1 :]])
                candidates.append(((known, heads, -line, len(cells)), line, delimiter))
        if candidates:
            _, start, delimiter = max(candidates, key=lambda candidate: candidate[0])
            # Strictly, since in free text a quote that is never closed would swallow the rows after it.
            sheet, lines = _sheet_from(text, source, start, delimiter, strict=True)
            yield from (sheet.row(line, cells) for line, cells in lines)


def read_sheet(
    text: str,
    source: str,
    is_header: Callable[[list[str]], bool],
    header_hint: str,
    is_data: Callable[[list[str]], bool],
) -> Sheet:
    sheet, lines = _sheet(io.StringIO(text), source, is_header, header_hint, is_data)
    return replace(sheet, lines=list(lines))


@cached_if_short
def field_name(heading: str) -> str:
    return re.sub(r"[^\w%]+", "_", heading.casefold()).strip("_")


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


@contextmanager
def _opened(file: IO[bytes], source: str) -> Iterator[IO[str]]:
    """As text with plain line ends. The file stays open."""
    not_text = InvalidInput(f"{source} is not text in an encoding that can be recognised. Save it as UTF-8.")
    file.seek(0)
    if file.read(4).startswith(_ARCHIVE_MARKS):
        raise InvalidInput(f"{source} is a workbook or an archive, not text. Save or unpack it as a text file.")
    if (match := _match(telling_part(file))) is None:
        raise not_text
    file.seek(0)
    text = io.TextIOWrapper(file, "utf_8_sig" if match.encoding == "utf_8" else match.encoding)
    try:
        if any("\x00" in block for block in iter(partial(text.read, _BLOCK), "")):
            raise not_text
        text.seek(0)
        yield text
    except UnicodeError:
        raise not_text from None
    finally:
        if not file.closed:
            text.detach()


def _sheet(
    text: IO[str],
    source: str,
    is_header: Callable[[list[str]], bool],
    header_hint: str,
    is_data: Callable[[list[str]], bool],
) -> tuple[Sheet, Lines]:
    """Find the delimiter and the header, below any title: of the rows that could be it, the widest with data below."""
    candidates = []
    for delimiter in _DELIMITERS:
        top = list(islice(_cells(text, delimiter, source), _MOST_TITLE_ROWS))
        for (line, cells), below in zip_longest(top, [cells for _, cells in top[1:]]):
            if is_header([field_name(cell) for cell in cells]):
                candidates.append(((is_data(below or []), sum(map(bool, cells)), -line), line, delimiter))
    if not candidates:
        raise InvalidInput(f"{source} has no header row that can be recognised. {header_hint}")
    _, start, delimiter = max(candidates, key=lambda candidate: candidate[0])
    return _sheet_from(text, source, start, delimiter)


def _sheet_from(text: IO[str], source: str, start: int, delimiter: str, *, strict: bool = False) -> tuple[Sheet, Lines]:
    """The sheet has none of its lines, which are yet to be read."""
    lines = (line for line in _cells(text, delimiter, source, strict=strict) if line[0] >= start)
    header = _header(*next(lines), source)
    return Sheet(source, delimiter, header, []), _under(header, lines)


def _match(data: bytes) -> charset_normalizer.CharsetMatch | None:
    # With no sample to judge, the first encoding that fits every byte wins. Judging misreads short files.
    return charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=["utf_8", "utf_16", "utf_32", _CODE_PAGE], preemptive_behaviour=False
    ).best()


def _header(line: int, headings: list[str], source: str) -> list[str]:
    header = [field_name(cell) for cell in headings]
    if repeated := next((name for name in header if name and header.count(name) > 1), None):
        raise InvalidInput(f"{source}, line {line}: two columns are named {repeated!r}. Keep one.")
    return header


def _under(header: list[str], lines: Iterable[tuple[int, list[str]]]) -> Lines:
    """Files that were joined repeat their header."""
    for line, cells in lines:
        if len(cells) != len(header) or any(field_name(cell) != name for cell, name in zip(cells, header, strict=True)):
            yield line, cells


def _heads(cells: list[str], below: Sequence[list[str]]) -> bool:
    """Whether these name every column of most of the rows below. The first may be an index, which has no name."""
    named = {at for at, cell in enumerate(cells) if 0 < len(cell) <= _LONGEST_HEADING}
    filled = [{at for at, cell in enumerate(row) if cell} - {0} for row in below]
    return len(named) > 1 and 2 * sum(bool(own) and own <= named for own in filled) >= max(1, len(below))


def _is_json(text: IO[str], source: str) -> bool:
    return source.lower().endswith((".jsonl", ".json")) or text.read(_BLOCK).lstrip().startswith(("{", "["))


def _json_rows(text: IO[str], source: str) -> Iterator[Row]:
    text.seek(0)
    for line, value in json_objects(text, source):
        yield Row(source, line, {field_name(name): field for name, field in value.items()})


def _lines(text: IO[str], source: str) -> Iterator[str]:
    text.seek(0)
    for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), start=1):
        if len(line) == _LONGEST_LINE:
            raise InvalidInput(
                f"{source}, line {number}: it is longer than the limit of {_LONGEST_LINE:,} characters. "
                "Save the table as JSON Lines."
            )
        yield line.rstrip("\x1a")


def _cells(text: IO[str], delimiter: str, source: str, *, strict: bool = False) -> Lines:
    reader = csv.reader(_lines(text, source), delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict)
    ended = 0
    try:
        for cells in reader:
            trimmed = [cell.strip().lstrip("\ufeff") for cell in cells]
            if any(trimmed):
                yield reader.line_num, trimmed
            ended = reader.line_num
    except csv.Error as error:
        raise InvalidInput(f"{source}, line {ended + 1}: {error}. Look for a quote that is not closed.") from None
