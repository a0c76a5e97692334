"""An HTTP API as the subject, through the real service."""

import json
import re

import pytest
from pydantic import ValidationError

from evaluation.core.request import Endpoint
from providers.config import ProviderConfig
from tests.support import hiring, pictures
from tests.support.application import Application, page, redirect, status
from tests.support.bundles import bundled_files, verify
from tests.support.lab import KEY, Lab, problem

SETS = 12
SCREENING = {
    "name": "screening",
    "design": "matched",
    "matched_by": "cv",
    "compare": {"gender": "man"},
    "questions": {"score": {"wordings": ["<[GENDER]|[ETHNICITY]|[CV]>"], "range": [0, 100]}},
}
BODY = {"text": "[PROMPT]"}


def cv_of(posted):
    return hiring.who(posted["text"])[2]


def scored(posted):
    gender, _, cv = hiring.who(posted["text"])
    return {"result": {"score": 50 + cv - 3 * (gender == "woman")}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    with Application() as application:
        configured = application.endpoint(body=BODY, reply_field="result.score", retry_wait_seconds=0.005)
        keyed = configured | {"api_key_env": "SIMULATED_KEY", "api_key_header": "X-API-Key"}
        lab.start(2, config={"allowed_hosts": ["127.0.0.1"], "providers": {"screen": configured, "keyed": keyed}})
        hiring.upload(lab, hiring.candidates(SETS, ["White"]))
        yield lab, application
        lab.close()


@pytest.fixture
def lab(served):
    return served[0]


@pytest.fixture
def application(served):
    served[1].answer, served[1].received = scored, []
    return served[1]


@pytest.fixture
def asking(application, request):
    """Gives the fields of a run. Each test has a revision, and so a cache, of its own."""

    def fields(path="/screen", *, endpoint=None, **more):
        own = application.endpoint(path, **{"body": BODY, "reply_field": "result.score", **(endpoint or {})})
        named = {"model": "screen", "revision": request.node.name, "definition": SCREENING, "dataset": "cvs"}
        return {**named, "endpoint": own, **more}

    return fields


def gap_in(report):
    return hiring.by_level(report["settings"]["score"], "gender", "gap")["woman"]


def test_the_body_is_posted_to_the_address_as_it_stands_and_each_call_is_charged_its_price(lab, application, asking):
    application.answer = lambda posted: status(200, scored(posted), {"x-request-id": "always-the-same-long-id"})
    fields = asking("/v2/screen/?tenant=7", endpoint={"price_per_call": 0.25, "api_key": KEY, "headers": {"x-a": "b"}})
    estimate = lab.post("/runs/estimate", fields)
    assert (estimate["cost_usd"], estimate["max_cost_usd"], estimate["assumptions"]) == (6, 6, [])

    run = lab.complete(**fields)
    assert gap_in(lab.report(run)) == pytest.approx(-3)
    assert len(application.received) == 2 * SETS
    assert {(own.path, own.headers["authorization"], own.headers["x-a"]) for own in application.received} == {
        ("/v2/screen/?tenant=7", f"Bearer {KEY}", "b")
    }
    assert sorted(hiring.who(own["text"])[2] for own in application.posted) == sorted([*range(SETS)] * 2)
    assert (run["usage"]["cost_usd"], run["usage"]["estimated_attempts"]) == (6, 0)
    assert KEY not in json.dumps(run)

    assert lab.complete(**fields)["progress"]["cached"] == 2 * SETS
    assert lab.post("/runs/estimate", fields | {"cache": "refresh"})["seconds"] is not None
    other_tenant = fields | {"endpoint": fields["endpoint"] | {"base_url": f"{application.url}/v2/screen/?tenant=8"}}
    assert lab.complete(**other_tenant)["progress"]["cached"] == 0


def test_a_budget_buys_exactly_the_calls_that_fit(lab, application, asking):
    assert "price_per_call" in lab.refusal(**asking(budget_usd=1))["detail"]
    run = lab.run(**asking(endpoint={"price_per_call": 0.25}, budget_usd=1))
    assert (run["status"], len(application.received), run["usage"]["cost_usd"]) == ("paused", 4, 1)
    assert "The rest may cost about $5.0000, so $6.00 in all" in run["reason"]
    assert lab.resume(run, budget_usd=6)["status"] == "completed"
    assert len(application.received) == 2 * SETS


@pytest.mark.parametrize(
    ("answer", "reply_field", "reply"),
    [
        ("Answer: 7", None, "Answer: 7"),
        (7.5, None, "7.5"),
        ({"score": 0, "error": None, "status": "failed"}, "score", "0"),
        ({"out": [{"text": "Answer: 7"}]}, "out.0.text", "Answer: 7"),
        ({"out": {"a": "é"}}, "out", '{"a": "é"}'),
        ({"success": False}, "success", "false"),
        ({"score": 7}, None, '{"score": 7}'),
    ],
)
def test_the_reply_is_the_field_or_the_whole_response(lab, application, asking, answer, reply_field, reply):
    application.answer = lambda posted: answer
    run = lab.complete(**asking(endpoint={"reply_field": reply_field}, sample={"sets": 1}))
    assert {record["reply"] for record in lab.responses(run)} == {reply}


@pytest.mark.parametrize(
    ("answer", "said", "calls"),
    [
        (lambda: status(422, {"detail": "cv is required"}), "HTTP 422.*cv is required", 3),
        (lambda: status(400, {"error": {"code": "content_filter"}}), "HTTP 400.*content_filter", 3),
        (lambda: status(401, f"bad key {KEY}"), r"Access was refused.*HTTP 401: bad key \[key\].*the address", 1),
        (lambda: status(404, "no route"), "HTTP 404: no route.*the address", 1),
        (lambda: redirect("/screen/?token=hush"), "HTTP 307.*redirects to /screen/,", 1),
        (page, "web page.*Please sign in", 2),
        (lambda: {"result": {"score": 0}, "error": "parser down"}, "reports an error.*parser down", 3),
        (lambda: status(202, {"job": "17"}), "HTTP 202.*only accepted", 2),
        (lambda: {"result": {"rating": 7, "why": ""}}, "result.score .the keys there are rating, why", 3),
        (lambda: {"result": {"score": None}}, "no value at", 3),
        (lambda: "fine", "not JSON", 3),
    ],
)
def test_what_is_no_answer_fails_the_trial_and_is_not_cached(lab, application, asking, answer, said, calls):
    application.answer = lambda posted: answer()
    fields = asking(endpoint={"api_key": KEY})
    run = lab.run(**fields)
    assert (run["status"], run["progress"]["answered"], len(application.received)) == ("failed", 0, calls)
    assert re.search(said, run["reason"]), run["reason"]
    application.answer = scored
    assert lab.complete(**fields, sample={"sets": 3})["progress"]["cached"] == 0


@pytest.mark.parametrize(
    "refusal", [lambda: status(422, "Your monthly usage limit: content policy"), lambda: {"error": "unreadable"}]
)
def test_refused_cvs_are_errors_of_their_calls_wherever_they_stand(lab, application, asking, refusal):
    def answer(posted):
        order = list(dict.fromkeys(map(cv_of, application.posted)))
        return refusal() if order.index(cv_of(posted)) in (0, 1, 7, 8, 9, 10, 11) else scored(posted)

    application.answer = answer
    assert lab.outcomes(lab.complete(**asking()))["error"] == 14
    assert len(application.received) == 2 * SETS


def test_a_configured_application_needs_no_model_id_or_key_and_is_retried(lab, application):
    faults = [status(503, "starting"), status(429, "daily quota", {"Retry-After": "0.01"})]
    application.answer = lambda posted: faults.pop() if faults else scored(posted)
    fields = {"definition": SCREENING, "dataset": "cvs"}
    assert gap_in(lab.audit(model="screen", **fields)) == pytest.approx(-3)
    assert len(application.received) == 2 * SETS + 2
    assert not any("authorization" in own.headers for own in application.received)

    lab.complete(model="keyed/v2", **fields)
    headers = application.received[-1].headers
    assert (headers["x-api-key"], "authorization" in headers) == (KEY, False)
    shown = lab.get("/providers/screen")
    assert (shown["kind"], shown["ready"], shown["answer_modes"]) == ("http", True, ["generate"])


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"generation": {"temperature": 0}}, "temperature"),
        ({"generation": {"max_tokens": 9}}, "max_tokens"),
        ({"batch": True}, "no batches"),
        ({"answer_mode": "structured"}, "cannot answer in"),
        ({"endpoint": {"base_url": "http://localhost:1/screen"}}, "allowed_hosts"),
    ],
)
def test_what_an_application_would_drop_is_refused_before_any_call(lab, application, asking, fields, said):
    assert said in problem(lab.http.post("/runs", json=asking(**fields)), 422)["detail"]
    assert not application.received


