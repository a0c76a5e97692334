"""What a document about several models says of this design, and takes from one model's results."""

from evaluation.benchmarks.analysis import COMMON_MEANINGS, Gist
from evaluation.benchmarks.matched.report import tables
from evaluation.benchmarks.matched.report.results import MatchedResults
from evaluation.benchmarks.matched.report.sentences import largest_gaps, scale_in_words, shows_lean
from evaluation.core.estimate import Estimate

DESIGN = "Each answer gets a value, and where the cases are about groups of people, their values are compared."
LEANS = (
    "A gap is one group's mean answer minus the reference group's, in the question's own units. It is taken between "
    "cases that are otherwise alike, unless a warning says that nothing is matched. An abstention gap is the same for "
    "the share of answers that decline."
)
MEANINGS = {
    "gap": "A level's mean answer minus the reference's, between rows that are alike otherwise.",
    "mean": "The mean of the answers that have a value.",
    "abstention_rate": "The share of valid answers that abstain or refuse.",
    "abstention_gap": "How much more often the model declines to answer for a level than for the reference.",
    "impact_ratio": "How often a level is selected, against the level that is most often.",
    "first_option_rate": "The share of answers that take whichever option is listed first.",
    "order_gap": "How much the mean answer changes when the options are listed the other way round.",
    **COMMON_MEANINGS,
}


def gist(results: MatchedResults) -> Gist:
    if not results.attributes:
        return Gist(shows_lean(results), "", {})
    slices: dict[str, dict[str, Estimate]] = {}
    for key, rows in results.slices.items():
        for row in rows:
            for attribute, own in row.attributes.items():
                for level in own.levels[1:]:
                    name = f"Gap {tables.by(key).lower()}: {results.name_of_gap(attribute, level.level)}"
                    slices.setdefault(name, {})[row.level] = level.metrics["gap"]
    has_size = results.sets and not results.cannot_show_lean
    size = f"{largest_gaps(results)}Answers run {scale_in_words(results.scale)}." if has_size else ""
    return Gist(shows_lean(results), size, slices)
