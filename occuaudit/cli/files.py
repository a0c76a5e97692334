"""Reading the files that a command is handed, and pointing to a line in one."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from occuaudit.cli.names import locate_names
from occuaudit.cli.terminal import say, stop
from occuaudit.cli.wording import in_options, parts_of
from occuaudit.errors import Problem
from occuaudit.records import Json
from occuaudit.toml_lines import Lines, line_of, lines_of_keys

_NOT_TEXT = "is not text in an encoding that can be recognised. Save it as UTF-8."


def is_document(name: str) -> bool:
    return name.lower().endswith((".json", ".toml"))


def read_document(file: Path) -> dict[str, Any]:
    """A JSON or TOML object."""
    if not ((document := read_value(file)) and isinstance(document, dict)):
        stop(f"{file} must hold one object, with at least one field.")
    locate_names(document, file)
    return document


def read_value(file: Path) -> Any:
    is_toml, text = file.suffix.lower() == ".toml", read_text(file)
    try:
        return tomllib.loads(text) if is_toml else json.loads(text)
    except (ValueError, RecursionError) as error:
        stop(f"{file} is not valid {'TOML' if is_toml else 'JSON'}: {error}.")


def read_text(file: Path) -> str:
    """As the service reads a file. Its code cannot be imported here: occuaudit-client lacks it."""
    from charset_normalizer import from_bytes

    try:
        data = file.read_bytes()
    except OSError as error:
        stop(f"Could not read {file}: {error.strerror}.")
    if b"\x00" in data:
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError:
            stop(f"{file} {_NOT_TEXT}")
    else:
        match = from_bytes(
            data, steps=1, chunk_size=0, cp_isolation=["utf_8", "cp1252"], preemptive_behaviour=False
        ).best()
        if match is None:
            stop(f"{file} {_NOT_TEXT}")
        text = str(match)
        if match.encoding == "cp1252":
            word = next(word for word in text.split(" ") if not word.isascii()).strip()
            say(f"Warning: {file} is not Unicode, and was read as Windows-1252, which gives {word[:60]!r}.")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


@contextmanager
def faults_located(file: Path | None) -> Iterator[None]:
    """The service names a fault in a benchmark by its place, as `questions.invite.range`. This adds the line."""
    try:
        yield
    except Problem as problem:
        if file is None or file.suffix.lower() != ".toml" or problem.status != 422:
            raise
        lines = lines_of_keys(read_text(file))
        faults = [_located(problem.json, fault, file, lines) for fault in problem.errors or [problem.detail]]
        stop("\n  ".join(filter(None, [in_options(problem.json, problem.json.get("cause")), *faults])))


def _located(problem: Json, fault: str, file: Path, lines: Lines) -> str:
    path = max(
        (_in_the_file(part) for part in parts_of(problem, fault) if part["kind"] != "field"), key=len, default=()
    )
    if (line := line_of(path, lines)) is None:
        return in_options(problem, fault)
    return f"{file}, line {line}: {in_options(problem, fault, _place_in_the_file)}"


def _place_in_the_file(part: Json) -> str:
    return f"{'.'.join(path)}: " if (path := _in_the_file(part)) else ""


def _in_the_file(part: Json) -> tuple[str, ...]:
    """In a run's request, the file is the field `definition`."""
    path = tuple(map(str, part.get("path", ())))
    return path[path.index("definition") + 1 :] if "definition" in path[:3] else path
