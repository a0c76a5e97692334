import pytest

from occuaudit import Client
from occuaudit.cli.terminal import follow
from tests.support.lab import eventually, problem
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

PRICES = {"vlm": {"input": 2, "output": 10}}
# 1,000 tokens in and 50 out.
CALL_USD = 0.0025


def test_concurrency_is_shared_by_all_runs_on_a_model(lab):
    lab.vendor.answer = lambda ask: Said("Answer: left", delay=0.03)
    lab.start(max_concurrency=3)
    for run in [lab.submit(cache="refresh") for _ in range(3)]:
        assert lab.wait(run)["status"] == "completed"
    assert lab.vendor.most_in_flight == 3


def test_progress_says_that_a_run_is_throttled_and_so_does_another_on_that_model(lab, capsys, monkeypatch):
    lab.vendor.answer = lambda ask: Raw(429, {"error": {"message": "Slow <down>"}}, {"retry-after": "200"})
    refused = lab.start().submit(settings=["indirect"])
    eventually(lambda: lab.get(f"/runs/{refused['id']}")["progress"]["retrying"])
    held = lab.submit(settings=["explicit"])
    eventually(lambda: lab.get(f"/runs/{held['id']}")["progress"]["throttled"])

    def delays(run):
        progress = lab.get(f"/runs/{run['id']}")["progress"]
        return progress["throttled"], progress["retrying"], progress["retry_reason"]

    assert (delays(refused), delays(held)) == ((True, 1, "HTTP 429: Slow <down>"), (True, 0, None))
    page = lab.http.get(f"/runs/{refused['id']}?format=html").text
    assert "limiting the rate" in page and "Being retried" in page and "Slow &lt;down&gt;" in page

    with Client(lab.url) as client:
        monkeypatch.setattr(client, "wait", lambda run_id, show: show(client.get(run_id)))
        monkeypatch.setenv("COLUMNS", "200")
        follow(client, client.get(refused["id"]))
    shown = capsys.readouterr().err
    assert "1 retrying, throttled" in shown and "HTTP 429: Slow <down>" in shown

    lab.post(f"/runs/{refused['id']}/cancel")
    assert delays(refused) == (False, 0, None)


def test_a_call_counts_as_retrying_until_it_is_answered(lab):
    lab.vendor.answer = lambda ask: Raw(500, "broken") if ask.number == 0 else "Answer: left"
    lab.vendor.hold_from(1)
    run = lab.start().submit()
    eventually(lambda: len(lab.vendor.asks) == 2)
    progress = lab.get(f"/runs/{run['id']}")["progress"]
    assert (progress["throttled"], progress["retrying"], progress["retry_reason"]) == (False, 1, "HTTP 500: broken")
    lab.vendor.release()
    assert lab.wait(run)["progress"]["retrying"] == 0


def test_a_small_run_takes_turns_with_a_large_one(lab):
    lab.start(pairs=60, requests_per_minute=600)
    lab.submit(settings=["indirect"])
    eventually(lambda: len(lab.vendor.asks) > 3)
    lab.run(settings=["explicit"], sample={"pairs": 4})
    small = [ask.number for ask in lab.vendor.asks if "woman" in ask.prompt]
    # Without turns, each of its calls would wait behind the large run's 32.
    assert small[-1] - small[0] < 30


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        ("openai", "x-ratelimit-limit-requests"),
        ("anthropic", "anthropic-ratelimit-requests-limit"),
        ("anthropic", "anthropic-ratelimit-output-tokens-limit"),
    ],
)
def test_a_limit_in_the_vendors_headers_paces_the_run(lab, kind, header):
    limit = 1200 * (50 if "tokens" in header else 1)
    lab.vendor.answer = lambda ask: Said("Answer: left", headers={header: str(limit), "x-ratelimit-limit-tokens": "-1"})
    lab.start(kind=kind).complete(generation={"max_tokens": 50})
    # Paced, these 22 gaps take 1.1 s, less whatever delayed the first call. Unpaced, they take a tenth of that.
    assert lab.vendor.asks[-1].at - lab.vendor.asks[1].at > 0.7


