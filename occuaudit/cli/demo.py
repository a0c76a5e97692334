import json
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.launch import see_through
from occuaudit.cli.options import DataDir, connected, dataset_at
from occuaudit.cli.outputs import Outputs, output_files
from occuaudit.cli.terminal import say
from occuaudit.cli.way_back import WayBack
from occuaudit.client import Client
from occuaudit.errors import Problem

MODEL = "local/HuggingFaceTB/SmolVLM-256M-Instruct"
_HUB_PAIRS = 8
_FOLDER_PAIRS = 24


def demo(
    dataset: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder in the benchmark's layout. Default: the Hub."),
    ] = None,
    output: Outputs = None,
    data_dir: DataDir = None,
) -> None:
    """Audit a small local model on a few pairs. It saves the report's page. Needs the `local` extra."""
    files = [(form, file.absolute()) for form, file in output_files(output or ["occuaudit-demo.html"])]
    # This model ignores the answer format, so its options are scored. At full size it would take ten times as long.
    request: dict[str, Any] = {"model": MODEL, "answer_mode": "score", "generation": {"max_image_edge": 512}}
    path = str(dataset.absolute()) if dataset else None
    datasets = dataset_at(path)
    with connected(None, data_dir, stored=False, datasets=datasets) as client:
        request |= _images(client, next(iter(datasets), "occubiasbench"), _FOLDER_PAIRS if path else _HUB_PAIRS)
        say(f"POST /runs {json.dumps(request)}")
        say(f"The report will be saved as {' and '.join(str(file) for _, file in files)}")
        run = client.submit(request)
        see_through(run, WayBack(client, run.id, files, dataset=path), as_json=False)


def _images(client: Client, name: str, most_pairs: int) -> dict[str, Any]:
    try:
        counts = client.call("GET", f"/datasets/{name}")["counts"]
    except Problem as problem:
        if problem.status != 503:
            raise
        say(f"{problem.detail}\nUsing `smoke` instead: drawings that check the set-up, and are not the benchmark.")
        return {"dataset": "smoke"}
    larger = counts["complete_pairs"] + counts["incomplete_pairs"] > most_pairs
    return {"dataset": name, **({"sample": {"pairs": most_pairs}} if larger else {})}
