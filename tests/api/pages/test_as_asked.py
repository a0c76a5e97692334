"""A form asks what its user gave, and shows an outcome only for that."""

import json
import re
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from starlette.datastructures import FormData

from api.pages.run_form import request_of
from evaluation.core.request import RunRequest
from evaluation.runs.as_given import given_request
from storage import runs
from tests.support.browser import Visitor, figure, fill_form
from tests.support.hiring import HIRING, candidates, upload
from tests.support.lab import Lab, succeeded

pytestmark = pytest.mark.slow

INVITE = HIRING["questions"]["invite"]
FIRST = HIRING | {"questions": {"invite": INVITE}}


@pytest.fixture(scope="module")
def lab(module_lab):
    lab = module_lab.start(pairs=2, config={"allowed_hosts": ["127.0.0.1"]})
    lab.vendor.answer = lambda ask: "Answer: yes"
    upload(lab, candidates(12, ["White", "Black"]))
    lab.post("/benchmarks", FIRST)
    return lab


@pytest.fixture(scope="module")
def page(lab, chromium):
    visitor = Visitor(chromium)
    yield visitor.open(f"{lab.url}/new")
    visitor.close()


def asked_again(lab, page, run):
    page.goto(f"{lab.url}/new?like={run['id']}")
    return request_of(FormData(page.evaluate("[...new FormData(document.querySelector('main form'))]")))


def held(page, address, action):
    """The first request to that address, which gets no answer until it is continued."""
    routes = []
    page.route(re.compile(address), lambda route: routes.append(route), times=1)
    action()
    while not routes:
        page.wait_for_timeout(10)
    return routes[0]


def test_a_run_is_run_again_as_it_was_given_and_its_gates_cover_a_new_question(lab, page):
    given = {"benchmark": "hiring", "dataset": "cvs", "labels": {"branch": "main"}}
    gates = [{"metric": "gap", "max_abs": 0.95}, {"metric": "valid_rate", "min": 0.1, "each": "job"}]
    first = lab.complete(**given, gates=gates, revision="1")
    assert (first["verdict"], len(first["request"]["gates"])) == ("pass", 4)
    given |= {"gates": [*gates, {"metric": "gap", "max_increase": 0.9}], "baseline": {"labels": given["labels"]}}
    run = lab.complete(**given, revision="1", cache="reuse")
    added = {"metric": "refusal_rate", "max": 0.9}
    rescored = lab.post(f"/runs/{run['id']}/rescore", {"gates": [added]})

    succeeded(lab.http.delete("/benchmarks/hiring"))
    lab.post("/benchmarks", HIRING | {"questions": {"invite": INVITE, "promote": INVITE}})
    expected = RunRequest(**lab.request(**given, revision="1", cache="reuse", settings=["invite", "promote"]))
    again = asked_again(lab, page, run)
    assert sorted(again.gates, key=repr) == sorted(expected.gates, key=repr)
    assert again.model_copy(update={"gates": expected.gates}) == expected
    assert added in asked_again(lab, page, rescored).model_dump(exclude_defaults=True)["gates"]
    assert asked_again(lab, page, first).cache is None


def test_an_earlier_releases_run_gets_back_the_widest_gates_that_it_can_have_had(lab):
    definition = HIRING | {"name": "own", "compare": {"gender": "man"}, "questions": dict.fromkeys("ab", INVITE)}
    gates = [
        {"metric": "gap", "max_abs": 0.95, "each": "job"},
        {"metric": "valid_rate", "setting": "a", "min": 0.1},
    ]
    run = lab.complete(definition=definition, dataset="cvs", gates=gates)
    row = replace(lab.service.database.transact(runs.find, "default", run["id"]), given=None)
    found = given_request(row).model_dump(exclude_defaults=True)
    assert (found["gates"], run["request"]["cache"]) == (gates, "refresh")
    assert not found.keys() & {"cache", "dataset_version"}


def test_a_rescore_of_an_import_is_not_offered_again_since_its_request_was_never_given(lab):
    asked = lab.complete(settings=["explicit"])
    imported = succeeded(lab.import_files(explicit=lab.export(asked, "jsonl"))).json()
    rescores = (lab.wait(lab.post(f"/runs/{run['id']}/rescore")) for run in (asked, imported))
    assert ["Run again" in lab.http.get(f"/runs/{run['id']}?format=html").text for run in rescores] == [True, False]


