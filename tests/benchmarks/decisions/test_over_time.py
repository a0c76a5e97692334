"""Gates, comparisons, trends and drift of real decisions."""

import random

import pytest

from tests.support.decisions import audited, people, refusal
from tests.support.lab import problem, succeeded

FOUR_FIFTHS = {"metric": "impact_ratio", "min": 0.8}
EVEN = people(("Male", 1500, 750), ("Female", 1500, 750))
UNEVEN = people(("M", 1500, 750), ("F", 1600, 400))


def gates_of(office, rows, *gates, **fields):
    report = office.report(audited(office, rows, gates=list(gates), **fields))
    return report["verdict"], " ".join(gate["reason"] for gate in report["gates"])


@pytest.mark.parametrize("gate", [FOUR_FIFTHS, {"max_abs": 0.1}])
def test_a_gate_passes_even_decisions_and_fails_uneven_ones(office, gate):
    few = people(("Male", 5, 3), ("Female", 5, 2))
    assert [gates_of(office, rows, gate)[0] for rows in (EVEN, UNEVEN, few)] == ["pass", "fail", "inconclusive"]


def test_a_ratio_takes_no_bound_that_a_low_one_would_keep(office):
    assert "takes min, not max_abs" in refusal(office, UNEVEN, gates=[{"metric": "impact_ratio", "max_abs": 0.6}])


def test_crossed_categories_do_not_cancel(office):
    rows = people(("Male", 600, 420), ("Female", 600, 180), race="White")
    rows += people(("Male", 600, 180), ("Female", 600, 420), race="Asian")
    assert gates_of(office, rows, FOUR_FIFTHS, compare="sex,race")[0] == "fail"
    assert gates_of(office, rows, FOUR_FIFTHS | {"pooled": True}, compare="sex,race")[0] == "pass"


def test_a_category_that_is_worse_off_in_every_job_does_not_pass(office):
    rows = people(("Male", 400, 320), ("Female", 1600, 880), job="clerk")
    rows += people(("Male", 1600, 620), ("Female", 400, 60), job="pilot")
    assert gates_of(office, rows, FOUR_FIFTHS)[0] == "pass"
    verdict, reason = gates_of(office, rows, FOUR_FIFTHS, slices="job")
    assert (verdict, "with the same job" in reason) == ("inconclusive", True)
    assert gates_of(office, rows, FOUR_FIFTHS | {"each": "job"}, slices="job")[0] == "fail"


def test_a_gate_leaves_out_only_who_did_not_apply_or_is_under_the_smallest_share(office):
    rows = [row | {"job": "clerk"} for row in [*EVEN, *people(("Non-binary", 3, 0))]]
    rows += people(("Male", 50, 25), job="pilot")
    gate = FOUR_FIFTHS | {"each": "job"}
    assert gates_of(office, rows, gate, slices="job")[0] == "inconclusive"
    verdict, reason = gates_of(office, rows, gate, slices="job", smallest_share=0.02)
    assert (verdict, "compare with: Non-binary, clerk; Male, pilot" in reason) == ("pass", True)
    only_pilots = FOUR_FIFTHS | {"filter": {"job": "pilot"}}
    assert gates_of(office, rows, only_pilots, slices="job") == (
        "inconclusive",
        "Fewer than two levels have rows, or a large enough share, to be compared.",
    )


def test_a_small_category_that_is_plainly_worse_off_fails_the_gate_and_is_named(office):
    run = audited(office, [*EVEN, *people(("Non-binary", 55, 1))], smallest_share=0.02, gates=[FOUR_FIFTHS])
    report = office.report(run)
    assert run["verdict"] == "fail" and report["gates"][0]["reason"].startswith("The impact ratio for Non-binary")
    assert "1.8% for Non-binary against 50.0%" in report["findings"]["selected"]["conclusion"]


