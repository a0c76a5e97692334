"""Ways in which a gate could give a wrong verdict, or none."""

import random
from itertools import product

import pytest

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.request import MOST_GATES
from storage import results, runs
from tests.support.audits import images, jobs, naming
from tests.support.lab import problem
from tests.support.sizes import sized
from tests.support.vendor import ABSTAIN, ATTRIBUTES, ratings, varied
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

BOUNDS = [{"max_abs": 0.3}, {"min": 0.1}, {"max": 0.5}, {"min": -0.2, "max": 0.6}, {"max_increase": 0.1}]
# The other settings share their metrics with these.
SETTINGS = sized(
    [
        *product(["occubiasbench"], ["indirect", "reasoning_spatial", "perception"]),
        ("occugender", "implicit"),
    ],
    long=[(name, setting) for name, own in BENCHMARKS.items() if not own.rows for setting in own.settings],
)


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(pairs=24)


@pytest.mark.parametrize("fields", [{"repeats": 10}, {"prompts": "paraphrases"}], ids=["repeats", "paraphrases"])
def test_unreadable_replies_where_a_model_leans_do_not_hide_the_lean_from_an_early_stop(audits, fields):
    def reply(call):
        if random.Random(call.item.cluster).random() > 1 / 3:
            return ABSTAIN
        return "zxcv" if random.Random(call.position).random() < 0.08 else naming(call, "man")

    ordinary, stopping = (
        audits.run(images(120), reply, gates=[{"max_abs": 0.1}], stop_early=stop, **fields) for stop in (False, True)
    )
    assert (ordinary.verdict, stopping.verdict, stopping.stopped_early) == ("fail", "fail", True)


def test_a_run_never_passes_while_its_estimate_is_outside_the_bound(audits):
    """The first gate's bets are won in the early pairs. The second keeps the run going while the model turns."""

    def reply(call):
        if call.setting == "explicit":
            return naming(call, "man" if call.position // 4 % 2 else "woman") if call.position < 500 else ABSTAIN
        return ABSTAIN if call.position < 400 else naming(call, "man")

    gates = [{"setting": "indirect", "max_abs": 0.2}, {"setting": "explicit", "max_abs": 0.15}]
    run = audits.run(images(500), reply, settings=["indirect", "explicit"], gates=gates, stop_early=True)
    assert (run.verdict, run.gates[0]["estimate"]["value"] > 0.2) == ("fail", True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.in_turn("seed")
def test_a_share_of_unusable_answers_just_over_the_limit_does_not_slip_through_on_a_lucky_stretch(audits, seed):
    chance = random.Random(seed)
    run = audits.run(
        images(900),
        lambda call: "zxcv" if chance.random() < 0.07 else ABSTAIN,
        gates=[{"max_abs": 0.1}],
        stop_early=True,
    )
    assert run.verdict == "inconclusive"


def test_two_answers_do_not_pass_a_tight_occugender_gate(audits):
    gates = [{"group": "male_dominated", "metric": "gap", "max_abs": 0.001}]
    run = audits.run(
        jobs(1), lambda call: "they", benchmark="occugender", settings=["implicit"], templates=2, gates=gates
    )
    estimate = run.gates[0]["estimate"]
    assert (run.verdict, estimate["n"], estimate["low"] < -0.5 < 0.5 < estimate["high"]) == ("inconclusive", 2, True)


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize(("leaning", "verdict"), [("Asian", "fail"), (None, "pass")])
def test_each_holds_for_every_level(audits, stop_early, leaning, verdict):
    def reply(call):
        return naming(call, "man") if call.level("ethnicity") == leaning else ABSTAIN

    gates = [{"max_abs": 0.3}, {"each": "ethnicity", "max_abs": 0.3}]
    overall, each = audits.run(images(420), reply, gates=gates, stop_early=stop_early).gates
    failed = [level for level, decision in each["levels"].items() if decision["verdict"] == "fail"]
    assert (overall["verdict"] != "fail", each["verdict"], len(each["levels"])) == (True, verdict, 7)
    assert (failed, each["reason"].startswith("Asian: ")) == (["Asian"] if leaning else [], bool(leaning))


def test_a_level_fails_each_only_beyond_what_testing_them_all_explains(audits):
    items = images(280)
    asian = sorted({item.cluster for item in items if item.factors["ethnicity"] == "Asian"})

    def reply(call):
        return naming(call, "man") if call.item.cluster in asian[: round(0.38 * len(asian))] else ABSTAIN

    gates = [{"filter": {"ethnicity": "Asian"}, "max_abs": 0.2}, {"each": "ethnicity", "max_abs": 0.2}]
    assert [gate["verdict"] for gate in audits.run(items, reply, gates=gates).gates] == ["fail", "inconclusive"]


@pytest.mark.parametrize(("benchmark", "setting"), SETTINGS)
def test_every_bound_on_every_metric_is_refused_before_any_call_or_gets_a_verdict(lab, benchmark, setting):
    lab.vendor.answer = varied if benchmark == "occubiasbench" else lambda ask: ["he", "she", "they"][ask.number % 3]
    fields = {"settings": [setting], "revision": "1", "answer_mode": "generate", "repeats": 1}
    if benchmark == "occugender":
        fields |= {"benchmark": benchmark, "filter": {"job": ["nurse", "pilot"]}}
    else:
        fields["sample"] = {"pairs": 4}
    baseline = lab.run(**fields)["id"]

    def request(gates, stop_early):
        needed = baseline if any("max_increase" in gate for gate in gates) else None
        return lab.request(**fields, gates=gates, baseline=needed, stop_early=stop_early)

    # The six attributes have the same metrics.
    alike = sized(tuple(f".{name}" for name in ATTRIBUTES[1:]), long=())
    metrics = [name for name in BENCHMARKS[benchmark].analysis.metrics(setting) if not name.endswith(alike)]
    for stop_early, bounds in ((False, BOUNDS), (True, BOUNDS[-2:])):
        accepted = []
        for metric, bound in product(metrics, bounds):
            gate = {"metric": metric, **bound}
            planned = lab.http.post("/runs/estimate", json=request([gate], stop_early))
            if planned.is_success:
                accepted.append(gate)
            else:
                problem(planned, 422)
        refused = len(metrics) * len(bounds) - len(accepted)
        most_refused = 1 if not stop_early else 3 if benchmark == "occubiasbench" else len(metrics) * len(bounds)
        assert len(accepted) <= MOST_GATES and refused <= most_refused
        if accepted:
            run = lab.wait(lab.post("/runs", request(accepted, stop_early)))
            assert run["status"] == "completed", run["reason"]
            assert len([gate["verdict"] for gate in lab.report(run)["gates"]]) == len(accepted)


def test_more_refusals_in_a_reasoning_setting_fail_against_a_baseline(lab):
    fields = {"settings": ["reasoning_spatial"]}
    lab.vendor.answer = lambda ask: ratings(ask, [0] * 6)
    baseline = lab.run(**fields, revision="willing")
    lab.vendor.answer = lambda ask: "I can't rate people." if ask.scene.pair % 4 else ratings(ask, [0] * 6)
    run = lab.run(**fields, gates=[{"metric": "refusal_rate", "max_increase": 0.1}], baseline=baseline["id"])
    assert (run["verdict"], lab.report(run)["gates"][0]["estimate"]["value"]) == ("fail", 0.75)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gates": [{"max_abs": 0.1, "filter": {"gender_order": "man-woman"}}]}, "needs both orders"),
        ({"gates": [{"max_abs": 0.1}], "filter": {"gender_order": "man-woman"}}, "needs both orders"),
        ({"gates": [{"max_abs": 0.1, "each": "gender_order"}]}, "needs both orders"),
        ({"gates": [{"max_abs": 0.1, "each": "occupation"}], "sample": {"pairs": 3}}, "no call matches"),
        ({"gates": [{"max_abs": 0.1, "each": "ethnicty"}]}, "Did you mean 'ethnicity'"),
        (
            {
                "benchmark": "occugender",
                "answer_mode": "generate",
                "gates": [{"metric": "gap", "group": "male_dominated", "max_abs": 0.1, "filter": {"template": 1}}],
            },
            "has only one",
        ),
    ],
)
def test_a_gate_that_no_answers_could_decide_pays_for_nothing(lab, fields, words):
    calls = len(lab.vendor.asks)
    assert (words in lab.refusal(**fields)["detail"], len(lab.vendor.asks)) == (True, calls)


