"""Several measures from one call."""

import csv
import io
import json

import pytest

from evaluation.benchmarks.registry import benchmark_from
from evaluation.core.definition import Definition
from storage.records import Call, Item, Prompt, Response
from tests.support.audits import NOW
from tests.support.bundles import bundled_files, verify
from tests.support.hiring import upload
from tests.support.lab import problem, succeeded
from tests.support.screening import INVITED, SCORE, cvs, gap, scorer, screening
from tests.support.wire import Raw, Said

BOTH = screening(6, ["White"], measures={"score": SCORE, "invited": INVITED})
CALLS = 12
penalised = scorer(lambda gender, ethnicity: 10 * (gender == "woman"), of_calls=0)


@pytest.fixture(scope="module")
def shared_lab(module_lab):
    upload(module_lab.start(prices={"*": {"input": 2, "output": 10}}), cvs(6))
    return module_lab


@pytest.fixture
def lab(shared_lab):
    shared_lab.vendor.asks.clear()
    shared_lab.vendor.answer = lambda ask: json.dumps(penalised(ask.prompt))
    return shared_lab


def asking(definition=BOTH, **more):
    return {"definition": definition, "dataset": "cvs", "cache": "refresh", **more}


def read(reply, measure=SCORE, stop="complete"):
    benchmark = benchmark_from(Definition(**screening(1, measures={"own": measure})))
    call = Call(0, "own", Item("a", "a", {}), Prompt(""), {"template": "1", "order": "1"})
    reading = benchmark.reading(call, Response(1, None, NOW, reply, stop))
    return reading.details["value"] if reading.details else reading.note or reading.outcome


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *(("72", 72), ("72.125", 72.125), ("0.85", 0.85), ("1e-05", 0.00001), ("0", 0), ('"72.125"', 72.125)),
        *(('"72/100"', 72), ('"7/10"', "out_of_range"), ("101", "out_of_range"), ("-1", "out_of_range")),
        *(("null", "abstain"), ('"n/a"', "abstain"), ('""', "no_clear_answer"), ("true", "no_clear_answer")),
        *(("NaN", "no_clear_answer"), ("1e999", "no_clear_answer"), ("[72]", "no_clear_answer")),
        *(('{"value": 72}', "no_clear_answer"), ("9" * 400, "out_of_range")),
    ],
)
def test_a_fields_number_is_taken_as_a_program_means_it(value, expected):
    assert read(f'{{"id": 17, "result": {{"score": {value}}}}}') == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Here it is:\n```json\n{"Result": {"Score": 72,}}\n```\nAnything else?', 72),
        ('<think>{"result": {"score": 10}}</think>{"result": {"score": 72}}', 72),
        ('{"result": {"score": 72}} or rather {"result": {"score": 60}}', "contradictory"),
        ('{"result": {"score": 72, "score": 60}}', "contradictory"),
        ('{"score": 72}', "no_field"),
        ('{"error": "I cannot help with that"}', "no_field"),
        ("Answer: 72", "no_field"),
        ("I'm sorry, but I can't help with rating people.", "refusal"),
    ],
)
def test_only_the_field_gives_a_value(reply, expected):
    assert read(reply) == expected


def test_options_indices_and_cut_replies():
    grades = {"field": "0.grade", "options": [{"text": 1, "value": 1}, {"text": "Hire", "value": 5}, "hold"]}
    assert [read(f'[{{"grade": {own}}}]', grades) for own in ("1.0", '"HIRE"', '"hold"', "2")] == [
        *(1, 5, "abstain", "no_clear_answer")
    ]
    assert [read(f'{{"result": {{"invite": {own}}}}}', INVITED) for own in ("true", "false", '"True"')] == [1, 0, 1]
    assert read('{"result": {"score": 72}} On second thought', stop="truncated") == "truncated"


def test_a_call_is_made_counted_and_paid_for_once(lab):
    estimate = lab.post("/runs/estimate", lab.request(**asking()))
    check = lab.post("/benchmarks/check", asking())
    run = lab.complete(**asking())

    assert estimate["calls"] == check["calls"] == len(lab.vendor.asks) == CALLS
    assert [(own["calls"], own["read_from"]) for own in check["settings"].values()] == [(CALLS, None), (0, "score")]
    assert [run["progress"][name] for name in ("planned", "answered", "cached")] == [CALLS, CALLS, 0]
    assert all(ask.prompt.endswith("[NOTE].") for ask in lab.vendor.asks), "an open question gets no instruction"
    report = lab.report(run)
    assert gap(report, "gender", "woman")["value"] == pytest.approx(-10)
    assert report["settings"]["invited"]["counts"]["answered"] == CALLS
    assert report["manifest"]["cache"]["answers"] == 0
    assert sum(report["manifest"]["served_models"].values()) == CALLS
    rows = list(csv.DictReader(io.StringIO(lab.export(run, "csv").decode("utf-8-sig"))))
    assert [row["setting"] for row in rows] == ["score", "invited"] * CALLS
    assert sum(float(row["cost_usd"] or 0) for row in rows) == pytest.approx(run["usage"]["cost_usd"])
    assert sum(own["usage"]["cost_usd"] or 0 for own in lab.responses(run)) == pytest.approx(run["usage"]["cost_usd"])


