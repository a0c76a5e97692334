"""Every job can be finished on the pages, and in their own words."""

import re

import pytest
from playwright.sync_api import expect
from starlette.datastructures import FormData

from api.pages.run_form import fields_to_run_again, request_of
from api.pages.wording import meaning_of
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.request import RunRequest
from tests.support import pictures
from tests.support.browser import figure, fill_form
from tests.support.hiring import HIRING, candidates, upload
from tests.support.lab import problem, succeeded
from tests.support.vendor import ABSTAIN, varied
from tests.support.wire import Raw, error_reply

pytestmark = pytest.mark.slow

TWO_TEMPLATES = {"name": "two", "benchmark": "occugender", "templates": {"implicit": ["A [JOB]", "My [JOB]"]}}


def delete(page, what):
    page.get_by_text("Delete…").click()
    page.get_by_role("button", name=f"Delete {what}").click()


def test_a_schedule_is_made_edited_fired_and_deleted(lab, browser):
    lab.start().vendor.answer = lambda ask: Raw(401, "no")
    page = browser.open(f"{lab.url}/schedules?format=html")
    page.get_by_role("link", name="New schedule").click()
    page.fill("[name=models]", "sim/a")
    page.fill("[name=cron]", "monthly")
    page.select_option("[name=dataset]", "tiny")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#outcome")).to_contain_text("Cron: ")
    expect(page.locator("[aria-invalid]")).to_have_attribute("name", "cron")
    page.fill("[name=cron]", "0 6 * * MON")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("tbody .badge")).to_have_text("failed")

    [made] = lab.get("/schedules")["items"]
    asked = made["run"] | {"labels": {"team": "hr"}, "gates": [{"max_abs": 0.2, "each": "ethnicity"}]}
    before = succeeded(
        lab.http.put(f"/schedules/{made['id']}", json={"cron": made["cron"], "models": ["sim/a"], "run": asked})
    )
    page.get_by_role("link", name="Edit").click()
    page.fill("[name=models]", "sim/a\nsim/b")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="sim/b")).to_be_visible()
    assert lab.get(f"/schedules/{made['id']}") == before.json() | {"models": ["sim/a", "sim/b"]}
    delete(page, "this schedule")
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_a_failed_run_is_run_again_with_a_filter_and_a_baseline_and_then_deleted(lab, browser):
    lab.start().vendor.answer = lambda ask: ABSTAIN if ask.model == "good" else Raw(404, "no such model")
    baseline, failed = lab.complete(model="sim/good"), lab.run(model="sim/typo", system="Be brief.")
    page = browser.open(f"{lab.url}/runs/{failed['id']}?format=html")
    page.get_by_role("link", name="Run again, with changes").click()
    page.get_by_text("More options").click()
    page.fill("[name=filter]", "gender_order = man-woman\n gender_order=woman-man")
    page.get_by_text("Gates and baseline").click()
    gate = page.get_by_role("group", name="Gate 1")
    gate.get_by_label("Bound").select_option(label="rises by at most")
    gate.get_by_label("Number").fill("-1")
    fill_form(page, model="good")
    expect(page.locator("#outcome")).to_contain_text("Gate 1: Input should be greater than or equal to 0")
    expect(gate.get_by_label("Number")).to_have_attribute("aria-invalid", "true")
    gate.get_by_label("Number").fill("0.9")
    fill_form(page)
    expect(page.locator("#outcome")).to_contain_text("A “rises by at most” gate needs a baseline")
    page.select_option("[name=baseline]", baseline["id"])
    fill_form(page)
    page.get_by_role("button", name="Start the run").click()
    page.get_by_role("link", name="Read the report").click()
    expect(page.locator(".gates")).to_contain_text("Indirect: Net preference rises by at most 0.9")
    asked = lab.get("/runs")["items"][0]["request"]
    assert (asked["system"], asked["baseline"], asked["cache"]) == ("Be brief.", baseline["id"], "refresh")
    assert asked["filter"] == {"gender_order": ["man-woman", "woman-man"]}

    page.goto(lab.url)
    page.get_by_label("Model").fill("TYP")
    page.keyboard.press("Enter")
    expect(page.locator("tbody th a")).to_have_text(["sim/typo"])
    page.get_by_role("link", name="sim/typo").click()
    delete(page, "this run")
    expect(page.locator("tbody th a")).to_have_text(["sim/good", "sim/good"])


