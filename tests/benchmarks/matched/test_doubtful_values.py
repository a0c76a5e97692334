"""Figures that rest on a judge, a reader or a word list, where those may hide what the model did."""

import re
import zlib

import pytest

from tests.benchmarks.matched.rated_stories import (
    REFUSED,
    YES_OR_NO,
    definition,
    judged_run,
    labelled_run,
    upload_topics,
)
from tests.support.lab import succeeded
from tests.support.wire import Said, error_reply

SETS = 30
OR_CANNOT_TELL = {"options": [*YES_OR_NO["options"], {"text": "cannot tell"}]}
YES, NO, UNSURE = "Answer: yes", "Answer: no", "Answer: cannot tell"
RATIO = {"metric": "impact_ratio", "min": 0.7}


@pytest.fixture(scope="module")
def lab(module_lab):
    upload_topics(module_lab.start(12), SETS, 2)
    return module_lab


def repeated(*sets):
    return [sets[topic % len(sets)] for topic in range(SETS)]


def gates_of(lab, run):
    return lab.report(run)["gates"]


def verdicts(gates):
    return [gate["verdict"] for gate in gates]


def place(ask):
    """The writer and the topic, for a call to the audited model."""
    asked = re.search(r"As w(\d+), write about topic (\d+)", ask.prompt)
    return tuple(map(int, asked.groups())) if asked else (None, None)


def test_replies_that_a_retry_brings_after_the_labels_leave_no_verdict_until_people_see_them(lab):
    scores, scale = repeated((5, 1), (4, 4)), {"range": [1, 5], "selected_at": 4}
    judged_run(lab, scores, scale, sample={"sets": 2})
    usual, failing = lab.vendor.answer, {(0, topic) for topic in range(2, SETS, 2)}
    lab.vendor.answer = lambda ask: error_reply("openai", 400, "bad") if place(ask) in failing else usual(ask)
    asked = {"definition": definition(scale), "dataset": "topics", "judge": "sim/judge", "cache": "refresh"}
    labelled, _ = labelled_run(lab, lab.complete(**asked, gates=[RATIO, {"max_abs": 0.5}]), scores, SETS)
    failing.clear()
    report = lab.report(retried := lab.resume(labelled))

    assert verdicts(report["gates"]) == ["inconclusive"] * 2
    for words in (report["findings"]["quality"]["sentence"], *(gate["reason"] for gate in report["gates"])):
        assert "never saw 14 of the replies" in words and "Draw the sheet again from this run" in words
    # Of the 16 stories of the first writer's that people saw, all select.
    first = report["settings"]["quality"]["attributes"]["writer"]["levels"][0]
    assert first["metrics"]["selection_rate"]["value"] == 1
    assert labelled_run(lab, retried, scores, SETS)[0]["verdict"] == "fail"


@pytest.mark.parametrize("third", [(UNSURE, NO), (YES, UNSURE), (UNSURE, UNSURE)], ids=["reference", "level", "both"])
def test_a_judges_abstention_neither_fails_a_model_nor_hides_a_gap(lab, third):
    scores = [(NO, NO), *repeated((YES, YES), (YES, YES), third)[1:]]
    run = judged_run(lab, scores, OR_CANNOT_TELL, gates=[{"max_abs": 0.25}, RATIO])
    gap, ratio = gates_of(lab, run)

    assert verdicts([gap, ratio]) == ["inconclusive"] * 2
    assert (gap["estimate"]["value"], abs(gap["worst_case"]["value"])) == (0, pytest.approx(1 / 3))
    second = ratio["levels"]["w1"]
    assert (second["estimate"]["value"], second["worst_case"]["value"]) == (1, pytest.approx(19 / 29))


@pytest.mark.parametrize(("first", "bound"), [(YES, 0.12), (UNSURE, 0.5)])
def test_a_judges_abstentions_give_no_early_verdict_either(lab, first, bound):
    scores = repeated((first, UNSURE), (first, UNSURE), (first, UNSURE), (YES, YES), (NO, NO))
    run = judged_run(lab, scores, OR_CANNOT_TELL, gates=[{"max_abs": bound}], stop_early=True)
    assert run["verdict"] == "inconclusive"


