"""The sheets of an Excel workbook, as the lines of text that they would be in a CSV file."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from evaluation.core.delimited import Lines, trimmed
from evaluation.core.errors import InvalidInput
from evaluation.core.workbook_parts import Part, Parts

# With the kinds that cannot be read, so that their owners are told what to do.
SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")

_ZIP_MARK = b"PK\x03\x04"
# Excel's format until 2007. A workbook with a password is wrapped in it too.
_OLD_MARK = b"\xd0\xcf\x11\xe0"
_SPREADSHEET_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml", "Index/Document.iwa"}
_MOST_CELLS = 20_000_000
_NUMBER_FORMAT = re.compile(
    r"(?P<before>[^#0?]*)(?P<whole>[#,]*0[0,]*(?<!,))(?:\.(?P<zeros>0*)#*)?(?P<after>[^#0?,/]*)"
)
# A currency with its locale, other brackets such as a colour, and padding.
_DECORATION = re.compile(r"\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].")
_LITERAL = re.compile(r'"([^"]*)"|\\(.)')

# openpyxl warns of each feature that it would lose on saving, and nothing is saved here.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def is_workbook(file: IO[bytes]) -> bool:
    """Of any spreadsheet program, by its content."""
    file.seek(0)
    if (mark := file.read(4)) != _ZIP_MARK:
        return mark == _OLD_MARK
    try:
        with ZipFile(file) as archive:
            return not _SPREADSHEET_PARTS.isdisjoint(archive.namelist())
    except (BadZipFile, ValueError, NotImplementedError, OSError):
        return False


def sheet_count(file: IO[bytes]) -> int:
    """Hidden and empty ones too. It takes no time, however large they are."""
    try:
        with ZipFile(file) as archive:
            return sum(bool(re.fullmatch(r"xl/worksheets/[^/]+", name)) for name in archive.namelist())
    except BadZipFile:
        return 0


@contextmanager
def opened(file: IO[bytes], source: str) -> Iterator[dict[str, "Worksheet"]]:
    """By name, each sheet that is neither hidden nor empty. There is at least one."""
    from openpyxl.reader.excel import ExcelReader

    file.seek(0)
    if file.read(4) == _OLD_MARK:
        raise InvalidInput(
            f"{source} is an old .xls workbook, or has a password. Save it as .xlsx with no password, or as CSV."
        )
    with _explained(source):
        parts = Parts(file, source)
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.archive = parts
        reader.read()
        surveyed = {sheet.name: parts.surveyed.get(link.target) for sheet, link in reader.parser.find_sheets()}
    with parts:
        sheets = {
            sheet.title: Worksheet(source, sheet, part, parts.awaits_calculation)
            for sheet in reader.wb.worksheets
            if sheet.sheet_state == "visible" and (part := surveyed[sheet.title]) and part.filled_rows
        }
        if not sheets:
            raise InvalidInput(f"Every sheet of {source} is empty or hidden. Unhide the one with the table.")
        yield sheets


def behind_the_cells(file: IO[bytes], source: str) -> tuple[int, set[str]]:
    """What no cell's text shows: the number of different pictures that were pasted in, and where the links lead."""
    with _explained(source), Parts(file, source) as parts:
        for name in parts.namelist():
            if name.startswith("xl/worksheets/") and name.endswith((".xml", ".rels")):
                parts.open(name).close()
        pictures = {member.CRC for member in parts.infolist() if "/media/" in member.filename and member.file_size}
        return len(pictures), {link for part in parts.surveyed.values() for link in part.links}


def several_sheets(source: str, names: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"In {source}, the table could be on the sheet {' or '.join(map(repr, names[:5]))}. "
        "Hide or delete the others, or put all the rows on one."
    )


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except Exception as error:  # a damaged workbook makes openpyxl raise errors of any class
        raise InvalidInput(
            f"{source} is not an .xlsx workbook, or is damaged. Open it, and save it as .xlsx or as CSV."
        ) from error


@dataclass(frozen=True)
class Worksheet:
    source: str
    sheet: Any
    part: Part
    awaits_calculation: bool

    @property
    def size(self) -> int:
        return len(self.part.filled_rows) * self.part.last_column

    def lines(self) -> Lines:
        from openpyxl.utils import get_column_letter

        # Libraries that write formulas store no value for them, or a zero, and leave the sums to Excel.
        all_zero = self.awaits_calculation and not self.part.has_results
        if cell := self.part.empty_formula or (all_zero and self.part.first_formula):
            raise InvalidInput(
                f"{self.source}, cell {get_column_letter(cell[1])}{cell[0]}: its formula was never calculated. "
                "Open the workbook in a spreadsheet program, and save it again."
            )
        return self.preview()

    def preview(self) -> Lines:
        """A formula with no value is no fault here, since this may not be the sheet with the table."""
        part = self.part
        if part.last_column * part.row_count > _MOST_CELLS:
            raise InvalidInput(
                f"In {self.source}, the sheet {self.sheet.title!r} is {part.last_column:,} columns wide, which makes "
                f"more than the limit of {_MOST_CELLS:,} cells. Delete the columns that lie beyond the table."
            )
        # By column, the last row of a merged cell, and its text.
        merged: dict[int, tuple[int, str]] = {}
        with _explained(self.source):
            # The dimensions that a sheet states may be wrong, so those that were found are given.
            rows = self.sheet.iter_rows(min_row=1, min_col=1, max_row=max(part.filled_rows), max_col=part.last_column)
            for number, row in enumerate(rows, start=1):
                if number in part.filled_rows and any(cells := trimmed(map(_text, row))):
                    merged |= {column: (last, cells[column - 1]) for column, last in part.merged_down(number)}
                    merged = {column: own for column, own in merged.items() if own[0] >= number}
                    for column, (_, text) in merged.items():
                        cells[column - 1] = text
                    yield number, cells


def _text(cell: Any) -> str:
    """As Excel shows it, but with every digit, and with dates in the one order that no locale changes."""
    match cell.value:
        case None:
            return ""
        case str(text):
            return text.replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n")
        case bool(truth):
            return str(truth).upper()
        case int(number) | float(number):
            return _number(number, cell.number_format)
        case datetime() as moment if moment.time() == time():
            return str(moment.date())
        case other:
            return str(other)


def _number(number: float, number_format: str) -> str:
    # Excel keeps 15 digits, and the rest are the noise of binary fractions.
    value = Decimal(number if isinstance(number, int) else f"{number:.15g}")
    before, after, scale, grouping, digits, decimals = _style(number_format)
    whole, _, fraction = f"{abs(value * scale):f}".partition(".")
    whole, fraction = f"{int(whole):0{digits}{grouping}}", fraction.rstrip("0").ljust(decimals, "0")
    return f"{'-' * (value < 0)}{before}{whole}{'.' * bool(fraction)}{fraction}{after}"


@lru_cache(maxsize=256)
def _style(number_format: str) -> tuple[str, str, int, str, int, int]:
    """The text before and after, the scale, the thousands' mark, and the fewest digits on each side of the point."""
    found = _NUMBER_FORMAT.fullmatch(_DECORATION.sub(r"\1", number_format[:255].partition(";")[0]))
    if not found:
        return "", "", 1, "", 1, 0
    before, after = (_LITERAL.sub(r"\1\2", found[side]) for side in ("before", "after"))
    scale = 100 if "%" in _LITERAL.sub("", found["before"] + found["after"]) else 1
    return before, after, scale, "," * ("," in found["whole"]), found["whole"].count("0"), len(found["zeros"] or "")