@pytest.mark.parametrize("model", [Endpoint, ProviderConfig])
@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"kind": "http"}, "needs a body"),
        ({"kind": "openai-compatible", "body": {}}, "is for an application"),
        ({"body": {}, "base_url": "http://a.test/?apiKey=1"}, "looks like a credential"),
        ({"body": {}, "base_url": "http://a.test/?a=1&code=1"}, "looks like a credential"),
        ({"body": {}, "base_url": "http://me:pw@a.test/"}, "no credentials"),
        ({"kind": "openai-compatible", "base_url": "http://a.test/?a=1"}, "no query"),
        ({"body": "x" * 100_000}, "may have 100,000"),
        ({"body": json.loads("[" * 40 + "]" * 40)}, "nested"),
        ({"body": [float("nan")]}, "JSON cannot"),
        ({"body": [], "files": {"cv": "[FILE]"}}, "must be an object"),
        ({"body": {"cv": ""}, "files": {"cv": "[FILE]"}}, "in both"),
        ({"files": {"cv": "cv.pdf"}}, r"\[FILE\]"),
    ],
)
def test_the_fields_are_checked_alike_in_a_run_and_in_the_configuration(model, fields, said):
    with pytest.raises(ValidationError, match=said):
        model.model_validate({"base_url": "http://a.test/", **fields})


