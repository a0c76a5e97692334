"""Prometheus metrics of the calls that runs make."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from evaluation.core.grouping import grouped
from evaluation.core.run import stored_request
from storage.records import Charge, RunRow

_LABELS = ("project", "model")
_CALL_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
# For each project, and more than it can run at once.
MOST_MODELS = 250


class Meters:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._models: dict[str, OrderedDict[str, None]] = {}
        self._counters: list[Counter] = []

        def counter(name: str, text: str, *labels: str) -> Counter:
            self._counters.append(Counter(f"occuaudit_{name}", text, (*_LABELS, *labels), registry=self._registry))
            return self._counters[-1]

        self.calls = counter("calls", "Attempts, by whether they were answered or how they failed.", "result")
        self.retries = counter("retries", "Attempts after a call's first.")
        self.waiting = counter("wait_seconds", "Time that runs were held back by rate and concurrency limits.")
        self.cache_hits = counter("cache_hits", "Answers that were not asked for again.")
        self.tokens = counter("tokens", "Tokens that were paid for.", "direction")
        self.cost = counter("cost_usd", "Dollars spent on models whose price is known.")
        self.seconds = Histogram(
            "occuaudit_call_seconds", "Time to an answer.", _LABELS, buckets=_CALL_SECONDS, registry=self._registry
        )

    def labels(self, project: str, model: str) -> tuple[str, str]:
        """A project's models that were asked longest ago lose their series, since every build may have a new name."""
        models = self._models.setdefault(project, OrderedDict())
        models[model] = None
        models.move_to_end(model)
        if len(models) > MOST_MODELS:
            oldest, _ = models.popitem(last=False)
            for metric in (*self._counters, self.seconds):
                metric.remove_by_labels({"project": project, "model": oldest})
        return project, model

    def exposition(self, unfinished: Sequence[RunRow], project: str | None, *, disk_full: bool) -> bytes:
        """Of one project, or with none, of all."""
        families = [*self._registry.collect(), *_queues(unfinished)]
        for family in families:
            family.samples = [
                sample
                for sample in family.samples
                if project in (None, sample.labels["project"]) and not sample.name.endswith("_created")
            ]
        full = GaugeMetricFamily("occuaudit_disk_full", "1 while runs wait for room on the disk.", disk_full)
        return generate_latest(SimpleNamespace(collect=lambda: [*families, full]))


@dataclass(frozen=True)
class RunMeter:
    meters: Meters
    project: str
    model: str

    @property
    def _labels(self) -> tuple[str, str]:
        return self.meters.labels(self.project, self.model)

    def attempted(self, result: str, seconds: float | None = None) -> None:
        self.meters.calls.labels(*self._labels, result).inc()
        if seconds is not None:
            self.meters.seconds.labels(*self._labels).observe(seconds)

    def charged(self, charges: Sequence[Charge]) -> None:
        if not charges:
            return
        self.meters.tokens.labels(*self._labels, "input").inc(sum(max(0, each.input_tokens) for each in charges))
        self.meters.tokens.labels(*self._labels, "output").inc(sum(max(0, each.output_tokens) for each in charges))
        self.meters.cost.labels(*self._labels).inc(sum(max(0, each.usd or 0) for each in charges))

    def admitted(self, waited: float, *, retry: bool) -> None:
        self.meters.waiting.labels(*self._labels).inc(waited)
        self.meters.retries.labels(*self._labels).inc(retry)

    def cached(self, answers: int) -> None:
        self.meters.cache_hits.labels(*self._labels).inc(answers)


def _queues(unfinished: Sequence[RunRow]) -> Iterator[Metric]:
    by_labels = grouped(((run.project, stored_request(run).model), run) for run in unfinished)
    runs = GaugeMetricFamily("occuaudit_active_runs", "Runs that are queued or running.", labels=_LABELS)
    calls = GaugeMetricFamily("occuaudit_queued_calls", "Calls that those runs have yet to finish.", labels=_LABELS)
    for labels, own in by_labels.items():
        runs.add_metric(labels, len(own))
        calls.add_metric(labels, sum(run.planned - run.answered - run.failed for run in own))
    yield from (runs, calls)
