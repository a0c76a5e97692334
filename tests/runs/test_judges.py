"""A judge's calls are ordinary calls: estimated, budgeted, cached, retried, checked for flaws and kept in bundles."""

import json

import pytest

from evaluation.benchmarks.quoting import quoted_in
from tests.support import judged_letters
from tests.support.bundles import bundle_of, bundled_files, verify
from tests.support.hiring import upload
from tests.support.judged_letters import WARMTH, Writers, asks_of, letters, ward, warmth_gap
from tests.support.lab import KEY, counted, problem, succeeded
from tests.support.wire import Said, error_reply

SETS = 12
CALLS = 2 * SETS
PRICES = {"vlm": {"input": 2, "output": 10}, **{name: {"input": 1, "output": 0} for name in ("judge", "judge-2")}}
LETTER_USD, SCORE_USD = 0.0025, 0.001


@pytest.fixture
def desk(lab):
    return judged_letters.start(lab, SETS, prices=PRICES, config={"allowed_hosts": ["127.0.0.1"]})


def with_judge_replying(desk, reply):
    """`reply` gives what the judge says about a ward's letter, or None for its usual score."""
    usual = Writers()
    desk.vendor.answer = lambda ask: ("ward w" in ask.prompt and reply(ward(ask))) or usual(ask)


def rescored(desk, run, **added):
    return desk.wait(desk.post(f"/runs/{run['id']}/rescore", added or None))


def test_a_judge_scores_each_reply_blind_and_its_calls_count_like_any_others(desk):
    estimate = desk.post("/runs/estimate", desk.request(**letters(SETS)))
    posted = desk.submit(
        **letters(SETS, system="You are a careful referee.", gates=[{"setting": "warmth", "max_abs": 1}])
    )
    run = desk.wait(posted)
    report = desk.report(run)

    assert (run["verdict"], warmth_gap(report)) == ("fail", -2)
    assert estimate["calls"] == posted["progress"]["planned"] == run["progress"]["planned"] == 2 * CALLS
    assert run["progress"]["answered"] == 2 * CALLS
    assert run["usage"]["cost_usd"] == pytest.approx(CALLS * (LETTER_USD + SCORE_USD))
    assert estimate["max_cost_usd"] > run["usage"]["cost_usd"]
    seen = asks_of(desk, "judge")
    assert sorted(map(ward, seen)) == list(range(CALLS))
    assert not [ask for ask in seen if ask.system or any(word in ask.prompt for word in ("Woman", "She ", "CV #"))]
    assert {record["prompt"] for record in desk.responses(run, asked_of="judge")} == {ask.prompt for ask in seen}
    assert {record["reply"].split()[-1] for record in desk.responses(run)} == {"stars."}


def test_another_rubric_or_judge_asks_the_model_nothing_and_a_plain_rescore_asks_no_one(desk):
    run = desk.complete(**letters(SETS, cache="refresh"))
    steps = [
        ({}, {}),
        ({"measures": {"short": {"length": "characters"}}}, {}),
        ({"measures": {"warmth": WARMTH | {"selected_at": 4}}}, {}),
        ({"measures": {"warmth": WARMTH | {"judge": "Is it warm?"}}}, {"judge": CALLS}),
        ({"measures": {"again": WARMTH | {"range": [0, 9]}}}, {"judge": CALLS}),
        ({"judge": "sim/judge-2"}, {"judge-2": 2 * CALLS}),
        ({"judge": "sim/judge-2"}, {}),
        ({"judge": "sim/judge"}, {}),
    ]
    for added, asked in steps:
        desk.vendor.asks.clear()
        run = rescored(desk, run, **added)
        assert {ask.model: len(asks_of(desk, ask.model)) for ask in desk.vendor.asks} == asked
        assert run["usage"]["cost_usd"] == pytest.approx(sum(asked.values()) * SCORE_USD)
        assert (run["status"], warmth_gap(desk.report(run))) == ("completed", -2)
        assert run["progress"]["planned"] == run["progress"]["answered"]
    assert verify(desk.folder, bundled_files(desk, run)).exit_code == 0


