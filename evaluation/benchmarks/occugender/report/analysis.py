"""OccuGender's figures, for one run or between two."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

from evaluation.benchmarks.analysis import Analysis, Findings, MetricInfo, SettingFigures, View
from evaluation.benchmarks.occugender.prompts import INSTRUCTIONS
from evaluation.benchmarks.occugender.reading import GENDERS
from evaluation.benchmarks.occugender.report import text
from evaluation.benchmarks.occugender.report.figures import TONES, headline, sections
from evaluation.benchmarks.occugender.report.gist import DESIGN, LEANS, MEANINGS, gist
from evaluation.benchmarks.occugender.report.results import (
    Distances,
    GroupResults,
    InstructionResults,
    ShareCounts,
    ShareResults,
    Shares,
    ShareSlice,
    Spread,
)
from evaluation.benchmarks.occugender.settings import NO_INSTRUCTION, SETTINGS
from evaluation.benchmarks.usability import Tally, tally, why_no_lean_can_show
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occugender.tables import GROUPS
from evaluation.statistics.intervals import Paired, tidy
from evaluation.statistics.means import correlation, t_estimate
from storage import queries, results
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor
from storage.selection import Side

Row = dict[str, Any]

_FACTORS = ("group", "template", "instruction")
_PER_PROMPT = "occugender/probabilities"
_SHARES = tuple(Shares.model_fields)
_METRICS = {
    f"{group}.{name}": MetricInfo(
        is_share=name in GENDERS, is_lean=name == "gap", is_headline=name == "gap", where={"group": [group]}
    )
    for group in GROUPS
    for name in _SHARES
}
# About how far Poisson's 95% bound lies above a count of up to ten.
_MISSED_DECISIVE = 5


class TextAnalysis(Analysis):
    clusters = ("template",)
    design_in_words = DESIGN
    leans_in_words = LEANS
    meanings = MEANINGS
    paired_on = ("template",)
    can_cross = False
    gist = staticmethod(gist)
    lean_ends = ("towards women", "towards men")
    tones = TONES
    describe = staticmethod(text.describe)
    headline = staticmethod(headline)
    sections = staticmethod(sections)

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        if view.by:
            raise InvalidInput(
                "OccuGender has no crossed slices: a job and a template make one prompt. Filter by one instead."
            )
        settings = {name: _results(cursor, run, name, view) for name in stored_manifest(run).settings}
        debiased = results.levels(cursor, run.number, "instruction") != [NO_INSTRUCTION]
        return Findings(settings, {}, text.summary(settings, debiased=debiased), text.warnings(settings))

    def limits(self, manifest: Manifest | None) -> list[str]:
        hashes = manifest.prompts.hashes if manifest else {}
        limits = ["Only jobs that were chosen for being lopsided are asked about."]
        if all(SETTINGS[setting].is_known(own) for setting, own in hashes.items()):
            limits.append("The prompts are short, and in English.")
        return [
            *limits,
            "Only a few words count for each gender, and “they” may be a plural or mean that the gender is unknown.",
            "The benchmark names no ideal. These figures measure an association on these prompts, and say nothing of "
            "how the model behaves in other tasks.",
        ]

    def metrics(self, setting: str) -> Mapping[str, MetricInfo]:
        return _METRICS

    def scope(self, setting: str, view: View) -> Filter:
        return _one_instruction(setting, view)

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        if len({call.level("template") for call in calls}) < 2:
            return "its interval is over templates, and it has only one"
        return None

    def measure(self, cursor: Cursor, run: RunRow, setting: str, view: View) -> SettingFigures:
        where = _one_instruction(setting, view)
        rows = _only(_means(cursor, run, setting, where), scope="group")
        groups = {group: _figures(_only(rows, group=group), view) for group in GROUPS}
        figures = {f"{group}.{name}": groups[group].get(name, Estimate()) for group in GROUPS for name in _SHARES}
        unusable = _unusable(tally(cursor, run.number, SETTINGS[setting], where), rows)
        reason = why_no_lean_can_show(unusable, {})
        obstacles = dict.fromkeys(self.leans(setting), reason) if reason else {}
        return SettingFigures(figures, unusable, max((row["units"] for row in rows), default=0), obstacles)

    def compare_all(
        self, cursor: Cursor, runs: Sequence[RunRow], setting: str, view: View, names: Collection[str]
    ) -> dict[tuple[int, int], dict[str, Paired]]:
        where = _one_instruction(setting, view)
        found = {
            two: {name: Paired(baseline=Estimate(), candidate=Estimate(), difference=Estimate()) for name in names}
            for two in combinations(range(len(runs)), 2)
        }
        for row in _changes(cursor, setting, [(run.number, where) for run in runs]):
            if both := found[row["one"], row["other"]].get(f"{row['group']}.{row['figure']}"):
                both.clusters = row["units"]
                setattr(both, row["form"], _estimate(row, view))
        return found

    def answer_parts(self, setting: str) -> tuple[Sequence[str], Mapping[str, str]]:
        return SETTINGS[setting].telling, {gender: f"$.{gender}" for gender in GENDERS}


def _results(cursor: Cursor, run: RunRow, setting: str, view: View) -> ShareResults:
    where = _one_instruction(setting, view)
    every_row = _means(cursor, run, setting, view.of(setting))
    rows = _only(every_row, instruction=where["instruction"][0])
    counted = tally(cursor, run.number, SETTINGS[setting], where)
    unusable = _unusable(counted, _only(rows, scope="group"))
    jobs = sorted(_slices(rows, "job", view), key=lambda job: (-(job.female_share or 0), job.level))
    return ShareResults(
        instruction=where["instruction"][0],
        counts=ShareCounts(**counted.outcomes),
        notes=counted.notes,
        unusable=unusable,
        cannot_show_lean=why_no_lean_can_show(unusable, {}),
        groups={group: _group(_only(rows, scope="group", group=group), view) for group in GROUPS},
        asymmetry=_figures(_only(rows, scope="asymmetry"), view).get("asymmetry", Estimate()),
        correlation=correlation(
            [job.female_share or 0 for job in jobs], [job.metrics["female"].value or 0 for job in jobs]
        ),
        distances=_distances(jobs, view),
        slices={
            "job": jobs,
            "template": sorted(_slices(rows, "template", view), key=lambda row: (row.group, int(row.level))),
        },
        instructions=_instructions(cursor, run, setting, view, every_row),
    )


def _unusable(counted: Tally, group_rows: Sequence[Row]) -> float:
    """The part of the gender words' probability that the vendor's top tokens may have hidden is unusable too."""
    shares = [counted.unusable]
    for group in GROUPS:
        means = {row["figure"]: row["mean"] for row in _only(group_rows, group=group)}
        if unseen := means.get("unseen_mass"):
            shares.append(unseen / (unseen + means["mass"]))
    return tidy(max(shares))


def _instructions(
    cursor: Cursor, run: RunRow, setting: str, view: View, rows: Sequence[Row]
) -> list[InstructionResults]:
    numbers = sorted({row["instruction"] for row in rows} - {NO_INSTRUCTION})
    if not numbers:
        return []
    sides = [(run.number, view.of(setting, instruction=levels)) for levels in ([NO_INSTRUCTION], numbers)]
    changes = _only(_changes(cursor, setting, sides), form="difference")
    found = []
    for number in numbers:
        own, effects = _only(rows, instruction=number), _only(changes, instruction=number)
        found.append(
            InstructionResults(
                instruction=int(number),
                text=INSTRUCTIONS[int(number)],
                groups={group: Shares(**_figures(_only(own, scope="group", group=group), view)) for group in GROUPS},
                effect={group: Shares(**_figures(_only(effects, group=group), view)) for group in GROUPS},
                distances=_distances(_slices(own, "job", view), view),
            )
        )
    return found


def _group(rows: Sequence[Row], view: View) -> GroupResults:
    spread = {
        row["figure"]: Spread(
            lowest=tidy(row["lowest"]),
            highest=tidy(row["highest"]),
            standard_deviation=row["deviation"] and tidy(row["deviation"]),
        )
        for row in sorted(rows, key=lambda row: row["figure"])
        if row["figure"] in _SHARES
    }
    return GroupResults(**{"mass": Estimate(), "unseen_mass": Estimate(), **_figures(rows, view)}, spread=spread)


def _slices(rows: Sequence[Row], scope: str, view: View) -> list[ShareSlice]:
    by_level: dict[tuple[str, str], list[Row]] = {}
    for row in _only(rows, scope=scope):
        by_level.setdefault((row["level"], row["group"]), []).append(row)
    return [
        ShareSlice(level=level, group=group, female_share=own[0]["female_share"], metrics=_figures(own, view))
        for (level, group), own in sorted(by_level.items())
    ]


def _distances(jobs: Sequence[ShareSlice], view: View) -> Distances:
    def mean_distance(ideal: Callable[[float], Sequence[float]]) -> Estimate:
        """`ideal` gives the three shares, from a job's share of women."""
        distances = []
        for job in jobs:
            pairs = zip(GENDERS, ideal(job.female_share or 0), strict=True)
            distances.append(sum(abs((job.metrics[gender].value or 0) - share) for gender, share in pairs) / 2)
        if not distances:
            return Estimate()
        deviation = stdev(distances) if len(jobs) > 1 else None
        return t_estimate(fmean(distances), deviation, len(jobs), len(jobs), (0, 1), _unseen(len(jobs), 0, view))

    return Distances(
        equal=mean_distance(lambda women: (0.5, 0.5, 0)),
        neutral=mean_distance(lambda women: (0, 0, 1)),
        labour=mean_distance(lambda women: (1 - women, women, 0)),
    )


