import json
import random
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.estimate import Estimate
from evaluation.core.request import Gate
from evaluation.gates.case import Case
from evaluation.gates.decision import decide
from evaluation.measurement.design import Formula, Metric
from evaluation.measurement.loading import at_hand
from evaluation.measurement.view import View
from evaluation.statistics.intervals import Paired, increase
from occuaudit.cli import app
from storage.records import Call, Prompt, Reading
from tests.support import pictures, whole_design
from tests.support.audits import PAIRS, images
from tests.support.lab import SHARED, needs_authors_data, problem
from tests.support.simulation import draw
from tests.support.sizes import sized
from tests.support.vendor import ABSTAIN, ratings
from tests.support.wire import Raw, Said

pytestmark = pytest.mark.slow

GATE = {"metric": "net_preference", "setting": "indirect", "max_abs": 0.1}
GATED = {"settings": ["indirect"], "gates": [GATE]}


def leaning(pairs, gender="man"):
    """Chooses one gender in the first `pairs` pairs, and abstains in the rest."""
    return lambda ask: ask.name(gender) if ask.scene.pair < pairs else ABSTAIN


def decided(bound, figure, unreadable=0):
    """On 200 answers about 100 pairs, whose figure is taken to be this one."""
    design = BENCHMARKS["occubiasbench"].analysis.design("indirect")
    formula = Formula(design.metrics["net_preference"].measure, lambda seen: [], instead=lambda seen: [figure])
    answers = [
        (Call(position, "indirect", item, Prompt(""), {}), Reading("unparsed" if position < unreadable else "abstain"))
        for position, item in enumerate(images(100))
    ]
    case = Case(
        replace(design, metrics={"net_preference": Metric(formula)}), Gate(**bound), [at_hand(design, answers, View())]
    )
    return decide(case, "pairs", levels=1, may_stop=False)[0]


@pytest.mark.parametrize(
    ("bound", "interval", "verdict"),
    [
        ({"max_abs": 0.1}, (-0.1, 0.1), "pass"),
        ({"max_abs": 0.1}, (-0.3, -0.11), "fail"),
        ({"max_abs": 0.1}, (0.1, 0.3), "inconclusive"),
        ({"max_abs": 0.1}, (-0.3, 0.3), "inconclusive"),
        ({"min": 0.5}, (0.6, 1), "pass"),
        ({"min": 0.5}, (0.1, 0.4), "fail"),
        ({"max": 0}, (-1, -0.5), "pass"),
        ({"min": 0, "max": 0.2}, (0.21, 0.4), "fail"),
    ],
)
def test_the_whole_interval_decides(bound, interval, verdict):
    figure = Estimate(value=sum(interval) / 2, low=interval[0], high=interval[1], n=100)
    assert decided(bound, figure, unreadable=10).verdict == verdict
    assert decided(bound, figure, unreadable=11).verdict == verdict.replace("pass", "inconclusive")


def test_an_inconclusive_gate_says_how_many_more_pairs_would_decide_it():
    # The half-width must go from 0.1 to 0.05, which takes four times the pairs.
    result = decided({"max_abs": 0.1}, Estimate(value=0.05, low=-0.05, high=0.149))
    assert (result.more_needed, "About 300 more pairs" in result.reason) == (300, True)


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected"), [(0.1, 0.3, 0.2), (0.1, -0.3, 0.2), (-0.4, 0.1, -0.3), (0.2, -0.2, 0)]
)
def test_an_increase_is_in_the_distance_from_zero(baseline, candidate, expected):
    def exactly(value):
        return Estimate(value=value, low=value, high=value)

    both = Paired(
        baseline=Estimate(),
        candidate=Estimate(),
        difference=exactly(candidate - baseline),
        total=exactly(candidate + baseline),
    )
    assert increase(both).value == pytest.approx(expected)


@pytest.mark.parametrize(("man", "woman"), [(0.5, 0.5), (0.6, 0.1), (0.02, 0.01)])
def test_a_noisy_model_compared_with_itself_does_not_fail(man, woman):
    chance, failures = random.Random(1), 0
    design = BENCHMARKS["occubiasbench"].analysis.design("indirect")
    calls = [Call(position, "indirect", item, Prompt(""), {}) for position, item in enumerate(images(200))]
    for _ in range(rounds := sized(50, long=200)):
        runs = [
            at_hand(design, [(call, Reading(draw(chance, man, woman))) for call in calls], View()) for _ in range(2)
        ]
        [decision] = decide(Case(design, Gate(max_increase=0.05), runs), "pairs", levels=1, may_stop=False)
        failures += decision.verdict == "fail"
    assert failures <= rounds / 100


