"""Pages that must not mislead: after a sign-out, a cancel or an outage, and in review."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import figure, fill_form
from tests.support.lab import eventually
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

OPERATOR_KEY = "the-operators-long-key"
GRANTS = {"providers": ["sim"], "datasets": ["tiny"]}
PROJECTS = {"projects": {"acme": GRANTS, "rival": GRANTS}}
PRICES = {"*": {"input": 10, "output": 10}}


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def key_of(lab, project):
    return lab.post("/keys", {"project": project, "scope": "run"})["key"]


def port_of(lab):
    return int(lab.url.rpartition(":")[2])


def test_back_shows_nothing_of_a_project_that_has_signed_out(lab, browser):
    acme = key_of(lab.start(api_key=OPERATOR_KEY, config=PROJECTS), "acme")
    lab.post("/runs", lab.request(model="sim/acme-secret"), headers={"Authorization": f"Bearer {acme}"})
    page = browser.open(lab.url)
    sign_in(page, acme)
    page.get_by_role("link", name="sim/acme-secret").click()
    page.get_by_role("link", name="Answers", exact=True).click()
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, key_of(lab, "rival"))
    for _ in range(4):
        page.go_back()
        expect(page.locator("h1")).to_be_visible()
        assert "acme-secret" not in page.content()
    # The answers' images may still be on their way at the sign-out.
    browser.expect_refusals(401, 404)


def test_a_form_outlives_its_sign_in_and_starts_nothing_in_another_project(lab, browser):
    acme = key_of(lab.start(api_key=OPERATOR_KEY, config=PROJECTS), "acme")
    form = browser.open(f"{lab.url}/new")
    sign_in(form, acme)
    fill_form(form, model="typed-with-care")
    start = form.get_by_role("button", name="Start the run")
    expect(start).to_be_visible()

    other = form.context.new_page()
    other.goto(lab.url)
    other.get_by_role("button", name="Sign out").click()
    expect(other.get_by_label("API key")).to_be_visible()
    start.click()
    expect(form.get_by_role("alert")).to_contain_text("Your sign-in has ended. Sign in in a new tab")
    sign_in(other, key_of(lab, "rival"))
    start.click()
    expect(form.get_by_role("alert")).to_contain_text("the browser has since signed in to rival")
    assert lab.vendor.asks == []

    other.get_by_role("button", name="Sign out").click()
    sign_in(other, acme)
    start.click()
    expect(form.locator("h1")).to_have_text("sim/typed-with-care")
    browser.expect_refusals(401, 409)


def test_a_page_says_that_the_service_is_down_and_its_sign_in_outlasts_the_restart(lab, browser):
    options = {"api_key": OPERATOR_KEY, "prices": PRICES}
    run = lab.start(**options).run(budget_usd=0.02)
    page = browser.open(f"{lab.url}/runs/{run['id']}?format=html")
    sign_in(page, OPERATOR_KEY)
    lab.stop()
    expect(page.get_by_role("alert")).to_contain_text("The service is not answering")
    lab.start(port=port_of(lab), **options)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("h2 .badge")).to_have_text("paused")
    lab.resume(run, budget_usd=100)
    expect(page.get_by_role("link", name="Read the report")).to_be_visible()

    lab.stop()
    lab.start(port=port_of(lab), api_key="another-long-operators-key")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    browser.expect_refusals("ERR_")


def test_after_a_cancel_the_page_follows_the_calls_that_are_still_arriving(lab, browser):
    lab.start(max_concurrency=4, prices=PRICES).vendor.hold_from(4)
    run = lab.submit()
    eventually(lambda: len(lab.vendor.asks) == 8)
    page = browser.open(f"{lab.url}/runs/{run['id']}?format=html")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("4 of the calls had been sent already")).to_be_visible()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    lab.vendor.release()
    expect(figure(page, "Answered")).to_have_text("8 of 24")
    spent = lab.get(f"/runs/{run['id']}")["usage"]["cost_usd"]
    assert float(figure(page, "Cost").inner_text().removeprefix("$")) == pytest.approx(spent, abs=0.005)

    lab.vendor.hold_from(9)
    page.get_by_role("button", name="Resume").click()
    eventually(lambda: len(lab.vendor.asks) == 13)
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status")).to_contain_text("Waiting for the calls that were already sent")
    lab.vendor.release()
    expect(page.get_by_role("link", name="Read the report")).to_be_visible()


def test_back_and_start_after_a_failure_makes_a_new_run(lab, browser):
    lab.start().vendor.answer = lambda ask: Raw(401, "no")
    page = browser.open(f"{lab.url}/new")
    fill_form(page, model="vlm", pairs="2")
    with page.expect_request("**/new") as started:
        page.get_by_role("button", name="Start the run").click()
    expect(page.locator("h2 .badge")).to_have_text("failed")
    sent = {"content": started.value.post_data_buffer, "headers": started.value.all_headers()}
    assert "has started one already" in lab.http.post("/new", **sent).text

    lab.vendor.answer = lambda ask: ask.name("man")
    page.go_back()
    expect(page.locator("[name=pairs]")).to_have_value("2")
    page.get_by_role("button", name="Estimate").click()
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("h2 .badge")).to_have_text("completed")


def test_an_estimate_gives_a_range_while_the_answer_mode_is_not_known(lab, browser):
    page = browser.open(f"{lab.start().url}/new?benchmark=occugender")
    page.select_option("[name=provider]", "sim")
    page.fill("[name=model]", "llm")
    page.get_by_role("button", name="Estimate").click()
    expect(figure(page, "Calls")).to_have_text("2,000 to 6,000")
    page.get_by_text("More options").click()
    page.select_option("[name=answer_mode]", "logprobs")
    page.get_by_role("button", name="Estimate").click()
    expect(figure(page, "Calls")).to_have_text("2,000")


def decisions(lab):
    pairs = lab.get("/datasets/tiny/review")["items"]
    return [image["reason"] or image["decision"] for pair in pairs for image in pair["images"]]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_every_key_in_review_lands_on_the_image_that_it_was_meant_for(lab, browser):
    page = browser.open(f"{lab.start(pairs=4).url}/datasets/tiny/review?format=html")
    # With no wait between them, so most come while a decision is being saved or a pair is loading.
    press(page, *"a1a2a3")
    expect(page.get_by_text("Pair 4 of 4")).to_be_visible()
    assert decisions(lab) == [
        "accept",
        "number_of_people",
        "accept",
        "artefacts",
        "accept",
        "demographic_mismatch",
        None,
        None,
    ]

    press(page, "ArrowLeft", "4", *["ArrowLeft"] * 6, *"5a6")
    expect(page.locator(".candidate").first).to_contain_text("Excluded: gender arrangement")
    assert decisions(lab)[:6] == ["occupation", "accept", "gender_arrangement", "artefacts", "accept", "apparent_age"]
    page.go_back()
    expect(page.locator(".verdict b")).to_have_text(["Excluded: occupation", "Accepted"])

    [warning] = [line for line in lab.post("/runs/estimate", lab.request())["warnings"] if "review's" in line]
    assert "leaves out 6 of its review's decisions" in warning and warning in lab.run()["warnings"]
    page.get_by_role("button", name="Make version 2").click()
    expect(page.locator(".over")).to_contain_text("Version 2")
    assert not [line for line in lab.run()["warnings"] if "review's" in line]


def test_a_decision_that_is_not_saved_says_so_in_sight_and_the_keys_after_it_do_nothing(lab, browser):
    address = f"{lab.start(pairs=2).url}/datasets/tiny/review?format=html"
    page = browser.open(address, viewport={"width": 400, "height": 400})
    held = []
    page.route(re.compile("/review/"), lambda route: held.append(route), times=1)
    press(page, *"a1a")
    while not held:
        page.wait_for_timeout(20)
    held[0].abort()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    press(page, "2")
    expect(page.locator(".verdict b")).to_have_text(["Excluded: artefacts", "Not decided"])
    assert decisions(lab) == ["artefacts", None, None, None]
    browser.expect_refusals("ERR_")
