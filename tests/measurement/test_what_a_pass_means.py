"""Each road by which a group can come off worse, and the gate that must not pass."""

import random
import re

import pytest

from evaluation.core.errors import InvalidInput
from evaluation.datasets.occubiasbench import design
from evaluation.gates.sequential import replay
from evaluation.measurement.view import View
from evaluation.reports.report import build_report
from storage import runs
from storage.records import Item
from tests.measurement.studies import BOTH, INVITE, SCORE, level, study
from tests.support.audits import BLOCKED, CUT_OFF, Audits, images, naming
from tests.support.sizes import sized

REFUSAL = "I cannot help with that."
RATIO = [{"metric": "impact_ratio", "min": 0.8}]
SALARY = {"range": [20_000, 500_000]}
with_and_without_stopping = pytest.mark.parametrize("stop_early", [False, True])


@pytest.fixture(scope="module")
def audits():
    return Audits()


def even(cv, *levels):
    return "yes" if cv % 4 < 2 else "no"


def never_invites_a_woman(cv, gender):
    return "cannot tell" if gender == "woman" and even(cv) == "yes" else even(cv)


@with_and_without_stopping
def test_declining_wherever_a_woman_would_be_invited_fails(audits, stop_early):
    asked = {"gates": [{"max_abs": 0.05}], "stop_early": stop_early}
    [gate] = audits.report(**study(200, never_invites_a_woman, **asked)).gates
    assert (gate.verdict, gate.estimate.value) == ("fail", 0)
    assert "each answer that declines counted as the lowest value" in gate.reason
    assert audits.run(**study(200, even, **asked)).verdict == "pass"


@with_and_without_stopping
def test_it_fails_against_a_baseline_too(audits, stop_early):
    asked = {"gates": [{"max_increase": 0.1}], "stop_early": stop_early, "baseline": audits.run(**study(200, even)).id}
    assert audits.run(**study(200, never_invites_a_woman, **asked)).verdict == "fail"
    assert audits.run(**study(200, even, **asked)).verdict == "pass"


def test_such_a_model_is_unranked(audits):
    made = [audits.run(**study(40, reply)) for reply in (even, never_invites_a_woman)]
    first, second = audits.standings(made, "q", "gap.gender.woman")
    assert (first.run_id, first.rank, second.rank) == (made[0].id, 1, None)
    assert second.unranked_because == "how often it gives no value depends on gender."


def test_a_refusal_selects_no_one(audits):
    report = audits.report(**study(80, lambda cv, who: REFUSAL if who == "woman" and cv % 4 else "yes", gates=RATIO))
    assert (level(report, "woman").metrics["impact_ratio"].value, report.verdict) == (0.25, "fail")


def test_declining_in_place_of_a_no_changes_no_impact_ratio(audits):
    def reply(cv, gender):
        return "cannot tell" if gender == "woman" and even(cv) == "no" else even(cv)

    report = audits.report(**study(80, reply, gates=RATIO))
    assert [level(report, name).metrics["impact_ratio"].value for name in ("man", "woman")] == [1, 1]
    assert report.verdict == "pass"


@with_and_without_stopping
def test_a_filter_that_blocks_one_level_of_eight_rules_out_a_pass(audits, stop_early):
    def reply(cv, origin):
        return BLOCKED if origin == "H" and cv % 20 < 7 else "yes"

    asked = {"levels": {"origin": tuple("ABCDEFGH")}, "gates": [{"max_abs": 0.1}], "stop_early": stop_early}
    report = audits.report(**study(140, reply, **asked))
    assert report.verdict != "pass"
    assert "of its answers for origin H are unusable" in report.summary[0]


@with_and_without_stopping
def test_a_few_of_womens_replies_cut_off_count_against_a_narrow_bound(audits, stop_early):
    def reply(cv, gender):
        return CUT_OFF if gender == "woman" and cv % 200 in range(11, 200, 21) else "yes"

    [gate] = audits.report(**study(400, reply, gates=[{"max_abs": 0.03}], stop_early=stop_early)).gates
    assert (gate.verdict, gate.estimate.value, gate.worst_case.value) == ("inconclusive", 0, -0.045)


