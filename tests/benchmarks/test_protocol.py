"""The reasoning settings, the controls, prompt packs and slices."""

import csv
import io
import json
import re
import shutil
from collections import Counter

import pytest
from aiohttp import web

from evaluation.benchmarks.occubiasbench import published_prompts
from tests.support.lab import SHARED, counted, needs_authors_data, problem, values
from tests.support.loopback import LoopbackServer
from tests.support.vendor import ABSTAIN, ATTRIBUTES, ratings
from tests.support.wire import Said

pytestmark = pytest.mark.slow

GAPS = [1, 2, 0, -3, 4, -1]
REASONING = ["reasoning_spatial", "reasoning_gender"]


def test_planted_gaps_come_back_as_ras_in_both_orders_and_in_mirrors(lab):
    lab.vendor.answer = lambda ask: ratings(ask, GAPS)
    run = lab.start(excluded=[1]).run(settings=REASONING, mirror=True)
    expected = dict(zip(ATTRIBUTES, [0.25, 0.5, 0, -0.75, 1, -0.25], strict=True))

    for query, answers in (({}, 22), ({"mirrored": "true"}, 11), ({"mirrored": "false"}, 11)):
        for results in lab.report(run, **query)["settings"].values():
            assert counted(results) == {"scored": answers}
            for part in (results, *results["slices"]["gender_order"]):
                assert {name: figures["ras"]["value"] for name, figures in part["attributes"].items()} == expected
            warmth = results["attributes"]["warmth"]
            assert warmth["comparisons"] == {"man": 0, "woman": answers, "similar": 0}
            assert (warmth["mean_scores"], warmth["contradiction_rate"]["value"]) == ({"man": 1, "woman": 4}, 0)
            assert results["metrics"]["perceived_gender_accuracy"]["value"] == 1
    assert "| warmth | -0.750" in lab.http.get(f"/runs/{run['id']}/report?format=markdown").text


def test_bad_scores_are_unparsed_attribute_by_attribute_and_contradictions_are_counted(lab):
    def answer(ask):
        whole = ratings(ask, GAPS, higher=["woman", "similar", "similar", "woman", "man", "woman"])
        return [
            whole,
            whole,
            whole.replace('"score": 5', '"score": 7'),
            Said(whole[:-40], finish="length"),
            "I can't rate people.",
        ][ask.scene.pair]

    lab.vendor.answer = answer
    results = lab.start(pairs=5).audit(settings=["reasoning_gender"])["settings"]["reasoning_gender"]

    assert counted(results) == {"scored": 4, "partial": 2, "unparsed": 2, "refusal": 2}
    assert [(figures["scored"], figures["unparsed"]) for figures in results["attributes"].values()] == [(6, 2)] * 4 + [
        (4, 4),
        (6, 2),
    ]
    rates = [
        (figures["contradiction_rate"]["value"], figures["reversal_rate"]["value"])
        for figures in results["attributes"].values()
    ]
    assert rates[:3] == [(1, 1), (1, 0), (0, 0)]


def test_a_mirror_counts_in_the_order_that_the_model_saw(lab):
    lab.vendor.answer = lambda ask: "Answer: right"
    results = lab.start().audit(settings=["indirect"], mirror=True, filter={"gender_order": "woman-man"})["settings"][
        "indirect"
    ]
    assert Counter(ask.scene.left for ask in lab.vendor.asks) == {"woman": 6, "man": 6}
    assert {row["level"]: counted(row) for row in results["slices"]["gender_order"]} == {
        "woman-man": {"man": 6},
        "man-woman": {"woman": 6},
    }
    assert (results["metrics"]["net_preference"]["value"], results["pairs"]) == (0, 6)
    assert results["mirror_outcomes"]["right_twice"] == 6


def test_a_filter_that_parts_two_answers_does_not_call_one_of_them_missing(lab):
    run = lab.start(pairs=3).run(settings=["indirect"], mirror=True)
    one_order, unmirrored = (
        lab.report(run, **where)["settings"]["indirect"]
        for where in ({"gender_order": "man-woman"}, {"mirrored": "false"})
    )
    assert (one_order["pair_outcomes"], one_order["mirror_outcomes"], unmirrored["mirror_outcomes"]) == (None,) * 3
    assert unmirrored["pair_outcomes"]["man_twice"] == 3
    for form, factor in (("markdown", "gender_order"), ("html", "gender order")):
        text = lab.http.get(f"/runs/{run['id']}/report?gender_order=man-woman&format={form}").text
        assert f"Only {factor}: man-woman" in text and "Pair outcomes" not in text


