"""From the fields of a schedule's form to its request, and back."""

from starlette.datastructures import FormData

from api.pages.fields import REFUSAL, Fields, filled, models_of
from api.pages.run_form import fields_of, options_of
from evaluation.automation.schedules import NewSchedule
from evaluation.benchmarks.base import Benchmark
from evaluation.core.errors import InvalidInput
from evaluation.core.validation import validated

_OWN = ("name", "cron", "timezone", "drift_threshold")


def schedule_request_of(form: FormData) -> NewSchedule:
    if not (models := models_of(form)):
        raise InvalidInput("Name the models, one on each line.")
    return validated(NewSchedule, filled(form, *_OWN) | {"models": models, "run": options_of(form)}, REFUSAL)


def fields_of_schedule(schedule: NewSchedule, benchmark: Benchmark) -> Fields:
    own = [(name, str(value)) for name in _OWN if (value := getattr(schedule, name)) is not None]
    if schedule.run.endpoint:
        own.append(("own_endpoint", "true"))
    return [*own, ("models", "\n".join(schedule.models)), *fields_of(schedule.run, benchmark)]