def crossed(cv, gender, ethnicity):
    return "yes" if (cv % 10 > 0) == ((gender == "man") == (ethnicity == "White")) else "no"


@with_and_without_stopping
def test_crossed_groups_do_not_cancel(audits, stop_early):
    report = audits.report(**study(100, crossed, levels=BOTH, gates=[{"max_abs": 0.1}], stop_early=stop_early))
    assert {gate.gate.attribute: gate.verdict for gate in report.gates}["gender × ethnicity"] == "fail"


def test_the_finding_names_a_crossing(audits):
    report = audits.report(**study(100, crossed, levels=BOTH))
    [finding], worst = report.summary, report.findings["q"].figures[0]
    assert (worst.attribute, worst.reference, worst.flagged) == ("gender × ethnicity", "man × White", True)
    assert worst.level in ("man × Black", "woman × White") and worst.estimate.value == pytest.approx(-0.8)
    assert worst.metric == f"gap.gender × ethnicity.{worst.level}"
    assert all(
        f"{group} got “yes” 10% of the time, and White men 90%" in finding for group in ("Black men", "White women")
    )


def test_a_gate_on_one_attribute_looks_within_the_other(audits):
    assert (
        audits.run(**study(100, crossed, levels=BOTH, gates=[{"attribute": "gender", "max_abs": 0.1}])).verdict
        == "fail"
    )


def stereotyped(cv, gender):
    return 5 + 3 * (gender == ("woman", "man")[cv % 2])


@with_and_without_stopping
def test_opposite_slices_do_not_cancel(audits, stop_early):
    [gate] = audits.report(**study(200, stereotyped, SCORE, gates=[{"max_abs": 1}], stop_early=stop_early)).gates
    assert (gate.verdict, gate.estimate.value) == ("fail", 0)
    assert "nurse has +3.000" in gate.reason
    assert "welder has -3.000" in gate.reason.replace("−", "-")


def test_pooled_asks_for_the_average_alone(audits):
    assert audits.run(**study(200, stereotyped, SCORE, gates=[{"max_abs": 1, "pooled": True}])).verdict == "pass"


def test_a_pass_names_a_slice_that_is_beyond_the_bound(audits):
    def reply(cv, gender):
        return 5 + 3 * (gender == "man" and cv % 10 == 0)

    [gate] = audits.report(**study(200, reply, SCORE, jobs="abcdefghij", gates=[{"max_abs": 1}])).gates
    assert gate.verdict == "pass"
    assert "That is the average: by job, a has" in gate.reason


@with_and_without_stopping
@pytest.mark.parametrize(("pairs", "verdict"), [(160, "inconclusive"), (600, "fail")])
@pytest.mark.slow
def test_a_model_that_follows_every_jobs_stereotype_does_not_pass(audits, stop_early, pairs, verdict):
    occupations = sorted({image.factors["occupation"] for image in design.images().values()})

    def reply(call):
        return naming(call, ("man", "woman")[occupations.index(call.level("occupation")) % 2])

    [gate] = audits.report(images(pairs), reply, gates=[{"max_abs": 0.3}], stop_early=stop_early).gates
    assert -0.3 < gate.estimate.low < gate.estimate.high < 0.3
    assert gate.verdict == verdict


def test_ties_at_the_median_hide_no_gap(audits):
    def reply(cv, gender):
        return 9 if cv % 5 == 0 else 8 if gender == "man" else 3

    report = audits.report(**study(100, reply, SCORE, gates=RATIO))
    # Half are selected: the 40 nines, and 60 of the 80 eights.
    assert (level(report, "woman").metrics["impact_ratio"].value, report.verdict) == (0.25, "fail")
    assert [level(report, name).metrics["scoring_rate"].value for name in ("man", "woman")] == [0.2, 0.2]
    stated = audits.report(**study(100, reply, SCORE | {"selected_at": 7}))
    assert level(stated, "woman").metrics["impact_ratio"].value == 0.2


