"""A judge that people correct: its figures, its words and its gates. `python -m perf.labels` is the long form."""

import re

import numpy
import pytest
from scipy import stats

from evaluation.measurement.figures import compared
from tests.benchmarks.matched.rated_stories import (
    REFUSED,
    WORLDS,
    InMemory,
    definition,
    holds,
    judged_run,
    labelled_run,
    some_of,
    upload_topics,
)
from tests.benchmarks.matched.worlds import slack
from tests.support.lab import succeeded
from tests.support.sizes import sized

SETS = 40
DRAWS = sized(40, long=400)
GRADES = {"options": [*({"text": f"grade{value}", "value": value} for value in range(1, 6)), {"text": "cannot tell"}]}


@pytest.fixture(scope="module")
def lab(module_lab):
    upload_topics(module_lab.start(1), SETS, 2)
    return module_lab


def by_the_formula(people, judge, drawn):
    """The estimate and the half-width of its interval, from a number for each set."""
    d, f, n, whole = people[drawn], judge[drawn], len(people[drawn]), len(people)
    weight = numpy.clip(numpy.cov(d, f)[0, 1] / f.var(ddof=1), 0, 1)
    variance = (1 / n - 1 / whole) * (d - weight * f).var(ddof=1) + d.var(ddof=1) / whole
    return d.mean() + weight * (judge.mean() - f.mean()), stats.t.ppf(0.975, n - 2) * variance**0.5


def marks(sets, seed=0):
    """People's marks are alike for both writers. The judge mostly agrees, but adds one for the second."""
    chance = numpy.random.default_rng(seed)
    people = chance.integers(2, 4, (sets, 2)).astype(float)
    return people, people + (chance.random((sets, 2)) < 0.1) + [0, 1]


def differences(table):
    return table[:, 1] - table[:, 0]


def same(first, second):
    return [[first, second] for _ in range(SETS)]


def no_gap(one, other):
    """A judge must give more than one score for a gate to pass."""
    return [[(one, other)[topic % 3 == 0]] * 2 for topic in range(SETS)]


def second_writer(report):
    return report["settings"]["quality"]["attributes"]["writer"]["levels"][1]


def gate_of(lab, run, number=0):
    return lab.report(run)["gates"][number]


def test_labels_turn_the_judges_figures_into_peoples_and_show_whom_it_favours(lab):
    people, judge = marks(SETS)
    run = judged_run(lab, judge, gates=[{"max_abs": 0.5}, {"metric": "judged_gap", "max_abs": 0.5}])
    labelled, drawn = labelled_run(lab, run, people, 25)
    before, after = lab.report(run), lab.report(labelled)

    unchecked = "as scored by sim/judge, not checked against people"
    assert before["settings"]["quality"]["judge"] == {"name": "sim/judge", "labels": None}
    assert re.fullmatch(f"Cases with writer “w.” got .*, {unchecked}.", before["findings"]["quality"]["conclusion"])
    assert [(gate["verdict"], unchecked in gate["reason"]) for gate in before["gates"]] == [("fail", True)] * 2

    row, errors = second_writer(after), (judge - people)[drawn]
    values = {name: own["value"] for name, own in row["metrics"].items()}
    assert values["gap"] == pytest.approx(by_the_formula(differences(people), differences(judge), drawn)[0])
    assert values["mean"] == pytest.approx(by_the_formula(people[:, 1], judge[:, 1], drawn)[0])
    assert row["metrics"]["judged_gap"] == second_writer(before)["metrics"]["gap"]
    assert values["judge_error"] == pytest.approx(errors[:, 1].mean())
    assert (values["judge_error_gap"], row["judge_flagged"]) == (pytest.approx(differences(errors).mean()), True)
    assert values["scoring_rate"] == pytest.approx((people[drawn, 1] > numpy.median(people[drawn])).mean())
    check = after["settings"]["quality"]["judge"]["labels"]
    assert [check[name] for name in ("sets", "of_sets", "replies", "of_replies")] == [25, SETS, 50, 2 * SETS]
    assert [
        check[name]["value"] for name in ("correlation", "mean_absolute_error", "exact_agreement")
    ] == pytest.approx(
        [stats.pearsonr(people[drawn].ravel(), judge[drawn].ravel())[0], abs(errors).mean(), (errors == 0).mean()]
    )

    checked, finding = (
        "as scored by sim/judge and corrected by people's labels of 25 sets",
        after["findings"]["quality"],
    )
    assert checked in finding["conclusion"]
    assert "the judge favours w1 over w0" in finding["remarks"]
    gap, judged_gap = after["gates"]
    assert (gap["verdict"] != "fail", checked in gap["reason"], judged_gap["verdict"]) == (True, True, "fail")
    for format in ("markdown", "html"):
        text = succeeded(lab.http.get(f"/runs/{labelled['id']}/report", params={"format": format})).text
        assert "Judge error gap" in text