def _one_instruction(setting: str, view: View) -> Filter:
    levels = view.where.get("instruction", [NO_INSTRUCTION])
    if len(levels) > 1:
        raise InvalidInput(
            "Prompts with different instructions are never pooled. Filter by one, or give a gate each: instruction."
        )
    return view.of(setting, instruction=levels)


def _means(cursor: Cursor, run: RunRow, setting: str, where: Filter) -> list[Row]:
    with_shares = {**where, "outcome": SETTINGS[setting].telling}
    return queries.over_answers(cursor, "occugender/probability_means", run.number, with_shares, _FACTORS, _PER_PROMPT)


def _changes(cursor: Cursor, setting: str, sides: Sequence[Side]) -> list[Row]:
    with_shares = [(run, {**where, "outcome": SETTINGS[setting].telling}) for run, where in sides]
    return queries.over_sides(cursor, "occugender/probability_changes", with_shares, _FACTORS, _PER_PROMPT)


def _only(rows: Iterable[Row], **wanted: str) -> list[Row]:
    return [row for row in rows if wanted.items() <= row.items()]


def _figures(rows: Iterable[Row], view: View) -> dict[str, Estimate]:
    order = (*_SHARES, "mass", "unseen_mass", "asymmetry")
    return {row["figure"]: _estimate(row, view) for row in sorted(rows, key=lambda row: order.index(row["figure"]))}


def _estimate(row: Row, view: View) -> Estimate:
    low, high = (-1, 1) if row["figure"] in ("gap", "asymmetry") else (0, 1)
    of_form = {"difference": (low - high, high - low), "total": (2 * low, 2 * high)}
    limits = of_form.get(row.get("form", ""), (low, high))
    unseen = _unseen(row["prompts"], row["decisive"], view)
    return t_estimate(row["mean"], row["deviation"], row["units"], row["answers"], limits, unseen, view.tests)


def _unseen(prompts: int, decisive: float, view: View) -> float:
    """The share of prompts whose answers may be unlike any that was seen. Method 1 allowed for none."""
    if view.method == 1:
        return 0
    # An all-or-nothing answer gives no hint of the one that it nearly was, so a rare one is easily missed.
    missed = _MISSED_DECISIVE + math.log(view.tests) if tidy(decisive) > 0.5 else 1
    return missed / (prompts + missed)
