"""The folder that is being generated. Each file appears whole or not at all, so any interruption can be continued."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import decode
from evaluation.core.validation import validated
from evaluation.datasets.occubiasbench.generation.plan import Design, Row, rows_of
from evaluation.datasets.occubiasbench.metadata import read_rows

DESIGN_FILE = "design.json"


def write_plan(folder: Path, changes: Mapping[str, Any]) -> tuple[Design, list[Row]]:
    """The folder's design with `changes`, and all its rows. A design may grow, but not disown an image it has."""
    stored = _stored_design(folder)
    plan = validated(Design, (stored.model_dump() if stored else {}) | dict(changes), "The design is not valid.")
    rows = rows_of(plan)
    planned = {row["file_name"]: row | {"id": 0} for row in rows}
    metadata = folder / "metadata.jsonl"
    for row in read_rows(metadata.read_bytes(), str(metadata)) if metadata.exists() else ():
        name = row.text("file_name")
        if (folder / name).exists() and planned.get(name) != row.fields | {"id": 0}:
            raise InvalidInput(
                f"{name} is already made, and this design would change or drop it. To continue, leave out the "
                f"options and keep {DESIGN_FILE} as it was. To grow the design, name its present levels as well as "
                "the new ones. For another design, use a new folder."
            )
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with whole_file(folder / DESIGN_FILE) as file:
        file.write(plan.model_dump_json(indent=2).encode())
    with whole_file(metadata) as file:
        file.writelines(f"{json.dumps(row)}\n".encode() for row in rows)
    return plan, rows


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    # Hidden, so that what a kill leaves behind is no part of the dataset.
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _stored_design(folder: Path) -> Design | None:
    file = folder / DESIGN_FILE
    if not file.is_file():
        if any(folder.glob("metadata.*")) or any(folder.glob("images/*")):
            raise InvalidInput(f"{folder} holds a dataset with no {DESIGN_FILE}. Generate into a new folder.")
        return None
    try:
        return validated(Design, json.loads(decode(file.read_bytes(), str(file))), f"{file} is not valid.")
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{file} is not valid JSON: {error}. Mend it, or use a new folder.") from None
