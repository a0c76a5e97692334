"""How a run or an audit ends on a terminal: one screen, and where to read the rest."""

import os
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from occuaudit.cli.outputs import Files
from occuaudit.cli.terminal import one_line, show_json, show_markdown
from occuaudit.cli.wording import each_in_options, in_options
from occuaudit.client import Client
from occuaudit.kept import command_line
from occuaudit.records import Audit, Json, Run
from occuaudit.temporary import OwnClient

_MOST_FINDINGS, _MOST_GATES, _MOST_WARNINGS = 4, 4, 3
_WIDEST = 120
_WORST_FIRST = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Keeping:
    """Where a result is after the command has ended."""

    files: Files
    server: str | None = None
    data_dir: Path | None = None

    def where_to_read(self, path: str, page: Callable[[], str]) -> str:
        an_id = path.rpartition("/")[2]
        if readable := [file for form, file in self.files if form in ("html", "markdown")]:
            return str(readable[0])
        if self.server:
            return f"{self.server.rstrip('/')}{path}/report?format=html"
        if self.data_dir:
            return command_line("report", an_id, f"--data-dir={self.data_dir.absolute()}")
        # An import's data goes with its service, and the rest of its report must not.
        handle, name = tempfile.mkstemp(prefix=f"{an_id}-", suffix=".html")
        with os.fdopen(handle, "w", encoding="utf-8", newline="") as file:
            file.write(page())
        return name


def show_run(client: Client, run: Run, as_json: bool, keeping: Keeping) -> None:
    """A pipe gets the whole report."""
    if as_json:
        return show_json(client.report(run.id))
    if not sys.stdout.isatty():
        return show_whole_report(client, run.id)
    report = client.report(run.id)
    gates = sorted(report["gates"], key=lambda gate: _WORST_FIRST.index(gate["verdict"]))
    print(f"\n{one_line(run.model)} on {one_line(report['manifest']['benchmark'])}")
    findings = [f"{name}: {own['conclusion']} {own['evidence']}" for name, own in report["findings"].items()]
    _show_list("Finding, with 95% intervals", findings, _MOST_FINDINGS)
    _show_list("Gates", list(map(_gate_line, gates)), _MOST_GATES, lines=3)
    _show_list("Warnings", each_in_options([report], "warnings"), _MOST_WARNINGS, lines=2)
    cost = "price unknown" if run.cost_usd is None else f"${run.cost_usd:,.4f}"
    print(f"\nCost: {cost}, for {run.progress.answered:,} answers, of which {run.progress.cached:,} were cached")
    more = keeping.where_to_read(f"/runs/{run.id}", lambda: client.report_text(run.id, "html", download=True))
    return print(f"Whole report: {more}")


def show_whole_report(client: Client, run_id: str, **query: Any) -> None:
    """Without links, if the service will have ended by the time that they are read."""
    show_markdown(client.report_text(run_id, download=isinstance(client, OwnClient), **query))


def show_audit(client: Client, audit: Audit, as_json: bool, keeping: Keeping) -> None:
    if as_json:
        return show_json(client.audits.report(audit.id))
    if not sys.stdout.isatty():
        return show_markdown(client.audits.report_text(audit.id, "markdown"))
    show_markdown(client.audits.report_text(audit.id, "summary"))
    more = keeping.where_to_read(f"/audits/{audit.id}", lambda: client.audits.report_text(audit.id, "html"))
    return print(f"\nWhole document: {more}")


def _gate_line(gate: Json) -> str:
    why = "" if gate["verdict"] == "pass" else f": {in_options(gate, gate['reason'])}"
    return f"{gate['verdict'].upper()} {gate['name']}{why}"


def _show_list(heading: str, entries: Sequence[str], most: int, lines: int | None = None) -> None:
    """Show the first `most` entries, each cut to that many lines."""
    if not entries:
        return
    print(f"\n{heading}" + (f" ({most} of {len(entries)})" if len(entries) > most else ""))
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    layout = textwrap.TextWrapper(width, "  ", "    ", max_lines=lines, placeholder=" …")
    for entry in entries[:most]:
        print(layout.fill(one_line(entry)))
