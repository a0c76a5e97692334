"""A table of people's names and their groups, as the list that `vary.names` takes."""

from collections.abc import Sequence
from typing import IO

from pydantic import BaseModel, Field

from evaluation.core import textfiles
from evaluation.core.definition import MOST_BYTES
from evaluation.core.errors import InvalidInput
from evaluation.datasets.rows import table

_NAME, *_PARTS = ("name", "first_name", "last_name")
_OTHER_HEADINGS = {
    **dict.fromkeys(("full_name", "fullname", "names"), "name"),
    **dict.fromkeys(("firstname", "first", "given_name", "forename"), "first_name"),
    **dict.fromkeys(("lastname", "last", "family_name", "surname"), "last_name"),
}
# No name takes fewer bytes than {"name":"A"} does, so the rest of a longer table need not be read.
_MOST_ROWS = MOST_BYTES // 12
_MOST_FAULTS = 20


class NameTable(BaseModel):
    names: list[dict[str, str]] = Field(description="For a benchmark's `vary.names`.")
    warnings: list[str] = []


def read_names(file: IO[bytes], source: str, compared: Sequence[str]) -> NameTable:
    """Each name needs a level in those of the `compared` columns that the table has."""
    compared = list(map(textfiles.field_name, compared))
    warnings = textfiles.encoding_warnings(textfiles.telling_part(file), source)
    rows = table.read_rows(file, source, [_NAME, *_PARTS, *_OTHER_HEADINGS, *compared], _MOST_ROWS)
    if not source.lower().endswith((".json", ".jsonl")):
        rows, notes = table.without_footer(rows)
        warnings += notes
    if not (rows and (items := table.items_of(rows))):
        raise InvalidInput(f"{source} has no names. It needs a header, such as name,gender, and a row for each name.")
    headings = list(dict.fromkeys(heading for item in items for heading in item.factors))
    columns: dict[str, str] = {}
    for heading in headings:
        usual = _OTHER_HEADINGS.get(heading, heading)
        columns[heading if usual in headings or usual in columns else usual] = heading
    if _NAME not in columns and _PARTS[0] not in columns:
        raise InvalidInput(
            f"{source} needs a column name, or first_name and last_name. Its header has {', '.join(headings)[:200]}."
        )
    names = [{name: " ".join(item.factors.get(own, "").split()) for name, own in columns.items()} for item in items]
    needed = [_NAME if _NAME in columns else _PARTS[0], *(column for column in compared if column in columns)]
    if faults := [
        f"{item.name}: {columns[column]} is empty. Fill it in, or remove the row."
        for item, cells in zip(items, names, strict=True)
        for column in needed
        if not cells[column]
    ]:
        raise InvalidInput("The table of names cannot be used.", faults=faults[:_MOST_FAULTS])
    if (size := len(NameTable(names=names).model_dump_json().encode())) > MOST_BYTES:
        raise InvalidInput(
            f"{source} has too many names. They become part of the benchmark, whose limit of {MOST_BYTES // 1000} kB "
            f"holds about {int(0.95 * len(names) * MOST_BYTES / size):,} of these. Keep fewer from each group, or "
            "remove the columns that are not used."
        )
    return NameTable(names=names, warnings=warnings)