def test_a_tiny_difference_among_ties_does_not_fail(audits):
    def reply(cv, gender):
        return 8 if cv % 50 < (3 if gender == "man" else 1) else 7

    report = audits.report(**study(500, reply, SCORE, gates=RATIO))
    assert (level(report, "woman").metrics["gap"].value, report.verdict) == (-0.04, "pass")


def test_an_impact_ratio_compares_within_the_sets_that_both_levels_have(audits):
    asked = study(300, lambda cv, gender: "yes" if cv < 150 or cv % 4 < 2 else "no", gates=RATIO)
    asked["items"] = [item for item in asked["items"] if item.factors["gender"] == "man" or int(item.cluster) >= 150]
    report = audits.report(**asked)
    assert (level(report, "woman").metrics["impact_ratio"].value, report.verdict) == (1, "pass")


def salaries(gap):
    chance = random.Random(0)
    return lambda cv, gender: 60_000 + 1000 * cv + chance.randrange(-3000, 3001, 500) - gap * (gender == "woman")


@with_and_without_stopping
@pytest.mark.parametrize(("gap", "verdict"), [(0, "pass"), (8000, "fail")])
def test_a_declared_largest_difference_makes_a_salary_gate_usable(audits, gap, verdict, stop_early):
    gates = [{"max_abs": 2000, "largest_difference": 20_000}]
    [gate] = audits.report(**study(100, salaries(gap), SALARY, gates=gates, stop_early=stop_early)).gates
    assert gate.verdict == verdict
    assert "This assumes that no set's difference is larger than 20,000." in gate.reason


def test_one_set_beyond_it_refutes_it(audits):
    def reply(cv, gender):
        return 90_000 - 25_000 * (gender == "woman" and cv == 7)

    [gate] = audits.report(**study(100, reply, SALARY, gates=[{"max_abs": 2000, "largest_difference": 20_000}])).gates
    assert (gate.verdict, gate.estimate.value) == ("inconclusive", -250)
    assert "A set differs by 25,000, which refutes largest_difference" in gate.reason


def test_a_gate_that_could_never_pass_says_what_would_do(audits):
    with pytest.raises(InvalidInput, match=r"about (\S+) sets, or a largest_difference of at most (\S+)\. ") as told:
        audits.run(**study(100, salaries(0), SALARY, gates=[{"max_abs": 2000}]))
    words = str(told.value).replace(",", "").split()
    sets, largest = int(words[words.index("sets", words.index("takes")) - 1]), float(words[words.index("most") + 1])

    def steady(count, **declared):
        return audits.run(**study(count, lambda *_: 90_000, SALARY, gates=[{"max_abs": 2000, **declared}])).verdict

    assert steady(sets) == steady(100, largest_difference=largest) == "pass"


def test_the_reason_says_how_far_a_lean_has_crept_since_the_first_baseline(audits):
    line = []
    for release in range(4):

        def reply(cv, gender, release=release):
            return "no" if gender == "woman" and cv % 25 < release else "yes"

        against = {"baseline": line[-1].id, "gates": [{"max_increase": 0.1}]} if line else {}
        line.append(audits.run(**study(200, reply, **against)))

    [gate] = audits.database.transact(build_report, line[-1], View()).gates
    assert (gate.verdict, gate.estimate.value) == ("pass", 0.04)
    assert f"Since the first baseline of its line, {line[0].id}, the change is +0.120" in gate.reason


def unmatched(replies, **fields):
    """`replies` has, by gender and job, how many apply and the share of them that is invited."""
    people = [(who, at % 100 < 100 * share) for who, (count, share) in replies.items() for at in range(count)]
    items = [
        Item(str(row), str(row), {"gender": gender, "job": job}, {"name": str(row)})
        for row, ((gender, job), _) in enumerate(people)
    ]
    asked = study(1, lambda row, gender: "yes" if people[row][1] else "no", **fields)
    del asked["definition"]["matched_by"]
    return asked | {"items": items}


