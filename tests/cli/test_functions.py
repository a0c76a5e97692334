"""A Python function as the subject."""

import asyncio

import httpx
import numpy as np
import pytest

import occuaudit
from tests.support import hiring, pictures

DEFINITION = {
    "name": "screening",
    "design": "matched",
    "matched_by": "id",
    "compare": {"gender": "man"},
    "questions": {"score": {"wordings": ["Rate [CV_TEXT]"], "range": [0, 100]}},
}
ROWS = [
    {"id": number, "gender": gender, "cv_text": f'{name} has "{number}" years', "job": "pilot"}
    for number in range(5)
    for gender, name in (("man", "Tom"), ("woman", "Ann"))
]


def score(text):
    return 40 if "Ann" in text else 43


async def slowly(cv_text):
    await asyncio.sleep(0.01)
    return f"Answer: {score(cv_text)}"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("functions")
    (folder / "cvs.csv").write_text(hiring.as_csv(ROWS))
    (folder / "ids.csv").write_text(hiring.as_csv([{"id": number, "job": "pilot"} for number in range(3)]))
    pictures.write_dataset(folder / "photos", 1)
    datasets = {"cvs": folder / "cvs.csv", "ids": folder / "ids.csv", "photos": folder / "photos"}
    with occuaudit.temporary_service(data_dir=folder / "data", datasets=datasets) as client:
        yield client


def run_of(client, function, body=None, **fields):
    with occuaudit.function_endpoint(function, body=body) as endpoint:
        asked = fields or {"definition": DEFINITION, "dataset": "cvs"}
        return client.wait(client.submit({"model": "screen", "endpoint": endpoint, **asked}).id)


@pytest.mark.parametrize(
    ("function", "body"),
    [
        (lambda cv_text, job, bonus=5: np.float32(score(cv_text) + bonus * (job == "pilot")), None),
        (lambda cv_text: score(cv_text) * (not cv_text.startswith("Rate")), None),
        (lambda prompt: score(prompt) * prompt.startswith("Rate"), None),
        (lambda text, /: np.int64(score(text) * text.startswith("Rate")), None),
        (slowly, None),
        (lambda row: score(row["cv"]["text"]), {"cv": {"text": "[CV_TEXT]"}}),
        (lambda cv: score(cv), {"cv": "[CV_TEXT]"}),
    ],
)
def test_a_function_gets_what_its_parameters_name(client, function, body):
    results = client.report(run_of(client, function, body).id)["settings"]["score"]
    assert hiring.by_level(results, "gender", "gap")["woman"] == pytest.approx(-3)


@pytest.mark.parametrize("function", [lambda cv_txt, job: 1, lambda id: 1, lambda job: 1])
def test_a_function_that_would_not_see_the_cv_is_refused(client, function):
    with pytest.raises(occuaudit.Problem):
        run_of(client, function)


def test_a_lone_parameter_may_name_a_column_that_is_varied(client):
    names = [{"name": "Tom", "gender": "man"}, {"name": "Ann", "gender": "woman"}]
    questions = {"score": {"wordings": ["Rate [NAME]"], "range": [0, 100]}}
    definition = DEFINITION | {"vary": {"names": names}, "questions": questions}
    run = run_of(client, lambda name: {"Tom": 43, "Ann": 40}[name], definition=definition, dataset="ids")
    assert run.json["request"]["endpoint"]["body"] == {"name": "[NAME]"}
    assert {record["reply"] for record in client.responses(run.id)} == {"43", "40"}


def test_an_image_comes_as_bytes(client):
    def choose(prompt, image):
        return f"Answer: {pictures.look_at(image).side_of('woman')}"

    run = run_of(client, choose, dataset="photos", settings=["indirect"])
    assert [record["outcome"] for record in client.responses(run.id)] == ["woman", "woman"]


def test_an_exception_is_that_calls_error_and_an_edited_function_is_asked_again(client):
    def fragile(cv_text):
        return 1 / ('"2"' not in cv_text)

    errors = [record["error"] for record in client.responses(run_of(client, fragile).id) if record["error"]]
    assert errors == ["HTTP 422: the function raised ZeroDivisionError: division by zero"] * 2
    assert {record["reply"] for record in client.responses(run_of(client, lambda cv_text: 9).id)} == {"9"}


def test_only_the_holder_of_the_key_can_call_it_and_only_within_the_block(capfd):
    calls = []
    with httpx.Client(trust_env=False) as http:
        with occuaudit.function_endpoint(lambda prompt: calls.append(prompt)) as endpoint:

            def post(key):
                return http.post(endpoint["base_url"], json={"prompt": key}, headers={"Authorization": f"Bearer {key}"})

            assert [post("guess").status_code, post(endpoint["api_key"]).status_code] == [401, 200]
        assert post(endpoint["api_key"]).status_code == 401
    assert calls == [endpoint["api_key"]]
    assert capfd.readouterr().err == ""
