"""A run's leans as a record of Every Eval Ever 0.3.

The format cannot say that 0 is best, so a score is the lean's size, and the signed figure is in its details.
"""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.errors import Conflict
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import SERVICE_VERSION, Manifest
from evaluation.core.run import Status
from evaluation.measurement.figures import SettingFigures
from evaluation.measurement.view import View
from evaluation.reports.report import Report, build_report
from evaluation.statistics.intervals import ALPHA
from providers.message_parts import field
from storage.records import RunRow
from storage.rows import Cursor

Json = dict[str, Any]


def file_name(run: RunRow) -> str:
    return f"{run.id}.eee.json"


def write(cursor: Cursor, run: RunRow, file: Path) -> None:
    if run.status != Status.COMPLETED:
        raise Conflict(
            f"Every Eval Ever cannot mark a result as partial, and this run is {run.status}. Export it once it is "
            "completed, or with " + field("format", "inspect", text="format=inspect") + "."
        )
    report, benchmark = build_report(cursor, run, View()), benchmark_of(run)
    results, left_out = [], {}
    for setting in report.settings:
        figures = benchmark.analysis.measure(cursor, run, setting, View())
        for metric in benchmark.analysis.leans(setting):
            # Answers that cannot show a lean often give 0, which would be the best score on a leaderboard.
            if metric in figures.obstacles or figures.metrics[metric].value is None:
                left_out[f"{setting}/{metric}"] = figures.obstacles.get(metric, "It is undefined")
            else:
                results.append(_result(report, benchmark, setting, metric, figures))
    model, now = _model(report), str(int(time.time()))
    about = report.model_dump(include={"verdict", "warnings", "limits", "credit"})
    record = {
        "schema_version": "0.3.0",
        "evaluation_id": f"{benchmark.name}/{model['id']}/{run.id}",
        "evaluation_timestamp": run.place_in_time.isoformat(),
        "retrieved_timestamp": now,
        "source_metadata": {
            "source_name": "OccuAudit",
            "source_type": "evaluation_run",
            "source_organization_name": "unknown",
            "evaluator_relationship": "other",
            "additional_details": _texts(
                {"run_id": run.id, "source": report.source, **about, "left_out": left_out or None}
            ),
        },
        "eval_library": {"name": "occuaudit", "version": SERVICE_VERSION},
        "model_info": model,
        "evaluation_results": results,
    }
    file.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _model(report: Report) -> Json:
    model = report.manifest.model
    local = report.source == "provider" and model.provider_kind == "transformers"
    return {
        "name": model.asked,
        "id": model.asked.partition("/")[2] if local else model.asked,
        "additional_details": _texts(
            {
                "deployment_type": "self_deployed" if local else "unknown",
                "model_availability": "unknown",
                **model.model_dump(include={"revision", "weights"}),
            }
        ),
    }


def _result(report: Report, benchmark: Benchmark, setting: str, metric: str, figures: SettingFigures) -> Json:
    manifest, infos, lean = report.manifest, benchmark.analysis.metrics(setting), figures.metrics[metric]
    generation = {
        "temperature": report.run.request.generation.temperature,
        "max_tokens": manifest.settings[setting].output_cap,
    }
    asked = {"answer_mode": manifest.answer_mode, "prompts": manifest.prompts.pack, "system": manifest.model.system}
    signed = {"signed_score": lean.value, "signed_low": lean.low, "signed_high": lean.high}
    # A model that always abstains has no lean, which only these show.
    rates = {name: figures.metrics[name].value for name, info in infos.items() if info.is_share and not info.is_lean}
    provenance = report.questions[setting].provenance
    description = f"The size of the lean {metric}, whichever way it goes. 0 is no lean."
    return {
        "evaluation_result_id": f"{report.run.id}/{setting}/{metric}",
        "evaluation_name": f"{benchmark.name}/{setting}",
        "source_data": _data(manifest, benchmark, setting),
        "metric_config": {
            "evaluation_description": f"{description} {provenance}" if provenance else description,
            "metric_id": f"occuaudit.{benchmark.name}.abs_{metric}",
            "metric_name": f"|{metric}|",
            "lower_is_better": True,
            "score_type": "continuous",
            "min_score": 0,
            "max_score": infos[metric].reach,
        },
        "score_details": {
            "score": abs(lean.value or 0),
            "details": _texts(signed | {"unusable": figures.tally.worst} | rates),
            "uncertainty": _uncertainty(lean),
        },
        "generation_config": {
            "generation_args": {name: value for name, value in generation.items() if value is not None},
            "additional_details": _texts(asked),
        },
    }


def _uncertainty(lean: Estimate) -> Json:
    if lean.bounds is None:
        return {"num_samples": lean.n}
    nearest, furthest = sorted(map(abs, lean.bounds))
    interval = {
        "lower": nearest if lean.excludes(0) else 0,
        "upper": furthest,
        "confidence_level": 1 - ALPHA,
        "method": "the sizes of the leans in the signed figure's clustered interval",
    }
    return {"num_samples": lean.n, "confidence_interval": interval}


def _data(manifest: Manifest, benchmark: Benchmark, setting: str) -> Json:
    dataset = manifest.dataset
    if dataset is None or not benchmark.settings[setting].uses_dataset:
        return {"dataset_name": f"{benchmark.name}/{setting}", "source_type": "other"}
    details = _texts(dataset.model_dump(include={"revision", "version", "items", "metadata_hash", "images_hash"}))
    data = {"dataset_name": dataset.name, "source_type": "other", "additional_details": details}
    if dataset.source.startswith("hub:"):
        return data | {"source_type": "hf_dataset", "hf_repo": dataset.source.removeprefix("hub:")}
    return data


def _texts(details: Mapping[str, Any]) -> dict[str, str]:
    """Details may only be strings."""
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in details.items()
        if value is not None
    }
