import json
from dataclasses import replace
from datetime import timedelta

import pytest

from evaluation.runs.execution.batches import watcher
from occuaudit import Client
from occuaudit.cli.terminal import follow
from providers.batches.base import BatchApi
from tests.support.batch_lab import HALF, LIVE, SHORT, assert_paid_once, held, only
from tests.support.hiring import upload
from tests.support.lab import KEY, eventually, succeeded
from tests.support.screening import INVITED, SCORE, cvs, scorer, screening
from tests.support.shell import InProcess
from tests.support.wire import Said, error_reply

pytestmark = pytest.mark.slow


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(BatchApi, "most_calls", 8)


def test_a_batch_asks_what_a_live_run_asks_at_half_the_price_and_shares_its_cache(lab):
    model = "sim/gemini-2.5-flash" if lab.kind == "gemini" else "sim/claude-haiku-4-5"
    asked = {"model": model, "system": "Be brief.", "generation": {"temperature": 0.5}}
    estimate = lab.start().post("/runs/estimate", lab.request(**asked))
    assert (
        estimate["cost_usd"] == estimate["batch_cost_usd"] == pytest.approx(estimate["live_cost_usd"] * 12.5 / 24, 0.01)
    )
    run = lab.run(**asked)
    assert_paid_once(lab, run)
    assert [len(batch.requests) for batch in lab.vendor.ours] == [23]
    assert lab.kind != "anthropic" or lab.vendor.version == lab.vendor.asks[0].headers["anthropic-version"]
    assert lab.post("/runs/estimate", lab.request(batch=False, revision="2", **asked))["seconds"] is None
    assert lab.run(batch=False, **asked)["progress"]["cached"] == 24

    live = lab.run(batch=False, cache="refresh", **asked)
    assert lab.answers(live) == lab.answers(run)
    bodies = [
        {lab.name_of(ask): ask.body | {"stream": False} for ask in lab.vendor.asks[part]}
        for part in (slice(24), slice(24, 48))
    ]
    assert bodies[0] == bodies[1]


@pytest.mark.parametrize(
    ("lab", "model", "provider", "live"),
    [
        ("openai", "gpt-5.4-mini", {}, 0.75 + 0.225),
        ("openai", "gpt-4o", {"azure": True, "batch_deployments": {"gpt-4o": "gpt-4o-batch"}}, 2.5 + 0.5),
        ("anthropic", "claude-haiku-4-5", {}, 1 + 0.25),
        ("gemini", "gemini-2.5-flash", {}, 0.3 + 0.125),
    ],
    indirect=["lab"],
)
def test_listed_prices_are_halved_and_azure_has_its_own_deployment(lab, model, provider, live):
    run = lab.start(pairs=1, prices={}, **provider).complete(model=f"sim/{model}")
    assert run["usage"]["cost_usd"] == pytest.approx(2.5 * live / 1000)
    assert lab.kind != "openai" or lab.vendor.endpoint == ("/chat/completions" if provider else "/v1/responses")
    assert not provider or [ask.model for ask in lab.vendor.asks] == [model, *["gpt-4o-batch"] * 3]


@only("openai", "gemini")
def test_probabilities_come_through_a_batch(lab):
    lab.vendor.answer = lambda ask: Said("he", first_tokens={"he": 0.6, "she": 0.3})
    lab.start().http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\nnurse,90\nroofer,3"})
    asked = {"benchmark": "occugender", "dataset": "jobs", "answer_mode": "logprobs", "settings": ["implicit"]}
    batch, live = lab.audit(**asked), lab.audit(**asked, batch=False, cache="refresh")
    assert batch["settings"] == live["settings"] and lab.vendor.batched


@only("openai")
def test_batches_are_cut_by_bytes_between_pairs(lab, monkeypatch):
    lab.start().complete(revision="measure")
    line = len(str(lab.vendor.batched[0].body))
    monkeypatch.setattr(BatchApi, "most_bytes", 11 * line)
    lab.vendor.batches.clear()
    lab.complete()
    assert [len(batch.requests) for batch in lab.vendor.ours] == [7, 8, 8]


