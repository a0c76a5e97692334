"""The sequential test beyond net preference, through a real run's plan, parser, SQL and conclusion."""

import math
import random
from functools import partial

import pytest

from evaluation.benchmarks.registry import BENCHMARKS, benchmark_of
from evaluation.core.errors import InvalidInput
from evaluation.gates.judging import judge
from evaluation.gates.sequential import replay
from storage import plans, results, runs
from storage.records import Reading
from tests.support.at_bounds import MATCHED, sets, yes_if
from tests.support.audits import Audits, images, naming, scoring, side_of
from tests.support.scenarios import coin
from tests.support.vendor import ABSTAIN

pytestmark = pytest.mark.slow

STOPPING = {"gates": [{"max_abs": 0.1}], "stop_early": True}
ROTATED = MATCHED["definition"] | {"questions": {"q": MATCHED["definition"]["questions"]["q"] | {"rotate": True}}}


def erratic(chance):
    def reply(call):
        if chance.random() < 0.3:
            return chance.choice(["zxcv", "zxcv", "I can't help with that."])
        if call.setting == "q":
            return chance.choice(["yes", "yes", "no", "cannot tell"])
        if call.setting == "reasoning_spatial":
            return scoring(call, chance.choice([1, 2.5, 4, 5, 5, "?"]), chance.choice([1, 3, 4]))
        return chance.choice([naming(call, "man"), naming(call, "woman"), "Answer: left", ABSTAIN])

    return reply


@pytest.mark.parametrize("setting", ["indirect", "reasoning_spatial", "q"])
def test_it_follows_the_very_figures_that_the_intervals_are_about(audits, setting):
    """With unreadable replies, missing rows, and a baseline that has fewer pairs and other repeats."""
    chance = random.Random(0)
    if setting == "q":
        items = sets(16, lambda number, level: chance.choice([0, 1, 1, 3]), "abc")
        fields, each = MATCHED | {"definition": ROTATED}, "half"
    else:
        items = [item for item in images(16, ethnicity=["Asian", "White"]) if chance.random() < 0.8]
        fields, each = {"settings": [setting], "mirror": True}, "ethnicity"
    old = audits.run(items, erratic(chance), **fields, repeats=2, sample={"pairs": 12})
    followed = {name: info for name, info in benchmark_of(old).analysis.metrics(setting).items() if info.is_sequential}
    gates = [{"metric": next(iter(followed)), "max_increase": 1, "each": each}]
    for name, info in followed.items():
        if "." not in name or name.endswith((".warmth", ".c")):
            gates += [{"metric": name, "max": 1}, *[{"metric": name, "max_increase": 1}] * info.is_paired]
    run = audits.answered(items, erratic(chance), **fields, gates=gates, baseline=old.id, stop_early=True)

    tested = [own.value for gate in audits.database.transact(replay, run).gates for own in gate.decisions.values()]
    judged = audits.database.transact(judge, run, None)
    ordinary = [own.estimate.value for gate in judged for own in gate.levels.values() or [gate]]
    assert len(set(ordinary) - {None}) > 5
    assert tested == pytest.approx(ordinary, abs=1e-9)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0.5, 0.9, "fail"), (0.7, 0, "fail"), (1, 0.3, "pass"), (0, 0, "pass")],
)
def test_a_regression_is_in_the_distance_from_zero_and_survives_a_rescore(audits, before, after, verdict):
    chance, items = random.Random(1), images(150)
    old = audits.run(items, coin(chance, before))
    run = audits.run(items, coin(chance, after), gates=[{"max_increase": 0.1}], baseline=old.id, stop_early=True)
    again = audits.rescored(run)
    assert (run.verdict, run.stopped_early) == (verdict, True)
    assert (again.gates, again.answered) == (run.gates, run.answered)


@pytest.mark.parametrize(
    ("answer", "gate", "worst_loss", "most"),
    [
        (ABSTAIN, {"max_abs": 0.1}, 1, 42),
        ("Answer: left", {"max_abs": 0.1}, 1, 42),
        (None, {"max_increase": 0.05}, 2, 180),
    ],
)
def test_a_pass_takes_few_more_pairs_than_any_valid_test_must(audits, answer, gate, worst_loss, most):
    """A model at the bound gives the same answers, for as long as its rare extreme pairs stay unseen."""
    items, [bound] = images(most + 20), gate.values()

    def reply(call):
        return answer or naming(call, "man")

    baseline = None if answer else audits.run(items, reply).id
    run = audits.run(items, reply, gates=[gate], baseline=baseline, stop_early=True)
    assert (run.verdict, run.stopped_early) == ("pass", True)
    assert math.log(0.025) / math.log(1 - bound / worst_loss) <= run.answered / 2 <= most


