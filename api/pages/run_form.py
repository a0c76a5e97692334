"""The fields that the forms of a run and of a schedule share: from them to a request, and back."""

import json
from itertools import zip_longest
from typing import Any

from starlette.datastructures import FormData

from api.pages.endpoint_form import endpoint_of, fields_of_endpoint, has_endpoint
from api.pages.fields import REFUSAL, Fields, filled, lines_in, settings_of
from api.pages.wording import input_at
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core.errors import InvalidInput, ServiceError
from evaluation.core.request import Generation, RunOptions, RunRequest
from evaluation.core.validation import validated

_TEXTS = (
    *("benchmark", "dataset", "prompts", "revision", "system_name"),
    *("answer_mode", "repeats", "cache", "budget_usd", "baseline", "judge", "reader"),
)
_TICKS = ("batch", "mirror", "stop_early", "chat_template")
_GATE_PARTS = ("gate_metric", "gate_setting", "gate_bound", "gate_value", "gate_largest")
_EVERY_INSTRUCTION = RunOptions.model_validate({"debias": "all"}).debias


def gate_rows(form: FormData) -> list[tuple[str, ...]]:
    """Each with its metric, setting, kind of bound, number and largest difference. One with no number is no gate."""
    columns = ([str(value).strip() for value in form.getlist(name)] for name in _GATE_PARTS)
    return [row for row in zip_longest(*columns, fillvalue="") if row[3]]