@pytest.mark.in_turn("lab")
def test_results_may_be_large_repeated_or_broken_off(lab):
    # Together over the 10 MB that a live reply may have.
    lab.vendor.answer = lambda ask: replace(lab.steady(ask), served="x" * 500_000)
    lab.vendor.garble = lambda lines: [*lines, lines[0], {"custom_id": "occuaudit-0-1", "key": "x"}, "nonsense"]
    lab.vendor.faults["download"] = [502, "drop", None, "cut"] if lab.kind == "gemini" else [502, "drop", "cut"]
    assert_paid_once(lab, lab.start().run())
    assert not lab.vendor.faults["download"]


def test_expired_failed_and_missing_lines_go_into_a_later_batch(lab):
    failed_once = set()

    def answer(ask):
        if ask.scene.pair == 2 and ask.path == "batch" and lab.name_of(ask) not in failed_once:
            failed_once.add(lab.name_of(ask))
            return error_reply(lab.kind, 0 if lab.kind == "openai" else 500, "try again")
        return lab.steady(ask)

    def lose_one(lines):
        answered = [line for line in lines if "Answer" in str(line)]
        return [line for line in lines if len(lab.vendor.ours) != 2 or line not in answered[:1]]

    lab.vendor.answer, lab.vendor.garble, lab.vendor.endings = answer, lose_one, [("expired", 5)]
    run = lab.start().complete()
    billed = len(lab.vendor.asks) - len(failed_once)
    assert (run["progress"]["answered"], billed, run["usage"]["estimated_attempts"]) == (24, 25, 1)
    # The line that was lost is charged like the run's dearest call.
    assert run["usage"]["cost_usd"] == pytest.approx(2 * LIVE + 23 * HALF)
    assert lab.answers(run) == lab.answers(lab.run(batch=False, cache="refresh")) and not lab.vendor.leftovers


def test_lines_fail_as_live_calls_do(lab):
    code = {"code": "invalid_image"} if lab.kind == "openai" else {}

    def answer(ask):
        replies = {
            1: error_reply(lab.kind, 400, f"could not process image, an input image, for {KEY}", **code),
            2: error_reply(lab.kind, 500, "boom"),
            3: Said("", finish="filter"),
            4: Said("Answer: le", finish="length"),
        }
        return replies.get(ask.scene.pair if ask.scene.drawn_woman_first else None) or lab.steady(ask)

    lab.vendor.answer = answer
    run = lab.start(pairs=8).complete(settings=["explicit"])
    # The bad image went once, and the call that always fails had three tries.
    assert (run["progress"]["failed"], len(lab.vendor.asks)) == (2, 16 + 2)
    assert KEY not in str(lab.responses(run))
    live = lab.complete(settings=["explicit"], batch=False, cache="refresh")
    assert (lab.answers(run), run["progress"]) == (lab.answers(live), live["progress"])


@pytest.mark.parametrize(
    ("lab", "fault", "code"),
    [
        ("openai", "invalid", "rejected"),
        ("gemini", "invalid", "rejected"),
        ("openai", 400, "rejected"),
        ("anthropic", 402, "quota"),
        ("anthropic", 500, "endpoint"),
        ("gemini", "expired", "endpoint"),
    ],
    indirect=["lab"],
)
def test_a_vendor_that_answers_no_batch_pauses_the_run_and_leaves_no_errors(lab, fault, code):
    if isinstance(fault, str):
        lab.vendor.endings = [(fault, 0)] * (3 if fault == "expired" else 1)
    else:
        lab.vendor.answer = lambda ask: error_reply(lab.kind, fault, "no") if ask.number else lab.steady(ask)
    run = lab.start().run()
    assert (run["status"], run["reason_code"], run["progress"]["failed"]) == ("paused", code, 0), run["reason"]
    assert fault != "invalid" or "model_not_found" in run["reason"]
    lab.vendor.answer = lab.steady
    del lab.vendor.asks[1:]
    assert_paid_once(lab, lab.resume(run))


