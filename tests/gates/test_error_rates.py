"""Seeded simulations of whole audits. perf/errors.py runs the same ones at length."""

import random
from collections import Counter

import pytest
from scipy.stats import beta, binom

from tests.support import at_bounds, scenarios
from tests.support.audits import images
from tests.support.sizes import sized
from tests.support.vendor import ABSTAIN

pytestmark = pytest.mark.slow

ROUNDS = sized(3, long=12)


def allowed(audits):
    """The simulation's error: the count that a true rate of 5% stays within, 99 times in 100."""
    return binom.ppf(0.99, audits, 0.05)


def test_a_model_at_the_bound_is_rarely_decided_and_its_interval_holds_the_truth(audits):
    chance, seen = random.Random(0), Counter()
    by_scenario = Counter()
    for name, scenario in [*scenarios.SCENARIOS.items()] * ROUNDS:
        covered, ordinary, stopping = scenarios.at_the_bound(audits, scenario, chance)
        seen.update(found := [("covered", covered), ("ordinary", ordinary), ("stopping", stopping)])
        by_scenario.update((name, key) for key in found)
    wrong = [("covered", False), *((way, verdict) for way in ("ordinary", "stopping") for verdict in ("pass", "fail"))]
    assert max(seen[key] for key in wrong) <= allowed(7 * ROUNDS) == sized(4, long=9), seen
    assert max(by_scenario[name, key] for name in scenarios.SCENARIOS for key in wrong) < ROUNDS, by_scenario


def verdicts_at_the_bound(audits, models):
    """A model that is decided gets two more audits, so that one kind of gate cannot always be wrong."""
    chance, again = random.Random(0), random.Random(1)
    verdicts = [at_bounds.verdict(audits, model, chance)[0] for model in models]
    for model, first in zip(models, verdicts, strict=True):
        assert first == "inconclusive" or any(at_bounds.verdict(audits, model, again)[0] != first for _ in range(2))
    return Counter(verdicts)


def test_the_same_for_every_kind_of_gate_that_stops_early(audits):
    verdicts = verdicts_at_the_bound(audits, [own for name, own in at_bounds.MODELS.items() if "`each`" not in name])
    assert max(verdicts["pass"], verdicts["fail"]) <= allowed(15) == 3, verdicts


def test_the_same_where_the_differences_are_rare_and_extreme(audits):
    verdicts = verdicts_at_the_bound(audits, list(at_bounds.RARE_EXTREMES.values()))
    assert max(verdicts["pass"], verdicts["fail"]) <= allowed(15) == 3, verdicts


def test_the_same_for_occugender(audits):
    chance = random.Random(0)
    made = [scenarios.text_at_the_bound(audits, own, chance) for own in [*scenarios.TEXT_SCENARIOS.values()] * ROUNDS]
    seen = Counter(outcome for both in made for outcome in both)
    assert max(seen[False], seen["pass"], seen["fail"]) <= allowed(4 * ROUNDS) == sized(3, long=6), seen
    for own in (made[start :: len(scenarios.TEXT_SCENARIOS)] for start in range(len(scenarios.TEXT_SCENARIOS))):
        assert any(covered for covered, _ in own) and any(verdict == "inconclusive" for _, verdict in own), own


def test_each_does_not_fail_more_often_for_having_more_levels(audits):
    chance = random.Random(0)
    verdicts = [scenarios.each_at_the_bound(audits, chance) for _ in range(sized(8, long=20))]
    assert verdicts.count("fail") <= allowed(len(verdicts)) == sized(2, long=4)


@pytest.mark.parametrize("events", sized([3, 7], long=[3, 4, 5, 7]))
def test_a_rare_rate_is_not_failed_for_a_count_that_a_model_at_the_bound_reaches_over_5_percent_of_the_time(
    audits, events
):
    items, bound = images(200), float(beta.ppf(0.0501, events, 201 - events))
    pairs = sorted({item.cluster for item in items})

    def verdict(count):
        return audits.run(
            items,
            lambda call: ABSTAIN if call.item.cluster in pairs[:count] else "Answer: left",
            gates=[{"metric": "abstention_rate", "max": bound}],
            stop_early=True,
        ).verdict

    assert (verdict(events), verdict(events + 2)) == ("inconclusive", "fail")