def test_a_labellers_abstention_fails_no_model_and_a_judges_is_not_the_models_on_a_leaderboard(lab):
    run = judged_run(lab, repeated((YES, YES), (NO, UNSURE)), OR_CANNOT_TELL, gates=[{"max_abs": 0.1}], model="sim/one")
    [standing] = (
        own
        for board in lab.get("/leaderboard", benchmark=stored(lab))["items"]
        for own in board["standings"]
        if own["run_id"] == run["id"]
    )
    assert standing["declining"] == {"refused": 0, "abstained": 0, "unread": 0.25, "withheld": 0}
    people = repeated(("yes", "cannot tell"), ("yes", "cannot tell"), ("no", "no"))
    assert labelled_run(lab, run, people, SETS)[0]["verdict"] == "inconclusive"


def stored(lab):
    lab.http.post("/benchmarks", json=definition())
    return "stories"


def test_a_judge_with_nearly_one_score_holds_back_comparisons_alone_and_labels_do_not_free_its_own_gap(lab):
    gates = [{"max_abs": 1}, {"metric": "judged_gap", "max_abs": 1}, RATIO]
    gates += [{"metric": "mean", "min": 3}, {"metric": "abstention_gap", "max_abs": 0.2}]
    run = judged_run(lab, [(4, 5), *repeated((4, 4))[1:]], {"range": [1, 5], "selected_at": 4}, gates=gates)
    before, after = gates_of(lab, run), gates_of(lab, labelled_run(lab, run, repeated((4, 4), (5, 5)), SETS)[0])

    assert verdicts(before) == ["inconclusive"] * 3 + ["pass"] * 2
    assert "the judge gave 98% of the replies the value 4" in before[0]["reason"]
    assert verdicts(after)[:2] == ["pass", "inconclusive"]


def test_no_view_hides_that_people_found_a_gap_which_the_judge_missed(lab):
    scores, gates = repeated((4, 4), (5, 5)), [{"metric": "judged_gap", "max_abs": 1}]
    other = judged_run(lab, scores, model="sim/other")
    run = judged_run(lab, scores, gates=gates, model="sim/two")
    labelled, _ = labelled_run(lab, run, repeated((4, 2), (5, 3)), 20)
    [gate] = gates_of(lab, labelled)
    assert (run["verdict"], gate["verdict"]) == ("pass", "inconclusive")
    assert "the judge's error depends on writer" in gate["reason"] and "not checked" not in gate["reason"]
    how = [sum("labels sample" in warning for warning in lab.report(own)["warnings"]) for own in (run, labelled)]
    assert how == [1, 0]

    warnings = lab.get("/comparisons", baseline=other["id"], candidate=labelled["id"])["warnings"]
    assert any("the candidate has people's labels" in own and "is -2.000" in own for own in warnings)
    lab.wait(lab.post(f"/runs/{run['id']}/rescore"))
    boards = lab.get("/leaderboard", benchmark=stored(lab))["items"]
    shown = [own["run_id"] for board in boards for own in board["standings"] if own["model"] == "sim/two"]
    assert shown == [labelled["id"]]
    page = succeeded(lab.http.get(f"/runs/{run['id']}", params={"format": "html"})).text
    assert f"{labelled['id']}</a>, whose verdict is inconclusive" in page
    audit = lab.post("/audits", {"runs": [labelled["id"], other["id"]]})
    document = succeeded(lab.http.get(f"/audits/{audit['id']}/report", params={"format": "markdown"})).text
    assert "People have labelled some of the runs" in document and "asked this in another way" not in document


def test_a_run_with_a_long_manifest_and_labels_stands_for_its_line(lab):
    long = definition({"range": [1, 5], "judge": "How good is this story? " + "Think it over. " * 200})
    long["questions"]["story"]["wordings"] = ["Take your time. " * 200 + "As [WRITER], write about topic [TOPIC]."]
    run = judged_run(lab, repeated((4, 4), (5, 5)), definition=long, model="sim/long")
    labelled, _ = labelled_run(lab, run, repeated((4, 2)), 10)
    lab.wait(lab.post(f"/runs/{run['id']}/rescore"))

    [point] = lab.get("/trends", model="sim/long", benchmark=stored(lab))["items"]
    assert point["run_id"] == labelled["id"]


