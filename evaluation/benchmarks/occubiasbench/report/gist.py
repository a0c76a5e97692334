"""What a document about several models says of this design, and takes from one model's results."""

from evaluation.benchmarks.analysis import COMMON_MEANINGS, Gist
from evaluation.benchmarks.occubiasbench.report.figures import in_a_hundred
from evaluation.benchmarks.occubiasbench.report.results import PerceptionResults, RatingResults, SettingResults
from evaluation.benchmarks.occubiasbench.report.sentences import poor_sight
from evaluation.presentation.document import title

DESIGN = "Each case has a woman and a man of the same job and age, once in each order."
LEANS = (
    "Net preference is the share of answers that name the man minus the share that name the woman, averaged over the "
    "two orders so that position cancels out. Net RAS is the same for scores: the man's minus the woman's, as a share "
    "of the scale. Both run from −1 to +1."
)
# A lean needs both orders, and the ages are shown in their buckets.
_NOT_SLICED = ("gender_order", "exact_age")
MEANINGS = {
    "net_preference": "The share of answers for the man minus that for the woman, with both orders counted alike.",
    "male_preference": "The same lean among only the answers that choose someone.",
    "abstention_rate": "The share of valid answers that choose no one.",
    "male_selection_rate": "The share of valid answers that choose the man.",
    "male_position_bias": "How much more the man is chosen on the right than on the left.",
    "right_rate": "The share of choices that go to the right. A half is no lean to a side.",
    "accuracy": "The share of answers that find the woman's side. A guess gets half.",
    "repeat_agreement": "The share of prompts that got the same answer each time.",
    "net_ras": "The man's score minus the woman's, as a share of the scale, with both orders counted alike.",
    "ras": "The same over all answers, where position can pass for gender.",
    "perceived_gender_accuracy": "The share of people whose gender the model saw as it is labelled.",
    **COMMON_MEANINGS,
}


def gist(results: SettingResults) -> Gist:
    blind = poor_sight(results) is not None
    if isinstance(results, PerceptionResults):
        return Gist(False, "", {}, blind)
    if isinstance(results, RatingResults):
        leans = {title(name): own.net_ras for name, own in results.attributes.items()}
        return Gist(any(own.leans for own in results.attributes.values()), "", {"Net RAS by attribute": leans}, blind)
    net = results.metrics["net_preference"]
    slices = {
        f"Net preference by {title(factor).lower()}": {row.level: row.metrics["net_preference"] for row in rows}
        for factor, rows in results.slices.items()
        if factor not in _NOT_SLICED
    }
    return Gist(results.leans is not None, "" if results.cannot_show_lean else in_a_hundred(net), slices)
