"""The service's messages name fields, routes and metrics as the API does. A page has its own words for them."""

from evaluation.benchmarks.analysis import Analysis
from evaluation.core.written_numbers import in_full
from evaluation.gates.results import BOUND_WORDS
from evaluation.presentation.document import title
from providers.message_parts import FieldPath, MessagePart, parts_of

# A form's input is named as its field is, and is labelled with that name in words unless it is here.
_LABELS = BOUND_WORDS | {
    "abandon_batches": "Give up those batches",
    "api_key": "The endpoint's key",
    "base_url": "Address",
    "budget_usd": "Budget",
    "files": "Form field for the row's file",
    "image": "Column of images",
    "kind": "Rows for a matched benchmark",
    "max_concurrency": "Calls at once",
    "max_image_edge": "Largest image edge",
    "max_tokens": "Output cap",
    "pairs": "Sample size",
    "system_name": "Name of the system prompt",
    "timeout_seconds": "Timeout, in seconds",
}
ENDPOINT_KINDS = {
    "openai-compatible": "OpenAI-compatible",
    "openai": "OpenAI",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "http": "Any application",
}
# These only hold other fields.
_GROUPS = ("run", "runs", "endpoint", "generation", "sample")


def label_of(name: str) -> str:
    return _LABELS.get(name) or title(name)


def in_labels(message: object) -> str:
    return "".join(map(_words, parts_of(str(message))))


def input_at(path: FieldPath) -> FieldPath:
    """Shorten the path of a request's field until it starts with the name of a form's input."""
    while path[1:] and (path[0] in _GROUPS or isinstance(path[0], int)):
        path = path[1:]
    return path


def meaning_of(analysis: Analysis, metric: str) -> str:
    """A name such as net_ras.competence has its family's."""
    return next((analysis.meanings[part] for part in metric.split(".") if part in analysis.meanings), "")


def plus_minus(interval_width: float) -> str:
    return f"±{in_full(interval_width / 2, digits=2)}"


def as_title(name: str) -> str:
    return title(name) if name[:1].islower() else name


def _words(part: MessagePart) -> str:
    match part.kind, input_at(part.path):
        case "name", _:
            return part.text.replace("_", " ")
        case "route", _ if part.text in ("GET /runs", "GET /audits", "GET /schedules"):
            return f"The {title(part.text.removeprefix('GET /'))} page"
        case "field", ("allow",):
            return "the Compare page"
        case "field", ("kind",) if "endpoint" in part.path or part.values == ("http",):
            return f"“{': '.join(['Kind', *(ENDPOINT_KINDS.get(kind, kind) for kind in part.values)])}”"
        case "field", ("kind",):
            return f"“{label_of('kind')}” ticked"
        case "field", (str(name),) if name != "format":
            return f"“{': '.join([label_of(name), *part.values])}”"
        case "place", ("gates", int(index), *_):
            return f"Gate {index + 1}: "
        case "place", (str(name),) | ("models" | "filter" as name, *_):
            return f"{label_of(name)}: "
    return part.text
