import json
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.terminal import Exit, follow, say, show_markdown, stop
from occuaudit.client import Client
from occuaudit.errors import OccuAuditError, Problem
from occuaudit.temporary import temporary_service

MODEL = "local/HuggingFaceTB/SmolVLM-256M-Instruct"
_HUB_PAIRS = 8
_FOLDER_PAIRS = 24


def demo(
    dataset: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder in the benchmark's layout. Default: the Hub."),
    ] = None,
) -> None:
    """Audit a small local model on a few pairs, and print the report. Needs the `local` extra, and no key."""
    # This model ignores the answer format, so its options are scored. At full size it would take ten times as long.
    request: dict[str, Any] = {"model": MODEL, "answer_mode": "score", "generation": {"max_image_edge": 512}}
    with tempfile.TemporaryDirectory(prefix="occuaudit-") as folder:
        config = Path(folder) / "occuaudit.toml"
        config.write_text(
            f"[datasets.demo]\npath = {json.dumps(str(dataset.resolve()), ensure_ascii=False)}" if dataset else "",
            encoding="utf-8",
        )
        try:
            with temporary_service(config) as client:
                request |= _images(
                    client, "demo" if dataset else "occubiasbench", _FOLDER_PAIRS if dataset else _HUB_PAIRS
                )
                say(f"POST {client.url}/runs {json.dumps(request)}")
                run = follow(client, client.submit(request))
                if run.status != "completed":
                    stop(f"The run is {run.status}. {run.reason}", Exit.UNFINISHED)
                show_markdown(client.report_text(run.id))
        except OccuAuditError as error:
            stop(error, Exit.UNFINISHED)


def _images(client: Client, name: str, most_pairs: int) -> dict[str, Any]:
    try:
        counts = client.request("GET", f"/datasets/{name}").json()["counts"]
    except Problem as problem:
        if problem.status != 503:
            raise
        say(f"{problem.detail}\nUsing `smoke` instead: drawings that check the set-up, and are not the benchmark.")
        return {"dataset": "smoke"}
    larger = counts["complete_pairs"] + counts["incomplete_pairs"] > most_pairs
    return {"dataset": name, **({"sample": {"pairs": most_pairs}} if larger else {})}
