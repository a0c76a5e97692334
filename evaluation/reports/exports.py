"""A run's responses as a file: JSON Lines, CSV or Parquet."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, TypeVar

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import NotFound
from evaluation.core.run import Status, stored_manifest, stored_request
from evaluation.reports.formats import FORMULA, csv_text
from evaluation.reports.response_filters import response_filter
from evaluation.reports.responses import record_of
from storage import results, runs
from storage.database import Database
from storage.exports import FlatTable
from storage.records import Filter, RunRow
from storage.rows import Cursor, end_snapshot

Format = Literal["jsonl", "csv", "parquet"]
T = TypeVar("T")


async def written(database: Database, write: Callable[[Cursor, RunRow, Path], T], run: RunRow, file: Path) -> T:
    return await database.compute(await database.read(results.seconds_to_walk, run.number), _whole, write, run, file)


async def write_responses(database: Database, run: RunRow, where: Filter, form: Format, file: Path) -> None:
    where = await database.analyse(response_filter, run, where)
    seconds = await database.read(results.seconds_to_walk, run.number, where)
    if form == "jsonl":
        await database.compute(seconds, _whole, write_jsonl, run, where, file)
    else:
        await database.export(seconds, _whole, write_table, run, where, form, file)


def _whole(cursor: Cursor, write: Callable[..., T], run: RunRow, *more: object) -> T:
    """A completed run needs no snapshot, since only its deletion could cut the file short."""
    if run.status != Status.COMPLETED:
        return write(cursor, run, *more)
    end_snapshot(cursor)
    try:
        return write(cursor, run, *more)
    finally:
        if not runs.numbered(cursor, run.number):
            raise NotFound(f"The run {run.id} was deleted while its file was being written.")


def write_jsonl(cursor: Cursor, run: RunRow, where: Filter, file: Path) -> None:
    with file.open("w", encoding="utf-8", newline="") as out:
        out.writelines(jsonl_lines(cursor, run, where))


def write_table(cursor: Cursor, run: RunRow, where: Filter, form: Format, file: Path) -> None:
    benchmark = benchmark_of(run)
    factors = list(dict.fromkeys((*benchmark.factors, *benchmark.call_factors)))
    table = FlatTable(cursor, run.number, where, factors, **_of_run(run))
    if form == "parquet":
        table.write_parquet(file)
        return
    with file.open("wb") as out:
        # The mark makes Excel read a CSV as UTF-8.
        out.write(csv_text([table.header]).encode("utf-8-sig"))
        table.write_csv(out, file.with_suffix(".part"), FORMULA.pattern)


def jsonl_lines(cursor: Cursor, run: RunRow, where: Filter, fields: Iterable[str] | None = None) -> Iterator[str]:
    """A line is a response as the API gives it and its run, or those `fields`, and what the authors' scripts read."""
    included, of_run = (None, _of_run(run)) if fields is None else (set(fields), {})
    manifest, authors = stored_manifest(run), benchmark_of(run).authors_format
    for page in results.pages(cursor, run.number, where):
        for call, result in page:
            template_hashes = dict(enumerate(manifest.prompts.hashes.get(call.setting, ()), start=1))
            line = {
                **(authors.exported_fields(call, result) if authors else {}),
                **record_of(call, result).model_dump(mode="json", include=included),
                "answer_mode": manifest.answer_mode,
                "template_hash": template_hashes.get(int(call.factors["template"])),
                **of_run,
            }
            yield json.dumps(line) + "\n"


def _of_run(run: RunRow) -> dict[str, str]:
    """What tells the rows of several runs apart, once they are joined."""
    return {"run_id": run.id, "model": stored_request(run).model}
