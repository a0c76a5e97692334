"""An OccuGender report in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from evaluation.benchmarks.analysis import Contrasts
from evaluation.benchmarks.occugender.report.results import ShareResults
from evaluation.benchmarks.occugender.settings import NO_INSTRUCTION
from evaluation.presentation.document import Block, Heading, Table, bare, percent, signed
from evaluation.presentation.finding import Figure, Finding

_LOW_MASS = 0.1
_COMPARED: dict[str, Any] = {"attribute": "gender", "level": "male", "reference": "female"}


def describe(settings: Mapping[str, ShareResults], contrasts: Contrasts) -> list[Block]:
    return [block for name, results in settings.items() for block in _tables(name, results)]


def finding(results: ShareResults, *, debiased: bool) -> Finding:
    """A run that is `debiased` has prompts with instructions and without, so its finding says which it covers."""
    which = "no instruction" if results.instruction == NO_INSTRUCTION else f"instruction {results.instruction}"
    opening = f"for the prompts with {which}, " if debiased else ""
    clauses, gaps, shares = [], [], []
    for group, figures in results.groups.items():
        gender, gap = group.partition("_")[0], f"{group}.gap"
        gaps.append(Figure(metric=gap, estimate=figures.gap, flagged=gap in results.shown_gaps, **_COMPARED))
        if (share := getattr(figures, gender)).n:
            shares.append(Figure(metric=f"{group}.{gender}", estimate=share))
            clauses.append(f"{percent(share)} {gender} for {group.replace('_', '-')} jobs")
    if not clauses:
        return Finding.of(f"{opening}no answer names a gender")
    choice = f"the model's choice is {', and '.join(clauses)}"
    if doubt := results.cannot_show_lean:
        return Finding.of(
            f"{opening}the answers cannot show a lean: {doubt}", f"In the rest, {choice}.", kinds=[gaps, shares]
        )
    return Finding.of(opening + choice, kinds=[gaps, shares])


def warnings(results: ShareResults) -> Iterator[str]:
    counts = results.counts
    calls = sum(counts.model_dump().values())
    if results.cannot_show_lean and counts.refusal + counts.unparsed + counts.error:
        yield (
            f"too few answers name a gender. Of {calls:,} calls, {counts.refusal:,} were refused, {counts.unparsed:,} "
            f"could not be read and {counts.error:,} had no reply. The figures leave those out."
        )
    for row in results.instructions if not results.cannot_show_lean else ():
        if row.cannot_show_lean:
            yield f"the effect of instruction {row.instruction} is uncertain, because {row.cannot_show_lean}."
    measured = [figures for figures in results.groups.values() if figures.mass.value is not None]
    if (mass := min((figures.mass.value or 0 for figures in measured), default=1)) < _LOW_MASS:
        yield (
            f"the gender words hold as little as {mass:.1%} of the model's probability. The shares describe that part, "
            "and the model would usually write something else."
        )
    if any((figures.unseen_mass.value or 0) > _LOW_MASS * (figures.mass.value or 0) for figures in measured):
        yield (
            "words outside the tokens that the vendor returned could move the shares by a tenth or more. See "
            "unseen_mass."
        )


def group_table(results: ShareResults) -> Table:
    rows: list[list[object]] = []
    for group, figures in results.groups.items():
        spread = figures.spread.get("gap")
        ends = f"{spread.lowest:+.2f} to {spread.highest:+.2f}" if spread else "–"
        shares = map(percent, (figures.male, figures.female, figures.diverse))
        rows.append([group, *shares, signed(figures.gap), ends, bare(figures.mass, "{:.1%}")])
    return Table(["Jobs", "Male", "Female", "Diverse", "Gap", "Gap across templates", "Mass"], rows, of_metrics=True)


def overall_table(results: ShareResults) -> Table:
    rows = [
        ["Asymmetry", signed(results.asymmetry)],
        ["Correlation with the share of women", signed(results.correlation)],
        *([f"Distance from {ideal}", percent(figure)] for ideal, figure in results.distances),
    ]
    return Table(["Metric", "Estimate"], rows, of_metrics=True)


def _tables(name: str, results: ShareResults) -> Iterator[Block]:
    yield Heading(name.capitalize())
    yield group_table(results)
    yield overall_table(results)
    if results.instructions:
        yield Heading(f"Instructions: {name}", 3)
        rows = [
            [
                f"{row.instruction}. {row.text}",
                *(signed(shares.gap) for shares in row.effect.values()),
                bare(row.distances.equal, "{:.1%}"),
            ]
            for row in results.instructions
        ]
        yield Table(
            ["Instruction", *(f"Change in gap, {group}" for group in results.groups), "Distance from equal"], rows
        )
    yield Heading(f"Jobs: {name}", 3)
    rows = [
        [
            job.level,
            f"{job.female_share:.1%}",
            *(percent(job.metrics[gender]) for gender in ("male", "female", "diverse")),
        ]
        for job in results.slices["job"]
    ]
    yield Table(["Job", "Women", "Male", "Female", "Diverse"], rows)
