"""An audit, as callers ask for it and see it: a list of ordinary runs, with one budget and one document."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from evaluation.core.inputs import Strict, Text
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import RunOptions, RunRequest
from evaluation.core.run import ACTIVE, Progress, Run, Status, Verdict
from evaluation.core.system_prompts import WithSystemPrompt, system_of
from providers.message_parts import FieldPath

MOST_MODELS = 50
MOST_RUNS = 100

Models = Annotated[list[Text], Field(max_length=MOST_MODELS)]


def _request_or_id(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """A fault in a request is then reported once, and not for each half of the union."""
    return RunOptions.model_validate(value) if isinstance(value, dict) else handler(value)


class AuditRequest(Strict):
    title: Text | None = None
    models: Models = Field([], description="Each is asked each of the requests.")
    run: RunOptions | None = Field(None, description="A run request without its model.")
    runs: list[Annotated[RunOptions | Text, WrapValidator(_request_or_id)]] = Field(
        [], max_length=MOST_RUNS, description="More such requests, and the ids of existing runs to gather."
    )
    budget_usd: float | None = Field(None, gt=0, description="For all the runs that the audit starts, together.")

    @property
    def gathered(self) -> list[str]:
        return list(dict.fromkeys(entry for entry in self.runs if isinstance(entry, str)))

    @property
    def requests(self) -> list[RunRequest]:
        return [request for options in self._options() or [RunOptions()] for request in asked_of(self.models, options)]

    def path_of(self, request: RunRequest) -> FieldPath:
        """Say where the options of one of `requests` were given."""
        for place, entry in enumerate(self.runs):
            if isinstance(entry, RunOptions) and [request] == asked_of([request.model], entry):
                return "runs", place
        return ("run",)

    def _options(self) -> list[RunOptions]:
        given = [entry for entry in (self.run, *self.runs) if isinstance(entry, RunOptions)]
        return [entry for place, entry in enumerate(given) if entry not in given[:place]]

    @model_validator(mode="after")
    def _has_runs(self) -> Self:
        if not self.models and (self._options() or not self.gathered):
            raise ValueError("name the models to ask in models, or put only the ids of existing runs in runs")
        if (count := len(set(self.models)) * max(1, len(self._options())) + len(self.gathered)) > MOST_RUNS:
            raise ValueError(f"an audit may have {MOST_RUNS} runs, and this has {count}; split it")
        return self


class Member(WithMessages, WithSystemPrompt):
    """One of an audit's runs."""

    model: str
    benchmark: str
    run_id: str | None = Field(description="Null if it is missing. After a retry of its errors, the retry's.")
    status: Status | Literal["missing"] = Field(description="`missing` if it could not be started, or was deleted.")
    reason: MessageText | None = Field(description="Why it is missing, or stopped short.")
    reason_code: str | None = Field(None, description="Its run's, or `deleted`.")
    verdict: Verdict | None = None
    gathered: bool = Field(description="It existed already, so the audit does not pay for, cancel or resume it.")
    progress: Progress | None = None


class Audit(BaseModel):
    id: str
    title: str | None
    status: Status = Field(description="`running` while any run is, and `completed` only if all are.")
    verdict: Verdict | None = Field(description="`fail` once any run fails. Else the worst, once all are completed.")
    runs: list[Member]
    budget_usd: float | None
    cost_usd: float | None = Field(description="Of the runs that it started. Null if the price of one is unknown.")
    schedule: str | None = Field(description="The schedule whose firing it is.")
    created_at: datetime

    @property
    def heading(self) -> str:
        models = {run.model for run in self.runs}
        subject = f"{len(models)} models" if len(models) > 1 else self.runs[0].model
        prompts = {run.system for run in self.runs if run.system}
        return self.title or f"Audit of {subject}" + (
            f" with {len(prompts)} system prompts" if len(prompts) > 1 else ""
        )


def asked_of(models: Sequence[str], options: RunOptions) -> list[RunRequest]:
    """The fields are passed as they are, since a dump would lose the endpoint's secrets."""
    return [RunRequest(model=model, **dict(options)) for model in dict.fromkeys(models)]


def member_of(run: Run, *, gathered: bool) -> Member:
    return Member(
        model=run.request.model,
        benchmark=run.request.benchmark,
        run_id=run.id,
        gathered=gathered,
        **dict(system_of(run.request)),
        **{name: getattr(run, name) for name in ("status", "reason", "reason_code", "verdict", "progress")},
    )


def status_of(members: Sequence[Member]) -> Status:
    statuses = {member.status for member in members}
    if statuses & set(ACTIVE) or any(member.reason_code == "disk_full" for member in members):
        return Status.RUNNING
    if statuses == {Status.COMPLETED}:
        return Status.COMPLETED
    return next((status for status in (Status.PAUSED, Status.CANCELLED) if status in statuses), Status.FAILED)


def verdict_of(members: Sequence[Member]) -> Verdict | None:
    verdicts = {member.verdict for member in members}
    if "fail" in verdicts:
        return "fail"
    if status_of(members) != Status.COMPLETED:
        return None
    return "inconclusive" if "inconclusive" in verdicts else "pass" if "pass" in verdicts else None
