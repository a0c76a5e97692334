"""One model over time."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from evaluation.benchmarks.decisions.spellings import meanings
from evaluation.benchmarks.protocol import served_model_changed
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.core.run import stored_manifest, stored_request
from evaluation.measurement.design import CROSSED
from evaluation.reports.across_runs.asked_about import AskedAbout, asked_about
from evaluation.reports.across_runs.summaries import StoredSummary, Tested
from storage.records import RunRow


class TrendPoint(AskedAbout, Tested):
    system_changed: bool = Field(description="Since the run before.")
    labels: dict[str, str]
    generation: dict[str, int | float | str] = Field(description="The parameters that its request set.")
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
    headlines: dict[str, list[str]] = Field(description="By setting, its main metrics. A filter may leave fewer.")
    settings: dict[str, dict[str, Estimate]]


def trend(
    oldest_first: Sequence[tuple[RunRow, Sequence[StoredSummary]]], ancestors: Mapping[str, RunRow]
) -> list[TrendPoint]:
    points: list[TrendPoint] = []
    for run, stored in oldest_first:
        protocols = {row.setting: row.protocol for row, _ in stored}
        summaries, own = {row.setting: figures for row, figures in stored}, stored[0].figures
        previous = points[-1] if points else own
        before = points[-1].protocols if points else protocols
        shared = before.keys() & protocols.keys()
        # A rescore or a retry counts all that it inherits as cached, though the model was really asked at its time.
        asking = ancestors.get(run.ancestor) if run.ancestor else run
        analysis = benchmark_of(run).analysis
        points.append(
            TrendPoint(
                **own.model_dump(include={*Tested.model_fields, "generation", "served_models", "stopped_early"}),
                **asked_about(run, *summaries).model_dump(),
                labels=stored_request(run).labels,
                system_changed=previous.system != own.system,
                served_model_changed=served_model_changed(previous.served_models, own.served_models),
                protocol_changed=not shared or any(before[name] != protocols[name] for name in shared),
                protocols=protocols,
                answered=run.answered,
                cached=asking.cached if asking else 0,
                unusable={name: found.unusable for name, found in summaries.items()},
                cannot_show_lean={name: found.obstacles for name, found in summaries.items()},
                headlines={name: analysis.headlines(name) for name in summaries},
                settings={name: found.metrics for name, found in summaries.items()},
            )
        )
    return _spelled_alike(points) if any(stored_manifest(run).decisions for run, _ in oldest_first[-1:]) else points


def _spelled_alike(points: Sequence[TrendPoint]) -> list[TrendPoint]:
    """Each month's file may spell a level otherwise. Every point's metrics are named as in the latest that has them."""
    every = (name for point in points for own in point.settings.values() for name in own)
    levels = {name: _levels_in(name) for name in every if "." in name}
    spellings = grouped(entry for own in levels.values() for entry in own)
    keys = {attribute: meanings(own) for attribute, own in spellings.items()}
    in_order = (
        entry for point in points for own in point.settings.values() for name in own for entry in levels.get(name, ())
    )
    latest = {(attribute, keys[attribute][level]): level for attribute, level in in_order}
    names = {
        name: ".".join([*name.split(".")[:2], CROSSED.join(latest[of, keys[of][level]] for of, level in own)])
        for name, own in levels.items()
    }
    for point in points:
        point.settings = {
            key: {names.get(name, name): own[name] for name in own} for key, own in point.settings.items()
        }
        point.headlines = {key: [names.get(name, name) for name in own] for key, own in point.headlines.items()}
    return list(points)


def _levels_in(metric: str) -> list[tuple[str, str]]:
    """Each after its attribute. Two may be crossed."""
    _, attribute, level = metric.split(".", 2)
    return list(zip(attribute.split(CROSSED), level.split(CROSSED, attribute.count(CROSSED)), strict=True))