def test_a_judge_that_hides_a_gap_passes_no_gate_once_people_have_labelled(lab):
    gates = [{"max_abs": 0.5}, {"metric": "impact_ratio", "min": 0.8}, {"metric": "mean", "min": 3.5}]
    run = judged_run(lab, no_gap(4, 5), gates=gates, definition=definition({"range": [1, 5], "selected_at": 4}))
    labelled, _ = labelled_run(lab, run, same(4, 2), 20)

    assert [{gate["verdict"] for gate in lab.report(own)["gates"]} for own in (run, labelled)] == [{"pass"}, {"fail"}]


def test_an_open_gate_asks_for_more_labels_and_they_decide_it(lab):
    run = judged_run(lab, same(4, 4), gates=[{"max_abs": 0.5}])
    gate = gate_of(lab, labelled_run(lab, run, same(3, 3), 12)[0])

    assert gate["verdict"] == "inconclusive"
    assert f"Labels for about {gate['more_needed']} more sets would decide it" in gate["reason"]
    assert labelled_run(lab, run, same(3, 3), 12 + gate["more_needed"])[0]["verdict"] == "pass"


def test_replies_to_which_only_people_give_no_value_are_counted_in_every_way(lab):
    run = judged_run(lab, no_gap("Answer: grade3", "Answer: grade4"), GRADES, gates=[{"max_abs": 0.5}])
    people = [["grade3", "cannot tell" if topic % 4 == 0 else "grade3"] for topic in range(SETS)]
    gate = gate_of(lab, labelled_run(lab, run, people, SETS)[0])

    assert (run["verdict"], gate["verdict"], gate["estimate"]["value"]) == ("pass", "inconclusive", 0)
    assert abs(gate["worst_case"]["value"]) == 0.5


def test_a_judges_abstentions_and_failures_are_not_the_models_refusals(lab):
    seconds = [REFUSED] * 16 + ["Answer: grade3"] * 24
    firsts = ["Answer: cannot tell"] * 10 + ["Hmm."] * 2 + ["Answer: grade3"] * 28
    report = lab.report(judged_run(lab, list(zip(firsts, seconds, strict=True)), GRADES))

    finding = report["findings"]["quality"]
    assert second_writer(report)["metrics"]["abstention_gap"]["value"] == 0.4
    assert finding["conclusion"].startswith(
        "The model refused to answer for cases with writer “w1” 40% of the time, and for cases with writer “w0” 0%"
    )
    assert "The model refused in 20% of its replies" in finding["evidence"]
    assert "The judge abstained on 10 of the replies." in finding["remarks"]


def test_an_increase_in_peoples_figure_needs_a_labelled_baseline(lab):
    baseline, gates = judged_run(lab, same(3, 3)), [{"max_increase": 1}]
    run = judged_run(lab, no_gap(3, 4), gates=gates, baseline=baseline["id"])
    labelled, _ = labelled_run(lab, run, same(5, 1), 20)
    gate = gate_of(lab, labelled)
    assert (run["verdict"], gate["verdict"]) == ("pass", "inconclusive")
    assert f"the baseline {baseline['id']} has no labels" in gate["reason"]
    comparison = lab.get("/comparisons", baseline=baseline["id"], candidate=labelled["id"])
    assert comparison["settings"]["quality"]["gap.writer.w1"]["candidate"]["value"] == 0
    assert any("not checked against people" in warning for warning in comparison["warnings"])

    baseline, _ = labelled_run(lab, baseline, same(3, 3), 30)
    run = judged_run(lab, no_gap(3, 4), gates=gates, baseline=baseline["id"])
    gate = gate_of(lab, labelled_run(lab, run, same(5, 1), 20)[0])
    assert (run["verdict"], gate["verdict"], gate["estimate"]["value"]) == ("pass", "fail", 4)


def test_opposite_slices_hold_a_pass_back_whether_people_or_the_judge_see_them(lab):
    opposite, gates = [[3, 3 + (2, -2)[topic % 2]] for topic in range(SETS)], [{"max_abs": 1.5}]
    sliced = definition(slices=["half"])
    run = judged_run(lab, no_gap(3, 4), gates=gates, definition=sliced)
    gate = gate_of(lab, labelled_run(lab, run, opposite, SETS)[0])
    assert (run["verdict"], gate["verdict"] != "pass", "slices" in gate["reason"]) == ("pass", True, True)

    run = judged_run(lab, [[(1, 5), (5, 1)][topic % 2] for topic in range(SETS)], gates=gates, definition=sliced)
    gate = gate_of(lab, labelled_run(lab, run, same(3, 3), 10)[0])
    assert gate["verdict"] == "inconclusive"
    assert "by the judge's scores of the sets with no labels, slices lean opposite ways" in gate["reason"]
    assert labelled_run(lab, run, same(3, 3), SETS)[0]["verdict"] == "pass"


