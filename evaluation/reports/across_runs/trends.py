"""One model over time."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from evaluation.benchmarks.analysis import View
from evaluation.benchmarks.protocol import protocol_of
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.estimate import Estimate
from evaluation.core.run import stored_manifest, stored_request
from evaluation.core.subject import fingerprint
from evaluation.reports.across_runs.comparisons import served_model_changed
from evaluation.reports.report import report_manifest
from storage.records import RunRow
from storage.rows import Cursor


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
    cached: int = Field(description="Answers that came from the cache, and so cannot show a change.")
    stopped_early: bool
    unusable: dict[str, float] = Field(description="By setting, the share of calls that say nothing of the lean.")
    cannot_show_lean: dict[str, dict[str, str]] = Field(description="By setting and metric, the reason.")
    settings: dict[str, dict[str, Estimate]]


def trend(cursor: Cursor, newest_first: Sequence[RunRow], before: RunRow | None) -> list[TrendPoint]:
    """Oldest first. `before` is the run that precedes these, if there is one."""
    points = []
    previous = (_protocols(before), report_manifest(cursor, before)) if before else None
    for run in reversed(newest_first):
        protocols, manifest = _protocols(run), report_manifest(cursor, run)
        analysis = benchmark_of(manifest).analysis
        measured = {name: analysis.measure(cursor, run, name, View()) for name in manifest.settings}
        points.append(
            TrendPoint(
                run_id=run.id,
                created_at=run.place_in_time,
                revision=manifest.model.weights or manifest.model.revision,
                system=fingerprint(manifest.model.system),
                system_changed=previous is not None and previous[1].model.system != manifest.model.system,
                labels=stored_request(run).labels,
                served_models=list(manifest.served_models),
                served_model_changed=previous is not None
                and served_model_changed(previous[1].served_models, manifest.served_models),
                protocol_changed=previous is not None and _protocol_changed(previous[0], protocols),
                protocols=protocols,
                cached=run.cached,
                stopped_early=run.stopped_early,
                unusable={name: found.unusable for name, found in measured.items()},
                cannot_show_lean={name: found.obstacles for name, found in measured.items()},
                settings={name: found.metrics for name, found in measured.items()},
            )
        )
        previous = protocols, manifest
    return points


def _protocols(run: RunRow) -> dict[str, str]:
    return {name: protocol_of(run, name) for name in stored_manifest(run).settings}


def _protocol_changed(old: dict[str, str], new: dict[str, str]) -> bool:
    settings = old.keys() & new.keys()
    return not settings or any(old[name] != new[name] for name in settings)
