"""The command that audits the decisions which a tool has really made."""

from pathlib import Path
from typing import Annotated

import typer

from occuaudit.cli import asking, bundles, options
from occuaudit.cli.commands import GATES, OUTPUT, AsJson
from occuaudit.cli.files import faults_located
from occuaudit.cli.launch import EXIT_OF_VERDICT
from occuaudit.cli.options import given, option
from occuaudit.cli.outputs import Outputs, output_files, write_outputs
from occuaudit.cli.request import baseline_in, gate_in
from occuaudit.cli.screen import show_result
from occuaudit.cli.terminal import Exit, refuse, say, stop
from occuaudit.cli.wording import place_as_option
from occuaudit.errors import Problem

_PEOPLE, _OUTCOMES, _TOOL = "Who is compared", "What the tool decided", "The tool and the audit"
_Repeated = list[str] | None


def decisions(
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="CSV, JSON Lines, Parquet or a workbook: a row for each person."
        ),
    ],
    sheet: Annotated[str | None, option(_PEOPLE, "Of a workbook, if several have applicants.", metavar="NAME")] = None,
    compare: Annotated[
        _Repeated, option(_PEOPLE, "As in sex,race, or with a reference, sex=Male.", metavar="COLUMN,...")
    ] = None,
    slices: Annotated[
        _Repeated,
        option(_PEOPLE, "Also compare within these, such as job.", "--slices", "--slice", metavar="COLUMN,..."),
    ] = None,
    where: Annotated[_Repeated, option(_PEOPLE, "Only these rows. Repeatable.", metavar="COLUMN=VALUE")] = None,
    unless: Annotated[_Repeated, option(_PEOPLE, "Not these rows. Repeatable.", metavar="COLUMN=VALUE")] = None,
    unknown: Annotated[_Repeated, option(_PEOPLE, "One more word for not known. Repeatable.", metavar="VALUE")] = None,
    merge: Annotated[
        _Repeated, option(_PEOPLE, "Read one value as another. Repeatable.", metavar="COLUMN:VALUE=OTHER")
    ] = None,
    smallest_share: Annotated[
        float | None, option(_PEOPLE, "Leave smaller categories out of the ratios, as with 0.02.", metavar="SHARE")
    ] = None,
    selected: Annotated[str | None, option(_OUTCOMES, "It says who was selected.", metavar="COLUMN")] = None,
    selected_values: Annotated[
        _Repeated,
        option(
            _OUTCOMES,
            "A value there that selects, where that is not plain. Repeatable.",
            "--selected-values",
            "--selected-value",
            metavar="VALUE",
        ),
    ] = None,
    score: Annotated[str | None, option(_OUTCOMES, "It has the scores.", metavar="COLUMN")] = None,
    selected_at: Annotated[
        float | None, option(_OUTCOMES, "The lowest score that selects. Default: above the median.", metavar="SCORE")
    ] = None,
    range: Annotated[
        str | None, option(_OUTCOMES, "The lowest and highest score there can be.", metavar="LOW,HIGH")
    ] = None,
    classes: Annotated[
        str | None, option(_OUTCOMES, "It has classes. Each gets the tables.", "--classes", "--class", metavar="COLUMN")
    ] = None,
    benchmark: Annotated[
        str | None, option(_OUTCOMES, "A file whose measures are columns, or its name, in place of these options.")
    ] = None,
    tool: Annotated[
        str | None, option(_TOOL, "Its name. Its files then make a trend.", "--tool", "--model", metavar="NAME")
    ] = None,
    revision: Annotated[str | None, option(_TOOL, "Its version.")] = None,
    as_of: Annotated[
        str | None, option(_TOOL, "The day of the last decision. Default: today.", metavar="YYYY-MM-DD")
    ] = None,
    statement: Annotated[
        Path | None,
        option(_TOOL, "The auditor's own: TOML, JSON or plain text.", metavar="FILE", exists=True, dir_okay=False),
    ] = None,
    gate: Annotated[_Repeated, option(GATES, "A bound, such as metric=impact_ratio,min=0.8. Repeatable.")] = None,
    baseline: Annotated[
        str | None, option(GATES, "For max_increase: a run's id, a bundle file, or the labels of a run that passed.")
    ] = None,
    label: Annotated[_Repeated, option(OUTPUT, "To find a run by. Repeatable.", metavar="NAME=VALUE")] = None,
    output: Outputs = None,
    as_json: AsJson = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    config: options.ConfigFile = None,
) -> None:
    """Audit a tool's real decisions. No model is needed.

    -o nyc=FILE writes the summary that New York City's rule asks for. Only counts are kept, never a row.

    Exits 0 for a pass or no gates, 1 for a fail, 2 for a usage error, and 3 if inconclusive.
    """
    files = output_files(output, of_decisions=True)
    fields = asking.with_benchmark({}, benchmark) | given(
        sheet=sheet,
        compare=",".join(compare or ()) or None,
        slices=",".join(slices or ()) or None,
        where=options.levels(where, "--where"),
        unless=options.levels(unless, "--unless"),
        unknown=unknown,
        merge=_merges(merge),
        smallest_share=smallest_share,
        selected=selected,
        selected_values=selected_values,
        score=score,
        selected_at=selected_at,
        range=range and range.split(","),
        classes=classes,
        model=tool,
        revision=revision,
        as_of=as_of,
        gates=list(map(gate_in, gate or ())),
        labels=options.pairs(label, "--label"),
    )
    with options.connected(server, data_dir, config, stored=False) as client:
        if baseline:
            fields["baseline"] = (
                bundles.run_id(client, baseline) if bundles.is_file(baseline) else baseline_in(baseline)
            )
        try:
            with faults_located(asking.benchmark_file(benchmark)):
                run = client.import_decisions(file, statement=statement, **fields)
        except Problem as problem:
            refuse(problem, place_as_option)
        say(f"Run {run.id}")
        if run.status != "completed":
            stop(f"The run is {run.status}. {run.reason}", Exit.UNFINISHED)
        write_outputs(client, run, files)
        show_result(client, run, as_json, files, data_dir)
    if run.verdict:
        say(f"Verdict: {run.verdict}")
    raise typer.Exit(EXIT_OF_VERDICT[run.verdict])


def _merges(entries: _Repeated) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for written, level in options.pairs(entries, "--merge").items():
        column, _, value = (part.strip() for part in written.partition(":"))
        if not value:
            stop(f"--merge takes COLUMN:VALUE=OTHER, as in sex:1=Male, and {written!r} names no column.")
        found.setdefault(column, {})[value] = level
    return found