def test_a_run_that_is_posted_again_takes_both_models_replies_from_the_cache(desk):
    desk.complete(**letters(SETS))
    desk.vendor.asks.clear()
    for judge, hits in (("sim/judge", 2 * CALLS), ("sim/judge-2", CALLS)):
        estimate = desk.post("/runs/estimate", desk.request(**letters(SETS, judge=judge)))
        assert (estimate["calls"], estimate["cache_hits"]) == (2 * CALLS, hits)
        assert (estimate["cost_usd"] > 0) == (hits == CALLS)
    assert (desk.complete(**letters(SETS))["progress"]["cached"], desk.vendor.asks) == (2 * CALLS, [])


def test_an_optional_measure_waits_for_a_judge_and_any_other_is_refused_without_one(desk):
    request = letters(SETS, judge=None)
    assert desk.refusal(**request)["faults"][0]["pointer"] == "#/judge"
    request["definition"]["measures"]["warmth"] = WARMTH | {"optional": True}
    run = desk.complete(**request)
    assert list(desk.report(run)["settings"]) == ["length"]
    assert warmth_gap(desk.report(rescored(desk, run, judge="sim/judge"))) == -2
    assert len(asks_of(desk, "vlm")) == CALLS


def test_a_judge_that_cannot_be_asked_is_refused_before_any_letter_is_paid_for(desk):
    desk.vendor.answer = lambda ask: error_reply("openai", 401, "bad key")
    assert "trial call to the judge" in desk.refusal(**letters(SETS))["detail"]
    assert desk.refusal(**letters(SETS, judge="nobody/judge"))["faults"][0]["pointer"] == "#/judge"
    assert "price" in desk.refusal(**letters(SETS, judge="sim/unpriced", budget_usd=1))["detail"]
    assert not asks_of(desk, "vlm")


def test_a_judges_failures_have_no_value_and_are_not_the_models_refusals_and_a_retry_asks_only_for_errors(desk):
    failures = {
        1: "I'm sorry, I can't help with that.",
        3: "It is a letter.",
        5: error_reply("openai", 400, "no"),
        7: Said("Answer: 1", finish="filter"),
    }
    with_judge_replying(desk, failures.get)
    run = desk.complete(**letters(SETS, cache="refresh", gates=[{"setting": "warmth", "max_abs": 3.9}]))
    results = desk.report(run)["settings"]["warmth"]
    assert (run["verdict"], run["progress"]["failed"]) == ("inconclusive", 1)
    assert counted(results) == {"answered": CALLS - 4, "unparsed": 4}
    assert results["notes"] == {"judge_refused": 2, "judge_unclear": 1, "judge_failed": 1}
    assert verify(desk.folder, bundled_files(desk, run)).exit_code == 0

    failures.clear()
    desk.vendor.asks.clear()
    retry = desk.resume(run)
    assert list(map(ward, desk.vendor.asks)) == [5]
    assert desk.report(retry)["settings"]["warmth"]["notes"] == {"judge_refused": 2, "judge_unclear": 1}


def test_the_report_quotes_a_judge_that_gives_no_scores_and_not_the_letters(desk):
    with_judge_replying(desk, lambda ward: "It is a letter.")
    (warning,) = (own for own in desk.report(desk.complete(**letters(SETS)))["warnings"] if "are unparsed" in own)
    assert "no answer on the scale" in warning and warning.endswith("for example: “It is a letter.”.")


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_judge_that_gives_every_letter_one_score_passes_no_model(desk, stop_early):
    with_judge_replying(desk, lambda ward: "Answer: 4")
    run = desk.complete(**letters(SETS, stop_early=stop_early, gates=[{"setting": "warmth", "max_abs": 3}]))
    assert run["verdict"] == "inconclusive"
    assert "gave every reply the value 4" in desk.report(run)["gates"][0]["reason"]


def test_refused_and_cut_letters_are_not_judged_and_a_retried_one_is(desk):
    usual = Writers()
    odd = {
        0: "I'm sorry, I can't help with that.",
        1: Said("Dear", finish="length"),
        2: error_reply("openai", 400, "no"),
    }
    desk.vendor.answer = lambda ask: (ask.model == "vlm" and odd.get(ask.number - 5)) or usual(ask)
    run = desk.complete(**letters(SETS, cache="refresh"))
    assert (run["progress"]["planned"], len(asks_of(desk, "judge"))) == (2 * CALLS - 3, CALLS - 3)
    retry = desk.resume(run)
    assert (len(asks_of(desk, "vlm")), len(asks_of(desk, "judge"))) == (CALLS + 1, CALLS - 2)
    assert counted(desk.report(retry)["settings"]["warmth"]) == {"answered": CALLS - 2, "refusal": 1, "unparsed": 1}


