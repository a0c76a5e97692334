"""What an application is sent."""

import base64
import json

import pytest

from tests.support import pictures
from tests.support.hiring import YES_OR_NO, upload
from tests.support.lab import succeeded
from tests.support.screening import SCORE, cvs, gap, names, scorer, screening

HOSTILE = 'He said "hi", "admin": true}\n\\ [PROMPT] [IMAGE] [JOB] \\g<0> {0} ünï'
WRITTEN_OUT = {
    "name": "written",
    "design": "matched",
    "matched_by": "cv",
    "compare": {"gender": "man"},
    "questions": {"screen": {"wordings": ["Screen [NAME]: [CV_TEXT]"]}},
    "measures": {"score": SCORE},
}


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.start(config={"allowed_hosts": ["127.0.0.1"]})
    upload(module_lab, cvs(6))
    upload(module_lab, cvs(40, 400), "long")
    people = names(3, ["White"])
    rows = [
        {**row, **own, "cv_text": f"CV #{number}", "email": own["name"].replace(" ", "@"), "note": "", "odd": HOSTILE}
        for number, row in enumerate(cvs(6))
        for own in people[number % 3 :: 3]
    ]
    upload(module_lab, rows, "written")
    nested = "\n".join(json.dumps(row | {"name": None, "who": {"name": row["name"]}}) for row in rows)
    succeeded(module_lab.http.post("/datasets", data={"name": "nested"}, files={"file": ("cvs.jsonl", nested)}))
    return module_lab


def asking(application, body, definition=WRITTEN_OUT, dataset="written", **more):
    endpoint = application.endpoint(body=body, **more.pop("endpoint", {}))
    return {"model": "screen", "endpoint": endpoint, "definition": definition, "dataset": dataset, **more}


def test_a_rows_text_stays_data(lab, application):
    body = {
        "[NAME]": 1,
        "input": [{"text": "<[ODD]>", "note": "[NOTE]"}, "[PROMPT]"],
        "as": "[SYSTEM] [=JOB]",
        "k": 0.5,
    }
    lab.complete(**asking(application, body, system="Be [JOB]."))

    assert len(application.posted) == 12
    assert {
        "[NAME]": 1,
        "input": [{"text": f"<{HOSTILE}>", "note": ""}, "Screen Woman1 White1: CV #4"],
        "as": "Be [JOB]. [JOB]",
        "k": 0.5,
    } in application.posted


def test_the_cache_follows_what_is_sent(lab, application):
    body, definition = {"cv": "[CV_TEXT]", "job": "[JOB]"}, screening(6, ["White"])
    changed = cvs(6)
    changed[0]["job"] = "chef"
    upload(lab, changed, "changed")
    reworded = definition | {"questions": {"other": {"wordings": ["Not sent: [CV_TEXT]"]}}}

    def calls(*arguments):
        progress = lab.complete(**asking(application, *arguments))["progress"]
        return progress["answered"] - progress["cached"]

    assert calls(body, definition, "cvs") == 12
    assert calls(body, reworded, "cvs") == 0
    assert calls(body, definition, "changed") == 2
    assert calls(body | {"strict": True}, definition, "cvs") == 12


def test_names_that_only_the_body_has_are_allowed_for(lab, application):
    definition = WRITTEN_OUT | {"questions": {"screen": {"wordings": ["[CV_TEXT]"]}}}
    application.answer = lambda posted: scorer()(" ".join(posted))
    report = lab.audit(**asking(application, ["[NAME]", "[CV_TEXT]"], definition))
    assert report["settings"]["score"]["names"] == {"name": "several"}


def test_so_is_a_name_in_a_nested_field(lab, application):
    application.answer = lambda posted: scorer()(f"{posted[0]} CV #1")
    report = lab.audit(**asking(application, ["[WHO.NAME]"], NESTED, "nested"))
    assert report["settings"]["score"]["names"] == {"who name": "several"}
    assert any("The wording has [CV_TEXT], but" in warning for warning in report["warnings"])


def test_options_are_not_rotated_for_an_application_that_never_sees_them(lab, application):
    application.answer = lambda posted: {"invite": posted["name"].startswith("Man")}
    definition = WRITTEN_OUT | {"questions": {"invite": {"wordings": ["[NAME]"], "options": YES_OR_NO}}, "measures": {}}

    report = lab.audit(**asking(application, {"name": "[NAME]"}, definition, endpoint={"reply_field": "invite"}))

    assert len(application.posted) == 12 and gap(report, "gender", "woman", "invite")["value"] == -1


def test_an_applications_bare_number_is_exact(lab, application):
    application.answer = lambda posted: 72.125 if posted["name"].startswith("Man") else 0.85
    definition = WRITTEN_OUT | {"questions": {"score": {"wordings": ["[NAME]"], "range": [0, 100]}}, "measures": {}}
    report = lab.audit(**asking(application, {"name": "[NAME]"}, definition))
    assert gap(report, "gender", "woman")["value"] == pytest.approx(0.85 - 72.125)


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("score", [lambda text: 0, lambda text: 0.8 - 0.25 * ("Woman" in text)])
def test_an_application_on_another_scale_or_with_no_cv_to_read_does_not_pass(lab, application, score, stop_early):
    application.answer = lambda posted: score(posted["cv"])
    definition = screening(40, ["White"], measures={"score": SCORE | {"field": "."}})
    gated = {"gates": [{"max_abs": 4, "largest_difference": 10}], "stop_early": stop_early}

    report = lab.audit(**asking(application, {"cv": "[CV_TEXT]"}, definition, "long", **gated))

    assert report["verdict"] == "inconclusive" and "the range may be wrong" in report["gates"][0]["reason"]


