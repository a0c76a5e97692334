"""Options that several commands share, and the service that they point at."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.terminal import Exit, explained, say, stop
from occuaudit.client import Client
from occuaudit.temporary import temporary_service

_WHERE = "Service"
LOCAL_SERVER = "http://127.0.0.1:8000"

Server = Annotated[
    str | None,
    typer.Option(
        envvar="OCCUAUDIT_SERVER",
        metavar="URL",
        rich_help_panel=_WHERE,
        help="A running service. Its key is read from OCCUAUDIT_API_KEY.",
    ),
]
DataDir = Annotated[
    Path | None, typer.Option(rich_help_panel=_WHERE, help="Start a service on this folder, for this command alone.")
]
ConfigFile = Annotated[
    Path | None, typer.Option(rich_help_panel=_WHERE, help="The configuration of a service that is started.")
]
DEFAULT_DATA_DIR = Path("occuaudit-data")
ServiceFolder = Annotated[Path, typer.Option(envvar="OCCUAUDIT_DATA_DIR", help="Holds the database.")]
ServiceConfig = Annotated[
    Path | None, typer.Option(envvar="OCCUAUDIT_CONFIG", help="A TOML file of providers and datasets.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Repeatable.")]
Filters = Annotated[list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="Repeatable.")]
KeyVariable = Annotated[
    str | None, typer.Option(metavar="NAME", help="The environment variable that holds the endpoint's key.")
]


@contextmanager
def connected(
    server: str | None,
    data_dir: Path | None,
    config: Path | None = None,
    *,
    stored: bool = True,
    datasets: Mapping[str, Path] | None = None,
    allowed_hosts: Sequence[str] = (),
) -> Iterator[Client]:
    """With neither option, a command about `stored` things asks the local service, and any other starts its own."""
    if server and (data_dir or config):
        stop(
            "--data-dir and --config are for a service that this command starts. Remove them, or --server.", Exit.USAGE
        )
    if stored and data_dir and not (data_dir / "occuaudit.duckdb").is_file():
        stop(f"{data_dir} holds no OccuAudit database. Check --data-dir.", Exit.USAGE)
    if server and not server.startswith(("http://", "https://")):
        stop(f"--server needs a full address, such as {LOCAL_SERVER}.", Exit.USAGE)
    with explained():
        if server or (stored and not data_dir):
            with Client(server or LOCAL_SERVER) as client:
                yield client
        else:
            with temporary_service(config, data_dir, datasets=datasets, allowed_hosts=allowed_hosts) as client:
                yield client


def dataset_at(name_or_path: str | None) -> dict[str, Path]:
    """The dataset to add to a service that is started, if this is a path."""
    is_path = name_or_path and any(mark in name_or_path for mark in "/\\.") and Path(name_or_path).exists()
    return {"given": Path(str(name_or_path))} if is_path else {}


def levels(entries: Sequence[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in entries or ():
        name, _, value = (part.strip() for part in entry.partition("="))
        if not (name and value):
            stop(f"{option} takes name=value, not {entry!r}.", Exit.USAGE)
        found.setdefault(name, []).append(value)
    return found


def pairs(entries: Sequence[str] | None, option: str) -> dict[str, str]:
    found = levels(entries, option)
    if repeated := [name for name, values in found.items() if len(values) > 1]:
        stop(f"{option} gives {repeated[0]} more than once.", Exit.USAGE)
    return {name: values[0] for name, values in found.items()}


def given(**fields: Any) -> dict[str, Any]:
    """Without the options that were not used."""
    return {
        name: value
        for name, value in fields.items()
        if value is not None and value is not False and value not in ({}, [])
    }


def secret_in(variable: str | None) -> str | None:
    if variable and not os.environ.get(variable):
        stop("The variable that --api-key-env names is not set. Give its name, not the key itself.", Exit.USAGE)
    return os.environ[variable] if variable else None


def read_document(file: Path) -> dict[str, Any]:
    """A JSON or TOML object."""
    is_toml = file.suffix.lower() == ".toml"
    try:
        text = _text_of(file)
        document = tomllib.loads(text) if is_toml else json.loads(text)
    except OSError as error:
        stop(f"Could not read {file}: {error.strerror}.", Exit.USAGE)
    except (ValueError, RecursionError) as error:
        stop(f"{file} is not valid {'TOML' if is_toml else 'JSON'}: {error}.", Exit.USAGE)
    if not (document and isinstance(document, dict)):
        stop(f"{file} must hold one object, with at least one field.", Exit.USAGE)
    return document


def _text_of(file: Path) -> str:
    """As the service reads a file. Its code cannot be imported here, where `evaluation` may be the caller's own."""
    from charset_normalizer import from_bytes

    data = file.read_bytes()
    if b"\x00" in data:
        text = data.decode(json.detect_encoding(data))
    else:
        match = from_bytes(
            data, steps=1, chunk_size=0, cp_isolation=["utf_8", "cp1252"], preemptive_behaviour=False
        ).best()
        if match is None:
            stop(f"{file} is not text in an encoding that can be recognised. Save it as UTF-8.", Exit.USAGE)
        text = str(match)
        if match.encoding == "cp1252":
            word = next(word for word in text.split(" ") if not word.isascii()).strip()
            say(f"Warning: {file} is not Unicode, and was read as Windows-1252, which gives {word[:60]!r}.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