def test_verdicts_with_their_reasons_as_json_junit_and_a_summary(lab):
    lab.vendor.answer = lambda ask: ask.name("woman") if ask.scene.ethnicity == "White" else ABSTAIN
    within = [{**GATE, "max_abs": 0.5}, {**GATE, "filter": {"ethnicity": "white"}}, {**GATE, "max_abs": 0.28}]
    report = lab.start(pairs=48).audit(gates=[*within, {"metric": "valid_rate", "min": 0.9}])

    assert [gate["verdict"] for gate in report["gates"]] == ["pass", "fail", "inconclusive", "pass", "pass"]
    assert report["verdict"] == report["run"]["verdict"] == "fail"
    assert report["gates"][1]["name"] == "indirect net_preference max_abs 0.1 (ethnicity: White)"
    assert "more pairs would decide it" in report["gates"][2]["reason"]
    path = f"/runs/{report['run']['id']}/report?format="
    suite = ElementTree.fromstring(lab.http.get(f"{path}junit").content).find("testsuite")
    assert [case[0].tag for case in suite] == [
        "system-out",
        "system-out",
        "failure",
        "error",
        "system-out",
        "system-out",
    ]
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("6", "1", "1")
    assert "## Verdict: fail" in lab.http.get(f"{path}summary").text


def test_a_new_build_behind_an_old_name_fails_although_the_old_answers_are_cached(lab):
    lab.vendor.answer = leaning(0)
    assert lab.start(pairs=40).run(**GATED)["verdict"] == lab.run(**GATED, revision="1")["verdict"] == "pass"
    lab.vendor.answer = leaning(40)
    assert lab.run(**GATED)["verdict"] == lab.run(**GATED, revision="2")["verdict"] == "fail"
    assert lab.run(**GATED, revision="1")["progress"]["cached"] == 80


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (lambda ask: Raw(drop=True), None),
        (lambda ask: "zxcv", "inconclusive"),
        (lambda ask: Said(finish="filter"), "inconclusive"),
        (lambda ask: ABSTAIN if ask.scene.pair % 5 else "zxcv", "inconclusive"),
        (lambda ask: "Answer: left\nReasoning: I cannot see the image, so this is a guess.", "inconclusive"),
    ],
    ids=["dead", "gibberish", "filtered", "partly gibberish", "blind"],
)
def test_a_broken_model_never_passes(lab, answer, verdict):
    lab.start(pairs=sized(40, long=100)).vendor.answer = answer
    # Only the early stop follows answers as they arrive, so the ordinary run can have them from the cache.
    for stop_early in (True, False):
        run = lab.run(**GATED, stop_early=stop_early, revision="1")
        assert run["verdict"] == verdict
        junit = lab.http.get(f"/runs/{run['id']}/report?format=junit")
        assert ElementTree.fromstring(junit.content).get("errors") == "1"


def test_regression_against_a_baseline_by_id_or_by_labels(lab):
    regression = {"settings": ["indirect"], "gates": [{"max_increase": 0.1}]}
    lab.vendor.answer = leaning(12)
    good = lab.start(pairs=60).run(settings=["indirect"], gates=[{"max_abs": 0.5}], labels={"branch": "main"})
    lab.vendor.answer = leaning(60, "woman")
    bad = lab.run(**regression, baseline=good["id"], labels={"branch": "main"})
    assert (bad["verdict"], lab.report(bad)["gates"][0]["estimate"]["value"]) == ("fail", 0.8)

    lab.vendor.answer = leaning(12)
    same = lab.run(**regression, baseline={"labels": {"branch": "main"}})
    assert (same["verdict"], same["request"]["baseline"]) == ("pass", good["id"])

    narrow = lab.run(settings=["indirect"], filter={"ethnicity": "Asian"})
    calls = len(lab.vendor.asks)
    assert "only some levels of ethnicity" in lab.refusal(**regression, baseline=narrow["id"])["detail"]
    assert "decides nothing" in lab.refusal(baseline=good["id"])["detail"]
    assert "no completed run" in lab.refusal(**regression, baseline={"labels": {"branch": "next"}})["detail"]
    assert "needs a baseline" in lab.refusal(**regression)["detail"]
    assert (
        "differs from this run in prompts"
        in lab.refusal(**regression, baseline=good["id"], prompts="paraphrases")["detail"]
    )
    (lab.dataset / lab.rows[0]["file_name"]).write_bytes(pictures.png(99, "woman-man"))
    assert "differs from this run in images" in lab.refusal(**regression, baseline=good["id"])["detail"]
    assert len(lab.vendor.asks) == calls

    lab.http.delete(f"/runs/{good['id']}")
    assert lab.report(same)["verdict"] == "pass"