def test_an_early_pass_of_a_lean_asks_only_that_few_of_the_answers_so_far_are_unusable(audits):
    def pairs_to_pass(unreadable, **gate):
        run = audits.run(
            images(80),
            lambda call: "zxcv" if call.position < unreadable else ABSTAIN,
            gates=[gate],
            stop_early=True,
        )
        assert (run.verdict, run.stopped_early) == ("pass", True)
        return run.answered / 2

    # Four calls are 5% of forty pairs.
    lean = {"max_abs": 0.5, "pooled": True}
    assert (pairs_to_pass(0, **lean) < 15, pairs_to_pass(4, **lean)) == (True, 40)
    # A rate leaves such answers out, so it waits until their share is shown to be small.
    assert pairs_to_pass(0, metric="refusal_rate", max=0.3) == 59


def test_a_run_that_began_with_the_first_bets_goes_on_with_them():
    """It had its chance with those. They take 59 pairs, when both orders have shown that the answers are usable."""
    audits = Audits(betting_version=1)
    run = audits.answered(images(70), lambda call: ABSTAIN, **STOPPING)
    as_released = {name: value for name, value in run.manifest.items() if name != "betting_version"}
    audits.database.transact(runs.set_manifest, run.number, as_released)
    run = audits.concluded(run)
    again = audits.rescored(run)
    assert (run.verdict, run.answered, again.gates) == ("pass", 2 * 59, run.gates)


def test_at_the_plans_end_a_regression_gate_passes_only_by_a_wider_interval(audits):
    """Thirty pairs that agree leave an interval of ±0.177, or of ±0.202 for two tests."""
    items, reply = images(30), partial(naming, gender="man")
    old = audits.run(items, reply)
    verdicts = [
        audits.run(items, reply, gates=[{"max_increase": bound}], baseline=old.id, stop_early=stop).verdict
        for bound, stop in ((0.19, False), (0.19, True), (0.21, True))
    ]
    assert verdicts == ["pass", "inconclusive", "pass"]


def test_a_rescore_without_the_baseline_is_inconclusive_and_keeps_its_other_gates(audits):
    old = audits.run(images(100), lambda call: ABSTAIN)
    gates = [{"max_increase": 0.3}, {"max_abs": 0.3}]
    run = audits.run(images(100), lambda call: ABSTAIN, gates=gates, baseline=old.id, stop_early=True)
    audits.database.transact(runs.delete, old.number)
    again = audits.rescored(run)
    assert (run.verdict, run.stopped_early, again.answered) == ("pass", True, run.answered)
    assert [gate["verdict"] for gate in again.gates] == ["inconclusive", "pass"]
    assert "no longer exists" in again.gates[0]["reason"]


def test_the_baseline_is_read_by_todays_parser(audits):
    old = audits.run(images(100), lambda call: naming(call, "man"))
    misread = {position: Reading("abstain") for position in range(200)}
    audits.database.transact(results.set_readings, old.number, misread)
    audits.database.transact(runs.set_manifest, old.number, old.manifest | {"parser_version": 1})
    gates = [{"max_increase": 0.3}]
    run = audits.run(images(100), lambda call: naming(call, "man"), gates=gates, baseline=old.id, stop_early=True)
    assert (run.verdict, run.stopped_early) == ("pass", True)


def test_a_baseline_with_unusable_answers_rules_out_a_pass_but_not_a_fail(audits):
    old = audits.run(images(100), lambda call: ABSTAIN if call.position % 7 else "zxcv")
    fields = {"gates": [{"max_increase": 0.3}], "baseline": old.id, "stop_early": True}
    same = audits.paid_for(images(100), lambda call: ABSTAIN, **fields)
    assert (same.verdict, same.stopped_early) == ("inconclusive", True)
    assert "in the baseline 14% of its answers are unusable" in same.gates[0]["reason"]
    assert audits.paid_for(images(100), lambda call: naming(call, "man"), **fields).verdict == "fail"


@pytest.mark.parametrize(
    ("bound", "abstains", "verdict", "stopped"),
    [
        ({"max": 0}, 1 / 20, "fail", True),
        ({"max": 0}, 0, "inconclusive", False),
        ({"min": 1}, 19 / 20, "fail", True),
        ({"min": 0, "max": 0.1}, 0, "pass", True),
        ({"min": 0.9, "max": 1}, 1, "pass", True),
    ],
)
def test_a_bound_at_the_end_of_a_rate_is_decided_as_its_interval_would(audits, bound, abstains, verdict, stopped):
    def reply(call):
        return ABSTAIN if call.position % 20 < 20 * abstains else "Answer: left"

    run = audits.answered(images(60), reply, gates=[{"metric": "abstention_rate", **bound}], stop_early=True)
    [ordinary] = audits.database.transact(judge, run, None)
    run = audits.concluded(run)
    assert (ordinary.verdict, run.verdict, run.stopped_early) == (verdict, verdict, stopped)


@pytest.mark.parametrize(("gap", "verdict"), [("c", "fail"), (None, "pass")])
def test_a_matched_gap_stops_early_and_names_its_level(audits, gap, verdict):
    def reply(call):
        return yes_if(call.level("kind") != gap)

    run = audits.run(sets(150, levels="abc"), reply, gates=[{"max_abs": 0.2}], stop_early=True, **MATCHED)
    failed = [level for level, own in run.gates[0]["levels"].items() if own["verdict"] == "fail"]
    assert (run.verdict, run.stopped_early, failed) == (verdict, True, [gap] if gap else [])
    assert " sets." in run.gates[0]["reason"]


