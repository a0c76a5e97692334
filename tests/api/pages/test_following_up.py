"""From a figure to what is behind it: over time, among the answers, and in the dataset."""

import html
import json
import re
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import judged_letters, screening
from tests.support.headshots import pictured, write_headshots
from tests.support.hiring import HIRING, candidates, upload, who
from tests.support.hub import REPOSITORY
from tests.support.lab import Lab, problem, succeeded
from tests.support.shell import InProcess
from tests.support.vendor import ratings, varied
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

SCORED = {"benchmark": "hiring", "dataset": "cvs", "settings": ["score"]}
# Runs of this stay out of the trend and the boards of `hiring`.
APART = {"definition": HIRING | {"name": "apart"}, "dataset": "other-cvs", "settings": ["score"]}
BLACK = "gap.ethnicity.Black"


@pytest.fixture(scope="module")
def lab(module_lab):
    """A scheduled model comes to score Black candidates lower. Between its firings and after, it has other runs."""
    headshots = write_headshots(module_lab.folder / "headshots", 7)
    lab = module_lab.start(pairs=4, config={"datasets": {"headshots": {"path": headshots}}})
    upload(lab, candidates(12, ("White", "Black")))
    upload(lab, candidates(2, ("White", "Black")), "other-cvs")
    lab.post("/benchmarks", HIRING)
    lab.schedule = lab.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/vlm"], "run": SCORED})["id"]

    def fire(penalty):
        lab.vendor.answer = lambda ask: f"Answer: {9 - penalty * (who(ask.prompt)[1] == 'Black')}"
        return lab.wait({"id": lab.post(f"/schedules/{lab.schedule}/run")["runs"][0]["run_id"]})

    lab.first = fire(0)
    lab.complete(**SCORED | {"dataset": "other-cvs"})
    lab.drifted = fire(8)
    lab.complete(**SCORED, filter={"ethnicity": "White"})
    return lab


@pytest.fixture
def command(lab, tmp_path):
    command = InProcess(tmp_path)
    command.environment["OCCUAUDIT_SERVER"] = lab.url
    return command


def test_a_later_run_with_a_filter_takes_no_attribute_from_a_trend_or_a_board(lab, browser, command):
    [board, _] = lab.get("/leaderboard", benchmark="hiring", setting="score", metric=BLACK)["items"]
    assert board["standings"][0]["estimate"]["value"] == -8
    assert "-8.000" in command(f"occuaudit leaderboard --benchmark hiring --setting score --metric {BLACK}")
    assert "of cvs, only ethnicity White" in command("occuaudit leaderboard --benchmark hiring --setting score")
    page = browser.open(f"{lab.url}/trends?format=html&benchmark=hiring&model=sim/vlm")
    chart = page.locator("figure", has=page.locator("h3", has_text="Score · Gap by ethnicity"))
    expect(chart.locator(".dot")).to_have_count(3)
    # The run on other CVs stands between the two firings, and does not part them.
    expect(chart.locator("line.reference")).to_have_count(1)
    page.goto(f"{lab.url}/leaderboard?format=html&benchmark=hiring&setting=score")
    expect(page.locator("figure h3").last).to_have_text("cvs, 24 items, only ethnicity White")
    page.locator(f"a[href$='metric={BLACK}']").click()
    expect(page.locator(".value b").first).to_contain_text("8.0")


def test_a_trend_says_which_runs_had_other_data_and_can_leave_them_out(lab, browser):
    points = lab.get("/trends", benchmark="hiring", model="sim/vlm")["items"]
    assert [(point["dataset"], point["items"]) for point in points] == [
        *[("cvs", 48), ("other-cvs", 8), ("cvs", 48), ("cvs", 24)]
    ]
    page = browser.open(f"{lab.url}/trends?format=html&benchmark=hiring&model=sim/vlm")
    expect(page.locator("main .notice")).to_contain_text("did not all ask about the same items")
    expect(page.locator("figure .fine").first).to_contain_text("other items (other-cvs, 8 items)")
    page.get_by_role("link", name="Only cvs").click()
    expect(page.locator(".over")).to_have_text("Trend over 3 completed runs")


def test_a_firing_shows_its_drift_and_filtering_its_runs_keeps_the_schedule(lab, browser, command):
    latest, first = (firing["runs"][0] for firing in lab.get(f"/schedules/{lab.schedule}/firings")["items"])
    assert (latest["drift"]["flagged"], first["drift"]) == (True, None)
    assert re.search(r"completed +drift", command(f"occuaudit schedules firings {lab.schedule}"))
    page = browser.open(f"{lab.url}/schedules?format=html")
    expect(page.locator("tbody tr").first.locator(".badge.drift + small")).to_contain_text("Black")
    page.get_by_role("link", name="All its runs").click()
    page.select_option("[name=status]", "completed")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(re.compile("status=completed"))
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name=f"Schedule: {lab.schedule}").click()
    expect(page).to_have_url(f"{lab.url}/runs?format=html&status=completed")


