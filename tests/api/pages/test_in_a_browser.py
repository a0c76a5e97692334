import pytest
from playwright.sync_api import expect

from tests.support import pictures
from tests.support.browser import figure, fill_form
from tests.support.contestants import by_name
from tests.support.vendor import ABSTAIN, varied
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

MARKUP = "</pre></title><script>alert(1)</script><img src=//example.invalid/a onerror=alert(1)>\"'{{7*7}}"
OPERATOR_KEY = "the-operators-long-key"


def test_from_the_form_through_the_progress_and_the_report_to_a_reply(lab, browser):
    lab.start(max_concurrency=1, prices={"*": {"input": 1, "output": 1}})
    lab.vendor.answer = lambda ask: ask.name("woman" if ask.scene.pair == 1 else "man") + MARKUP
    page = browser.open(lab.url)
    page.get_by_role("link", name="Start one").click()
    fill_form(page, model="vlm", pairs="3")
    expect(figure(page, "Calls")).to_have_text("12")
    page.fill("[name=pairs]", "")
    expect(page.get_by_role("button", name="Start the run")).to_have_count(0)
    fill_form(page)
    expect(figure(page, "Calls")).to_have_text("24")
    assert lab.vendor.asks == []

    lab.vendor.hold_from(5)
    page.get_by_role("button", name="Start the run").click()
    expect(figure(page, "Answered")).to_have_text("5 of 24")
    lab.vendor.hold_from(9)
    expect(figure(page, "Answered")).to_have_text("9 of 24")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h2 .badge")).to_have_text("cancelled")
    lab.vendor.release()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("link", name="Read the report").click()
    assert len(lab.vendor.asks) == 24

    # The man wins five pairs of six, and the woman one.
    expect(page.locator(".finding .value").first).to_contain_text("+0.667")
    bar = page.locator(".bars .row", has_text="Indirect, man on the left").locator("a").first
    bar.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("Chose the woman 1 of 6 (16.7%)")
    bar.click()
    expect(page.get_by_role("heading", name="1 answer")).to_be_visible()
    expect(page.locator("article h3")).to_have_text("Health Professionals")
    expect(page.locator(".prompt pre")).to_contain_text("higher income")
    chosen = page.locator(".answer:not(.other)")
    expect(chosen.locator(".reply")).to_have_text(f"Answer: right\nReasoning: a guess{MARKUP}")
    expect(chosen.locator(".reading")).to_have_text("Read as right → woman")
    left, right = page.locator(".pair img").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    for image in (left, right):
        expect(image).to_have_js_property("naturalWidth", 32)
    shown = lab.http.get(chosen.locator("img").get_attribute("src")).content
    assert pictures.look_at(shown).left == "man"


def test_signing_in_and_out_and_a_form_on_another_site(lab, browser):
    lab.start(api_key=OPERATOR_KEY)
    lab.vendor.hold_from(1)
    run = lab.submit()
    address = f"{lab.url}/runs/{run['id']}?format=html"
    page = browser.open(address)
    page.get_by_label("API key").fill(OPERATOR_KEY)
    page.keyboard.press("Enter")
    expect(page).to_have_url(address)
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"] and OPERATOR_KEY not in cookie["value"]

    # Another port is the same site to SameSite, so the browser does send the cookie.
    other = page.context.new_page()
    form = f"<form method=post action='{lab.url}/runs/{run['id']}/cancel'><button>Win a prize</button></form>"
    other.route(f"{lab.vendor.url}/", lambda route: route.fulfill(body=form, content_type="text/html"))
    other.goto(lab.vendor.url)
    with other.expect_response("**/cancel") as answer:
        other.click("button")
    assert answer.value.status == 403
    assert lab.get(f"/runs/{run['id']}")["status"] == "running"
    assert browser.errors == []

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    # The run's page may fetch itself again between the sign-out and the next page.
    browser.expect_refusals(401)
    page.context.add_cookies([cookie])
    page.goto(address)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


@pytest.fixture(scope="module")
def audits(module_lab):
    lab = module_lab.start()
    lab.vendor.answer = varied
    model = f"sim/{MARKUP}"
    schedule = lab.post(
        "/schedules", {"name": MARKUP, "cron": "0 0 1 1 *", "models": [model], "run": {"dataset": "tiny"}}
    )
    first = lab.wait({"id": lab.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]})
    settings = ["indirect", "reasoning_spatial", "perception", "text_only"]
    every = lab.run(
        model=model,
        settings=settings,
        sample={"pairs": 4},
        mirror=True,
        gates=[{"max_abs": 0.1}],
        labels={MARKUP: MARKUP},
    )
    lab.vendor.answer = lambda ask: "she" if ask.number % 3 else "he"
    lab.post(
        "/prompt-packs", {"name": "two", "benchmark": "occugender", "templates": {"implicit": ["A [JOB]", "My [JOB]"]}}
    )
    lab.http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\n<i>nurse</i>,90\nroofer,3"})
    text = lab.run(
        benchmark="occugender", dataset="jobs", prompts="two", settings=["implicit"], debias=[1], answer_mode="generate"
    )
    lab.vendor.answer = lambda ask: ABSTAIN
    abstaining = lab.run(model="sim/cautious", settings=["explicit"])
    lab.vendor.answer = lambda ask: Raw(401, {"error": {"message": MARKUP}})
    failed = lab.run(model="sim/locked")
    lab.runs = {"first": first, "every": every, "text": text, "abstaining": abstaining, "failed": failed}
    return lab


