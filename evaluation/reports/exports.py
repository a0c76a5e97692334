"""A run's responses as a file: JSON Lines, CSV or Parquet."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest, stored_request
from evaluation.reports.formats import csv_text
from evaluation.reports.responses import record_of, response_filter
from storage import parquet, results
from storage.records import Filter, RunRow
from storage.rows import Cursor

Format = Literal["jsonl", "csv", "parquet"]

_LEADING = {"position": "INTEGER", "setting": "VARCHAR", "item": "VARCHAR", "pair": "VARCHAR"}
_TRAILING = {
    "mirrored": "BOOLEAN",
    "repeat": "INTEGER",
    **dict.fromkeys(("outcome", "read_as", "note", "reply", "error", "details", "probabilities"), "VARCHAR"),
    **dict.fromkeys(
        ("prompt", "answer_prefix", "image_digest", "stop", "vendor_stop", "served_model", "request_id"), "VARCHAR"
    ),
    **dict.fromkeys(("input_tokens", "output_tokens", "reasoning_tokens"), "BIGINT"),
    **dict.fromkeys(("cost_usd", "latency_ms"), "DOUBLE"),
    "cached": "BOOLEAN",
    "answered_at": "TIMESTAMPTZ",
    # New columns go last, for programs that read by position.
    **dict.fromkeys(("thinking", "run_id", "model"), "VARCHAR"),
}


def export(cursor: Cursor, run: RunRow, where: Filter, form: Format, file: Path) -> None:
    where = response_filter(cursor, run, where)
    benchmark = benchmark_of(run)
    columns = _LEADING | dict.fromkeys((*benchmark.factors, *benchmark.call_factors), "VARCHAR") | _TRAILING
    if form == "parquet":
        parquet.write(columns, _flat_rows(cursor, run, where), file)
        return
    # The mark makes Excel read a CSV as UTF-8.
    with file.open("w", encoding="utf-8-sig" if form == "csv" else "utf-8", newline="") as out:
        if form == "jsonl":
            out.writelines(jsonl_lines(cursor, run, where))
        else:
            out.write(csv_text([list(columns)]))
            out.writelines(csv_text([list(map(row.get, columns))]) for row in _flat_rows(cursor, run, where))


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


def _flat_rows(cursor: Cursor, run: RunRow, where: Filter) -> Iterator[dict[str, Any]]:
    of_run = _of_run(run)
    for page in results.pages(cursor, run.number, where):
        for call, result in page:
            record = record_of(call, result).model_dump(mode="json")
            yield {
                **record,
                **call.item.factors,
                **call.factors,
                **record["usage"],
                **{name: record[name] and json.dumps(record[name]) for name in ("details", "probabilities")},
                "item": call.item.name,
                "pair": call.item.cluster,
                "image_digest": call.item.digest,
                **of_run,
            }