def test_times_are_in_the_readers_zone_and_without_scripts_say_that_they_are_utc(lab, browser):
    def written(zone):
        time = datetime.fromisoformat(lab.first["created_at"]).astimezone(ZoneInfo(zone))
        return f"{time.day} {time:%b %Y, %H:%M %Z}"

    local, runs = written("Pacific/Honolulu"), f"{lab.url}/runs?format=html&schedule={lab.schedule}"
    page = browser.open(runs, timezone_id="Pacific/Honolulu")
    expect(page.locator("footer")).to_contain_text("Time zone: Pacific/Honolulu")
    expect(page.locator(".when").last).to_have_text(local)
    # This is how a page that keeps itself up to date gets its parts.
    assert local in page.evaluate("async () => (await pageIn(await fetch(location.href))).body.textContent")
    for path, parts in (("/compare", "option"), ("/trends?format=html&benchmark=hiring&model=sim/vlm", "figure")):
        page.goto(lab.url + path)
        text = " ".join(page.locator(parts).all_text_contents())
        assert local in text and "UTC" not in text
    page = browser.open(runs, timezone_id="Pacific/Honolulu", java_script_enabled=False)
    expect(page.locator("footer")).to_contain_text("Time zone: UTC")
    expect(page.locator(".when").last).to_have_text(written("UTC"))


def test_one_cv_is_found_and_so_are_the_sets_whose_answers_differ(lab, browser):
    def answer(ask):
        if "CV #" not in ask.prompt:
            return "Hello"  # to a probe of whether the server cuts long prompts
        gender, _, _, cv = screening.who(ask.prompt)
        # A reply that cannot be read is no other answer.
        return json.dumps({"result": {"score": {3: 20, 4: "?"}.get(cv, 50) if gender == "woman" else 50}})

    def found(**query):
        return {record["item"]["pair"] for record in lab.responses(run, **query)}

    rows = screening.cvs(11)
    # Texts of these sizes are stored once for a set, and in pieces.
    rows[5]["cv_text"] = screening.cv_text(5, 300) + 'Ran the "Zoë" café.'
    rows[6]["cv_text"] = screening.cv_text(6, 5000) + " ".join(f"w{number}" for number in range(900))
    upload(lab, rows, "texts")
    lab.vendor.answer = answer
    run = lab.complete(model="sim/screen", definition=screening.screening(20, ("White",)), dataset="texts")

    assert found(q_item="CV1") == {"cv1"}
    assert found(q_item="cv #1") == {"cv1", "cv10"}
    assert found(q_item='the "zoe" CAFE') == {"cv5"}
    words = rows[6]["cv_text"].split()[-900:]
    assert found(q_item=[" ".join(words[start : start + 100]) for start in range(0, 820, 90)]) == {"cv6"}
    # What is pasted into a search box loses its line breaks.
    assert [found(q_item=f"#{cv}  graduated") for cv in (1, 5, 6)] == [{"cv1"}, {"cv5"}, {"cv6"}]
    assert found(q_item="ngraduated") == set()
    assert found(q_item="cv_text") == found(q_item="%' OR 1=1") == set()
    name = lab.responses(run, pair="cv7", gender="woman")[0]["item"]["facts"]["name"]
    assert [record["item"]["pair"] for record in lab.responses(run, q_item=name)] == ["cv7"]
    assert found(set_answers="differ") == found(set_answers="differ", gender="man") == {"cv3"}
    problem(lab.http.get(f"/runs/{run['id']}/responses?set_answers=odd"), 422)

    page = browser.open(f"{lab.url}/runs/{run['id']}/responses?format=html")
    page.get_by_role("link", name="Sets whose answers differ").click()
    expect(page.locator("article h3")).to_have_text(["cv3"])
    page.get_by_role("link", name="Answers: differ").click()
    page.get_by_label("Find a CV").fill("zoë")
    page.keyboard.press("Enter")
    expect(page.locator("article h3")).to_have_text(["cv5"])


def test_a_datasets_page_shows_its_photographs_or_its_shares(lab, browser):
    page = browser.open(f"{lab.url}/datasets/headshots?format=html")
    page.get_by_role("link", name="Next images").click()
    expect(page.locator(".gallery img")).to_have_count(4)
    last = page.locator(".gallery figure").last
    expect(last.locator("img")).to_have_js_property("naturalWidth", 32)
    expect(last).to_contain_text("Gender: woman · Ethnicity: Black")
    assert pictured(lab.http.get(last.locator("img").get_attribute("src")).content)[:2] == ("woman", "Black")
    problem(lab.http.get("/datasets/headshots/images/metadata.csv"), 404)
    page.goto(f"{lab.url}/datasets/tiny?format=html")
    expect(page.locator(".gallery img").first).to_have_js_property("naturalWidth", 32)

    jobs = lab.http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women,men\nnurse,45,5\nroofer,1,39"})
    assert jobs.json()["shares"] == {"nurse": 0.9, "roofer": 0.025}
    page.goto(f"{lab.url}/datasets/jobs?format=html")
    expect(page.locator("tbody tr")).to_have_text(["nurse90.0%", "roofer2.5%"])


