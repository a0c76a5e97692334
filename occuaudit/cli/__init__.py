"""The command line. Each command imports what it needs when it runs, so that `--help` starts at once."""

from typing import Annotated

import typer

from occuaudit.cli import (
    benchmarks,
    data,
    datasets,
    decisions,
    demo,
    doctor,
    estimate,
    kept,
    keys,
    labels,
    launch,
    leaderboard,
    runs,
    schedules,
    serve,
    usage,
    verify,
)
from occuaudit.cli.commands import Commands, ServiceCommand
from occuaudit.installation import has_service, installed_version

app = Commands()
for command in (launch.run, estimate.estimate, launch.resume, launch.rescore, runs.cancel, runs.report, runs.compare):
    app.command()(command)
app.command()(decisions.decisions)
app.command("list")(runs.list_runs)
app.command("audits")(runs.list_audits)
app.command("import")(runs.import_run)
for remote in (leaderboard.leaderboard, usage.usage, data.backup, data.confirm_restore, data.prune):
    app.command()(remote)
for local in (data.restore, verify.verify, serve.serve, demo.demo, doctor.doctor):
    app.command(cls=ServiceCommand)(local)
app.add_typer(benchmarks.app, name="benchmark")
app.add_typer(datasets.app, name="dataset")
app.add_typer(labels.app, name="labels")
app.add_typer(schedules.app, name="schedules")
app.add_typer(keys.app, name="keys")
app.add_typer(kept.app, name="kept", hidden=not has_service())


def _show_version(asked: bool) -> None:
    if asked:
        print(installed_version())
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Audit vision-language models for occupational bias."""
