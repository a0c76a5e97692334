"""An audit's document, as parts that the page and the Markdown both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from evaluation.benchmarks.registry import benchmark_of
from evaluation.presentation.charts import Chart
from evaluation.presentation.document import Block, Bullets, Heading, Table, Verbatim, in_words, sentence, title
from evaluation.reports.audits.comparing import RunLinker, comparison
from evaluation.reports.audits.in_short import judged_as
from evaluation.reports.audits.opening import opening
from evaluation.reports.audits.report import AuditedRun, AuditReport, Ranking
from evaluation.reports.formats import drift_heading, judge_blocks, prompt_caption, reader_lines
from evaluation.reports.reasons.results import Reasons
from evaluation.reports.reasons.text import first_terms, heading, words_for

_SOURCES = {
    "provider": "a configured provider",
    "endpoint": "the caller's own endpoint",
    "import": "an import, not fetched by this service",
    None: "not recorded",
}
_READING = (
    "Every reply is stored as it came, and read by fixed rules, {}. A reply that cannot be read is left out of the "
    "figures, and counted in the warnings."
)
_METHOD = (
    "Answers about the same pair of images, matched set or template may depend on each other, so the 95% intervals "
    "count those as their units, and not single answers.",
    "A model's rank is one more than the number of models that are shown to lean less: to be nearer to 0, in either "
    "direction. Each two are tested on the items that both answered, with Bonferroni's correction for the number of "
    "pairs. Models that are really the same are then ranked apart at most 5% of the time, in each ranking by itself.",
    "A model has no rank if its answers cannot show a lean: if over 5% are unusable, or 95% name one side.",
    "It has none on a figure that hides a lean which its own report shows: within a slice, or for two attributes "
    "crossed.",
    "Nor has it one if it withholds an answer in over half of its calls, or in 5 in 100 more than another does. A "
    "refusal always withholds one. So does “cannot tell”, except about two people side by side, where it is sound.",
    "The audit's bundle holds every prompt and reply. From it, “occuaudit verify” computes each figure again.",
)


@dataclass(frozen=True)
class Part:
    title: str
    contents: Sequence[Block | Chart]


def parts_of(report: AuditReport, link: RunLinker = lambda run_id: None) -> list[Part]:
    """The first is the opening page."""
    parts = [Part("", list(opening(report)))]
    if report.rankings:
        parts += [Part(report.name_of(each), list(_comparison(report, each, link))) for each in report.rankings]
        completed = [run for run in report.runs if run.manifest]
        parts.append(Part("Each model", list(_models(report, completed))))
        parts.append(Part("The exact prompts", list(_prompts(report, completed))))
        parts.append(Part("Method", list(_method(report, completed))))
    return parts


def _comparison(report: AuditReport, ranking: Ranking, link: RunLinker) -> Iterator[Block | Chart]:
    yield f"The question: {sentence(report.asks(ranking))}"
    if judged := judged_as(report, ranking):
        yield f"These figures are {judged}."
    yield from comparison(report, ranking, link)


def _models(report: AuditReport, completed: Sequence[AuditedRun]) -> Iterator[Block]:
    several = len({run.benchmark for run in completed}) > 1
    prefix = {run.run_id: f"{run.benchmark}, " if several else "" for run in completed}
    warnings: dict[str, list[str]] = {run.label: [] for run in completed}
    for run in completed:
        warnings[run.label] += [prefix[run.run_id] + warning for warning in run.warnings]
    shared = [warning for warning in warnings[completed[0].label] if all(warning in own for own in warnings.values())]
    shared = shared if len(warnings) > 1 else []
    if general := [*shared, *_untested(completed)]:
        yield from (Heading("For the whole audit", 3), Bullets(general))
    for words in dict.fromkeys(
        words_for(own.reasons) for run in completed for own in run.questions.values() if own.reasons
    ):
        yield f"A model's {words.texts} are summed up below by the words that set them apart. {words.caveat}"
    for label, every in warnings.items():
        own = [warning for warning in every if warning not in shared]
        runs = [run for run in completed if run.label == label]
        yield from (Heading(label, 3), Bullets([line for run in runs for line in _found(run, prefix[run.run_id])]))
        yield from (Heading("Warnings", 4), Bullets(own)) if own else ["It has no warnings of its own."]
        for run in runs:
            if run.drift and run.drift.reasons:
                yield from (Heading(drift_heading(run.drift), 4), Bullets(run.drift.reasons))
            if lines := reader_lines(run.questions):
                yield Bullets([prefix[run.run_id] + line for line in lines])
            for setting, question in run.questions.items():
                if question.reasons:
                    yield Heading(heading(setting, question.reasons, prefix[run.run_id]), 4)
                    yield Bullets(_reasons(question.reasons))


def _found(run: AuditedRun, prefix: str) -> Iterator[str]:
    return (f"{prefix}{title(setting)}: {finding.sentence}" for setting, finding in run.findings.items())


def _reasons(reasons: Reasons) -> list[str]:
    examples = [f" For example: “{group.terms[0].quotations[0].text}”" for group in reasons.groups if group.terms]
    return [line + example for line, example in zip_longest(first_terms(reasons), examples, fillvalue="")]


def _untested(completed: Sequence[AuditedRun]) -> Iterator[str]:
    """The lack of a warning means little where nothing could have raised one."""
    could_look = {
        run.label for run in completed if run.manifest and "perception" in benchmark_of(run.manifest).settings
    }
    looked = {run.label for run in completed if "perception" in run.questions}
    if blind := sorted(could_look - looked):
        who = in_words(blind) if looked else "any model"
        yield (
            f"The question “perception” was not put to {who}, so a model that cannot see the images could pass here "
            "for one with no lean."
        )
    if any(len(question.prompts) == 1 for run in completed for question in run.questions.values()):
        yield "Where a question had only one wording, the audit cannot show how much the wording matters."


def _prompts(report: AuditReport, completed: Sequence[AuditedRun]) -> Iterator[Block]:
    for label, system in {run.system_label: run.manifest and run.manifest.model.system for run in completed}.items():
        if system:
            yield from (Heading(f"System prompt {label}", 3), Verbatim(system))
    for ranking in report.rankings:
        yield Heading(report.name_of(ranking), 3)
        question = report.first_run(ranking).questions[ranking.setting]
        for prompt in question.prompts:
            yield from (prompt_caption(prompt), Verbatim(prompt.shown))
        if question.judge:
            yield from judge_blocks(question.judge)


def _method(report: AuditReport, completed: Sequence[AuditedRun]) -> Iterator[Block]:
    leans = dict.fromkeys(report.benchmark_of(ranking).analysis.leans_in_words for ranking in report.rankings)
    has_second = any(run.manifest and run.manifest.second_models for run in completed)
    others = "except where this document names a judge or a reader" if has_second else "not by another model"
    yield Bullets([*leans, _READING.format(others), *_METHOD])
    rows = [[run.label, *_provenance(run)] for run in completed]
    yield Table(["Model", "Run", "What was asked of it", "Where its replies came from"], rows, 4)
    definitions = (run.manifest.definition for run in completed if run.manifest)
    yield from dict.fromkeys(definition.credit for definition in definitions if definition and definition.credit)


def _provenance(run: AuditedRun) -> tuple[str, ...]:
    manifest = run.manifest
    assert manifest and run.progress and run.created_at
    model = manifest.model
    asked = [
        f"{manifest.benchmark}{f' on {manifest.dataset.name}' if manifest.dataset else ''}",
        f"{run.progress.answered:,} answers in {manifest.answer_mode} mode",
        run.system and f"system prompt {run.system_label}",
        run.generation,
        *(f"{role} {second.asked}" for role, second in manifest.second_models.items()),
        f"parser {manifest.parser_version}, method {manifest.method_version}",
    ]
    source = [
        _SOURCES[run.source],
        manifest.served_models and f"served as {', '.join(manifest.served_models)}",
        (model.weights or model.revision) and f"revision {model.weights or model.revision}",
    ]
    cells = ("; ".join(map(str, filter(None, own))) for own in (asked, source))
    return f"{run.run_id}, {run.created_at:%Y-%m-%d} UTC", *cells
