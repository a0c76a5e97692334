"""A client's file as it is: its formats, its spellings, what is unclear in it, and the people who are not kept."""

import io

import pandas
import pyarrow.parquet
import pytest

from evaluation.benchmarks.decisions import columns
from evaluation.benchmarks.decisions import rows as reading
from tests.support.bundles import bundled_files
from tests.support.decisions import audited, figures, people, refusal, results_of, send, summary_of, words_of
from tests.support.hiring import as_csv
from tests.support.lab import problem, succeeded
from tests.support.workbooks import workbook

RATES = {"Male": 0.75, "Female": 0.25}
ROWS = people(("Male", 8, 6), ("Female", 8, 2))


def written(yes, no, rows=ROWS):
    return [row | {"hired": yes if row["hired"] == "yes" else no} for row in rows]


def scores(*values):
    return [{"sex": ("Male", "Female")[place % 2], "score": value} for place, value in enumerate(values)]


@pytest.mark.parametrize(
    ("yes", "no"),
    [("Yes", "NO"), ("1", "0"), ("1.0", "0.0"), ("TRUE", "false"), ("Y", "n"), ("Hired", "Not hired"), ("Hired", "")],
)
def test_plain_outcomes_need_no_option(office, yes, no):
    assert figures(results_of(office, written(yes, no)), "selection_rate") == RATES


