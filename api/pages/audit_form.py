"""From the fields of the form that makes an audit to its request."""

from starlette.datastructures import FormData

from api.pages.endpoint_form import endpoint_of, has_endpoint
from api.pages.fields import REFUSAL, filled, models_of, settings_of
from evaluation.core.audit import AuditRequest
from evaluation.core.errors import InvalidInput
from evaluation.core.validation import validated


def audit_request_of(form: FormData) -> AuditRequest:
    """A benchmark's own fields have its name before theirs."""
    models = models_of(form)
    runs: list[object] = [*form.getlist("gather")]
    if not (models or runs):
        raise InvalidInput("Name the models, one on each line, or choose finished runs to gather.")
    for name in form.getlist("benchmarks") if models else ():
        own = FormData(
            [(key.removeprefix(f"{name}/"), value) for key, value in form.multi_items() if key.startswith(f"{name}/")]
        )
        if not settings_of(own):
            raise InvalidInput(f"Choose at least one question of {name}.")
        asked = {"benchmark": name, "settings": settings_of(own), "sample": filled(own, "pairs") or None}
        endpoint = {"endpoint": endpoint_of(form)} if has_endpoint(form) else {}
        runs.append(asked | filled(own, "dataset", "answer_mode", "judge", "reader") | filled(form, "batch") | endpoint)
    if models and not form.getlist("benchmarks"):
        raise InvalidInput("Choose at least one benchmark.")
    fields = filled(form, "title", "budget_usd") | {"models": models, "runs": runs}
    return validated(AuditRequest, fields, REFUSAL)
