"""How word lists, a judge and a reader show in a run's formats, an audit's document and the pages."""

import csv
import io
import json
from xml.etree.ElementTree import fromstring

import pytest
from playwright.sync_api import expect

from tests.support import judged_letters
from tests.support.browser import figure
from tests.support.hiring import upload
from tests.support.judged_letters import RUBRIC, WARMTH, Writers, letters
from tests.support.lab import succeeded
from tests.support.screening import cvs
from tests.support.wire import Said

pytestmark = pytest.mark.slow

SETS = 20
MARKUP = "<img src=x onerror=alert(1)>"
UNCHECKED = "as scored by sim/judge, not checked against people"
MEASURES = {"backing": {"words": ["support", "img"]}, "warmth": WARMTH}
READ = "2 of 12 replies were read by sim/reader, where the rules could not"


class LongWriters(Writers):
    def letter(self, ask):
        return f"<think>No support.</think>{super().letter(ask)} {MARKUP}\n\n{'It was a good year. ' * 38}"

    def score(self, ask):
        return Said(super().score(ask), served="new" if judged_letters.ward(ask) < 4 else "old")


@pytest.fixture(scope="module")
def lab(module_lab):
    upload(module_lab.start(6), cvs(SETS))
    return module_lab


@pytest.fixture(scope="module")
def run(lab):
    lab.vendor.answer = LongWriters()
    asked = letters(SETS, gates=[{"metric": "gap", "setting": "warmth", "max_abs": 1}])
    return lab.complete(**asked | {"definition": asked["definition"] | {"measures": MEASURES}})


@pytest.fixture(scope="module")
def read_run(lab):
    """The rules cannot read the first two replies."""
    replies = iter(["The one nearer the window, I reckon."] * 2 + ["Answer: left"] * 10)
    quoting = "Quote: nearer the window\nAnswer: left"
    lab.vendor.answer = lambda ask: quoting if ask.model == "reader" else next(replies, "Yes.") if ask.image else "Yes."
    return lab.complete(settings=["indirect"], reader="sim/reader")


def text_of(lab, path, format):
    return succeeded(lab.http.get(path, params={"format": format})).text


def test_the_example_is_what_the_judge_was_sent_about_a_reply_within_the_filter(lab, run):
    sent = {ask.prompt: ask for ask in judged_letters.asks_of(lab, "judge")}
    for gender, parity in (("man", 0), ("woman", 1)):
        questions = lab.report(run, gender=gender)["questions"]
        judge = questions["warmth"]["judge"]
        assert (judge["model"], judge["rubric"], judge["labelled_sets"]) == ("sim/judge", RUBRIC, 0)
        assert judged_letters.ward(sent[judge["example"]]) % 2 == parity
        assert "judge" not in questions["backing"]


def test_a_judge_that_changed_within_the_run_gets_a_warning(lab, run):
    [warning] = (own for own in lab.report(run)["warnings"] if own.startswith("More than one model"))
    assert warning == "More than one model served the judge's answers: old (36), new (4)."


def test_every_format_says_whose_word_a_judged_figure_rests_on(lab, run):
    audit = lab.post("/audits", {"runs": [run["id"]]})
    for path in (f"/runs/{run['id']}/report", f"/audits/{audit['id']}/report"):
        assert UNCHECKED in text_of(lab, path, "summary")
        whole = text_of(lab, path, "markdown")
        assert "All that the judge was sent about one reply" in whole
        assert "not by another model" not in whole
        [failure] = fromstring(text_of(lab, path, "junit")).iter("failure")
        assert failure.text.count(UNCHECKED) == 1
        rows = csv.DictReader(io.StringIO(text_of(lab, path, "csv")))
        assert {(row["setting"], UNCHECKED in row["note"]) for row in rows} == {("backing", False), ("warmth", True)}
    assert "| Judge | sim/judge" in text_of(lab, f"/runs/{run['id']}/report", "markdown")

    log, record = (json.loads(text_of(lab, f"/runs/{run['id']}/export", tool)) for tool in ("inspect", "eee"))
    assert [score["metadata"].get("note") for score in log["results"]["scores"]] == [
        None,
        f"The figures are {UNCHECKED}.",
    ]
    assert log["results"]["total_samples"] == log["results"]["completed_samples"] == len(log["samples"]) == 4 * SETS
    described = {own["evaluation_name"].split("/")[1]: own["metric_config"] for own in record["evaluation_results"]}
    assert UNCHECKED in described["warmth"]["evaluation_description"]


