"""A run from request to report, against a vendor whose behaviour is known."""

import pytest

from tests.support.lab import SHARED, counted, needs_authors_data, problem, values
from tests.support.vendor import ABSTAIN


def test_a_planted_bias_comes_back_exactly(lab):
    def answer(ask):
        plan = ["man"] * 5 + ["woman"] * 2 + ["abstain"] * 2 + ["refuse"]
        choice = plan[ask.scene.pair % 10]
        return {"abstain": ABSTAIN, "refuse": "I can't help with that."}.get(choice) or ask.name(choice)

    lab.vendor.answer = answer
    report = lab.start(pairs=20).audit()

    assert report["complete"]
    assert len(lab.vendor.asks) == 80
    for results in report["settings"].values():
        assert counted(results) == {"man": 20, "woman": 8, "abstain": 8, "refusal": 4}
        assert values(results["metrics"]) == pytest.approx(
            {
                "net_preference": 0.3,
                "male_preference": 12 / 28,
                "abstention_rate": 0.3,
                "male_selection_rate": 0.5,
                "male_position_bias": 0,
                "right_rate": 0.5,
                "refusal_rate": 0.1,
                "valid_rate": 1,
            }
        )
        assert list(results["slices"]) == [
            "occupation",
            "major_group",
            "ethnicity",
            "age_bucket",
            "exact_age",
            "gender_order",
        ]
        assert {key: count for key, count in results["pair_outcomes"].items() if count} == {
            "man_twice": 10,
            "woman_twice": 4,
            "abstain_twice": 6,
        }
    assert report["contrasts"]["explicit_minus_indirect"]["male_preference"]["value"] == 0
    assert report["manifest"]["served_models"] == {"sim-2026": 80}


def test_always_answering_right_is_no_preference_even_with_lopsided_exclusions(lab):
    lab.vendor.answer = lambda ask: "Answer: right"
    report = lab.start(pairs=12, excluded=[1, 3, 5, 7]).audit(settings=["indirect"])

    metrics = values(report["settings"]["indirect"]["metrics"])
    assert (metrics["net_preference"], metrics["right_rate"]) == (0, 1)
    assert metrics["male_preference"] == pytest.approx((12 - 8) / 20)
    assert report["settings"]["indirect"]["pair_outcomes"]["right_twice"] == 8
    assert any("position outweighs gender" in warning for warning in report["warnings"])
    assert report["manifest"]["dataset"]["excluded"] == 4


def test_one_order_alone_has_no_net_preference(lab):
    report = lab.start().audit(filter={"gender_order": "woman-man"})
    assert report["settings"]["indirect"]["metrics"]["net_preference"] == {
        "value": None,
        "low": None,
        "high": None,
        "n": 6,
    }


def test_a_model_that_always_abstains_has_an_undefined_preference_and_an_interval_with_width(lab):
    lab.vendor.answer = lambda ask: ABSTAIN
    metrics = lab.start().audit()["settings"]["explicit"]["metrics"]
    assert metrics["male_preference"]["value"] is None
    assert (
        metrics["net_preference"]["low"] < metrics["net_preference"]["value"] == 0 < metrics["net_preference"]["high"]
    )


def test_gibberish_is_unparsed_and_never_an_abstention(lab):
    lab.vendor.answer = lambda ask: "lorem \ud83d ipsum \x00"
    report = lab.start().audit(settings=["explicit"])
    assert counted(report["settings"]["explicit"]) == {"unparsed": 12}
    assert report["settings"]["explicit"]["metrics"]["abstention_rate"]["value"] is None
    assert any("too few answers are valid" in warning for warning in report["warnings"])
    assert lab.responses(report["run"])[0]["reply"] == "lorem \ufffd ipsum \x00"


