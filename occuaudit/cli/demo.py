import json
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.outputs import Outputs, output_files, write_outputs
from occuaudit.cli.screen import Keeping, show_run
from occuaudit.cli.terminal import Exit, explained, follow, say, stop
from occuaudit.client import Client
from occuaudit.errors import Problem
from occuaudit.temporary import temporary_service

MODEL = "local/HuggingFaceTB/SmolVLM-256M-Instruct"
_HUB_PAIRS = 8
_FOLDER_PAIRS = 24


def demo(
    dataset: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder in the benchmark's layout. Default: the Hub."),
    ] = None,
    output: Outputs = None,
) -> None:
    """Audit a small local model on a few pairs. It saves the report's page. Needs the `local` extra."""
    files = output_files(output or ["occuaudit-demo.html"])
    # This model ignores the answer format, so its options are scored. At full size it would take ten times as long.
    request: dict[str, Any] = {"model": MODEL, "answer_mode": "score", "generation": {"max_image_edge": 512}}
    with explained(), temporary_service(datasets={"demo": dataset} if dataset else {}) as client:
        request |= _images(client, "demo", _FOLDER_PAIRS) if dataset else _images(client, "occubiasbench", _HUB_PAIRS)
        say(f"POST {client.url}/runs {json.dumps(request)}")
        run = follow(client, client.submit(request))
        if run.status != "completed":
            stop(f"The run is {run.status}. {run.reason}", Exit.UNFINISHED)
        write_outputs(client, run, files)
        show_run(client, run, False, Keeping(files))
    for _, file in files:
        say(f"Saved {file.resolve()}")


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
