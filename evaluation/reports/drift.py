"""Whether a scheduled run differs from the same model's run before."""

from evaluation.errors import Refusal
from evaluation.registry import ANALYSES
from evaluation.reports.analysis import View
from evaluation.reports.comparisons import compare, served_model_changed
from evaluation.reports.document import signed
from evaluation.reports.estimates import Estimate
from evaluation.reports.report import report_manifest
from evaluation.runs.run import Drift
from storage.records import RunRow
from storage.rows import Cursor


def drift_between(cursor: Cursor, previous: RunRow, run: RunRow, threshold: float) -> Drift:
    old, new = (report_manifest(cursor, row).served_models for row in (previous, run))
    reasons = [f"The served model changed from {', '.join(old)} to {', '.join(new)}."] * served_model_changed(old, new)
    try:
        comparison = compare(cursor, previous, run, View(), allowed=(), limit=1)
    except Refusal:
        note = "The figures were not compared, because the two runs did not ask the same questions."
        return Drift(flagged=bool(reasons), previous=previous.id, reasons=[*reasons, note], changes={})

    analysis = ANALYSES[run.manifest["benchmark"]]
    changes: dict[str, dict[str, Estimate]] = {}
    for setting, figures in comparison.settings.items():
        changes[setting] = {metric: figures[metric].difference for metric in analysis.bias_metrics(setting)}
        reasons += [
            f"{setting}: {metric} changed by {signed(change)}."
            for metric, change in changes[setting].items()
            if change.excludes(0) and abs(change.value or 0) > threshold
        ]
    return Drift(flagged=bool(reasons), previous=previous.id, reasons=reasons, changes=changes)