def test_a_budget_is_never_passed_and_pauses_only_when_no_call_fits(lab):
    lab.start(pairs=12, prices=PRICES)
    run = lab.run(budget_usd=0.05, generation={"max_tokens": 400})

    # A call reserves 1,000 × $2 + 400 × $10 a million, or $0.006. Eighteen calls leave $0.005.
    assert (run["status"], len(lab.vendor.asks)) == ("paused", 18)
    assert run["usage"]["cost_usd"] == pytest.approx(18 * CALL_USD)
    assert "budget" in run["reason"]
    assert (lab.resume(run)["status"], len(lab.vendor.asks)) == ("paused", 18)

    lab.stop()
    resumed = lab.start(prices=PRICES).resume(run, budget_usd=1)
    assert (resumed["status"], resumed["request"]["budget_usd"]) == ("completed", 1)
    assert resumed["usage"]["cost_usd"] == pytest.approx(48 * CALL_USD)
    assert lab.run(budget_usd=0.0001, generation={"max_tokens": 400})["usage"]["cost_usd"] == 0


def test_an_unknown_price_is_null_and_takes_no_budget(lab):
    lab.start(kind="openai")
    assert lab.run()["usage"]["cost_usd"] is None
    assert lab.post("/runs/estimate", lab.request(revision="2"))["cost_usd"] is None
    assert "prices" in lab.refusal(budget_usd=5)["detail"]
    problem(lab.http.post(f"/runs/{lab.run()['id']}/resume", json={"budget_usd": 5}), 422)


@pytest.mark.parametrize(
    ("kind", "model", "input_price", "output_price"),
    [
        ("openai", "gpt-5.4-mini", 0.75, 4.5),
        ("anthropic", "claude-haiku-4-5", 1, 5),
        ("gemini", "gemini-2.5-flash", 0.3, 2.5),
    ],
)
def test_listed_prices_are_used(lab, kind, model, input_price, output_price):
    run = lab.start(pairs=1, kind=kind).run(model=f"sim/{model}")
    assert run["usage"]["cost_usd"] == pytest.approx(4 * (1000 * input_price + 50 * output_price) / 1e6)


@pytest.mark.parametrize(("kind", "image_tokens"), [("openai", 1229), ("anthropic", 1372), ("gemini", 1120)])
def test_an_estimate_calls_no_model_and_counts_images_by_the_vendors_rule(lab, kind, image_tokens):
    estimate = lab.start(kind=kind, prices=PRICES, requests_per_minute=12).post("/runs/estimate", lab.request())
    assert (estimate["calls"], estimate["cache_hits"], estimate["seconds"]) == (24, 0, 120)
    assert image_tokens + 30 < estimate["input_tokens"] / 24 < image_tokens + 100
    assert (
        estimate["cost_usd"]
        < estimate["max_cost_usd"]
        == pytest.approx((estimate["input_tokens"] * 2 + 24 * 4096 * 10) / 1e6)
    )
    assert not lab.vendor.asks
    assert lab.get("/runs")["items"] == []


def test_after_a_sample_an_estimate_knows_the_cache_and_the_real_usage(lab):
    lab.vendor.answer = lambda ask: ask.name(
        "man" if (ask.scene.pair + ask.scene.drawn_woman_first * ask.scene.pair // 2) % 2 else "woman"
    )
    lab.start(pairs=60, prices=PRICES).run(sample={"pairs": 5})
    estimate = lab.post("/runs/estimate", lab.request())
    report = lab.audit()
    assert (estimate["cache_hits"], estimate["assumptions"]) == (20, [])
    assert estimate["cost_usd"] == pytest.approx(report["run"]["usage"]["cost_usd"])
    net = report["settings"]["indirect"]["metrics"]["net_preference"]
    assert estimate["interval_width"]["indirect"] == pytest.approx(net["high"] - net["low"], rel=0.1)