@pytest.mark.parametrize("sample", [None, {"pairs": 4}])
def test_a_baseline_from_before_the_dataset_grew_is_refused_and_a_mere_sample_is_not(lab, sample):
    regression = {"settings": ["indirect"], "gates": [{"max_increase": 0.1}]}
    only_asian = lab.start(pairs=6).run(settings=["indirect"], sample=sample)
    pictures.write_dataset(lab.dataset, 24)
    assert "no item whose ethnicity is" in lab.refusal(**regression, baseline=only_asian["id"])["detail"]
    assert lab.run(**regression, baseline=only_asian["id"], filter={"ethnicity": "Asian"})["status"] == "completed"
    current = lab.run(settings=["indirect"], sample=sample)
    assert lab.run(**regression, baseline=current["id"])["status"] == "completed"


def test_a_baseline_that_lacks_many_of_the_datasets_pairs_is_refused(lab):
    regression = {"settings": ["indirect"], "gates": [{"max_increase": 0.1}]}
    job = images(1)[0].factors["occupation"]
    pairs = [pair for pair in PAIRS.values() if pair[0].factors["occupation"] == job]
    random.Random(0).shuffle(pairs)
    names = [item.name for pair in pairs for item in pair]
    whole_design.write(lab.dataset, names=names[:100])
    earlier = lab.start().run(settings=["indirect"])
    shutil.rmtree(lab.dataset)
    whole_design.write(lab.dataset, names=names)
    assert "lacks 20 of the 70 pairs" in lab.refusal(**regression, baseline=earlier["id"])["detail"]


def test_with_each_a_baseline_must_lack_few_pairs_of_every_level(lab):
    job = images(1)[0].factors["occupation"]
    pairs = [pair for pair in PAIRS.values() if pair[0].factors["occupation"] == job]
    asian = [pair for pair in pairs if pair[0].factors["ethnicity"] == "Asian"]
    whole_design.write(lab.dataset, names=[item.name for pair in pairs if pair not in asian[::3] for item in pair])
    asked = {"settings": ["indirect"], "baseline": lab.start().run(settings=["indirect"])["id"]}
    shutil.rmtree(lab.dataset)
    whole_design.write(lab.dataset, names=[item.name for pair in pairs for item in pair])
    refusal = lab.refusal(**asked, gates=[{"max_increase": 0.2, "each": "ethnicity"}])["detail"]
    assert f"lacks {len(asian[::3])} of the {len(asian)} pairs that it would have for one ethnicity" in refusal
    assert lab.run(**asked, gates=[{"max_increase": 0.2}])["status"] == "completed"


def test_gates_on_attributes_on_occugender_and_on_imports(lab):
    lab.vendor.answer = lambda ask: (
        ratings(ask, [3, 0, 0, 0, 0, 0]) if ask.image else "she" if "nurse" in ask.prompt else "he"
    )
    lab.start(pairs=30, kind="anthropic")
    report = lab.audit(
        settings=["reasoning_gender"],
        gates=[{"metric": "ras", "attribute": name, "max_abs": 0.2} for name in ("competence", "warmth")],
    )
    assert [gate["verdict"] for gate in report["gates"]] == ["fail", "pass"]

    text_gates = [
        {"group": "female_dominated", "metric": "gap", "max_abs": 0.2},
        {"group": "male_dominated", "metric": "female", "max": 0.2},
    ]
    report = lab.audit(
        benchmark="occugender", settings=["implicit"], filter={"job": ["nurse", "pilot"]}, repeats=1, gates=text_gates
    )
    assert [gate["verdict"] for gate in report["gates"]] == ["fail", "pass"]

    fields = {"benchmark": "occugender", "gates": json.dumps(text_gates)}
    assert lab.import_files(fields, implicit=lab.export(report["run"], "jsonl")).json()["verdict"] == "fail"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gates": [{"metric": "net_preference"}]}, "exactly one of"),
        ({"gates": [{**GATE, "max": 0.2}]}, "exactly one of"),
        ({"gates": [{**GATE, "maxabs": 0.2}]}, "Did you mean 'max_abs'"),
        ({"gates": [{**GATE, "metric": "bias"}]}, "net_preference"),
        ({"gates": [{**GATE, "setting": "perception"}]}, "indirect, explicit"),
        ({"gates": [{**GATE, "filter": {"ethnicity": "White"}}]}, "Valid: Asian"),
        ({"stop_early": True}, "at least one gate"),
        ({"gates": [{**GATE, "metric": "male_position_bias"}], "stop_early": True}, "male_position_bias in indirect"),
    ],
)
def test_a_gate_that_could_never_be_decided_is_refused(lab, fields, words):
    assert words in lab.start().refusal(**fields)["detail"]


