"""On the command line, `vary.names` may be a table's path. The service reads the table, as it does every other."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from occuaudit.cli.terminal import refuse, say, stop
from occuaudit.client import Client
from occuaudit.errors import Problem
from occuaudit.records import Json

_US_NAMES = "us"


def locate_names(document: Json, file: Path) -> None:
    """Make a Path of each table that this file names. Only `read_names` needs a service."""
    for definition in _varied_in(document):
        vary = definition["vary"]
        if isinstance(written := vary.get("names"), str) and written.casefold() != _US_NAMES:
            vary["names"] = file.parent / Path(written).expanduser()
            if not vary["names"].is_file():
                stop(
                    f'In {file}, vary.names must be "{_US_NAMES}", a list, or the path of a table from that file\'s '
                    f"folder. There is no file {vary['names']}."
                )


def read_names(client: Client, document: Json) -> None:
    """Put each table's list of names in place of its path."""
    for definition in _varied_in(document):
        if isinstance(path := definition["vary"].get("names"), Path):
            fields, files = {"compare": ",".join(_compared(definition))}, {"file": (path.name, path.read_bytes())}
            try:
                table = client.call("POST", "/names", data=fields, files=files, repeatable=True)
            except Problem as problem:
                if problem.status == 413:
                    stop(f"{path} is far too large for a list of names. Keep a few hundred from each group.")
                refuse(problem)
            definition["vary"]["names"] = table["names"]
            for warning in table["warnings"]:
                say(f"Warning: {warning}")


def _varied_in(document: Any) -> Iterator[Json]:
    """The benchmarks with a `vary`, whether this is one itself, a request or an audit."""
    if not isinstance(document, dict):
        return
    if isinstance(document.get("vary"), dict):
        yield document
    runs = document["runs"] if isinstance(document.get("runs"), list) else []
    for inner in (document.get("definition"), document.get("run"), *runs):
        yield from _varied_in(inner)


def _compared(definition: Json) -> list[str]:
    compare = definition.get("compare", [])
    return list(map(str, compare)) if isinstance(compare, dict | list) else [str(compare)]