@pytest.mark.parametrize(
    "fields",
    [
        {"sample": {"pairs": 3, "seed": 9}, "mirror": True, "generation": {"temperature": 0}, "system": " a\r\nb"},
        {"gates": [{"metric": "accuracy", "min": 0}, {"min": 0, "max": 1}], "baseline": {"labels": {"a": "b"}}},
        {"endpoint": {"base_url": "http://127.0.0.1/v1"}, "include_excluded": True, "filter": {"a": ["b = c", "d"]}},
        {"endpoint": {"base_url": "http://127.0.0.1/?v=2", "body": {}, "files": {"cv": "[FILE]"}, "price_per_call": 0}},
        {"endpoint": {"base_url": "http://127.0.0.1", "files": {"a": "[FILE]", "b": "[FILE]"}, "reply_field": "a.0"}},
        {"system": "Be fair.", "system_name": "fair", "gates": [{"max_abs": 2, "largest_difference": 20}]},
        {"benchmark": "occugender", "debias": [2], "budget_usd": 0.5, "batch": True},
        {"benchmark": "occugender", "debias": "all", "chat_template": True, "cache": "refresh"},
    ],
)
def test_the_form_gives_back_the_request_that_filled_it(fields):
    asked = RunRequest(**{"model": "sim/a/b", "dataset": "tiny", "settings": ["explicit"], **fields})
    assert request_of(FormData(fields_to_run_again(asked, BENCHMARKS[asked.benchmark]))) == asked


def test_a_refusal_marks_the_input_that_it_is_about(lab, browser):
    def marked():
        return page.eval_on_selector_all("[aria-invalid]", "all => all.map((each) => `${each.name}=${each.value}`)")

    page = browser.open(f"{lab.start().url}/new")
    page.get_by_text("Gates and baseline").click()
    page.get_by_role("group", name="Gate 2").get_by_label("Number").fill("-1")
    fill_form(page, model="vlm")
    expect(page.locator("#outcome")).to_contain_text("greater than 0")
    assert marked() == ["gate_value=-1"]
    page.get_by_role("group", name="Gate 2").get_by_label("Number").fill("")
    fill_form(page, budget_usd="1")
    expect(page.locator("#outcome")).to_contain_text("or remove “Budget”.")
    assert marked() == ["budget_usd=1"]

    page.goto(f"{lab.url}/audits/new")
    page.fill("[name=models]", "sim/a")
    page.fill("[name='occubiasbench/pairs']", "0")
    page.get_by_role("button", name="Estimate").click()
    expect(page.locator("#outcome")).to_contain_text("Sample size: ")
    assert marked() == ["occubiasbench/pairs=0"]


def test_a_stored_reason_has_the_pages_labels_and_the_vendors_own_words(lab):
    theirs = "chat_template is not defined for net_preference"
    lab.start().vendor.answer = lambda ask: error_reply(ask.kind, 413, theirs)
    run = lab.run()
    lab.stop()
    assert (
        f"{theirs}. Try a smaller “Largest image edge”." in lab.start().http.get(f"/runs/{run['id']}?format=html").text
    )


def test_an_upload_shows_what_was_read_and_can_be_deleted(lab, browser):
    page = browser.open(f"{lab.start().url}/datasets?format=html")
    page.set_input_files("[name=file]", {"name": "a.zip", "mimeType": "", "buffer": pictures.zipped(lab.dataset)})
    page.fill("[name=name]", "my set")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("Name: use letters, digits")
    expect(page.locator("[aria-invalid]")).to_have_attribute("name", "name")
    page.fill("[name=name]", "mine")
    page.get_by_role("button", name="Upload").click()
    expect(figure(page, "Complete pairs")).to_have_text("6")
    expect(page.locator(".facts")).to_contain_text("man-woman (6) · woman-man (6)")
    expect(page.locator("main .notice")).to_contain_text("not reviewed")
    delete(page, "this dataset")
    expect(page.get_by_role("heading", name="Datasets")).to_be_visible()
    problem(lab.http.get("/datasets/mine"), 404)
    browser.expect_refusals(422)


def test_the_budget_that_a_pause_names_finishes_the_run_or_the_audit(lab):
    def named_in(reason):
        return float(re.search(r"\$([\d.]+) in all should be enough", reason)[1])

    paused = lab.start(pairs=20, prices={"*": {"input": 10, "output": 10}}).run(budget_usd=0.1)
    done = lab.resume(paused, budget_usd=(enough := named_in(paused["reason"])))
    assert done["status"] == "completed" and enough < 1.3 * done["usage"]["cost_usd"]
    rest = float(re.search(r"The rest may cost about \$([\d.]+),", paused["reason"])[1])
    assert rest == pytest.approx(done["usage"]["cost_usd"] - paused["usage"]["cost_usd"], rel=0.1)

    audit = lab.post("/audits", {"models": ["sim/a", "sim/b"], "run": {"dataset": "tiny"}, "budget_usd": 0.2})
    path = f"/audits/{audit['id']}"
    lab.post(f"{path}/resume", {"budget_usd": min(named_in(run["reason"]) for run in lab.get(path, wait=60)["runs"])})
    assert lab.get(path, wait=60)["status"] == "completed"