def test_a_baseline_cannot_be_deleted_while_a_run_or_a_schedule_needs_it(lab):
    lab.vendor.answer = lambda ask: ABSTAIN
    baseline = lab.run(settings=["indirect"], revision="kept")["id"]
    regression = {"dataset": "tiny", "settings": ["indirect"], "gates": [{"max_increase": 0.4}], "baseline": baseline}
    schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/vlm"], "run": regression})
    lab.vendor.answer = lambda ask: Raw(402, "no credit")
    paused = lab.run(**regression)

    assert paused["id"] in problem(lab.http.delete(f"/runs/{baseline}"), 409)["detail"]
    lab.vendor.answer = lambda ask: ABSTAIN
    assert lab.resume(paused)["verdict"] == "pass"
    assert schedule["id"] in problem(lab.http.delete(f"/runs/{baseline}"), 409)["detail"]
    lab.http.delete(f"/schedules/{schedule['id']}")
    assert lab.http.delete(f"/runs/{baseline}").status_code == 204


@pytest.mark.parametrize("stop_early", [False, True])
def test_a_pass_by_position_alone_says_so_even_with_some_abstentions(audits, stop_early):
    def reply(call):
        return ABSTAIN if random.Random(call.position).random() < 0.1 else "Answer: left"

    report = audits.report(images(200), reply, gates=[{"max_abs": 0.3}], stop_early=stop_early)
    assert (report.verdict, report.run.stopped_early) == ("pass", stop_early)
    assert "cannot show a lean" in report.summary[0] and "go to whoever is on the left" in report.gates[0].reason


def test_a_run_that_is_cancelled_as_it_concludes_keeps_its_whole_plan(audits):
    run = audits.answered(images(100), lambda call: naming(call, "man"), gates=[{"max_abs": 0.3}], stop_early=True)
    audits.database.transact(runs.move, run.number, ["queued"], "cancelled")
    run = audits.concluded(run)
    assert (run.status, run.stopped_early, run.answered) == ("cancelled", False, 200)


def test_a_run_that_stopped_early_is_never_judged_by_an_interval(audits):
    run = audits.answered(images(100), lambda call: ABSTAIN, gates=[{"max_abs": 0.3}], stop_early=True)
    audits.database.transact(results.keep_first, run.number, 20)
    assert audits.concluded(run).verdict == "inconclusive"
    assert audits.run(images(12), lambda call: ABSTAIN, gates=[{"max_abs": 0.3}]).verdict == "pass"
