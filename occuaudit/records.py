"""What the client returns."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeVar

Json = dict[str, Any]
Status = Literal["queued", "running", "paused", "completed", "failed", "cancelled"]
Verdict = Literal["pass", "fail", "inconclusive"]

T = TypeVar("T")


def _known(kind: type[T], body: Json, **own: Any) -> T:
    """Make a record of the fields that it has. The service sends more."""
    names = {member.name for member in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in body.items() if name in names} | own)


@dataclass(frozen=True)
class Progress:
    planned: int
    answered: int
    cached: int
    failed: int
    throttled: bool = False
    retrying: int = 0
    retry_reason: str | None = None
    submitted: int = 0
    submitted_since: str | None = None
    waiting: str | None = None


@dataclass(frozen=True)
class Run:
    id: str
    status: Status
    reason: str | None
    verdict: Verdict | None
    progress: Progress
    cost_usd: float | None
    # Every field, as the service sent it.
    json: Json = field(repr=False)

    @property
    def stopped(self) -> bool:
        """A run that waits for room on the service's disk has not: it goes on by itself."""
        return self.status not in ("queued", "running") and self.reason_code != "disk_full"

    @property
    def model(self) -> str:
        model: str = self.json["request"]["model"]
        return model

    @property
    def reason_code(self) -> str | None:
        code: str | None = self.json["reason_code"]
        return code

    @classmethod
    def from_json(cls, body: Json) -> Self:
        progress = _known(Progress, body["progress"])
        return _known(cls, body, progress=progress, cost_usd=body["usage"]["cost_usd"], json=body)


@dataclass(frozen=True)
class AuditRun:
    model: str
    benchmark: str
    # Both are None if the run is missing.
    run_id: str | None
    progress: Progress | None
    status: Status | Literal["missing"]
    reason: str | None
    reason_code: str | None
    verdict: Verdict | None
    gathered: bool
    system_name: str | None = None


@dataclass(frozen=True)
class Audit:
    id: str
    title: str | None
    status: Status
    verdict: Verdict | None
    runs: list[AuditRun]
    cost_usd: float | None
    json: Json = field(repr=False)

    @property
    def stopped(self) -> bool:
        return self.status != "running"

    @classmethod
    def from_json(cls, body: Json) -> Self:
        runs = [
            _known(AuditRun, run, progress=run["progress"] and _known(Progress, run["progress"]))
            for run in body["runs"]
        ]
        return _known(cls, body, runs=runs, json=body)


@dataclass(frozen=True)
class Standing:
    model: str
    run_id: str
    rank: int | None
    unranked_because: str | None
    value: float | None
    # The ends of its 95% interval.
    low: float | None
    high: float | None
    system_name: str | None = None
    # Shares of its calls.
    refused: float = 0
    abstained: float = 0


@dataclass(frozen=True)
class Ranking:
    benchmark: str
    setting: str
    metric: str
    standings: list[Standing]
    json: Json = field(repr=False)

    @classmethod
    def from_json(cls, body: Json) -> Self:
        standings = [
            _known(Standing, standing | standing["estimate"] | standing["declining"]) for standing in body["standings"]
        ]
        return _known(cls, body, standings=standings, json=body)