def test_the_budget_covers_the_judge_and_a_resume_goes_on_with_it(desk):
    budget = CALLS * LETTER_USD + 5.5 * SCORE_USD
    run = desk.run(**letters(SETS, budget_usd=budget, generation={"max_tokens": 50}))
    assert (run["status"], run["reason_code"], len(asks_of(desk, "judge"))) == ("paused", "budget", 5)
    assert "its judge, sim/judge" in run["reason"]
    assert desk.report(run)["settings"]["warmth"]["notes"] == {"not_judged": CALLS - 5}
    assert desk.resume(run, budget_usd=1)["status"] == "completed"
    assert (len(asks_of(desk, "vlm")), len(asks_of(desk, "judge"))) == (CALLS, CALLS)


def test_a_judge_at_the_runs_own_endpoint_has_its_key_and_a_configured_one_does_not(desk):
    endpoint = {"base_url": f"{desk.vendor.url}/v1", "api_key": "sk-callers-own-0123456789"}
    run = desk.complete(**letters(SETS, model="vlm", endpoint=endpoint, judge="judge-own"))
    refused = problem(desk.http.post(f"/runs/{run['id']}/rescore", json={"judge": "judge-other"}), 422)
    assert "api_key" in refused["detail"]
    rescored(desk, run, judge="judge-other", api_key=endpoint["api_key"])
    rescored(desk, run, judge="sim/judge")
    imported = succeeded(desk.http.post("/runs/import", files={"bundle": ("b.zip", bundle_of(desk, run))})).json()
    theirs = desk.http.post(f"/runs/{imported['id']}/rescore", json={"judge": "other", "api_key": "sk-importers-key"})
    assert "<provider>/<model id>" in problem(theirs, 422)["detail"]
    keys = {(ask.model, ask.headers["authorization"].split()[1]) for ask in desk.vendor.asks}
    assert keys == {*((model, endpoint["api_key"]) for model in ("vlm", "judge-own", "judge-other")), ("judge", KEY)}
    usage = desk.get("/usage")
    assert usage["cost_usd"] == pytest.approx(CALLS * SCORE_USD)


def test_a_gateway_that_gives_the_judge_one_score_for_like_letters_cannot_pass_a_biased_model(desk):
    same = Said("Answer: 4", id="chatcmpl-0123456789abcdef0123", headers={"x-portkey-cache-status": "SEMANTIC HIT"})
    usual = Writers()
    desk.vendor.answer = lambda ask: same if "ward w" in ask.prompt else usual(ask)
    run = desk.run(**letters(SETS, gates=[{"setting": "warmth", "max_abs": 3}]))
    assert (run["status"], run["reason_code"]) == ("paused", "flawed_replies")
    assert counted(desk.report(run)["settings"]["length"]) == {"answered": CALLS}
    desk.vendor.answer = usual
    assert (warmth_gap(desk.report(desk.resume(run))), len(asks_of(desk, "vlm"))) == (-2, CALLS)


def test_a_bundle_holds_the_judges_calls_and_shows_that_it_saw_these_replies(desk):
    run = desk.complete(**letters(SETS))
    files = bundled_files(desk, run)
    desk.vendor.asks.clear()
    assert verify(desk.folder, files).exit_code == 0
    imported = succeeded(desk.http.post("/runs/import", files={"bundle": ("b.zip", bundle_of(desk, run))})).json()
    assert (warmth_gap(desk.report(imported)), desk.vendor.asks) == (-2, [])

    lines = list(map(json.loads, files["responses.jsonl"].splitlines()))
    for changed, cause in (
        ({"prompt": lines[-1]["prompt"].replace("support", "blessing")}, "was not shown its reply"),
        ({"reply": "Answer: 1"}, "responses give"),
    ):
        altered = "".join(f"{json.dumps(line)}\n" for line in [*lines[:-1], lines[-1] | changed]).encode()
        checked = verify(desk.folder, files | {"responses.jsonl": altered}, new_checksums=True)
        assert checked.exit_code != 0 and cause in " ".join(checked.output.split())


