"""The figures of real decisions, against the rule's own example, pandas, and the same rows measured one by one."""

import json

import numpy
import pandas
import pytest

from tests.support.decisions import audited, figures, people, results_of, summary_of, tables_of
from tests.support.hiring import YES_OR_NO, as_csv
from tests.support.lab import succeeded

HISPANIC, BLACK, TWO = "Hispanic or Latino", "Black or African American", "Two or More Races"
ISLANDER, NATIVE = "Native Hawaiian or Pacific Islander", "Native American or Alaska Native"
# The worked example of 6 RCNY 5-301: applicants, selected and impact ratio. Its tables have different totals.
EXAMPLE = {
    "sex": {("Male",): (1390, 667, "1.00"), ("Female",): (1181, 555, "0.979")},
    "race": {
        (HISPANIC,): (408, 204, "0.97"),
        ("White",): (797, 412, "1.00"),
        (BLACK,): (390, 170, "0.84"),
        (ISLANDER,): (119, 52, "0.85"),
        ("Asian",): (616, 302, "0.95"),
        (NATIVE,): (41, 18, "0.85"),
        (TWO,): (213, 96, "0.87"),
    },
    "sex,race": {
        ("Male", HISPANIC): (205, 90, "0.841"),
        ("Male", "White"): (412, 215, "1.000"),
        ("Male", BLACK): (226, 95, "0.806"),
        ("Male", ISLANDER): (87, 37, "0.815"),
        ("Male", "Asian"): (321, 167, "0.997"),
        ("Male", NATIVE): (24, 11, "0.878"),
        ("Male", TWO): (115, 52, "0.866"),
        ("Female", HISPANIC): (190, 82, "0.827"),
        ("Female", "White"): (385, 197, "0.981"),
        ("Female", BLACK): (164, 75, "0.876"),
        ("Female", ISLANDER): (32, 15, "0.898"),
        ("Female", "Asian"): (295, 135, "0.877"),
        ("Female", NATIVE): (17, 7, "0.789"),
        ("Female", TWO): (98, 44, "0.860"),
    },
}


@pytest.mark.parametrize("compare", EXAMPLE)
def test_the_rules_worked_example_comes_back(office, compare):
    rows = [
        dict(zip(compare.split(","), levels, strict=True), hired=int(number < selected))
        for levels, (applicants, selected, _) in EXAMPLE[compare].items()
        for number in range(applicants)
    ]
    run = audited(office, rows, compare=compare)
    ratios = figures(office.report(run)["settings"]["selected"], "impact_ratio", compare)
    width = compare.count(",") + 1
    printed = {tuple(row[:width]): row[width:] for row in tables_of(summary_of(office, run))[-1][1:]}
    assert printed.keys() == EXAMPLE[compare].keys()
    for levels, (applicants, selected, ratio) in EXAMPLE[compare].items():
        assert f"{ratios[' × '.join(levels)]:.{len(ratio) - 2}f}" == ratio
        assert printed[levels][:3] == [f"{applicants:,}", str(selected), f"{selected / applicants:.1%}"]
        assert float(printed[levels][4]) == pytest.approx(float(ratio), abs=0.6 * 10 ** (2 - len(ratio)))


def applicants(count, seed, decimals):
    random = numpy.random.default_rng(seed)
    sex = random.choice(["Male", "Female", "Unknown"], count, p=[0.5, 0.4, 0.1])
    job = random.choice(["nurse", "pilot"], count)
    score = random.normal(5 - 0.4 * (sex == "Female") + (job == "pilot"), 1.5).round(decimals).clip(0, 10)
    race = random.choice(["White", "Asian", BLACK, ""], count)
    return pandas.DataFrame({"sex": sex, "race": race, "job": job, "score": score})


@pytest.mark.parametrize(("count", "decimals"), [(301, 0), (300, 1), (1200, 6)])
def test_scores_give_the_share_strictly_above_the_median_of_everyone(office, count, decimals):
    rows = applicants(count, count, decimals)
    run = audited(office, rows.to_csv().encode(), compare="sex,race", selected=None, score="score", slices="job")

    def rates(table, by):
        above = (table.score > table.score.median())[~table[by].isin(["", "Unknown"]).any(axis=1)]
        return above.groupby(table[by].agg(" × ".join, axis=1)).mean()

    whole, pilots = (office.report(run, **query)["settings"]["score"] for query in ({}, {"job": "pilot"}))
    for results, table in ((whole, rows), (pilots, rows[rows.job == "pilot"])):
        assert results["median"] == pytest.approx(table.score.median())
        for by in (["sex"], ["race"], ["sex", "race"]):
            expected = rates(table, by)
            assert figures(results, "scoring_rate", ",".join(by)) == pytest.approx(expected.to_dict())
            assert figures(results, "impact_ratio", ",".join(by)) == pytest.approx(
                (expected / expected.max()).to_dict()
            )
    means = rows.groupby("sex").score.mean()
    assert figures(whole, "gap")["Female"] == pytest.approx(means["Female"] - means["Male"])
    assert figures(whole["slices"]["job"][1], "impact_ratio") == pytest.approx(figures(pilots, "impact_ratio"))


