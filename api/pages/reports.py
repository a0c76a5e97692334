"""The reports of runs and audits, and the answers behind them."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import Request, Response

from api.pages.rendering import page_url, render
from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from evaluation.measurement.view import View
from evaluation.reports.answers import answers
from evaluation.reports.audits.document import parts_of
from evaluation.reports.audits.report import AuditReport
from evaluation.reports.report import NO_MATCH
from evaluation.reports.responses import ResponseRecord, call_of
from evaluation.service import Service
from storage.records import Filter, RunRow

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
    shown |= {"report": report, "run": report.run, "levels": choices}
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
    sent = [(record.item.image, record.item.digest) for group in found.groups for record in group]
    benchmark = benchmark_of(run)
    return await render(
        request,
        "answers.html",
        benchmark=benchmark,
        is_application=stored_manifest(run).model.provider_kind == "http",
        cells_of=partial(_cells, benchmark),
        caption_of=lambda record: benchmark.analysis.caption(call_of(record)),
        run=service.runner.describe(run),
        where=where,
        answers=found,
        images=await service.sent_images.available(run, sent),
    )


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
