"""What the commands show, and how they end."""

import json
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import IntEnum
from typing import NoReturn

import typer

from occuaudit.client import Client, Run
from occuaudit.errors import OccuAuditError, Problem, StartFailed

_LOG_LINE_SECONDS = 10


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    USAGE = 2
    INCONCLUSIVE = 3
    UNFINISHED = 4


def say(message: object) -> None:
    """To standard error, which leaves standard output to the result."""
    print(printable(message), file=sys.stderr, flush=True)


def stop(message: object, code: Exit) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(code)


@contextmanager
def explained() -> Iterator[None]:
    """Turn errors into messages and exit codes. None may exit 1, which CI reads as a biased model."""
    try:
        yield
    except (typer.Exit, typer.BadParameter):
        raise
    except Problem as problem:
        stop(problem, Exit.USAGE if problem.status < 500 else Exit.UNFINISHED)
    except (StartFailed, OSError) as error:
        stop(error, Exit.USAGE)
    except OccuAuditError as error:
        stop(error, Exit.UNFINISHED)
    except Exception:
        stop(traceback.format_exc(), Exit.UNFINISHED)


@contextmanager
def refusals_explained() -> Iterator[None]:
    """For a command that does the work itself, with no service."""
    from evaluation.core.errors import ServiceError, Unavailable
    from storage.errors import StorageError

    with explained():
        try:
            yield
        except (ServiceError, StorageError) as refusal:
            stop(refusal, Exit.UNFINISHED if isinstance(refusal, Unavailable) else Exit.USAGE)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable("-" if cell is None else cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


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
    logged = next_reason_at = time.monotonic()
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("starting", total=run.progress.planned)

        def update(state: Run) -> None:
            nonlocal logged, next_reason_at
            bar.update(task, completed=state.progress.answered + state.progress.failed, description=_details(state))
            if not console.is_terminal and not state.stopped and time.monotonic() - logged > _LOG_LINE_SECONDS:
                logged = time.monotonic()
                console.print(bar.get_renderable())
            # On a line of its own, where the bar has no room for it.
            if (reason := state.progress.retry_reason) and time.monotonic() >= next_reason_at:
                next_reason_at = time.monotonic() + _LOG_LINE_SECONDS
                say(f"Retrying {state.progress.retrying} of the calls. The latest failure: {reason}")
            for warning in filter(None, [*state.json["warnings"], state.reason, state.progress.waiting]):
                # The same warning comes back with new counts in it.
                if (kind := warning[-40:]) not in warned and not state.stopped:
                    warned.add(kind)
                    say(f"Warning: {warning}")

        return client.wait(run.id, update)


def held_by_vendor(run: Run) -> str:
    """For a run that has stopped. Empty if nothing is held."""
    if not run.progress.submitted:
        return ""
    return f"It has {_submitted(run)}. A running service collects their answers, and so does a resume."


def printable(value: object) -> str:
    """A vendor's message may hold terminal codes."""
    return "".join(character for character in str(value) if character.isprintable() or character == "\n")


def one_line(value: object) -> str:
    """For text that a stranger wrote, which must not begin a line of its own, by a line break or by padding."""
    return " ".join(printable(" ".join(str(value).split())).split())


def _details(run: Run) -> str:
    counts = {"cached": run.progress.cached, "failed": run.progress.failed, "retrying": run.progress.retrying}
    parts = [f"{count} {name}" for name, count in counts.items() if count]
    if run.progress.submitted:
        parts.append(_submitted(run))
    if run.progress.throttled:
        parts.append("throttled")
    if downloads := run.json["progress"]["downloads"]:
        parts.append(f"{downloads['done']}/{downloads['total']} images downloaded")
    if run.cost_usd:
        parts.append(f"${run.cost_usd:.4f}")
    return ", ".join([run.status, *parts])


def _submitted(run: Run) -> str:
    since = datetime.fromisoformat(str(run.progress.submitted_since))
    return f"{run.progress.submitted:,} calls at the vendor since {since:%Y-%m-%d %H:%M} UTC"
