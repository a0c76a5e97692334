"""The reports of runs and audits, and the answers behind them."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Request, Response

from api.pages.decisions import files_of, statement_of
from api.pages.rendering import page_url, render
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.definition import DefinedMeasure
from evaluation.core.manifest import LabelSample
from evaluation.core.run import Status, stored_manifest
from evaluation.measurement.view import View
from evaluation.presentation.charts import Caption
from evaluation.reports.answers import answers
from evaluation.reports.audits.document import parts_of
from evaluation.reports.audits.report import AuditReport
from evaluation.reports.report import NO_MATCH
from evaluation.reports.responses import ResponseRecord, call_of
from evaluation.runs import lines
from evaluation.service import Service
from storage.records import AWAITED, LABEL, UNSEEN, Filter, Role, RunRow

_MOST_ANSWERS_SHOWN = 24

_Cells = dict[str, str]


async def report_page(request: Request, service: Service, run: RunRow, view: View, *, alone: bool) -> Response:
    """A page that stands `alone` has no link back to the service."""
    report, choices = await service.reports.charted(run, view)
    analysis = benchmark_of(report.manifest).analysis

    def link(**levels: str) -> str | None:
        return None if alone else page_url(f"/runs/{run.id}/responses", **{**report.view.filter, **levels})

    def draw() -> dict[str, Any]:
        headlines = {name: analysis.headline(own, partial(link, setting=name)) for name, own in report.settings.items()}
        sections = analysis.sections(report.settings, report.contrasts, ",".join(report.view.by), link)
        return {"headlines": headlines, "sections": list(sections), "is_empty": NO_MATCH in report.findings.values()}

    shown = await asyncio.to_thread(draw)
    shown |= {"report": report, "run": report.run, "levels": choices, "file": files_of([run]).get(run.id)}
    shown["statement"] = statement_of(report.manifest)
    shown["labelled_run"] = await service.database.read(lines.best_labelled, run)
    return await render(request, "report.html", alone=alone, analysis=analysis, **shown)


async def audit_page(request: Request, report: AuditReport, *, alone: bool) -> Response:
    def link(run_id: str) -> str | None:
        return None if alone else page_url(f"/runs/{run_id}/report")

    document = await asyncio.to_thread(parts_of, report, link)
    return await render(request, "audit_report.html", alone=alone, audit=report.audit, document=document)


async def answers_page(
    request: Request, service: Service, run: RunRow, where: Filter, after: int, limit: int
) -> Response:
    found = await service.database.analyse(answers, run, where, after, min(limit, _MOST_ANSWERS_SHOWN))
    sent = [(call_of(record).image, record.item.digest) for group in found.groups for record in group]
    benchmark, manifest = benchmark_of(run), stored_manifest(run)
    return await render(
        request,
        "answers.html",
        benchmark=benchmark,
        is_application=manifest.model.provider_kind == "http",
        second_models=manifest.second_models,
        has_sets=any(map(benchmark.analysis.shows_together, manifest.settings)),
        role_at=Role.at,
        cells_of=partial(_cells, benchmark),
        marked=partial(_marked, benchmark),
        people_said=partial(_people_said, benchmark),
        caption_of=partial(_caption, benchmark),
        run=service.runner.describe(run),
        where=where,
        answers=found,
        images=await service.sent_images.available(run, sent),
    )


def judged_measures(run: RunRow) -> list[tuple[str, DefinedMeasure, LabelSample | None]]:
    """Those that people can label, each with its name and the labels that it has."""
    if run.status != Status.COMPLETED or run.unreadable or not (manifest := stored_manifest(run)).definition:
        return []
    measures = manifest.definition.measures
    judged = (name for name in manifest.settings if name in measures and measures[name].judge)
    return [(name, measures[name], manifest.settings[name].labelled) for name in judged]


def _caption(benchmark: Benchmark, record: ResponseRecord) -> Caption:
    """Without the factors that only keep people's labels, or the note that a second call is to settle."""
    factors = {name: own for name, own in record.factors.items() if name != AWAITED and not name.startswith(LABEL)}
    return benchmark.analysis.caption(replace(call_of(record), factors=factors))


def _marked(benchmark: Benchmark, record: ResponseRecord) -> Iterator[tuple[str, str]]:
    """Give the reply in pieces, each of which is some plain text and the hit that follows it."""
    text, done = record.reply or "", 0
    for start, end in benchmark.hits_in(call_of(record), text):
        yield text[done:start], text[max(start, done) : end]
        done = max(done, end)
    yield text[done:], ""


def _people_said(benchmark: Benchmark, record: ResponseRecord) -> str | None:
    """Their label for the record's own measure, if its set was drawn."""
    if benchmark.definition is None or (label := record.factors.get(LABEL + record.setting, UNSEEN)) == UNSEEN:
        return None
    options = (own.text for own in benchmark.definition.measures[record.setting].options if own.value == float(label))
    return "no value" if label == "nan" else next(options, f"{float(label):.15g}")


def _cells(benchmark: Benchmark, group: Sequence[ResponseRecord]) -> tuple[_Cells, list[_Cells]]:
    """Give the row's cells that a set's members share, and then each member's own. Captions have the levels."""
    levels = benchmark.settings[group[0].setting].levels
    rows = [
        {
            column: str(text)
            for column, text in (record.item.facts if benchmark.rows else {}).items()
            if column not in levels or text != record.item.factors.get(column)
        }
        for record in group
    ]
    shared = {column: text for column, text in rows[0].items() if all(row.get(column) == text for row in rows)}
    return shared, [{column: text for column, text in row.items() if column not in shared} for row in rows]
