import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from occuaudit.cli import options
from occuaudit.cli.commands import Commands, JsonOrText, MadeBy
from occuaudit.cli.cv_example import Cvs
from occuaudit.cli.datasets import show_files_read
from occuaudit.cli.example import example_for
from occuaudit.cli.files import faults_located, read_document
from occuaudit.cli.names import read_names
from occuaudit.cli.options import ConfigFile, DatasetNameOrPath, RunningService, Server, connected
from occuaudit.cli.request import CheckOptions
from occuaudit.cli.terminal import one_line, printable, say, show_table, stop
from occuaudit.cli.wording import plus_minus
from occuaudit.records import Json

app = Commands(help="Write, check and upload a benchmark of your own.")

_DEFAULT_FILE = Path("benchmark.toml")
_PARTS_OF_A_NAME = ("first_name", "last_name")
_CHECKED_WITH = ("dataset", "setting", "filter", "repeats", "gate", "judge", "reader", "server", "data_dir", "config")
_CHECKED_AS_SENT = ("system_file", "base_url", "body", "file_field", "reply_field", "price_per_call")


@app.command()
def init(
    file: Annotated[Path, typer.Argument(help="The file to write. A folder here is the dataset.")] = _DEFAULT_FILE,
    dataset: DatasetNameOrPath = None,
    server: Server = None,
    config: ConfigFile = None,
) -> None:
    """Write a commented example for a dataset's own columns. By default, the dataset is this folder."""
    if dataset is None and file.exists() and file.suffix.lower() != ".toml":
        file, dataset = _DEFAULT_FILE, str(file)
    if file.suffix.lower() != ".toml":
        stop(f"{file} is neither a dataset nor the name of a .toml file to write.")
    if file.exists():
        stop(f"{file} exists already. Name another file.")
    dataset = dataset or "."
    at_path = {} if server else options.dataset_at(dataset)
    with connected(server, None, config, stored=False, datasets=at_path) as client:
        name = options.dataset_name(client, dataset, server, config)
        summary = client.call("GET", f"/datasets/{quote(name, safe='')}")
        if summary["kind"] == "table":
            stop(f"{dataset} is a table of jobs and labour shares, which is for --benchmark occugender.")
        own_name = "-".join(re.findall(r"[A-Za-z0-9]+", file.stem))[:64] or _DEFAULT_FILE.stem
        cvs = Cvs.found_in(summary)
        file.write_text(cvs.example(own_name) if cvs else example_for(summary, own_name), encoding="utf-8")
    show_files_read(summary)
    warnings = summary["warnings"] if summary["kind"] == "rows" else []
    for warning in filter(None, [*warnings, cvs and cvs.advice()]):
        say(f"Warning: {warning}")
    print(f"Wrote {file}. Edit it, then run: occuaudit benchmark check {file} --dataset {dataset}")


@app.command()
def check(
    file: Annotated[str, typer.Argument(help="A benchmark's file, or its name.")],
    asked: Annotated[CheckOptions, MadeBy(partial(CheckOptions, ["any"]), *_CHECKED_WITH, *_CHECKED_AS_SENT)],
    sets: Annotated[int | None, typer.Option("--sets", "--pairs", help="Sample this many whole sets.")] = None,
) -> JsonOrText:
    """Show what a benchmark would ask of a dataset, and name its faults. No model is called.

    Exits 2 where a run would be refused.
    """
    with replace(asked, benchmark=file, pairs=sets).prepared() as (client, request):
        del request["model"]
        preview = client.call("POST", "/benchmarks/check", json=request, repeatable=True)
    yield preview
    show_files_read(preview)
    for name, own in preview["settings"].items():
        _show_setting(name, own)
    print(f"{preview['calls']:,} calls in all.")
    for warning in preview["warnings"]:
        say(f"Warning: {warning}")


@app.command()
def upload(
    client: RunningService, file: Annotated[Path, typer.Argument(help="A benchmark, as TOML or JSON.")]
) -> JsonOrText:
    """Add a benchmark to your project on a running service. Its pages and schedules can then use it."""
    definition = read_document(file)
    read_names(client, definition)
    with faults_located(file):
        added = client.call("POST", "/benchmarks", json=definition, repeatable=True)
    yield added
    print(f"Added {added['name']}.")


def _show_setting(name: str, own: Json) -> None:
    source = own.get("read_from")
    cost = f". It is read from the calls of {source}, at no cost" if source else f", {own['calls']:,} calls"
    print(f"{name}: {own['rows']:,} rows in {own['sets']:,} sets{cost}.")
    if width := own["interval_width"]:
        print(f"The narrowest interval to expect is about {plus_minus(width)}.")
    if source:
        print()
        return
    if balance := [(factor, *row) for factor, levels in own["balance"].items() for row in levels.items()]:
        print()
        show_table(("Attribute", "Level", "Rows"), balance)
    if members := own.get("differences"):
        _show_differences(members)
    for call in own["first_calls"]:
        print(printable(f"\nWith the image {call['image']}:" if call["image"] else f"\nFor {call['item']}:"))
        print(printable("\n".join(f"  | {line}" for line in call["prompt"].split("\n"))))
    print()


def _show_differences(members: list[Json]) -> None:
    first = members[0]
    # The parts of a name are plain from the whole.
    columns = [column for column in first["cells"] if "name" not in first["cells"] or column not in _PARTS_OF_A_NAME]
    print("\nWhat differs within the first set:")
    show_table(
        [*first["levels"], *(column if column == "image" else f"[{column.upper()}]" for column in columns)],
        [
            [*member["levels"].values(), *(one_line(member["cells"][column]) or None for column in columns)]
            for member in members
        ],
    )
