"""A benchmark's file on a page: from its text to its definition, and from a refusal back to its lines."""

import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from starlette.datastructures import FormData, UploadFile

from api.pages.fields import chosen_file, lines_in
from api.pages.wording import in_labels
from evaluation.core.definition import NAMES, US_NAMES, Definition
from evaluation.core.errors import InvalidInput, ServiceError, about
from evaluation.core.textfiles import base_name, decode, encoding_warnings
from evaluation.core.validation import validated
from evaluation.datasets.rows.name_tables import NameTable, read_names
from occuaudit.toml_lines import KEY, Lines, line_of, lines_of_keys
from providers.message_parts import placed
from storage.rows import storable

_MOST_BYTES = 500_000
_MOST_KEY_PARTS = 32
# The time and memory that tomllib takes grow with the square of a dotted key's parts.
_TOO_DEEP = re.compile(rf"(?:\.[ \t]*+{KEY}[ \t]*+){{{_MOST_KEY_PARTS}}}")
_SYNTAX_LINE = re.compile(r"\bline (\d+),? column")
_MOST_FAULTS = 20


@dataclass(frozen=True)
class Fault:
    message: str
    line: int | None
    # What stands on that line, since the box that holds the text has no line numbers.
    source: str


class HeldNames(NameTable):
    """A table of names as it was read. The form holds it from one check to the next."""

    path: str


class BenchmarkFile:
    """What has been read of a form's file, which the page shows even if `read` then refuses it."""

    def __init__(self, form: FormData) -> None:
        self._form = form
        self.text = lines_in(form, "definition")
        self.warnings: list[str] = []
        # The path in `vary.names`, if it has one. Only the user can supply that file.
        self.table: str | None = None
        self.names: HeldNames | None = None
        self._keys: Lines = {}
        self._unparsed_line: int | None = None

    def read(self) -> Definition:
        if upload := chosen_file(self._form, "file"):
            _check_size(upload.size or 0)
            data, source = upload.file.read(), _name_of(upload)
            self.text, self.warnings = decode(data, source), encoding_warnings(data, source)
        with about("definition"):
            document = self._parsed()
        names = vary.get(NAMES) if isinstance(vary := document.get("vary"), dict) else None
        if isinstance(names, str) and names.casefold() != US_NAMES:
            self.table = storable(names)[:200]
            self.names = self._names_in(self.table, document.get("compare", []))
            self.warnings += self.names.warnings
            document["vary"][NAMES] = self.names.names
        with about("definition"):
            return validated(Definition, document, "The file is not a valid benchmark.")

    def faults_in(self, refusal: ServiceError) -> list[Fault]:
        """A fault in the file keeps the names that the file has, and any other gets the form's."""
        faults, lines = [], self.text.split("\n")
        for path, message in refusal.located()[:_MOST_FAULTS]:
            in_file = path[:1] == ("definition",)
            line = (self._unparsed_line or line_of(path[1:], self._keys)) if in_file else None
            words = storable(message if in_file else in_labels(message))
            faults.append(Fault(words, line, lines[line - 1][:300] if line else ""))
        return faults

    def _parsed(self) -> dict[str, Any]:
        _check_size(len(self.text))
        if not self.text.strip():
            raise InvalidInput("Choose a benchmark's file, or paste its text.")
        # Pasted text has no file name to go by, and no TOML starts so.
        is_json = self.text.lstrip().startswith("{")
        if not is_json and _TOO_DEEP.search(self.text):
            raise InvalidInput(f"A key in the file has more parts than the limit of {_MOST_KEY_PARTS}.")
        try:
            document: dict[str, Any] = json.loads(self.text) if is_json else tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            self._unparsed_line = int(found[1]) if (found := _SYNTAX_LINE.search(str(error))) else None
            raise InvalidInput(f"The file is not valid {'JSON' if is_json else 'TOML'}: {error}.") from None
        self._keys = {} if is_json else lines_of_keys(self.text)
        return document

    def _names_in(self, path: str, compare: object) -> HeldNames:
        if upload := chosen_file(self._form, "table"):
            compared = list(map(str, compare if isinstance(compare, dict | list) else [compare]))
            return HeldNames(path=path, **dict(read_names(upload.file, _name_of(upload), compared)))
        with suppress(ValidationError):
            if (held := HeldNames.model_validate_json(str(self._form.get("names")))).path == path:
                return held
        with about("definition"):
            raise InvalidInput(placed(("vary", NAMES), f"{path} is on your computer. Choose that table below."))


def text_of(definition: Definition) -> str:
    return json.dumps(definition.model_dump(mode="json", exclude_defaults=True), indent=2, ensure_ascii=False)


def _name_of(upload: UploadFile) -> str:
    return base_name(upload.filename or "")[-100:]


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise InvalidInput(
            f"The file is larger than the limit of {_MOST_BYTES // 1000} kB. If it holds your rows, add it on the "
            "Datasets page."
        )
