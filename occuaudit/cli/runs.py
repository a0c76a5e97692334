"""The commands about runs and audits that exist."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli import asking, bundles, options
from occuaudit.cli.commands import AsJson, JsonOrText
from occuaudit.cli.files import faults_located
from occuaudit.cli.launch import see_through
from occuaudit.cli.names import read_names
from occuaudit.cli.options import ConfiguredService, DataDir, Server, ServiceOrFolder, connected, given
from occuaudit.cli.outputs import Outputs, check_for_audit, output_files, write_outputs
from occuaudit.cli.screen import show_result, show_whole_report
from occuaudit.cli.terminal import held_by_vendor, say, show_json, show_markdown, show_table, stop
from occuaudit.cli.way_back import WayBack
from occuaudit.cli.wording import subject_of
from occuaudit.client import form_fields
from occuaudit.records import Audit

Cluster = Annotated[str | None, typer.Option(help="pair or occupation; in a matched benchmark, set.")]


def list_runs(
    client: ServiceOrFolder,
    status: Annotated[str | None, typer.Option(help="queued, running, paused, completed, failed or cancelled.")] = None,
    model: Annotated[str | None, typer.Option(help="Its whole name, as provider/model id.")] = None,
    label: options.Labels = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20,
) -> JsonOrText:
    """List runs, newest first."""
    found = list(islice(client.runs(status=status, model=model, label=label), limit))
    yield [run.json for run in found]
    rows = [
        (
            run.id,
            run.json["created_at"][:16],
            subject_of(run.json["request"]),
            run.status,
            f"{run.progress.answered}/{run.progress.planned}"
            + (f", {run.progress.submitted} at the vendor" if run.progress.submitted else ""),
            run.verdict,
            run.cost_usd,
        )
        for run in found
    ]
    show_table(("Run", "Created (UTC)", "Model", "Status", "Answered", "Verdict", "USD"), rows)


def list_audits(
    client: ServiceOrFolder, limit: Annotated[int, typer.Option(min=1, help="The most to list.")] = 20
) -> JsonOrText:
    """List audits, newest first."""
    found = list(islice(client.audits.newest(), limit))
    yield [audit.json for audit in found]
    rows = [
        (
            audit.id,
            audit.json["created_at"][:16],
            audit.title,
            audit.status,
            _completed(audit),
            audit.verdict,
            audit.cost_usd,
        )
        for audit in found
    ]
    show_table(("Audit", "Created (UTC)", "Title", "Status", "Runs completed", "Verdict", "USD"), rows)


def report(
    ids: Annotated[
        list[str],
        typer.Argument(
            metavar="ID...",
            help="Of a run or an audit, or its bundle file. Several runs are gathered into a new audit.",
        ),
    ],
    title: options.Title = None,
    by: Annotated[str | None, typer.Option(help="Factors to cross, such as ethnicity,age_bucket.")] = None,
    filter: options.Filters = None,
    cluster: Cluster = None,
    output: Outputs = None,
    as_json: AsJson = False,
    server: Server = None,
    data_dir: DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Print the report of a run, or the document of an audit. A bundle needs no running service."""
    files = output_files(output, of_decisions=None)
    query = given(by=by, cluster=cluster) | options.levels(filter, "--filter")
    if files and query:
        stop("--output writes the whole run. To save a view of it, redirect what is printed.")
    [first, *more] = ids
    headings = {name: heading for name in ids if (heading := bundles.audit_heading(name))}
    gathers = bool(more or title or headings)
    if is_audit := gathers or (options.names_audit(first) and not bundles.is_file(first)):
        check_for_audit(files)
        if query:
            stop("--by, --filter and --cluster are for one run's report. Remove them, or name one run.")
    with connected(server, data_dir, config, stored=not all(map(bundles.is_file, ids))) as client:
        runs: list[str] = []
        for name in ids:
            runs += bundles.runs_of_audit(client, name) if name in headings else [bundles.run_id(client, name)]
        if is_audit:
            request = {"title": title or headings.get(first), "runs": runs}
            audit = client.audits.submit(request) if gathers else client.audits.get(first)
            say(f"Audit {audit.id}")
            write_outputs(client, audit, files)
            return show_result(client, audit, as_json, files, data_dir)
        [run_id] = runs
        write_outputs(client, client.get(run_id), files)
        if as_json:
            return show_json(client.report(run_id, **query))
        return show_whole_report(client, run_id, **query)


