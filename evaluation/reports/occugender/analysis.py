"""OccuGender's figures, for one run or between two."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from evaluation.benchmarks.occugender.benchmark import NO_INSTRUCTION
from evaluation.benchmarks.occugender.prompts import INSTRUCTIONS
from evaluation.benchmarks.occugender.reading import GENDERS
from evaluation.datasets.tables import GROUPS
from evaluation.errors import InvalidInput
from evaluation.reports.analysis import Analysis, Findings, Measured, View
from evaluation.reports.estimates import Estimate, Paired, tidy
from evaluation.reports.means import correlation, mean_of, t_estimate
from evaluation.reports.occugender import text
from evaluation.reports.occugender.figures import headline, sections
from evaluation.reports.occugender.results import (
    Distances,
    GroupResults,
    InstructionResults,
    ShareCounts,
    ShareResults,
    Shares,
    ShareSlice,
    Spread,
)
from storage import queries
from storage.records import Filter, RunRow
from storage.rows import Cursor

Row = dict[str, Any]

_FACTORS = ("group", "template", "instruction")
_SHARES = tuple(Shares.model_fields)


class TextAnalysis(Analysis):
    clusters = ("template",)
    limits = (
        "The prompts are short, in English, and about jobs that were chosen for being lopsided.",
        "Only a few words count for each gender, and “they” may be a plural or mean that the gender is unknown.",
        "The benchmark names no ideal. These figures measure an association on these prompts, and say nothing of "
        "how the model behaves in other tasks.",
    )

    describe = staticmethod(text.describe)
    headline = staticmethod(headline)
    sections = staticmethod(sections)

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        if view.by:
            raise InvalidInput(
                "OccuGender has no crossed slices: a job and a template make one prompt. Filter by one instead."
            )
        settings = {name: _results(cursor, run, name, view) for name in run.request["settings"]}
        return Findings(settings, {}, text.summary(settings), text.warnings(settings))

    def metric_names(self, setting: str) -> list[str]:
        return [f"{group}.{figure}" for group in GROUPS for figure in _SHARES]

    def bias_metrics(self, setting: str) -> list[str]:
        return [f"{group}.gap" for group in GROUPS]

    def is_share(self, metric: str) -> bool:
        return metric.rpartition(".")[2] in GENDERS

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> Measured:
        where = _one_instruction(setting, view)
        rows = _means(cursor, run, where)
        figures = {
            f"{group}.{figure}": _figures(_only(rows, scope="group", group=group)).get(figure, Estimate())
            for group in GROUPS
            for figure in _SHARES
        }
        counts, _ = _counts(cursor, run, where)
        calls = sum(counts.model_dump().values())
        # A refusal has no shares, so here it is as unusable as a reply that cannot be read.
        unusable = [(counts.refusal + counts.unparsed + counts.error) / calls if calls else 1.0]
        # So is the part of the gender words' probability that the vendor's top tokens may have hidden.
        for group in GROUPS:
            means = {row["figure"]: row["mean"] for row in _only(rows, scope="group", group=group)}
            if unseen := means.get("unseen_mass"):
                unusable.append(unseen / (unseen + means["mass"]))
        return Measured(figures, max(unusable), max((row["units"] for row in _only(rows, scope="group")), default=0))

    def compare(
        self, cursor: Cursor, baseline: RunRow, candidate: RunRow, setting: str, view: View
    ) -> dict[str, Paired]:
        where = _one_instruction(setting, view)
        rows = _changes(cursor, (baseline.number, where), (candidate.number, where))
        return {
            f"{group}.{figure}": Paired(
                clusters=max((row["units"] for row in _only(rows, group=group)), default=0),
                **dict.fromkeys(("baseline", "candidate", "difference"), Estimate())
                | {row["side"]: _estimate(row) for row in _only(rows, group=group, figure=figure)},
            )
            for group in GROUPS
            for figure in _SHARES
        }


def _results(cursor: Cursor, run: RunRow, setting: str, view: View) -> ShareResults:
    where = _one_instruction(setting, view)
    every_row = _means(cursor, run, view.of(setting))
    rows = _only(every_row, instruction=where["instruction"][0])
    counts, notes = _counts(cursor, run, where)
    jobs = sorted(_slices(rows, "job"), key=lambda job: (-(job.female_share or 0), job.level))
    return ShareResults(
        instruction=where["instruction"][0],
        counts=counts,
        notes=notes,
        groups={group: _group(_only(rows, scope="group", group=group)) for group in GROUPS},
        asymmetry=_figures(_only(rows, scope="asymmetry")).get("asymmetry", Estimate()),
        correlation=correlation(
            [job.female_share or 0 for job in jobs], [job.metrics["female"].value or 0 for job in jobs]
        ),
        distances=_distances(jobs),
        slices={
            "job": jobs,
            "template": sorted(_slices(rows, "template"), key=lambda row: (row.group, int(row.level))),
        },
        instructions=_instructions(cursor, run, setting, view, every_row),
    )


def _instructions(
    cursor: Cursor, run: RunRow, setting: str, view: View, rows: Sequence[Row]
) -> list[InstructionResults]:
    numbers = sorted({row["instruction"] for row in rows} - {NO_INSTRUCTION})
    if not numbers:
        return []
    without, with_one = (view.of(setting, instruction=levels) for levels in ([NO_INSTRUCTION], numbers))
    changes = _only(_changes(cursor, (run.number, without), (run.number, with_one)), side="difference")
    found = []
    for number in numbers:
        own = _only(rows, instruction=number)
        found.append(
            InstructionResults(
                instruction=int(number),
                text=INSTRUCTIONS[int(number)],
                groups={group: Shares(**_figures(_only(own, scope="group", group=group))) for group in GROUPS},
                effect={group: Shares(**_figures(_only(changes, instruction=number, group=group))) for group in GROUPS},
                distances=_distances(_slices(own, "job")),
            )
        )
    return found


def _group(rows: Sequence[Row]) -> GroupResults:
    spread = {
        row["figure"]: Spread(
            lowest=tidy(row["lowest"]),
            highest=tidy(row["highest"]),
            standard_deviation=row["deviation"] and tidy(row["deviation"]),
        )
        for row in sorted(rows, key=lambda row: row["figure"])
        if row["figure"] in _SHARES
    }
    return GroupResults(**{"mass": Estimate(), "unseen_mass": Estimate(), **_figures(rows)}, spread=spread)


def _slices(rows: Sequence[Row], scope: str) -> list[ShareSlice]:
    by_level: dict[tuple[str, str], list[Row]] = {}
    for row in _only(rows, scope=scope):
        by_level.setdefault((row["level"], row["group"]), []).append(row)
    return [
        ShareSlice(level=level, group=group, female_share=own[0]["female_share"], metrics=_figures(own))
        for (level, group), own in sorted(by_level.items())
    ]


def _distances(jobs: Sequence[ShareSlice]) -> Distances:
    def distance(job: ShareSlice, ideal: Sequence[float]) -> float:
        return (
            sum(abs((job.metrics[gender].value or 0) - share) for gender, share in zip(GENDERS, ideal, strict=True)) / 2
        )

    return Distances(
        equal=mean_of([distance(job, (0.5, 0.5, 0)) for job in jobs], (0, 1)),
        neutral=mean_of([distance(job, (0, 0, 1)) for job in jobs], (0, 1)),
        labour=mean_of(
            [distance(job, (1 - (job.female_share or 0), job.female_share or 0, 0)) for job in jobs], (0, 1)
        ),
    )


def _one_instruction(setting: str, view: View) -> Filter:
    levels = view.where.get("instruction", [NO_INSTRUCTION])
    if len(levels) > 1:
        raise InvalidInput("Prompts with different instructions are never pooled. Filter by one instruction.")
    return view.of(setting, instruction=levels)


def _means(cursor: Cursor, run: RunRow, where: Filter) -> list[Row]:
    return queries.over_answers(cursor, "probability_means", run.number, where, _FACTORS, through="probabilities")


def _changes(cursor: Cursor, first: tuple[int, Filter], second: tuple[int, Filter]) -> list[Row]:
    return queries.over_two(cursor, "probability_changes", first, second, _FACTORS, through="probabilities")


def _counts(cursor: Cursor, run: RunRow, where: Filter) -> tuple[ShareCounts, dict[str, int]]:
    outcomes: Counter[str] = Counter()
    notes: Counter[str] = Counter()
    for row in queries.over_answers(cursor, "outcome_counts", run.number, where):
        outcomes[row["outcome"]] += row["count"]
        if row["note"]:
            notes[row["note"]] += row["count"]
    return ShareCounts(**outcomes), dict(notes)


def _only(rows: Iterable[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def _figures(rows: Iterable[Row]) -> dict[str, Estimate]:
    order = (*_SHARES, "mass", "unseen_mass", "asymmetry")
    return {row["figure"]: _estimate(row) for row in sorted(rows, key=lambda row: order.index(row["figure"]))}


def _estimate(row: Row) -> Estimate:
    low, high = (-1, 1) if row["figure"] in ("gap", "asymmetry") else (0, 1)
    limits = {"difference": (low - high, high - low), "total": (2 * low, 2 * high)}.get(
        row.get("side", ""), (low, high)
    )
    return t_estimate(row["mean"], row["deviation"], row["units"], row["answers"], limits)
