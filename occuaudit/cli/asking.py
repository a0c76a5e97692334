"""From the options that say what to ask, to the fields of a request."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from occuaudit.cli.files import is_document, read_document, read_text
from occuaudit.cli.terminal import stop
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


def system_in(file: Path | None) -> str | None:
    """Without the line break that an editor adds, which would make another subject of the same prompt."""
    if file and not (system := read_text(file).strip()):
        stop(f"{file} is empty. Write the system prompt in it, or remove --system-file.")
    return system if file else None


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