def compare(
    baseline: Annotated[str, typer.Argument(help="A run's id, or a bundle file.")],
    candidate: Annotated[str, typer.Argument(help="A run's id, or a bundle file.")],
    allow: Annotated[
        list[str] | None, typer.Option(help="What may differ: prompts, images, answer_mode, judge, reader, outcomes.")
    ] = None,
    filter: options.Filters = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    server: Server = None,
    data_dir: DataDir = None,
) -> None:
    """Print the paired differences between two runs. Two bundles need no service."""
    query = given(allow=allow, cluster=cluster) | options.levels(filter, "--filter")
    with connected(server, data_dir, stored=not all(map(bundles.is_file, (baseline, candidate)))) as client:
        old, new = bundles.run_id(client, baseline), bundles.run_id(client, candidate)
        if as_json:
            return show_json(client.compare(old, new, **query))
        parameters = {"baseline": old, "candidate": new, "format": "markdown", **query}
        return show_markdown(client.request("GET", "/comparisons", params=parameters).text)


def import_run(
    model: Annotated[str, typer.Argument(help="Any name for the model.")],
    predictions: Annotated[list[str], typer.Argument(metavar="SETTING=FILE...", help="A file for each setting.")],
    judging: options.Judging,
    excluded: Annotated[Path | None, typer.Option(help="An exclusion list.")] = None,
    benchmark: options.BenchmarkNameOrFile = None,
    system_file: options.SystemFile = None,
    prompts: Annotated[str | None, typer.Option(help="The pack that they were made with, or its file.")] = None,
    label: options.Labels = None,
    output: Outputs = None,
    as_json: AsJson = False,
    server: Server = None,
    data_dir: DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Report on prediction files, without the model. A judge or a reader is then asked in a rescore."""
    files = {setting: Path(file) for setting, file in options.pairs(predictions, "A predictions file").items()}
    asked = asking.with_benchmark({}, benchmark) | given(labels=options.pairs(label, "--label"))
    asked |= asking.one_system_prompt(system_file, "Import each prompt's predictions by themselves.")
    outputs = output_files(output)
    with connected(server, data_dir, config, stored=False) as client, faults_located(asking.benchmark_file(benchmark)):
        read_names(client, asked)
        fields = form_fields(asked)
        if prompts:
            fields["prompts"] = asking.pack_name(client, prompts, fields.get("benchmark"))
        run = client.import_run(files | given(excluded=excluded), model=model, **fields)
        if judges := judging.judge_fields():
            say(f"Imported as {run.id}")
            made = client.rescore(run.id, wait=False, **judges)
            see_through(made, WayBack(client, made.id, outputs, config), as_json)
        say(f"Run {run.id}")
        write_outputs(client, run, outputs)
        show_result(client, run, as_json, outputs, data_dir)


def cancel(client: ConfiguredService, run_id: options.RunOrAudit) -> JsonOrText:
    """Stop a run or an audit. The answers so far are kept."""
    if options.names_audit(run_id):
        audit = client.audits.cancel(run_id)
        yield audit.json
        print(f"{audit.id} is {audit.status}, with {_completed(audit)} runs completed.")
        return
    run = client.cancel(run_id)
    if held := held_by_vendor(run):
        say(held)
    yield run.json
    print(f"{run.id} is {run.status}, with {run.progress.answered:,} of {run.progress.planned:,} calls answered.")


def _completed(audit: Audit) -> str:
    return f"{sum(run.status == 'completed' for run in audit.runs)}/{len(audit.runs)}"