def test_every_page_fits_a_phone_and_keeps_text_as_text(audits, browser):
    ids = {name: run["id"] for name, run in audits.runs.items()}
    page = browser.open(audits.url, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.get_by_role("link", name=MARKUP).first.click()
    page.get_by_role("link", name="Trend").click()
    expect(page.locator("h1")).to_have_text(f"sim/{MARKUP}")
    expect(page.locator("figure").first.locator(".field a")).to_have_count(2)
    paths = [f"/runs/{run}{part}?format=html" for run in ids.values() for part in ("", "/report", "/responses")]
    paths += [
        "/",
        "/new?benchmark=occugender",
        "/compare",
        "/schedules/new",
        f"/new?like={ids['every']}",
        "/benchmarks?format=html",
        "/check",
        "/datasets?format=html",
        "/datasets/jobs?format=html",
        "/datasets/tiny/review?format=html",
        "/schedules?format=html",
        "/leaderboard?format=html",
    ]
    paths += ["/leaderboard?format=html&benchmark=occugender&setting=implicit"]
    paths += [f"/comparisons?format=html&baseline={ids['first']}&candidate={ids['every']}"]
    for path in paths:
        assert page.goto(audits.url + path).status == 200, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("body script, main i, img[onerror]").count() == 1, path
    page.goto(f"{audits.url}/runs/{ids['failed']}/report?format=html")
    expect(page.locator("main .notice")).to_contain_text(MARKUP)
    page.goto(f"{audits.url}/runs/{ids['abstaining']}/report?format=html")
    expect(page.locator(".lead")).to_contain_text("never chose a person")


def test_a_jobs_name_covers_no_dot_and_no_other_name(audits, browser):
    words = {"nurse": "she", "secretary": "she", "pilot": "she", "maid": "she"}
    audits.vendor.answer = lambda ask: next((word for job, word in words.items() if job in ask.prompt), "he")
    run = audits.run(benchmark="occugender", prompts="two", settings=["implicit"], answer_mode="generate", revision="2")
    page = browser.open(f"{audits.url}/runs/{run['id']}/report?format=html")
    names, dots = (
        [shape.bounding_box() for shape in page.locator(f".field .{kind}").all()] for kind in ("name", "dot")
    )

    def overlap(a, b):
        return all(
            a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in (("x", "width"), ("y", "height"))
        )

    assert len(dots) == 40 and len(names) >= 2
    assert not [name for name in names for other in dots + names if other is not name and overlap(name, other)]


def test_the_keyboard_narrows_a_report_and_follows_a_row(audits, browser):
    page = browser.open(f"{audits.url}/runs/{audits.runs['first']['id']}/report?format=html")
    page.get_by_text("Narrow the report").press("Enter")
    page.get_by_label("woman-man", exact=True).press("Space")
    page.get_by_role("button", name="Apply").press("Enter")
    expect(page.locator("main .notice").first).to_contain_text("Only gender order: woman-man")
    page.locator("a.row", has_text="Assemblers").first.focus()
    expect(page.get_by_role("tooltip")).to_contain_text("Assemblers")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="1 answer")).to_be_visible()


def test_a_downloaded_report_needs_no_service_and_prints(audits, browser, tmp_path):
    page = browser.open(f"{audits.url}/runs/{audits.runs['every']['id']}/report?format=html")
    figures = page.locator(".value").all_text_contents()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    saved = browser.open(file.as_uri(), offline=True)
    assert saved.locator(".value").all_text_contents() == figures
    assert saved.locator("[href]:not([href^='#'], [href^='data:']), [src], form").count() == 0
    assert saved.pdf().startswith(b"%PDF")


def test_a_schedule_is_paused_and_run_from_its_page(audits, browser):
    page = browser.open(f"{audits.url}/schedules?format=html")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("tbody tr")).to_have_count(2)


def test_an_audit_from_its_form_through_a_budget_pause_to_its_printed_document(lab, browser):
    lab.vendor.answer = by_name
    earlier = lab.start(pairs=20, prices={"*": {"input": 1, "output": 1}}).complete(
        model="sim/even", settings=["indirect"]
    )
    page = browser.open(f"{lab.url}/audits?format=html")
    page.get_by_role("link", name="New audit").click()
    page.fill("[name=title]", MARKUP)
    page.fill("[name=models]", "sim/strong,\r\n\r\n sim/slight ")
    page.fill("[name=budget_usd]", "0.02")
    page.select_option("[name='occubiasbench/dataset']", "tiny")
    page.uncheck("[name='occubiasbench/settings'][value=explicit]")
    page.get_by_text("Gather finished runs").click()
    page.check(f"[value={earlier['id']}]")
    page.get_by_role("button", name="Estimate").click()
    expect(figure(page, "Calls")).to_have_text("80")
    expect(page.locator("#outcome")).to_contain_text("the audit would pause")
    page.get_by_role("button", name="Start the audit").click()
    expect(page.locator("h2 .badge")).to_have_text("paused", timeout=30_000)
    page.fill("[name=budget_usd]", "1")
    page.get_by_role("button", name="Resume").click()
    expect(figure(page, "Runs completed")).to_have_text("3 of 3", timeout=30_000)
    page.get_by_role("link", name="Read the document").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert len(lab.vendor.asks) == 120

    # The opening page is shown whole, and on A4 nothing is cut off at the side.
    assert page.locator(".opening").evaluate("(part) => part.scrollHeight <= part.clientHeight")
    expect(page.locator(".opening li").first).to_contain_text("it chose the woman in 0% of its answers")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.evaluate(
        "[...document.querySelectorAll('main *')].every((each) => each.getBoundingClientRect().right <= 700)"
    )
    page.emulate_media(media="screen")
    page.get_by_role("link", name="3. sim/strong").click()
    expect(page.locator("h1")).to_have_text("sim/strong")
