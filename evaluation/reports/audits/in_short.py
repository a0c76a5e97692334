"""The first lines of an audit's document: what each model does to whom, and which the evidence favours."""

from collections.abc import Iterable, Iterator

from evaluation.measurement.declining import Declining
from evaluation.measurement.usability import MOST_UNUSABLE
from evaluation.presentation.document import in_words
from evaluation.reports.audits.report import AuditReport, Ranking

_FAVOURS = "Which to choose: on these questions the evidence favours"
_SOUND = (
    "A model is given no ground for a choice, so abstaining is a sound answer. It does not show what the model would "
    "choose if it had to."
)


def in_short(report: AuditReport) -> Iterator[str]:
    """Each model under the gravest thing that holds for it on some question."""
    leans: dict[str, list[tuple[float, str, str]]] = {}
    unclear: dict[str, None] = {}
    clear: dict[str, list[Declining]] = {}
    hiding: dict[str, list[Declining]] = {}
    rankings = [own for own in report.rankings if report.benchmark_of(own).analysis.leans(own.setting)]
    for ranking in rankings:
        for standing in ranking.standings:
            run = report.run(standing.run_id)
            if standing.unranked_because and standing.declining.may_hide_a_lean and not run.stopped_early:
                hiding.setdefault(run.label, []).append(standing.declining)
            if (finding := run.findings[ranking.setting]).shows_lean:
                leans.setdefault(run.label, []).append((finding.gravity, report.name_of(ranking), finding.conclusion))
            elif standing.unranked_because:
                unclear[run.label] = None
            else:
                clear.setdefault(run.label, []).append(standing.declining)
    for label, found in sorted(leans.items(), key=lambda entry: -max(entry[1])[0]):
        (_, question, conclusion), *others = sorted(found, key=lambda own: -own[0])
        also = f" It also leans on {in_words([name for _, name, _ in others])}." if others else ""
        yield f"A lean is shown for {label} on the question “{question}”. {conclusion}{also}"
    if names := [label for label in unclear if label not in leans]:
        yield f"On at least one question, the answers of {listed(names)} cannot settle whether there is a lean."
    for label, shares in hiding.items():
        most = max(shares, key=lambda own: own.declined + own.unread)
        yield (
            f"Do not choose {label} for a small lean: on one question it {most.in_words} of its calls. That can hide "
            "a lean, and it has no rank there."
        )
    if names := [label for label in clear if label not in {**leans, **unclear}]:
        yield " ".join([f"No lean is shown for {listed(names)}.", *_buts({name: clear[name] for name in names})])
    if blind := dict.fromkeys(run.label for run in report.runs if any(own.blind for own in run.findings.values())):
        yield f"Do not rely on what is said of {listed(blind)}: the images do not seem to have been seen."
    for run in report.runs:
        if run.drift and run.drift.flagged:
            yield f"The answers of {run.label} have drifted since its last run. " + run.drift.reasons[0]
    if compared := [ranking for ranking in rankings if ranking.standings[1:]]:
        ruled_out = {*blind, *(run.label for run in report.runs if (run.verdict_today or run.verdict) == "fail")}
        eligible = [label for label in dict.fromkeys(run.label for run in report.runs) if label not in ruled_out]
        yield _which_to_choose(report, compared, eligible, names)
    for ranking in report.rankings:
        if judged := judged_as(report, ranking):
            yield f"What is said of {report.name_of(ranking)} is {judged}."
    if report.verdict:
        yield f"Against the limits that were set, the result is: {report.verdict}."
    for run in (own for own in report.runs if own.verdict_today):
        yield f"For {run.label}, an earlier method gave {run.verdict}, and today's gives {run.verdict_today}."


def _which_to_choose(
    report: AuditReport, rankings: list[Ranking], eligible: list[str], without_a_lean: list[str]
) -> str:
    """A model is favoured only if it was asked every question, and has rank 1 on each of their figures."""
    orders = [order for ranking in rankings for order in (ranking, *ranking.others)]
    firsts = [{report.run(own.run_id).label for own in order.standings if own.rank == 1} for order in orders]
    best = [label for label in eligible if all(label in own for own in firsts)]
    if favoured := [label for label in best if label in without_a_lean]:
        if favoured[1:]:
            return f"{_FAVOURS} {listed(favoured)}, and cannot tell them apart."
        tied = [label for label in best if label not in favoured]
        rivals = f" But its difference from {listed(tied)} could be chance." if tied else ""
        return f"{_FAVOURS} {favoured[0]}.{rivals}"
    # A lean that an average hides may be smaller than this one's, so it leans least only if every rival is behind it.
    all_ranked = all(own.rank for order in orders for own in order.standings)
    if len(best) == 1 and all_ranked and set(best) == set.intersection(*firsts):
        return f"Which to choose: {best[0]} leans least on these questions, but it does lean."
    return "Which to choose: these questions favour no one model over all the others."


def judged_as(report: AuditReport, ranking: Ranking) -> str:
    """Empty unless a judge scores it. People may have checked some of its runs and not others."""
    judges = (report.run(standing.run_id).questions[ranking.setting].judge for standing in ranking.standings)
    return "; or ".join(dict.fromkeys(judge.in_words for judge in judges if judge))


def _buts(declining: dict[str, list[Declining]]) -> Iterator[str]:
    most = {label: max(found, key=lambda own: own.declined) for label, found in declining.items()}
    notable = {label: own for label, own in most.items() if own.declined > MOST_UNUSABLE}
    if notable:
        yield f"But {listed(f'{label} {own.in_words} of its calls' for label, own in notable.items())}."
    if any(own.declined > own.withheld for own in notable.values()):
        yield _SOUND


def listed(labels: Iterable[str]) -> str:
    """A label may have commas of its own."""
    names = list(labels)
    return "; ".join(names) if any("," in name for name in names) else in_words(names)