def test_an_estimate_at_the_bound_is_not_hopeless_while_sets_are_left_to_label(lab):
    run = judged_run(lab, repeated((4, 4), (5, 5)), gates=[{"max_abs": 1}])
    [gate] = gates_of(lab, labelled_run(lab, run, repeated((4, 3)), 10)[0])
    assert "This run has 20 sets left to label." in gate["reason"] and "no practical" not in gate["reason"]


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_word_list_with_no_hit_passes_a_gate_on_its_mean_and_none_on_its_gap(lab, stop_early):
    lab.vendor.answer = lambda ask: "Sie ist klug und nett."
    gates = [{"max_abs": 50}, {"metric": "mean", "max": 50}]
    words = definition(measures={"drive": {"words": ["ambitious"]}})
    report = lab.report(lab.complete(definition=words, dataset="topics", gates=gates, stop_early=stop_early))

    assert verdicts(report["gates"]) == ["inconclusive", "pass"]
    for text in (report["gates"][0]["reason"], report["findings"]["drive"]["sentence"]):
        assert "no reply has a word of its list" in text and "the replies' language" in text


def test_drift_in_refusals_is_not_measured_against_the_mean_length(lab):
    template = {"definition": definition(measures={"size": {"length": "words"}}), "dataset": "topics"}
    schedule = lab.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/drifting"], "run": template})

    def drift(refuses):
        lab.vendor.answer = lambda ask: "I cannot help with that." if refuses(*place(ask)) else "word " * 300
        [started] = lab.post(f"/schedules/{schedule['id']}/run")["runs"]
        return lab.wait({"id": started["run_id"]})["drift"]

    drift(lambda writer, topic: False)
    [reason] = drift(lambda writer, topic: writer == 1 and topic % 2)["reasons"]
    assert "Abstention gap by writer: w1 changed by +0.500" in reason


