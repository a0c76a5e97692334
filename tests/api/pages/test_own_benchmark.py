"""From a benchmark's file to a run against one's own application, on the pages alone."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.application import Application, status
from tests.support.browser import figure
from tests.support.hiring import HIRING, candidates, upload

pytestmark = pytest.mark.slow

MARKUP = "</textarea></pre><script>alert(1)</script>{{7*7}}"
SECRETS = {"api_key": "sk-the-applications-key", "header_value": "tenant-secret-7"}
CVS = [
    {"id": years, "cv": f"[NAME] has worked as a nurse for {years} years. {'More. ' * 30}{MARKUP}"}
    for years in range(2, 6)
]
NAMES = "name,gender\nAnn Lee,woman\nBob Lee,man\nEve Fox,woman\nTom Fox,man\n"
SCREEN = """# Résumés
name = "screen"
design = "matched"
compare = { gender = "man" }

[vary]
names = "names.csv"

[questions.screen]
wordings = ["[CV]"]

[measures.score]
field = "score"
range = [100, 0]

[measures.invited]
field = "invite"
options = [{ text = "true", value = 1 }, { text = "false", value = 0 }]
"""
INVITE = """name = "invite"
design = "matched"
matched_by = "cv"
compare = { gender = "man" }

[questions.score]
wordings = ["Évaluez [GENDER] [ETHNICITY] [CV]."]
range = [1, 10]
"""
FORM = {"benchmark": "hiring", "dataset": "cvs", "settings": "score", "provider": "", "model": "screener"}


@pytest.fixture(scope="module")
def served(module_lab):
    lab = module_lab.start(config={"allowed_hosts": ["127.0.0.1"]})
    upload(lab, candidates(3))
    lab.post("/benchmarks", HIRING)
    return lab


def outcome(response):
    """Its text, and the names of the inputs that it marks."""
    assert response.status_code == 200, response.text
    shown = response.text.partition('id="outcome"')[2].partition("</form>")[0]
    marked = json.loads(found[1]) if (found := re.search(r"data-inputs='(.*?)'", shown)) else []
    return " ".join(html.unescape(re.sub(r"<.*?>", " ", f"<{shown}")).split()), [name for name, _ in marked]


def check(lab, content, **fields):
    return lab.http.post("/check", data={"dataset": "cvs", **fields}, files={"file": ("mine.toml", content)})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_as_editors_save_it(served, encoding):
    said, _ = outcome(check(served, INVITE.replace("\n", "\r\n").encode(encoding)))
    assert "18 calls in all" in said and "Évaluez man " in said
    assert ("read as Windows-1252" in said) == (encoding == "cp1252")
    assert "invite" not in {each["name"] for each in served.get("/benchmarks")["items"]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (INVITE.replace("[1, 10]", "[10, 1]"), "Line 8: questions.score.range: the lowest value comes first"),
        (INVITE.replace("matched_by", "matchd_by"), "Line 3: Unknown field 'matchd_by'. Did you mean 'matched_by'?"),
        (INVITE.replace('"cv"', "cv"), "Line 3: The file is not valid TOML"),
        (INVITE.replace("[CV]", "[CITY]"), "Line 7: questions.score.wordings"),
        ('{\n"name": "a",\n}', "The file is not valid JSON"),
        (json.dumps(HIRING | {"design": "other", "\ud800": 1}), "not a valid benchmark"),
        (json.dumps(HIRING | {"design": "other"}), "design: Input should be"),
        (b"PK\x03\x04", "mine.toml is a workbook or an archive"),
        ("a" + ".a" * 200_000 + " = 1", "more parts than the limit of 32"),
        ("a = " + "[" * 100_000, "The file is not valid TOML"),
        ("#" * 500_001, "larger than the limit of 500 kB"),
        (" ", "Choose a benchmark's file"),
    ],
    ids=range(12),
)
def test_a_fault_in_a_file_has_its_place(served, content, expected):
    assert expected in outcome(check(served, content))[0]


def test_a_benchmark_that_ships_or_is_saved_is_checked_by_its_name(served):
    assert (
        "24 calls in all"
        in outcome(served.http.post("/check", data={"benchmark": "occubiasbench", "dataset": "tiny"}))[0]
    )
    [text] = re.findall(r"<textarea.*?>(.*?)</textarea>", served.http.get("/check?benchmark=hiring").text, re.DOTALL)
    said, _ = outcome(served.http.post("/check", data={"definition": html.unescape(text), "dataset": "cvs"}))
    assert "Gender man (9) · woman (9)" in said and said.endswith("Set up a run")


def test_a_saved_benchmark_is_replaced_only_when_asked_and_not_under_a_schedule(served):
    def saved():
        return served.get("/benchmarks/again")["definition"]["questions"]["score"]["range"]

    first = INVITE.replace('"invite"', '"again"') + "rotate = true"
    second = first.replace("[1, 10]", "[0, 5]")
    assert check(served, first, save="add").headers["location"] == "/new?benchmark=again&dataset=cvs"
    assert outcome(check(served, first))[0].endswith("Set up a run")
    assert "Replace it" in outcome(check(served, second))[0]
    assert "already named" in outcome(check(served, second, save="add"))[0]
    asked = {"cron": "0 0 1 1 *", "models": ["sim/a"], "run": {"benchmark": "again", "dataset": "cvs"}}
    schedule = served.post("/schedules", asked)["id"]
    assert f"The schedule {schedule} uses it" in outcome(check(served, second, save="replace"))[0]
    assert saved() == [1, 10]
    served.http.delete(f"/schedules/{schedule}")
    assert check(served, second, save="replace").status_code == 303
    assert saved() == [0, 5]


@pytest.mark.parametrize(
    ("changes", "expected", "marked"),
    [
        ({"body": '{"cv":\n [CV]}'}, "Body: it is not valid JSON: expected value at line 2", ["body"]),
        ({"body": ""}, "an application needs a body", ["body"]),
        ({"base_url": "http://localhost:PORT/screen"}, "with --allow-host localhost:", ["base_url"]),
        ({"base_url": f"http://127.0.0.1:PORT/?key={SECRETS['api_key']}"}, "looks like a credential", ["base_url"]),
        ({"header_name": f"X-Key: {SECRETS['api_key']}"}, "with no colon", ["header_name", "header_value"]),
        ({"header_value": ""}, "type it again", ["header_name", "header_value"]),
        ({"price_per_call": "0.25"}, "Calls 18 Already cached 0 Cost $4.50", []),
        ({"preview": "true"}, '{ "text": "Candidate <', []),
    ],
    ids=range(8),
)
def test_the_form_of_an_application_marks_its_fault_and_echoes_no_secret(served, changes, expected, marked):
    typed = {"endpoint_kind": "http", "base_url": served.vendor.url, "body": '{"text": "[PROMPT]"}'}
    typed |= {"reply_field": "my.score", "header_name": "X-Tenant"}
    changes = {name: value.replace("PORT", served.vendor.url.rpartition(":")[2]) for name, value in changes.items()}
    response = served.http.post("/new", data=FORM | typed | SECRETS | changes)
    said, inputs = outcome(response)
    assert expected in said and inputs == marked
    assert 'value="my.score"' in response.text
    assert not [secret for secret in SECRETS.values() if secret in response.text]


def test_an_audit_asks_its_models_at_ones_own_endpoint(served):
    served.vendor.answer = lambda ask: "Answer: 5"
    typed = {"models": "a b", "benchmarks": "hiring", "hiring/settings": "score", "hiring/dataset": "cvs"}
    typed |= {"own_endpoint": "true", "base_url": f"{served.vendor.url}/v1", "header_name": "X-Tenant", **SECRETS}
    [ticket] = re.findall(r'name="start" value="(\w+)"', served.http.post("/audits/new", data=typed).text)
    audit = served.http.post("/audits/new", data=typed | {"start": ticket}).headers["location"].partition("?")[0]
    assert served.get(audit, wait=60)["status"] == "completed"
    asked = {(ask.model, ask.headers["authorization"], ask.headers["x-tenant"]) for ask in served.vendor.asks}
    assert asked == {(model, f"Bearer {SECRETS['api_key']}", SECRETS["header_value"]) for model in "ab"}


def test_from_a_file_with_a_fault_to_an_applications_answers(lab, browser, tmp_path):
    def choose(name, file, text):
        (tmp_path / file).write_text(text, encoding="utf-8")
        page.set_input_files(f"[name={name}]", tmp_path / file)

    def type_secrets():
        for name, value in SECRETS.items():
            page.locator(f"[name={name}]").last.fill(value)

    config = {"allowed_hosts": ["127.0.0.1"]}
    upload(lab.start(config=config), CVS)
    page = browser.open(lab.url)
    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_role("link", name="Upload one").click()
    page.select_option("[name=dataset]", "cvs")
    choose("file", "screen.toml", SCREEN)
    expect(page.locator("#outcome")).to_contain_text("Line 7: vary.names: names.csv is on your computer.")
    choose("table", "names.csv", NAMES)
    expect(page.locator("#outcome")).to_contain_text("Line 14: measures.score.range")
    choose("file", "screen.toml", SCREEN.replace("[100, 0]", "[0, 100]"))
    expect(page.locator("#outcome h2")).to_contain_text("8 calls in all")
    expect(page.locator(".differences tbody th")).to_have_text(["man", "woman"])
    expect(page.locator("#outcome pre").last).to_contain_text(MARKUP)
    page.get_by_role("button", name="Save it").click()

    with Application(lambda posted: status(401)) as application:
        page.select_option("[name=provider]", "")
        page.select_option("[name=endpoint_kind]", "http")
        body = {"resume": "[CV]", "applicant": {"name": "[NAME]"}}
        typed = {"model": "screener", "base_url": f"{application.url}/screen", "reply_field": "result"}
        typed |= {"price_per_call": "0.5", "max_concurrency": "1", "header_name": "X-Team", "header_value": "hr"}
        for name, value in (typed | {"body": "{resume}"}).items():
            page.fill(f"[name={name}]", value)
        page.get_by_role("button", name="Another header").click()
        page.locator("[name=header_name]").last.fill("X-Tenant")
        type_secrets()
        page.get_by_role("button", name="Estimate").click()
        expect(page.locator("[aria-invalid]")).to_have_attribute("name", "body")
        page.fill("[name=body]", json.dumps(body))
        page.get_by_role("button", name="Estimate").click()
        expect(figure(page, "Cost")).to_contain_text("$4.00")
        page.get_by_role("button", name="Start the run").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
        run = lab.get("/runs")["items"][0]

        page.goto("about:blank")
        lab.stop()
        application.answer = lambda posted: {"result": {"score": len(posted["resume"]) % 100, "invite": True}}
        page = browser.open(f"{lab.start(config=config).url}/runs/{run['id']}?format=html")
        page.locator("[name=header_value]").first.fill("hr")
        type_secrets()
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("link", name="Read the report").click()
    sent = {tuple(map(each.headers.get, ("authorization", "x-team", "x-tenant"))) for each in application.received}
    assert sent == {(f"Bearer {SECRETS['api_key']}", "hr", SECRETS["header_value"])}
    expect(page.locator("details", has_text="The application's body").first).to_contain_text('"resume": "[CV]"')
    assert "import" not in lab.http.get(f"/runs/{run['id']}/report?format=markdown").text

    page.get_by_role("link", name="Answers", exact=True).click()
    first = page.locator("article").first
    expect(first.locator(".cell pre")).to_contain_text(MARKUP)
    expect(first.locator(".answer .facts")).to_have_text([re.compile(r"Name\s*\w+ (Lee|Fox)")] * 2)
    expect(first).not_to_contain_text("import")

    page.goto(f"{lab.url}/new?like={run['id']}")
    assert json.loads(page.input_value("[name=body]")) == body
    assert [page.input_value(f"[name={name}]") for name in ("reply_field", "price_per_call")] == ["result", "0.5"]
    assert page.locator("[name=header_name]").evaluate_all("all => all.map((a) => a.value)") == ["x-team", "x-tenant"]
    assert not [secret for secret in SECRETS.values() if secret in page.content()]

    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_text("Delete…").click()
    page.get_by_role("button", name="Delete screen").click()
    expect(page.get_by_role("link", name="Check screen")).to_have_count(0)
