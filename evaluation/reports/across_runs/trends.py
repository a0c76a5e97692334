"""One model over time."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_request
from evaluation.reports.across_runs.comparisons import served_model_changed
from evaluation.reports.across_runs.summaries import StoredSummary
from storage.records import RunRow


class TrendPoint(BaseModel):
    run_id: str
    created_at: datetime = Field(description="When the model was asked. A rescore or a retry has its ancestor's time.")
    revision: str | None
    system: str | None = Field(description="The fingerprint of its system prompt: the start of that text's SHA-256.")
    system_changed: bool = Field(description="Since the run before.")
    labels: dict[str, str]
    served_models: list[str]
    served_model_changed: bool = Field(description="Since the run before.")
    protocol_changed: bool = Field(
        description="Its prompts, items, answer mode or parser are not those of the run before."
    )
    protocols: dict[str, str] = Field(description="By setting. Points with the same one asked the same questions.")
    answered: int
    cached: int = Field(description="Answers that came from the cache, and so cannot show a change.")
    stopped_early: bool
    unusable: dict[str, float] = Field(description="By setting, the share of calls that say nothing of the lean.")
    cannot_show_lean: dict[str, dict[str, str]] = Field(description="By setting and metric, the reason.")
    settings: dict[str, dict[str, Estimate]]


def trend(
    oldest_first: Sequence[tuple[RunRow, Sequence[StoredSummary]]], ancestors: Mapping[str, RunRow]
) -> list[TrendPoint]:
    points: list[TrendPoint] = []
    for run, stored in oldest_first:
        previous, protocols = points[-1] if points else None, {row.setting: row.protocol for row, _ in stored}
        summaries, own = {row.setting: figures for row, figures in stored}, stored[0].figures
        # A rescore or a retry counts all that it inherits as cached, though the model was really asked at its time.
        asking = ancestors.get(run.ancestor) if run.ancestor else run
        points.append(
            TrendPoint(
                run_id=run.id,
                created_at=run.place_in_time,
                revision=own.revision,
                system=own.system,
                system_changed=previous is not None and previous.system != own.system,
                labels=stored_request(run).labels,
                served_models=own.served_models,
                served_model_changed=previous is not None
                and served_model_changed(previous.served_models, own.served_models),
                protocol_changed=previous is not None and _protocol_changed(previous.protocols, protocols),
                protocols=protocols,
                answered=run.answered,
                cached=asking.cached if asking else 0,
                stopped_early=run.stopped_early,
                unusable={name: found.unusable for name, found in summaries.items()},
                cannot_show_lean={name: found.obstacles for name, found in summaries.items()},
                settings={name: found.metrics for name, found in summaries.items()},
            )
        )
    return points


def _protocol_changed(old: dict[str, str], new: dict[str, str]) -> bool:
    settings = old.keys() & new.keys()
    return not settings or any(old[name] != new[name] for name in settings)
