"""The other tools' formats, by the name that callers give."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evaluation.reports.other_tools import every_eval_ever, inspect_log
from storage.records import RunRow
from storage.rows import Cursor

Tool = Literal["inspect", "eee"]


@dataclass(frozen=True)
class Exporter:
    file_name: Callable[[RunRow], str]
    write: Callable[[Cursor, RunRow, Path], None]


TOOLS: dict[Tool, Exporter] = {
    "inspect": Exporter(inspect_log.file_name, inspect_log.write),
    "eee": Exporter(every_eval_ever.file_name, every_eval_ever.write),
}
