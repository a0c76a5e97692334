"""The operator's commands for the stored data."""

from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli.commands import JsonOrText
from occuaudit.cli.options import ConfigFile, DataDir, Server, ServiceOrFolder, connected, pairs
from occuaudit.cli.terminal import refusals_explained, say, show_table, stop
from occuaudit.records import Json


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip to write.")],
    server: Server = None,
    data_dir: DataDir = None,
) -> None:
    """Save every project's runs, responses and uploads. The service goes on working."""
    if not file.parent.is_dir():
        stop(f"Cannot write {file}. Check that its folder exists.")
    with connected(server, data_dir) as client:
        client.backup(file)
    say(f"Saved {file}")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From `occuaudit backup`.")],
    data_dir: Annotated[Path, typer.Option(file_okay=False, help="A new or empty folder.")],
) -> None:
    """Make a data folder from a backup. It spends nothing until `confirm-restore`."""
    from evaluation.operations import backups

    with refusals_explained():
        held = backups.restore(file, data_dir)
    say(f"Restored into {data_dir}")
    _show_restore(held.model_dump(mode="json"))


def confirm_restore(
    spent: Annotated[
        list[str] | None,
        typer.Option(metavar="PROJECT=USD", help="This month's bill, less what `usage` shows as spent. Repeatable."),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A run, schedule, key or webhook that must not go on. Repeatable."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what is held, and change nothing.")] = False,
    server: Server = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> JsonOrText:
    """Let a restored service go on. Stop the old one first."""
    asked = {"spent_usd": pairs(spent, "--spent"), "without": without or []}
    with connected(server, data_dir, config) as client:
        found = client.call("GET", "/restore") if dry_run else client.call("POST", "/restore/confirm", json=asked)
    yield found
    _show_restore(found)
    if data_dir and not dry_run:
        say(f"Runs and schedules go on when you start `occuaudit serve` on {data_dir}.")


def _show_restore(found: Json) -> None:
    say(found["summary"])
    if found["held"]:
        say("These go on:" if found["confirmed_at"] else "These are held:")
        rows = [[each[field] for field in ("kind", "id", "project", "name")] for each in found["held"]]
        show_table(("Kind", "Id", "Project", "Name"), rows)
    if not found["confirmed_at"]:
        say(
            "Stop the old service, and then run `occuaudit confirm-restore` with --data-dir or --server. Give it "
            "--spent PROJECT=USD, which is each project's bill for this month less what `occuaudit usage` shows as "
            "spent, or its cap will not count that. Give it --without ID for "
            "whatever was cancelled, paused, revoked or deleted since."
        )


def prune(
    client: ServiceOrFolder,
    older_than_days: Annotated[float, typer.Option(min=0, help="Keep everything newer.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
) -> JsonOrText:
    """Remove old cached responses that no run uses. Deleted runs leave such responses."""
    pruned = client.call("POST", "/prune", json={"older_than_days": older_than_days, "dry_run": dry_run})
    yield pruned
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {pruned['responses']:,} responses, which cost ${pruned['cost_usd']:.2f}.")