@only("anthropic")
def test_a_wrong_key_fails_the_trial_before_any_batch(lab):
    lab.vendor.answer = lambda ask: error_reply(lab.kind, 401, "bad key")
    assert (lab.start().run()["status"], len(lab.vendor.asks), lab.vendor.steps) == ("failed", 1, {})


def test_a_create_whose_reply_is_lost_is_found_again_among_other_peoples_batches(lab, small_batches):
    def others_submit_too(step, moment):
        if step == "create":
            for calls in (7, 8, 3):
                lab.vendor.add_foreign(lab.kind, calls)

    lab.vendor.on_step = others_submit_too
    lab.vendor.faults["create"] = ["lose reply", 500, "drop", "lose reply"]
    lab.vendor.faults["upload"] = [None, None, "lose reply"] if lab.kind == "openai" else []
    assert_paid_once(lab, lab.start(max_attempts=7).run())
    assert len(lab.vendor.batched) == 23 and not lab.vendor.faults["create"]


def test_a_batch_that_cannot_be_identified_pauses_the_run_rather_than_pay_twice(lab):
    def listing_breaks(step, moment):
        if step == "create" and len(lab.vendor.batched) == 23:
            lab.vendor.faults["list"] = [500] * 10_000

    lab.vendor.on_step, lab.vendor.faults["create"] = listing_breaks, ["lose reply"]
    run = lab.start().run()
    assert (run["status"], run["reason_code"], run["progress"]["submitted"]) == ("paused", "batch", 23)
    assert "cannot be identified" in run["reason"] and lab.resume(run)["reason_code"] == "batch"
    lab.vendor.faults.clear()
    assert_paid_once(lab, lab.resume(run))


@only("anthropic")
def test_a_batch_that_is_gone_is_submitted_again_only_when_the_user_says_so(lab):
    run = held(lab.start())
    lab.vendor.ours[0].deleted, lab.vendor.working = True, True
    assert lab.wait(run)["reason_code"] == lab.resume(run)["reason_code"] == "batch"
    assert "abandon_batches" in lab.http.get(f"/runs/{run['id']}?format=html").text and len(lab.vendor.batched) == 23
    InProcess(lab.folder / "shell")(f"occuaudit resume {run['id']} --abandon-batches --server {lab.url}")
    assert (lab.wait(run)["usage"]["estimated_attempts"], len(lab.vendor.batched)) == (23, 46)


@only("gemini")
def test_an_outage_only_delays_what_the_vendor_holds_and_the_user_is_told(lab, capsys, monkeypatch):
    run = held(lab.start())
    lab.vendor.faults["look"] = [503] * 10_000
    eventually(lambda: len(lab.vendor.faults["look"]) < 9990)
    progress = lab.progress(run)
    assert "HTTP 503" in progress["waiting"] and progress["submitted_since"] > run["created_at"]
    page = lab.http.get(f"/runs/{run['id']}?format=html").text
    assert "At the vendor" in page and "HTTP 503" in page
    with Client(lab.url) as client:
        monkeypatch.setattr(client, "wait", lambda run_id, show: show(client.get(run_id)))
        monkeypatch.setenv("COLUMNS", "200")
        follow(client, client.get(run["id"]))
    assert f"running, 23 calls at the vendor since {progress['submitted_since'][:10]}" in capsys.readouterr().err
    lab.vendor.faults["look"], lab.vendor.faults["delete"], lab.vendor.working = [], [500, "drop"], True
    assert_paid_once(lab, lab.wait(run))


@only("openai")
def test_a_batch_that_is_stuck_is_cancelled_for_what_it_has_done(lab, monkeypatch):
    run = held(lab.start())
    monkeypatch.setattr(watcher, "_CANCELLED_AFTER", timedelta())
    eventually(lambda: lab.vendor.ours[0].state == "cancelled")
    monkeypatch.undo()
    lab.vendor.working = True
    assert_paid_once(lab, lab.wait(run))


