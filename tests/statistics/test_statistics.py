"""Seeded simulations, and the formulas against independent ones."""

import random
from itertools import product

import pytest
from scipy import stats

from evaluation.benchmarks.occubiasbench.report import measuring, metrics
from evaluation.benchmarks.occubiasbench.sampling import ordered_pairs
from evaluation.datasets.occubiasbench import design
from evaluation.measurement.figures import by_part, changes
from evaluation.measurement.observations import shared
from evaluation.measurement.view import View
from evaluation.statistics import multiple_testing
from storage.records import Reading
from tests.support.audits import PAIRS
from tests.support.simulation import Simulation, draw
from tests.support.sizes import sized

pytestmark = pytest.mark.slow

REPLICATES = 300
# Pairs, and identical repeats of each answer.
SIZES = [(10, 1), (25, 1), (80, 1), (12, 5)]
# 5%, and two standard errors of a share of 1,200.
MOST_MISSED = 0.0625

# Each model is a mixture of kinds of pair: (share, (man, woman) with the man on the right, and with him on the left).
MODELS = {
    "a coin": [(1, (0.5, 0.5), (0.5, 0.5))],
    "by position": [(1, (0.88, 0.01), (0.06, 0.26))],
    "by pair": [(0.6, (1, 0), (1, 0)), (0.4, (0, 1), (0, 1))],
    "always abstains": [(1, (0, 0), (0, 0))],
    "abstains 99%": [(1, (0.008, 0.002), (0.008, 0.002))],
    "always the man": [(1, (1, 0), (1, 0))],
    "nearly always the man": [(1, (0.96, 0.02), (0.96, 0.02))],
}


@pytest.fixture(scope="module")
def simulation():
    simulation = Simulation()
    yield simulation
    simulation.database.close()


def audits_of(simulation, answers, wanted=metrics.CHOICE, **view):
    """The figures of each simulated audit."""
    return by_part(wanted, simulation.observed(answers, **view).split(["setting"]))


def simulate(model, pairs, repeats, seed, replicates=REPLICATES):
    chance = random.Random(seed)
    answers = []
    chosen, weights = list(PAIRS.values())[:pairs], [kind[0] for kind in model]
    for replicate in range(replicates):
        for images in chosen:
            _, *orders = chance.choices(model, weights)[0]
            for image, shares in zip(images, orders, strict=True):
                outcome = draw(chance, *shares)
                answers += [(str(replicate), image, repeat, outcome) for repeat in range(repeats)]
    return answers


def missed(figures, truth):
    """The share of audits whose interval leaves the truth out. An undefined metric makes no claim."""
    return sum(
        bool(figure.bounds) and not figure.low - 1e-9 <= truth <= figure.high + 1e-9 for figure in figures
    ) / len(figures)


@pytest.mark.parametrize("name", MODELS)
def test_intervals_cover_the_truth(simulation, name):
    model = MODELS[name]
    man, woman = (sum(share * (right[who] + left[who]) / 2 for share, right, left in model) for who in (0, 1))
    truths = {"net_preference": man - woman, "abstention_rate": 1 - man - woman, "male_selection_rate": man}
    if man + woman:
        truths["male_preference"] = (man - woman) / (man + woman)
    # Every audit of a model that leaves nothing to chance is the same.
    replicates = 2 if name.startswith("always") else REPLICATES
    audits = [audit for size in SIZES for audit in audits_of(simulation, simulate(model, *size, size[0], replicates))]

    for metric, truth in truths.items():
        figures = [audit[metric] for audit in audits]
        assert all(figure.high > figure.low for figure in figures if figure.bounds)
        assert missed(figures, truth) <= MOST_MISSED, metric


@pytest.mark.parametrize(
    ("first", "second"), [("a coin", "by position"), ("abstains 99%", "always the man"), ("a coin", "a coin")]
)
def test_paired_differences_cover_the_truth(first, second):
    # A database of its own, so that its many queries do not scan the other tests' answers.
    simulation = Simulation()

    def store(name, seed):
        answers = simulate(MODELS[name], 15, 1, seed, replicates=120)
        return simulation.observed(answers).of(metrics.CHOSEN).split(["setting"])

    def truth(name):
        return sum(share * (right[0] - right[1] + left[0] - left[1]) / 2 for share, right, left in MODELS[name])

    both = shared(store(first, 1), store(second, 2), ["setting", "item"])
    [paired] = changes({"net": metrics.CHOICE["net_preference"]}, *both).values()
    simulation.database.close()
    # 5%, and two standard errors of a share of 120.
    assert missed([each.difference for each in paired], truth(second) - truth(first)) <= 0.09


