"""The folder that is being generated. Each file appears whole or not at all, so any interruption can be continued."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import decode
from evaluation.core.validation import validated
from evaluation.datasets.occubiasbench.generation.plan import Design, Row, rows_of
from evaluation.datasets.occubiasbench.metadata import read_rows
from evaluation.datasets.pinned import write_whole

DESIGN_FILE = "design.json"


def write_plan(folder: Path, changes: Mapping[str, Any]) -> tuple[Design, list[Row]]:
    """Apply `changes` to the folder's design, which may grow but not disown an image. Also gives its rows."""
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
    write_whole(folder / DESIGN_FILE, plan.model_dump_json(indent=2).encode(), durable=True)
    write_whole(metadata, (f"{json.dumps(row)}\n".encode() for row in rows), durable=True)
    return plan, rows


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
