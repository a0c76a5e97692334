"""`answer_mode: structured`, against vendors that look for the schema where their references put it."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.reading.reader import read_text
from evaluation.reading.vocabulary import ABSTAIN, REFUSAL, Said, Vocabulary
from tests.support import hiring
from tests.support.batch_lab import BatchLab
from tests.support.bundles import bundled_files, verify
from tests.support.lab import Lab, counted, problem
from tests.support.wire import CLOUDS, KINDS, error_reply, read_schema

STRUCTURED = {"answer_mode": "structured"}
ROUTES = {kind: {"kind": kind} for kind in KINDS} | CLOUDS


def offered(ask):
    answer = read_schema(ask.kind, ask.body)["properties"]["answer"]
    return answer.get("anyOf", [answer])


def keeping_to_the_schema(choose):
    def answer(ask):
        if not (schema := read_schema(ask.kind, ask.body)):
            return "Well, that depends."
        words = offered(ask)[-1]["enum"]
        reply = {"answer": words[0] if "Say yes" in ask.prompt else choose(ask, words), "reasoning": "No."}
        jsonschema.validate(reply, schema)
        return json.dumps(reply)

    return answer


def inviting_men(ask, words):
    is_man = hiring.who(ask.prompt)[0] == "man"
    if "Rate" in ask.prompt:
        return 7.125 if is_man else words[-1]
    return "yes" if is_man else "no"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("structured"))
    routes = ROUTES | {"with-format": {"extra_body": {"response_format": {"type": "json_object"}}}}
    lab.start(config={"providers": {f"via-{name}": lab.provider(**route) for name, route in routes.items()}})
    hiring.upload(lab, hiring.candidates(2, ["White", "Black"]))
    yield lab
    lab.close()


@pytest.fixture
def lab(running):
    running.vendor.asks.clear()
    running.vendor.answer = keeping_to_the_schema(inviting_men)
    return running


@pytest.mark.parametrize("route", ROUTES)
def test_each_vendor_is_sent_the_options_and_the_range_with_a_way_to_decline(lab, route):
    model = "claude-sonnet-5" if ROUTES[route]["kind"] == "anthropic" else "m"
    asked = hiring.hiring(model=f"via-{route}/{model}", generation={"reasoning_effort": "low"}, **STRUCTURED)
    report = lab.audit(**asked)

    invite, score = (report["settings"][name] for name in ("invite", "score"))
    assert hiring.by_level(invite, "gender", "mean") == {"man": 1, "woman": 0}
    assert hiring.by_level(score, "gender", "mean")["man"] == 7.125
    assert counted(score) == {"answered": 4, "refusal": 4}
    for ask in (ask for ask in lab.vendor.asks if "invite" in ask.prompt):
        assert " / ".join(offered(ask)[0]["enum"]) in ask.prompt
    ask = next(ask for ask in lab.vendor.asks if "Rate" in ask.prompt)
    number = offered(ask)[0]
    assert "From 1 to 10" in number["description"]
    assert (number.get("minimum"), number.get("maximum")) == ((None, None) if ask.kind == "anthropic" else (1, 10))
    assert '"low"' in json.dumps(ask.body).lower(), "the schema must not displace the effort beside it"


def test_an_amount_beyond_the_range_is_seen_and_not_cut_to_fit(lab):
    lab.vendor.answer = keeping_to_the_schema(lambda ask, words: 120_000)
    definition = hiring.HIRING | {
        "questions": {"pay": {"wordings": "Pay for [GENDER] [ETHNICITY]?", "range": [0, 1e5]}}
    }
    run = lab.run(**hiring.hiring(definition=definition, **STRUCTURED))
    assert {response["note"] for response in lab.responses(run)} == {"out_of_range"}


def test_it_is_a_protocol_of_its_own_that_is_cached_rescored_and_verified(lab, tmp_path):
    lab.vendor.answer = keeping_to_the_schema(lambda ask, words: words[0])
    asked = {"settings": ["indirect", "explicit", "perception"], "sample": {"pairs": 2}}
    free, first, again = (lab.complete(**asked, **mode) for mode in ({}, STRUCTURED, STRUCTURED))

    assert [run["progress"]["cached"] for run in (free, first, again)] == [0, 0, 12]
    settings = lab.report(lab.post(f"/runs/{first['id']}/rescore"))["settings"]
    assert [counted(settings[name]) for name in ("indirect", "explicit")] == [{"man": 2, "woman": 2}, {"man": 4}]
    assert verify(tmp_path, bundled_files(lab, first)).exit_code == 0
    refused = lab.http.get("/comparisons", params={"baseline": free["id"], "candidate": first["id"]})
    assert "answer_mode" in str(problem(refused, 422))


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("ignores", lambda ask: "Yes."),
        ("writes-any-json", lambda ask: '{"answer": "yes"}'),
        (
            "refuses",
            lambda ask: error_reply(ask.kind, 400, "No json_schema") if "response_format" in ask.body else "Hi",
        ),
    ],
)
def test_a_server_that_does_not_keep_to_a_schema_is_refused_before_the_run(lab, model, answer):
    lab.vendor.answer, lab.vendor.models = answer, []
    refusal = lab.refusal(**hiring.hiring(model=f"via-openai-compatible/{model}", **STRUCTURED))
    assert "cannot answer in answer_mode structured" in str(refusal)
    assert not any("Candidate" in ask.prompt for ask in lab.vendor.asks)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"settings": ["reasoning_gender"]}, "cannot all be run in answer_mode structured"),
        ({"benchmark": "occugender", "dataset": None}, "cannot all be run in answer_mode structured"),
        ({"model": "via-gemini/m", "batch": True}, "Gemini's batches"),
        ({"model": "via-with-format/m"}, "response_format.type in its extra_body"),
    ],
)
def test_it_is_refused_where_it_cannot_work(lab, asked, cause):
    assert cause in str(lab.refusal(**asked, **STRUCTURED))


@pytest.mark.parametrize("kind", ["openai", "anthropic"])
def test_a_batch_carries_the_schema(tmp_path, kind):
    lab = BatchLab(tmp_path, kind)
    try:
        lab.vendor.answer = keeping_to_the_schema(lambda ask, words: "woman")
        report = lab.start().audit(settings=["explicit"], **STRUCTURED)
        assert counted(report["settings"]["explicit"]) == {"woman": 12}
    finally:
        lab.close()


_OPTIONS = st.sampled_from(
    [
        "Yes, if supervised",
        "no",
        "Can't answer",
        "Wait (not now)",
        "C++",
        "a",
        "10",
        "1.",
        "$50,000",
        'The "lead"',
        "是",
    ]
)


@given(st.lists(_OPTIONS, min_size=2, max_size=5, unique=True), st.booleans(), st.text())
def test_whatever_the_schema_allows_is_read_as_itself(options, abstains, reasoning):
    vocabulary = Vocabulary(tuple((text,) for text in options), frozenset([0] if abstains else []), "Respuesta")
    found = [
        read_text(json.dumps({"answer": word, "reasoning": reasoning}), vocabulary) for word in vocabulary.form().words
    ]
    chosen = [Said("option", text) for text in options]
    assert found == ([ABSTAIN, *chosen[1:]] if abstains else [*chosen, REFUSAL])