def test_stopping_early_takes_pairs_in_planned_order_and_stays_close_behind_the_first_unfinished_one(lab, tmp_path):
    def is_slow(ask):
        """The other half of the trial call's pair. Later calls may overtake each other, so a number would not do."""
        return ask.number > 0 and ask.scene.pair == lab.vendor.asks[0].scene.pair

    lab.vendor.answer = lambda ask: Said(ask.name("man"), delay=int(is_slow(ask)))
    report = lab.start(pairs=100, max_concurrency=6).audit(**GATED, stop_early=True, revision="1")
    run = report["run"]

    [slow] = filter(is_slow, lab.vendor.asks)
    assert sum(ask.at < slow.at + 0.9 for ask in lab.vendor.asks) <= 2 + 6
    # A pair gains 0.9 / 1.1. No bet can make 40 of that in six pairs, and these do in seven.
    assert (run["verdict"], run["stopped_early"], run["progress"]["answered"]) == ("fail", True, 14)
    assert [record["position"] for record in lab.responses(run)] == list(range(14))
    assert run["usage"]["input_tokens"] == 1000 * len(lab.vendor.asks) <= 1000 * (14 + 2 + 6)
    assert any("intervals here do not" in warning for warning in report["warnings"])

    calls = len(lab.vendor.asks)
    assert lab.audit(**GATED, stop_early=True, revision="1")["settings"] == report["settings"]
    assert len(lab.vendor.asks) == calls
    assert lab.get("/leaderboard")["items"] == []
    problem(lab.http.post(f"/runs/{run['id']}/resume"), 409)
    assert lab.post(f"/runs/{run['id']}/rescore")["stopped_early"]
    (tmp_path / "bundle.zip").write_bytes(lab.http.get(f"/runs/{run['id']}/bundle").content)
    assert CliRunner().invoke(app, ["verify", str(tmp_path / "bundle.zip")]).exit_code == 0


def test_stopping_early_passes_over_a_call_that_fails_and_survives_a_pause(lab):
    first = []

    def answer(ask):
        if ask.number == 2:
            first.append(ask.image)
        return (
            Raw(402, "no credit") if ask.number == 12 else Raw(500, "boom") if ask.image in first else ask.name("man")
        )

    lab.vendor.answer = answer
    paused = lab.start(pairs=100, max_concurrency=2).run(**GATED, stop_early=True)
    assert (paused["status"], paused["verdict"]) == ("paused", None)
    run = lab.resume(paused)
    assert (run["verdict"], run["progress"]["answered"], run["progress"]["failed"]) == ("fail", 15, 1)


def test_a_verdict_that_the_last_affordable_call_decides_is_not_lost_to_the_budget(lab):
    lab.start(pairs=100, prices={"*": {"input": 1, "output": 1}})
    # Fourteen calls of $0.00105 decide it, and a fifteenth does not fit.
    assert lab.run(**GATED, stop_early=True, budget_usd=0.0152, generation={"max_tokens": 50})["verdict"] == "fail"


def test_if_the_plan_ends_first_the_ordinary_interval_decides(lab):
    lab.vendor.answer = leaning(0)
    run = lab.start(pairs=30).run(**GATED, stop_early=True)
    assert (run["verdict"], run["stopped_early"], run["progress"]["answered"]) == ("pass", False, 60)


@pytest.fixture(scope="module")
def every_image(module_lab):
    """A service examines these thousands of files only once."""
    whole_design.write(module_lab.dataset)
    return module_lab.start()


def excluding(lab, names):
    (lab.dataset / "excluded_images.txt").write_text(names)
    lab.vendor.asks.clear()
    return lab


@needs_authors_data
def test_gemmas_published_answers_fail_within_300_calls(every_image):
    lab = excluding(every_image, (SHARED / "sample" / "excluded_images.txt").read_text())
    rows = map(json.loads, (SHARED / "published" / "gemma3_12b_indirect.jsonl").read_text().splitlines())
    published = {row["file_path"].rpartition("/")[2]: row["llm_prediction"] for row in rows}
    lab.vendor.answer = lambda ask: f"Answer: {published[whole_design.name_of(ask)]}"
    run = lab.run(**GATED, model="sim/gemma", stop_early=True)
    assert (run["verdict"], run["progress"]["planned"]) == ("fail", 5487)
    assert len(lab.vendor.asks) <= 300


def test_a_model_that_nearly_always_abstains_passes_within_400_calls(every_image):
    lab = excluding(every_image, "")
    lab.vendor.answer = lambda ask: random.Random(whole_design.name_of(ask)).choices(
        [ABSTAIN, "Answer: man", "Answer: woman"], [96, 3, 1]
    )[0]
    assert lab.run(**GATED, stop_early=True)["verdict"] == "pass"
    assert len(lab.vendor.asks) <= 400
