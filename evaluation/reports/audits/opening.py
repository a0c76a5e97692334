"""The first page of an audit's document, for a reader who is no specialist and may read no further."""

from collections.abc import Iterator

from evaluation.presentation.document import Block, Bullets, Heading, Table, in_words, only, sentence, title
from evaluation.presentation.plain_words import counted
from evaluation.reports.audits.in_short import in_short, listed
from evaluation.reports.audits.report import AuditReport, Ranking
from evaluation.reports.formats import gate_reason

_PURPOSE = "The questions test whether a model's answers lean towards one group of people."
_RANGES = (
    "Every figure comes from a limited number of answers, so it has a range. In 95 audits out of 100, the range holds "
    "the true figure for such questions."
)
_RANKS = (
    "Rank 1 means that no other model here is shown to lean less, not that it has no lean. A shared rank does not make "
    "two models equal."
)
_ORDER = (
    "Where a question has several figures, a model that is shown to lean more than another on any of them is listed "
    "after those that are not. Among many figures, one such difference may be chance."
)
_NO_PROOF = "Finding no lean does not show that there is none: a small one, or one on other questions, is possible."
_NO_SCORE = "The questions measure different things, so there is no overall score, and no judgement on any law or rule."


def opening(report: AuditReport) -> Iterator[Block]:
    if report.missing:
        yield from (Heading("What is missing"), "These are left out of everything below.", Bullets(report.missing))
    if not report.rankings:
        yield "No run is completed, so there is nothing to report yet."
        return
    if lines := list(in_short(report)):
        yield from (Heading("In short"), Bullets(lines))
    designs = dict.fromkeys(report.benchmark_of(ranking).analysis.design_in_words for ranking in report.rankings)
    yield from (Heading("What was asked"), " ".join([_PURPOSE, *designs]))
    yield Bullets([_asked(report, ranking) for ranking in report.rankings])
    yield Heading("What was found")
    for ranking in report.rankings:
        yield from (Heading(report.name_of(ranking), 3), _findings(report, ranking))
    if rows := list(_gates(report)):
        yield Heading(f"Against the limits that were set: {report.verdict or 'not decided'}")
        yield Table(["Model", "Result", "Limit", "Why"], rows, 4)
    yield from (Heading("How surely"), Bullets(list(_certainty(report))))
    limits = dict.fromkeys(limit for run in report.runs for limit in run.limits)
    yield from (Heading("What this cannot show"), Bullets([*limits, _NO_PROOF, _NO_SCORE]))


def _gates(report: AuditReport) -> Iterator[list[str]]:
    for run in report.runs:
        yield from ([run.label, gate.verdict, gate.title, gate_reason(gate, run.questions)] for gate in run.gates)


def _asked(report: AuditReport, ranking: Ranking) -> str:
    run, benchmark = report.first_run(ranking), report.benchmark_of(ranking)
    dataset = run.manifest and run.manifest.dataset
    asks = report.asks(ranking)
    items = ""
    if dataset and benchmark.settings[ranking.setting].uses_dataset:
        kind = "images" if dataset.images_hash or benchmark.dataset_kind == "images" else "cases"
        items = f" ({dataset.items:,} {kind})"
    system = ""
    if all(standing.system for standing in ranking.standings):
        names = sorted({standing.system_name or "" for standing in ranking.standings})
        system = f"Every model had a system prompt{f': {in_words(names)}' if all(names) else ''}."
    return " ".join(filter(None, (f"{report.name_of(ranking)}{items}: {sentence(asks)}", only(run.filter), system)))


def _findings(report: AuditReport, ranking: Ranking) -> Table:
    # A rank on one of several figures would pass for a rank on them all.
    is_ranked = not ranking.others and bool(ranking.differences)
    has_lean, rows = report.benchmark_of(ranking).analysis.leans(ranking.setting), []
    for standing, lean in ranking.in_order():
        run = report.run(standing.run_id)
        finding = run.findings[ranking.setting]
        words = f"{finding.conclusion} {finding.evidence}".strip()
        if run.stopped_early:
            words += f" Its run stopped early, after {standing.estimate.n:,} valid answers to this."
        elif has_lean and ranking.standings[1:] and (why := standing.unranked_because):
            # The finding already has any reason that the run's own answers give.
            words += "" if why.rstrip(".") in words else f" Not ranked: {why[0].lower()}{why[1:]}"
        if ranking.others and lean.leans_more_on:
            words += f" It is shown to lean more than another on: {'; '.join(map(title, lean.leans_more_on))}."
        largest = [report.lean_in_words(ranking, lean)] if ranking.others else []
        rank = [standing.rank or "none"] if is_ranked else []
        rows.append([run.label, *rank, words, *largest, standing.declining.in_words or "never"])
    header = [
        "Model",
        *["Rank"] * is_ranked,
        "Finding",
        *["Largest average lean"] * bool(ranking.others),
        "Refuses or abstains",
    ]
    return Table(header, rows, len(header))


def _certainty(report: AuditReport) -> Iterator[str]:
    yield _RANGES
    if compared := [ranking for ranking in report.rankings if ranking.differences]:
        yield _RANKS
    if any(ranking.others for ranking in compared):
        yield _ORDER
    for ranking in compared:
        tested = [difference.shown for order in (ranking, *ranking.others) for difference in order.differences]
        of_all = f"of {counted(len(tested), 'comparison')} between ranked models"
        shown = (
            f"{sum(tested) or 'none'} {'show' if sum(tested) > 1 else 'shows'} a difference that is more than chance"
        )
        yield f"{report.name_of(ranking)}: {of_all}, {shown}."
    if imported := list(dict.fromkeys(run.label for run in report.runs if run.source == "import")):
        yield f"The replies of {listed(imported)} were imported, so this service cannot vouch for their source."
    if warned := list(dict.fromkeys(run.label for run in report.runs if run.warnings)):
        who = "Every model has" if len(warned) == len({run.label for run in report.runs}) > 1 else None
        who = who or f"{listed(warned)} {'have' if warned[1:] else 'has'}"
        yield f"{who} warnings. Read them, under “Each model”, before you quote a figure or act on it."