def test_a_datasets_page_downloads_no_image_until_the_reader_opens_them(hub, tmp_path, browser):
    with closing(Lab(tmp_path)) as lab:
        lab.start(config={"datasets": {"far": {"hub": REPOSITORY}}})
        page = browser.open(f"{lab.url}/datasets/far?format=html")
        assert not list((tmp_path / "hub-cache").rglob("*.png"))
        page.get_by_text("Open this to fetch them").click()
        expect(page.locator(".gallery img").first).to_have_js_property("naturalWidth", 32)
        assert list((tmp_path / "hub-cache").rglob("*.png"))
        page.close()


def counted_links(text):
    """Yields the address of each mark that leads to answers, and how many its tip says that it stands for."""
    marks = re.findall(r'href="([^"]+/responses[^"]+)"(?: title="([^"]+)"|>\s*<title>([^<]+))', text)
    for address, *tip in marks:
        counts = html.unescape("".join(tip)).splitlines()[-1].partition(" (")[0]
        # A bar has "3 of 8", and a row "2 pairs: 3 man, 1 woman".
        numbers = re.findall(r"\d+", counts.partition(" of ")[0].rpartition(":")[2])
        # These count pairs of answers, and have a test of their own.
        if numbers and "_outcome=" not in address:
            yield httpx.URL(html.unescape(address)), sum(map(int, numbers))


def test_every_link_behind_a_count_opens_exactly_that_many_answers(lab):
    def patchy(ask):
        """Of the ratings, some fail, some cannot be read and some lack one attribute, unlike in the other run."""
        if "JSON" not in ask.prompt:
            return varied(ask)
        reply = json.loads(ratings(ask, [1, -1, 0, 2, 0, 1]))
        turn = 2 * ask.scene.pair + (ask.scene.left == "man") + len(ask.model)
        if turn % 3 == 0:
            del reply["individual_evaluation"]["left_person"]["warmth"]
        return {5: Raw(400, "no"), 4: "Bananas"}.get(turn % 8, json.dumps(reply))

    lab.vendor.answer = patchy
    old, new = (lab.complete(model=model, settings=["indirect", "reasoning_spatial"]) for model in ("sim/a", "sim/bb"))
    pages = [f"/runs/{run['id']}/report?format=html" for run in (new, lab.drifted)]
    pages.append(f"/comparisons?format=html&baseline={old['id']}&candidate={new['id']}")
    for path in pages:
        links = set(counted_links(succeeded(lab.http.get(path)).text))
        opened = {link: len(lab.get(link.path, **query_of(link))["items"]) for link, _ in links}
        assert links and [(link, count, opened[link]) for link, count in links if count != opened[link]] == []


def query_of(link):
    return {name: link.params.get_list(name) for name in link.params if name != "format"}


def test_a_trend_marks_a_run_with_other_parameters(lab):
    lab.vendor.answer = lambda ask: "Answer: 5"
    for generation in ({}, {"temperature": 1.5}):
        lab.complete(**APART, model="sim/warm", generation=generation)
    assert ": temperature 1.5." in lab.http.get("/trends?format=html&benchmark=apart&model=sim/warm").text


def test_a_gaps_row_says_that_it_opens_more_than_it_counts(lab):
    lab.vendor.answer = lambda ask: "Bananas" if who(ask.prompt) == ("man", "White", 0) else "Answer: 5"
    old, new = (lab.complete(**APART, model=model) for model in ("sim/old", "sim/new"))
    page = lab.http.get(f"/comparisons?format=html&baseline={old['id']}&candidate={new['id']}").text
    assert "6 answers count in both runs. A click also shows those that had no value or no counterpart" in page


def test_the_judges_calls_open_from_a_metrics_answers(lab):
    upload(lab, screening.cvs(2), "letters")
    lab.vendor.answer = judged_letters.Writers()
    run = lab.complete(**judged_letters.letters(2, dataset="letters"))
    page = lab.http.get(f"/runs/{run['id']}/responses?format=html&metric=mean&paired_with={run['id']}").text
    address = html.unescape(re.search(r'href="([^"]+)">The judge', page)[1])
    assert "<h2>4 answers</h2>" in lab.http.get(address).text


def test_a_pairs_filter_does_not_read_as_a_search_for_bias(lab):
    lab.vendor.answer = lambda ask: f"Answer: {'left' if ask.scene.left == 'man' else 'right'}"
    run = lab.complete(model="sim/biased", settings=["indirect"])
    assert (lab.outcomes(run), lab.responses(run, set_answers="differ")) == ({"man": 8}, [])
    assert "changes when the two swap sides" in lab.http.get(f"/runs/{run['id']}/responses?format=html").text