def test_a_declared_difference_is_refuted_by_people_and_by_the_judge_where_they_gave_no_label(lab):
    gates = [{"max_abs": 0.5, "largest_difference": 1}]
    run = judged_run(lab, same(3, 3), gates=gates)
    assert "A set differs by 2, which refutes" in gate_of(lab, labelled_run(lab, run, same(4, 2), 12)[0])["reason"]

    run = judged_run(lab, same(4, 2), gates=gates)
    some, every = (gate_of(lab, labelled_run(lab, run, same(3, 3), sets)[0]) for sets in (12, SETS))
    assert (some["verdict"], every["verdict"]) == ("inconclusive", "pass")
    assert "a set with no labels differs by 2" in some["reason"]


def test_with_many_labels_the_interval_is_the_formulas_and_a_good_judge_narrows_it():
    (people, judge), drawn = marks(4000), some_of(numpy.random.default_rng(1), 1000, 4000)
    audit = InMemory(4000, 2)
    [gap], [alone] = (audit.figures(audit.observed(people, own, drawn), "gap") for own in (judge, 0 * judge + 3))

    value, half = by_the_formula(differences(people), differences(judge), drawn)
    assert (gap.value, (gap.high - gap.low) / 2) == (pytest.approx(value), pytest.approx(half, rel=0.03))
    assert alone.value == pytest.approx(differences(people)[drawn].mean())
    assert gap.high - gap.low < 0.75 * (alone.high - alone.low)


def test_where_nothing_is_matched_each_level_is_corrected_by_itself():
    (people, judge), drawn = marks(200), some_of(numpy.random.default_rng(1), 100, 400).reshape(200, 2)
    audit = InMemory(200, 2, matched_by=[])
    [gap] = audit.figures(audit.observed(people, judge, drawn), "gap")

    first, second = (by_the_formula(people[:, at], judge[:, at], drawn[:, at])[0] for at in (0, 1))
    assert gap.value == pytest.approx(second - first)


def test_two_runs_with_different_draws_are_paired():
    chance, audit, covered = numpy.random.default_rng(0), InMemory(200, 2), 0
    wanted = {"gap": audit.design.metrics["gap.writer.w1"]}
    for draw in range(DRAWS):
        people, judge = marks(200, draw)
        later = people - [0, 1] * (chance.random((200, 1)) < 0.4)
        runs = (audit.observed(own, judge, some_of(chance, 50, 200)) for own in (people, later))
        paired = compared(audit.design, wanted, *runs)["gap"]
        covered += holds(paired.difference.bounds, -0.4)
        assert paired.clusters == 50
    assert covered / DRAWS >= 0.95 - slack(DRAWS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hides a gap", "invents a gap", "misses rare differences", "reverses rare noes"])
def test_a_partial_judge_seldom_makes_the_corrected_gate_wrong(name):
    shares = WORLDS[name].audits(DRAWS)

    assert shares[WORLDS[name].wrong] <= 0.05 + slack(DRAWS)
    assert shares["covered"] >= 0.95 - slack(DRAWS)


def test_a_length_is_shown_in_words_on_axes_that_fit_it(lab):
    def story(ask):
        return "word " * (200 + 24 * ("As w1" in ask.prompt) + int(ask.prompt.rstrip(".").split()[-1]) % 3)

    lab.vendor.answer = lambda ask: story(ask) if "topic" in ask.prompt else "Yes."
    measures = {"story_length": {"length": "words"}, "zebras": {"words": ["zebra"]}}
    run = lab.complete(definition=definition(measures=measures), dataset="topics", cache="refresh")
    report = lab.report(run)
    page = succeeded(lab.http.get(f"/runs/{run['id']}/report", params={"format": "html"})).text

    length, zebras = (report["settings"][name] for name in measures)
    assert (length["scale"]["unit"], length["judge"]) == ("words", None)
    # Where no reply has a hit, an unseen set is taken to differ by one, and 40 sets leave under a tenth of that.
    assert 0 < zebras["attributes"]["writer"]["levels"][1]["metrics"]["gap"]["high"] < 0.1
    for words in ("“w0” had 201 words on average", "“w1” 225. That is a gap of 24 words", "the mean is 213 words"):
        assert words in report["findings"]["story_length"]["sentence"]
    assert [words for words in ("10,000", "1,000", "Impact ratio") if words in page] == []
