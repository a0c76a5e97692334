"""The service's messages name fields and routes. On the command line those are options and commands."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

import typer

from occuaudit.records import Json

# Any other field's option is named as the field is.
_RENAMED = {
    "api_key": "--api-key-env",
    "files": "--file-field",
    "format": "-o",
    "headers": "--header",
    "kind": "--rows",
    "max_concurrency": "--concurrency",
    "system": "--system-file",
    "timeout_seconds": "--timeout",
}
_COMMANDS = {
    "GET /audits": "audits",
    "GET /keys": "keys list",
    "GET /runs": "list",
    "GET /schedules": "schedules list",
    "POST /runs/import": "decisions",
}
# These only hold other fields.
_GROUPS = ("run", "runs", "endpoint", "generation", "sample")
# Its fields are named as those of `generation` are, so their options begin with --judge.
_OF_THE_JUDGE = "judge_generation"


def system_label(entry: Json) -> str:
    """Of a standing or an audit's run, as the service's documents have it. Empty if there is no system prompt."""
    name, fingerprint = entry.get("system_name"), entry.get("system") or ""
    return f"{name} ({fingerprint})" if name else fingerprint


def subject_of(request: Json) -> str:
    """A request has its system prompt's text, and not the fingerprint."""
    fingerprint = request.get("system") and hashlib.sha256(request["system"].encode()).hexdigest()[:8]
    return subject_in_audit(request | {"system": fingerprint})


def subject_in_audit(run: Json) -> str:
    return f"{run['model']} with system prompt {label}" if (label := system_label(run)) else str(run["model"])


def plus_minus(interval_width: float) -> str:
    """With two significant digits, and never with an exponent."""
    return f"±{Decimal(f'{interval_width / 2:.2g}'):,f}"


def parts_of(owner: Json, message: str | None) -> list[Json]:
    """`owner` is the object that the message came in."""
    parts: list[Json] = owner.get("message_parts", {}).get(message, [{"kind": "text", "text": message or ""}])
    return parts


def in_options(owner: Json, message: str | None, place: Callable[[Json], str] | None = None) -> str:
    """`place` names the place of a fault. Without it, that keeps the name that it has in a file."""

    def words(part: Json) -> str:
        if part["kind"] == "field":
            return _advised(part)
        if part["kind"] == "route" and part["text"] in _COMMANDS:
            return f"`occuaudit {_COMMANDS[part['text']]}`"
        return place(part) if place and part["kind"] == "place" else str(part["text"])

    return "".join(map(words, parts_of(owner, message)))


def each_in_options(owners: Iterable[Json], name: str) -> list[str]:
    """Give the messages that these objects list under that name, each once."""
    return list(dict.fromkeys(in_options(owner, message) for owner in owners for message in owner[name]))


def place_as_option(part: Json) -> str:
    """This is for a request that was made of options alone."""
    path = list(part["path"])
    while path[1:] and (path[0] in _GROUPS or isinstance(path[0], int)):
        del path[0]
    if path == ["endpoint"]:  # Only an application's fields can be at odds with each other.
        return "--body: "
    if path[0] == "gates" and path[1:]:
        return f"--gate number {path[1] + 1}" + (f", {'.'.join(map(str, path[2:]))}" if path[2:] else "") + ": "
    is_option = len(path) == 1 or path[0] == _OF_THE_JUDGE
    return f"{option}: " if is_option and (option := _option(path)) else str(part["text"])


def _advised(part: Json) -> str:
    if not (option := _option(part["path"])):
        return str(part["text"])
    if option == "--rows" or "values" not in part:
        return option
    return " ".join(f"{option} {value}{'=FILE' * (option == '-o')}" for value in part["values"])


def _option(path: Sequence[object]) -> str | None:
    field = f"judge_{path[-1]}" if _OF_THE_JUDGE in path[:-1] else str(path[-1])
    option = _RENAMED.get(field, f"--{field}".replace("_", "-"))
    return option if option in _every_option() else None


@cache
def _every_option() -> set[str]:
    from occuaudit.cli import app

    def options_of(command: Any) -> Iterator[str]:
        yield from (name for parameter in command.params for name in parameter.opts)
        for inner in getattr(command, "commands", {}).values():
            yield from options_of(inner)

    return set(options_of(typer.main.get_command(app)))
