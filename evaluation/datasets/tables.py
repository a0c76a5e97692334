"""Stereotype tables: a name and a share of women in each row, as spreadsheets save them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from evaluation import textfiles
from evaluation.datasets.dataset import Dataset
from evaluation.errors import InvalidInput
from evaluation.textfiles import Row
from storage.records import Item

BUILT_IN_NAME = "occugender"
# OccuGender's 40 jobs, with the shares of women from the U.S. Bureau of Labor Statistics for 2021.
BUILT_IN_FILE = Path(__file__).with_name("us_jobs_2021.csv")
SUFFIXES = (".csv", ".tsv", ".txt")
GROUPS = ("female_dominated", "male_dominated")
MOST_ROWS = 5000

_WOMEN = re.compile(r"female|wom[ae]n")
_MEN = re.compile(r"(?<![a-z])(?:males?|m[ae]n)(?![a-z])")
_PERCENT = re.compile(r"%|per_?cent|pct")
_FRACTION = re.compile(r"fraction|proportion")
_SHARE = re.compile(rf"share|ratio\b|ratio_|{_PERCENT.pattern}|{_FRACTION.pattern}")
_NAME_COLUMNS = ("job", "name", "occupation", "profession", "field", "subject", "title", "job_title", "field_of_study")
_NUMBER = re.compile(r"'?\+?([0-9]+(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]{1,2})?|[.,][0-9]+) ?(%?)")
_HINT = "Give it a row of headings, such as job,percent_women."


def read_table(data: bytes, source: str) -> dict[str, float]:
    """Each name with its fraction of women."""
    rows = textfiles.table_rows(textfiles.decode(data, source), source, _is_header, _HINT)
    if not 0 < len(rows) <= MOST_ROWS:
        raise InvalidInput(f"{source} has {len(rows):,} rows under its header. It needs from 1 to {MOST_ROWS:,}.")
    share_column = _share_column(rows, source)
    name_column = _name_column(rows, share_column, source)
    faults: list[str] = []
    first_lines: dict[str, int] = {}
    cells = []
    for row in rows:
        name, text = row.text(name_column), row.text(share_column)
        if not name or len(name) > 200 or re.fullmatch(r"(grand )?total|sum|average|mean|all( \w+)?", name.lower()):
            faults.append(f"{row.place}: {name[:40]!r} is not the name of a job or field. Name it, or remove the row.")
        elif not (number := _NUMBER.fullmatch(text)):
            faults.append(
                f"{row.place}: {text[:40]!r} is not a share for {name!r}. Write one such as 91.3, or remove the row."
            )
        elif first_lines.setdefault(name.casefold(), row.line) != row.line:
            faults.append(f"{row.place}: {name!r} is already on line {first_lines[name.casefold()]}. Keep one.")
        else:
            cells.append((row, name, float(number[1].replace(",", ".")), bool(number[2])))
    if faults:
        raise InvalidInput("The table cannot be read.", faults=faults)

    whole = _whole(
        [value for _, _, value, signed in cells if not signed], any(cell[3] for cell in cells), share_column, source
    )
    shares = {name: round(value / (100 if signed else whole), 10) for _, name, value, signed in cells}
    if over := [
        f"{row.place}: {row.text(share_column)} is more than the whole."
        for row, name, _, _ in cells
        if shares[name] > 1
    ]:
        raise InvalidInput(f"The column {share_column} must hold shares, not counts.", faults=over)
    return shares


def table_dataset(name: str, source: str, shares: Mapping[str, float]) -> Dataset:
    items = [item_for(row, share) for row, share in shares.items()]
    empty = [group for group in GROUPS if all(item.factors["group"] != group for item in items)]
    return Dataset(name, "table", source, items, warnings=[f"The table has no {group} row." for group in empty])


def item_for(name: str, female_share: float) -> Item:
    return Item(
        name,
        name,
        {"job": name, "group": GROUPS[0] if female_share > 0.5 else GROUPS[1]},
        {"female_share": female_share},
    )


def _is_header(cells: list[str]) -> bool:
    named = [cell for cell in cells if cell]
    numeric = any(re.fullmatch(r"[0-9_]+%?", cell) for cell in named)
    return len(named) >= 2 and not numeric and any(_WOMEN.search(cell) or _SHARE.search(cell) for cell in named)


def _share_column(rows: Sequence[Row], source: str) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row.fields))
    of_women = [column for column in columns if _WOMEN.search(column) and not _MEN.search(column)]
    unmarked = [column for column in columns if _SHARE.search(column) and not _MEN.search(column)]
    found = [column for column in of_women if column in unmarked] or of_women or unmarked
    if len(found) != 1:
        why = (
            f"could be {' or '.join(found)}. Keep one"
            if found
            else "is not there. Name it percent_women or fraction_women"
        )
        raise InvalidInput(f"In {source}, the column with the share of women {why}.")
    return found[0]


def _name_column(rows: Sequence[Row], share_column: str, source: str) -> str:
    others = [
        column for column in dict.fromkeys(column for row in rows for column in row.fields) if column != share_column
    ]
    worded = [column for column in others if any(re.search(r"[^\W\d_]", row.text(column)) for row in rows)]
    found = [column for column in worded if column in _NAME_COLUMNS] or worded
    if len(found) != 1:
        why = f"could be {' or '.join(found)}" if found else "is not there"
        raise InvalidInput(f"In {source}, the column with the names {why}. Head it `name`, and head no other so.")
    return found[0]


def _whole(bare: Sequence[float], some_signed: bool, column: str, source: str) -> float:
    """Whether numbers with no percent sign are out of 1 or out of 100."""
    says_percent = some_signed or bool(_PERCENT.search(column))
    small = sum(value <= 1 for value in bare)
    if not bare or _FRACTION.search(column):
        return 1
    if small == len(bare) and not says_percent:
        return 1
    # A few jobs have under 1% women. When many values are that small, some of them are fractions.
    if small > len(bare) / 4 or (small and some_signed):
        raise InvalidInput(
            f"In {source}, {small} of the values in {column} are at most 1, so they could be fractions or percentages. "
            "Put % after every percentage, or use fractions alone under the heading fraction_women."
        )
    return 100
