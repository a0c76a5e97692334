"""Reading text files as editors and spreadsheets save them."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evaluation.errors import InvalidInput

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DELIMITERS = (",", ";", "\t", "|")
_MOST_TITLE_ROWS = 20
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff\x1a]*")


@dataclass(frozen=True)
class Row:
    """A record and where it stands. Field names are in lower case, with underscores."""

    source: str
    line: int
    fields: dict[str, Any]

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}"

    def text(self, name: str) -> str:
        """A field as trimmed text, empty if it is absent."""
        value = self.fields.get(name)
        return "" if value is None else " ".join(str(value).split())


def decode(data: bytes, source: str) -> str:
    """Text with plain line ends, from UTF-8, UTF-16 or the Windows code page."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InvalidInput(f"{source} is a workbook or an archive, not text. Save or unpack it as a text file.")
    marked = next((encoding for mark, encoding in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    for encoding in [marked] if marked else ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\x00" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    raise InvalidInput(f"{source} is not text in an encoding that can be recognised. Save it as UTF-8.")


def records(data: bytes, source: str, is_header: Callable[[list[str]], bool], header_hint: str) -> list[Row]:
    """The rows of JSON Lines, a JSON array or a delimited table, whichever the file holds."""
    text = decode(data, source)
    if source.lower().endswith((".jsonl", ".json")) or text.lstrip().startswith(("{", "[")):
        return list(_json_rows(text, source))
    return table_rows(text, source, is_header, header_hint)


def table_rows(text: str, source: str, is_header: Callable[[list[str]], bool], header_hint: str) -> list[Row]:
    """Find the delimiter and the header, below any title. A row with more cells than the header is refused."""
    start, delimiter = _find_header(text, source, is_header, header_hint)
    lines = [(line, cells) for line, cells in _cells(text, delimiter, source) if line >= start]
    header = [field_name(cell) for cell in lines[0][1]]
    if repeated := next((name for name in header if name and header.count(name) > 1), None):
        raise InvalidInput(f"{source}, line {start}: two columns are named {repeated!r}. Keep one.")
    rows = []
    for line, cells in lines[1:]:
        if any(cells[len(header) :]):
            raise InvalidInput(
                f"{source}, line {line}: {len(cells)} cells under a header of {len(header)}. "
                f"Put quotes round a value that holds {delimiter!r}."
            )
        if [field_name(cell) for cell in cells] != header:  # files that were joined repeat their header
            rows.append(Row(source, line, {name: cell for name, cell in zip(header, cells, strict=False) if name}))
    return rows


@lru_cache(maxsize=1024)
def field_name(heading: str) -> str:
    return re.sub(r"[^\w%]+", "_", heading.casefold()).strip("_")


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _json_rows(text: str, source: str) -> Iterator[Row]:
    decoder = json.JSONDecoder()
    position, line, counted = 0, 1, 0
    while (between := _BETWEEN_OBJECTS.match(text, position)) and (position := between.end()) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", "a value is too large")
            raise InvalidInput(f"{source}, line {line}: not valid JSON ({why}). Mend or remove that line.") from None
        if not isinstance(value, dict):
            raise InvalidInput(f"{source}, line {line}: expected one JSON object on each line.")
        yield Row(source, line, {field_name(name): field for name, field in value.items()})


def _find_header(text: str, source: str, is_header: Callable[[list[str]], bool], hint: str) -> tuple[int, str]:
    candidates = []
    for delimiter in _DELIMITERS:
        for _, (line, cells) in zip(range(_MOST_TITLE_ROWS), _cells(text, delimiter, source), strict=False):
            if is_header([field_name(cell) for cell in cells]):
                candidates.append((-sum(map(bool, cells)), line, delimiter))
    if not candidates:
        raise InvalidInput(f"{source} has no header row that can be recognised. {hint}")
    return min(candidates)[1:]


def _cells(text: str, delimiter: str, source: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for cells in reader:
            trimmed = [cell.strip().lstrip("\ufeff") for cell in cells]
            if any(trimmed):
                yield reader.line_num, trimmed
    except csv.Error as error:
        raise InvalidInput(f"{source}, line {reader.line_num}: {error}. Look for a quote that is not closed.") from None
