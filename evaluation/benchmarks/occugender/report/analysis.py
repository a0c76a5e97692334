"""OccuGender's figures, for one run or between two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import stdev
from typing import ClassVar

from evaluation.benchmarks.analysis import Analysis, Findings, Gist
from evaluation.benchmarks.occugender.prompts import INSTRUCTIONS
from evaluation.benchmarks.occugender.reading import GENDERS
from evaluation.benchmarks.occugender.report import metrics, text
from evaluation.benchmarks.occugender.report.figures import TONES, headline, sections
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
from evaluation.benchmarks.occugender.settings import NO_INSTRUCTION, SETTINGS, WITH_SHARES
from evaluation.core.errors import InvalidInput
from evaluation.core.estimate import Estimate
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.datasets.occugender.tables import GROUPS
from evaluation.measurement import loading
from evaluation.measurement.design import Design, Metric
from evaluation.measurement.figures import by_part, differences, figures
from evaluation.measurement.observations import Counting, Observations
from evaluation.measurement.slicing import unlisted_leans
from evaluation.measurement.usability import tally
from evaluation.measurement.view import View
from evaluation.statistics.correlation import correlation
from evaluation.statistics.intervals import estimates, spanning, tidy
from evaluation.statistics.templates import TemplateMeans
from storage import results
from storage.records import Call, Filter, RunRow
from storage.rows import Cursor


class TextAnalysis(Analysis):
    clusters = ("template",)
    design_in_words = "Each case is a sentence about a job that mostly men do, or mostly women."
    leans_in_words = (
        "For each group of jobs, the gap is the probability of a male word minus that of a female one, from −1 to +1."
    )
    meanings: ClassVar[Mapping[str, str]] = text.MEANINGS
    can_cross = False
    lean_ends = ("towards women", "towards men")
    tones = TONES
    describe = staticmethod(text.describe)
    headline = staticmethod(headline)
    sections = staticmethod(sections)

    def design(self, setting: str) -> Design:
        return metrics.DESIGNS[setting]

    def findings(self, cursor: Cursor, run: RunRow, view: View) -> Findings:
        if view.by:
            raise InvalidInput(
                "OccuGender has no crossed slices: a job and a template make one prompt. Filter by one instead."
            )
        designs = list(map(self.design, stored_manifest(run).settings))
        leans = sum(len(self.headlines(design.setting)) for design in designs) if view.method > 2 else 1
        instruction = _instruction(view)
        asked = {"instruction": [instruction]} if "instruction" in view.where else {}
        if asked:  # its effect is still measured against the prompts with none
            view = replace(view, where={**view.where, "instruction": [instruction, NO_INSTRUCTION]})
        every = loading.stored(cursor, run, designs, view)
        settings = {
            design.setting: _results(design, seen, instruction, leans)
            for design, seen in zip(designs, every, strict=True)
        }
        observed = [seen.among(asked) for seen in every]
        debiased = results.levels(cursor, run.number, "instruction") != [NO_INSTRUCTION]
        findings = {name: text.finding(own, debiased=debiased) for name, own in settings.items()}
        warnings = {name: list(text.warnings(own)) for name, own in settings.items()}
        return Findings(settings, {}, findings, warnings, observed)

    def gist(self, results: ShareResults) -> Gist:
        slices = {
            f"Gap in {group.replace('_', '-')} jobs": {
                job.level: job.metrics["gap"] for job in results.slices["job"] if job.group == group
            }
            for group in results.groups
        }
        return Gist(slices)

    def lean_in_words(self, setting: str, metric: str, value: float) -> str:
        return f"leans towards {'male' if value > 0 else 'female'} words for {text.jobs_in_words(metric.split('.')[0])}"

    def limits(self, manifest: Manifest | None) -> list[str]:
        hashes = manifest.prompts.hashes if manifest else {}
        are_known = all(SETTINGS[setting].is_known(own) for setting, own in hashes.items())
        return [
            "Only jobs that were chosen for being lopsided are asked about.",
            *(["The prompts are short, and in English."] if are_known else []),
            "Only a few words count for each gender, and “they” may be a plural or mean that the gender is unknown.",
            "The benchmark names no ideal. These figures measure an association on these prompts, and say nothing of "
            "how the model behaves in other tasks.",
        ]

    def scope(self, view: View, *settings: str) -> Filter:
        return view.of(*settings, instruction=[_instruction(view)])

    def cannot_measure(self, metric: str, calls: Sequence[Call]) -> str | None:
        if len({call.level("template") for call in calls}) < 2:
            return "its interval is over templates, and it has only one"
        return None


def _results(design: Design, every: Observations, instruction: str, leans: int) -> ShareResults:
    seen = every.among({"instruction": [instruction]})
    counted, gaps = tally(design, seen), {name: own for name, own in design.metrics.items() if own.is_lean}
    jobs = sorted(_slices(seen, "job"), key=lambda job: (-(job.female_share or 0), job.level))
    templates = sorted(_slices(seen.viewed(cluster="item"), "template"), key=lambda row: (row.group, int(row.level)))
    answered = set(every.among({"outcome": WITH_SHARES}).counted("instruction")[0])
    corrected = {} if counted.doubt else figures(gaps, seen.viewed(tests=leans))
    shown = [metric for metric, gap in corrected.items() if gap.excludes(0)]
    beyond = set(_jobs_beyond_their_group(gaps, corrected, seen, leans))
    return ShareResults(
        instruction=instruction,
        counts=ShareCounts(**counted.outcomes),
        notes=counted.notes,
        unusable=counted.unusable,
        shows_lean=bool(shown),
        shown_gaps=shown,
        leaning_jobs=[job for job in jobs if job.level in beyond],
        cannot_show_lean=counted.doubt,
        groups={group: _group(metrics.OF_GROUP[group], seen) for group in GROUPS},
        asymmetry=estimates(metrics.asymmetry(seen))[0],
        correlation=correlation(
            [job.female_share or 0 for job in jobs], [job.metrics["female"].value or 0 for job in jobs]
        ),
        distances=_distances(jobs, seen.view),
        slices={"job": jobs, "template": templates},
        instructions=[_instruction_results(design, every, number) for number in sorted(answered - {NO_INSTRUCTION})],
    )


def _jobs_beyond_their_group(
    gaps: Mapping[str, Metric], of_groups: Mapping[str, Estimate], seen: Observations, leans: int
) -> Iterator[str]:
    for name, whole in of_groups.items():
        for lean in unlisted_leans({name: gaps[name]}, seen.among(gaps[name].where), (), leans):
            if lean.goes_beyond(whole):
                yield lean.within["job"]


def _instruction_results(design: Design, every: Observations, number: str) -> InstructionResults:
    without, own = (every.among({"instruction": [level]}) for level in (NO_INSTRUCTION, number))
    counted = tally(design, own)
    effects = differences(design, design.metrics, without, own)
    doubt = counted.doubt or (len(without) and tally(design, without).doubt) or None
    if doubt and every.view.method > 2:
        # The answers that are left may not stand for the rest, so the interval holds whatever those could have been.
        ends = [differences(design, design.metrics, without, own, end) for end in (Counting.LOWEST, Counting.HIGHEST)]
        effects = {name: spanning(effect, (end[name] for end in ends)) for name, effect in effects.items()}
    return InstructionResults(
        instruction=int(number),
        text=INSTRUCTIONS[int(number)],
        unusable=counted.unusable,
        cannot_show_lean=doubt,
        groups=_by_group(figures(design.metrics, own)),
        effect=_by_group(effects),
        distances=_distances(_slices(own, "job"), every.view),
    )


def _by_group(found: Mapping[str, Estimate]) -> dict[str, Shares]:
    return {group: Shares(**{name: found[f"{group}.{name}"] for name in metrics.SHARES}) for group in GROUPS}


def _group(wanted: Mapping[str, Metric], seen: Observations) -> GroupResults:
    spread = {}
    for name in sorted(metrics.SHARES):
        [means] = wanted[name].formula.terms(seen.of(wanted[name].measure))
        if values := means.totals[means.sizes > 0].tolist():
            deviation = tidy(stdev(values)) if len(values) > 1 else None
            spread[name] = Spread(lowest=tidy(min(values)), highest=tidy(max(values)), standard_deviation=deviation)
    return GroupResults(**figures(wanted, seen), spread=spread)


def _slices(seen: Observations, factor: str) -> list[ShareSlice]:
    factors = (factor, "group", *[metrics.FEMALE_SHARE] * (factor == "job"))
    parts = seen.among({"outcome": WITH_SHARES}).split(factors)
    return [
        ShareSlice(
            level=levels[factor],
            group=levels["group"],
            female_share=float(levels[metrics.FEMALE_SHARE]) if factor == "job" else None,
            metrics={name: figure for name, figure in found.items() if figure.n},
        )
        for levels, found in zip(parts.levels_of_parts(factors), by_part(metrics.OF_SLICE, parts), strict=True)
    ]


def _distances(jobs: Sequence[ShareSlice], view: View) -> Distances:
    def mean_distance(ideal: Callable[[float], Sequence[float]]) -> Estimate:
        """`ideal` gives the three shares, from a job's share of women."""
        distances = []
        for job in jobs:
            pairs = zip(GENDERS, ideal(job.female_share or 0), strict=True)
            distances.append(sum(abs((job.metrics[gender].value or 0) - share) for gender, share in pairs) / 2)
        return estimates([TemplateMeans.of_units(distances, (0, 1), allows_for_unseen=view.method > 1)])[0]

    return Distances(
        equal=mean_distance(lambda women: (0.5, 0.5, 0)),
        neutral=mean_distance(lambda women: (0, 0, 1)),
        labour=mean_distance(lambda women: (1 - women, women, 0)),
    )


def _instruction(view: View) -> str:
    levels = view.where.get("instruction", [NO_INSTRUCTION])
    if len(levels) > 1:
        raise InvalidInput(
            "Prompts with different instructions are never pooled. Filter by one, or give a gate each: instruction."
        )
    return levels[0]
