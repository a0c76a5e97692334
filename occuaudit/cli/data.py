"""The operator's commands for the stored data."""

from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli.options import AsJson, DataDir, Server, connected
from occuaudit.cli.terminal import Exit, refusals_explained, say, show_json, stop


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip to write.")],
    server: Server = None,
    data_dir: DataDir = None,
) -> None:
    """Save every project's runs, responses and uploads. The service goes on working."""
    if not file.parent.is_dir():
        stop(f"Cannot write {file}. Check that its folder exists.", Exit.USAGE)
    with connected(server, data_dir) as client:
        client.backup(file)
    say(f"Saved {file}")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="From `occuaudit backup`.")],
    data_dir: Annotated[Path, typer.Option(file_okay=False, help="A new or empty folder.")],
) -> None:
    """Make a data folder from a backup. Runs that were under way continue when a service starts on it."""
    from evaluation.operations import backups

    with refusals_explained():
        backups.restore(file, data_dir)
    say(f"Restored into {data_dir}")


def prune(
    older_than_days: Annotated[float, typer.Option(min=0, help="Keep everything newer.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and remove nothing.")] = False,
    as_json: AsJson = False,
    server: Server = None,
    data_dir: DataDir = None,
) -> None:
    """Remove old cached responses that no run uses. Deleted runs leave such responses."""
    with connected(server, data_dir) as client:
        pruned = client.call("POST", "/prune", json={"older_than_days": older_than_days, "dry_run": dry_run})
    if as_json:
        return show_json(pruned)
    verb = "Would remove" if dry_run else "Removed"
    return print(f"{verb} {pruned['responses']:,} responses, which cost ${pruned['cost_usd']:.2f}.")
