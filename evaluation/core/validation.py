"""Validating what callers send, with Pydantic's errors as sentences, and what a release has stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from evaluation.core.errors import InvalidInput, unknown
from providers.message_parts import Message, MessagePart, placed
from storage.rows import storable

M = TypeVar("M", bound=BaseModel)

# Pydantic would quote the regular expression. A test checks that every field's is here.
PATTERNS_IN_WORDS = {
    r"^[A-Za-z0-9][A-Za-z0-9._-]*$": "use letters, digits, dots, hyphens and underscores, with no space or accent, "
    "and start with a letter or a digit",
    r"^[\w-]{1,64}$": "use up to 64 letters, digits, hyphens and underscores, with no space",
    r"^[A-Za-z_][A-Za-z0-9_]*$": "give the name of an environment variable, such as MODEL_KEY",
    r"^[^\x00-\x1f\x7f]*$": "write it on one line, with no tab or other control character",
    r"\S": "it is blank",
    r"^https?://\S+$": "give an address that starts with http:// or https://, and has no space",
    r"^[\w.-]+/[\w.-]+$": "give it as owner/name",
    r"^\d+ ?(MB|GB|MiB|GiB)$": "give a size such as 512MB or 2GB",
    r"^(auto|cpu|mps|cuda(:\d+)?)$": "use auto, cpu, mps, cuda, or cuda:N for one GPU",
    r"^[0-9]{1,9}$": "give the next_cursor of the page before",
}


def validated(model: type[M], fields: Any, refusal: str) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput(refusal, faults=explain(error.errors(), model)[0]) from None


def stored(model: type[M], fields: Any) -> M:
    """Another release may have written it: a field that it lacks has its default, and one that we lack is ignored."""
    return model.model_validate(fields, extra="ignore")


def explain(errors: Iterable[Mapping[str, Any]], model: type[BaseModel] | None) -> tuple[list[str], list[str] | None]:
    """Give a sentence for each error, and the valid fields if one is unknown. No value is echoed: it may be a key."""
    sentences: list[str] = []
    valid = None
    for error in errors:
        path = tuple(storable(key) if isinstance(key, str) else key for key in error["loc"])
        if error["type"] == "extra_forbidden" and (owner := _owner(model, path[:-1])):
            valid = list(owner.model_fields)
            fault = Message.of(MessagePart(text=str(unknown("field", str(path[-1]), valid)), kind="text", path=path))
            sentences.append(placed(path[:-1], fault) if path[1:] else fault)
        elif error["type"] != "default_factory_not_called":
            message = error["msg"].removeprefix("Value error, ").rstrip(".")
            message = PATTERNS_IN_WORDS.get(error.get("ctx", {}).get("pattern"), message)
            sentences.append(placed(path, f"{message}.") if path else f"{message[:1].upper()}{message[1:]}.")
    return sentences, valid


def _owner(annotation: Any, path: Sequence[str | int]) -> type[BaseModel] | None:
    """The model that stands at `path` inside a type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not path:
            return annotation
        field = annotation.model_fields.get(str(path[0]))
        return _owner(field.annotation, path[1:]) if field else None
    if get_origin(annotation) in (list, dict):
        return _owner(get_args(annotation)[-1], path[1:])
    return next(filter(None, (_owner(member, path) for member in get_args(annotation))), None)