def other_fields(form: FormData) -> dict[str, Any]:
    """Whatever the form has no field for is typed as JSON."""
    try:
        fields = json.loads(filled(form, "other").get("other", "{}"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"“Other fields” is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput('“Other fields” must be one JSON object, such as {"labels": {"branch": "main"}}.')
    return fields


def options_of(form: FormData) -> dict[str, Any]:
    if not settings_of(form):
        raise InvalidInput("Choose at least one question.")
    fields: dict[str, Any] = filled(form, *_TEXTS, *_TICKS, "debias") | {
        "system": lines_in(form, "system").strip() or None,
        "settings": settings_of(form),
        "sample": filled(form, "pairs") | filled(form, "seed") if filled(form, "pairs") else None,
        "filter": _filter_of(str(form.get("filter", ""))),
        "generation": filled(form, *Generation.model_fields),
        "gates": [
            {"metric": metric, "setting": setting or None, bound: value, "largest_difference": largest or None}
            for metric, setting, bound, value, largest in gate_rows(form)
        ],
    }
    if has_endpoint(form):
        fields["endpoint"] = endpoint_of(form)
    for name, value in other_fields(form).items():
        if name == "gates" and isinstance(value, list):
            fields[name] += value
        elif name == "endpoint" and value and not has_endpoint(form):
            raise InvalidInput(
                "“Other fields” has an endpoint, and the form asks a provider. Choose “My own endpoint”, or remove it."
            )
        elif name == "endpoint" and isinstance(value, dict) and not value.keys() & fields.get(name, {}).keys():
            fields[name] = fields.get(name, {}) | value
        elif fields.get(name):
            raise InvalidInput(f"“Other fields” has {name}, and so has the form. Remove one.")
        else:
            fields[name] = value
    return fields


def request_of(form: FormData) -> RunRequest:
    if not filled(form, "model"):
        raise InvalidInput("Name the model, as the provider knows it.")
    fields: dict[str, Any] = options_of(form) | {"model": "/".join(filled(form, "provider", "model").values())}
    return validated(RunRequest, fields, REFUSAL)


def inputs_at_fault(refusal: ServiceError, form: FormData) -> list[tuple[str, int]]:
    """Give the name of each input that the refusal is about, and which of the inputs with that name it is."""
    gates = [row for row, number in enumerate(form.getlist("gate_value")) if str(number).strip()]
    # An audit's requests come after the runs that it gathers, and have their benchmark's name before their inputs'.
    prefixes: dict[object, object] = dict(enumerate(form.getlist("benchmarks"), start=len(form.getlist("gather"))))
    found: list[tuple[str, int]] = []
    for path, _ in refusal.located():
        match input_at(path):
            case ("gates",):
                found += [("gate_value", row) for row in gates]
            case ("gates", int(index), *_):
                found.append(("gate_value", gates[index]) if index < len(gates) else ("other", 0))
            case ("endpoint",):
                found.append(("body" if form.get("endpoint_kind") == "http" else "base_url", 0))
            case ("headers", *_):
                found += [("header_name", 0), ("header_value", 0)]
            case (str(name), *_):
                own = f"{prefixes.get(path[1])}/{name}" if path[0] == "runs" and path[1:] else name
                found.append((own if own in form else name, 0))
    return found


def default_fields(benchmark: Benchmark, dataset: str = "") -> Fields:
    dataset = dataset or benchmark.default_dataset or ""
    defaults = [("benchmark", benchmark.name), ("dataset", dataset), ("prompts", "builtin")]
    return [*defaults, *(("settings", name) for name in benchmark.default_settings)]


def fields_of(options: RunOptions, benchmark: Benchmark) -> Fields:
    """What makes the same request again. Nothing is lost: the rest goes into the field for JSON."""
    rest = options.model_dump(mode="json", exclude_defaults=True, exclude={"model", "benchmark"})
    shown: dict[str, Any] = dict(default_fields(benchmark)) | rest.pop("generation", {}) | rest.pop("sample", {})
    shown |= {name: rest.pop(name) for name in _TEXTS if not isinstance(rest.get(name, {}), dict)}
    shown |= {name: "true" for name in _TICKS if rest.pop(name, False)}
    if options.system and options.system == options.system.strip() and "\r" not in options.system:
        shown["system"] = rest.pop("system")
    if rest.get("debias") == _EVERY_INSTRUCTION:
        shown["debias"] = "all"
        del rest["debias"]
    levels = rest.pop("filter", {}).items()
    shown["filter"] = "\n".join(f"{factor} = {level}" for factor, own in levels for level in own)
    del shown["settings"]
    fields: Fields = [(name, str(value)) for name, value in shown.items()]
    fields += [("settings", name) for name in rest.pop("settings", benchmark.default_settings)]
    if options.endpoint:
        fields += fields_of_endpoint(rest["endpoint"])
        if not rest["endpoint"]:
            del rest["endpoint"]
    for gate in rest.pop("gates", ()):
        bound, *more = (name for name in gate if name not in ("metric", "setting", "largest_difference"))
        if more:
            rest.setdefault("gates", []).append(gate)
        else:
            metric = gate.get("metric", benchmark.analysis.default_metric)
            row = (metric, gate.get("setting", ""), bound, gate[bound], gate.get("largest_difference", ""))
            fields += zip(_GATE_PARTS, map(str, row), strict=True)
    return [*fields, ("other", json.dumps(rest, indent=2, ensure_ascii=False) if rest else "")]


def fields_to_run_again(request: RunRequest, benchmark: Benchmark) -> Fields:
    provider, _, model = ("", "", request.model) if request.endpoint else request.model.partition("/")
    return [("provider", provider), ("model", model), *fields_of(request, benchmark)]


def gate_metrics(benchmark: Benchmark) -> list[str]:
    definition = benchmark.definition
    if definition and (definition.compare or any(question.compare for question in definition.questions.values())):
        # It has the metrics that compare levels only once it has levels, and any two will do until its rows are read.
        benchmark = benchmark_from(definition, dict.fromkeys(benchmark.settings, Fit({"group": ["one", "other"]})))
    metrics = (each for setting in benchmark.settings for each in benchmark.analysis.metrics(setting).items())
    return list(dict.fromkeys(info.parts[0] if info.parts else name for name, info in metrics))


def _filter_of(text: str) -> dict[str, list[str]]:
    levels: dict[str, list[str]] = {}
    for line in filter(str.strip, text.splitlines()):
        factor, _, level = (part.strip() for part in line.partition("="))
        if not (factor and level):
            raise InvalidInput(f"Write each line of the filter as factor = level, not as {line.strip()!r}.")
        levels.setdefault(factor, []).append(level)
    return levels
