"""An audit's report as Markdown, JUnit XML and CSV."""

from collections.abc import Iterator, Sequence

from evaluation.measurement.declining import Declining
from evaluation.presentation.charts import Chart, HeatMap
from evaluation.presentation.document import Block, Heading, Table, markdown
from evaluation.reports.audits.document import Part, parts_of
from evaluation.reports.audits.report import AuditReport
from evaluation.reports.formats import csv_text, junit_cases, junit_suite, junit_text

_COLUMNS = (
    *("audit_id", "run_id", "model", "label", "status", "benchmark", "setting", "metric", "slice", "level"),
    *("value", "low", "high", "n", "rank", "note"),
    *("system_name", "system", *Declining.model_fields),
)


def as_markdown(report: AuditReport) -> str:
    return _markdown(report, parts_of(report))


def as_summary(report: AuditReport) -> str:
    """The opening page."""
    return _markdown(report, parts_of(report)[:1])


def as_junit(report: AuditReport) -> str:
    suites = []
    for run in report.runs:
        cases = junit_cases(run.status, run.reason or "", run.gates, run.verdict_today, run.questions)
        suites.append(junit_suite(run.label, run.run_id or "", run.benchmark, cases))
    return junit_text(suites)


def as_csv(report: AuditReport) -> str:
    """A row for each estimate, and one for each run that has none."""
    rows = [[{"audit_id": report.audit.id, **row}.get(name) for name in _COLUMNS] for row in _rows(report)]
    return csv_text([_COLUMNS, *rows])


def _rows(report: AuditReport) -> Iterator[dict[str, object]]:
    about = {"run_id", "model", "label", "status", "benchmark", "system_name", "system"}
    for ranking in report.rankings:
        orders = {order.metric: {own.run_id: own for own in order.standings} for order in (ranking, *ranking.others)}
        for standing in ranking.standings:
            run = report.run(standing.run_id)
            row = run.model_dump(mode="json", include=about) | {"setting": ranking.setting, **dict(standing.declining)}
            row["note"] = provenance = run.questions[ranking.setting].provenance
            for metric, estimate in standing.metrics.items():
                ranked = orders.get(metric, {}).get(standing.run_id)
                notes = " ".join(filter(None, (ranked.unranked_because if ranked else None, provenance)))
                place = {"rank": ranked.rank, "note": notes} if ranked else {}
                yield row | {"metric": metric, **dict(estimate), **place}
            for slicing, levels in run.findings[ranking.setting].slices.items():
                for level, estimate in levels.items():
                    yield row | {"metric": "lean", "slice": slicing, "level": level, **dict(estimate)}
    for run in report.runs:
        if run.manifest is None:
            yield run.model_dump(mode="json", include=about) | {"note": run.reason}


def _markdown(report: AuditReport, parts: Sequence[Part]) -> str:
    audit = report.audit
    blocks: list[Block] = [Heading(audit.heading, 1), f"{audit.created_at:%Y-%m-%d} UTC, {audit.id}"]
    for part in parts:
        blocks += [Heading(part.title)] if part.title else []
        for entry in part.contents:
            blocks += _as_blocks(entry) if isinstance(entry, Chart) else [entry]
    return markdown(blocks)


def _as_blocks(chart: Chart) -> list[Block]:
    table = chart.table
    if isinstance(chart, HeatMap):
        shown = {key: chart.axis.shown(mark.estimate) for key, mark in chart.cells.items()}
        rows = [[level, *(shown.get((level, column), "") for column in chart.columns)] for level in chart.rows]
        table = Table(["", *chart.columns], rows)
    return [Heading(chart.title, 3), chart.caption, table]