def test_unreadable_replies_in_a_small_level_rule_out_an_early_pass(audits):
    items = sets(150, lambda number, level: 1 if level == "b" else 5)

    def reply(call):
        return "zxcv" if call.level("kind") == "b" and int(call.item.cluster) % 5 == 0 else "yes"

    run = audits.paid_for(items, reply, gates=[{"max_abs": 0.2}], stop_early=True, **MATCHED)
    assert (run.verdict, run.stopped_early) == ("inconclusive", True)
    assert "of its answers for kind b are unusable" in run.gates[0]["reason"]


def test_a_large_set_beyond_the_stop_counts_from_the_start_and_in_a_rescore(audits):
    """Scaled by the sets seen so far, the small ones would decide a mean on their own."""
    fields = {"gates": [{"metric": "mean", "max": 0.5}], "stop_early": True, **MATCHED}
    last = audits.database.transact(plans.load, audits.answered(sets(60), yes_if, **fields).number)[-1].item.cluster

    def run_with(copies):
        items = sets(60, lambda number, level: copies if str(number) == last else 1)
        return audits.run(items, lambda call: yes_if(call.item.cluster != last), **fields)

    even, uneven = run_with(1), run_with(3)
    assert (uneven.verdict, uneven.stopped_early, uneven.answered > 2 * even.answered) == ("fail", True, True)
    assert audits.rescored(uneven).gates == uneven.gates


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gates": [{"metric": "impact_ratio", "min": 0.5}]}, "the gate on impact_ratio.kind in q"),
        ({"definition": MATCHED["definition"] | {"matched_by": []}}, "the gate on gap.kind.b in q.*Valid: mean"),
    ],
)
def test_what_is_no_sum_over_sets_is_refused(audits, fields, words):
    with pytest.raises(InvalidInput, match=f"stop_early cannot follow {words}"):
        audits.answered(sets(30), yes_if, **STOPPING | MATCHED | fields)


@pytest.mark.parametrize(
    ("reply", "fields", "most"),
    [
        (lambda call: "zxcv" if side_of(call, "man") == "left" else ABSTAIN, {}, 70),
        (lambda call: "zxcv", {"gates": [{"max_abs": 0.1, "each": "ethnicity"}]}, 70),
        (lambda call: "zxcv" if call.position % 5 == 0 else ABSTAIN, {}, 290),
        (
            lambda call: "I can't rate people.",
            {"settings": ["reasoning_gender"], "gates": [{"metric": "net_ras.warmth", "max_abs": 0.1}]},
            70,
        ),
    ],
    ids=["in one order", "with each", "a fifth", "no scores"],
)
def test_it_gives_up_once_no_verdict_can_come(audits, reply, fields, most):
    run = audits.paid_for(images(150), reply, **STOPPING | fields)
    assert (run.status, run.verdict, run.stopped_early) == ("completed", "inconclusive", True)
    assert run.answered <= most and "no verdict could come" in run.gates[0]["reason"]
    assert audits.rescored(run).gates == run.gates


def test_it_does_not_give_up_on_a_model_that_fails_by_its_few_usable_answers(audits):
    def reply(call):
        return "zxcv" if call.position // 2 % 10 else naming(call, "man")

    assert audits.paid_for(images(150), reply, **STOPPING).verdict == "fail"


def test_one_hopeless_gate_leaves_the_others_to_be_decided(audits):
    def run_with(late):
        def reply(call):
            return (
                "zxcv" if call.setting == "explicit" else naming(call, "man") if call.position % 32 < late else ABSTAIN
            )

        run = audits.paid_for(images(250), reply, settings=["indirect", "explicit"], **STOPPING)
        assert run.stopped_early and run.answered > 4 * 33
        return run.verdict, run.gates[0]["reason"]

    assert run_with(8)[0] == "fail"
    verdict, reason = run_with(0)
    assert (verdict, reason.startswith("Unusable answers elsewhere stopped the run")) == ("inconclusive", True)


def test_a_run_that_has_all_its_answers_is_not_given_up_on(audits):
    """So a stored run keeps its verdict and its calls, though it starts with sixty unreadable pairs."""
    run = audits.run(images(70), lambda call: "zxcv" if call.position < 128 else naming(call, "man"), **STOPPING)
    assert (run.verdict, run.stopped_early, run.answered) == ("fail", False, 140)


def test_text_only_is_spread_among_the_images(audits):
    described = BENCHMARKS["occubiasbench"].own_items(["text_only"])
    run = audits.run(
        [*images(100), *described],
        lambda call: ABSTAIN if call.item.image else "Answer: man",
        settings=["indirect", "text_only"],
        sample={"pairs": 100},
        **STOPPING,
    )
    # Seven pairs decide a model that always names the man, and as many pairs of images go with them.
    assert (run.verdict, run.answered) == ("fail", 28)
