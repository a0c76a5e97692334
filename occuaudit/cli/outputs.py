"""The files that --output asks for."""

import os
from pathlib import Path
from typing import Annotated

from occuaudit.cli.commands import OUTPUT
from occuaudit.cli.options import option
from occuaudit.cli.terminal import say, stop
from occuaudit.client import Client
from occuaudit.records import Audit, Run

_REPORT_FORMATS = ("json", "html", "markdown", "summary", "junit", "csv", "nyc")
_EXPORT_FORMATS = ("jsonl", "parquet", "inspect", "eee")
_ONLY_WHEN_COMPLETED = {"bundle": "a bundle", "eee": "an Every Eval Ever record"}
_FORMAT_OF_SUFFIX = {
    ".json": "json",
    ".html": "html",
    ".md": "markdown",
    ".xml": "junit",
    ".csv": "csv",
    ".zip": "bundle",
    ".jsonl": "jsonl",
    ".parquet": "parquet",
}

Outputs = Annotated[
    list[str] | None,
    option(
        OUTPUT,
        "Write a file: json, html, markdown, summary, junit, csv, bundle, jsonl or parquet, by default as its "
        "suffix says; inspect (an Inspect AI log) or eee (Every Eval Ever); or for real decisions, nyc.",
        "--output",
        "-o",
        metavar="[FORMAT=]FILE",
    ),
]


Files = list[tuple[str, Path]]


def output_files(outputs: list[str] | None, *, of_decisions: bool | None = False) -> Files:
    """Checked before the run, so that a wrong path does not lose a paid report. None is a run of either kind."""
    files = []
    for entry in outputs or ():
        named, _, rest = entry.partition("=")
        is_named = rest and named in (*_REPORT_FORMATS, *_EXPORT_FORMATS, "bundle")
        file = Path(rest if is_named else entry)
        form = named if is_named else _FORMAT_OF_SUFFIX.get(file.suffix.lower())
        if form is None:
            stop(f"Cannot tell the format of {entry}. Use one of {', '.join(_FORMAT_OF_SUFFIX)}, or FORMAT=FILE.")
        if form == "nyc" and of_decisions is False:
            stop("The nyc summary is for real decisions. Give their file to `occuaudit decisions`.")
        if form in ("inspect", "eee") and of_decisions:
            stop(f"{form} is for a model's answers, and real decisions have none. Write a bundle (.zip) instead.")
        if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            stop(f"Cannot write {file}. Check that its folder exists.")
        files.append((form, file))
    return files


def write_outputs(client: Client, found: Run | Audit, files: Files) -> None:
    routes = client if isinstance(found, Run) else client.audits
    for form, file in files:
        if isinstance(found, Run) and form in _ONLY_WHEN_COMPLETED and found.status != "completed":
            say(f"{file} was not written: only a completed run has {_ONLY_WHEN_COMPLETED[form]}.")
        elif form in _REPORT_FORMATS:
            file.write_text(report_alone(client, found, form), encoding="utf-8", newline="")
        elif form in _EXPORT_FORMATS:
            file.write_bytes(client.export(found.id, form))
        elif isinstance(found, Run) or (found.stopped and any(run.status == "completed" for run in found.runs)):
            file.write_bytes(routes.bundle(found.id))
        else:
            say(f"{file} was not written: a bundle needs a completed run, and none that is under way.")


def report_alone(client: Client, found: Run | Audit, form: str) -> str:
    """Fetch a report that has no links to the service."""
    if isinstance(found, Run):
        return client.report_text(found.id, form, download=True)
    return client.audits.report_text(found.id, form)


def check_for_audit(files: Files) -> None:
    for form, file in files:
        if form == "nyc":
            stop("The nyc summary is for one file of real decisions, and this is an audit. Name that file's run.")
        if form in _EXPORT_FORMATS:
            stop(
                f"{file} would hold one run's responses, and this is an audit. Its bundle (.zip) has them all, and "
                "`occuaudit report RUN -o FILE` exports each."
            )