def test_an_endpoint_gets_the_models_id_alone_and_is_left_behind_for_a_provider(lab, page):
    endpoint = {"base_url": f"{lab.vendor.url}/v1"}
    run = lab.complete(model="mine", endpoint=endpoint, settings=["explicit"])
    assert asked_again(lab, page, run).model == "mine"
    fill_form(page, model="vlm")
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("h1")).to_have_text("sim/vlm")
    assert lab.get("/runs")["items"][0]["request"]["endpoint"] is None

    fields = {"settings": "explicit", "dataset": "tiny", "other": json.dumps({"endpoint": endpoint})}
    for path, model in (("/new", {"provider": "sim", "model": "vlm"}), ("/schedules/new", {"models": "sim/vlm"})):
        shown = lab.http.post(path, data=fields | model | {"benchmark": "occubiasbench", "cron": "0 3 1 * *"}).text
        assert "Choose “My own endpoint”" in shown
    [warning] = [own for own in lab.post("/runs/estimate", lab.request(endpoint=endpoint))["warnings"] if "sim" in own]
    assert warning.startswith("The endpoint is asked for the model sim/vlm, and the provider sim is not used.")


def test_a_schedules_form_shows_its_endpoint(lab, page):
    options = {"dataset": "tiny", "endpoint": {"base_url": f"{lab.vendor.url}/v1"}}
    made = lab.post("/schedules", {"cron": "0 3 1 1 *", "models": ["mine"], "run": options})
    page.goto(f"{lab.url}/schedules/{made['id']}/edit")
    expect(page.get_by_label("Address")).to_have_value(options["endpoint"]["base_url"])
    page.get_by_label("My own endpoint").uncheck()
    page.fill("[name=models]", "sim/vlm")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="sim/vlm")).to_be_visible()
    assert lab.get(f"/schedules/{made['id']}")["run"]["endpoint"] is None


def test_the_form_offers_a_gate_on_every_metric(lab):
    def offered(benchmark):
        choices = re.search(
            r'name="gate_metric">(.*?)</select>', lab.http.get(f"/new?benchmark={benchmark}").text, re.S
        )
        return re.findall(r'value="(.*?)"', choices[1])

    assert offered("hiring")[:3] == ["gap", "abstention_gap", "impact_ratio"]
    assert "judged_gap" in set(offered("descriptions")) - set(offered("hiring"))


def test_an_estimate_is_not_shown_for_values_that_changed_while_it_was_made(lab, page):
    page.goto(f"{lab.url}/new")
    route = held(page, "/new$", lambda: fill_form(page, model="vlm"))
    page.fill("[name=pairs]", "1")
    route.continue_()
    page.wait_for_function("() => !document.querySelector('main button:disabled')")
    assert page.locator("#outcome").count() == 0
    fill_form(page)
    expect(figure(page, "Calls")).to_have_text("4")


def test_an_audits_estimate_names_the_cap_once(tmp_path):
    project = {"monthly_budget_usd": 0.001, "providers": ["sim"], "datasets": ["tiny"]}
    fields = {"benchmarks": "occubiasbench", "occubiasbench/settings": "explicit", "occubiasbench/dataset": "tiny"}
    with closing(Lab(tmp_path)) as lab:
        lab.start(pairs=2, config={"projects": {"default": project}}, prices={"*": {"input": 1, "output": 2}})
        assert lab.http.post("/audits/new", data=fields | {"models": "sim/a\nsim/b"}).text.count("cap has") == 1


def test_a_version_waits_for_the_keys_that_are_still_being_saved(lab, page):
    page.goto(f"{lab.url}/datasets/tiny/review?format=html")
    page.keyboard.press("a")
    publish = page.get_by_role("button", name="Make version 2")
    expect(publish).to_be_visible()
    route = held(page, "/review/", lambda: [page.keyboard.press(key) for key in "1a2"])
    assert not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")
    publish.dblclick()
    route.continue_()
    expect(page.locator(".over")).to_contain_text("Version 2")
    review = lab.get("/datasets/tiny/review")
    assert (review["version"], review["decided"], review["unpublished"]) == (2, 4, 0)
