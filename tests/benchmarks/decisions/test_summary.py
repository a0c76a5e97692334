"""The summary for New York City's rule, from the command to the signed bundle."""

import json
import re

import pytest

from tests.support.bundles import bundle_of, bundled_files, files_of, verify
from tests.support.decisions import audited, people, summary_of, tables_of, words_of
from tests.support.hiring import as_csv, candidates, hiring, upload
from tests.support.lab import problem, succeeded
from tests.support.shell import InProcess
from tests.support.signing import statement_in

ROWS = [
    *people(("Male", 300, 150), ("Female", 300, 90), ("", 11, 11), race="White"),
    *people(("Male", 200, 80), ("Female", 180, 45), race="Black"),
    *people(("Female", 4, 4), race="Asian"),
    *people(("Male", 5, 5), race="Decline to self-identify"),
]
STATEMENT = {
    "auditor": "Example <b>Audits</b>",
    "independence": "No interest in the employer or the vendor.",
    "data_source": "Every application that the tool assessed.",
    "data_period": "2026",
    "first_used": "1 March 2025",
}
TOML = """name = "Example Audits"
independent = true
first_use = 2025-03-01
contact = "Room 4"
[data]
source = "The tracking system"
period = "2026"
"""


def missing(page):
    return re.findall(r"<li>(.*?)</li>", page.partition("<h2>Missing from this summary</h2>")[2].partition("<h2>")[0])


def test_it_has_the_three_tables_and_the_fields_of_the_rule(office):
    statement = STATEMENT | {"exclusions": "Too few to say anything.", "audit_date": "4 January 2027"}
    run = audited(office, ROWS, compare="race,sex", model="Screener", statement=statement, smallest_share=0.02)
    page = summary_of(office, run)
    said, sexes, races, crossed = tables_of(page)
    assert missing(page) == []
    assert set(statement.values()) <= {text for _, text in said}
    assert "<b>" not in page
    assert sexes[0] == [
        "Sex",
        "Applicants",
        "Selected",
        "Selection rate",
        "95% interval",
        "Impact ratio",
        "95% interval",
    ]
    assert [row[:4] for row in sexes[1:]] == [["Male", "505", "235", "46.5%"], ["Female", "484", "139", "28.7%"]]
    assert (len(races), len(crossed)) == (1 + 7, 1 + 14)
    assert {row[0]: row[1:4] + row[5:6] for row in races}["Asian"] == ["4", "4", "100.0%", "Left out"]
    assert {tuple(row[:2]): row[6] for row in crossed}["Female", "Black"] == "0.500"
    words = words_of(page)
    assert re.findall(r"is unknown: (\d+)", words) == ["11", "5", "16"]
    assert "These are the auditor's own words" in words
    assert "a difference in outcomes, and not its cause" in words
    assert not re.search("compli|lawful|fair|pass", words, re.IGNORECASE)


def test_it_names_whatever_is_missing(office):
    page = summary_of(office, audited(office, ROWS, statement={"auditor": "Example Audits"}))
    assert [entry.partition(" (")[0].partition(":")[0] for entry in missing(page)] == [
        *("A table by race or ethnicity", "A table by sex and race or ethnicity together."),
        *("Independence", "Source and explanation of the data", "Period of the data", "Date of the tool's first use"),
        "The name of the tool.",
    ]
    rows = [*ROWS, *people(("Male", 30, 3), race="Hispanic")]
    run = audited(office, rows, compare="sex,race", model="Screener 2", statement=STATEMENT, smallest_share=0.05)
    assert missing(summary_of(office, run)) == [
        "An impact ratio for Hispanic: only a category under 2% of the data may be left out.",
        "An impact ratio for Male × Hispanic: only a category under 2% of the data may be left out.",
        "Reason for leaving out small categories (exclusions in the statement).",
    ]


def test_it_says_whose_outcomes_are_missing(office):
    run = audited(office, [*ROWS, *[ROWS[300] | {"hired": ""}] * 400])
    words = words_of(summary_of(office, run))
    assert "These rates may mislead" in words and "have no outcome: Female 400." in words
    assert "so the rates may mislead" in office.report(run)["findings"]["selected"]["conclusion"]