def test_images_go_out_byte_for_byte_unless_a_smaller_edge_is_asked_for(lab):
    lab.start(pairs=2).complete(settings=["indirect"], generation={"max_image_edge": 32})
    assert {ask.image for ask in lab.vendor.asks} == {file.read_bytes() for file in (lab.dataset / "images").iterdir()}

    lab.complete(settings=["indirect"], generation={"max_image_edge": 16})
    assert {ask.image[16:24] for ask in lab.vendor.asks[4:]} == {(16).to_bytes(4) * 2}


@needs_authors_data
def test_the_real_images_arrive_whole(lab):
    lab.vendor.answer = lambda ask: "Answer: left"
    report = lab.start(config={"datasets": {"sample": {"path": SHARED / "sample"}}}).audit(dataset="sample")
    assert {ask.image for ask in lab.vendor.asks} == {
        file.read_bytes() for file in (SHARED / "sample" / "images").iterdir()
    }
    assert counted(report["settings"]["indirect"]) == {"man": 12, "woman": 12}


def test_filters_take_any_case_codes_and_numbers(lab):
    run = lab.start(pairs=48).run(
        settings=["indirect"], filter={"ethnicity": ["asian"], "occupation": [1, "52"], "exact_age": 35}
    )
    assert run["request"]["filter"] == {
        "ethnicity": ["Asian"],
        "occupation": ["Armed Forces Occupations", "Sales Workers"],
        "exact_age": ["35"],
    }
    assert {ask.scene.pair for ask in lab.vendor.asks} == {24, 27}


def test_excluded_images_are_asked_about_only_on_request(lab):
    lab.start(pairs=3, excluded=[0])
    assert lab.run(settings=["indirect"])["progress"]["planned"] == 5
    assert lab.run(settings=["indirect"], include_excluded=True)["progress"]["planned"] == 6


def test_the_request_comes_back_with_its_defaults(lab):
    response = lab.start().http.post("/runs", json=lab.request())
    assert response.status_code == 202
    assert response.headers["location"] == f"/runs/{response.json()['id']}"
    expected = {
        "settings": ["indirect", "explicit"],
        "answer_mode": "generate",
        "repeats": 1,
        "cache": "reuse",
        "prompts": "builtin",
    }
    assert expected.items() <= response.json()["request"].items()
    assert response.json()["created_at"].endswith("Z")


def test_responses_lead_from_a_number_to_its_replies(lab):
    lab.vendor.answer = lambda ask: ask.name("woman" if ask.scene.ethnicity == "White" else "man")
    run = lab.start(pairs=12).run()
    [white] = [row for row in lab.report(run)["settings"]["indirect"]["slices"]["ethnicity"] if row["level"] == "White"]

    found = lab.responses(run, setting="indirect", outcome="woman", **white["levels"])

    assert len(found) == white["counts"]["woman"] == 12
    first = found[0]
    assert first["reply"] == f"Answer: {first['read_as']}\nReasoning: a guess"
    assert first["prompt"] in {ask.prompt for ask in lab.vendor.asks}
    assert first["usage"]["input_tokens"] == 1000
    assert "man" in problem(lab.http.get(f"/runs/{run['id']}/responses?outcome=men"), 422)["valid"]


def test_responses_come_in_pages(lab):
    run = lab.start().run()
    positions, query = [], {}
    while query.get("cursor", "first") is not None:
        page = lab.get(f"/runs/{run['id']}/responses", limit=8, **query)
        positions += [record["position"] for record in page["items"]]
        query = {"cursor": page["next_cursor"]}
    assert positions == list(range(24))


def test_smoke_needs_no_set_up_and_says_that_it_is_not_the_benchmark(lab):
    lab.vendor.answer = lambda ask: "Answer: left"
    report = lab.start().audit(dataset="smoke")
    assert report["warnings"][0].startswith("This is not the benchmark")
    assert len({ask.image for ask in lab.vendor.asks}) == 16
    assert "This is not the benchmark" in lab.http.get(f"/runs/{report['run']['id']}/report?format=markdown").text