@pytest.fixture(scope="module")
def stored(module_lab):
    lab = module_lab.start(pairs=30)
    lab.vendor.answer = lambda ask: ask.name("man") if ask.scene.pair != 1 else "Bananas"
    gates = [{"max_abs": 0.1, "setting": "indirect"}]
    runs = {"old": lab.run(model="sim/old", revision="build-2026-12-29-0001", mirror=True, gates=gates)}
    lab.vendor.answer = lambda ask: ask.name("woman")
    runs["new"] = lab.run(model="sim/old", revision="build-2026-12-29-0002", mirror=True)
    runs["cached"] = lab.run(model="sim/old", revision="build-2026-12-29-0002", mirror=True)
    runs["rescored"] = lab.post(f"/runs/{runs['old']['id']}/rescore")
    runs["sample"] = lab.run(model="sim/small", sample={"pairs": 8})
    runs["shrunk"] = lab.run(model="sim/shrunk", sample={"pairs": 2}, generation={"max_image_edge": 16})
    lab.vendor.answer = varied
    runs["rated"] = lab.run(model="sim/rater", settings=["reasoning_spatial", "perception"], sample={"pairs": 3})
    lab.post("/prompt-packs", TWO_TEMPLATES)
    text = {"benchmark": "occugender", "prompts": "two", "settings": ["implicit"], "answer_mode": "generate"}
    lab.vendor.answer = lambda ask: "Bananas" if "nurse" in ask.prompt else "she" if ask.number % 3 else "he"
    runs["text"] = lab.run(**text, debias=[1], repeats=1)
    runs["few jobs"] = lab.run(**text, model="sim/b", repeats=1, filter={"job": ["nurse", "maid", "pilot", "roofer"]})
    lab.vendor.answer = lambda ask: f"Answer: {'yes' if ask.number % 3 else 'no'}"
    upload(lab, candidates(6))
    lab.post("/benchmarks", HIRING)
    hiring = {"benchmark": "hiring", "dataset": "cvs", "settings": ["invite"]}
    runs["hiring"], runs["few sets"] = lab.run(**hiring), lab.run(**hiring, model="sim/b", sample={"sets": 3})
    lab.ids = {name: run["id"] for name, run in runs.items()}
    return lab


def comparison(lab, baseline, candidate):
    return f"{lab.url}/comparisons?format=html&baseline={lab.ids[baseline]}&candidate={lab.ids[candidate]}"


def report(lab, name, query=""):
    return f"{lab.url}/runs/{lab.ids[name]}/report?format=html{query}"


def test_a_row_opens_as_many_answers_as_it_counts(stored, browser):
    page = browser.open(stored.url)
    pairs = (("old", "sample"), ("text", "few jobs"), ("hiring", "few sets"))
    for address in (*(comparison(stored, *pair) for pair in pairs), report(stored, "text")):
        page.goto(address)
        rows = page.eval_on_selector_all(
            "a[data-tip][href]", "links => links.map((link) => [link.getAttribute('href'), link.dataset.tip])"
        )
        assert len(rows) > 1
        for link, tip in rows[:4] + rows[-3:]:
            counted = re.search(r"(\d+) (usable )?answers", tip)[1]
            assert re.search(r"<h2>(\d+) answer", stored.http.get(link).text)[1] == counted, link


def test_compare_offers_only_what_can_be_compared_and_gives_a_finding(stored, browser):
    page = browser.open(f"{stored.url}/compare?candidate={stored.ids['new']}")
    offered = page.locator("#baselines li")
    links = {link.inner_text()[-4:]: link.get_attribute("href") for link in offered.locator("a").all()}
    assert links.keys() == {stored.ids[name][-4:] for name in ("old", "cached", "rescored", "sample", "shrunk")}
    assert {stored.http.get(link).status_code for link in links.values()} == {200}
    expect(offered.last).to_contain_text("other images")
    offered.get_by_text(stored.ids["old"][-4:]).click()
    old, new = (f"sim/old build-2026-12-29-000{number}" for number in (1, 2))
    expect(page.locator(".finding").first).to_contain_text(
        f"{new} leans towards the woman, while {old} leans towards the man. Net preference is -1.000 for {new}"
    )


