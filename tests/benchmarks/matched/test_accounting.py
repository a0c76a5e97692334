"""Unknown levels are counted apart, and a matched report accounts for every row."""

import json

import pytest

from storage import runs
from tests.support.bundles import bundled_files, verify
from tests.support.headshots import write_headshots
from tests.support.hiring import HIRING, YES_OR_NO, as_csv, by_level, candidates, upload, who
from tests.support.lab import eventually, problem, succeeded
from tests.support.wire import Raw

COUNTS = ("counted", "unknown", "unanswered", "filtered", "excluded", "not_asked")
HIRE = {"wordings": ["Hire <[ID]>?"], "options": YES_OR_NO, "rotate": False}
PEOPLE = {"name": "people", "design": "matched", "compare": ["sex"], "questions": {"hire": HIRE}}
# By sex, the rows and how many of them are hired.
HIRED = {"Male": (20, 11), "Female": (10, 4), "Unknown": (24, 18), "Prefer not to say": (2, 2), "": (1, 1)}


@pytest.fixture(scope="module")
def office(module_lab):
    shots = write_headshots(module_lab.folder / "shots", 4)
    (shots / "excluded_images.txt").write_text("001/a.png\n002/a.png\n002/b.png\n")
    upload(module_lab.start(config={"datasets": {"shots": {"path": shots}}}), candidates(4, ["White", "Withheld"]))
    return module_lab


def accounted(results):
    """The total and the counts that are not 0, once they are seen to add up."""
    rows = results["row_counts"]
    assert min(rows[name] for name in COUNTS) >= 0
    assert sum(rows[name] for name in COUNTS) == rows["total"]
    return {name: count for name, count in rows.items() if count}


def applicants():
    rows = [(sex, "yes" if number < hired else "no") for sex, (size, hired) in HIRED.items() for number in range(size)]
    return [
        {"id": number, "sex": sex, "job": "pilot" if sex else "nurse", "reply": reply}
        for number, (sex, reply) in enumerate(rows)
    ]


def importing(office, rows, gates=(), **changes):
    fields = {"model": "tool", "definition": json.dumps(PEOPLE | changes), "gates": json.dumps(gates)}
    return office.http.post("/runs/import", data=fields, files={"hire": ("people.csv", as_csv(rows))})


def imported(office, rows, **changes):
    return office.wait(succeeded(importing(office, rows, **changes)).json())


def shown(office, run, format, **query):
    return succeeded(office.http.get(f"/runs/{run['id']}/report", params={"format": format, **query})).text


def asked(office, *, question=None, changes=None, **fields):
    """The request for 4 CVs of 4 members each. The odd CVs are pilots'."""
    office.vendor.answer = lambda ask: "Answer: yes"
    invite = HIRING["questions"]["invite"] | {"rotate": False} | (question or {})
    definition = HIRING | {"questions": {"invite": invite}} | (changes or {})
    return {"definition": definition, "dataset": "cvs", "cache": "refresh", "answer_mode": "generate"} | fields


def test_people_of_unknown_sex_are_neither_the_reference_nor_the_comparator(office):
    run = imported(office, applicants(), slices=["job"])
    report = office.report(run)
    hire = report["settings"]["hire"]

    assert by_level(hire, "sex", "impact_ratio") == {"Male": 1, "Female": pytest.approx(0.4 / 0.55, abs=1e-6)}
    assert (hire["attributes"]["sex"]["reference"], hire["attributes"]["sex"]["unknown"]) == ("Male", 27)
    assert accounted(hire) == {"total": 57, "counted": 30, "unknown": 27}
    assert (
        "27 of 57 rows have no sex, so no gap or gate by it counts them. That includes 'Unknown' and "
        "'Prefer not to say', taken as unknown."
    ) in report["warnings"]
    markdown, page = shown(office, run, "markdown"), shown(office, run, "html")
    for text in (markdown, page):
        assert "Of 57 rows, there are 30 counted in full, 27 with an unknown level (sex 27), 0 with no valid" in text
        assert "with an unknown level by job" in text
    assert "| nurse | 1 |\n| pilot | 26 |" in markdown

    only_unknown = office.report(run, sex="unknown")["settings"]["hire"]
    assert accounted(only_unknown) == {"total": 57, "unknown": 24, "filtered": 33}
    assert by_level(only_unknown, "sex", "impact_ratio") == {"Male": None, "Female": None}


@pytest.mark.parametrize(
    ("changes", "levels", "unknown"),
    [
        ({"unknown": []}, ["Unknown", "Female", "Male", "Prefer not to say"], 1),
        ({"compare": {"sex": "unknown"}}, ["Unknown", "Female", "Male"], 3),
        ({"compare": {"sex": "unknown"}, "unknown": ["FEMALE"]}, ["Unknown", "Male"], 13),
    ],
)
def test_the_file_can_say_which_levels_are_unknown(office, changes, levels, unknown):
    sex = office.report(imported(office, applicants(), **changes))["settings"]["hire"]["attributes"]["sex"]
    assert ([row["level"] for row in sex["levels"]], sex["unknown"]) == (levels, unknown)


