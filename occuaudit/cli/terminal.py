"""What the commands show, and how they end."""

import json
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from enum import IntEnum
from typing import NoReturn

import typer

from occuaudit.cli.wording import each_in_options, in_options, subject_in_audit
from occuaudit.client import Client
from occuaudit.errors import OccuAuditError, Problem, StartFailed
from occuaudit.records import Audit, Json, Progress, Run

_LOG_LINE_SECONDS = 10
_WITHOUT_COUNTS = str.maketrans("", "", "0123456789,")


class Exit(IntEnum):
    PASS = 0
    FAIL = 1
    USAGE = 2
    INCONCLUSIVE = 3
    UNFINISHED = 4


def say(message: object) -> None:
    """To standard error, which leaves standard output to the result."""
    print(printable(message), file=sys.stderr, flush=True)


def stop(message: object, code: Exit = Exit.USAGE) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(code)


def refuse(problem: Problem, place: Callable[[Json], str] | None = None) -> NoReturn:
    if problem.status == 401 and problem.json:
        stop("Set OCCUAUDIT_API_KEY to a valid API key.")
    stop(in_options(problem.json, problem.detail, place), Exit.USAGE if problem.status < 500 else Exit.UNFINISHED)


@contextmanager
def explained() -> Iterator[None]:
    """Turn errors into messages and exit codes. None may exit 1, which CI reads as a biased model."""
    try:
        yield
    except (typer.Exit, typer.BadParameter):
        raise
    except Problem as problem:
        refuse(problem)
    except (StartFailed, OSError) as error:
        stop(error)
    except OccuAuditError as error:
        stop(error, Exit.UNFINISHED)
    except Exception:
        stop(traceback.format_exc(), Exit.UNFINISHED)


@contextmanager
def refusals_explained() -> Iterator[None]:
    """For a command that does the work itself, with no service."""
    from evaluation.core.errors import ServiceError, Unavailable
    from storage.errors import StorageError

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


def follow(client: Client, started: Run | Audit) -> Run | Audit:
    """Show a progress bar for each run until all stop. In a log, they are drawn again now and then on new lines."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    words = bars.TextColumn("{task.description}", markup=False)
    shown = bars.Progress(bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), words, console=console)
    warned: set[tuple[int, str]] = set()
    logged = next_reason_at = time.monotonic()

    def show(state: Run | Audit) -> None:
        nonlocal logged, next_reason_at
        for place, (progress, details, notices) in enumerate(_bars_of(state)):
            task = shown.task_ids[place] if place < len(shown.tasks) else shown.add_task("")
            done = progress.answered + progress.failed
            shown.update(task, total=progress.planned, completed=done, description=details)
            # On a line of its own, where the bar has no room for it.
            if progress.retry_reason and time.monotonic() >= next_reason_at:
                next_reason_at = time.monotonic() + _LOG_LINE_SECONDS
                say(f"Retrying {progress.retrying} of the calls. The latest failure: {progress.retry_reason}")
            for notice in notices:
                # The same warning comes back with new counts in it.
                if (kind := (place, notice.translate(_WITHOUT_COUNTS))) not in warned and not state.stopped:
                    warned.add(kind)
                    say(f"Warning: {notice}")
        if not console.is_terminal and not state.stopped and time.monotonic() - logged > _LOG_LINE_SECONDS:
            logged = time.monotonic()
            console.print(shown.get_renderable())

    with shown:
        return (client if isinstance(started, Run) else client.audits).wait(started.id, show)


def _bars_of(state: Run | Audit) -> Iterator[tuple[Progress, str, list[str]]]:
    """Give each run's progress, the words beside its bar, and its warnings."""
    if isinstance(state, Run):
        yield state.progress, _details(state), [*each_in_options([state.json], "warnings"), *_hindrances(state.json)]
        return
    several = len({run.benchmark for run in state.runs}) > 1
    for run, sent in zip(state.runs, state.json["runs"], strict=True):
        name = printable(subject_in_audit(sent) + f" on {run.benchmark}" * several)
        progress = run.progress or Progress(planned=1, answered=0, cached=0, failed=0)
        notices = [f"{name}: {notice}" for notice in _hindrances(sent)]
        yield progress, ", ".join([f"{name}: {run.status}", *_counts(progress)]), notices


def held_by_vendor(run: Run) -> str:
    """For a run that has stopped. Empty if nothing is held."""
    if not run.progress.submitted:
        return ""
    return f"It has {_submitted(run.progress)}. A running service collects their answers, and so does a resume."


def printable(value: object) -> str:
    """A vendor's message may hold terminal codes."""
    return "".join(character for character in str(value) if character.isprintable() or character == "\n")


def one_line(value: object) -> str:
    """For text that a stranger wrote, which must not begin a line of its own, by a line break or by padding."""
    return " ".join(printable(" ".join(str(value).split())).split())


def _hindrances(run: Json) -> list[str]:
    """Say why a run, alone or in an audit, has stopped or is waiting."""
    progress = run["progress"] or {"waiting": None}
    return list(filter(None, [in_options(run, run["reason"]), in_options(progress, progress["waiting"])]))


def _details(run: Run) -> str:
    parts = [run.status, *_counts(run.progress)]
    if downloads := run.json["progress"]["downloads"]:
        parts.append(f"{downloads['done']}/{downloads['total']} images downloaded")
    if run.cost_usd:
        parts.append(f"${run.cost_usd:.4f}")
    return ", ".join(parts)


def _counts(progress: Progress) -> list[str]:
    counts = {"cached": progress.cached, "failed": progress.failed, "retrying": progress.retrying}
    parts = [f"{count} {name}" for name, count in counts.items() if count]
    if progress.submitted:
        parts.append(_submitted(progress))
    if progress.throttled:
        parts.append("throttled")
    return parts


def _submitted(progress: Progress) -> str:
    since = datetime.fromisoformat(str(progress.submitted_since))
    return f"{progress.submitted:,} calls at the vendor since {since:%Y-%m-%d %H:%M} UTC"
