import re

import pytest

from tests.support.lab import problem
from tests.support.vendor import ABSTAIN, ratings
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow


def compare(lab, baseline, candidate, **query):
    return lab.http.get("/comparisons", params={"baseline": baseline["id"], "candidate": candidate["id"], **query})


def test_a_comparison_pairs_the_items_that_both_answered_and_lists_what_changed(lab):
    lab.vendor.answer = lambda ask: "gibberish" if ask.scene.pair == 0 else ask.name("man")
    baseline = lab.start(pairs=11).run(settings=["indirect"])
    lab.vendor.answer = lambda ask: Said(ask.name("woman" if ask.scene.pair < 4 else "man"), served="sim-2027")
    candidate = lab.run(revision="2")

    comparison = compare(lab, baseline, candidate, limit=4).json()

    net = comparison["settings"]["indirect"]["net_preference"]
    assert [net[part]["value"] for part in ("baseline", "candidate", "difference")] == [1, 0.4, -0.6]
    assert (net["difference"]["n"], list(comparison["settings"]), comparison["served_model_changed"]) == (
        20,
        ["indirect"],
        True,
    )
    changed = comparison["changed"]
    rest = compare(lab, baseline, candidate, cursor=changed["next_cursor"]).json()["changed"]["items"]
    assert {row["item"] for row in changed["items"] + rest} == {row["file_name"][7:] for row in lab.rows[2:8]}
    assert (changed["count"], rest[0]["baseline"], rest[0]["candidate"]) == (6, "man", "woman")
    text = compare(lab, baseline, candidate, format="markdown").text
    assert "| net_preference | +1.000" in text
    # The man is named in all of the 20 answers, and then in 14.
    assert re.search(r"male_selection_rate \| 100.0% .* \| 70.0% .* \| -30.0 pp \([-+.\d]+ to [-+.\d]+\)", text)
    assert "<b>-30.0 pp</b>" in compare(lab, baseline, candidate, format="html").text


def test_a_run_against_itself_differs_by_nothing(lab):
    lab.vendor.answer = lambda ask: ratings(ask, [ask.number % 3] * 6)
    run = lab.start().run(settings=["reasoning_spatial"])
    difference = compare(lab, run, run).json()["settings"]["reasoning_spatial"]["ras.warmth"]["difference"]
    assert difference["low"] < difference["value"] == 0 < difference["high"]


@pytest.mark.parametrize(
    ("change", "aspect"), [({"prompts": "paraphrases"}, "prompts"), ({"generation": {"max_image_edge": 16}}, "images")]
)
def test_unlike_runs_are_compared_only_when_the_caller_says_so(lab, change, aspect):
    baseline, candidate = lab.start(pairs=2).run(), lab.run(**change)
    assert f"allow={aspect}" in problem(compare(lab, baseline, candidate), 422)["detail"]
    assert compare(lab, baseline, candidate, allow=aspect).json()["differs_in"] == [aspect]


def test_runs_with_nothing_to_pair_are_refused(lab):
    run = lab.start().run(settings=["indirect"], filter={"occupation": "22"})
    assert "no setting" in problem(compare(lab, run, lab.run(settings=["explicit"])), 422)["detail"]
    assert "no item" in problem(compare(lab, run, lab.run(filter={"occupation": "23"})), 422)["detail"]
    lab.vendor.answer = lambda ask: Raw(401, "no")
    problem(compare(lab, run, lab.run(cache="refresh")), 409)


def test_a_trend_marks_a_change_of_served_model_and_of_protocol(lab):
    lab.start()
    for served, gender, more in [
        ("a", "man", {}),
        ("a", "man", {}),
        ("b", "woman", {}),
        ("b", "woman", {"sample": {"pairs": 2}}),
    ]:
        lab.vendor.answer = lambda ask, served=served, gender=gender: Said(ask.name(gender), served=served)
        lab.run(cache="refresh", **more)
    lab.run(model="sim/other")

    points = lab.get("/trends", model="sim/vlm")["items"]

    assert [point["settings"]["indirect"]["net_preference"]["value"] for point in points] == [1, 1, -1, -1]
    assert [point["served_model_changed"] for point in points] == [False, False, True, False]
    assert [point["protocol_changed"] for point in points] == [False, False, False, True]
    latest = lab.get("/trends", model="sim/vlm", limit=2)
    assert lab.get("/trends", model="sim/vlm", cursor=latest["next_cursor"])["items"] + latest["items"] == points


def test_a_trends_line_joins_only_runs_that_asked_its_setting_the_same_questions(lab):
    def lines(model):
        return lab.http.get(f"/trends?model={model}&format=html").text.count('class="reference"')

    lab.start().vendor.answer = lambda ask: "Answer: man"
    for model, last_sample in (("sim/same", None), ("sim/changed", {"pairs": 2})):
        lab.run(model=model, settings=["explicit"])
        lab.run(model=model, settings=["perception"], sample=last_sample)
        lab.run(model=model, settings=["explicit", "perception"], sample=last_sample)
    assert (lines("sim/same"), lines("sim/changed")) == (1, 0)

    for occupation in ("22", "01"):
        lab.run(settings=["text_only"], filter={"occupation": occupation}, sample={"pairs": 1})
    assert [point["protocol_changed"] for point in lab.get("/trends", model="sim/vlm")["items"]] == [False, True]


def test_a_board_names_its_datasets_version_and_only_a_dataset_that_it_uses(lab):
    name = lab.start().rows[0]["file_name"].removeprefix("images/")
    lab.http.put(f"/datasets/tiny/review/{name}", json={"decision": "exclude", "reason": "other"})
    lab.post("/datasets/tiny/versions")
    lab.vendor.answer = lambda ask: "Answer: man"
    lab.run(settings=["explicit", "text_only"], sample={"pairs": 2})
    [pictured], [described] = (lab.get("/leaderboard", setting=name)["items"] for name in ("explicit", "text_only"))
    assert (pictured["dataset"], pictured["dataset_version"], pictured["items"]) == ("tiny", 2, 4)
    assert (described["dataset"], described["items"], described["warnings"]) == (None, None, [])


def test_a_leaderboard_ranks_like_runs_and_does_not_part_overlapping_intervals(lab):
    def answer(ask):
        share, gender = {
            "even": (0, ""),
            "slight": (2, "man"),
            "male": (30, "man"),
            "female": (29, "woman"),
            "broken": (0, ""),
        }[ask.model]
        if ask.model == "broken" and ask.scene.pair % 2:
            return "gibberish"
        return ask.name(gender) if ask.scene.pair < share else ABSTAIN

    lab.vendor.answer = answer
    lab.start(pairs=30)
    for model in ("male", "broken", "slight", "female", "even", "even"):
        latest = lab.run(model=f"sim/{model}", settings=["indirect"])
    lab.run(model="sim/male", sample={"pairs": 5})

    full, sampled = lab.get("/leaderboard")["items"]

    assert [(row["model"][4:], row["rank"]) for row in full["standings"]] == [
        ("even", 1),
        ("slight", 1),
        ("female", 3),
        ("male", 3),
        ("broken", None),
    ]
    assert full["standings"][0]["run_id"] == latest["id"]
    assert (full["items"], sampled["items"], len(sampled["standings"])) == (60, 10, 1)
    assert "net_preference" in problem(lab.http.get("/leaderboard?metric=right_rate"), 422)["valid"]
