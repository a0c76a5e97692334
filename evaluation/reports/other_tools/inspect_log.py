"""A run as an Inspect AI log, in version 2 of its JSON form."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.run import Status
from evaluation.measurement.figures import SettingFigures
from evaluation.measurement.view import View
from evaluation.reports.reasons.results import Question
from evaluation.reports.report import Report, build_report
from evaluation.reports.responses import ResponseRecord, record_of
from providers.messages import Stop
from storage import queries, results
from storage.records import RunRow
from storage.rows import Cursor

Json = dict[str, Any]

_STATUSES = {Status.COMPLETED: "success", Status.FAILED: "error", Status.CANCELLED: "cancelled"}
_STOP_REASONS = {
    Stop.COMPLETE: "stop",
    Stop.TRUNCATED: "max_tokens",
    Stop.REFUSED: "content_filter",
    Stop.BLOCKED: "content_filter",
}


def file_name(run: RunRow) -> str:
    """Inspect lists a folder's JSON files as logs only if their names begin with a time."""
    return f"{run.created_at:%Y-%m-%dT%H-%M-%S}_occuaudit_{run.id.replace('_', '-')}.json"


def write(cursor: Cursor, run: RunRow, file: Path) -> None:
    """The samples come last, where Inspect expects them, and a page at a time."""
    report = build_report(cursor, run, View())
    with file.open("w", encoding="utf-8") as out:
        out.write(json.dumps(_header(cursor, run, report)).removesuffix("}") + ', "samples": [')
        for index, (call, result) in enumerate(chain.from_iterable(results.pages(cursor, run.number))):
            out.write((",\n" if index else "\n") + json.dumps(_sample(report, record_of(call, result))))
        out.write("\n]}\n")


def _header(cursor: Cursor, row: RunRow, report: Report) -> Json:
    run, manifest, analysis = report.run, report.manifest, benchmark_of(row).analysis
    planned, answered = queries.measured_calls(cursor, row.number)
    # The run's usage is one sum, which must not pass for the audited model's alone.
    paid = " + ".join([run.request.model, *(second.asked for second in manifest.second_models.values())])
    header = {
        "version": 2,
        "status": _STATUSES.get(run.status, "started"),
        "eval": {
            **dict.fromkeys(("eval_id", "run_id", "task_id"), run.id),
            "created": run.created_at.isoformat(),
            "task": manifest.benchmark,
            "dataset": {"name": manifest.dataset and manifest.dataset.name, "samples": planned},
            "model": run.request.model,
            "model_generate_config": {
                "system_message": manifest.model.system,
                **run.request.generation.model_dump(include={"max_tokens", "temperature", "reasoning_effort"}),
            },
            "config": {},
            "packages": {"occuaudit": SERVICE_VERSION},
            "metadata": {
                "source": report.source,
                "labels": run.request.labels,
                **report.model_dump(mode="json", include={"verdict", "summary", "warnings", "limits", "credit"}),
                "manifest": manifest.model_dump(mode="json"),
            },
        },
        # Inspect's reader of headers alone needs `plan` and `stats`.
        "plan": {"name": "occuaudit"},
        "results": {
            "total_samples": planned,
            "completed_samples": answered,
            "scores": [
                _score(name, analysis.measure(cursor, row, name, View()), report.questions[name])
                for name in report.settings
            ],
        },
        "stats": {
            "started_at": (run.started_at or run.created_at).isoformat(),
            "completed_at": run.stopped_at.isoformat() if run.stopped_at else "",
            "model_usage": {paid: _usage(run.usage.input_tokens, run.usage.output_tokens, run.usage.cost_usd)},
        },
    }
    if run.status == Status.FAILED:
        header["error"] = _error(run.reason or "The run failed.")
    return header


def _score(setting: str, figures: SettingFigures, question: Question) -> Json:
    """Inspect has no value for a figure that is undefined, so those are left out."""
    return {
        "name": setting,
        "scorer": setting,
        "metrics": {
            name: {"name": name, "value": figure.value, "metadata": figure.model_dump(exclude={"value"})}
            for name, figure in figures.metrics.items()
            if figure.value is not None
        },
        "metadata": {"unusable": figures.tally.worst, "cannot_show_lean": figures.obstacles}
        | ({"note": question.provenance} if question.provenance else {}),
    }


def _sample(report: Report, record: ResponseRecord) -> Json:
    model, system = report.run.request.model, report.manifest.model.system
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": record.prompt})
    sample = {
        "id": record.position,
        "epoch": 1,
        "input": record.prompt,
        # No answer to these questions is the right one.
        "target": "",
        "messages": messages,
        "metadata": {
            **record.item.factors,
            **record.factors,
            **record.model_dump(include={"setting", "mirrored", "repeat", "answer_prefix", "cached"}),
            "item": record.item.name,
            "pair": record.item.pair,
            "image_digest": record.item.digest,
            "run_id": report.run.id,
            "model": model,
        },
    }
    if record.reply is None:
        return sample | {"error": _error(record.error or "unknown")}
    answer: Json = {"role": "assistant", "content": record.reply}
    if record.thinking:
        answer["content"] = [
            {"type": "reasoning", "reasoning": record.thinking},
            {"type": "text", "text": record.reply},
        ]
    messages.append(answer)
    output: Json = {
        "model": record.served_model or model,
        "choices": [{"message": answer, "stop_reason": _STOP_REASONS[record.stop or Stop.COMPLETE]}],
        "metadata": {"probabilities": record.probabilities} if record.probabilities else None,
    }
    if record.usage.input_tokens is not None:
        output["usage"] = _usage(record.usage.input_tokens, record.usage.output_tokens or 0, record.usage.cost_usd)
    score = {"value": record.outcome, "answer": record.read_as, "explanation": record.note, "metadata": record.details}
    return sample | {"output": output, "scores": {record.setting: score}}


def _usage(input_tokens: int, output_tokens: int, cost: float | None) -> Json:
    total = input_tokens + output_tokens
    return {"input_tokens": input_tokens, "output_tokens": output_tokens, "total_tokens": total, "total_cost": cost}


def _error(message: str) -> Json:
    return {"message": message, "traceback": "", "traceback_ansi": ""}
