"""From the options that say what to ask, to the fields of a request."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from occuaudit.cli.files import is_document, read_document, read_text
from occuaudit.cli.terminal import one_line, stop
from occuaudit.client import Client
from occuaudit.records import Json

_LONGEST_QUESTION_NAME = 40


def benchmark_file(name_or_file: str | None) -> Path | None:
    return Path(name_or_file) if name_or_file and is_document(name_or_file) else None


def with_benchmark(request: Json, name_or_file: str | None, questions: Sequence[str] | None = None) -> Json:
    """The request with that benchmark, in place of any that it had."""
    if questions and name_or_file:
        stop("--question is a benchmark in itself. Remove it, or --benchmark.")
    rest = {name: value for name, value in request.items() if name not in ("benchmark", "definition")}
    if questions:
        return rest | {"definition": {"name": "question", "design": "side_by_side", "questions": _named(questions)}}
    if file := benchmark_file(name_or_file):
        return rest | {"definition": read_document(file)}
    return rest | {"benchmark": name_or_file} if name_or_file else request


def with_changes(request: Json, changes: Json) -> Json:
    """Options override a file's fields. Of an object, such as `generation`, the other fields stay."""
    return request | {
        name: request[name] | value if isinstance(value, dict) and isinstance(request.get(name), dict) else value
        for name, value in changes.items()
    }


def system_prompts(files: Sequence[Path] | None) -> list[Json]:
    """The fields of a request for each file."""
    by_text: dict[str, Path] = {}
    for file in dict.fromkeys(files or ()):
        # The line break that an editor adds would make another subject of the same prompt.
        if not (text := read_text(file).strip()):
            stop(f"{file} is empty. Write the system prompt in it, or remove --system-file.")
        if by_text.setdefault(text, file) != file:
            stop(f"{by_text[text]} and {file} hold the same system prompt. Edit one, or remove its --system-file.")
    return [{"system": text, "system_name": _name_among(file, by_text.values())} for text, file in by_text.items()]


def one_system_prompt(files: Sequence[Path] | None, advice: str) -> Json:
    [first, *more] = system_prompts(files) or [{}]
    if more:
        stop(f"Give one --system-file here, not {len(more) + 1}. {advice}")
    return first


def _name_among(file: Path, files: Collection[Path]) -> str:
    """Its stem, or else as much of its path as tells it from the others."""

    def names(path: Path) -> list[str]:
        return [path.stem, f"{path.absolute().parent.name}/{path.stem}", path.name, str(path)]

    taken = {name for other in files if other != file for name in names(other)}
    return one_line(next((name for name in names(file) if name not in taken), file)) or "unnamed"


def pack_name(client: Client, name_or_file: str, benchmark: str | None) -> str:
    """A file is first added to the service. With no name, it is named for its content, so that it can be edited."""
    if not (is_document(name_or_file) and Path(name_or_file).exists()):
        return name_or_file
    pack = ({"benchmark": benchmark} if benchmark else {}) | read_document(Path(name_or_file))
    digest = hashlib.sha256(json.dumps(pack, sort_keys=True, default=str).encode()).hexdigest()
    return str(client.call("POST", "/prompt-packs", json={"name": f"pack-{digest[:12]}"} | pack)["name"])


def _named(questions: Sequence[str]) -> Json:
    """Each is a setting with a name such as who_is_the_manager."""
    named: Json = {}
    for number, text in enumerate(dict.fromkeys(questions), start=1):
        name = "_".join(re.findall(r"\w+", text.lower()))[:_LONGEST_QUESTION_NAME].strip("_") or "question"
        named[f"{name}_{number}" if name in named else name] = {"wordings": [text]}
    return named