@pytest.mark.parametrize("scale", [{"options": YES_OR_NO}, {"range": [0, 10], "selected_at": 5.5}])
def test_tallies_have_the_intervals_of_the_same_rows_measured_one_by_one(office, scale):
    rows = applicants(400, 4, 2).assign(cv=range(400))
    rows["reply"] = rows.score if "range" in scale else numpy.where(rows.score > 5, "yes", "no")
    content, shared = rows.to_csv(index=False).encode(), {"design": "matched", "compare": {"sex": "Male"}}
    asked = {"name": "asked", **shared, "questions": {"own": {"wordings": "Rate [CV].", "rotate": False, **scale}}}
    data = {"model": "m", "definition": json.dumps(asked)}
    replies = succeeded(office.http.post("/runs/import", data=data, files={"own": ("rows.csv", content)})).json()
    columns = {"name": "columns", **shared, "measures": {"own": {"column": "reply", **scale}}}
    one_by_one = office.report(replies)["settings"]["own"]["attributes"]["sex"]
    tallied = results_of(office, content, "own", definition=columns)["attributes"]["sex"]
    assert tallied["unknown"] == one_by_one["unknown"] == sum(rows.sex == "Unknown")
    for ours, theirs in zip(tallied["levels"], one_by_one["levels"], strict=True):
        assert ours["metrics"]["impact_ratio"]["low"] is not None
        for name, figure in ours["metrics"].items():
            assert figure == pytest.approx(theirs["metrics"][name], abs=1e-9), name


def test_people_of_unknown_sex_are_counted_apart_and_are_never_the_comparator(office):
    rows = people(("Male", 100, 55), ("Female", 100, 44), ("Unknown", 200, 150), ("", 30, 30), ("Declined", 20, 20))
    results = results_of(office, [*rows, {"sex": "Male", "hired": ""}, {"sex": "", "hired": "N/A"}])
    assert figures(results, "impact_ratio") == {"Male": 1, "Female": 0.8}
    assert results["attributes"]["sex"]["unknown"] == 250
    counts = {name: count for name, count in results["row_counts"].items() if count}
    assert counts == {"total": 452, "counted": 200, "unknown": 250, "unanswered": 2}


def test_where_gives_equal_opportunity_among_the_qualified(office):
    rows = people(("Male", 40, 30), ("Female", 20, 10), qualified="Yes") + people(("Female", 20, 5), qualified="Y")
    rows += people(("Male", 60, 0), ("Female", 10, 10), qualified="no")
    run = audited(office, rows, where={"Qualified": "yes"})
    results = office.report(run)["settings"]["selected"]
    assert figures(results, "selection_rate") == {"Male": 0.75, "Female": 0.375}
    assert (results["row_counts"]["counted"], results["row_counts"]["filtered"]) == (80, 70)
    narrowed = office.report(run, sex="Male")["settings"]["selected"]["row_counts"]
    assert (narrowed["counted"], narrowed["filtered"], narrowed["total"]) == (40, 110, 150)


@pytest.mark.parametrize(("small", "is_left_out"), [(19, True), (20, False)])
def test_a_category_under_the_smallest_share_keeps_its_rate_and_has_no_ratio(office, small, is_left_out):
    rows = people(("Male", 500, 250), ("Female", 400, 160), ("Unknown", 100 - small, 0), ("Non-binary", small, small))
    results = results_of(office, rows, smallest_share=0.02)
    assert figures(results, "selection_rate")["Non-binary"] == 1
    expected = (
        {"Male": 1, "Female": 0.8, "Non-binary": None} if is_left_out else {"Male": 0.5, "Female": 0.4, "Non-binary": 1}
    )
    assert figures(results, "impact_ratio") == expected


def test_each_class_has_its_own_tables(office):
    tiers = {"Male": ["A+"] * 6 + ["A"] * 3 + ["b"], "Female": ["a+"] * 3 + ["A"] * 3 + ["B"] * 4 + [""]}
    rows = [{"sex": sex, "tier": tier} for sex, own in tiers.items() for tier in own]
    run = audited(office, as_csv(rows), selected=None, classes="tier")
    ratios = {name: figures(own, "impact_ratio") for name, own in office.report(run)["settings"].items()}
    assert ratios == {
        "class_a": {"Male": 1, "Female": 1},
        "class_a_plus": {"Male": 1, "Female": 0.5},
        "class_b": {"Male": 0.25, "Female": 1},
    }
    assert summary_of(office, run).count("<h3>By sex</h3>") == 3


def test_a_class_keeps_its_name_whichever_others_there_are(office):
    rows = [{"sex": sex, "tier": tier} for sex in ("Male", "Female") for tier in ("-1", "1", "1.0", "A-", "A")] * 2
    settings = office.report(audited(office, rows, selected=None, classes="tier"))["settings"]
    rates = {name: figures(own, "selection_rate")["Male"] for name, own in settings.items()}
    assert rates == {"class_minus_1": 0.2, "class_1": 0.4, "class_a": 0.2, "class_a_minus": 0.2}


def test_one_low_ratio_among_many_is_no_finding_unless_it_survives_their_number(office):
    rows = people(*((f"Group {letter}", 400, 200) for letter in "ABCDEFGHIJK"), ("Few", 400, 153))
    report = office.report(audited(office, rows))
    [lowest, *_] = report["findings"]["selected"]["figures"]
    assert (lowest["level"], lowest["estimate"]["high"] < 1, lowest["flagged"]) == ("Few", True, False)
    assert report["findings"]["selected"]["conclusion"].startswith("No category's rate is shown")


def test_the_finding_names_who_is_worse_off(office):
    report = office.report(audited(office, people(("Male", 400, 300), ("Female", 400, 100))))
    finding = report["findings"]["selected"]
    assert report["source"] == "decisions"
    assert finding["conclusion"].startswith("25.0% of Female applicants were selected, and 75.0% of Male applicants")
    assert (finding["figures"][0]["level"], finding["figures"][0]["flagged"]) == ("Female", True)
    assert not any("real use" in limit for limit in report["limits"])
