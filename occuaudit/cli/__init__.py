"""The command line. Each command imports what it needs when it runs, so that `--help` starts at once."""

from importlib.metadata import version
from typing import Annotated

import typer

from occuaudit.cli import demo, serve, verify

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(demo.demo)
app.command()(verify.verify)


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
    """Audit vision-language models for occupational gender bias."""