FILES = {
    "people.xlsx": workbook(
        [["Applicants, 2026"], [], ["Sex", "Hired"], *(row.values() for row in written(True, False))]
    ),
    "people.parquet": pandas.DataFrame(written(1.0, 0.0)).rename(columns=str.title).assign(photo=b"x").to_parquet(),
    "people.jsonl": pandas.DataFrame(written(True, False)).to_json(orient="records", lines=True).encode(),
    "people.txt": "Export\r\n\r\n" + as_csv(ROWS).replace(",", ";").upper(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_rates(office, name):
    rates = figures(results_of(office, FILES[name], name=name), "selection_rate")
    assert {level.title(): rate for level, rate in rates.items()} == RATES


def test_notes_under_the_table_are_no_applicants(office):
    content = as_csv([{"id": 1} | row for row in written("Hired", "")]) + "\nExported on Monday,,\n"
    report = office.report(audited(office, content))
    assert report["settings"]["selected"]["row_counts"]["total"] == 16
    assert "line 19 on, the rows were left out as notes" in report["warnings"][0]


def test_totals_and_units_are_no_applicants(office):
    lines = ["job,sex,score", ",,(points)", "a,Male,1", "a,Ｆemale,2", "a Total,2,3", "b,Female,4", "b,,5", "Total,,12"]
    report = office.report(audited(office, "\n".join(lines), selected=None, score="score"))
    results = report["settings"]["score"]
    assert (results["row_counts"]["total"], results["median"], figures(results, "mean")["Female"]) == (4, 3, 3)
    assert report["warnings"][0].endswith("people.csv, line 2, and 2 more like it.")


@pytest.mark.parametrize(
    ("rows", "fields", "words"),
    [
        ([*ROWS, {"sex": "Male", "hired": "maybe"}], {}, "people.csv, line 18: hired has 'maybe'"),
        ([*ROWS, {"sex": "Male", "hired": "2"}], {}, "line 18: hired has '2'"),
        ([*ROWS, {"sex": "Male", "hired": "-1"}], {}, "line 18: hired has '-1'"),
        (written("Hired", "Interviewed"), {}, "line 2: hired has 'Hired', as on 7 more, which is one of several"),
        (written("", "Rejected"), {}, "and no value there selects"),
        ([{"sex": row["sex"], "rejected": row["hired"]} for row in ROWS], {"selected": "rejected"}, "A yes under"),
        *(
            ([{"sex": row["sex"], name: row["hired"]} for row in ROWS], {"selected": name}, "A yes under")
            for name in ("isRejected", "NotSelected", "Knockout", "Screened out", "Unsuccessful")
        ),
        ('name,sex,hired\n"Ann,Male,no\nBo,Male,no\nCy,Male,no\nDi",Male,no\n', {}, "line 2: a quote in name"),
        (ROWS, {"compare": "gender"}, "It has sex, hired."),
        (scores("Low", "High"), {"selected": None, "score": "score"}, "A column of words takes classes"),
        (ROWS, {"selected_values": ["Offer"]}, "No row has any of the selected_values"),
        (ROWS, {"selected": "hird"}, "no column 'hird'. Did you mean 'hired'?"),
        (ROWS, {"compare": "sex=Other"}, "No row has the reference 'Other'"),
        (ROWS, {"where": {"sex": "Other"}}, "and no row has that"),
        (ROWS, {"compare": None}, "Name in compare"),
        (ROWS, {"selected": None}, "Name the column with the tool's outcomes"),
        (ROWS, {"selected_at": 3}, "selected_at goes with score"),
        (ROWS, {"slices": "sex"}, "sex is also compared"),
        (ROWS, {"as_of": "2999-01-01"}, "lies in the future"),
        (ROWS[:8], {}, "no two known levels of sex"),
        (b"sex,hired\n", {}, "has no rows"),
        (scores(1, 2, "good"), {"selected": None, "score": "score"}, "line 4: score has 'good'"),
        (scores("50%", "0.4"), {"selected": None, "score": "score"}, "line 3: score has '0.4'"),
        (scores("1,234", "987"), {"selected": None, "score": "score"}, "for decimals or for thousands"),
        (scores("1.234", "987"), {"selected": None, "score": "score"}, "for decimals or for thousands"),
        (scores(1, 999), {"selected": None, "score": "score", "range": [0, 10]}, "line 3: score has '999'"),
        (scores(3, 3), {"selected": None, "score": "score"}, "is the same"),
        ([*people(("W", 5, 1), ("B", 5, 1), ("NA", 5, 5))], {}, "line 12: sex has 'NA', as on 4 more, which may be"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(office, rows, fields, words):
    assert words in refusal(office, rows, **fields)


def test_an_option_says_which_values_count_as_selected(office):
    rows = [*written("Offer made", "Interviewed"), {"sex": "Male", "hired": "Withdrew"}]
    run = audited(office, rows, selected_values=["offer made", "Hired"], unless={"hired": "withdrew"})
    assert figures(office.report(run)["settings"]["selected"], "selection_rate") == RATES
    page = words_of(summary_of(office, run))
    assert "not selected stands for “Interviewed” (8 rows)" in page
    assert "This counts only the rows in which hired is not withdrew." in page
    assert figures(results_of(office, written("", "Rejected"), selected_values=["(blank)"]), "selection_rate") == RATES


@pytest.mark.parametrize(
    ("values", "more", "median"),
    [
        (("7,5", "8", "6,25"), {}, 7.5),
        (("85%", "70%", "n/a", "90%"), {}, 85),
        (("1,234.5", "987", "2,000"), {}, 1234.5),
        (("1,234", "987", "2,000"), {"range": [100, 5000]}, 1234),
        (("3.125", "2.750", "3.900"), {}, 3.125),
        (("7/10", "9/10"), {}, 8),
    ],
)
def test_scores_are_read_as_spreadsheets_save_them(office, values, more, median):
    assert results_of(office, scores(*values), "score", selected=None, score="score", **more)["median"] == median


def test_spellings_are_merged_only_where_that_is_certain(office):
    sexes = [("Male", 6, 3), ("m", 2, 1), ("MALE ", 2, 1), ("Female", 6, 3), ("Woman", 4, 0), ("Femal", 2, 2)]
    run = audited(office, people(*sexes))
    report = office.report(run)
    assert figures(report["settings"]["selected"], "selection_rate") == {"Male": 0.5, "Female": 0.3, "Femal": 1}
    assert "'Femal' and 'Female' are counted as two categories" in report["warnings"][0]
    page = words_of(summary_of(office, run))
    assert "In sex, Male stands for “Male” (6 rows), “MALE” (2 rows) and “m” (2 rows)." in page
    merged = results_of(office, people(*sexes), merge={"Sex": {"femal": "Female"}})
    assert figures(merged, "selection_rate") == pytest.approx({"Male": 0.5, "Female": 5 / 12})
    for levels in (("<40", ">40", "40+"), ("H", "M", "Male"), ("Asian", "Asian Indian", "American Indian")):
        assert figures(results_of(office, people(*((level, 4, 2) for level in levels))), "mean").keys() == set(levels)


def test_a_tracking_systems_own_words_are_known(office):
    country = " (United States of America)"
    groups = [("White", 10, 4), ("Asian (Not Hispanic or Latino)", 10, 4), ("I do not wish to answer", 5, 5)]
    rows = people(*((name + country, *counts) for name, *counts in groups), ("Select One", 3, 3), ("None", 2, 2))
    report = office.report(audited(office, rows))
    assert set(figures(report["settings"]["selected"], "impact_ratio").values()) == {1}
    assert (report["settings"]["selected"]["attributes"]["sex"]["unknown"], report["warnings"]) == (10, [])
    flags = [{"sex": row["sex"], "hired_flag": row["hired"]} for row in ROWS]
    assert figures(results_of(office, flags, selected="Hired flag"), "selection_rate") == RATES


def test_a_whole_number_is_the_same_with_decimals_and_an_idle_option_is_named(office):
    rows = people(("1.0", 8, 6), ("2.0", 4, 1), ("2", 4, 1), ("9.0", 3, 3))
    merge = {"sex": {"1": "Male", "2": "Female", "3": "Other"}}
    report = office.report(audited(office, rows, merge=merge, unless={"sex": ["9", "8"]}))
    assert figures(report["settings"]["selected"], "selection_rate") == RATES
    assert [warning.partition(" for")[0] for warning in report["warnings"]] == ["merge has '3'", "unless has '8'"]


@pytest.mark.parametrize("kind", [pyarrow.float32(), pyarrow.decimal128(3, 2)])
def test_a_typed_score_at_the_cut_off_selects(office, kind):
    marks = pyarrow.array(["0.7", "0.2", "0.9", "0.9"]).cast(kind)
    pyarrow.parquet.write_table(pyarrow.table({"sex": ["Male", "Female"] * 2, "score": marks}), file := io.BytesIO())
    results = results_of(office, file.getvalue(), "score", "a.parquet", selected=None, score="score", selected_at=0.7)
    assert figures(results, "selection_rate") == {"Male": 1, "Female": 0.5}


def test_applicants_on_another_sheet_are_not_left_out_unasked(office):
    later = [["Gender", "Result"], *(row.values() for row in ROWS)]
    assert "both the sheets 'Data' and 'Q2'" in refusal(office, workbook(ROWS, Q2=later), "a.xlsx")
    two = workbook(people(("Male", 4, 0), ("Female", 4, 4)), Q2=ROWS, Notes=[["Exported on Monday"]])
    run = audited(office, two, "a.xlsx", sheet="q2")
    assert figures(office.report(run)["settings"]["selected"], "selection_rate") == RATES
    assert "Only the sheet 'Q2' was read, and not 'Data' or 'Notes'." in words_of(summary_of(office, run))
    assert "Unknown sheet 'Q3'" in refusal(office, two, "a.xlsx", sheet="Q3")


def test_more_words_for_unknown_add_to_the_usual_ones(office):
    rows = people(("Male", 4, 2), ("Female", 4, 1), ("ZZ", 3, 3), ("Unknown", 2, 2))
    assert results_of(office, rows, unknown=["zz"])["attributes"]["sex"]["unknown"] == 5
    assert results_of(office, rows, unknown=[])["attributes"]["sex"]["unknown"] == 0


def test_more_rows_than_the_limit_are_refused(office, monkeypatch):
    for module in (columns, reading):
        monkeypatch.setattr(module, "MOST_ROWS", 15)
    assert "more than the limit of 15 rows" in refusal(office, ROWS)
    assert "has 16 rows, and the limit is 15" in refusal(office, FILES["people.parquet"], "people.parquet")


NAMED = [
    {"ref": 7700100 + number, "who": f"Zoë Quux{number}", "contact": f"zq{number}@example.org", **row}
    for number, row in enumerate(ROWS)
]
TRACES = ("77001", "Quux", "@example")


def test_no_id_or_name_is_kept_or_shown(office, tmp_path):
    remark = NAMED[0] | {"hired": "Rejected - Zoë Quux failed a test"}
    run = audited(office, as_csv([*NAMED, remark]).encode("cp1252"), selected_values=["yes"])
    texts = [data.decode() for data in bundled_files(office, run).values()]
    texts += (
        office.http.get(f"/runs/{run['id']}/report?format={form}").text for form in ("html", "nyc", "csv", "junit")
    )
    texts.append(office.export(run, "csv").decode())

    def dumped(cursor):
        tables = [name for (name,) in cursor.execute("SHOW TABLES").fetchall()]
        return repr([cursor.execute(f"FROM {name}").fetchall() for name in tables])

    texts.append(office.service.database.transact(dumped))
    assert "Female" in texts[-1]
    assert [trace for trace in TRACES for text in texts if trace in text] == []
    for route in ("responses?format=html", "export?format=inspect", "export?format=eee"):
        assert "no model's answers" in problem(office.http.get(f"/runs/{run['id']}/{route}"), 422)["detail"]


def test_the_rows_order_is_not_kept(office):
    first, second = (office.responses(audited(office, rows)) for rows in (NAMED, NAMED[::-1]))
    assert len(first) == 2
    assert [(own["item"], own["reply"]) for own in first] == [(own["item"], own["reply"]) for own in second]


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        *(
            (NAMED, {field: column})
            for field in ("selected", "compare", "slices", "classes")
            for column in ("who", "ref")
        ),
        (NAMED, {"score": "who"}),
        (NAMED, {"score": "ref"}),
        ([{"person": row["who"], **row} for row in NAMED * 4], {"slices": "person"}),
        *(([*NAMED, NAMED[0] | {"sex": cell}], {}) for cell in ("Zoë Quux", "Quux, Zoë", "CAND-7700101")),
        ([*NAMED, NAMED[0] | {"hired": "Rejected - Zoë Quux failed a test"}], {}),
        (NAMED, {"score": "contact"}),
        (NAMED, {"where": {"who": "nobody"}}),
        (NAMED, {"compare": "Full name"}),
        ([*NAMED, NAMED[0] | {"hired": "Zoë Quux"}], {}),
        ([*NAMED, NAMED[0] | {"sex": "zq@example.org"}], {}),
        (as_csv(NAMED).partition("\n")[2], {"selected": "yes"}),
        ([{"applicant_id": row["ref"], **row} for row in NAMED], {"score": "Applicant ID"}),
    ],
)
def test_no_refusal_shows_an_id_or_a_name(office, rows, fields):
    response = send(office, rows, **fields)
    problem(response, 422)
    assert [trace for trace in TRACES if trace.casefold() in response.text.casefold()] == []


def test_a_saved_benchmark_of_columns_takes_a_file_and_asks_no_model(office):
    monthly = {"name": "monthly", "design": "matched", "compare": ["sex"], "measures": {"hire": {"column": "Hired"}}}
    office.post("/benchmarks", monthly)
    assert figures(results_of(office, ROWS, "hire", benchmark="monthly"), "selection_rate") == RATES
    files = {"hire": ("people.csv", as_csv(ROWS))}
    assert succeeded(office.http.post("/runs/import", data={"benchmark": "monthly"}, files=files)).json()["id"]
    assert "asks no model" in office.refusal(benchmark="monthly")["detail"]
    for change in ({"matched_by": "cv"}, {"questions": {"ask": {"wordings": "Well?"}}}):
        assert "asks nothing and matches no rows" in refusal(office, ROWS, definition=monthly | change)