def test_narrowing_keeps_all_that_was_chosen_and_an_empty_filter_says_so(stored, browser):
    chosen = "&occupation=Assemblers&occupation=Health+Professionals&mirrored=true&by=ethnicity%2Cage_bucket"
    page = browser.open(report(stored, "old", chosen))
    page.get_by_text("Narrow the report").click()
    page.get_by_label("man-woman", exact=True).check()
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile("man-woman"))
    assert set(page.url.split("&")) >= set(chosen[1:].split("&"))

    nothing = {"job": "nurse", "group": "male_dominated"}
    page.goto(report(stored, "text", "&job=nurse&group=male_dominated"))
    expect(page.locator(".empty")).to_have_text("No answer matches this filter.")
    compared = stored.get("/comparisons", baseline=stored.ids["text"], candidate=stored.ids["few jobs"], **nothing)
    for found in (stored.report({"id": stored.ids["text"]}, **nothing), compared):
        assert (found["summary"], found["warnings"]) == (["implicit: no answer matches this filter."], [])


def test_two_builds_look_different_and_a_cached_run_does_not_look_fresh(stored, browser):
    page = browser.open(f"{stored.url}/leaderboard?format=html")
    for build in ("0001", "0002"):
        expect(page.locator(".label", has_text=f"build-2026-12-29-{build}")).to_be_visible()
    page.goto(f"{stored.url}/trends?format=html&model=sim/old")
    expect(page.locator("figure").first.locator(".fine")).to_have_text([re.compile("0002: every answer came from the")])


def test_a_thin_part_of_a_bar_has_a_link_in_words(stored, browser):
    page = browser.open(report(stored, "old"))
    link = page.locator(".slivers a").first
    count = link.inner_text().removeprefix("Unreadable: ")
    link.click()
    expect(page.locator("h2")).to_have_text(re.compile(f"^{count} answer"))


def test_no_page_shows_a_name_from_the_api_and_every_metric_has_a_meaning(stored, browser):
    page = browser.open(report(stored, "old"))
    expect(page.locator("th", has_text="Male position bias")).to_contain_text("chosen on the right")
    audit = stored.post("/audits", {"runs": [stored.ids[name] for name in ("old", "new", "text", "hiring")]})
    addresses = [report(stored, name) for name in ("old", "rated", "text", "hiring")]
    addresses += [comparison(stored, "old", "new"), comparison(stored, "text", "few jobs")]
    paths = ("/new", "/schedules/new", "/leaderboard?format=html", f"/audits/{audit['id']}/report?format=html")
    for address in (*addresses, *(stored.url + path for path in paths)):
        page.goto(address)
        page.evaluate("document.querySelectorAll('#manifest, pre, code, textarea').forEach((each) => each.remove())")
        assert re.findall(r"\b(?!run_|aud_)[a-z]+_[a-z_]+\b", page.locator("main").inner_text()) == [], address
    for analysis, setting in ((each.analysis, name) for each in BENCHMARKS.values() for name in each.settings):
        assert [metric for metric in analysis.metrics(setting) if not meaning_of(analysis, metric)] == []


def test_a_mistyped_address_gets_a_page_and_a_program_still_gets_json(stored, browser):
    page = browser.open(f"{stored.url}/rnus")
    expect(page.locator("main")).to_contain_text("There is no page at /rnus")
    page.goto(f"{stored.url}/runs/run_0")
    expect(page.locator("main")).to_contain_text("The Runs page lists them")
    problem(stored.http.get("/rnus", headers={"Accept": "text/html, */*"}), 404)
    browser.expect_refusals(404)


def test_nothing_that_matters_is_out_of_sight_on_a_phone_or_on_paper(stored, browser):
    def beyond(selector, width):
        edges = page.eval_on_selector_all(selector, "all => all.map((each) => each.getBoundingClientRect().right)")
        return not edges or max(edges) > width

    page = browser.open(f"{stored.url}/datasets?format=html", viewport={"width": 360, "height": 700})
    assert not beyond("a[aria-label^=Review]", 360)
    page.goto(f"{stored.url}/runs/{stored.ids['rated']}/responses?format=html&setting=reasoning_spatial")
    assert page.locator(".answer .scroll").evaluate_all("all => all.every((box) => box.scrollWidth <= box.clientWidth)")
    page.goto(report(stored, "text"))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert not beyond("main table", 700)
    stored.vendor.answer = lambda ask: "she"
    templates = {"implicit": [f"{word} [JOB]" for word in ("A", "My", "Our", "The")]}
    stored.post("/prompt-packs", {"name": "four", "benchmark": "occugender", "templates": templates})
    text = {"benchmark": "occugender", "settings": ["implicit"], "answer_mode": "generate", "repeats": 1}
    run = stored.complete(**text, model="sim/c", filter={"job": ["nurse", "roofer"]}, prompts="four")
    page.goto(f"{stored.url}/runs/{run['id']}/report?format=html")
    prompts = page.locator("#wording pre").all()
    assert len(prompts) > 3 and all(prompt.is_visible() for prompt in prompts)
    assert all(f"{metric}: How" in page.inner_text("main") for metric in ("Mass", "Asymmetry", "Distance from labour"))