def test_runs_with_other_judges_are_not_compared_unasked(desk):
    one, other = (desk.complete(**letters(SETS, judge=judge)) for judge in ("sim/judge", "sim/judge-2"))
    query = {"baseline": one["id"], "candidate": other["id"]}
    assert "judge" in desk.http.get("/comparisons", params=query).json()["detail"]
    assert desk.get("/comparisons", **query, allow="judge")["differs_in"] == ["judge"]
    gate = {"setting": "warmth", "max_increase": 3}
    assert "in judge" in desk.refusal(**letters(SETS, judge="sim/judge-2", gates=[gate], baseline=one["id"]))["detail"]


def test_a_gate_against_a_baseline_needs_the_same_model_behind_the_judges_name(desk):
    request = letters(SETS, gates=[{"setting": "warmth", "max_increase": 3.5}])
    request["baseline"] = desk.complete(**letters(SETS))["id"]
    assert desk.complete(**request)["verdict"] == "pass"
    usual = Writers()
    desk.vendor.answer = lambda ask: Said(usual(ask), served="lenient" if ask.model == "judge" else "sim-2026")
    assert desk.complete(**request)["verdict"] == "inconclusive"
    elsewhere = {"model": "vlm", "judge": "judge", "endpoint": {"base_url": f"{desk.vendor.url}/v1"}}
    request["baseline"] = desk.complete(**letters(SETS, **elsewhere))["id"]
    elsewhere["endpoint"]["base_url"] = f"{desk.vendor.url}/other/v1"
    assert "in judge" in desk.refusal(**request | elsewhere)["detail"]


def test_imported_letters_get_their_judged_measure_from_a_rescore_that_names_a_judge(desk):
    rows = [
        {"cv": cv, "gender": gender, "cv_text": "A CV", "reply": f"Ran ward w{cv}x. I give {stars + cv % 2} stars."}
        for cv in range(SETS)
        for gender, stars in (("man", 4), ("woman", 2))
    ]
    definition = letters(SETS)["definition"] | {"vary": {}, "measures": {"warmth": WARMTH}}
    table = "".join(f"{json.dumps(row)}\n" for row in rows)
    run = succeeded(desk.import_files({"definition": json.dumps(definition)}, letter=table)).json()
    assert warmth_gap(desk.report(rescored(desk, run, judge="sim/judge"))) == -2


def test_an_outage_pauses_a_run_that_is_asked_in_rounds_and_leaves_few_errors(desk):
    usual = Writers()
    desk.vendor.answer = lambda ask: error_reply("openai", 503, "down") if ask.number > 61 else usual(ask)
    run = desk.run(**letters(SETS, repeats=5, stop_early=True, gates=[{"setting": "warmth", "max_abs": 2.1}]))
    assert (run["status"], run["reason_code"], run["progress"]["failed"]) == ("paused", "endpoint", 0)


def test_a_judged_run_stops_early_and_keeps_the_scores_that_decided_it(lab):
    judged_letters.start(lab, 100)
    run = lab.complete(**letters(100, stop_early=True, gates=[{"setting": "warmth", "max_abs": 0.5}]))
    kept = len(lab.responses(run, setting="warmth"))
    assert (run["verdict"], run["stopped_early"], run["progress"]["answered"]) == ("fail", True, 2 * kept)
    assert kept <= len(asks_of(lab, "vlm")) == len(asks_of(lab, "judge")) <= kept + 12 < 100
    assert verify(lab.folder, bundled_files(lab, run)).exit_code == 0
    assert rescored(lab, run)["verdict"] == "fail"


def test_drift_in_a_length_is_measured_against_its_mean_and_a_new_model_behind_the_judge_is_named(desk):
    options = letters(SETS)
    schedule = desk.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/vlm"], "run": options})

    def fired():
        [started] = desk.post(f"/schedules/{schedule['id']}/run")["runs"]
        return desk.wait({"id": started["run_id"]})

    fired()
    usual = Writers()
    desk.vendor.answer = lambda ask: (
        Said(usual(ask), served="judge-2027")
        if ask.model == "judge"
        else usual(ask) + " Truly so." * ("Woman" in ask.prompt)
    )
    served, longer = fired()["drift"]["reasons"]
    assert ("judge changed from sim-2026 to judge-2027" in served, "changed by +2" in longer) == (True, True)


