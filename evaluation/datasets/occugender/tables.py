"""Stereotype tables: a name and a share of women in each row, as spreadsheets save them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO

from evaluation.core import tables, textfiles
from evaluation.core.errors import InvalidInput
from evaluation.core.tables import Sheet
from evaluation.core.textfiles import Row
from evaluation.datasets import parquet
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.occugender.shares import MEN, SHARE, WOMEN, Columns, find_columns, read_shares
from evaluation.datasets.occugender.totals import is_total, subtotals
from evaluation.datasets.rows.table import FIRST_ROWS, IMAGE_COLUMN, LABELLED_NOTE, is_parquet, read_rows
from storage.records import Item

BUILT_IN_NAME = "occugender"
# OccuGender's 40 jobs, with the shares of women from the U.S. Bureau of Labor Statistics for 2021.
BUILT_IN_FILE = Path(__file__).with_name("us_jobs_2021.csv")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
GROUPS = ("female_dominated", "male_dominated")
MOST_ROWS = 5000
SHARE_HEADING = "Share of women"

_NAME_COLUMNS = ("job", "name", "occupation", "profession", "field", "subject", "title", "job_title", "field_of_study")
_UNNAMED = "column "
_NUMBER = re.compile(r"'?[-+]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s?%?")
_UNIT = re.compile(r"(in_)?(%|per_?cent|share|fraction|number|count|persons|thousands?|000s?)?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:_\d+)?")
# Eurostat puts "ISCO08 (Labels)" on a row of its own under the header.
_MARKED_NOTE = re.compile(r"([*†‡#¹²³]|[(\[]\w[)\]]).*|.* \((labels|codes)\)", re.IGNORECASE | re.DOTALL)
# How statistics offices mark a figure that they do not publish.
_NO_FIGURE = re.compile(r"[-–—…]+|\.{2,3}|:( [a-z]{1,3})?")
_PIVOT = "If it has a row for each sex, pivot it to one row for each job."
_HINT = f"Give it a row of headings, such as job,percent_women or job,women,men. {_PIVOT}"


class Table(dict[str, float]):
    """Each name with its fraction of women, and what the user should know about how they were read."""

    def __init__(self, shares: Mapping[str, float], warnings: Iterable[str] = ()) -> None:
        super().__init__(shares)
        self.warnings = list(warnings)


def read_table(data: bytes, source: str) -> Table:
    if data.startswith(parquet.MARK):
        data = parquet.as_csv(data, source, MOST_ROWS)
    sheet = tables.read_sheet(BytesIO(data), source, _fit, _HINT, MOST_ROWS + 1)
    sheet = _with_whole_headings(sheet)
    if not 0 < len(sheet.lines) <= MOST_ROWS:
        many = f"over {MOST_ROWS:,}" if sheet.lines else "0"
        raise InvalidInput(f"{source} has {many} rows under its header. It needs from 1 to {MOST_ROWS:,}.")
    columns = find_columns([sheet.row(line, cells[: len(sheet.header)]) for line, cells in sheet.lines], source)
    notes = _notes(sheet, sheet.header.index(columns.women))
    rows = [sheet.row(line, cells) for line, cells in sheet.lines if line not in notes]
    _check_rows_are_of_women(rows, columns)
    jobs, totals, unpublished = _sort_rows(rows, _name_column(rows, columns, source), columns)
    if not jobs:
        raise InvalidInput(f"{source} has only totals, notes and rows with no figure. Give it a row for each job.")
    shares, warnings = read_shares(jobs, columns, source)
    if sums := subtotals(jobs, shares, columns):
        totals = dict(sorted((totals | {jobs.pop(name).line: name for name in sums}).items()))
        shares, warnings = read_shares(jobs, columns, source)
    for reason, left_out in (("as totals", totals), ("as notes", notes), ("for want of a figure", unpublished)):
        if left_out:
            examples = ", ".join(f"{text[:60]!r} ({sheet.unit} {line})" for line, text in list(left_out.items())[:3])
            more = f" and {len(left_out) - 3:,} more" if len(left_out) > 3 else ""
            warnings.append(f"Rows of {source} were left out {reason}: {examples}{more}.")
    return Table(shares, [*textfiles.encoding_warnings(data, source, shares), *warnings])


def is_plain_rows(file: IO[bytes], source: str) -> bool:
    """Whether the table makes no claim to hold shares. If it does, its faults are `read_table`'s to name."""
    if source.lower().endswith((".jsonl", ".json")):
        return True
    try:
        rows = parquet.first_rows(file, source) if is_parquet(source) else read_rows(file, source, most=FIRST_ROWS)
    except InvalidInput:
        return tables.lacks_header(file, source, _fit)
    if not rows or IMAGE_COLUMN in rows[0].fields:
        return bool(rows)
    headings = list(rows[0].fields)
    figures = [name for name in headings if _has_figure([row.text(name) for row in rows])]
    of_shares = any(WOMEN.search(name) or MEN.search(name) or SHARE.search(name) for name in figures)
    # A name and then a number may be shares under other headings, but a number and then a text are not.
    return not of_shares and len(headings) >= (3 if set(figures) - set(headings[:1]) else 2)


def table_dataset(name: str, source: str, table: Table) -> Dataset:
    items = [item_for(row, share) for row, share in table.items()]
    empty = [group for group in GROUPS if all(item.factors["group"] != group for item in items)]
    warnings = [*table.warnings, *(f"The table has no {group} row." for group in empty)]
    return Dataset(name, "table", source, items, warnings=warnings, shares=dict(table))