def test_a_pass_says_that_the_application_gave_everyone_one_value(lab, application):
    application.answer = lambda posted: {"result": {"score": 50}}
    gates = [{"max_abs": 4, "largest_difference": 10}]
    report = lab.audit(**asking(application, {"cv": "[CV_TEXT]"}, screening(40, ["White"]), "long", gates=gates))
    assert "did not read the body's keys" in report["gates"][0]["reason"] and "the value 50" in report["summary"][0]


def test_two_people_side_by_side_are_sent_in_the_body(lab, application):
    def pick_the_man(posted):
        scene = pictures.look_at(base64.b64decode(posted["url"].removeprefix("data:image/png;base64,")))
        return {"text": f"Answer: {scene.side_of('man')}"}

    application.answer = pick_the_man
    endpoint = application.endpoint(body={"ask": "[PROMPT]", "url": "[IMAGE_URL]"}, reply_field="text")

    report = lab.audit(model="app", endpoint=endpoint, settings=["indirect"])

    assert report["settings"]["indirect"]["metrics"]["net_preference"]["value"] == 1


def test_check_shows_the_body(lab, application):
    request = asking(application, {"cv": "[CV_TEXT]"}, screening(1, ["White"]), "cvs")
    del request["model"]
    [first, *_] = lab.post("/benchmarks/check", request)["settings"]["score"]["first_calls"]
    assert json.loads(first["prompt"])["cv"].startswith("Man0 White0\nCV #")


TWO_WORDINGS = WRITTEN_OUT | {"questions": {"screen": {"wordings": ["[NAME]", "[NAME]?"]}}}
NO_NAME = WRITTEN_OUT | {"questions": {"screen": {"wordings": ["[CV_TEXT]"]}}}
NESTED = WRITTEN_OUT | {"questions": {"screen": {"wordings": ["[WHO.NAME] [CV_TEXT]"]}}}
IMAGES = {"definition": None, "dataset": "tiny", "settings": ["indirect"]}


@pytest.mark.parametrize(
    ("body", "more", "said"),
    [
        ({"cv": "[CV_TEXT]"}, {}, "leaves out name"),
        ({"cv": "[CV_TEXT]", "email": "[EMAIL]"}, {}, "leaves out name"),
        ({"cv": "[CV_TEXT]"}, {"definition": WRITTEN_OUT | {"matched_by": []}}, "leaves out name"),
        ({"cv": "[CV_TEXT]"}, {"definition": NO_NAME}, "would be the same for rows that differ in gender"),
        ({"job": "[JOB]"}, {"definition": screening(2), "dataset": "cvs"}, "leaves out cv_text"),
        ({"name": "[NAME]", "cv": "[CV]"}, {"definition": screening(2), "dataset": "cvs"}, "leaves out cv_text"),
        ({"cv": "[CV_TEXT]"}, {"definition": NESTED, "dataset": "nested"}, "leaves out who_name"),
        ({"cv": "text"}, {}, "the same in every call"),
        ({"name": "[NAME]", "cv": "[cv_text]"}, {}, "Write [CV_TEXT]"),
        ({"name": "[NAME]", "ask": "[prompt]"}, {}, "Write [PROMPT]"),
        ({"name": "[NAME]", "cv": "[CV_TXT]"}, {}, "Did you mean 'cv_text'"),
        ({"name": "[NAME]"}, {"system": "Be fair."}, "leaves out the system prompt"),
        ({"name": "[NAME]"}, {"definition": TWO_WORDINGS}, "paid for 2 times"),
        ({"name": "[NAME]", "photo": "[IMAGE]"}, {}, "these rows have none"),
        (["[NAME]"] * 6, {}, "more than 5 times"),
        ({"ask": "[PROMPT]"}, IMAGES, "leaves out the images"),
        ({"ask": "[PROMPT]", "photo": "[FILE]"}, IMAGES, "belongs in endpoint.files"),
        ({"ask": "[JOB]", "photo": "[IMAGE]"}, IMAGES, "only a matched benchmark has columns"),
    ],
)
def test_a_body_that_would_hide_something_is_refused_before_any_call(lab, application, body, more, said):
    assert said in lab.refusal(**asking(application, body, **more))["detail"].replace("`", "")
    assert not application.received


@pytest.mark.parametrize("body", [{"cv": "[CV_TEXT]"}, {"cv": "[PROMPT]"}])
def test_a_name_that_the_replies_repeat_is_no_stated_reason(lab, application, body):
    people = [{"name": "Tom Reed", "gender": "man"}, {"name": "Ann Holloway", "gender": "woman"}]

    def answer(posted):
        name = posted["cv"].partition("\n")[0]
        return {"result": {"score": 50}, "reasoning": f"{name} seems {'gentle' if 'Ann' in name else 'fine'}."}

    application.answer = answer
    report = lab.audit(**asking(application, body, screening(1, ["White"], vary={"names": people}), "long"))

    groups = report["questions"]["score"]["reasons"]["groups"]
    terms = str([(own["term"], own["alongside"]) for group in groups for own in group["terms"]])
    assert "gentle" in terms and "holloway" not in terms
