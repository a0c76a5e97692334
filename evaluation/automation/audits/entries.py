"""What is stored of each of an audit's runs, and finding those runs."""

from collections.abc import Sequence
from typing import Self

from evaluation.core.audit import Member
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import RunRequest
from evaluation.core.run import Status, stored_request
from evaluation.core.system_prompts import system_of
from evaluation.core.validation import stored
from evaluation.reports.sources import check_has_answers
from evaluation.runs.lines import best_labelled
from storage import runs
from storage.records import AuditRow, RunRow
from storage.rows import Cursor

# In place of a name that cannot be read.
UNKNOWN = "unknown"
_DELETED = "Its run was deleted."
_NOT_STARTED = "It has not been started."


class Entry(WithMessages):
    model: str
    benchmark: str
    # None for a run that was gathered.
    request: RunRequest | None = None
    needs_secrets: bool = False
    run_id: str | None = None
    # Why it could not be started.
    refusal: MessageText | None = None

    @classmethod
    def to_start(cls, request: RunRequest) -> Self:
        benchmark = request.definition.name if request.definition else request.benchmark
        needs_secrets = not request.credentials.is_empty
        return cls(model=request.model, benchmark=benchmark, request=request, needs_secrets=needs_secrets)

    @classmethod
    def gathering(cls, run: RunRow) -> Self:
        check_has_answers(run, "An audit's document is about models. Compare two such runs, or see their trend.")
        request = stored_request(run)
        return cls(model=request.model, benchmark=request.benchmark, run_id=run.id)

    @property
    def is_gathered(self) -> bool:
        return self.request is None

    def as_missing(self) -> Member:
        reason = _DELETED if self.run_id else self.refusal or _NOT_STARTED
        return Member(
            model=self.model,
            benchmark=self.benchmark,
            run_id=None,
            status="missing",
            reason=reason,
            reason_code="deleted" if self.run_id else None,
            gathered=self.is_gathered,
            **(dict(system_of(self.request)) if self.request else {}),
        )


def dumped(entries: Sequence[Entry]) -> list[dict[str, object]]:
    return [entry.model_dump(mode="json") for entry in entries]


def start_key(audit: AuditRow, place: int) -> str:
    """A run starts before its entry says so. After a crash in between, this key finds it."""
    return f"{audit.id}/{place}"


def with_runs(cursor: Cursor, audit: AuditRow, *, to_report: bool = False) -> list[tuple[Entry, RunRow | None]]:
    """A labelled run takes a run's place, and a retry that of one that it started; `to_report`, once completed."""
    entries = [stored(Entry, member) for member in audit.members]
    rows = runs.of_audit(cursor, audit, [entry.run_id for entry in entries if entry.run_id])
    by_id = {row.id: row for row in rows}
    started = {row.idempotency_key: row.id for row in rows if row.audit == audit.id}
    latest = {row.line: row for row in rows if row.audit == audit.id}
    if to_report:
        latest |= {row.line: row for row in rows if row.audit == audit.id and row.status == Status.COMPLETED}
    found = []
    for place, entry in enumerate(entries):
        entry.run_id = entry.run_id or started.get(start_key(audit, place))
        run = (by_id if entry.is_gathered else latest).get(entry.run_id or "")
        # Whoever gathers a run beside its labelled one means to see both.
        if run and entry.is_gathered and (labelled := best_labelled(cursor, run)).id not in by_id:
            run = labelled
        found.append((entry, run))
    if audit.unreadable:
        # What cannot be read counts as a missing run, so that the audit cannot pass.
        found.append((Entry(model=UNKNOWN, benchmark=UNKNOWN, refusal=audit.unreadable), None))
    return found
