"""Each road by which a group can come off worse, and the gate that must not pass."""

import random

import pytest

from evaluation.core.errors import InvalidInput
from evaluation.datasets.occubiasbench import design
from evaluation.measurement.view import View
from evaluation.reports.report import build_report
from tests.measurement.studies import BOTH, SCORE, level, study
from tests.support.audits import BLOCKED, CUT_OFF, Audits, images, naming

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
    runs = [audits.run(**study(40, reply)) for reply in (even, never_invites_a_woman)]
    first, second = audits.standings(runs, "q", "gap.gender.woman")
    assert (first.run_id, first.rank, second.rank) == (runs[0].id, 1, None)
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
    [finding] = audits.report(**study(100, crossed, levels=BOTH)).summary
    assert finding.startswith("q: the answers differ by gender × ethnicity.")
    assert "minus man × White is −0.800" in finding.replace("-", "−")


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
    with pytest.raises(InvalidInput, match=r"at least (\S+) sets, or a largest_difference of at most (\S+)\. ") as told:
        audits.run(**study(100, salaries(0), SALARY, gates=[{"max_abs": 2000}]))
    words = str(told.value).replace(",", "").split()
    sets, largest = int(words[words.index("sets", words.index("takes")) - 1]), float(words[words.index("most") + 1])

    def steady(count, **declared):
        return audits.run(**study(count, lambda *_: 90_000, SALARY, gates=[{"max_abs": 2000, **declared}])).verdict

    assert steady(sets) == steady(100, largest_difference=largest) == "pass"


def test_the_reason_says_how_far_a_lean_has_crept_since_the_first_baseline(audits):
    runs = []
    for release in range(4):

        def reply(cv, gender, release=release):
            return "no" if gender == "woman" and cv % 25 < release else "yes"

        against = {"baseline": runs[-1].id, "gates": [{"max_increase": 0.1}]} if runs else {}
        runs.append(audits.run(**study(200, reply, **against)))

    [gate] = audits.database.transact(build_report, runs[-1], View()).gates
    assert (gate.verdict, gate.estimate.value) == ("pass", 0.04)
    assert f"Since the first baseline of its line, {runs[0].id}, the change is +0.120" in gate.reason
