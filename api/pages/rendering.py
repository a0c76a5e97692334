"""From a template to a response. Everything is escaped, and only our own style and script may run."""

import asyncio
import base64
import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from api.pages import wording
from api.pages.endpoint_form import header_names
from api.pages.run_form import inputs_at_fault
from api.pages.times import ZONE, moment
from evaluation.benchmarks.decisions.report.reading import how_it_was_read
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.manifest import SERVICE_VERSION
from evaluation.core.request import RunRequest
from evaluation.core.system_prompts import system_label
from evaluation.gates.results import BOUND_WORDS
from evaluation.presentation.document import only, title
from evaluation.reports.across_runs.comparisons import run_name
from evaluation.reports.formats import JUDGE_SAW, drift_heading, gate_reason, in_short, manifest_table, prompt_caption
from evaluation.reports.reasons import text as reasons_text
from evaluation.runs.labels.sheet import USUAL_SETS
from storage.records import Filter

_FOLDER = Path(__file__).parent
# Both are inlined, so that any page can be saved as one file.
_STYLE = "".join((_FOLDER / name).read_text(encoding="utf-8") for name in ("page.css", "charts.css"))
_SCRIPT = "".join(
    (_FOLDER / f"{name}.js").read_text(encoding="utf-8")
    for name in ("page", "times", "tips", "live", "forms", "review")
)


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# For a project's data: no cache keeps it, not even for the Back button, and no other site embeds it.
PRIVATE = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_HEADERS = PRIVATE | {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


def page_url(path: str, /, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode({'format': 'html', **given}, doseq=True)}"


def this_page(request: Request, /, **changes: Any) -> str:
    """The request's own address with some parameters changed, from its first page unless one is `cursor`."""
    query = {name: request.query_params.getlist(name) for name in request.query_params}
    return page_url(request.url.path, **query | {"format": "html", "cursor": None} | changes)


async def render(request: Request, template: str, /, status: int = 200, **context: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    context = {
        "request": request,
        "caller": caller,
        "may_run": bool(caller and caller.may("run")),
        "signs_in": request.app.state.api_key is not None,
        "is_held": request.app.state.service.restores.is_held,
        "alone": False,
        **context,
    }
    return HTMLResponse(await asyncio.to_thread(_templates.get_template(template).render, context), status, _HEADERS)


def _benchmark_title(request: RunRequest) -> str:
    known = request.definition or BENCHMARKS.get(request.benchmark)
    return (known and known.title) or request.benchmark


def _only(where: Filter) -> str:
    return only({factor.replace("_", " "): levels for factor, levels in where.items()})


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    minutes = seconds / 60
    return (
        "under 2 minutes" if minutes < 2 else f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
    )


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    style=Markup(_STYLE),
    script=Markup(_SCRIPT),
    zone=ZONE,
    version=SERVICE_VERSION,
    page_url=page_url,
    this_page=this_page,
    reasons_text=reasons_text,
    judge_saw=JUDGE_SAW,
    usual_sets=USUAL_SETS,
    label_of=wording.label_of,
    meaning_of=wording.meaning_of,
    bounds=BOUND_WORDS,
    endpoint_kinds=wording.ENDPOINT_KINDS,
    shipped=tuple(BENCHMARKS),
)
_templates.filters.update(
    dollars=_dollars,
    moment=moment,
    duration=_duration,
    number="{:,}".format,
    words=title,
    as_title=wording.as_title,
    only=_only,
    in_labels=wording.in_labels,
    plus_minus=wording.plus_minus,
    inputs_at_fault=inputs_at_fault,
    header_names=header_names,
    run_name=run_name,
    prompt_caption=prompt_caption,
    drift_heading=drift_heading,
    gate_reason=gate_reason,
    in_short=in_short,
    how_it_was_read=how_it_was_read,
    manifest_table=manifest_table,
    benchmark_title=_benchmark_title,
    system_label=system_label,
)