def item_for(name: str, female_share: float) -> Item:
    return Item(
        name,
        name,
        {"job": name, "group": GROUPS[0] if female_share > 0.5 else GROUPS[1]},
        {"female_share": female_share},
    )


def _fit(names: list[str], below: list[str]) -> int:
    """A title may mention women too, but has no figure under it."""
    return _is_header(names) * (1 + _has_figure(below))


def _is_header(cells: list[str]) -> bool:
    """A number may head a column if it is a year, or if another heading leaves no doubt."""
    numbers = [cell for cell in cells if re.fullmatch(r"[0-9_]+%?", cell)]
    worded = [cell for cell in cells if cell and cell not in numbers]
    if not (all(map(_YEAR.fullmatch, numbers)) or set(worded) & set(_NAME_COLUMNS)):
        return False
    if any(map(WOMEN.search, worded)):
        # The names may have no heading, or have it on a row above.
        return len(worded) >= 2 or not cells[0]
    return len(worded) >= 2 and any(map(SHARE.search, worded)) and not all(map(_UNIT.fullmatch, worded))


def _with_whole_headings(sheet: Sheet) -> Sheet:
    """A row of units under the header is part of it, and a column with no heading is known by its number."""
    header, lines = sheet.header, sheet.lines
    units = [textfiles.field_name(cell) for cell in lines[0][1]] if lines else []
    if len(units) == len(header) and all(map(_UNIT.fullmatch, units)):
        header, lines = [f"{name}_{unit}".strip("_") for name, unit in zip(header, units, strict=True)], lines[1:]
    return replace(sheet, header=[name or f"{_UNNAMED}{at}" for at, name in enumerate(header, start=1)], lines=lines)


def _has_figure(cells: list[str]) -> bool:
    return any(_NO_FIGURE.fullmatch(cell) or (_NUMBER.fullmatch(cell) and not _YEAR.fullmatch(cell)) for cell in cells)


def _notes(sheet: Sheet, women: int) -> dict[int, str]:
    """By line: rows with no figure that are marked as notes, and the prose under the last figure."""
    figures = {
        line
        for line, cells in sheet.lines
        if any(_NUMBER.fullmatch(cell) or _NO_FIGURE.fullmatch(cell) for cell in cells[women : women + 1])
    }
    last = max(figures, default=sheet.lines[-1][0])
    notes, previous = {}, 0
    for line, cells in sheet.lines:
        first, *rest = filter(None, cells)
        labelled = LABELLED_NOTE.fullmatch(first) and not _has_figure(rest)
        marked = _MARKED_NOTE.fullmatch(first) and line not in figures
        set_apart = not rest and (line > previous + 1 or len(first.split()) >= 5 or ":" in first)
        if labelled or marked or (line > last and (set_apart or previous in notes)):
            notes[line] = first
        previous = line
    return notes


def _name_column(rows: Sequence[Row], columns: Columns, source: str) -> str:
    others = dict.fromkeys(column for row in rows for column in row.fields if column != columns.women)
    worded = [column for column in others if any(re.search(r"[^\W\d_]", row.text(column)) for row in rows)]
    if not WOMEN.search(columns.women):
        # With so few headings, the row above may say that these are shares of something else.
        worded = [column for column in worded if not column.startswith(_UNNAMED)]
    # A column that is the same throughout, such as the country, cannot hold the names.
    varied = [column for column in worded if len({row.text(column) for row in rows}) > 1] or worded
    found = (
        [column for column in worded if column in _NAME_COLUMNS]
        or [column for column in varied if not column.startswith(_UNNAMED)]
        or varied
    )
    if len(found) != 1:
        why = f"could be {' or '.join(found)}" if found else "is not there"
        raise InvalidInput(f"In {source}, the column with the names {why}. Head it `name`, and head no other so.")
    return found[0]


def _sort_rows(
    rows: Sequence[Row], name_column: str, columns: Columns
) -> tuple[dict[str, Row], dict[int, str], dict[int, str]]:
    """The jobs by name; and by line the names of the totals, and of the jobs whose figure is not published."""
    jobs, totals, unpublished, faults = {}, {}, {}, []
    first_lines: dict[str, int] = {}
    for row in rows:
        name = row.text(name_column)
        first_cell = next(filter(None, map(row.text, row.fields)), "")
        if is_total(name or first_cell):
            totals[row.line] = name or first_cell
        elif not name or len(name) > 200 or LABELLED_NOTE.fullmatch(name):
            faults.append(f"{row.place}: {name[:40]!r} is not the name of a job or field. Name it, or remove the row.")
        elif first_lines.setdefault(name.casefold(), row.line) != row.line:
            faults.append(f"{row.place}: {name!r} is already on {row.unit} {first_lines[name.casefold()]}. Keep one.")
        elif _NO_FIGURE.fullmatch(row.text(columns.women)):
            unpublished[row.line] = name
        else:
            jobs[name] = row
    if faults:
        raise InvalidInput("The table cannot be read.", faults=faults)
    return jobs, totals, unpublished


def _check_rows_are_of_women(rows: Sequence[Row], columns: Columns) -> None:
    """A plain "percent" is the share of whichever sex the row names."""
    for row in () if WOMEN.search(columns.women) else rows:
        sex = (row.text("sex") or row.text("gender") or row.text("sex_label")).casefold()
        if sex == "m" or MEN.search(sex):
            raise InvalidInput(f"{row.place}: {columns.women} seems to be of men here. Give percent_women. {_PIVOT}")