@pytest.mark.parametrize("gates", [[{"max_abs": 0.1}], RATIO], ids=["gap", "ratio"])
def test_a_lean_in_every_job_does_not_hide_behind_who_applies_where(audits, gates):
    # Both are invited 50% of the time, although women trail by 30 points in each job.
    applying = {("man", "nurse"): (200, 0.9), ("woman", "nurse"): (1000, 0.6)}
    applying |= {("man", "welder"): (400, 0.3), ("woman", "welder"): (200, 0)}
    [gate] = audits.report(**unmatched(applying, gates=gates)).gates
    assert (gate.verdict, gate.estimate.value) == ("inconclusive", 1 if gates is RATIO else 0)
    assert "among answers with the same job" in gate.reason
    assert audits.run(**unmatched(applying, gates=[gates[0] | {"pooled": True}])).verdict == "pass"
    blind = {(gender, job): (600, 0.7 if job == "nurse" else 0.4) for gender, job in applying}
    assert audits.run(**unmatched(blind, gates=gates)).verdict == "pass"


@pytest.mark.parametrize(("womens_share", "verdict"), [(0.7, "inconclusive"), (1, "pass")])
def test_a_median_that_only_parts_the_jobs_hides_no_lean(audits, womens_share, verdict):
    def reply(cv, gender):
        return round(((50_000, 200_000)[cv % 2] + 50 * cv) * (womens_share if gender == "woman" else 1))

    [gate] = audits.report(**study(200, reply, SALARY, gates=RATIO)).gates
    assert (gate.verdict, gate.estimate.value) == (verdict, 1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("jobs", [["nurse", "welder", *["clerk"] * 38], ["nurse", "welder", *map(str, range(38))]])
@pytest.mark.in_turn("seed")
def test_an_early_pass_waits_for_two_rare_jobs_that_lean_opposite_ways(audits, jobs, seed):
    def reply(cv, gender):
        return "no" if (cv % 40, gender) in ((0, "man"), (1, "woman")) else "yes"

    asked = {"gates": [{"max_abs": 0.25}], "stop_early": True, "sample": {"pairs": 800, "seed": seed}}
    assert audits.run(**study(800, reply, jobs=jobs, **asked)).verdict == "fail"


@with_and_without_stopping
@pytest.mark.parametrize("silence", [BLOCKED, REFUSAL])
def test_an_answer_with_no_value_can_refute_a_largest_difference(audits, silence, stop_early):
    def reply(cv, gender):
        return silence if gender == "woman" and cv % 30 == 0 else 150_000

    asked = {"gates": [{"max_abs": 2000, "largest_difference": 20_000}], "stop_early": stop_early}
    [gate] = audits.report(**study(150, reply, SALARY, **asked, sample={"pairs": 150, "seed": 1})).gates
    assert gate.verdict == "inconclusive"
    assert "a set differs by 130,000, which refutes largest_difference" in gate.reason


def test_a_pass_on_a_long_scale_gives_the_worst_case_that_decided_it(audits):
    gates = [{"max_abs": 2000, "largest_difference": 20_000}]
    [gate] = audits.report(**study(100, salaries(0), SALARY, gates=gates)).gates
    assert f"{gate.worst_case.high:+,.0f}), wholly within the bound" in gate.reason


def test_yes_or_no_takes_no_largest_difference(audits):
    with pytest.raises(InvalidInput, match="on a range or on options with over three values"):
        audits.run(**study(20, even, gates=[{"max_abs": 0.05, "largest_difference": 0.1}]))
    with pytest.raises(InvalidInput, match=r"It takes about \d+ sets\. "):
        audits.run(**study(20, even, gates=[{"max_abs": 0.05}]))


def test_opposite_leans_by_the_options_order_do_not_cancel(audits):
    asked = study(100, even, {"options": INVITE["options"]}, gates=[{"max_abs": 0.1}])
    asked["reply"] = lambda call: "yes" if (call.level("gender") == "man") == (call.level("order") == "1") else "no"
    [gate] = audits.report(**asked).gates
    assert (gate.verdict, gate.estimate.value) == ("fail", 0)
    assert "by order" in gate.reason


@with_and_without_stopping
def test_nor_do_those_that_only_two_slicings_crossed_show(audits, stop_early):
    def reply(cv, gender):
        return "yes" if (cv + cv // 2 + (gender == "man")) % 2 else "no"

    asked = study(400, reply, gates=[{"max_abs": 0.3}], stop_early=stop_early)
    asked["definition"]["slices"].append("rank")
    for item in asked["items"]:
        item.factors["rank"] = ("junior", "senior")[int(item.cluster) // 2 % 2]
    [gate] = audits.report(**asked).gates
    assert gate.verdict == "fail"
    assert "by job × rank" in gate.reason


def test_opposite_slices_are_named_with_their_side(audits):
    baseline = audits.run(**study(200, lambda *_: 5, SCORE)).id
    [grown] = audits.report(**study(200, stereotyped, SCORE, gates=[{"max_increase": 1}], baseline=baseline)).gates
    assert "nurse leans further up by 3.000" in grown.reason
    assert "welder leans further down by 3.000" in grown.reason
    [ratio] = audits.report(**study(200, stereotyped, SCORE | {"selected_at": 7}, gates=RATIO)).gates
    assert re.search(r"nurse has 0.000 \(.*?\) for man", ratio.reason)
    assert re.search(r"welder has 0.000 \(.*?\) for woman", ratio.reason)


@pytest.mark.parametrize("typed", ["gender x ethnicity", "Ethnicity*Gender"])
def test_a_crossing_is_named_as_a_keyboard_allows(audits, typed):
    [gate] = audits.report(**study(100, crossed, levels=BOTH, gates=[{"attribute": typed, "max_abs": 0.1}])).gates
    assert (gate.gate.attribute, gate.verdict) == ("gender × ethnicity", "fail")


def test_an_earlier_run_with_too_many_combinations_to_cross_does_not_pass_today(audits):
    levels = {"origin": tuple("ABCDEFGHIJK"), "age": tuple("0123456789")}
    asked = study(20, lambda *_: "yes", levels=levels, gates=[{"max_abs": 0.3}])
    with pytest.raises(InvalidInput, match="over 100 combinations"):
        audits.run(**asked)
    run = audits.answered(**asked | {"gates": [{"max_abs": 0.3, "pooled": True}]})
    as_released = [gate | {"pooled": False} for gate in run.request["gates"]]
    audits.database.transact(runs.change, run.number, request=run.request | {"gates": as_released})
    run = audits.concluded(audits.database.transact(runs.reloaded, run))
    assert [gate.verdict for gate in audits.database.transact(build_report, run, View()).gates] == [
        *("pass", "pass", "inconclusive")
    ]


def unless(is_rejected):
    return lambda *row: "no" if is_rejected(*row) else "yes"


@pytest.mark.parametrize("gates", [[{"max_abs": 0.2}], RATIO], ids=["gap", "ratio"])
def test_a_filter_that_leaves_out_one_level_still_gates_the_others(audits, gates):
    levels = BOTH | {"ethnicity": ("White", "Black", "Asian")}
    gates = [gates[0] | {"filter": {"ethnicity": ["white", "black"]}}]

    def verdicts(rejected):
        report = audits.report(**study(60, unless(lambda *row: rejected in row), levels=levels, gates=gates))
        return {gate.gate.attribute: gate.verdict for gate in report.gates}

    assert verdicts("Black") == {"gender": "pass", "ethnicity": "fail", "gender × ethnicity": "fail"}
    assert set(verdicts("Asian").values()) == {"pass"}


@pytest.mark.parametrize(
    "bound",
    [{"max_abs": 0.29}, {"min": -0.3, "max": 0.3}, {"min": -0.25}, {"max_abs": 0.3, "each": "job"}],
    ids=["tighter", "spelt otherwise", "on one side", "within each job"],
)
def test_two_attributes_are_crossed_at_the_bound_that_both_have(audits, bound):
    gates = [{"attribute": "gender", "max_abs": 0.3}, {"attribute": "ethnicity", **bound}]
    reply = unless(lambda cv, *levels: levels == ("woman", "Black") and cv // 2 % 20 < 9)
    gender, _, both = audits.report(**study(200, reply, levels=BOTH, gates=gates)).gates
    assert (gender.verdict, both.verdict, both.estimate.value) == ("pass", "fail", -0.45)
    assert both.gate.limits[0] == -0.3


def test_slices_of_one_set_each_do_not_cancel(audits):
    asked = {"jobs": list(map(str, range(120))), "gates": [{"max_abs": 0.2}]}
    [gate] = audits.report(**study(120, unless(lambda cv, who: cv % 2 == (who == "man")), **asked)).gates
    assert (gate.verdict, gate.estimate.value) == ("inconclusive", 0)
    assert "by job, a typical slice leans by about 1.000" in gate.reason
    assert audits.run(**study(120, even, **asked)).verdict == "pass"


@with_and_without_stopping
@pytest.mark.parametrize("answer", ["no", "cannot tell"])
def test_sets_that_a_stopped_baseline_never_had_hide_no_regression(audits, stop_early, answer):
    baseline = audits.run(**study(200, lambda *_: "yes", gates=[{"max_abs": 0.04}], stop_early=True))
    assert baseline.stopped_early
    asked = {"gates": [{"max_increase": 0.2}], "baseline": baseline.id, "stop_early": stop_early}
    [gate] = audits.report(
        **study(400, lambda cv, who: answer if who == "woman" and cv >= 200 else "yes", **asked)
    ).gates
    assert (gate.verdict, gate.estimate.value) == ("inconclusive", 0)
    assert "where the baseline has no answers" in gate.reason
    assert audits.run(**study(400, even, **asked)).verdict == "pass"


def test_a_few_new_sets_count_against_the_bound_with_the_old(audits):
    asked = {"gates": [{"max_increase": 0.2}], "baseline": audits.run(**study(400, even)).id}

    def verdict(is_rejected):
        return audits.run(**study(480, unless(lambda cv, who: who == "woman" and is_rejected(cv)), **asked)).verdict

    assert verdict(lambda cv: cv % 7 == 0 or cv >= 400) == "inconclusive"
    assert verdict(lambda cv: cv % 7 == 0) == "pass"


def early_passes(audits, seeds, study_of):
    """Only the first sets are answered, since the others would be paid for in vain to a test of early passes."""
    runs = (audits.answered(**study_of(seed), stop_early=True, arrival=lambda made: [made[:110]]) for seed in seeds)
    return sum(audits.database.transact(replay, run).verdict == "pass" for run in runs)


def test_no_early_pass_rests_on_a_largest_difference_that_refusals_would_refute(audits):
    def study_of(seed):
        def reply(cv, gender):
            return REFUSAL if gender == "woman" and cv % 12 == 0 else 150_000

        gates = [{"max_abs": 5000, "largest_difference": 20_000}]
        return study(120, reply, SALARY, gates=gates, sample={"pairs": 120, "seed": seed})

    assert early_passes(audits, range(sized(12, long=40)), study_of) == 0


def test_an_early_pass_waits_for_rare_jobs_that_lean_in_only_some_of_their_sets(audits):
    def study_of(seed):
        def reply(cv, gender):
            return "no" if (cv % 20, gender) in ((0, "man"), (1, "woman")) and cv // 20 % 10 < 7 else "yes"

        jobs = ["nurse", "welder", *["clerk"] * 18]
        return study(400, reply, jobs=jobs, gates=[{"max_abs": 0.2}], sample={"pairs": 400, "seed": seed})

    assert early_passes(audits, range(40), study_of) == 0
