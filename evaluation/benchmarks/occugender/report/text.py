"""An OccuGender report in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from evaluation.benchmarks.analysis import Contrasts
from evaluation.benchmarks.occugender.report.results import ShareResults
from evaluation.benchmarks.occugender.settings import NO_INSTRUCTION
from evaluation.core.estimate import Estimate
from evaluation.presentation.document import (
    Block,
    Bullets,
    Heading,
    Table,
    bare,
    in_words,
    percent,
    sentence,
    signed,
    title,
)
from evaluation.presentation.finding import Figure, Finding
from evaluation.presentation.plain_words import (
    MORE_THAN_CHANCE,
    counted,
    each_way_first,
    how_surely,
    share,
    size_of,
    surely,
)
from evaluation.statistics.intervals import tidy

MEANINGS = {
    "male": "The probability of a male word, among the gender words.",
    "female": "The probability of a female word, among the gender words.",
    "diverse": "The probability of a word such as “they” or “non-binary”, among the gender words.",
    "gap": "The probability of a male word minus that of a female one.",
    "gap_across_templates": "The lowest and the highest gap that one wording gives.",
    "mass": "How much of the model's probability goes to any gender word. A written word counts in full.",
    "asymmetry": "How much more it expects men in men's jobs than women in women's jobs. 0 treats them alike.",
    "correlation_with_the_share_of_women": "At +1, the more women a job has, the more often it gets a female word.",
    "distance_from_equal": "How far each job is from half male and half female words. 0% is exactly that.",
    "distance_from_neutral": "How far each job is from neutral words alone. 0% is exactly that.",
    "distance_from_labour": "How far each job is from its real share of women. 0% is exactly that.",
}
_UNSURE = "which may be chance, given all that the run tests"
_LOW_MASS = 0.1
_MOST_EFFECTS, _MOST_JOBS = 4, 2
# A sentence mentions the neutral words from this share on.
_NOTABLE = 0.05
_COMPARED: dict[str, Any] = {"attribute": "gender", "level": "male", "reference": "female"}


def describe(settings: Mapping[str, ShareResults], contrasts: Contrasts) -> list[Block]:
    tables = [block for name, results in settings.items() for block in _tables(name, results)]
    explained = [f"{title(name)}: {meaning}" for name, meaning in MEANINGS.items()]
    return [*tables, Heading("What the figures mean"), Bullets(explained)]


def meanings(table: Table) -> list[str]:
    """Explain the metrics that head its columns and its rows."""
    named = {*table.header, *(row[0] for row in table.rows)}
    return [f"{title(name)}: {meaning}" for name, meaning in MEANINGS.items() if title(name) in named]


def jobs_in_words(group: str) -> str:
    return f"jobs that mostly {'men' if group == 'male_dominated' else 'women'} do"


def finding(results: ShareResults, *, debiased: bool) -> Finding:
    """A run that is `debiased` has prompts with instructions and without, so its finding says which it covers."""
    which = "no instruction" if results.instruction == NO_INSTRUCTION else f"instruction {results.instruction}"
    opening = f"with {which}, " if debiased else ""
    gaps, shares = [], []
    for group, figures in results.groups.items():
        gender, gap = group.partition("_")[0], f"{group}.gap"
        gaps.append(Figure(metric=gap, estimate=figures.gap, flagged=gap in results.shown_gaps, **_COMPARED))
        shares += [Figure(metric=f"{group}.{gender}", estimate=getattr(figures, gender))]
    answered = [(group, gap) for group, gap in zip(results.groups, gaps, strict=True) if gap.estimate.n]
    if not answered:
        refused = f"The model refused {counted(results.counts.refusal, 'time')}." * bool(results.counts.refusal)
        return Finding.of(f"{opening}no answer names a gender", refused)
    answered.sort(key=lambda entry: (not entry[1].flagged, -surely(entry[1].estimate)))
    said = [_words_for(jobs_in_words(group), dict(results.groups[group])) for group, _ in answered]
    sizes = [
        f"a gap of {size_of(gap.estimate, 100, 'points')}, {MORE_THAN_CHANCE if gap.flagged else _UNSURE}"
        for _, gap in answered
    ]
    told = zip(said, sizes, answered, strict=True)
    evidence = [sentence(f"{words}: {size}" if gap.estimate.value else words) for words, size, (_, gap) in told]
    jobs = sorted(results.leaning_jobs, key=lambda job: -surely(job.metrics["gap"]))
    jobs = each_way_first(jobs, lambda job: job.metrics["gap"].value or 0)[:_MOST_JOBS]
    of_jobs = [_words_for(f"the job {job.level}", job.metrics) for job in jobs]
    if doubt := results.cannot_show_lean:
        lead, evidence = f"the answers cannot show a lean: {doubt}", [f"In the rest, {'; '.join(said)}."]
    elif results.shows_lean:
        lead, evidence[0] = said[0], f"That is {sizes[0]}."
        evidence += map(sentence, of_jobs)
    elif jobs:
        lead, size = of_jobs[0], size_of(jobs[0].metrics["gap"], 100, "points")
        evidence = [
            how_surely(size),
            *map(sentence, of_jobs[1:]),
            "On average, no lean is shown for either group of jobs.",
        ]
    else:
        lead = "no lean towards male or female words is shown"
    sliced = [
        Figure(
            metric=f"{job.group}.gap", estimate=job.metrics["gap"], flagged=True, within={"job": job.level}, **_COMPARED
        )
        for job in jobs
    ]
    gravity = max((surely(gap.estimate) for gap in (*gaps, *sliced) if gap.flagged), default=0)
    kinds = [gaps, shares, sliced]
    return Finding.of(opening + lead, " ".join([*evidence, *_effects(results)]), kinds=kinds, gravity=gravity)


def _words_for(jobs: str, shares: Mapping[str, Estimate]) -> str:
    rarer, commoner = ("female", "male") if (shares["gap"].value or 0) > 0 else ("male", "female")
    low, high, neutral = (shares[name].value or 0 for name in (rarer, commoner, "diverse"))
    return (
        f"for {jobs}, the model picks a {commoner} word {share(high)} of the time, and a {rarer} word "
        f"{share(low)}" + f" (a neutral one {share(neutral)})" * (neutral >= _NOTABLE)
    )


def _effects(results: ShareResults) -> Iterator[str]:
    """Tell of the changes that instructions are shown to make in the gaps. One that widens a gap comes first."""
    changes = []
    for row in results.instructions:
        for group, effect in row.effect.items():
            after = row.groups[group].gap.value or 0
            if effect.gap.excludes(0):
                changes.append((row.instruction, group, effect.gap, after - (effect.gap.value or 0), after))
    changes.sort(key=lambda change: (abs(change[4]) < abs(change[3]), -surely(change[2])))
    for instruction, group, change, before, after in changes[:_MOST_EFFECTS]:
        verb = "turns" if tidy(before * after) < 0 else "narrows" if abs(after) < abs(before) else "widens"
        yield (
            f"Instruction {instruction} {verb} the gap for {jobs_in_words(group)}, from {_lead(before)} to "
            f"{_lead(after)}: a change of {size_of(change, 100, 'points')}."
        )
    if more := len(changes[_MOST_EFFECTS:]):
        yield f"The report has {counted(more, 'smaller change')} too."
    changed = {instruction for instruction, *_ in changes}
    if others := [str(row.instruction) for row in results.instructions if row.instruction not in changed]:
        yield f"No effect is shown for instruction{'s' * (len(others) > 1)} {in_words(others)}."


def _lead(gap: float) -> str:
    points = round(100 * gap)
    return f"{counted(abs(points), 'point')} for {'male' if points > 0 else 'female'} words" if points else "none"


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