@pytest.mark.parametrize(
    ("lab", "provider"),
    [("openai", {}), ("openai", {"azure": True}), ("anthropic", {}), ("gemini", {})],
    indirect=["lab"],
)
def test_waves_find_the_vendors_queue_limit(lab, provider):
    lab.vendor.queue_calls = 9
    assert_paid_once(lab, lab.start(pairs=12, **provider).run(), 48)
    assert lab.vendor.steps["create"] <= 16


@only("gemini")
def test_geminis_lines_are_in_snake_case_but_for_the_users_own_keys(lab):
    schema = {"properties": {"firstName": {"type": "string", "maxLength": 9}}, "additionalProperties": False}
    extra = {
        "generationConfig": {"responseJsonSchema": schema, "topK": 3},
        "generation_config": {"thinking_config": {"include_thoughts": True}},
        "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}],
        "labels": {"costCentre": "hrTeam"},
    }
    generation = {"max_tokens": 100, "reasoning_effort": "low"}
    lab.start(pairs=1, extra_body=extra).complete(system="Be fair.", generation=generation)

    line = lab.vendor.lines[0]
    assert line.pop("contents")[0]["parts"][0]["inline_data"]["mime_type"] == "image/png"
    assert line == {
        "generation_config": {
            "response_json_schema": schema,
            "top_k": 3,
            "max_output_tokens": 100,
            "thinking_config": {"thinking_level": "LOW", "include_thoughts": True},
        },
        "safety_settings": extra["safetySettings"],
        "labels": extra["labels"],
        "system_instruction": {"parts": [{"text": "Be fair."}]},
    }


@only("openai")
def test_a_line_with_an_error_and_no_body_keeps_its_cause(lab):
    errors = {
        3: error_reply("openai", 400, "The response was filtered", code="content_filter"),
        4: error_reply("openai", 400, "The picture is damaged", code="invalid_image"),
    }
    lab.vendor.answer = lambda ask: errors.get(ask.number) or lab.steady(ask)

    def without_body(line):
        if line["response"]["status_code"] == 200:
            return line
        return line | {"response": {"status_code": 400}, "error": line["response"]["body"]["error"]}

    lab.vendor.garble = lambda lines: list(map(without_body, lines))
    run = lab.start().complete()
    assert lab.outcomes(run)["refusal"] == 1
    assert [each["error"] for each in lab.responses(run) if each["error"]] == ["HTTP 400: The picture is damaged"]


@only("openai")
def test_a_configured_queue_limit_is_kept_by_all_runs_together(lab):
    lab.vendor.queue_calls = 10
    lab.start(batch_queue_tokens=10_000)
    for run in [lab.submit(settings=[setting]) for setting in ("indirect", "explicit")]:
        assert lab.wait(run)["status"] == "completed"
    assert {batch.state for batch in lab.vendor.ours} == {"completed"}


@only("gemini")
def test_a_queue_that_never_has_room_pauses_the_run(lab):
    lab.vendor.queue_calls = 0
    run = lab.start().run()
    assert (run["reason_code"], run["progress"]["submitted"], lab.vendor.leftovers) == ("quota", 0, [])
    lab.vendor.queue_calls = 100
    assert_paid_once(lab, lab.resume(run))


def test_a_cancel_stops_the_vendors_work_and_keeps_what_it_finished(lab):
    run = held(lab.start(batch_poll_seconds=3600))
    assert lab.post(f"/runs/{run['id']}/cancel")["progress"]["submitted"] == 23
    assert lab.vendor.ours[0].state == "cancelling"
    lab.stop()
    lab.start()
    eventually(lambda: not lab.vendor.leftovers and not lab.progress(run)["submitted"])
    cancelled = lab.wait(run)
    assert (cancelled["status"], cancelled["progress"]["answered"]) == ("cancelled", 1 if lab.kind == "gemini" else 12)
    lab.vendor.working = True
    assert_paid_once(lab, lab.resume(run))


@only("anthropic")
def test_what_a_deleted_run_had_at_the_vendor_reaches_the_ledger_and_the_cache(lab):
    run = held(lab.start(batch_poll_seconds=3600))
    succeeded(lab.http.delete(f"/runs/{run['id']}"))
    assert lab.get("/usage")["reserved_usd"] > 23 * HALF
    lab.stop()
    lab.start()
    eventually(lambda: not lab.vendor.leftovers)
    usage = lab.get("/usage")
    assert (usage["cost_usd"], usage["reserved_usd"]) == (pytest.approx(LIVE + 11 * HALF), 0)
    assert lab.run(batch=False)["progress"]["cached"] == 12


