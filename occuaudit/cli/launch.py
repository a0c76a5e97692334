"""The commands that spend money, or say how much."""

import os
import shlex
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli import options
from occuaudit.cli.request import RequestOptions, with_request_options
from occuaudit.cli.terminal import (
    Exit,
    explained,
    follow,
    held_by_vendor,
    say,
    show_json,
    show_markdown,
    show_table,
    stop,
)
from occuaudit.client import Client, Json, Run
from occuaudit.errors import OccuAuditError

_REPORT_FORMATS = ("json", "html", "markdown", "summary", "junit", "csv")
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
_EXIT_OF_VERDICT = {None: Exit.PASS, "pass": Exit.PASS, "fail": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE}

Outputs = Annotated[
    list[str] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="[FORMAT=]FILE",
        help=(
            "Write a file: json, html, markdown, summary, junit, csv, bundle, jsonl or parquet, by default as its "
            "suffix says; or inspect (an Inspect AI log) or eee (Every Eval Ever)."
        ),
    ),
]


@dataclass(frozen=True)
class _Place:
    """The options that lead back to a run."""

    server: str | None
    data_dir: Path | None
    config: Path | None
    dataset: str | None
    api_key_env: str | None
    headers: dict[str, str]

    def how_to_resume(self, run: Run) -> str:
        if not (self.server or self.data_dir):
            return "With --data-dir, a run can be resumed."
        path = options.dataset_at(self.dataset) and self.dataset
        needed = options.given(**vars(self) | {"dataset": path, "headers": None})
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in needed.items()]
        flags += [f"--header={name}: VALUE" for name in self.headers]
        return f"Continue it with: {shlex.join(['occuaudit', 'resume', run.id, *flags])}"


@with_request_options
def run(asked: RequestOptions, output: Outputs = None, as_json: options.AsJson = False) -> None:
    """Audit a model, and print the report.

    Exits 0 for a pass or no gates, 1 for a fail, 2 for a usage error, 3 if inconclusive, and 4 if unfinished.
    """
    files = output_files(output)
    place = _Place(
        asked.server, asked.data_dir, asked.config, asked.dataset, asked.api_key_env, options.headers(asked.header)
    )
    with explained(), asked.prepared() as (client, request):
        _see_through(client, client.submit(request), files, as_json, place)


def resume(
    run_id: str,
    budget_usd: Annotated[float | None, typer.Option(help="A new budget for the whole run.")] = None,
    abandon_batches: Annotated[
        bool, typer.Option("--abandon-batches", help="Submit again what is in batches that cannot be followed.")
    ] = False,
    api_key_env: options.KeyVariable = None,
    header: options.Headers = None,
    dataset: Annotated[str | None, typer.Option(help="The path that the run was given as its dataset, if any.")] = None,
    output: Outputs = None,
    as_json: options.AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Continue a run that stopped short, or retry a completed run's errors. Exits as `run` does."""
    files, key, headers = output_files(output), options.secret_in(api_key_env), options.headers(header)
    # A folder's own runs may go on to whichever endpoint they began with.
    with options.connected(
        server, data_dir, config, datasets=options.dataset_at(dataset), allowed_hosts=["*"]
    ) as client:
        found = client.get(run_id)
        if found.stopped or budget_usd:
            found = client.resume(
                run_id, budget_usd=budget_usd, api_key=key, headers=headers, abandon_batches=abandon_batches
            )
        place = _Place(server or (None if data_dir else client.url), data_dir, config, dataset, api_key_env, headers)
        _see_through(client, found, files, as_json, place)


@with_request_options
def estimate(asked: RequestOptions, as_json: options.AsJson = False) -> None:
    """Show a run's calls, cost and time, without calling the model."""
    with asked.prepared() as (client, request):
        found = client.estimate(request)
    if as_json:
        return show_json(found)
    cost, seconds = found["cost_usd"], found["seconds"]
    rows = [
        ("Cached", f"{found['cache_hits']:,}"),
        ("Tokens", f"{found['input_tokens']:,} in, {found['output_tokens']:,} out"),
        (
            "Cost",
            "price unknown"
            if cost is None
            else f"${cost:.2f}, or ${found['max_cost_usd']:.2f} if every reply ran to its cap",
        ),
        *_other_price(found),
        ("Time", "unknown" if seconds is None else f"{seconds / 60:.1f} minutes"),
        *((f"Interval, {name}", f"about ±{width / 2:.3f}") for name, width in found["interval_width"].items() if width),
    ]
    show_table(("Calls", f"{found['calls']:,}"), rows)
    return say("\n".join(found["assumptions"]))


def _other_price(found: Json) -> list[tuple[str, str]]:
    if found.get("batch_cost_usd") is None:
        return []
    if found["request"]["batch"]:
        return [("Without --batch", f"${found['live_cost_usd']:.2f}")]
    return [("With --batch", f"${found['batch_cost_usd']:.2f}")]


def output_files(outputs: list[str] | None) -> list[tuple[str, Path]]:
    """Checked before the run, so that a wrong path does not lose a paid report."""
    files = []
    for entry in outputs or ():
        named, _, rest = entry.partition("=")
        is_named = rest and named in (*_REPORT_FORMATS, *_EXPORT_FORMATS, "bundle")
        file = Path(rest if is_named else entry)
        form = named if is_named else _FORMAT_OF_SUFFIX.get(file.suffix.lower())
        if form is None:
            stop(
                f"Cannot tell the format of {entry}. Use one of {', '.join(_FORMAT_OF_SUFFIX)}, or FORMAT=FILE.",
                Exit.USAGE,
            )
        if file.is_dir() or not file.parent.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
            stop(f"Cannot write {file}. Check that its folder exists.", Exit.USAGE)
        files.append((form, file))
    return files


def write_outputs(client: Client, run: Run, files: list[tuple[str, Path]]) -> None:
    for form, file in files:
        if form in _ONLY_WHEN_COMPLETED and run.status != "completed":
            say(f"{file} was not written: only a completed run has {_ONLY_WHEN_COMPLETED[form]}.")
        elif form in _REPORT_FORMATS:
            file.write_text(client.report_text(run.id, form, download=True), encoding="utf-8", newline="")
        elif form in _EXPORT_FORMATS:
            file.write_bytes(client.export(run.id, form))
        else:
            file.write_bytes(client.bundle(run.id))


def _see_through(client: Client, run: Run, files: list[tuple[str, Path]], as_json: bool, place: _Place) -> None:
    say(f"Run {run.id}")
    # A CI job that is cancelled should stop paying.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run = follow(client, run)
        # A service that restarts forgets the endpoint's secrets, which we still have.
        while (place.api_key_env or place.headers) and run.reason_code == "key_needed":
            key = options.secret_in(place.api_key_env)
            run = follow(client, client.resume(run.id, api_key=key, headers=place.headers))
    except KeyboardInterrupt:
        with suppress(OccuAuditError):
            client.cancel(run.id)
        run = client.get(run.id)
    write_outputs(client, run, files)
    if as_json:
        show_json(client.report(run.id))
    elif run.progress.answered:
        show_markdown(client.report_text(run.id))
    if run.status != "completed":
        lines = (f"The run is {run.status}. {run.reason}", held_by_vendor(run), place.how_to_resume(run))
        stop("\n".join(filter(None, lines)), Exit.UNFINISHED)
    if run.verdict:
        say(f"Verdict: {run.verdict}")
    raise typer.Exit(_EXIT_OF_VERDICT[run.verdict])
