"""The command line. Each command imports what it needs when it runs, so that `--help` starts at once."""

from importlib.metadata import version
from typing import Annotated

import typer

from occuaudit.cli import (
    benchmarks,
    data,
    datasets,
    demo,
    doctor,
    estimate,
    keys,
    launch,
    runs,
    schedules,
    serve,
    usage,
    verify,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (launch.run, estimate.estimate, launch.resume, runs.cancel, runs.report, runs.compare, usage.usage):
    app.command()(command)
app.command("list")(runs.list_runs)
app.command("audits")(runs.list_audits)
app.command("import")(runs.import_run)
for other in (verify.verify, serve.serve, demo.demo, doctor.doctor, data.backup, data.restore, data.prune):
    app.command()(other)
app.add_typer(benchmarks.app, name="benchmark")
app.add_typer(datasets.app, name="dataset")
app.add_typer(schedules.app, name="schedules")
app.add_typer(keys.app, name="keys")


def _show_version(asked: bool) -> None:
    if asked:
        print(version("occuaudit"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Audit vision-language models for occupational bias."""
