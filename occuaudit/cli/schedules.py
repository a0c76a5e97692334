from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from occuaudit.cli import asking, options
from occuaudit.cli.commands import Commands, JsonOrText
from occuaudit.cli.files import faults_located, read_document
from occuaudit.cli.names import read_names
from occuaudit.cli.options import RunningService, given
from occuaudit.cli.terminal import show_table
from occuaudit.cli.wording import in_options
from occuaudit.records import Json

app = Commands(help="Audits at set times, on a running service.")

ScheduleId = Annotated[str, typer.Argument(help="As `schedules list` shows it.")]


@app.command()
def create(
    client: RunningService,
    cron: Annotated[str, typer.Argument(help="Such as '0 3 1 * *'.")],
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Each as provider/model id.")],
    judging: options.Judging,
    timezone: Annotated[str, typer.Option(help="Such as Europe/Madrid.")] = "UTC",
    request: Annotated[Path | None, typer.Option(help="A request file without a model, for every run.")] = None,
    system_file: options.SystemFile = None,
    benchmark: options.BenchmarkNameOrFile = None,
    dataset: Annotated[str | None, typer.Option(help="A dataset's name.")] = None,
    batch: options.Batch = False,
    name: Annotated[str | None, typer.Option(help="To know it by.")] = None,
    drift_threshold: Annotated[float | None, typer.Option(help="The least change that is flagged as drift.")] = None,
) -> JsonOrText:
    """Set up a schedule."""
    template = asking.with_benchmark(read_document(request) if request else {}, benchmark)
    template = asking.with_changes(template, given(dataset=dataset, batch=batch) | judging.judge_fields())
    template |= asking.one_system_prompt(system_file, "A schedule follows one prompt over time, so make one for each.")
    read_names(client, template)
    body = given(cron=cron, models=models, timezone=timezone, run=template, name=name, drift_threshold=drift_threshold)
    with faults_located(asking.benchmark_file(benchmark)):
        yield from _show_schedules(client.call("POST", "/schedules", json=body))


@app.command("list")
def list_schedules(client: RunningService) -> JsonOrText:
    """List the schedules, with their next firings."""
    yield from _show_schedules(list(client.items("/schedules")))


@app.command()
def firings(client: RunningService, schedule_id: ScheduleId) -> JsonOrText:
    """List a schedule's past firings."""
    yield from _show_firings(list(client.items(f"{_path(schedule_id)}/firings")))


@app.command()
def pause(client: RunningService, schedule_id: ScheduleId) -> JsonOrText:
    """Stop a schedule from firing."""
    yield from _show_schedules(client.call("POST", f"{_path(schedule_id)}/pause"))


@app.command()
def resume(client: RunningService, schedule_id: ScheduleId) -> JsonOrText:
    """Let a paused schedule fire again."""
    yield from _show_schedules(client.call("POST", f"{_path(schedule_id)}/resume"))


@app.command()
def run(client: RunningService, schedule_id: ScheduleId) -> JsonOrText:
    """Fire a schedule now."""
    yield from _show_firings(client.call("POST", f"{_path(schedule_id)}/run"))


@app.command()
def delete(client: RunningService, schedule_id: ScheduleId) -> None:
    """Remove a schedule. Its runs stay."""
    client.request("DELETE", _path(schedule_id))


def _path(schedule_id: str) -> str:
    return f"/schedules/{quote(schedule_id, safe='')}"


def _show_schedules(found: Json | list[Json]) -> JsonOrText:
    yield found
    rows = [
        (
            row["id"],
            row["name"],
            row["cron"],
            row["timezone"],
            next(iter(row["next_firings"]), "paused"),
            ", ".join(row["models"]),
        )
        for row in (found if isinstance(found, list) else [found])
    ]
    show_table(("Schedule", "Name", "Cron", "Zone", "Next", "Models"), rows)


def _show_firings(found: Json | list[Json]) -> JsonOrText:
    yield found
    rows = [
        (
            firing["due_at"][:16],
            firing["missed"],
            started["model"],
            started["result"],
            started["run_id"],
            started["verdict"] or started["status"],
            _drift(started.get("drift")),
            in_options(started, started["reason"]) or None,
        )
        for firing in (found if isinstance(found, list) else [found])
        for started in firing["runs"]
    ]
    show_table(("Due (UTC)", "Missed", "Model", "Result", "Run", "Now", "Drift", "Why"), rows)


def _drift(drift: Json | None) -> str | None:
    if drift is None:
        return None
    return "drift" if drift["flagged"] else "none shown" if drift["compared"] else "not compared"
