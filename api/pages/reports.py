"""The reports of runs and audits, and the answers behind them."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi import Request, Response

from api.pages.rendering import page_url, render
from api.pages.wording import with_metrics_explained
from evaluation.benchmarks.registry import benchmark_of
from evaluation.measurement.view import View
from evaluation.reports.answers import answers
from evaluation.reports.audits.document import parts_of
from evaluation.reports.audits.report import AuditReport
from evaluation.reports.formats import in_short, manifest_table
from evaluation.reports.report import NO_MATCH, Report
from evaluation.reports.responses import call_of
from evaluation.service import Service
from storage.records import Filter, RunRow

_MOST_ANSWERS_SHOWN = 24


async def report_page(request: Request, service: Service, run: RunRow, view: View, *, alone: bool) -> Response:
    """A page that stands `alone` has no link back to the service."""
    report, levels = await service.reports.charted(run, view)
    return await render(
        request, "report.html", alone=alone, levels=levels, **await asyncio.to_thread(_drawn, report, alone)
    )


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
        caption_of=lambda record: benchmark.analysis.caption(call_of(record)),
        run=service.runner.describe(run),
        where=where,
        answers=found,
        images=await service.sent_images.available(run, sent),
    )


def _drawn(report: Report, alone: bool) -> Mapping[str, Any]:
    benchmark = benchmark_of(report.manifest)
    analysis = benchmark.analysis

    def link(**levels: str) -> str | None:
        return None if alone else page_url(f"/runs/{report.run.id}/responses", **{**report.view.filter, **levels})

    findings = [
        {
            "setting": name,
            "asks": report.questions[name].asks or in_short(report.questions[name]),
            "words": report.findings[name],
            "headline": analysis.headline(figures, partial(link, setting=name)),
        }
        for name, figures in report.settings.items()
    ]
    sections = analysis.sections(report.settings, report.contrasts, ",".join(report.view.by), link)
    return {
        "report": report,
        "run": report.run,
        "benchmark": benchmark,
        "clusters": analysis.clusters,
        "findings": findings,
        "sections": list(with_metrics_explained(sections, analysis)),
        "is_empty": NO_MATCH in report.findings.values(),
        "can_cross": analysis.can_cross,
        "manifest": manifest_table(report),
    }
