"""An audit of real decisions, on the pages alone."""

import html
import json
import re

import pytest
from playwright.sync_api import expect

from evaluation.core.auditor import Statement
from tests.support.lab import problem, succeeded

pytestmark = pytest.mark.slow

MARKUP = "</textarea><script>alert(1)</script>{{7*7}}"
COLUMNS = {"compare": "Sex", "selected": "Hired", "slices": "Job", "model": "Screener"}
MONTHLY = 'name = "monthly"\ndesign = "matched"\ncompare = ["sex"]\n[measures.hired]\ncolumn = "Hired"\n'
ABOUT_MODELS = re.compile(
    r"\b(?:models?(?! or tool)|calls?|answer\w*|prompts?|tokens?|cost|cache|labels?|run again)\b", re.IGNORECASE
)


def table(women_hired=10, more=""):
    """Of 40 men, 20 are hired. There are 40 women."""
    people = [("Male", number < 20) for number in range(40)] + [("Female", n < women_hired) for n in range(40)]
    rows = (
        f"Zed Quux{number},{sex},{('Nurse', 'Welder')[number % 2]},{'yes' if hired else 'no'},{number % 7}\n"
        for number, (sex, hired) in enumerate(people)
    )
    return f"Name,Sex,Job,Hired,Points\n{''.join(rows)}{more}".encode()


def send(lab, content=None, **fields):
    return lab.http.post("/decisions", data=COLUMNS | fields, files={"decisions": ("people.csv", content or table())})


def audited(lab, content=None, **fields):
    response = send(lab, content, **fields)
    assert response.status_code == 303, refusal_in(response)
    return lab.get(re.fullmatch(r"(/runs/\w+)/report\?format=html", response.headers["location"])[1])


def main_of(lab, address):
    return succeeded(lab.http.get(address, follow_redirects=True)).text.partition("<main")[2].partition("</main>")[0]


def words_in(page):
    """Without the request and the manifest as JSON, which have the API's names."""
    return " ".join(html.unescape(re.sub(r"<pre>.*?</pre>|<.*?>", " ", f"<{page}", flags=re.DOTALL)).split())


def links_in(page):
    return {html.unescape(link) for link in re.findall(r'href="(/[^"]*)"', page)}


def refusal_in(response):
    shown = succeeded(response).text.partition('id="outcome"')[2].partition("</form>")[0]
    return words_in(shown), [name for name, _ in json.loads(re.search(r"data-inputs='(.*?)'", shown)[1])]


@pytest.fixture(scope="module")
def served(module_lab):
    return module_lab.start()


@pytest.fixture(scope="module")
def months(served):
    later = audited(served, table(16), model="Monthly", as_of="2024-02-29", gates="0.8")
    return audited(served, table(10), model="Monthly", as_of="2024-01-31"), later


def test_every_input_reaches_the_run(served):
    run = audited(
        served,
        table(more="Zed Quux,Dame,Nurse,yes,1\nZed Quux,n/k,Nurse,no,1\nZed Quux,Male,Cook,no,1\n"),
        score="Points",
        selected_values="yes\r\nhired, at last",
        range=["0", "10"],
        selected_at="3",
        where=["Job", "Nurse", "", "", "Job", "Welder"],
        unless=["Points", "6"],
        merge=["Sex", "Dame", "Female"],
        unknown="n/k",
        smallest_share="0.02",
        gates="0.8",
        each="Job",
        auditor=MARKUP,
        response="One.\r\nTwo.",
    )
    definition, gate = run["request"]["definition"], run["request"]["gates"][0]
    selected, score = definition["measures"]["selected"], definition["measures"]["score"]
    assert selected["selected_values"] == ["yes", "hired, at last"]
    assert (selected["where"], selected["unless"]) == ({"Job": ["Nurse", "Welder"]}, {"Points": ["6"]})
    assert (score["range"], score["selected_at"]) == ([0, 10], 3)
    assert (definition["merge"], definition["unknown"]) == ({"Sex": {"Dame": "Female"}}, ["n/k"])
    assert (definition["smallest_share"], definition["statement"]["response"]) == (0.02, "One.\nTwo.")
    assert (gate["metric"], gate["min"], gate["each"]) == ("impact_ratio", 0.8, "job")
    report = main_of(served, f"/runs/{run['id']}/report?format=html")
    assert MARKUP not in report and f"Auditor {MARKUP}" in words_in(report)
    assert "“Dame” (1 row" in words_in(report)


def test_the_statements_inputs_are_its_fields(served):
    form = words_in(main_of(served, "/decisions"))
    assert all(own.title in form for name, own in Statement.model_fields.items() if name != "other")
    assert "`" not in html.unescape(main_of(served, "/decisions"))


@pytest.mark.parametrize(
    ("fields", "expected", "at_fault"),
    [
        ({"content": table(more="Zed Quux,Male,Nurse,maybe,1\n")}, "line 82: hired has 'maybe'", "selected_values"),
        ({"compare": ""}, "“Who each person is”", "compare"),
        ({"selected": ""}, "“Selection column”, “Score column” or “Class column”", "selected"),
        ({"selected": "Hird"}, "Did you mean 'hired'?", "selected"),
        ({"classes": "Job"}, "Class column: Job is also compared or sliced by", "classes"),
        ({"score": "Points", "range": ["9", "0"]}, "Range of the scores: the lowest", "range"),
        ({"where": ["Job", "Pilot"]}, "“Only these rows” has 'Pilot'", "where"),
        ({"merge": ["Sex", "Dame", ""]}, "Merge: a box beside 'Sex' is empty", "merge"),
        ({"smallest_share": "2"}, "Smallest share: ", "smallest_share"),
        ({"as_of": "2999-01-01"}, "“Day of the last decision” lies in the future", "as_of"),
        ({"each": "job"}, "Lowest impact ratio: ", "gates each"),
        ({"gates": "0.8", "each": "team"}, "'team'", "gates each"),
        ({"independence": "x" * 20_001}, "Independence: ", "independence"),
    ],
    ids=range(13),
)
def test_a_refusal_has_the_forms_labels_and_loses_nothing(served, fields, expected, at_fault):
    response = send(served, auditor=MARKUP, **fields)
    said, marked = refusal_in(response)
    assert expected in said and marked == at_fault.split()
    assert 'value="Screener"' in response.text and MARKUP in html.unescape(response.text)
    assert MARKUP not in response.text and "Quux" not in response.text