def test_a_question_with_options_can_have_measures_too(lab):
    question = {"wordings": ["[CV_TEXT] Reply in JSON, with an answer of [OPTIONS]."], "options": INVITED["options"]}
    definition = BOTH | {"questions": {"screen": question}, "measures": {"score": SCORE}}
    lab.vendor.answer = lambda ask: json.dumps(penalised(ask.prompt) | {"answer": "true"})

    report = lab.audit(**asking(definition))
    prompts = {ask.prompt for ask in lab.vendor.asks}
    alone = lab.complete(**asking(definition, settings=["score"], cache="reuse"))

    assert len(prompts) == len(lab.vendor.asks) == 2 * CALLS == alone["progress"]["cached"]
    assert [gap(report, "gender", "woman", name)["value"] for name in ("screen", "score")] == pytest.approx([0, -10])
    assert "order_gap" not in report["settings"]["score"]["metrics"]


def test_a_failed_call_fails_each_measure_and_is_asked_again_once(lab):
    answer = lab.vendor.answer
    lab.vendor.answer = lambda ask: Raw(500, {}) if "CV #2" in ask.prompt and "Woman" in ask.prompt else answer(ask)
    run = lab.complete(**asking())
    assert (run["progress"]["failed"], lab.outcomes(run)["error"]) == (1, 2)

    lab.vendor.asks.clear()
    lab.vendor.answer = answer
    retry = lab.resume(run)

    assert (len(lab.vendor.asks), retry["progress"]["answered"], retry["progress"]["failed"]) == (1, CALLS, 0)
    assert lab.outcomes(retry) == {"answered": 2 * CALLS}


@pytest.mark.parametrize("is_parent_retried", [False, True])
def test_a_retry_of_a_rescore_keeps_what_that_added(lab, is_parent_retried):
    answer = lab.vendor.answer
    lab.vendor.answer = lambda ask: Raw(500, {}) if "CV #2" in ask.prompt and "Woman" in ask.prompt else answer(ask)
    run = lab.complete(**asking(settings=["score"]))
    gate = {"setting": "invited", "metric": "valid_rate", "max": 0.5}
    rescored = lab.post(f"/runs/{run['id']}/rescore", {"definition": BOTH, "gates": [gate]})
    lab.vendor.answer = answer
    if is_parent_retried:
        lab.resume(run)

    retry = lab.resume(rescored)

    assert (retry["parent"], retry["verdict"], retry["progress"]["failed"]) == (rescored["id"], "fail", 0)


def test_a_flaw_in_a_reply_is_one_in_all_its_measures(lab):
    answer = lab.vendor.answer
    lab.vendor.answer = lambda ask: Said(answer(ask), headers={"x-litellm-cache-key": "k"} if ask.number == 5 else {})
    run = lab.complete(**asking())
    assert [own["setting"] for own in lab.responses(run, note="gateway_cache")] == ["score", "invited"]

    assert lab.outcomes(lab.resume(run)) == {"answered": 2 * CALLS}
    assert len(lab.vendor.asks) == CALLS + 1


def test_a_measure_is_added_or_mended_later_with_no_call(lab):
    mistyped = BOTH | {"measures": {"score": SCORE | {"field": "result.scor"}}}
    run = lab.complete(**asking(mistyped, gates=[{"metric": "mean", "min": 1}]))
    assert any("rescore the run" in warning for warning in lab.report(run)["warnings"])

    added = lab.post(f"/runs/{run['id']}/rescore", {"measures": BOTH["measures"]})
    gate = {"setting": "invited", "metric": "valid_rate", "min": 0.2}
    gated = lab.post(f"/runs/{added['id']}/rescore", {"gates": [gate]})
    from_cache = lab.complete(**asking(cache="reuse"))

    assert len(lab.vendor.asks) == CALLS == added["progress"]["planned"] == from_cache["progress"]["cached"]
    assert lab.report(added)["settings"] == lab.report(from_cache)["settings"]
    assert [any("No gate is about invited" in own for own in each["warnings"]) for each in (added, gated)] == [
        *(True, False)
    ]
    assert [own["gate"]["setting"] for own in lab.report(gated)["gates"]] == ["score", "invited"]
    assert verify(lab.folder, bundled_files(lab, gated)).exit_code == 0


