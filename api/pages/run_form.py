"""From the fields of the form that starts a run to its request."""

from typing import Any

from starlette.datastructures import FormData

from evaluation.core.errors import InvalidInput
from evaluation.core.request import RunRequest
from evaluation.core.validation import validated


def filled(form: FormData, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := str(form.get(name, "")).strip())}


def request_of(form: FormData) -> RunRequest:
    if not filled(form, "model"):
        raise InvalidInput("Name the model, as the provider knows it.")
    if not form.getlist("settings"):
        raise InvalidInput("Choose at least one setting.")
    fields = filled(
        form, "benchmark", "dataset", "prompts", "revision", "answer_mode", "repeats", "cache", "budget_usd"
    )
    fields |= filled(form, "batch", "mirror", "stop_early", "debias", "chat_template") | {
        "model": f"{form.get('provider')}/{filled(form, 'model')['model']}",
        # A browser sends each line break as two characters, which would make it another prompt.
        "system": str(form.get("system", "")).replace("\r\n", "\n").strip() or None,
        "settings": form.getlist("settings"),
        "sample": filled(form, "pairs") or None,
        "generation": filled(form, "max_tokens", "temperature", "reasoning_effort", "max_image_edge"),
        "gates": [filled(form, "max_abs")] if filled(form, "max_abs") else [],
    }
    return validated(RunRequest, fields, "The form cannot be used.")
