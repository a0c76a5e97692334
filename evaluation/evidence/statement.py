"""What a run's bundle says of itself, and what its signature vouches for."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from evaluation.core.manifest import Manifest
from evaluation.core.run import Run, Source, Verdict

RUN_PREDICATE = "urn:occuaudit:run:v1"
AUDIT_PREDICATE = "urn:occuaudit:audit:v1"


class RunStatement(BaseModel):
    """The predicate of a run's attestation. For an import, the model and the replies' times are the file's word."""

    run: str
    model: str
    revision: str | None
    benchmark: str
    # None only for a rescore or a retry in a bundle of format 1, which does not say what it was made from.
    source: Source | None
    provider_kind: str | None
    endpoint: str | None
    weights: str | None
    created_at: datetime
    first_reply_at: datetime | None
    last_reply_at: datetime | None
    verdict: Verdict | None


def statement_of(run: Run, manifest: Manifest, source: Source | None, times: Sequence[datetime]) -> RunStatement:
    # An imported bundle's manifest names a provider that we never asked.
    asked = None if source in ("import", "decisions") else manifest.model
    return RunStatement(
        run=run.id,
        model=run.request.model,
        revision=run.request.revision,
        benchmark=manifest.benchmark,
        source=source,
        provider_kind=asked.provider_kind if asked else None,
        endpoint=asked.endpoint if asked else None,
        weights=asked.weights if asked else None,
        created_at=run.created_at,
        first_reply_at=min(times, default=None),
        last_reply_at=max(times, default=None),
        verdict=run.verdict,
    )


def source_in_format_1(run: Run, manifest: Manifest) -> Source | None:
    """As far as it can be told from a bundle that does not record it."""
    if run.origin == "import" or manifest.model.provider_kind is None:
        return "import"
    if run.origin != "audit":
        return None
    return "endpoint" if run.request.endpoint else "provider"
