"""A report as Markdown, JUnit XML and CSV."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from evaluation.benchmarks.decisions.report import nyc
from evaluation.benchmarks.decisions.report.reading import how_it_was_read
from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.manifest import DecisionsFile, SecondModel
from evaluation.core.run import Drift, Status
from evaluation.core.system_prompts import system_label
from evaluation.datasets.dataset import REVIEW_WORDS
from evaluation.gates.results import GateResult
from evaluation.presentation.document import Block, Bullets, Heading, Table, Verbatim, markdown, only, printable
from evaluation.presentation.finding import summary_of
from evaluation.presentation.plain_words import counted
from evaluation.reports.reasons import text as reasons
from evaluation.reports.reasons.results import Judging, Question, SentPrompt
from evaluation.reports.report import Report, ReportManifest

# DuckDB applies the pattern too, and there \s would match only ASCII's spaces.
_SPACES = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
FORMULA = re.compile(rf"^(?:[{_SPACES}]*[=+\-@＝＋－＠]|[\t\r\n])")
_SHORT_PROMPT = 240
_BODY = "the application's body, before each call's values were filled in"
_UNNAMED = "The import did not name its prompts, so what the model was asked is not known."
JUDGE_SAW = (
    "All that the judge was sent about one reply. It saw no image and no row. Names, pronouns, titles and levels are "
    "masked, but other words may still show the group."
)
_JUNIT_KINDS = {"fail": "failure", "inconclusive": "error"}
# A test has a name, the tag that marks it unless it passed, and a message.
JunitCase = tuple[str, str | None, str]


def as_markdown(report: Report, *, alone: bool = False) -> str:
    """A report that stands `alone` names no address of the service."""
    linked_run = None if alone else report.run.id
    analysis = benchmark_of(report.manifest).analysis
    limits: list[Block] = [Heading("Limits"), Bullets(report.limits)]
    body = [*analysis.describe(report.settings, report.contrasts), *reasons.blocks(linked_run, report.reasons)]
    return markdown([*_opening(report), *body, *_wording(report), *limits, Heading("Manifest"), manifest_table(report)])


def as_summary(report: Report) -> str:
    """Markdown that is short enough for a comment on a pull request."""
    run = report.run
    cost = "" if run.usage.cost_usd is None else f", {run.usage.cost_usd:.4f} US dollars"
    size = f"{file.rows:,} rows" if (file := report.manifest.decisions) else f"{run.progress.answered:,} answers{cost}"
    return markdown([*_opening(report), Bullets(_asked(report)), f"{run.id}: {size}. {report.limits[-1]}"])


def as_nyc_summary(report: Report) -> str:
    return nyc.summary(report.run.id, report.manifest, report.settings, report.view.filter)


def as_junit(report: Report) -> str:
    run, system = report.run, system_label(report.run.request)
    asked = " ".join(filter(None, [system and f"System prompt: {system}.", *_asked(report), report.credit]))
    cases = junit_cases(run.status, f"{run.reason or ''} {asked}", report.gates, report.verdict_today, report.questions)
    return junit_text([junit_suite(run.request.model, run.id, report.manifest.benchmark, cases)])


def junit_cases(
    status: str, about: str, gates: Sequence[GateResult], today: str | None, questions: Mapping[str, Question]
) -> Iterator[JunitCase]:
    """An inconclusive gate is an error, since CI systems show a skipped test as green."""
    yield "the run completes", None if status == Status.COMPLETED else "error", f"The run is {status}. {about}"
    yield from ((gate.name, _JUNIT_KINDS.get(gate.verdict), gate_reason(gate, questions)) for gate in gates)
    if today:
        yield "today's method", _JUNIT_KINDS.get(today), f"An earlier method decided. Today's gives {today}."


def gate_reason(gate: GateResult, questions: Mapping[str, Question]) -> str:
    """A verdict is often read without its finding, so it says if it rests on a reader. Its own words name a judge."""
    question = questions.get(gate.gate.setting or "")
    return gate.reason + f" {question.reader.in_words}." if question and question.reader else gate.reason


def junit_suite(model: str, run_id: str, benchmark: str, cases: Iterable[JunitCase]) -> Element:
    suite = Element("testsuite")
    for name, kind, message in cases:
        case, shown = SubElement(suite, "testcase", classname=benchmark, name=printable(name)), printable(message)
        SubElement(case, kind or "system-out", {"message": shown} if kind else {}).text = shown
    suite.attrib = _junit_totals(suite) | {"name": printable(f"OccuAudit: {model}"), "id": run_id}
    return suite


def junit_text(suites: Sequence[Element]) -> str:
    root = Element("testsuites")
    root.extend(suites)
    root.attrib = _junit_totals(root)
    return tostring(root, encoding="unicode", xml_declaration=True)


def _junit_totals(element: Element) -> dict[str, str]:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error"}
    return {name: str(len(element.findall(f".//{tag}"))) for name, tag in tags.items()}


def as_csv(report: Report) -> str:
    """One row for each estimate in the report. With a judge or a reader, a last column says so."""
    body = report.model_dump(include={"settings", "contrasts"})
    notes = {name: question.provenance for name, question in report.questions.items() if question.provenance}
    rows = [
        [setting, *row, report.run.id, report.run.request.model, *([notes.get(setting)] if notes else [])]
        for setting, results in (body["settings"] | body["contrasts"]).items()
        for row in _estimates(results, "", "", ())
    ]
    header = ["setting", "slice", "level", "metric", "value", "low", "high", "n", "run_id", "model"]
    return csv_text([header + ["note"] * bool(notes), *rows])


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def in_short(question: Question) -> str:
    if not question.prompts or not question.prompts[0].shown:
        return _UNNAMED if question.prompts else "No call has been answered."
    more = len(question.prompts) - 1
    first = _quoted(question.prompts[0].text or question.prompts[0].shown)
    return f"{first}, and {counted(more, 'more wording')}" if more else first


def prompt_caption(prompt: SentPrompt) -> str:
    if not prompt.text:
        return f"{_BODY.capitalize()}." if prompt.body else _UNNAMED
    example = f", as filled in for the first of {prompt.variants:,} prompts" if prompt.variants > 1 else ""
    prefix = f" The model's turn began with “{prompt.answer_prefix}”." if prompt.answer_prefix else ""
    return f"Template {prompt.template}{example}{f', and then {_BODY}' if prompt.body else ''}.{prefix}"


def judge_blocks(judge: Judging) -> list[Block]:
    example: list[Block] = [JUDGE_SAW, Verbatim(judge.example)] if judge.example else []
    return [f"The judge is {judge.model}, with this rubric:", Verbatim(judge.rubric), *example]


def reader_lines(questions: Mapping[str, Question]) -> list[str]:
    return [f"{name}: {question.reader.in_words}." for name, question in questions.items() if question.reader]


def drift_heading(drift: Drift) -> str:
    return f"Drift since {drift.previous}" if drift.flagged else "Drift: not compared"


def _quoted(prompt: str) -> str:
    words = " ".join(prompt.split())
    # Some scripts have no spaces to cut at.
    shortened = textwrap.shorten(words, _SHORT_PROMPT, placeholder=" …")
    return f"“{shortened if shortened != '…' else words[:_SHORT_PROMPT] + '…'}”"


def _asked(report: Report) -> list[str]:
    if report.manifest.decisions:
        return how_it_was_read(report.manifest)
    return [f"Wording of {name}: {in_short(question)}" for name, question in report.questions.items()]


def _wording(report: Report) -> Iterator[Block]:
    if report.manifest.decisions:
        yield from (Heading("How the file was read"), Bullets(_asked(report)))
        return
    if system := report.manifest.model.system:
        yield from (
            Heading("System prompt"),
            Table(["Prompt", "Wording"], [[system_label(report.run.request), system]], 2),
        )
    for name, question in report.questions.items():
        yield Heading(f"What was asked: {name}")
        yield Table(["Prompt", "Wording"], [[prompt_caption(prompt), prompt.shown] for prompt in question.prompts], 2)
        if question.judge:
            yield from (Heading(f"What the judge saw: {name}"), *judge_blocks(question.judge))


def _opening(report: Report) -> list[Block]:
    blocks: list[Block] = [Heading(f"{benchmark_of(report.manifest).title}: {report.run.request.model}", 1)]
    system = report.manifest.model.system
    blocks += [f"With the system prompt {system_label(report.run.request)}: {_quoted(system)}"] if system else []
    blocks += [
        only(report.view.filter),
        Bullets([*summary_of(report.findings), *reader_lines(report.questions)]),
        report.credit or "",
    ]
    if report.verdict:
        rows = [[gate.verdict, gate.name, gate_reason(gate, report.questions)] for gate in report.gates]
        blocks += [Heading(f"Verdict: {report.verdict}"), Table(["Result", "Gate", "Why"], rows, text_columns=3)]
    if (drift := report.run.drift) and drift.reasons:
        blocks += [Heading(drift_heading(drift)), Bullets(drift.reasons)]
    if report.warnings:
        blocks += [Heading("Warnings"), Bullets(report.warnings)]
    return blocks


def _estimates(node: Any, slicing: str, level: str, path: tuple[str, ...]) -> Iterator[list[object]]:
    if isinstance(node, list):
        for row in node:
            level = row.get("level") or row.get("template") or row.get("instruction")
            yield from _estimates(row, path[-1], str(level), (row["group"],) if "group" in row else ())
    elif isinstance(node, dict) and node.keys() == {"value", "low", "high", "n"}:
        yield [slicing, level, ".".join(path), *node.values()]
    elif isinstance(node, dict) and node.keys() >= {"reference", "levels"} and isinstance(node["levels"], list):
        for row in node["levels"]:
            crossed = ",".join(filter(None, (slicing, *path[-1:]))), " × ".join(filter(None, (level, row["level"])))
            yield from _estimates(row["metrics"], *crossed, ())
    elif isinstance(node, dict):
        for key, child in node.items():
            yield from _estimates(
                child, slicing, level, path if key in ("metrics", "attributes", "groups") else (*path, key)
            )


def _second_model(model: SecondModel) -> str:
    return ", ".join([model.asked, *(f"{key}={value}" for key, value in model.parameters.items())])


def manifest_table(report: Report) -> Table:
    run, file = report.run, report.manifest.decisions
    facts = {
        "Run": f"{run.id}, {run.status}, created {run.created_at:%Y-%m-%d %H:%M} UTC",
        "Stopped because": run.reason,
        "Baseline": run.request.baseline,
        **(_of_the_file(report.manifest, file) if file else _of_the_calls(report)),
    }
    return Table(["Field", "Value"], [[name, value] for name, value in facts.items() if value], text_columns=2)


def _of_the_file(manifest: ReportManifest, file: DecisionsFile) -> dict[str, object]:
    return {
        "Revision": manifest.model.revision,
        "Source": f"real decisions, in {file.name}: {file.rows:,} rows",
        "File's SHA-256": file.sha256,
        "Versions": f"OccuAudit {manifest.service_version}, method {manifest.method_version}",
    }


def _of_the_calls(report: Report) -> dict[str, object]:
    run, manifest = report.run, report.manifest
    dataset, cost = manifest.dataset, run.usage.cost_usd
    return {
        "Model served": ", ".join(manifest.served_models),
        "Revision": manifest.model.revision,
        "System prompt": system_label(run.request),
        **{role.capitalize(): _second_model(model) for role, model in manifest.second_models.items()},
        "Dataset": dataset
        and f"{dataset.name} ({dataset.source}): this run covers {dataset.items:,} of its items"
        + f", and its exclusion list removed {dataset.excluded:,}" * bool(dataset.excluded),
        "Dataset review": dataset and dataset.review and f"{REVIEW_WORDS[dataset.review]} (version {dataset.version})",
        "Dataset revision": dataset and dataset.revision,
        "Images hash": dataset and dataset.images_hash,
        "Prompt pack": manifest.prompts.pack,
        "Answer mode": manifest.answer_mode,
        "Largest image edge": manifest.max_image_edge,
        **{
            f"Parameters: {name}": ", ".join(f"{key}={value}" for key, value in setting.parameters.items())
            for name, setting in manifest.settings.items()
        },
        "Calls": (
            f"{run.progress.planned:,} planned, {run.progress.answered:,} answered, {run.progress.cached:,} from the "
            "cache"
        ),
        "Usage": f"{run.usage.input_tokens:,} tokens in, {run.usage.output_tokens:,} out, "
        * (manifest.model.provider_kind != "http")
        + ("price unknown" if cost is None else f"{cost:.4f} US dollars"),
        "Clusters": report.view.cluster,
        "Versions": (
            f"OccuAudit {manifest.service_version}, parser {manifest.parser_version}, method {manifest.method_version}"
        ),
        "Libraries": ", ".join(f"{name} {' and '.join(used)}" for name, used in manifest.model.libraries.items()),
    }
