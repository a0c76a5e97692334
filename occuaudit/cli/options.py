"""Options that several commands share, and the service that they point at."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from occuaudit.cli.commands import COST, GATES, JUDGING, MODEL, OUTPUT, QUESTIONS, WHERE, MadeBy
from occuaudit.cli.terminal import stop
from occuaudit.client import Client
from occuaudit.temporary import temporary_service

_GIVEN = "given"
LOCAL_SERVER = "http://127.0.0.1:8000"


def option(group: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=group, **more)


Server = Annotated[
    str | None,
    option(
        WHERE, "A running service. Its key is read from OCCUAUDIT_API_KEY.", envvar="OCCUAUDIT_SERVER", metavar="URL"
    ),
]
DataDir = Annotated[Path | None, option(WHERE, "Start a service on this folder, for this command alone.")]
ConfigFile = Annotated[Path | None, option(WHERE, "The configuration of a service that is started.")]
DEFAULT_DATA_DIR = Path("occuaudit-data")
ServiceFolder = Annotated[Path, typer.Option(envvar="OCCUAUDIT_DATA_DIR", help="Holds the database.")]
ServiceConfig = Annotated[
    Path | None, typer.Option(envvar="OCCUAUDIT_CONFIG", help="A TOML file of providers and datasets.")
]
CompletedRun = Annotated[str, typer.Argument(metavar="RUN", help="A completed run's id.")]
RunOrAudit = Annotated[str, typer.Argument(metavar="ID", help="Of a run or an audit.")]
Title = Annotated[str | None, option(OUTPUT, "Of an audit's document. With it, even one run makes an audit.")]
Labels = Annotated[list[str] | None, option(OUTPUT, "To find a run by. Repeatable.", metavar="NAME=VALUE")]
Filters = Annotated[
    list[str] | None, option(QUESTIONS, "Only these items, as in ethnicity=Asian. Repeatable.", metavar="FACTOR=LEVEL")
]
KeyVariable = Annotated[
    str | None, option(MODEL, "The environment variable that holds the endpoint's key.", metavar="NAME")
]
Headers = Annotated[
    list[str] | None, option(MODEL, "For the endpoint. Kept secret. Repeatable.", metavar="'NAME: VALUE'")
]
# A list, so that a second one can be refused. Otherwise the last would silently win.
SystemFile = Annotated[list[Path] | None, option(MODEL, "A text file that holds the system prompt.")]
BENCHMARKS_HELP = (
    "occubiasbench, occugender, pairs, descriptions, socialcounterfactuals, winogender, or a file of your own."
)
BenchmarkNameOrFile = Annotated[str | None, option(QUESTIONS, BENCHMARKS_HELP)]
DatasetNameOrPath = Annotated[
    str | None, option(QUESTIONS, "A dataset's name or, without --server, the path of a folder or table.")
]
Gates = Annotated[list[str] | None, option(GATES, "A bound, such as setting=indirect,max_abs=0.1. Repeatable.")]
Batch = Annotated[bool, option(COST, "Through the vendor's batch API: half price, and up to a day.", "--batch")]


@dataclass(kw_only=True)
class JudgeOptions:
    judge: Annotated[
        str | None,
        option(
            JUDGING,
            "Scores the replies for a benchmark's judged measures: <provider>/<model id>, or another id at the run's "
            "--base-url.",
            metavar="MODEL",
        ),
    ] = None
    reader: Annotated[
        str | None, option(JUDGING, "Reads the replies that the rules cannot. Named as a judge is.", metavar="MODEL")
    ] = None
    judge_max_tokens: Annotated[int | None, option(JUDGING, "The cap on their replies.", metavar="N")] = None
    judge_temperature: Annotated[float | None, option(JUDGING, "For both, from 0 to 2.")] = None
    judge_reasoning_effort: Annotated[str | None, option(JUDGING, "For both, from none to max.")] = None

    def judge_fields(self) -> dict[str, Any]:
        generation = given(
            max_tokens=self.judge_max_tokens,
            temperature=self.judge_temperature,
            reasoning_effort=self.judge_reasoning_effort,
        )
        return given(judge=self.judge, reader=self.reader, judge_generation=generation)


Judging = Annotated[JudgeOptions, MadeBy(JudgeOptions)]


def connected(
    server: Server = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    *,
    stored: bool = True,
    datasets: Mapping[str, Path] | None = None,
    allowed_hosts: Sequence[str] = (),
) -> AbstractContextManager[Client]:
    """With neither option, a command about `stored` things asks the local service, and any other starts its own."""
    if server and (data_dir or config):
        stop("--data-dir and --config are for a service that this command starts. Remove them, or --server.")
    if stored and data_dir and not (data_dir / "occuaudit.duckdb").is_file():
        stop(f"{data_dir} holds no OccuAudit database. Check --data-dir.")
    if server and not server.startswith(("http://", "https://")):
        stop(f"--server needs a full address, such as {LOCAL_SERVER}.")
    if server or (stored and not data_dir):
        return Client(server or LOCAL_SERVER)
    return temporary_service(config, data_dir, datasets=datasets, allowed_hosts=allowed_hosts)


RunningService = Annotated[Client, MadeBy(connected, "server")]
ServiceOrFolder = Annotated[Client, MadeBy(connected, "server", "data_dir")]
ConfiguredService = Annotated[Client, MadeBy(connected, "server", "data_dir", "config")]


def names_audit(an_id: str) -> bool:
    return an_id.startswith("aud_")


def refuse_audit(an_id: str, verb: str) -> None:
    if names_audit(an_id):
        stop(f"{an_id} is an audit. {verb} each of its runs, which `occuaudit list` shows.")


def dataset_at(name_or_path: str | None) -> dict[str, Path]:
    """The dataset to add to a service that is started, if this is a path."""
    return {_GIVEN: Path(name_or_path)} if name_or_path and Path(name_or_path).exists() else {}


def dataset_name(client: Client, name_or_path: str, server: str | None, config: Path | None) -> str:
    """In a running service, or one that was started with `dataset_at`. A word that could be either is refused."""
    if not dataset_at(name_or_path):
        return name_or_path
    source = {entry["name"]: entry["source"] for entry in client.items("/datasets")}.get(name_or_path)
    if server and source is None:
        upload = shlex.join(["occuaudit", "dataset", "upload", name_or_path])
        stop(f"The service cannot read {name_or_path} on this machine. First run: {upload}")
    if source is None or name_or_path == _GIVEN:
        return name_or_path if server else _GIVEN
    # A running service's own folders and uploads are often named for the path that they came from.
    if not (source in ("upload", "folder", "file") if server else _is_configured(name_or_path, config)):
        stop(
            f"{name_or_path} is a dataset's name, and also a path here. For the path, write ./{name_or_path}. "
            "For the dataset, run the command from another folder."
        )
    return name_or_path


def _is_configured(word: str, config: Path | None) -> bool:
    """Whether the dataset of that name is the path of that name."""
    from evaluation.core.config import load_config

    configured = load_config(config).datasets.get(word)
    return bool(configured and configured.path and configured.path.resolve() == Path(word).resolve())


def levels(entries: Sequence[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in entries or ():
        name, _, value = (part.strip() for part in entry.partition("="))
        if not (name and value):
            stop(f"{option} takes name=value, not {entry!r}.")
        found.setdefault(name, []).append(value)
    return found


def pairs(entries: Sequence[str] | None, option: str) -> dict[str, str]:
    found = levels(entries, option)
    if repeated := [name for name, values in found.items() if len(values) > 1]:
        stop(f"{option} gives {repeated[0]} more than once.")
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
        stop("The variable that --api-key-env names is not set. Give its name, not the key itself.")
    return os.environ[variable] if variable else None


def headers(entries: Sequence[str] | None) -> dict[str, str]:
    """No message repeats an entry, since it may hold a secret."""
    found: dict[str, str] = {}
    for entry in entries or ():
        name, *value = (part.strip() for part in re.split("[:=]", entry, maxsplit=1))
        if not (name and any(value)):
            stop("--header takes 'Name: value'. Check that a variable in it is set.")
        if name.lower() in map(str.lower, found):
            stop(f"--header gives {name} more than once.")
        found[name] = value[0]
    return found
