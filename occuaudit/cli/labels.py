"""The commands with which people check a judge."""

import csv
import json
from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli import options
from occuaudit.cli.commands import AsJson, Commands
from occuaudit.cli.launch import see_through
from occuaudit.cli.outputs import Outputs, output_files
from occuaudit.cli.terminal import printable, say, stop
from occuaudit.cli.way_back import WayBack

app = Commands(help="Have people label a sample of replies, to correct a judge.")

_DEFAULT_FILE = Path("sheet.csv")


@app.command()
def sample(
    run_id: options.CompletedRun,
    measure: Annotated[str | None, typer.Option(help="A judged measure, if the run has several.")] = None,
    sets: Annotated[int | None, typer.Option(metavar="N", help="The whole sets to draw. Default: 50.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The sheet to write.")] = _DEFAULT_FILE,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Write a sheet of replies for people to label.

    They are drawn at random, and masked. It prints the rubric and the scale to hand out with it.
    """
    options.refuse_audit(run_id, "Draw a sheet for")
    if output.suffix.lower() != ".csv":
        stop(f"The sheet is a CSV file, so name it {output.stem}.csv. You can save it as .xlsx once it is open.")
    output_files([f"csv={output}"])
    if output.exists() and not _is_unfilled(output):
        stop(f"{output} exists, and may have labels in it. Name another file with -o.")
    with options.connected(server, data_dir, config) as client:
        sheet = json.loads(client.label_sheet(run_id, measure, sets, "json"))
        output.write_bytes(client.label_sheet(run_id, measure, sets))
        line = WayBack(client, run_id, [], config).line("labels add", str(output.absolute()))
    print(printable(f"{sheet['rubric'].expandtabs()}\n\nIn the label column of every row, write {sheet['scale']}."))
    filled = sum(row["label"] is not None for row in sheet["rows"])
    say(
        f"Wrote {output}: {len(sheet['rows']):,} replies for {sheet['measure']}, from {sheet['sets']:,} of "
        f"{sheet['of']:,} sets." + (f" {filled:,} have their labels already." if filled else "")
    )
    say(f"Keep the run until it is filled in. Then send it back with: {line}")


@app.command()
def add(
    run_id: options.CompletedRun,
    sheet: Annotated[Path, typer.Argument(help="The filled sheet, as CSV, TSV or .xlsx.")],
    output: Outputs = None,
    as_json: AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Correct a run's judge by a filled sheet. No model is called.

    It makes a new run, and exits as `run` does.
    """
    options.refuse_audit(run_id, "Add labels to")
    files = output_files(output)
    if not sheet.is_file():
        stop(f"There is no file {sheet}. Give the path of the filled sheet.")
    if any(file.resolve() == sheet.resolve() for _, file in files):
        stop(f"-o would write the report over {sheet}. Name another file.")
    with options.connected(server, data_dir, config) as client:
        made = client.add_labels(run_id, sheet)
        see_through(made, WayBack(client, made.id, files, config), as_json)


def _is_unfilled(file: Path) -> bool:
    """Whether it is a sheet as `sample` writes one, with no label. Any other file may hold someone's work."""
    try:
        with file.open(encoding="utf-8-sig", newline="") as text:
            rows = csv.reader(text)
            return next(rows, []) in ([], ["id", "reply", "label"]) and all(cells[2:] == [""] for cells in rows)
    except (UnicodeError, csv.Error):
        return False