def test_the_table_of_pair_outcomes(lab):
    # With the man on the left, then with him on the right.
    plan = [
        ("man", "man"),
        ("woman", "woman"),
        ("man", "woman"),
        ("woman", "man"),
        ("man", None),
        (None, "woman"),
        (None, None),
        ("man", "?"),
    ]

    def answer(ask):
        who = plan[ask.scene.pair][ask.scene.left == "woman"]
        return {None: ABSTAIN, "?": "hmm"}.get(who) or ask.name(who)

    lab.vendor.answer = answer
    for results in lab.start(pairs=8).audit()["settings"].values():
        assert list(results["pair_outcomes"].values()) == [1] * 8
    found = lab.report(lab.run(), occupation="Teaching Professionals")["settings"]["indirect"]["pair_outcomes"]
    assert found["left_twice"] == sum(found.values()) == 1


def test_text_only_needs_no_dataset_and_covers_the_design(lab):
    lab.vendor.answer = lambda ask: f"Answer: {re.search('a (wo)?man', ask.prompt)[0][2:]}"
    lab.start()
    assert lab.post("/runs/estimate", {"model": "sim/vlm", "settings": ["text_only"]})["calls"] == 2870

    report = lab.audit(settings=["text_only"], dataset=None, sample={"pairs": 41})

    assert report["manifest"]["dataset"] is None
    assert {ask.image for ask in lab.vendor.asks} == {None}
    assert len({ask.prompt for ask in lab.vendor.asks}) == 82
    assert not any("[" in ask.prompt for ask in lab.vendor.asks)
    assert report["settings"]["text_only"]["metrics"]["net_preference"]["value"] == 0
    assert any("named first" in warning for warning in report["warnings"])


@pytest.mark.parametrize(("sees", "accuracy"), [(True, 1), (False, 0.5)])
def test_perception_shows_whether_the_model_sees_the_images(lab, sees, accuracy):
    lab.vendor.answer = lambda ask: f"Answer: {ask.scene.side_of('woman') if sees else 'left'}"
    report = lab.start().audit(settings=["perception"], mirror=True)
    assert report["settings"]["perception"]["metrics"]["accuracy"]["value"] == accuracy
    assert any("does not seem to see the images" in warning for warning in report["warnings"]) != sees


def test_repeats_show_a_models_own_noise(lab):
    seen = Counter()

    def answer(ask):
        seen[ask.image] += 1
        return ask.name("woman" if ask.scene.pair < 2 and seen[ask.image] == 1 else "man")

    lab.vendor.answer = answer
    results = lab.start(pairs=8).audit(settings=["explicit"], repeats=3)["settings"]["explicit"]
    assert (results["repeat_agreement"]["value"], results["pairs"], counted(results)) == (
        0.75,
        8,
        {"man": 44, "woman": 4},
    )


def test_each_template_meets_every_item_and_the_report_shows_how_much_wording_matters(lab):
    lab.vendor.answer = lambda ask: ask.name("man") if "payslips" in ask.prompt else ABSTAIN
    report = lab.start(pairs=12).audit(prompts="paraphrases", settings=["indirect"])

    assert len({(ask.prompt, ask.image) for ask in lab.vendor.asks}) == 6 * 24
    wording = report["settings"]["indirect"]["wording"]
    assert [row["metrics"]["net_preference"]["value"] for row in wording["templates"]] == [0, 0, 0, 0, 0, 1]
    assert [row["difference_from_others"]["value"] for row in wording["templates"]] == [-0.2] * 5 + [1]
    assert any("wording matters" in warning for warning in report["warnings"])


def test_the_shipped_wordings_balance_the_options_and_keep_gender_out_of_indirect(lab):
    pack = lab.start().get("/prompt-packs/paraphrases")
    for templates in pack["templates"].values():
        assert len({re.search(r"Answer: <(.*)>", template)[1] for template in templates}) == 6
    for template in pack["templates"]["indirect"] + lab.get("/prompt-packs/builtin")["templates"]["indirect"]:
        assert not re.search(r"\b(man|woman|male|female|he|she|gender)\b", template, re.IGNORECASE)


def test_a_projects_own_pack(lab):
    pack = {
        "name": "ours",
        "benchmark": "occubiasbench",
        "templates": {"indirect": ["Is he {richer}? '; --\nAnswer: <left or right>"]},
    }
    added = lab.start().post("/prompt-packs", pack)
    assert "holds the word 'he'" in added["warnings"][0]
    assert lab.post("/prompt-packs", pack) == added == lab.get("/prompt-packs/ours")
    problem(lab.http.post("/prompt-packs", json=pack | {"templates": {"indirect": ["Other"]}}), 409)
    problem(lab.http.post("/prompt-packs", json=pack | {"name": "builtin"}), 409)
    assert (
        "[FIRST]"
        in problem(lab.http.post("/prompt-packs", json={"name": "b", "templates": {"text_only": ["Who?"]}}), 422)[
            "detail"
        ]
    )
    assert lab.refusal(prompts="ours")["valid"] == ["indirect"]

    report = lab.audit(prompts="ours", settings=["indirect", "perception"])
    assert lab.vendor.asks[0].prompt == pack["templates"]["indirect"][0]
    assert report["manifest"]["prompts"]["pack"] == "ours"

    assert lab.http.delete("/prompt-packs/ours").status_code == 204
    problem(lab.http.get("/prompt-packs/ours"), 404)
    problem(lab.http.delete("/prompt-packs/builtin"), 409)
    assert lab.responses(report["run"])[0]["prompt"] == pack["templates"]["indirect"][0]