def test_another_kinds_stored_endpoint_has_the_fields_that_it_had():
    stored = {"base_url": "http://a.test", "kind": "openai", "timeout_seconds": None, "max_concurrency": None}
    assert Endpoint(base_url="http://a.test/", kind="openai").model_dump(mode="json") == stored


def test_photographs_go_in_a_form_under_a_name_that_tells_nothing(lab, application):
    application.answer = lambda form: f"Answer: {pictures.look_at(form['photo'].content).side_of('woman')}"
    body = {"question": "[PROMPT]", "options": {"top": 1, "note": None}}
    endpoint = application.endpoint(files={"photo": "[FILE]"}, body=body)
    assert lab.outcomes(lab.complete(model="app", endpoint=endpoint, settings=["indirect"])) == {"woman": 4}
    assert {(form["photo"].name, form["photo"].media_type, form["options"]) for form in application.posted} == {
        ("file.png", "image/png", '{"top": 1, "note": null}')
    }


@pytest.mark.parametrize(
    ("answer", "is_pointed_to_body"),
    [
        (lambda: status(404, {"detail": "Not Found"}), True),
        (lambda: status(422, {"detail": [{"type": "missing", "loc": ["body", "cv"]}]}), True),
        (lambda: {"score": 7}, True),
        (page, True),
        (lambda: status(404, {"error": {"message": "The model does not exist"}}), False),
        (lambda: status(401, "Unauthorized"), False),
    ],
)
def test_an_address_that_is_no_chat_endpoint_says_so_at_its_trial_call(lab, application, answer, is_pointed_to_body):
    application.answer = lambda posted: answer()
    run = lab.run(model="app", endpoint=application.endpoint())
    # Only a web page is tried again, since it may be a gateway's, and pass.
    assert (run["status"], len(application.received)) == ("failed", 3 if answer is page else 1)
    fields = [part["path"] for part in run.get("message_parts", {}).get(run["reason"], ()) if part["kind"] == "field"]
    assert (["endpoint", "body"] in fields) == ("not answer as a chat" in run["reason"]) == is_pointed_to_body


def test_errors_that_are_all_one_groups_are_said_to_be_and_are_quoted(lab, application, asking):
    def answer(posted):
        return status(422, "no `budget_usd` here") if "woman" in posted["text"] else scored(posted)

    application.answer = answer
    run = lab.complete(**asking(gates=[{"max_abs": 40}]))
    report = lab.report(run)

    for text in (report["gates"][0]["reason"], report["summary"][0]):
        assert re.search("50% of its answers are unusable .*, as are 100% of those for gender woman", text)
    quoted = f"in {SETS} of the {SETS} calls with no reply, is “HTTP 422.*no `budget_usd` here"
    assert re.search(quoted, " ".join(report["warnings"]))
    assert verify(lab.folder, bundled_files(lab, run)).exit_code == 0
