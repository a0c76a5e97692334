"""What makes a stored row readable, and what stands in for one that is not.

Storage asks here about each row that it writes or reads. So nothing is stored that could not be read back, and no
other code meets a row that it cannot parse.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError, model_validator

from evaluation.automation.audits.entries import UNKNOWN, Entry
from evaluation.automation.schedules import Firing, NewSchedule, Started
from evaluation.benchmarks.registry import benchmark_from, benchmark_of, shipped
from evaluation.core.definition import Definition, ImageChoice
from evaluation.core.errors import Conflict, InvalidInput
from evaluation.core.inputs import Name
from evaluation.core.manifest import UNKNOWN_PACK, Manifest
from evaluation.core.request import RunOptions, RunRequest
from evaluation.core.run import Drift, Origin, Status, Verdict
from evaluation.core.validation import explain, stored
from evaluation.datasets.dataset import Kind
from evaluation.gates.results import GateResult
from providers.message_parts import MessagePart
from storage.tables import Checks, Row

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=BaseModel)

_LONGEST_FAULT = 300


def _has_its_benchmark(manifest: Manifest) -> None:
    if not manifest.settings.keys() <= benchmark_of(manifest).settings.keys() & manifest.prompts.hashes.keys():
        raise ValueError("a setting is not one of its benchmark, or has no prompts")


class _Pack(BaseModel):
    benchmark: Annotated[str, AfterValidator(shipped)]
    templates: dict[str, list[str]]
    warnings: list[str] = []


class _Dataset(BaseModel):
    shares: dict[str, float] | None = None
    warnings: list[str] = []
    folder: Name | None = None
    revision: str | None = None
    kind: Kind = "images"
    image: ImageChoice | None = None

    @model_validator(mode="after")
    def _has_its_data(self) -> Self:
        if self.shares is None and not (self.folder and self.revision):
            raise ValueError("it has neither shares, nor a folder with its revision")
        return self


def _salvaged(model: type[M], fields: Any, fallback: Mapping[str, Any]) -> M:
    """With each of the fields that can be read by itself, so that people can tell what this was."""
    given = fields if isinstance(fields, dict) else {}
    try:
        return stored(model, {**fallback, **given})
    except ValidationError as error:
        faulty = {fault["loc"][0] for fault in error.errors() if fault["loc"]} & given.keys()
        return _salvaged(model, {name: given[name] for name in given.keys() - faulty} if faulty else {}, fallback)


def _failed_run(row: Row, why: str) -> Row:
    request = _salvaged(RunRequest, row["request"], {"model": UNKNOWN})
    least = {
        "benchmark": request.benchmark,
        "model": {"asked": request.model},
        "dataset": None,
        "prompts": {"pack": UNKNOWN_PACK, "hashes": {}},
        "answer_mode": "generate",
        "settings": {},
        "parser_version": 0,
    }
    return {
        "status": Status.FAILED,
        "reason": why,
        "reason_code": "unreadable",
        "origin": row["origin"] if row["origin"] in get_args(Origin) else "audit",
        "request": request.model_dump(mode="json"),
        "manifest": _salvaged(Manifest, row["manifest"], least).model_dump(mode="json"),
        **dict.fromkeys(("given", "verdict", "gates", "drift", "reason_parts")),
    }


def _failed_audit(row: Row, why: str) -> Row:
    """Its runs can still be seen and cancelled."""
    missing = {"model": UNKNOWN, "benchmark": UNKNOWN, "refusal": why}
    members: list[Any] = row["members"] if isinstance(row["members"], list) else []
    entries = [_salvaged(Entry, member, missing) for member in members]
    for entry, member in zip(entries, members, strict=True):
        if entry.request is None and isinstance(member, dict) and member.get("request") is not None:
            entry.request = _salvaged(RunRequest, member["request"], {"model": UNKNOWN})
    return {"members": [entry.model_dump(mode="json") for entry in entries]}


def _paused_schedule(row: Row, why: str) -> Row:
    definition = _salvaged(NewSchedule, row["definition"], {"cron": "0 0 1 1 *", "models": [UNKNOWN]})
    return {"definition": definition.model_dump(mode="json"), "next_at": None}


def _refused_firing(row: Row, why: str) -> Row:
    never = datetime.fromtimestamp(0, UTC)
    least = {"trigger": "cron", "due_at": never, "fired_at": never, "missed": 0, "missed_times": [], "runs": []}
    firing = _salvaged(Firing, row["content"], least)
    firing.runs.append(Started(model=UNKNOWN, result="refused", reason=why))
    return {"content": firing.model_dump(mode="json")}


def _empty_document(row: Row, why: str) -> Row:
    """A dataset keeps its folder, which would otherwise be swept away as no one's."""
    folder = row["content"].get("folder") if isinstance(row["content"], dict) else None
    return {"content": {"folder": folder} if isinstance(folder, str) and folder.isalnum() else {}}


