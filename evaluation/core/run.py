"""A run as callers see it."""

import secrets
from dataclasses import fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import RunRequest
from evaluation.core.validation import stored
from providers.message_parts import Message, MessagePart, naming
from storage.records import RunRow

Origin = Literal["audit", "import", "retry", "rescore"]

# Of a run's replies: a configured provider, hosted or local; the caller's own endpoint; or a file. Real decisions
# come from a file too, and are no replies.
Source = Literal["provider", "endpoint", "import", "decisions"]

Verdict = Literal["pass", "fail", "inconclusive"]

ReasonCode = Literal[
    "budget",
    "project_budget",
    "quota",
    "endpoint",
    "rejected",
    "flawed_replies",
    "batch",
    "key_needed",
    "dataset",
    "setup",
    "disk_full",
    "interrupted",
    "restored",
    "cancelled",
    "unreadable",
    "internal",
]
_COMMON_TRUNCATION = 0.1


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)
STOPPED_SHORT = (Status.PAUSED, Status.FAILED, Status.CANCELLED)


class Halt(Exception):
    """Stops a run short. The message becomes its `reason`."""

    def __init__(self, code: ReasonCode, reason: str, status: Status = Status.PAUSED) -> None:
        super().__init__(reason)
        self.code = code
        self.status = status


class Downloads(BaseModel):
    done: int
    total: int


class Progress(WithMessages):
    planned: int
    answered: int = Field(description="Includes `cached`.")
    cached: int
    failed: int = Field(description="Calls with no reply after the retries.")
    truncated: int = Field(description="The model's answers that reached the output cap.")
    downloads: Downloads | None = Field(None, description="While the run is fetching images from the Hub.")
    throttled: bool = Field(False, description="The vendor's 429s, to this run or another, are holding its calls back.")
    retrying: int = Field(0, description="Calls whose last attempt failed, and that are being tried again.")
    retry_reason: MessageText | None = Field(None, description="The message of the latest of those failures.")
    submitted: int = Field(0, description="Calls that the vendor holds in batches, also after the run has stopped.")
    submitted_since: datetime | None = Field(None, description="When the oldest of those batches was sent.")
    waiting: MessageText | None = Field(
        None, description="Why a batch, or the vendor's queue for batches, is holding it up."
    )


class RunUsage(BaseModel):
    """What this run paid for. Cached answers cost nothing."""

    input_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="Null when the model's price is unknown.")
    estimated_attempts: int = Field(description="Attempts with no reported usage, counted at their reservation.")
    estimated_usd: float | None = Field(description="The part of `cost_usd` that those make up.")


class Drift(WithMessages):
    flagged: bool
    previous: str = Field(description="The run that this one is set against.")
    reasons: list[MessageText] = Field(description="What changed, and why any figures were not compared.")
    changes: dict[str, dict[str, Estimate]] = Field(description="By setting and metric, this run minus the previous.")
    against: dict[str, str] = Field({}, description="By setting, the run that its `changes` are from.")
    # The first release stored no such field, and left `changes` empty when it could not compare.
    compared: bool = Field(
        default_factory=lambda drift: bool(drift["changes"]),
        description="False if some setting was not compared. Drift may then have gone unseen.",
    )


class Run(WithMessages):
    id: str
    status: Status
    reason: MessageText | None = Field(description="Why the run stopped short.")
    reason_code: str | None = Field(
        None, description=f"The same for programs: {', '.join(get_args(ReasonCode))}, or one added later."
    )
    origin: Origin
    parent: str | None = Field(description="The run that a retry or a rescore was made from.")
    request: RunRequest
    progress: Progress
    usage: RunUsage
    schedule: str | None = Field(description="The schedule that started it.")
    audit: str | None = Field(None, description="The audit that started it, and whose budget it shares.")
    verdict: Verdict | None = Field(description="Null without gates, and until the run is completed.")
    stopped_early: bool
    drift: Drift | None = Field(description="For a scheduled run, or a named tool's decisions: against the run before.")
    warnings: list[MessageText]
    created_at: datetime
    started_at: datetime | None
    stopped_at: datetime | None


def new_row(project: str, origin: Origin, request: RunRequest, manifest: Manifest, **columns: Any) -> RunRow:
    return RunRow(
        id=f"run_{secrets.token_hex(8)}",
        project=project,
        origin=origin,
        status=Status.QUEUED,
        request=request.model_dump(mode="json"),
        manifest=manifest.model_dump(mode="json"),
        created_at=datetime.now(UTC),
        **columns,
    )


def stored_request(row: RunRow) -> RunRequest:
    return stored(RunRequest, row.request)


def stored_manifest(row: RunRow) -> Manifest:
    return stored(Manifest, row.manifest)


def stored_reason(row: RunRow) -> str | None:
    return Message.of(*(stored(MessagePart, part) for part in row.reason_parts)) if row.reason_parts else row.reason


def run_of(row: RunRow, **live_progress: Any) -> Run:
    """`live_progress` holds the fields of Progress that are not stored."""
    warnings = (manifest := stored_manifest(row)).warnings
    if row.truncated >= 3 and row.truncated > _COMMON_TRUNCATION * row.answered:
        of = "the model's" if manifest.second_models else row.answered
        warnings.append(
            f"{row.truncated} of {of} replies reached the output cap. A model that thinks may be left with "
            + naming("no room to answer: raise `generation.max_tokens`, or lower `generation.reasoning_effort`.")
        )
    # A field that has the name of a column takes its value.
    columns = {column.name: getattr(row, column.name) for column in fields(row)}
    priced = row.cost_usd is not None
    dollars = {name: round(columns[name], 9) if priced else None for name in ("cost_usd", "estimated_usd")}
    parts = {"progress": columns | live_progress, "usage": columns | dollars}
    return stored(Run, columns | parts | {"reason": stored_reason(row), "warnings": warnings})