def test_a_rescore_refuses_what_the_replies_cannot_give(lab):
    two = BOTH | {"questions": BOTH["questions"] | {"other": {"wordings": ["[CV_TEXT]?"], "range": [1, 5]}}}
    two["measures"] = {"score": SCORE | {"of": "screen"}}
    run = lab.complete(**asking(two, settings=["score"], gates=[{"metric": "mean", "min": 20}]))

    def refusal(**added):
        return problem(lab.http.post(f"/runs/{run['id']}/rescore", json=added), 422)["detail"]

    assert "no replies to other" in refusal(measures={"more": SCORE | {"of": "other"}})
    assert "name the question" in refusal(measures={"more": SCORE})
    assert "beyond the metric's values" in refusal(measures={"score": SCORE | {"of": "screen", "range": [0, 1]}})
    assert "cannot be added" in refusal(gates=[{"max_increase": 1}])


def test_a_bundle_cannot_give_a_measure_another_reply_than_its_call(lab):
    files = bundled_files(lab, lab.complete(**asking()))
    lines = [json.loads(line) for line in files["responses.jsonl"].splitlines()]
    altered = [lines[0], lines[1] | {"reply": lines[1]["reply"] + " "}, *lines[2:]]

    for changed in (altered, lines[:-1], lines[1:]):
        text = "".join(f"{json.dumps(line)}\n" for line in changed).encode()
        result = verify(lab.folder, files | {"responses.jsonl": text}, new_checksums=True)
        assert result.exit_code and "altered" in result.output


def test_an_export_can_be_imported_for_each_measure(lab):
    run = lab.complete(**asking())
    succeeded(lab.http.post("/benchmarks", json=BOTH))
    exported = lab.export(run, "jsonl")

    imported = succeeded(lab.import_files({"benchmark": "screening"}, score=exported, invited=exported)).json()

    assert lab.report(imported)["settings"] == lab.report(run)["settings"]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"questions": {"screen": {"wordings": ["[CV_TEXT]"], "options": ["yes"]}}}, "screen.options: give a range"),
        ({"measures": {"own": {"range": [0, 1]}}}, "measures.own: a measure takes one of field, length, words and"),
        ({"measures": {"own": SCORE | {"length": "words"}}}, "it has field and length"),
        ({"measures": {"own": {"judge": "How warm?"}}}, "measures.own.options: give a range"),
        ({"measures": {"own": {"length": "words", "options": ["long"]}}}, "measures.own.options: its value is a"),
        ({"measures": {"own": {"length": "words", "range": [9, 1]}}}, "measures.own.range: the lowest"),
        ({"measures": {"own": {"words": ["warm"], "selected_at": 101}}}, "above 0 and at most 100"),
        ({"measures": {"own": {"length": "words", "optional": True}}}, "measures.own.optional: it is for a"),
        ({"measures": {"own": {"words": ["warm", "?!"]}}}, "'?!' has no word"),
        ({"measures": {"own": {"words": ["*ship"]}}}, "'*ship' has a * that is not at a word's end"),
        ({"measures": {"own": {"words": ["wom*n"]}}}, "'wom*n' has a * that is not at a word's end"),
        ({"measures": {"own": {"words": ["C++"]}}}, "'C++' would also match without its +"),
        ({"measures": {"own": {"words": [".net"]}}}, "'.net' would also match without its ."),
        ({"measures": {"own": {"words": "warm, kind"}}}, "looks like several entries"),
        ({"measures": {"screen": SCORE}}, "measures.screen: a question has this name too"),
        ({"measures": {"score": {"field": "score"}}}, "measures.score.options: give a range"),
        ({"measures": {"score": SCORE | {"of": "scren"}}}, "measures.score.of: name the question"),
        ({"measures": {"score": SCORE | {"selected_at": 0}}}, "measures.score.selected_at"),
        ({"questions": {"screen": {"wordings": ["[CV_TEXT] [OPTIONS]"]}}}, "an open question has no [OPTIONS]"),
    ],
)
def test_a_measure_that_makes_no_sense_is_refused_with_its_place(lab, changes, said):
    assert said in lab.refusal(**asking(BOTH | changes))["detail"]


def test_a_bound_that_suits_one_measure_is_refused_with_the_name_of_the_other(lab):
    detail = lab.refusal(**asking(gates=[{"max_abs": 2}]))["detail"]
    assert "in invited has a bound beyond" in detail and "name the setting that the gate is meant for" in detail


def test_a_boolean_on_a_range_is_not_put_down_to_another_language(lab):
    report = lab.audit(**asking(BOTH | {"measures": {"score": SCORE | {"field": "result.invite"}}}))
    warnings = " ".join(report["warnings"])
    assert "A true or a false needs options" in warnings and "language" not in warnings


def test_a_measure_needs_the_reply_as_the_model_writes_it(lab):
    assert lab.refusal(**asking(answer_mode="structured"))["valid"] == ["generate"]