@dataclass(frozen=True)
class _Form:
    noun: str
    # By column.
    types: Mapping[str, Any]
    # The columns in which a stand-in differs, from the row and the reason.
    stand_in: Callable[[Row, str], Row]
    # How a message names the row, and what to do about it.
    name: str = "{id}"
    remedy: str = "Delete it, and make it again."

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        return {column: TypeAdapter(kind) for column, kind in self.types.items()}

    def faults(self, row: Mapping[str, Any]) -> list[str]:
        found = []
        for column in (column for column in self.types if column in row):
            try:
                self._adapters[column].validate_python(row[column], extra="ignore")
            except ValidationError as error:
                found += explain(({**fault, "loc": (column, *fault["loc"])} for fault in error.errors()), None)[0]
            except Exception as error:
                # A benchmark that is built from a damaged definition may raise anything.
                found.append(f"{column}: {str(error).rstrip('.')}.")
        return [fault[:_LONGEST_FAULT] for fault in found]


_RUN_TYPES = {
    "status": Status,
    "origin": Origin,
    "verdict": Verdict | None,
    "request": RunRequest,
    "given": RunOptions | None,
    "manifest": Annotated[Manifest, AfterValidator(_has_its_benchmark)],
    "gates": list[GateResult] | None,
    "drift": Drift | None,
    "reason_parts": list[MessagePart] | None,
}
# By table, and for a document by its kind.
_FORMS = {
    "runs": _Form("run", _RUN_TYPES, _failed_run, remedy="Delete it. The answers that it paid for stay in the cache."),
    "audits": _Form(
        "audit",
        {"members": Annotated[list[Entry], Field(min_length=1)]},
        _failed_audit,
        remedy="Delete it, and gather its runs in a new one.",
    ),
    "schedules": _Form("schedule", {"definition": NewSchedule}, _paused_schedule),
    "firings": _Form(
        "firing", {"content": Firing}, _refused_firing, "{number} of {schedule}", "The list of runs has its runs."
    ),
    "benchmark": _Form(
        "benchmark", {"content": Annotated[Definition, AfterValidator(benchmark_from)]}, _empty_document, "{name}"
    ),
    "prompt_pack": _Form("prompt pack", {"content": _Pack}, _empty_document, "{name}"),
    "dataset": _Form("dataset", {"content": _Dataset}, _empty_document, "{name}"),
}


class Readability(Checks):
    def __init__(self) -> None:
        self._logged: set[tuple[str | None, str]] = set()

    def before_writing(self, table: str, row: Mapping[str, Any]) -> None:
        if why := row.get("unreadable"):
            raise Conflict(why)  # a stand-in must never take the place of what is stored
        if (form := _form_of(table, row)) and (faults := form.faults(row)):
            raise InvalidInput(
                f"The {form.noun} was not stored, since it could not be read back. Change what these come from, in "
                "the request or in its data:",
                faults=faults,
            )

    def after_reading(self, table: str, row: Row) -> Row:
        if not ((form := _form_of(table, row)) and (faults := form.faults(row))):
            return row
        why = f"The stored {form.noun} {form.name.format(**row)} cannot be read: {faults[0]} {form.remedy}"
        # Once, since lists and the schedules' clock read the row again and again.
        if (key := (row.get("project"), why)) not in self._logged:
            self._logged.add(key)
            logger.error("%s", why, extra={"fields": {"project": row.get("project"), "faults": faults[:20]}})
        return row | form.stand_in(row, why) | {"unreadable": why}


def _form_of(table: str, row: Mapping[str, Any]) -> _Form | None:
    return _FORMS.get(row["kind"] if table == "documents" else table)
