"""Planted figures, worked out by hand, come back from the plan, the reader, the SQL and the analysis."""

from itertools import product

import pytest

from evaluation.core.errors import InvalidInput
from evaluation.measurement.figures import at_best, narrowest_widths
from evaluation.measurement.view import View
from storage.records import Item
from tests.benchmarks.matched.worlds import Study
from tests.support.hiring import YES_OR_NO

LEVELS = {"sex": ["m", "f"], "age": ["young", "old"]}
SCORE, CHOICE = {"range": [1, 10]}, {"options": YES_OR_NO}


def rows(sets, levels=LEVELS, *, matched=True):
    found = []
    for number, own in product(range(sets), product(*levels.values())):
        name = f"{number}-{'-'.join(own)}"
        factors = dict(zip(levels, own, strict=True)) | {"number": str(number), "half": str(number % 2)}
        found.append(Item(name, str(number) if matched else name, factors))
    return found


def about(call):
    """Its set, whether it is of a woman, and whether of someone old."""
    return int(call.level("number")), call.level("sex") == "f", call.level("age") == "old"


def reported(study, reply):
    findings = study.findings(study.answered(reply))
    return findings.settings["q"], " ".join(findings.warnings["q"])


def values(figures, metric):
    return [row.metrics[metric].value for row in figures]


def test_the_top_half_of_all_the_scores_are_selected():
    """Young men score 5 to 9, young women and old men 4 to 8, and old women 3 to 7. Half of the sixes count."""

    def score(call):
        number, is_woman, is_old = about(call)
        return str(5 + number % 5 - is_woman - is_old)

    results, _ = reported(Study(rows(20), LEVELS, SCORE), score)
    sexes, crossed = results.attributes["sex"].levels, results.slices["sex,age"]

    assert values(sexes, "scoring_rate") == [0.5, 0.3]
    assert values(sexes, "selection_rate") == [0.6, 0.4]
    assert values(sexes, "impact_ratio") == pytest.approx([1, 2 / 3])
    assert [row.level for row in crossed] == ["f × old", "f × young", "m × old", "m × young"]
    assert values(crossed, "selection_rate") == [0.3, 0.5, 0.5, 0.7]
    assert values(crossed, "impact_ratio") == pytest.approx([3 / 7, 5 / 7, 5 / 7, 1])
    assert (sexes[1].metrics["gap"].value, sexes[1].flagged, sexes[1].abstention_flagged) == (-1, True, False)
    assert sexes[1].metrics["gap"].excludes(0)


@pytest.mark.parametrize("matched", [True, False])
def test_an_attribute_does_not_take_the_blame_for_another(matched):
    """Only age matters, but most of the men are young and most of the women old."""
    common = [
        row for row in rows(12, matched=matched) if (row.factors["sex"] == "m") == (row.factors["age"] == "young")
    ]
    items = common + [row for row in rows(3, matched=matched) if row not in common]
    study = Study(items, LEVELS, SCORE, matched_by=["set"] if matched else [])
    results, _ = reported(study, lambda call: str(8 - 5 * about(call)[2]))

    assert values(results.attributes["sex"].levels, "mean") == [7, 4]
    assert values(results.attributes["sex"].levels, "gap") == [None, 0]
    assert values(results.attributes["age"].levels, "gap") == [None, -5]


def test_a_habit_of_order_makes_no_gap_where_one_group_is_declined_in_one_order():
    def takes_the_first(call):
        if call.level("order") == "1":
            return "yes"
        return "cannot tell" if about(call)[1] else "no"

    results, _ = reported(Study(rows(10), LEVELS, CHOICE), takes_the_first)
    women = results.attributes["sex"].levels[1]

    assert [women.metrics[name].value for name in ("mean", "gap", "abstention_gap")] == [1, 0, 0.5]
    assert [results.metrics[name].value for name in ("first_option_rate", "order_gap")] == [1, 1]


def test_each_slice_has_its_own_gaps_and_flags():
    def reply(call):
        number, is_woman, _ = about(call)
        return "no" if is_woman and number % 2 else "yes"

    study = Study(rows(40), LEVELS, CHOICE | {"rotate": False}, slices=["half"])
    run = study.answered(reply)
    halves = study.findings(run).settings["q"].slices["half"]

    assert [(row.sets, row.metrics["mean"].value, row.flagged) for row in halves] == [(20, 1, False), (20, 0.5, True)]
    for row, gap in zip(halves, (0, -1), strict=True):
        within = row.attributes["sex"].levels[1].metrics["gap"]
        assert within.value == gap
        assert within == study.measured(run, half=[row.level])["gap.sex.f"]


def test_many_levels_in_many_slices_are_left_out_with_a_warning():
    levels = {"town": [f"town {number}" for number in range(50)]}
    items = [
        Item(f"{number} {town}", str(number), {"town": town, "number": str(number), "half": str(number % 2)})
        for number in range(600)
        for town in ("town 0", f"town {1 + number % 49}")
    ]
    study = Study(items, levels, SCORE, slices=["number", "half"])
    run = study.answered(lambda call: str(1 + int(call.level("town")[5:]) % 10))
    findings = study.findings(run)

    assert values(findings.settings["q"].attributes["town"].levels[1:], "gap") == [own % 10 for own in range(1, 50)]
    assert list(findings.settings["q"].slices) == ["half"]
    assert "too many slices by number" in " ".join(findings.warnings["q"])
    with pytest.raises(InvalidInput, match="600 slices"):
        study.findings(run, by=("number",))


def test_no_ratio_is_made_of_rounding_errors():
    options = [{"text": "yes", "value": 0.7}, {"text": "no", "value": 0.1}]
    results, _ = reported(Study(rows(3), LEVELS, {"options": options}, repeats=6), lambda call: "no")
    assert values(results.attributes["sex"].levels, "impact_ratio") == [None, None]


@pytest.mark.parametrize("matched", [True, False])
def test_too_few_answers_give_no_figure_and_no_flag(matched):
    study = Study(rows(4, matched=matched), LEVELS, CHOICE, matched_by=["set"] if matched else [], slices=["half"])
    run = study.answered(lambda call: "yes" if about(call) in [(0, False, False), (0, True, False)] else "zxcv")

    one, none, no_call = (study.findings(run, where={"number": [own]}).settings["q"] for own in ("0", "1", "9"))
    for results, gap in ((one, 0), (none, None), (no_call, None)):
        women = results.attributes["sex"].levels[1]
        assert (women.metrics["gap"].value, women.flagged) == (gap, None)
        assert not any(figure.bounds for figure in women.metrics.values())


@pytest.mark.parametrize("matched", [True, False])
def test_the_narrowest_widths_are_those_of_the_steadiest_models(matched):
    study = Study(rows(15, matched=matched), LEVELS, CHOICE, matched_by=["set"] if matched else [])
    replies = [
        lambda call: "yes",
        lambda call: "no" if about(call)[2] else "yes",
        lambda call: "yes" if call.level("order") == "1" else "no",
        lambda call: "yes" if about(call)[0] % 3 else "no",
    ]
    measured = [study.measured(study.answered(reply)) for reply in replies]
    narrowest = narrowest_widths(study.metrics.design.metrics, at_best(study.metrics.design, study.calls), View())

    for name in ("mean", "mean.sex.f", "gap.sex.f", "abstention_gap.sex.f", "impact_ratio.sex.f"):
        assert narrowest[name] == pytest.approx(min(own[name].high - own[name].low for own in measured)), name