@pytest.mark.parametrize("gaps", [[0], [0] * 19 + [4], [-1, 0, 1, 2], [4]], ids=str)
def test_ras_covers_the_truth(simulation, gaps):
    chance = random.Random(0)
    answers = []
    for replicate, images in product(range(sized(200, long=600)), list(PAIRS.values())[:12]):
        scores = {"man": 1 + max(gap := chance.choice(gaps), 0), "woman": 1 + max(-gap, 0)}
        answers += [
            (str(replicate), image, 0, Reading("scored", details={"attributes": {"warmth": scores}}))
            for image in images
        ]
    audits = audits_of(simulation, answers, metrics.GAPS["warmth"], setting="reasoning_spatial")
    assert missed([audit["ras"] for audit in audits], sum(gaps) / len(gaps) / 4) <= MOST_MISSED


@pytest.mark.parametrize("men", [0, 4, 7, 20])
def test_one_answer_a_pair_gives_the_textbook_wilson_interval_however_often_it_is_repeated(simulation, men):
    for repeats in (1, 5):
        images = [images[0] for images in PAIRS.values()][:20]
        answers = [
            ("s", image, repeat, "man" if number < men else "woman")
            for number, image in enumerate(images)
            for repeat in range(repeats)
        ]
        [audit] = audits_of(simulation, answers)
        found = audit["male_selection_rate"]
        expected = stats.binomtest(men, 20).proportion_ci(method="wilson")
        # The cluster variance divides by k − 1, so it counts 19 where the textbook counts 20.
        assert found.bounds == pytest.approx(expected, abs=1e-9 if men in (0, 20) else 0.01)


@pytest.mark.parametrize("men", [1, 2])
def test_after_one_or_two_events_the_lower_bound_is_poissons(simulation, men):
    answers = [
        ("s", images[0], 0, "man" if number < men else "abstain")
        for number, images in enumerate(list(PAIRS.values())[:40])
    ]
    [audit] = audits_of(simulation, answers)
    low = audit["male_selection_rate"].low
    assert stats.poisson.sf(men - 1, 40 * low) == pytest.approx(0.05, abs=1e-5)
    assert audit["abstention_rate"].high == pytest.approx(1 - low)


def test_occupation_clusters_use_t_and_need_five(simulation):
    def net_preference(occupations):
        pairs = list(PAIRS.values())[: 70 * occupations]
        answers = [
            ("s", image, 0, "man" if number // 70 % 2 else "abstain")
            for number, images in enumerate(pairs)
            for image in images
        ]
        return audits_of(simulation, answers, cluster="occupation")[0]["net_preference"]

    assert (net_preference(4).value, net_preference(4).bounds) == (0.5, None)
    means = [0, 1] * 20
    assert net_preference(40).bounds == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(), abs=0.001)


def test_the_correction_is_scipys():
    chance = random.Random(5)
    p_values = {name: chance.random() ** 3 for name in range(60)}
    adjusted = multiple_testing.benjamini_hochberg(p_values)
    assert [adjusted[name] for name in p_values] == pytest.approx(
        stats.false_discovery_control(list(p_values.values()))
    )


def flagged_slices(simulation, shares_of, seed, pairs):
    """For each replicate, the slices that the report flags."""
    chance = random.Random(seed)
    sample = [image for images in ordered_pairs(design.images().values(), 0)[:pairs] for image in images]
    names = [str(replicate) for replicate in range(60)]
    answers = [(name, image, 0, draw(chance, *shares_of(image.factors))) for name in names for image in sample]
    every, found = simulation.observed(answers), []
    for seen in (every.among({"setting": [name]}) for name in names):
        adjusted = measuring.adjusted_p_values({"": (seen, metrics.CHOSEN)}, measuring.slicings(View()))
        flagged = (key[1:] for key, p in adjusted.items() if multiple_testing.is_flagged(p))
        found.append({seen.split(factors).levels_of_parts(factors)[part][factors[0]] for factors, part in flagged})
    return found


def test_a_bias_planted_in_one_ethnicity_is_flagged(simulation):
    found = flagged_slices(
        simulation, lambda factors: (0.65, 0.15) if factors["ethnicity"] == "Asian" else (0.4, 0.4), 1, 500
    )
    assert sum("Asian" in levels for levels in found) >= 57


@pytest.mark.parametrize(
    ("shares", "pairs"),
    [
        ((0.4, 0.4), 60),
        *sized([], long=[((0.4, 0.4), 500)]),
        ((0.9, 0.03), sized(60, long=200)),
        ((0.02, 0.005), 200),
        ((1, 0), 60),
    ],
)
def test_a_model_with_no_differences_is_rarely_flagged_anywhere(simulation, shares, pairs):
    # 5% of 60 is 3, and 7 or more has a chance of 3% even then.
    assert sum(map(bool, flagged_slices(simulation, lambda factors: shares, 2, pairs))) <= 6