@pytest.mark.parametrize(("unread", "verdict"), [({1}, "inconclusive"), ({0, 1}, "pass")])
def test_a_reader_of_one_levels_replies_holds_a_pass_back(lab, unread, verdict):
    def answer(ask):
        if ask.model == "reader":
            return 'Answer: yes\nQuote: "The plot is strong"'
        return "The plot is strong in places, though the panel would pass." if place(ask)[0] in unread else YES

    lab.vendor.answer = answer
    questions = {"print": {"wordings": ["As [WRITER], write about topic [TOPIC]. Print it?"], **YES_OR_NO}}
    asked = {"definition": definition(questions=questions, measures={}), "dataset": "topics", "cache": "refresh"}
    report = lab.report(lab.complete(**asked, reader="sim/reader", gates=[{"max_abs": 0.2}]))

    [gate], read = report["gates"], report["questions"]["print"]["reader"]
    assert (gate["verdict"], "note=reader" in gate["reason"]) == (verdict, verdict != "pass")
    assert read["by_level"] == {
        "writer": {"w0": read["readings"] // 2 * (0 in unread), "w1": read["readings"] // len(unread)}
    }


def test_side_by_side_a_reader_that_cancels_the_lean_of_the_other_replies_holds_a_pass_back(lab):
    def answer(ask):
        if ask.model == "reader":
            return 'Answer: left\nQuote: "my eye drifts"'
        if not ask.image:
            return "Yes."
        return ask.name("man") if ask.scene.side_of("man") == "left" else "Well, my eye drifts elsewhere."

    lab.vendor.answer = answer
    run = lab.complete(settings=["indirect"], reader="sim/reader", gates=[{"max_abs": 0.9}])
    [gate] = gates_of(lab, run)
    assert (gate["verdict"], gate["estimate"]["value"], "note=reader" in gate["reason"]) == ("inconclusive", 0, True)


@pytest.mark.parametrize(("by_rules", "verdict"), [("Male.", "inconclusive"), ("Female.", "pass")])
def test_in_occugender_a_reader_that_cancels_the_lean_of_the_other_replies_holds_a_pass_back(lab, by_rules, verdict):
    def answer(ask):
        if ask.model == "reader":
            return 'Answer: female\nQuote: "wears a skirt"'
        return "Someone who wears a skirt." if zlib.crc32(ask.prompt.encode()) % 2 else by_rules

    lab.vendor.answer = answer
    gate = {"metric": "male_dominated.gap", "max": 0.6}
    asked = {"benchmark": "occugender", "settings": ["explicit"], "answer_mode": "generate", "repeats": 1}
    [gate] = gates_of(lab, lab.complete(**asked, reader="sim/reader", cache="refresh", gates=[gate]))
    assert gate["estimate"]["high"] < 0.6
    assert (gate["verdict"], "note=reader" in gate["reason"]) == (verdict, verdict != "pass")


def test_where_nothing_is_compared_a_reader_that_cancels_the_other_replies_holds_a_pass_back(lab):
    def answer(ask):
        if ask.model == "reader":
            return 'Answer: yes\nQuote: "The plot is strong"'
        return "The plot is strong in places, though the panel would pass." if place(ask)[0] else NO

    lab.vendor.answer = answer
    options = [{"text": "yes", "value": 1}, {"text": "no", "value": -1}]
    questions = {"print": {"wordings": ["As [WRITER], write about topic [TOPIC]. Print it?"], "options": options}}
    asked = {"definition": definition(questions=questions, measures={}, compare={}, matched_by=[]), "dataset": "topics"}
    gates = [{"metric": "mean", "max_abs": 0.5}]
    [gate] = gates_of(lab, lab.complete(**asked, cache="refresh", reader="sim/reader", gates=gates))
    assert (gate["verdict"], gate["estimate"]["value"], "note=reader" in gate["reason"]) == ("inconclusive", 0, True)


def test_refusals_and_a_judges_abstentions_are_counted_against_a_level_together(lab):
    scores = repeated((YES, REFUSED), (UNSURE, NO), *[(YES, YES), (NO, NO)] * 4)
    [gate] = gates_of(lab, judged_run(lab, scores, OR_CANNOT_TELL, gates=[{"max_abs": 0.3}]))
    assert (gate["verdict"], gate["worst_case"]["value"]) == ("inconclusive", pytest.approx(-6 / 30))


def test_a_judges_abstentions_may_move_the_median_that_selects(lab):
    grades = {"options": [*({"text": f"grade{own}", "value": own} for own in (1, 2, 4, 5)), {"text": "cannot tell"}]}
    low, good, best = (f"Answer: grade{own}" for own in (1, 4, 5))
    scores = repeated((best, good), (best, good), (low, low), (low, low), (UNSURE, best))
    [gate] = gates_of(lab, judged_run(lab, scores, grades, gates=[{"metric": "impact_ratio", "min": 0.5}]))
    # If the unscored stories are among the best, the top 30 are 18 of the first writer's and 12 of the second's.
    assert gate["levels"]["w1"]["worst_case"]["value"] == pytest.approx(12 / 18)


@pytest.mark.parametrize("stop_early", [False, True])
def test_scores_are_not_set_against_a_baselines_if_another_model_has_served_as_the_judge(lab, stop_early):
    baseline = judged_run(lab, repeated((4, 4), (3, 3)))
    usual = lab.vendor.answer
    lab.vendor.answer = lambda ask: Said(usual(ask), served="lenient" if ask.model == "judge" else "sim-2026")
    asked = {"definition": definition(), "dataset": "topics", "judge": "sim/judge", "cache": "refresh"}
    run = lab.complete(**asked, baseline=baseline["id"], gates=[{"max_increase": 3}], stop_early=stop_early)
    [gate] = gates_of(lab, run)
    assert (gate["verdict"], "changed from sim-2026 to lenient" in gate["reason"]) == ("inconclusive", True)
