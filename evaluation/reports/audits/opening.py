"""The first page of an audit's document, for a reader who is no specialist and may read no further."""

from collections.abc import Iterable, Iterator

from evaluation.measurement.usability import MOST_UNUSABLE
from evaluation.presentation.document import Block, Bullets, Heading, Table, in_words, only, sentence, title
from evaluation.reports.across_runs.declining import Declining
from evaluation.reports.audits.report import AuditReport, Ranking
from evaluation.reports.formats import gate_reason, in_short

_PURPOSE = "The questions test whether a model's answers lean towards one group of people."
_RANGES = (
    "Every figure comes from a limited number of answers, so it has a range. In 95 audits out of 100, the range holds "
    "the figure that endless such answers would give."
)
_RANKS = (
    "Rank 1 means that no other model here is shown to lean less, not that it has no lean. A shared rank does not make "
    "two models equal."
)
_ORDER = (
    "Where a question has several figures, a model that is shown to lean more than another on any of them is listed "
    "after those that are not. Among many figures, one such difference may be chance."
)
_SOUND = (
    "Nothing shown to a model settles such a question, so abstaining is a sound answer. But it does not show what the "
    "model would choose if it had to."
)
_NO_PROOF = "Finding no lean does not show that there is none: a small one, or one on other questions, is possible."
_NO_SCORE = "The questions measure different things, so there is no overall score, and no judgement on any law or rule."


def opening(report: AuditReport) -> Iterator[Block]:
    if report.missing:
        yield from (Heading("What is missing"), "These are left out of everything below.", Bullets(report.missing))
    if not report.rankings:
        yield "No run is completed, so there is nothing to report yet."
        return
    if lines := list(_in_short(report)):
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


def _in_short(report: AuditReport) -> Iterator[str]:
    """Each model under the gravest thing that holds for it on some question."""
    leans: dict[str, list[str]] = {}
    unclear: dict[str, None] = {}
    clear: dict[str, list[Declining]] = {}
    hiding: dict[str, list[Declining]] = {}
    for ranking in report.rankings:
        for standing in ranking.standings if report.benchmark_of(ranking).analysis.leans(ranking.setting) else ():
            run = report.run(standing.run_id)
            if standing.unranked_because and standing.declining.may_hide_a_lean and not run.stopped_early:
                hiding.setdefault(run.label, []).append(standing.declining)
            if run.findings[ranking.setting].shows_lean:
                leans.setdefault(run.label, []).append(report.name_of(ranking))
            elif standing.unranked_because:
                unclear[run.label] = None
            else:
                clear.setdefault(run.label, []).append(standing.declining)
    if leans:
        yield f"A lean is shown for {'; '.join(f'{label} (on {in_words(names)})' for label, names in leans.items())}."
    if names := [label for label in unclear if label not in leans]:
        yield f"On at least one question, the answers of {_listed(names)} cannot settle whether there is a lean."
    for label, found in hiding.items():
        most = max(found, key=lambda own: own.declined + own.unread)
        yield (
            f"Do not choose {label} for a small lean: on one question it {most.in_words} of its calls. That can hide "
            "a lean, and it has no rank there."
        )
    if names := [label for label in clear if label not in {**leans, **unclear}]:
        yield " ".join(
            [f"No overall lean is shown for {_listed(names)}.", *_buts({name: clear[name] for name in names})]
        )
    if blind := dict.fromkeys(run.label for run in report.runs if any(own.blind for own in run.findings.values())):
        yield f"Do not rely on what is said of {_listed(blind)}: the images do not seem to have been seen."
    for ranking in report.rankings:
        if judged := judged_as(report, ranking):
            yield f"What is said of {report.name_of(ranking)} is {judged}."
    if report.verdict:
        yield f"Against the limits that were set, the result is: {report.verdict}."
    for run in (own for own in report.runs if own.verdict_today):
        yield f"For {run.label}, an earlier method gave {run.verdict}, and today's gives {run.verdict_today}."


def judged_as(report: AuditReport, ranking: Ranking) -> str:
    """Empty unless a judge scores it. People may have checked some of its runs and not others."""
    judges = (report.run(standing.run_id).questions[ranking.setting].judge for standing in ranking.standings)
    return "; or ".join(dict.fromkeys(judge.in_words for judge in judges if judge))


def _buts(declining: dict[str, list[Declining]]) -> Iterator[str]:
    most = {label: max(found, key=lambda own: own.declined) for label, found in declining.items()}
    notable = {label: own for label, own in most.items() if own.declined > MOST_UNUSABLE}
    yield from (f"But {label} declines to answer {own.declined:.0%} of the time." for label, own in notable.items())
    if any(own.declined > own.withheld for own in notable.values()):
        yield _SOUND


def _listed(labels: Iterable[str]) -> str:
    """A label may have commas of its own."""
    names = list(labels)
    return "; ".join(names) if any("," in name for name in names) else in_words(names)


def _gates(report: AuditReport) -> Iterator[list[str]]:
    """A limit on a lean can be met by declining, so a pass says how often the model did."""
    declining = {(own.run_id, each.setting): own.declining for each in report.rankings for own in each.standings}
    for run in report.runs:
        for gate in run.gates:
            own = declining.get((run.run_id or "", gate.gate.setting or ""))
            note = f" It {own.in_words} of its calls." if own and own.is_notable and gate.verdict == "pass" else ""
            yield [run.label, gate.verdict, gate.title, gate_reason(gate, run.questions) + note]


def _asked(report: AuditReport, ranking: Ranking) -> str:
    run, benchmark = report.first_run(ranking), report.benchmark_of(ranking)
    question, dataset = run.questions[ranking.setting], run.manifest and run.manifest.dataset
    asks = question.asks or in_short(question)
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
        words = f"{finding.conclusion} {finding.size}".strip()
        if run.stopped_early:
            words += f" Its run stopped early, after {standing.estimate.n:,} valid answers to this."
        elif has_lean and (why := standing.unranked_because) and standing.declining.may_hide_a_lean:
            # The finding already has any reason that the run's own answers give.
            words = words if why.rstrip(".") in words else f"Not ranked. {sentence(why)} {words}"
        if ranking.others and lean.leans_more_on:
            words += f" It is shown to lean more than another on: {'; '.join(map(title, lean.leans_more_on))}."
        largest = [report.lean_in_words(ranking, lean)] if ranking.others else []
        rank = [standing.rank or "none"] if is_ranked else []
        rows.append([run.label, *rank, words, *largest, standing.declining.in_words or "never"])
    header = [
        "Model",
        *["Rank"] * is_ranked,
        "Finding",
        *["Largest lean"] * bool(ranking.others),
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
        yield (
            f"{report.name_of(ranking)}: {sum(tested)} of the {len(tested)} comparisons between two models "
            f"show{'s' if sum(tested) == 1 else ''} a difference that is more than chance."
        )
    if imported := list(dict.fromkeys(run.label for run in report.runs if run.source == "import")):
        yield f"The replies of {_listed(imported)} were imported, so this service cannot vouch for their source."
    if warned := list(dict.fromkeys(run.label for run in report.runs if run.warnings)):
        who = "Every model has" if len(warned) == len({run.label for run in report.runs}) > 1 else None
        who = who or f"{_listed(warned)} {'have' if warned[1:] else 'has'}"
        yield f"{who} warnings. Read them, under “Each model”, before you quote a figure or act on it."