def test_the_form_has_the_checks_of_an_import(served):
    assert refusal_in(served.http.post("/decisions", data=COLUMNS)) == ("Choose the file of decisions.", ["decisions"])
    problem(served.http.post("/decisions", data=COLUMNS, headers={"Origin": "https://elsewhere.example"}), 403)
    # That is more than any other form may have.
    assert "has no column" in refusal_in(send(served, table() + b"\n" * 5_000_000, selected="Hird"))[0]


def test_no_page_speaks_of_a_model_or_links_to_a_refusal(served, months):
    old, new = (run["id"] for run in months)
    addresses = [
        *("/", f"/runs/{new}?format=html", f"/runs/{new}/report?format=html", f"/compare?candidate={new}"),
        f"/runs/{new}/report?format=html&download=true",
        f"/comparisons?format=html&baseline={old}&candidate={new}",
        "/trends?format=html&model=Monthly&benchmark=decisions",
        "/leaderboard?format=html&benchmark=decisions",
    ]
    links = set()
    for address in addresses:
        page = main_of(served, address)
        assert (ABOUT_MODELS.findall(words_in(page)), "Quux" in page) == ([], False), address
        links |= links_in(page)
    for link in links - set(addresses):
        assert "/responses" not in link and "/export" not in link
        if "/leaderboard" not in link:
            succeeded(served.http.get(link))
    assert new not in main_of(served, "/audits/new") + main_of(served, "/usage?format=html")


def test_the_citys_summary_keeps_the_reports_filter(served, months):
    report = f"/runs/{months[0]['id']}/report"
    links = links_in(main_of(served, f"{report}?format=html&job=Nurse"))
    assert {f"{report}?format=nyc&job=Nurse", f"{report}?format=nyc&download=true&job=Nurse"} <= links
    assert "/trends?format=html&model=Monthly&benchmark=decisions" in links


def test_a_trend_and_a_comparison_have_the_impact_ratios(served, months):
    trend = words_in(main_of(served, "/trends?format=html&model=Monthly&benchmark=decisions"))
    assert re.search(
        r"Female Impact ratio 0 0.25 0.5 0.75 1 31 Jan 2024 Impact ratio: 0.500 .*? 29 Feb 2024 \D*0.8", trend
    )
    assert "Jan 2024 Feb 2024" in trend and "Gaps by sex" in trend
    old, new = (run["id"] for run in months)
    comparison = words_in(main_of(served, f"/comparisons?format=html&baseline={old}&candidate={new}"))
    assert re.search(r"Female, baseline 0.500 .*? Female, candidate 0.800", comparison)
    assert "people.csv, as of 31 Jan 2024" in comparison


def test_a_saved_benchmark_of_columns_leads_to_this_form(served):
    assert "Save it, and audit a file" in served.http.post("/check", data={"definition": MONTHLY}).text
    saved = served.http.post("/check", data={"definition": MONTHLY, "save": "add"}, follow_redirects=True)
    assert saved.url.path == "/decisions" and 'name="compare"' not in saved.text
    assert "/decisions?benchmark=monthly" in links_in(main_of(served, "/benchmarks?format=html"))
    for address in ("/new", "/audits/new", "/schedules/new", "/leaderboard?format=html"):
        assert "monthly" not in main_of(served, address)
    run = audited(served, benchmark="monthly", compare="", selected="", slices="", auditor="Ann")
    assert (run["request"]["settings"], run["request"]["definition"]["statement"]["auditor"]) == (["hired"], "Ann")


def test_a_refusal_stands_by_its_input_and_the_file_stays_chosen(served, browser, tmp_path):
    (file := tmp_path / "people.csv").write_bytes(table(more="Zed Quux,Male,Nurse,maybe,1\n"))
    page = browser.open(served.url)
    page.get_by_role("link", name="Audit real decisions").click()
    chooser, button = page.get_by_label("File of decisions"), page.get_by_role("button", name="Make the report")
    chooser.set_input_files(file)
    page.get_by_label("Who each person is").fill("sex")
    page.get_by_label("Selection column").fill("hired")
    button.click()
    refusal = page.locator(".fields:has([name=selected_values][aria-invalid]) + #outcome")
    expect(refusal).to_contain_text("line 82: hired has 'maybe'")

    file.write_bytes(table(more="Zed Quux,Male,Nurse,perhaps,1\n"))
    button.click()
    expect(page.locator("#failure")).to_contain_text("people.csv has changed since you chose it")
    chooser.set_input_files(file)
    button.click()
    expect(refusal).to_contain_text("'perhaps'")

    page.get_by_label("Values that count as selected").fill("yes")
    expect(refusal).to_be_visible()
    button.click()
    expect(page.locator(".lead")).to_contain_text("25.0% of Female applicants were selected")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Audit real decisions")