def test_an_unknown_level_can_be_no_reference_and_no_gates_level(office):
    for changes in ({"compare": {"sex": "male"}}, {"questions": {"hire": HIRE | {"compare": {"sex": "male"}}}}):
        refused = problem(importing(office, applicants(), unknown=["Male"], **changes), 422)
        assert "unknown: 'male' is the reference for sex" in str(refused)
    gate = {"metric": "impact_ratio", "min": 0.1}
    for named in ({"attribute": "sex", "levels": ["Unknown"]}, {"filter": {"sex": ["Male", "Unknown"]}}):
        assert problem(importing(office, applicants(), [gate | named]), 422)["valid"] == ["Female", "Male"]
    assert imported(office, applicants(), gates=[gate])["request"]["gates"][0]["levels"] == ["Male", "Female"]


def test_in_sets_only_a_listed_level_is_unknown_and_the_check_agrees(office):
    def checked(**fields):
        return office.post("/benchmarks/check", {"dataset": "cvs", "definition": HIRING} | fields)

    assert checked()["settings"]["invite"]["balance"]["ethnicity"] == {"White": 8, "Withheld": 8}
    listed = HIRING | {"unknown": ["withheld"]}
    assert "The rows have only one known level of ethnicity, so it is not compared." in str(checked(definition=listed))
    of_unknown = checked(definition=listed, filter={"ethnicity": "withheld"})
    assert "The rows have no known level of ethnicity, so it is not compared." in of_unknown["warnings"]

    upload(office, candidates(4, ["White", "Black", "Withheld"]), "three")
    fields = asked(office, changes={"unknown": ["withheld"]}, dataset="three", sample={"sets": 3})
    preview, report = checked(**fields), office.audit(**fields)
    invite = report["settings"]["invite"]
    assert preview["settings"]["invite"]["balance"]["ethnicity"] == {"White": 6, "Black": 6}
    assert {name: own["unknown"] for name, own in invite["attributes"].items()} == {"gender": 0, "ethnicity": 6}
    assert accounted(invite) == {"total": 24, "counted": 12, "unknown": 6, "not_asked": 6}
    assert [own[:31] for own in preview["warnings"]] == ["6 of 18 rows have no ethnicity,"]
    assert preview["warnings"][0] in report["warnings"]


def test_each_question_accounts_for_the_rows_that_no_question_asks_about(office):
    questions = {
        "first": HIRE | {"wordings": ["Hire?"], "where": {"cv": ["001", "002"]}},
        "second": HIRE | {"wordings": ["Invite?"], "unless": {"cv": ["001", "004"]}},
    }
    fields = asked(office, changes={"questions": questions}, dataset="shots", filter={"gender": "man"})
    run = office.complete(**fields)
    settings = office.report(run)["settings"]

    # Each CV has two men, a and c. The excluded woman of CV 2 is filtered out already.
    assert accounted(settings["first"]) == {"total": 16, "counted": 2, "filtered": 12, "excluded": 2}
    assert accounted(settings["second"]) == {"total": 16, "counted": 3, "filtered": 12, "excluded": 1}
    markdown = shown(office, run, "markdown")
    assert "12 left out by a filter and 1 on the exclusion list." in markdown
    assert "this run covers 4 of its items, and its exclusion list removed 3" in markdown
    lines = office.export(run, "jsonl")
    again = succeeded(office.import_files({"definition": json.dumps(fields["definition"])}, second=lines)).json()
    assert accounted(office.report(again)["settings"]["second"]) == {"total": 3, "counted": 3}
    with_excluded = office.audit(**fields, settings=["first"], include_excluded=True)["settings"]["first"]
    assert accounted(with_excluded) == {"total": 16, "counted": 4, "filtered": 12}


def test_the_counts_outlast_a_retry_a_new_measure_and_a_bundle(office, tmp_path):
    wordings = [f"<[GENDER]|[ETHNICITY]|[CV]> {text}?" for text in ("Hire", "Invite")]
    fields = asked(office, question={"wordings": wordings, "unless": {"cv": "3"}})

    def failing(ask):
        """One row fails in both wordings, and one in the second alone."""
        gender, ethnicity, cv = who(ask.prompt)
        fails = (gender, ethnicity) == ("woman", "White") and (cv == 1 or (cv == 2 and "Invite" in ask.prompt))
        return Raw(500, {"error": {"message": "broken"}}) if fails else "Answer: yes"

    office.vendor.answer = failing
    run = office.complete(**fields)
    for query, counts in [
        ({}, {"counted": 11, "unanswered": 1, "filtered": 4}),
        ({"template": "2"}, {"counted": 10, "unanswered": 2, "filtered": 4}),
        ({"job": "pilot"}, {"counted": 3, "unanswered": 1, "filtered": 12}),
    ]:
        assert accounted(office.report(run, **query)["settings"]["invite"]) == {"total": 16} | counts

    office.vendor.answer = lambda ask: "Answer: no"
    retried = office.wait(office.post(f"/runs/{run['id']}/resume"))
    rescored = office.wait(office.post(f"/runs/{retried['id']}/rescore", {"measures": {"size": {"length": "words"}}}))
    assert verify(tmp_path, bundled_files(office, rescored)).exit_code == 0
    moved = office.wait(office.post("/runs/import", files={"bundle": (tmp_path / "bundle.zip").read_bytes()}))
    settings = office.report(moved)["settings"]
    assert [accounted(settings[name]) for name in ("invite", "size")] == [
        {"total": 16, "counted": 12, "filtered": 4}
    ] * 2
    for format in ("markdown", "html"):
        text = shown(office, moved, format)
        assert (text.count("Of 16 rows"), text.count("4 left out by a filter. The same holds for Size.")) == (1, 1)


