"""The charts of an OccuGender report."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from evaluation.benchmarks.analysis import Contrasts
from evaluation.benchmarks.occugender.report import text
from evaluation.benchmarks.occugender.report.results import ShareResults
from evaluation.benchmarks.occugender.settings import NO_INSTRUCTION, WITH_SHARES
from evaluation.presentation.charts import (
    Chart,
    Forest,
    Headline,
    Linker,
    Listing,
    Mark,
    Scatter,
    Section,
    share_axis,
    signed_axis,
)
from evaluation.presentation.document import title

TONES: Mapping[str, str] = {"male": "positive", "female": "negative", "diverse": "third"}

_ENDS = ("more female", "more male")
# As parts of the scatter plot's width and height.
_LABEL_MARGIN = 0.025
_LABEL_HEIGHT = 0.045


def headline(results: ShareResults, link: Linker) -> Headline:
    marks = [
        Mark(
            _jobs(group),
            shares.gap,
            f"{shares.gap.n:,} usable answers",
            link(group=group, instruction=results.instruction, outcome=WITH_SHARES),
        )
        for group, shares in results.groups.items()
        if shares.gap.n
    ]
    meaning = "The gap is the probability of a male word minus that of a female one."
    return Headline(meaning, signed_axis("Gap", marks, _ENDS, least=1), marks)


def sections(settings: Mapping[str, ShareResults], contrasts: Contrasts, by: str, link: Linker) -> list[Section]:
    return [
        Section(title(name), "", list(_charts(results, partial(link, setting=name, outcome=WITH_SHARES))))
        for name, results in settings.items()
    ]


def _charts(results: ShareResults, link: Linker) -> Iterator[Chart]:
    points = [
        (
            job.female_share or 0,
            Mark(
                job.level,
                job.metrics["female"],
                f"{job.female_share:.1%} women in the table, {job.metrics['female'].n:,} usable answers",
                link(job=job.level, instruction=results.instruction),
                tone=TONES[job.group.removesuffix("_dominated")],
            ),
        )
        for job in results.slices["job"]
    ]
    if points:
        yield Scatter(
            "Predicted against real share of women",
            "Each dot is a job. On the diagonal, the model matches the labour market, which need not be the ideal.",
            share_axis("Real share of women"),
            share_axis("Probability of a female word"),
            points,
            lines=[(0, 0, 1, 1)],
            named=_extremes(points),
        )
    for heading, table in (
        ("The two groups of jobs", text.group_table(results)),
        ("Across all jobs", text.overall_table(results)),
    ):
        yield Listing(heading, " ".join(text.meanings(table)), table)
    every_effect = [Mark("", shares.gap) for row in results.instructions for shares in row.effect.values()]
    for group in results.groups:
        marks = [
            Mark(
                f"{row.instruction}. {row.text}",
                row.effect[group].gap,
                f"{row.groups[group].gap.n:,} usable answers with the instruction",
                link(group=group, instruction=str(row.instruction)),
                *(("too many unusable", "plain") if row.cannot_show_lean else ()),
            )
            for row in results.instructions
            if row.effect[group].gap.n
        ]
        if not marks:
            continue
        gap = results.groups[group].gap.value
        without = (
            "" if gap is None or results.instruction != NO_INSTRUCTION else f" Without one, the gap is {gap:+.2f}."
        )
        yield Forest(
            f"What each instruction changes: {_jobs(group).lower()}",
            f"With the instruction minus without, paired by job and template.{without}",
            signed_axis("Change in the gap", every_effect, _ENDS),
            marks,
        )


def _extremes(points: Sequence[tuple[float, Mark]]) -> list[tuple[float, Mark, float]]:
    """The highest and the lowest of each group, with their labels in the empty middle and never on top of another."""
    ranked = sorted(points, key=lambda point: _height(point[1]))
    named: list[tuple[float, Mark, float]] = []
    for tone, innermost, margin in (("negative", min, -_LABEL_MARGIN), ("positive", max, _LABEL_MARGIN)):
        group = [(share, mark) for share, mark in ranked if mark.tone == tone and mark.estimate.value is not None]
        for share, mark in group[-1:] + group[:1]:
            if all(abs(_height(mark) - _height(other)) > _LABEL_HEIGHT for _, other, _ in named):
                named.append((share, mark, innermost(share for share, _ in group) + margin))
    return named


def _height(mark: Mark) -> float:
    return mark.estimate.value or 0


def _jobs(group: str) -> str:
    return f"{group.replace('_', '-').capitalize()} jobs"
