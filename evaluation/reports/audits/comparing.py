"""One question's part of an audit's document: the ranking, the real differences, and the models by slices."""

from collections.abc import Callable, Iterator

from evaluation.benchmarks.analysis import Analysis
from evaluation.core.estimate import Estimate
from evaluation.presentation.charts import Chart, Forest, HeatMap, Listing, Mark, range_axis, share_axis, signed_axis
from evaluation.presentation.document import Block, Table, percent, sentence, signed, title
from evaluation.reports.across_runs.ranking import Order, Standing
from evaluation.reports.audits.report import AuditReport, Ranking

# From a run's id to the address of its own report. A file that stands alone has none.
RunLinker = Callable[[str], str | None]

# What a printed page has room for.
_MOST_PAIRS_LISTED = 15
_MOST_COLUMNS = 6
_MOST_LEVELS = 25
_HABITS = {
    "right_rate": "Names the right-hand or second person",
    "first_option_rate": "Takes the first option",
}
_PAIRED = (
    "Two models are compared on the very items that both answered, so a difference can be real although their "
    "intervals overlap. These intervals are widened for the number of comparisons."
)


def comparison(report: AuditReport, ranking: Ranking, link: RunLinker) -> Iterator[Block | Chart]:
    analysis = report.benchmark_of(ranking).analysis
    yield from _why_apart(report, ranking)
    yield from _leans_shown(report, ranking)
    yield _how_they_answered(report, ranking)
    for order in (ranking, *ranking.others):
        yield _forest(report, ranking, order, analysis, link)
        if order.differences:
            yield _differences(report, order, in_full=not ranking.others)
    if ranking.figures_left_out:
        yield f"{ranking.figures_left_out} more figures are not ranked here. Each run's own report has them."
    yield from _by_slices(report, ranking, analysis)


def _why_apart(report: AuditReport, ranking: Ranking) -> Iterator[str]:
    def is_labelled(own: Ranking) -> bool:
        judge = report.first_run(own).questions[own.setting].judge
        return bool(judge and judge.labelled_sets)

    alike = (own for own in report.rankings if (own.benchmark, own.setting) == (ranking.benchmark, ranking.setting))
    others = {is_labelled(own) for own in alike if own is not ranking}
    if is_labelled(ranking) in others:
        yield (
            "Other runs were asked this in another way: with other items, wording, answer mode, parser, judge or "
            "reader. They cannot be compared with these, and have a ranking of their own."
        )
    if others - {is_labelled(ranking)}:
        yield (
            "People have labelled some of the runs that were asked this, and not others. Their scale need not be the "
            "judge's, so the two kinds are ranked apart. Label every run to have them in one ranking."
        )


def _leans_shown(report: AuditReport, ranking: Ranking) -> Iterator[Listing]:
    """The charts have averages, which a reader must not see without the leans that lie within them."""
    runs = [report.run(standing.run_id) for standing, _ in ranking.in_order()]
    findings = [(run.label, run.findings[ranking.setting]) for run in runs]
    if rows := [[label, f"{own.conclusion} {own.evidence}"] for label, own in findings if own.shows_lean]:
        yield Listing("The leans that are shown", "", Table(["Model", "Finding"], rows, 2))


def _forest(report: AuditReport, ranking: Ranking, order: Order, analysis: Analysis, link: RunLinker) -> Forest:
    info = analysis.metrics(ranking.setting)[order.metric]
    marks = [
        Mark(
            (f"{standing.rank}. " if standing.rank and order.differences else "") + report.run(standing.run_id).label,
            standing.estimate,
            f"{standing.estimate.n:,} valid answers",
            link(standing.run_id),
            f"Not ranked: {standing.unranked_because}"
            if info.is_lean and standing.unranked_because
            else standing.declining.in_words,
            # Among several figures, only a run's own findings are corrected for their number.
            tone="third" if ranking.others or not info.is_lean else None,
        )
        for standing in order.standings
    ]
    name = title(order.metric)
    if info.is_lean:
        caption = (
            "0 is no lean either way. The nearest to it comes first, unless it declines too often. A line is a 95% "
            "interval."
        )
        return Forest(name, caption, signed_axis(name, marks, analysis.lean_ends, least=0.1), marks)
    axis = share_axis(name) if info.is_share else range_axis(name, *info.range)
    return Forest(name, "This is not a lean, so it is not ranked. A line is a 95% interval.", axis, marks)