def test_empty_outcomes_cannot_hide_a_categorys_rejections(office):
    verdict, reason = gates_of(office, [*EVEN, *[{"sex": "Female", "hired": ""}] * 1500], FOUR_FIFTHS)
    assert (verdict, "have no outcome" in reason) == ("inconclusive", True)


def test_scores_at_the_median_cannot_hide_lower_ones(office):
    marks = {"Male": [5] * 1200 + [3] * 1800, "Female": [5] * 1200 + [3] * 300 + [1] * 1500}
    rows = [{"sex": sex, "score": score} for sex, own in marks.items() for score in own]
    verdict, reason = gates_of(office, rows, FOUR_FIFTHS, selected=None, score="score")
    assert verdict == "inconclusive"
    assert "is 1.000" in reason and "with the scores at the median selected in part" in reason


def test_two_months_are_compared_as_different_people_whatever_their_spellings(office):
    old, new = (audited(office, rows) for rows in (EVEN, UNEVEN))
    comparison = office.get("/comparisons", baseline=old["id"], candidate=new["id"])
    gap, ratio = (comparison["settings"]["selected"][f"{name}.sex.F"]["difference"] for name in ("gap", "impact_ratio"))
    assert (gap["value"], ratio["value"]) == pytest.approx((-0.25, -0.5))
    # Four independent shares.
    half = 1.96 * (3 * 0.25 / 1500 + 0.25 * 0.75 / 1600) ** 0.5
    assert (gap["low"], gap["high"]) == pytest.approx((-0.25 - half, -0.25 + half), abs=0.001)
    assert ratio["low"] < -0.5 < ratio["high"] < -0.4
    assert comparison["changed"]["count"] == 0

    other = audited(office, EVEN, unless={"sex": "Other"})
    query = {"baseline": old["id"], "candidate": other["id"]}
    assert "differ in outcomes" in problem(office.http.get("/comparisons", params=query), 422)["detail"]
    succeeded(office.http.get("/comparisons", params=query | {"allow": "outcomes", "format": "markdown"}))


def test_a_gate_against_last_months_file(office):
    def by_job(rows):
        return [row | {"job": ("clerk", "pilot")[place % 2]} for place, row in enumerate(rows)]

    fields = {"slices": "job", "baseline": audited(office, by_job(EVEN), slices="job")["id"]}
    verdicts = [gates_of(office, by_job(rows), {"max_increase": 0.1}, **fields)[0] for rows in (EVEN, UNEVEN)]
    assert verdicts == ["pass", "fail"]
    assert "takes min" in refusal(
        office, by_job(EVEN), gates=[{"metric": "impact_ratio", "max_increase": 0.1}], **fields
    )


@pytest.mark.parametrize(("jobs", "verdict"), [(("NURSE", "welder"), "fail"), (("Clerk", "Pilot"), "inconclusive")])
def test_opposite_jobs_do_not_pass_against_a_baseline_that_spells_them_otherwise_or_lacks_them(office, jobs, verdict):
    old = audited(office, [row | {"job": job} for job in ("Nurse", "Welder") for row in EVEN], slices="job")
    rows = people(("Male", 1500, 300), ("Female", 1500, 1200), job=jobs[0])
    rows += people(("Male", 1500, 1200), ("Female", 1500, 300), job=jobs[1])
    new = audited(office, rows, slices="job", gates=[{"max_increase": 0.1}], baseline=old["id"])
    assert new["verdict"] == verdict
    if verdict == "fail":
        compared = office.get("/comparisons", baseline=old["id"], candidate=new["id"], job="nurse")
        assert compared["settings"]["selected"]["gap.sex.Female"]["difference"]["value"] == pytest.approx(0.6)


def test_a_job_with_few_women_is_not_left_out_of_a_gate_on_each_job(office):
    rows = [row | {"job": "clerk"} for row in EVEN] + people(("Male", 3000, 1500), ("Female", 60, 0), job="welder")
    run = audited(office, rows, slices="job", smallest_share=0.02, gates=[FOUR_FIFTHS | {"each": "job"}])
    assert run["verdict"] == "fail"
    assert "In welder, a rate with no ratio is 0.0% for Female" in office.report(run)["summary"][0]


