"""How a run or an audit ends on a terminal: one screen, and where to read the rest."""

import shutil
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from occuaudit.cli.outputs import Files, report_alone
from occuaudit.cli.terminal import one_line, show_json, show_markdown
from occuaudit.cli.wording import each_in_options, in_options, subject_of
from occuaudit.client import Client
from occuaudit.kept import command_line
from occuaudit.records import Audit, Json, Run
from occuaudit.temporary import OwnClient

_MOST_FINDINGS, _MOST_GATES, _MOST_WARNINGS = 4, 4, 3
_LINES_OF_FINDINGS = 12
_WIDEST = 120
_WORST_FIRST = ("fail", "inconclusive", "pass")


def show_result(client: Client, found: Run | Audit, as_json: bool, files: Files, data_dir: Path | None) -> None:
    """A pipe gets the whole report. `data_dir` is the folder of the client's own service, if that folder stays."""
    if as_json:
        show_json((client if isinstance(found, Run) else client.audits).report(found.id))
    elif isinstance(found, Audit):
        show_markdown(client.audits.report_text(found.id, "summary" if sys.stdout.isatty() else "markdown"))
        if sys.stdout.isatty():
            print(f"\nWhole document: {_where_to_read(client, found, files, data_dir)}")
    elif sys.stdout.isatty():
        _show_summary(found, client.report(found.id))
        print(f"Whole report: {_where_to_read(client, found, files, data_dir)}")
    else:
        show_whole_report(client, found.id)


def _show_summary(run: Run, report: Json) -> None:
    gates = sorted(report["gates"], key=lambda gate: _WORST_FIRST.index(gate["verdict"]))
    print(f"\n{one_line(subject_of(run.json['request']))} on {one_line(report['manifest']['benchmark'])}")
    findings = [f"{name}: {own['conclusion']} {own['evidence']}" for name, own in report["findings"].items()]
    _show_list(
        "Findings, worst first",
        findings,
        _MOST_FINDINGS,
        lines=max(3, _LINES_OF_FINDINGS // len(findings)),
    )
    _show_list("Gates", list(map(_gate_line, gates)), _MOST_GATES, lines=3)
    _show_list("Warnings", each_in_options([report], "warnings"), _MOST_WARNINGS, lines=2)
    if report.get("source") == "decisions":
        drift = run.json["drift"]
        _show_list("Drift", each_in_options([drift] if drift else [], "reasons"), _MOST_WARNINGS, lines=2)
        print()
        return
    cost = "price unknown" if run.cost_usd is None else f"${run.cost_usd:,.4f}"
    print(f"\nCost: {cost}, for {run.progress.answered:,} answers, of which {run.progress.cached:,} were cached")


def show_whole_report(client: Client, run_id: str, **query: Any) -> None:
    """Without links, if the service will have ended by the time that they are read."""
    show_markdown(client.report_text(run_id, download=isinstance(client, OwnClient), **query))


def _where_to_read(client: Client, found: Run | Audit, files: Files, data_dir: Path | None) -> str:
    if readable := [file for form, file in files if form in ("html", "markdown", "nyc")]:
        return str(readable[0])
    if not isinstance(client, OwnClient):
        return f"{client.url}/{'runs' if isinstance(found, Run) else 'audits'}/{found.id}/report?format=html"
    if data_dir:
        return command_line("report", found.id, f"--data-dir={data_dir.absolute()}")
    # An import's data goes with its service, and the rest of its report must not.
    with tempfile.NamedTemporaryFile(prefix=f"{found.id}-", suffix=".html", delete=False) as file:
        file.write(report_alone(client, found, "html").encode())
    return file.name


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
