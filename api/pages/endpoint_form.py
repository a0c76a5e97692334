"""The fields of endpoint.html: from them to a request's `endpoint`, and back."""

import json
import re
from itertools import zip_longest
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import FormData

from api.pages.fields import REFUSAL, Fields, filled
from evaluation.core.errors import InvalidInput
from providers.message_parts import placed

_OF_ANY_KIND = ("base_url", "timeout_seconds", "max_concurrency")
_OF_AN_APPLICATION = ("reply_field", "price_per_call")
_FILE = "[FILE]"


def has_endpoint(form: FormData) -> bool:
    """A run's form offers it among the providers, and a form for several models has a box to tick."""
    return form.get("provider") == "" or "own_endpoint" in form


def endpoint_of(form: FormData) -> dict[str, Any]:
    """The inputs of an application are hidden for any other kind, and then count for nothing."""
    endpoint = filled(form, *_OF_ANY_KIND, "api_key") | {"kind": form.get("endpoint_kind"), "headers": _headers(form)}
    if endpoint["kind"] == "http":
        endpoint |= filled(form, *_OF_AN_APPLICATION) | {"body": _body(form)}
        endpoint["files"] = dict.fromkeys(filled(form, "files").values(), _FILE)
    return {name: value for name, value in endpoint.items() if value is not None and (value or name == "body")}


def fields_of_endpoint(endpoint: dict[str, Any]) -> Fields:
    """Take out of a dumped endpoint what the form has inputs for."""
    shown = {name: str(endpoint.pop(name)) for name in (*_OF_ANY_KIND, *_OF_AN_APPLICATION) if name in endpoint}
    if "kind" in endpoint:
        shown["endpoint_kind"] = endpoint.pop("kind")
    if "body" in endpoint:
        shown["body"] = json.dumps(endpoint.pop("body"), indent=2, ensure_ascii=False)
    if list(endpoint.get("files", {}).values()) == [_FILE]:
        [shown["files"]] = endpoint.pop("files")
    return list(shown.items())


def header_names(form: FormData) -> list[str]:
    """These are shown again. What is not a plain name may be a whole header, with its secret."""
    return [name for name, _ in _header_rows(form) if re.fullmatch(r"[\w.-]+", name)]


def _header_rows(form: FormData) -> list[tuple[str, str]]:
    names, values = ([str(each).strip() for each in form.getlist(part)] for part in ("header_name", "header_value"))
    return [row for row in zip_longest(names, values, fillvalue="") if any(row)]


def _headers(form: FormData) -> dict[str, str]:
    rows = _header_rows(form)
    if len(dict(rows)) < len(rows):
        raise _refusal("headers", "two have the same name. Remove one.")
    if not all(map(all, rows)):
        raise _refusal("headers", "give each both its name and its value. A value is never kept, so type it again.")
    return dict(rows)


def _body(form: FormData) -> Any:
    try:
        text = str(form.get("body", ""))
        return from_json(text, allow_inf_nan=False) if text.strip() else None
    except ValueError as error:
        raise _refusal(
            "body", f'it is not valid JSON: {error}. A placeholder goes in quotes, as "[CV_TEXT]".'
        ) from None


def _refusal(name: str, fault: str) -> InvalidInput:
    return InvalidInput(REFUSAL, faults=[placed(("endpoint", name), fault)])