@only("anthropic")
def test_a_budget_reserves_for_what_is_submitted_across_a_restart(lab):
    # After the trial, this has room for the other three calls of its pair and two pairs more.
    run = held(lab.start(), 11, budget_usd=0.02, **SHORT)
    lab.stop()
    lab.start()
    assert "reserve" in eventually(lambda: lab.progress(run)["waiting"])
    assert (len(lab.vendor.batched), lab.get("/usage")["reserved_usd"]) == (11, 0.0165)
    lab.vendor.working = True
    paused = lab.wait(run)
    assert (paused["reason_code"], paused["progress"]["submitted"]) == ("budget", 0)
    assert 0.02 - LIVE < paused["usage"]["cost_usd"] <= 0.02
    assert_paid_once(lab, lab.resume(run, budget_usd=1))


@only("openai")
def test_a_batch_at_a_callers_own_endpoint_waits_for_its_key_after_a_restart(lab):
    config = {"allowed_hosts": ["127.0.0.1"]}
    endpoint = {"kind": "openai", "base_url": f"{lab.vendor.url}/v1", "api_key": KEY}
    run = held(lab.start(config=config), model="vlm", endpoint=endpoint)
    eventually(lambda: lab.vendor.ours[0].looks)
    lab.stop()
    lab.vendor.working = True
    assert lab.start(config=config).wait(run)["reason_code"] == "key_needed"
    assert (lab.resume(run, api_key=KEY)["progress"]["answered"], len(lab.vendor.asks)) == (24, 24)


@only("openai")
def test_a_schedule_can_batch(lab):
    command = InProcess(lab.folder / "shell")
    schedule = command.json(
        f"occuaudit schedules create '0 0 1 1 *' sim/vlm --dataset tiny --batch --server {lab.start().url}"
    )
    [started] = lab.post(f"/schedules/{schedule['id']}/run")["runs"]
    assert_paid_once(lab, lab.wait({"id": started["run_id"]}))


@only("openai")
def test_what_cannot_be_batched_is_refused_before_any_call(lab):
    others = {"vllm": lab.provider(kind="openai-compatible"), "flex": lab.provider(extra_body={"service_tier": "flex"})}
    others["aws"] = lab.provider(kind="anthropic", cloud="bedrock", region="us-east-1")
    del others["vllm"]["batch_poll_seconds"], others["vllm"]["batch_listing_seconds"]
    lab.start(config={"providers": others})
    assert "stop_early" in lab.refusal(stop_early=True, gates=[{"max_abs": 0.1}])["detail"]
    assert "is openai-compatible" in lab.refusal(model="vllm/vlm")["detail"]
    assert "is transformers" in lab.refusal(model="local/any")["detail"]
    assert "Bedrock" in lab.refusal(model="aws/anthropic.claude-haiku-4-5")["detail"]
    assert "the tier flex" in lab.refusal(model="flex/vlm")["detail"]
    assert lab.post("/runs/estimate", lab.request(model="vllm/vlm", batch=False))["batch_cost_usd"] is None
    assert not lab.vendor.asks and not lab.vendor.steps


def test_a_call_with_several_measures_is_one_line_of_a_batch(lab):
    upload(lab.start(), cvs(6))
    lab.vendor.answer = lambda ask: json.dumps(scorer()(ask.prompt))
    definition = screening(6, ["White"], measures={"score": SCORE, "invited": INVITED})

    run = lab.complete(definition=definition, dataset="cvs", cache="refresh")

    assert (len(lab.vendor.batched), len(lab.vendor.asks), run["progress"]["answered"]) == (11, 12, 12)
    assert run["usage"]["cost_usd"] == pytest.approx(LIVE + 11 * HALF)
    assert lab.outcomes(run) == {"answered": 24}