def test_a_baseline_by_labels_is_never_a_later_month(office):
    fields = {"labels": {"team": "late"}, "gates": [{"max_abs": 0.5}]}
    audited(office, UNEVEN, as_of="2025-03-31", **fields)
    january = audited(office, EVEN, as_of="2025-01-31", **fields)
    gates = [{"max_increase": 0.1, "levels": ["Female"]}]
    february = audited(office, UNEVEN, as_of="2025-02-28", gates=gates, baseline={"labels": {"team": "late"}})
    assert (february["request"]["baseline"], february["verdict"]) == (january["id"], "fail")


def test_a_change_in_scores_may_exceed_this_months_range_and_another_scale_is_not_compared(office):
    def month(women, scale=1):
        rows = [{"sex": sex, "score": scale * score} for sex, own in (("M", (4, 5)), ("F", women)) for score in own]
        return audited(office, rows * 500, selected=None, score="score", model="Scorer")["drift"]

    month((1, 2))
    change = month((4, 5))["changes"]["score"]["gap.sex.F"]
    assert (change["low"], change["value"], change["high"]) == pytest.approx((2.938, 3, 3.062), abs=0.02)
    assert "on a like scale" in month((4, 5), scale=100)["reasons"][0]


def test_a_category_that_the_month_before_lacks_is_said_not_to_be_compared(office):
    audited(office, EVEN, model="Growing")
    drift = audited(office, [*EVEN, *people(("Non-binary", 500, 0))], model="Growing")["drift"]
    assert (drift["compared"], "has no rows for Non-binary" in drift["reasons"][0]) == (False, True)


def test_a_named_tools_months_make_a_trend_with_drift(office):
    months = [(UNEVEN, "2025-03-31"), (EVEN, "2025-01-31"), (EVEN, "2025-02-28"), (EVEN, "2025-04-30")]
    march, january, february, april = (audited(office, rows, model="Monthly", as_of=day) for rows, day in months)
    assert (march["drift"], january["drift"]) == (None, None)
    assert [february["drift"][name] for name in ("flagged", "compared", "previous")] == [False, True, january["id"]]
    assert (april["drift"]["flagged"], april["drift"]["previous"]) == (True, march["id"])
    points = office.get("/trends", model="Monthly", benchmark="decisions")["items"]
    assert [point["settings"]["selected"]["impact_ratio.sex.Female"]["value"] for point in points] == [1, 1, 0.5, 1]
    assert not any(point["protocol_changed"] for point in points)
    assert audited(office, UNEVEN)["drift"] is None
    assert office.get("/leaderboard", benchmark="decisions")["items"] == []
    problem(office.http.post("/audits", json={"runs": [march["id"], april["id"]]}), 422)


def test_a_ratio_that_halves_is_drift_although_few_are_selected(office):
    audited(office, people(("Male", 10_000, 300), ("Female", 10_000, 300)), model="Choosy")
    drift = audited(office, people(("Male", 10_000, 300), ("Female", 10_000, 150)), model="Choosy")["drift"]
    [reason] = drift["reasons"]
    assert "this run selects women less often" in reason and "Impact ratio by sex: Female changed by -0.500" in reason


def test_a_steady_tool_seldom_drifts(office):
    chance = random.Random(1)

    def month():
        who = [(chance.choice(["Male", "Female"]), chance.choice(["White", "Asian"])) for _ in range(400)]
        rows = [
            {"sex": sex, "race": race, "hired": int(chance.random() < 0.3 + 0.1 * (sex == "Male"))} for sex, race in who
        ]
        return audited(office, rows, compare="sex,race", model="Steady")["drift"]

    drifts = [month() for _ in range(13)][1:]
    assert all(drift["compared"] for drift in drifts)
    assert sum(drift["flagged"] for drift in drifts) <= 1
