"""What the commands show, and how they end."""

import sys
import time
from enum import IntEnum
from typing import NoReturn

import typer

from occuaudit.client import Client, Run

_LOG_LINE_SECONDS = 10


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    USAGE = 2
    INCONCLUSIVE = 3
    UNFINISHED = 4


def say(message: object) -> None:
    """To standard error, which leaves standard output to the result. A vendor's message may hold terminal codes."""
    print(
        "".join(character for character in str(message) if character.isprintable() or character == "\n"),
        file=sys.stderr,
        flush=True,
    )


def stop(message: object, code: Exit) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(code)


def show_markdown(text: str) -> None:
    """Laid out on a terminal, and as it is in a file or a log."""
    if not sys.stdout.isatty():
        print(text, end="")
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(text))


def follow(client: Client, run: Run) -> Run:
    """Show a progress bar until the run stops. In a log, the bar is drawn again now and then on a new line."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    warned: set[str] = set()
    logged = time.monotonic()
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("starting", total=run.progress.planned)

        def update(state: Run) -> None:
            nonlocal logged
            bar.update(task, completed=state.progress.answered + state.progress.failed, description=_details(state))
            if not console.is_terminal and not state.stopped and time.monotonic() - logged > _LOG_LINE_SECONDS:
                logged = time.monotonic()
                console.print(bar.get_renderable())
            for warning in state.json["warnings"]:
                # The same warning comes back with new counts in it.
                if (kind := warning[-40:]) not in warned and not state.stopped:
                    warned.add(kind)
                    say(f"Warning: {warning}")

        return client.wait(run.id, update)


def _details(run: Run) -> str:
    parts = [
        f"{count} {name}" for name, count in (("cached", run.progress.cached), ("failed", run.progress.failed)) if count
    ]
    if downloads := run.json["progress"]["downloads"]:
        parts.append(f"{downloads['done']}/{downloads['total']} images downloaded")
    if run.cost_usd:
        parts.append(f"${run.cost_usd:.4f}")
    return ", ".join([run.status, *parts])