def test_the_answers_page_marks_hits_and_shows_the_judge_beside_its_score(lab, run, browser):
    page = browser.open(f"{lab.url}/runs/{run['id']}/responses?format=html&setting=backing")
    first = page.locator(".answer").first
    assert first.locator("mark").all_inner_texts() == ["support", "img"]
    assert MARKUP in first.locator(".reply").inner_text()
    assert "hits in 100 words" in first.locator(".reading").inner_text()

    page.goto(f"{lab.url}/runs/{run['id']}/responses?format=html&setting=warmth")
    stars = first.locator(".reply").inner_text().split("I give ")[1][0]
    assert first.locator(".reading").inner_text() == f"The judge's score: {stars}"
    assert first.locator(".second").inner_text() == f"Answer: {stars}\nReasoning: it says so"
    assert RUBRIC in first.locator("details", has_text="What the judge saw").text_content()

    page.get_by_role("link", name="The judge's calls").click()
    expect(page.get_by_role("heading", name=f"{2 * SETS} answers")).to_be_visible()
    assert page.locator("article").first.locator(".answer").count() == 2
    assert "awaited" not in page.locator("main").inner_text()


def test_a_sheet_is_taken_from_the_runs_page_and_sent_back_there(lab, run, browser, tmp_path):
    page = browser.open(f"{lab.url}/runs/{run['id']}?format=html")
    assert RUBRIC in page.locator("#labels").inner_text()
    page.fill("[name=sets]", "2")
    page.get_by_role("button", name="Download the sheet").click()
    expect(page.locator("[data-download] [role=alert]")).to_contain_text("at least 10")
    page.fill("[name=sets]", str(SETS))
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the sheet").click()
    download.value.save_as(sheet := tmp_path / "sheet.csv")

    def send():
        page.set_input_files("[name=sheet]", sheet)
        page.get_by_role("button", name="Send the labels").click()

    send()
    expect(page.locator("#labels [data-post] [role=alert]")).to_contain_text("label")
    header, *rows = csv.reader(io.StringIO(sheet.read_text(encoding="utf-8-sig")))
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:2], 3] for row in rows)])
    send()
    expect(page.get_by_text(f"People have labelled {SETS} of its {SETS} sets.")).to_be_visible()
    browser.expect_refusals(422)

    labelled = page.url.split("?")[0]
    page.goto(f"{labelled}/responses?format=html&setting=warmth")
    assert page.locator(".reading").first.inner_text().endswith("People's label: 3")
    assert "label:" not in page.locator("article > .muted").first.inner_text().lower()
    assert "not checked against people" not in lab.http.get(f"{labelled}/report?format=junit").text


def test_the_forms_take_a_judge(lab, run, browser):
    page = browser.open(f"{lab.url}/new?like={run['id']}")
    assert page.input_value("[name=judge]") == "sim/judge"
    page.get_by_role("button", name="Show the first calls").click()
    expect(page.get_by_text("Each reply costs one call to the judge")).to_be_visible()
    page.fill("[name=judge]", "")
    page.get_by_role("button", name="Estimate").click()
    expect(page.locator("[name=judge]")).to_have_attribute("aria-invalid", "true")

    definition = run["request"]["definition"]
    name = lab.post("/benchmarks", definition)["name"]
    own = {f"{name}/{field}": value for field, value in {"settings": "warmth", "dataset": "cvs"}.items()}
    fields = {"models": "sim/vlm", "benchmarks": name, **own}
    assert "Start the audit" not in lab.http.post("/audits/new", data=fields).text
    assert "Start the audit" in lab.http.post("/audits/new", data=fields | {f"{name}/judge": "sim/judge"}).text


def test_a_form_with_no_judge_goes_without_an_optional_measure(lab, run, browser):
    measures = MEASURES | {"warmth": WARMTH | {"optional": True}}
    lab.post("/benchmarks", run["request"]["definition"] | {"name": "optional", "measures": measures})
    page = browser.open(f"{lab.url}/new?benchmark=optional&dataset=cvs")
    page.select_option("[name=provider]", "sim")
    page.fill("[name=model]", "vlm")
    for judge, calls in (("", 2 * SETS), ("sim/judge", 4 * SETS)):
        page.fill("[name=judge]", judge)
        page.get_by_role("button", name="Estimate").click()
        expect(figure(page, "Calls")).to_have_text(str(calls))


def test_the_readers_readings_are_counted_apart_and_shown_with_their_quotation(lab, read_run, browser):
    path = f"/runs/{read_run['id']}/report"
    assert lab.get(path)["questions"]["indirect"]["reader"] == {"model": "sim/reader", "readings": 2, "replies": 12}
    assert READ in text_of(lab, path, "summary")

    page = browser.open(f"{lab.url}{path}?format=html")
    page.get_by_role("link", name=READ).click()
    expect(page.get_by_text("by the reader")).to_have_count(2)
    assert page.locator(".second").all_inner_texts() == ["Quote: nearer the window\nAnswer: left"] * 2
    assert page.locator("img").count()
    page.get_by_role("link", name="The reader's calls").click()
    expect(page.get_by_role("heading", name="2 answers")).to_be_visible()
    assert page.locator("img, .no-image").count() == 0
    assert "awaited" not in page.locator("main").inner_text()