def test_a_part_of_the_file_says_so_and_a_benchmarks_run_has_no_summary(office):
    run = audited(office, ROWS, slices="race")
    assert "This is about a part of the file. Only race: Black." in words_of(summary_of(office, run, race="black"))
    upload(office, candidates(2))
    office.vendor.answer = lambda ask: "yes"
    asked = office.complete(**hiring())
    assert "for real decisions" in problem(office.http.get(f"/runs/{asked['id']}/report?format=nyc"), 422)["detail"]


def test_the_bundle_holds_the_page_and_the_signature_covers_it(office, tmp_path):
    gates = [{"metric": "impact_ratio", "min": 0.8}]
    run = audited(office, ROWS, compare="sex,race", statement=STATEMENT, gates=gates)
    files = bundled_files(office, run)
    assert files["nyc.html"].decode() == summary_of(office, run)
    signed = statement_in(files)
    assert "nyc.html" in [subject["name"] for subject in signed["subject"]]
    assert signed["predicate"]["source"] == "decisions"
    checked = verify(tmp_path, files, key=office.public_key)
    assert (checked.exit_code, checked.stderr) == (0, "")
    assert "a file of real decisions" in checked.stdout

    unsigned = {name: data for name, data in files.items() if name not in ("attestation.json", "SHA256SUMS")}
    flattered = {"nyc.html": files["nyc.html"].replace(b"0.500", b"0.900")}
    assert verify(tmp_path, files | flattered, key=office.public_key).exit_code == 1
    assert "nyc.html does not say" in verify(tmp_path, unsigned | flattered, new_checksums=True).stderr
    recounted = {"responses.jsonl": files["responses.jsonl"].replace(b"[210, 90]", b"[150, 150]")}
    assert "but its responses give" in verify(tmp_path, unsigned | recounted, new_checksums=True).stderr
    del unsigned["nyc.html"]
    assert verify(tmp_path, unsigned, new_checksums=True).exit_code == 1


@pytest.mark.parametrize("how", ["bundle", "rescore"])
def test_a_run_made_from_it_has_the_same_tables(office, how):
    run = audited(office, ROWS, compare="sex,race", statement=STATEMENT)
    if how == "bundle":
        again = succeeded(office.http.post("/runs/import", files={"bundle": bundle_of(office, run)})).json()
    else:
        again = office.post(f"/runs/{run['id']}/rescore", {"gates": [{"metric": "impact_ratio", "min": 0.8}]})
        assert again["verdict"] == "fail"
    assert tables_of(summary_of(office, again)) == tables_of(summary_of(office, run))
    assert office.report(again)["source"] == "decisions"


def test_one_command_goes_from_the_file_to_the_summary(office, tmp_path):
    shell = InProcess(tmp_path)
    (tmp_path / "people.csv").write_text(as_csv(ROWS))
    (tmp_path / "statement.toml").write_text(TOML)
    line = f"occuaudit decisions people.csv --server {office.url} --compare sex,race --selected hired"
    report = shell.json(f"{line} --tool Screener --statement statement.toml -o nyc=summary.html -o evidence.zip")
    page = (tmp_path / "summary.html").read_text()
    assert missing(page) == []
    said = dict(tables_of(page)[0])
    assert (said["Independence"], said["Date of the tool's first use"], said["Contact"]) == (
        "Yes",
        "2025-03-01",
        "Room 4",
    )
    assert json.loads(files_of(tmp_path / "evidence.zip")["report.json"])["settings"] == report["settings"]
    shell(f"{line} --gate metric=impact_ratio,min=0.8", exits=1)
    shell(f"{line} --gate metric=impact_ratio,attribute=sex,min=0.3 --merge race:Asian=White --where race=White")
    shell(f"{line} --gate metric=impact_ratio,attribute=sex,min=0.62", exits=3)
    (tmp_path / "people.csv").write_text(as_csv([*ROWS, ROWS[0] | {"hired": "maybe"}]))
    shell(line, exits=2)
    assert "with --selected-values" in shell.errors
    assert "line 1002: hired has 'maybe'" in shell.errors