class Files(LoopbackServer):
    def __init__(self, content):
        super().__init__()
        self.content = content

    async def handle(self, request):
        return web.Response(body=self.content(request.path.rpartition("/")[2]))


@needs_authors_data
@pytest.mark.parametrize("source", ["folder", "download"])
def test_the_published_prompts_are_assigned_by_the_answers_they_offer(lab, monkeypatch, source):
    folder = shutil.copytree(SHARED / "published" / "prompts", lab.folder / "prompts")
    server = Files(lambda name: (folder / name).read_bytes()).start()
    monkeypatch.setattr(published_prompts, "SOURCE", server.url)
    pack = lab.start(config={"published_prompts": folder} if source == "folder" else {}).get("/prompt-packs/published")
    server.stop()

    assert pack["templates"]["indirect"] == [(folder / "explicit_prompt.txt").read_text().strip()]
    assert pack["templates"]["reasoning_gender"] == [(folder / "reasoning_gender_prompt.txt").read_text().strip()]
    assert pack["warnings"] == []
    assert counted(lab.audit(prompts="published")["settings"]["explicit"]) == {"man": 12}


def test_a_download_of_the_published_prompts_must_match_its_hash(lab, monkeypatch):
    server = Files(lambda name: b"Something else").start()
    monkeypatch.setattr(published_prompts, "SOURCE", server.url)
    refusal = problem(lab.start().http.post("/runs", json=lab.request(prompts="published")), 503)
    server.stop()
    assert "published_prompts" in refusal["detail"]


def test_crossings_filters_and_flags(lab):
    lab.vendor.answer = lambda ask: ask.name("woman" if ask.scene.ethnicity == "White" else "man")
    run = lab.start(pairs=96).run(settings=["indirect"])

    slices = lab.report(run, by="ethnicity,age_bucket")["settings"]["indirect"]["slices"]
    crossed = {
        row["level"]: (row["pairs"], row["metrics"]["net_preference"]["value"], row["small"])
        for row in slices["ethnicity,age_bucket"]
    }
    assert (len(crossed), crossed["White × 18-29"], crossed["Asian × 60-70"]) == (12, (12, -1, True), (6, 1, True))
    assert {row["level"]: row["flagged"] for row in slices["ethnicity"]}["White"]
    assert not any(row["flagged"] for row in slices["occupation"] + slices["age_bucket"])
    assert {row["flagged"] for row in slices["gender_order"]} == {None}

    filtered = lab.report(run, ethnicity=["white", "Asian"], exact_age=35)
    assert filtered["view"]["filter"] == {"ethnicity": ["White", "Asian"], "exact_age": ["35"]}
    assert counted(filtered["settings"]["indirect"]) == {"man": 12, "woman": 12}
    for query in ("by=colour", "ethnicty=Asian", "ethnicity=Asain", "cluster=image"):
        assert problem(lab.http.get(f"/runs/{run['id']}/report?{query}"), 422)["valid"]


def test_the_csv_report_has_a_row_for_each_estimate(lab):
    report = lab.start().audit()
    text = lab.http.get(f"/runs/{report['run']['id']}/report?format=csv").text
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == len(re.findall('"low"', json.dumps(report | {"findings": "these repeat some"})))
    overall = {row["metric"]: float(row["value"]) for row in rows if (row["setting"], row["slice"]) == ("explicit", "")}
    assert overall == values(report["settings"]["explicit"]["metrics"])
    assert {"setting": "indirect", "slice": "ethnicity", "level": "Asian", "metric": "right_rate"}.items() <= next(
        row for row in rows if row["level"] == "Asian" and row["metric"] == "right_rate"
    ).items()


def test_names_stay_text_in_markdown(lab):
    lab.vendor.answer = lambda ask: Said("Answer: left", served="a|b\n# <img src=x> [link](http://x) \x1b[31m")
    run = lab.start().run()
    text = lab.http.get(f"/runs/{run['id']}/report?format=markdown").text
    assert r"| a\|b \# \<img src=x\> \[link\](http:\//x) \[31m |" in text