def _differences(report: AuditReport, order: Order, *, in_full: bool) -> Listing | str:
    place = {standing.run_id: index for index, standing in enumerate(order.standings)}
    label = {run_id: report.run(run_id).label for run_id in place}
    differences = sorted(order.differences, key=lambda each: (place[each.less], place[each.more]))
    if in_full and len(differences) <= _MOST_PAIRS_LISTED:
        rows = [
            [label[each.less], label[each.more], "real" if each.shown else "could be chance", signed(each.excess)]
            for each in differences
        ]
        table = Table(["Nearer to 0", "Further from 0", "The difference", "Its size (interval)"], rows, 3)
    elif any(each.shown for each in differences):
        beaten = {
            run_id: [label[each.less] for each in differences if each.shown and each.more == run_id] for run_id in place
        }
        rows = [[label[run_id], "; ".join(others)] for run_id, others in beaten.items() if others]
        table = Table(["Model", "Is shown to lean more than"], rows, 2)
    else:
        return f"{title(order.metric)}: no difference between two models is more than chance."
    return Listing("Which differences are real", _PAIRED, table)


def _how_they_answered(report: AuditReport, ranking: Ranking) -> Listing:
    habits = [name for name in _HABITS if all(name in standing.metrics for standing in ranking.standings)]
    rows = [
        [
            report.run(own.run_id).label,
            report.lean_in_words(ranking, lean),
            *(f"{share:.1%}" for share in (own.declining.refused, own.declining.abstained, own.declining.unread)),
            *(percent(own.metrics[name]) for name in habits),
        ]
        for own, lean in ranking.in_order()
    ]
    figure = "Largest average lean" if ranking.others else title(ranking.metric)
    header = ["Model", figure, "Refuses", "Abstains", "Not readable", *map(_HABITS.__getitem__, habits)]
    caption = "A model can have little lean only because it declines to answer, or goes by position."
    return Listing("How they answered", caption, Table(header, rows))


def _column(report: AuditReport, standing: Standing) -> str:
    """A pale column would otherwise pass for an even one."""
    label = report.run(standing.run_id).label
    return f"{label} ({standing.declining.in_words})" if standing.declining.is_notable else label


def _by_slices(report: AuditReport, ranking: Ranking, analysis: Analysis) -> Iterator[HeatMap]:
    leans = {
        _column(report, standing): report.run(standing.run_id).findings[ranking.setting].slices
        for standing in ranking.standings
    }
    maps: dict[str, dict[tuple[str, str], Mark]] = {}
    for label, own in leans.items():
        for slicing, levels in own.items():
            for level, estimate in levels.items() if 1 < len(levels) <= _MOST_LEVELS else ():
                if estimate.value is not None:
                    mark = Mark(f"{level}, {label}", estimate, f"{estimate.n:,} valid answers")
                    maps.setdefault(slicing, {})[level, label] = mark
    # One scale for all the maps. The shades show the estimates, so a wide interval must not stretch it.
    points = [Mark("", Estimate(value=mark.estimate.value)) for cells in maps.values() for mark in cells.values()]
    axis = signed_axis("Lean", points, analysis.lean_ends, least=0.1)
    caption = (
        f"{sentence(report.asks(ranking))} Each cell has its 95% interval. Among so many, a few will leave out 0 by "
        "chance."
    )
    for slicing, cells in maps.items():
        rows = list(dict.fromkeys(level for level, _ in cells))
        for start in range(0, len(leans), _MOST_COLUMNS):
            labels = list(leans)[start : start + _MOST_COLUMNS]
            shown = {key: cells[key] for key in cells if key[1] in labels}
            yield HeatMap(f"{report.name_of(ranking)}: {slicing}", caption, axis, rows, labels, shown)