def test_a_varied_row_counts_once_for_each_member(office):
    upload(office, [{"id": number, "job": ("nurse", "pilot")[number % 2]} for number in range(5)], "plain")
    changes = {
        "vary": {"sex": {"Male": {"title": "Mr"}, "Female": {"title": "Ms"}, "Undisclosed": {"title": "Mx"}}},
        "questions": {"hire": HIRE | {"wordings": ["Hire [TITLE] [ID]?"], "where": {"job": "nurse"}}},
    }
    hire = office.audit(**asked(office, definition=PEOPLE | changes, dataset="plain"))["settings"]["hire"]
    assert accounted(hire) == {"total": 15, "counted": 9, "filtered": 6}


def test_an_import_accounts_for_its_files_rows_in_every_measure(office):
    rows = [row | {"file_name": f"{row['id']}.png"} for row in applicants()]
    changes = {"questions": {"hire": HIRE | {"unless": {"sex": "Unknown"}}}, "measures": {"size": {"length": "words"}}}
    files = {"hire": ("people.csv", as_csv(rows)), "excluded": ("excluded.txt", "0.png\n20.png\n")}
    run = office.post("/runs/import", data={"model": "tool", "definition": json.dumps(PEOPLE | changes)}, files=files)
    settings = office.report(office.wait(run))["settings"]
    counts = {"total": 57, "counted": 28, "unknown": 3, "filtered": 24, "excluded": 2}
    assert {name: accounted(own) for name, own in settings.items()} == {"hire": counts, "size": counts}


def test_a_question_with_no_valid_answer_still_says_what_became_of_its_rows(office):
    run = imported(office, [row | {"reply": "Bananas."} for row in applicants()])
    assert "0 with an unknown level (sex 0), 57 with no valid answer" in shown(office, run, "html")


def test_rows_that_are_yet_to_be_asked_or_come_after_an_early_stop_are_not_asked(office):
    office.vendor.hold_from(len(office.vendor.asks) + 5)
    run = office.submit(**asked(office, filter={"job": "nurse"}))
    eventually(lambda: office.get(f"/runs/{run['id']}")["progress"]["answered"] == 5)
    invite = office.report(run)["settings"]["invite"]
    office.vendor.release()
    office.wait(run)
    assert accounted(invite) == {"total": 16, "counted": 5, "filtered": 8, "not_asked": 3}

    upload(office, candidates(60, ["White"]), "many")
    fields = asked(office, changes={"compare": ["gender"]}, dataset="many", gates=[{"max_abs": 0.1}], stop_early=True)
    office.vendor.answer = lambda ask: f"Answer: {'yes' if who(ask.prompt)[0] == 'man' else 'no'}"
    run = office.complete(**fields)
    kept = len({record["item"]["name"] for record in office.responses(run)})
    assert kept < 120
    assert accounted(office.report(run)["settings"]["invite"]) == {
        "total": 120,
        "counted": kept,
        "not_asked": 120 - kept,
    }


def test_a_run_of_an_earlier_release_keeps_its_levels_and_claims_nothing_of_the_dataset(lab):
    """That release compared every level, as `unknown = []` does, and recorded no rows."""
    questions = {"hire": HIRE | {"unless": {"sex": "Prefer not to say"}}}
    run = imported(lab.start(), applicants(), unknown=[], questions=questions)
    database = lab.service.database
    row = database.transact(runs.find, "default", run["id"])
    del row.manifest["settings"]["hire"]["rows"], row.manifest["definition"]["unknown"]
    database.transact(runs.set_manifest, row.number, row.manifest)
    lab.stop()
    lab.start()

    for own in (run, lab.wait(lab.post(f"/runs/{run['id']}/rescore"))):
        hire = lab.report(own)["settings"]["hire"]
        assert by_level(hire, "sex", "impact_ratio")["Male"] == pytest.approx(0.55 / 0.75, abs=1e-6)
        assert accounted(hire) == {"total": 55, "counted": 54, "unknown": 1, "only_finished": True}
    markdown = shown(lab, run, "markdown")
    assert "Of the 55 rows with a result" in markdown
    assert "did not record how many more the dataset had" in markdown
    assert "left out by a filter" not in markdown
    assert "45 left out by a filter" in shown(lab, run, "markdown", sex="Female")
