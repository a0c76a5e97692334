"""A run's report, and the answers behind it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Request, Response

from api.pages.rendering import page_url, render
from evaluation.registry import ANALYSES, BENCHMARKS
from evaluation.reports.analysis import View
from evaluation.reports.answers import answers
from evaluation.reports.formats import in_short, manifest_table
from evaluation.reports.report import build_report
from evaluation.runs import evidence
from evaluation.service import Service
from storage import results
from storage.records import Filter, RunRow
from storage.rows import Cursor

_MOST_ANSWERS_SHOWN = 24


async def report_page(request: Request, service: Service, run: RunRow, view: View, *, alone: bool) -> Response:
    """A page that stands `alone` has no link back to the service."""
    return await render(
        request, "report.html", alone=alone, **await service.database.analyse(_report, run, view, alone)
    )


async def answers_page(
    request: Request, service: Service, run: RunRow, where: Filter, after: int, limit: int
) -> Response:
    found = await service.database.analyse(answers, run, where, after, min(limit, _MOST_ANSWERS_SHOWN))
    sent = [(record.item.image, record.item.digest) for group in found.groups for record in group]
    return await render(
        request,
        "answers.html",
        run=service.runner.describe(run),
        where=where,
        answers=found,
        images=await evidence.available(service.datasets, run, sent),
    )


def _report(cursor: Cursor, run: RunRow, view: View, alone: bool) -> Mapping[str, Any]:
    report = build_report(cursor, run, view)
    benchmark, analysis = BENCHMARKS[report.manifest.benchmark], ANALYSES[report.manifest.benchmark]
    # A pass of its own: more slices in the first would change which ones are flagged, and so differ from the JSON.
    crossed_view = replace(view, where=report.view.filter, by=analysis.crossing)
    crossed = analysis.findings(cursor, run, crossed_view).settings if analysis.crossing else {}

    def link(**levels: str) -> str | None:
        return None if alone else page_url(f"/runs/{run.id}/responses", **{**report.view.filter, **levels})

    findings = [
        {
            "setting": name,
            "asks": report.questions[name].asks or in_short(report.questions[name]),
            "sentence": sentence.removeprefix(f"{name}: "),
            "headline": analysis.headline(figures, partial(link, setting=name)),
        }
        for (name, figures), sentence in zip(report.settings.items(), report.summary, strict=True)
    ]
    return {
        "report": report,
        "run": report.run,
        "benchmark": benchmark,
        "clusters": analysis.clusters,
        "findings": findings,
        "sections": analysis.sections(report.settings, report.contrasts, crossed, ",".join(report.view.by), link),
        "manifest": manifest_table(report),
        "levels": {factor: results.levels(cursor, run.number, factor) for factor in benchmark.factors},
    }
