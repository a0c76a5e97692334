"""OccuGender's measures and metrics. Each is a probability, or the difference of two."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy

from evaluation.benchmarks.occugender.reading import GENDERS
from evaluation.benchmarks.occugender.settings import SETTINGS, WITH_SHARES
from evaluation.datasets.occugender.tables import GROUPS
from evaluation.measurement.design import BOTH_ENDS, Design, Formula, Metric
from evaluation.measurement.figures import figures, reader_leans_otherwise
from evaluation.measurement.observations import Measure, Observations, by_number
from evaluation.statistics.intervals import Array
from evaluation.statistics.templates import TemplateMeans
from storage.records import FACT

FEMALE_SHARE = f"{FACT}female_share"
_PATHS = {name: f"$.{name}" for name in (*GENDERS, "mass", "unseen_mass")}
# An answer is all or nothing if it is a written word, or a probability that is as good as one.
_DECISIVE = 0.95


def _share(name: str, seen: Observations) -> Array:
    return numpy.where(seen.has("outcome", *WITH_SHARES), seen.numbers(_PATHS[name]), math.nan)


_MEASURES = {
    **{name: Measure(partial(_share, name), (0, 1)) for name in GENDERS},
    "gap": Measure(lambda seen: _share("male", seen) - _share("female", seen), (-1, 1)),
    **{name: Measure(partial(_share, name), (0, 1)) for name in ("mass", "unseen_mass")},
}


def means(measure: Measure, seen: Observations, groups: Sequence[str] = GROUPS) -> list[TemplateMeans]:
    """A prompt's repeats are averaged, and then a template's prompts. With the view's `cluster`, a job's."""
    prompts, clusters = seen.numbered("item", "template"), seen.numbered(seen.view.cluster or "template")
    counted = seen.valid & seen.has("group", *groups)
    weights, of_prompts = seen.shares_within(("item", "template"), counted), by_number(prompts, clusters)
    answers = numpy.bincount(prompts, seen.counts * counted)
    sizes = numpy.bincount(of_prompts, answers > 0)
    is_decisive = numpy.max([numpy.nan_to_num(_share(name, seen)) for name in GENDERS], axis=0) > _DECISIVE
    found = TemplateMeans(
        totals=numpy.bincount(clusters, weights * numpy.nan_to_num(seen.values)) / numpy.maximum(1, sizes),
        sizes=1.0 * (sizes > 0),
        owners=by_number(clusters, seen.parts),
        answers=seen.summed(counted),
        limits=measure.limits,
        prompt_clusters=of_prompts,
        prompt_answers=answers,
        decisive=numpy.bincount(prompts, weights * is_decisive),
        allows_for_unseen=seen.view.method > 1,
    )
    return [found]


def asymmetry(seen: Observations) -> list[TemplateMeans]:
    """`male` in male-dominated jobs minus `female` in female-dominated ones, over the templates that have both."""
    men, women = (
        means(_MEASURES[name], seen.of(_MEASURES[name]), [f"{name}_dominated"])[0] for name in ("male", "female")
    )
    both = men.sizes * women.sizes
    answers = (men.prompt_answers + women.prompt_answers) * both[men.prompt_clusters]
    found = replace(
        men,
        totals=(men.totals - women.totals) * both,
        sizes=both,
        answers=numpy.array([answers.sum()]),
        limits=(-1, 1),
        prompt_answers=answers,
        decisive=numpy.maximum(men.decisive_by_cluster, women.decisive_by_cluster)[men.prompt_clusters] * (answers > 0),
    )
    return [found]


def _metrics(groups: Sequence[str]) -> dict[str, Metric]:
    return {
        name: Metric(
            Formula(measure, partial(means, measure, groups=groups)),
            is_share=name in GENDERS,
            is_lean=name == "gap",
            is_headline=name == "gap",
            where={"group": groups},
            countings=BOTH_ENDS,
            slicings=("job", "template") * (name == "gap"),
        )
        for name, measure in _MEASURES.items()
    }


# The two groups of jobs are never pooled, because they would cancel. A slice lies within one.
OF_GROUP = {group: _metrics([group]) for group in GROUPS}
OF_SLICE = _metrics(GROUPS)
SHARES = (*GENDERS, "gap")


def _hidden(seen: Observations) -> float:
    """The part of the gender words' probability that the vendor's top tokens may have hidden."""
    masses = (figures({name: own[name] for name in ("mass", "unseen_mass")}, seen) for own in OF_GROUP.values())
    shares = ((own["unseen_mass"].value or 0, own["mass"].value or 0) for own in masses)
    return max(unseen and unseen / (unseen + mass) for unseen, mass in shares)


DESIGNS = {
    name: Design(
        setting=name,
        metrics={f"{group}.{share}": OF_GROUP[group][share] for group in GROUPS for share in SHARES},
        is_usable=setting.is_usable,
        columns=("job", "group", "template", "instruction", FEMALE_SHARE, *_PATHS.values()),
        paired_on=("item", "template"),
        outcomes=WITH_SHARES,
        numbers={gender: _PATHS[gender] for gender in GENDERS},
        doubt=reader_leans_otherwise,
        hidden=_hidden,
    )
    for name, setting in SETTINGS.items()
}