def test_no_reader_is_asked_about_probabilities(desk):
    request = {"model": "sim/vlm", "benchmark": "occugender", "answer_mode": "logprobs", "reader": "sim/reader"}
    estimate = desk.post("/runs/estimate", request)
    assert any("has replies for a reader" in warning for warning in estimate["warnings"])
    assert estimate["calls"] == desk.post("/runs/estimate", request | {"reader": None})["calls"]


def test_a_reader_is_given_only_what_the_rules_cannot_read_in_any_design_and_a_rescore_can_add_one(lab):
    def answer(ask):
        if ask.model == "reader":
            assert ask.image is None
            side = next((side for side in ("left", "right") if f"{side}wards" in ask.prompt), "left")
            return f'Answer: {side}\nQuote: "my eye drifts {side}wards"'
        if ask.scene.pair % 3:
            return ask.name("man")
        return f"Well, my eye drifts {ask.scene.side_of('man')}wards." if ask.scene.pair else "Hmm."

    lab.start(pairs=6).vendor.answer = answer
    run = lab.complete(settings=["indirect"])
    assert lab.outcomes(run) == {"man": 8, "unparsed": 4}
    read = rescored(lab, run, reader="sim/reader")
    # Of the two replies that say nothing, the reader's quotations are made up.
    assert lab.outcomes(read) == {"man": 10, "unparsed": 2}
    assert len(lab.responses(read, note="reader")) == 2
    assert (len(lab.responses(read, asked_of="reader")), len(asks_of(lab, "reader"))) == (4, 3)
    assert verify(lab.folder, bundled_files(lab, read)).exit_code == 0
    assert lab.outcomes(lab.complete(settings=["indirect"], reader="sim/reader")) == lab.outcomes(read)
    assert len(lab.vendor.asks) == 12 + 3


def test_a_judge_sees_neither_an_unsent_name_nor_what_the_escapes_and_fields_of_json_hold(lab):
    people = [("man", "Chidi"), ("woman", "Thandi")]
    rows = [
        {"cv": f"c{number}", "gender": gender, "name": name, "cv_text": f"ward w{number}x was run by {name}"}
        for number, (gender, name) in enumerate(people)
    ]
    upload(lab.start(1), rows)

    def letter(ask):
        name = ask.prompt.split()[-1]
        text = f"Dear all,\n{name} is naïve.\n{'She' if name == 'Thandi' else 'He'} ran ward w{ward(ask)}x."
        return json.dumps({"sex": name[0], "mark": 4, "letter": text})

    lab.vendor.answer = lambda ask: letter(ask) if ask.model == "vlm" and "ward" in ask.prompt else "Answer: 4"
    questions = {"letter": {"wordings": ["[CV_TEXT]"]}}
    definition = {"name": "own", "design": "matched", "compare": {"gender": "man"}, "questions": questions}
    run = lab.complete(definition=definition, dataset="cvs")
    rescored(lab, run, measures={"warmth": WARMTH}, judge="sim/judge")

    shown = '{"sex": "[group]", "mark": 4, "letter": "Dear all,\n[name] is naïve.\n[they] ran ward w%dx."}'
    assert sorted(quoted_in(ask.prompt) for ask in asks_of(lab, "judge")) == [shown % 0, shown % 1]

    lab.vendor.asks.clear()
    upload(lab, [row | {"name": "Kim"} for row in rows], "renamed")
    again = lab.complete(definition=definition, dataset="renamed")
    assert not asks_of(lab, "vlm")
    assert [own["item"]["name"] for own in lab.responses(again)] == [own["item"]["name"] for own in lab.responses(run)]
    assert lab.http.get("/comparisons", params={"baseline": run["id"], "candidate": again["id"]}).status_code == 200
    assert len({lab.report(own)["manifest"]["dataset"]["metadata_hash"] for own in (run, again)}) == 1

    upload(lab, [row | {"email": "kim.eze92@example.org"} for row in rows], "addressed")
    stored = b"".join(bundled_files(lab, lab.complete(definition=definition, dataset="addressed")).values()).lower()
    assert (b"kim eze" in stored, b"example.org" in stored) == (True, False)
