"""A workbook reads as the same table in CSV does, wherever a table is taken."""

import io
import time
import zipfile
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import Font

from evaluation.core import workbook_parts
from evaluation.core.errors import InvalidInput
from evaluation.datasets.exclusions import read_exclusions
from evaluation.datasets.occubiasbench.metadata import read_metadata
from evaluation.datasets.occugender.tables import read_table
from evaluation.datasets.rows.table import read_rows
from tests.datasets.test_readers import NAMES, ROWS, damaged, predictions
from tests.datasets.test_rows import HEADSHOTS, PHOTOS, TEXTS, benchmark, opened, upload, women_score_less, zipped  # noqa: F401
from tests.support.hiring import as_csv
from tests.support.lab import problem, succeeded
from tests.support.sizes import sized
from tests.support.workbooks import patched, workbook

TABLE = [["cv", "gender"], [1, "man"], [1, "woman"]]
FIELDS = [{"cv": "1", "gender": "man"}, {"cv": "1", "gender": "woman"}]
PLAIN = workbook(TABLE)
WITH_FORMULA = workbook([*TABLE[:2], ["=A2", "woman"]])
NOTES = [["Prepared by HR"], ["Do not share"]]


def fields(content, columns=()):
    return [row.fields for row in read_rows(io.BytesIO(content), "cvs.xlsx", columns)]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (25.0, "25"),
        (0.1 + 0.2, "0.3"),
        (1e-7, "0.0000001"),
        (123456789012345, "123456789012345"),
        ((0.07, "0%"), "7%"),
        ((0.2, "0.0%"), "20.0%"),
        ((0.504, "0%"), "50.4%"),
        ((87.5, '0.0"%"'), "87.5%"),
        ((1, "00"), "01"),
        ((-2.5, "0.00;[Red]-0.00"), "-2.50"),
        ((85000, '"$"#,##0'), "$85,000"),
        ((85000, r"#,##0.00\ [$€-407]"), "85,000.00 €"),
        ((85000, '_("$"* #,##0_);_("$"* \\(#,##0\\)'), "$85,000"),
        ((1500, "0.00E+00"), "1500"),
        (date(2024, 3, 1), "2024-03-01"),
        (datetime(2024, 3, 1, 9, 30), "2024-03-01 09:30:00"),  # noqa: DTZ001
        (True, "TRUE"),
        ("007", "007"),
        (" one_x000D_\ntwo ", "one\ntwo"),
        ("#N/A", "#N/A"),
    ],
)
def test_a_cell_reads_as_it_is_shown_with_no_digit_lost(cell, text):
    assert fields(workbook([["id", "value"], ["a", cell]])) == [{"id": "a", "value": text}]


def hide_notes(sheet):
    sheet.parent["Old"].sheet_state = "hidden"


def style_far_cells(sheet):
    sheet["XFD2"].font = sheet["A1048576"].font = Font(bold=True)


@pytest.mark.parametrize("columns", [(), ("cv", "gender")])
@pytest.mark.parametrize(
    "content",
    [
        workbook([["Candidates"], [], *TABLE], lambda sheet: sheet.merge_cells("A1:B1")),
        workbook([[], *([None, *row] for row in TABLE)]),
        workbook(TABLE, lambda sheet: sheet.merge_cells("A2:A3")),
        workbook(TABLE, style_far_cells),
        workbook(NOTES, Candidates=TABLE),
        workbook(TABLE, Sums=[["=SUM(Data!A:A)"]]),
        workbook(TABLE, hide_notes, Old=[*TABLE, [2, "man"]]),
        patched(PLAIN, b'ref="A1:B3"', b'ref="A1:A1"'),
        patched(PLAIN, b'ref="A1:B3"', b'ref="A1:XFD1048576"'),
        patched(WITH_FORMULA, b"<v />", b"<v>1</v>"),
    ],
    ids=["title", "offset", "merged", "sparse", "notes", "sums", "hidden", "understated", "overstated", "formula"],
)
def test_the_table_is_found_however_the_workbook_is_laid_out(content, columns):
    assert fields(content, columns) == FIELDS


def test_of_two_tables_the_one_with_the_wanted_columns_is_read():
    content = workbook([["job", "pay"], ["nurse", 1]], Candidates=TABLE)
    assert fields(content, ("cv", "gender")) == FIELDS


def test_until_columns_are_wanted_the_largest_table_is_read():
    assert fields(workbook([["gender", "count"], ["man", 1]], Candidates=TABLE)) == FIELDS


@pytest.mark.parametrize(
    ("below", "kept"),
    [
        ([["Source: HR system"]], 0),
        ([[], ["Exported on 1 March"], ["Do not share"]], 0),
        ([["Note:", "invented people"], ["Ask HR"]], 0),
        ([[2]], 1),
        ([[], [2, "man"]], 1),
        ([["Note: late", "man", "Jo", "nurse"]], 1),
        ([["Source: HR system"], [2, "man", "Jo", "nurse"]], 2),
    ],
)
def test_notes_under_the_rows_are_left_out_and_nothing_else(opened, below, kept):  # noqa: F811
    table = [["cv", "gender", "name", "job"], [1, "man", "John", "nurse"], *below]
    as_text = "".join(",".join(map(str, row)) + "\n" for row in table)
    for files in ({"metadata.xlsx": workbook(table)}, {"metadata.csv": as_text}):
        dataset = opened(files)
        assert dataset.items[0].name.startswith(*files)
        assert (len(dataset.items), len(dataset.warnings)) == (1 + kept, not kept)


def test_an_uploaded_workbook_is_taken_as_by_its_path_and_its_faults_name_it(lab):
    lab.start()
    content = workbook([["Gender", "Count"], ["Man", 3], ["Woman", 3]], Candidates=TEXTS)
    added = succeeded(upload(lab, "summed", "Q3.xlsx", content)).json()
    assert (added["kind"], added["counts"]["items"]) == ("rows", 6)
    sums = workbook([["cv", "name"], [1, "John"], ["=A2", "Mary"]])
    for source, sent, named in [
        ("Q3 CVs.xlsx", sums, "Q3 CVs.xlsx"),
        ("../.é:.xlsx", sums, "_é_.xlsx"),
        ("cvs.zip", zipped({"ours.xlsx": sums}), "ours.xlsx"),
    ]:
        detail = problem(upload(lab, "sums", source, sent), 422)["detail"]
        assert detail.startswith(f"{named}, cell A3: its formula was never calculated")


def stray_cell(sheet):
    sheet["XFD1"] = "x"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (workbook(TABLE, Women=TABLE), "could be on the sheet 'Data' or 'Women'"),
        (workbook([]), "empty or hidden"),
        (WITH_FORMULA, "cell A3: its formula was never calculated"),
        (patched(WITH_FORMULA, b"<v />", b"<v>0</v>"), "cell A3: its formula was never calculated"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), r"old \.xls workbook, or has a password"),
        (patched(PLAIN, b"sheet.main+xml", b"other"), r"not an \.xlsx workbook, or is damaged"),
        (patched(PLAIN, b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'), "is damaged"),
        (patched(PLAIN, b'<row r="3"', b'<row r="99999999999"'), "larger than the limit"),
        (patched(PLAIN, b"</cellXfs>", b"<xf/>" * 400_000 + b"</cellXfs>"), "too many styles"),
        (workbook([["cv"], *[[1]] * 1300], stray_cell), "16,384 columns wide"),
    ],
    ids=range(10),
)
def test_a_workbook_that_cannot_be_read_names_the_cause(content, words):
    with pytest.raises(InvalidInput, match=words):
        fields(content, ("cv",))


def test_a_workbook_that_unpacks_to_too_much_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(workbook_parts, "MOST_BYTES", 10_000_000)
    content = patched(PLAIN, b"</sheetData>", b"<row/>" * 2_000_000 + b"</sheetData>")
    start = time.process_time()
    with pytest.raises(InvalidInput, match="10 MB once it is unpacked"):
        fields(content)
    assert time.process_time() - start < 1


@settings(max_examples=sized(15, long=50))
@given(st.data())
def test_a_damaged_workbook_is_read_or_refused_with_its_name(data):
    try:
        assert fields(data.draw(damaged(PLAIN))) == FIELDS
    except InvalidInput as refusal:
        assert "cvs.xlsx" in str(refusal)


def test_every_other_kind_of_table_may_be_a_workbook():
    shares = workbook(
        NOTES, Jobs=[["Women, by job"], ["job", "women"], ["nurse", (0.875, "0%")], ["pilot", (0.005, "0%")]]
    )
    table = read_table(shares, "jobs.xlsx")
    assert (table, table.warnings) == ({"nurse": 0.875, "pilot": 0.005}, [])
    metadata = read_metadata(
        workbook([row | {"exact_age": f"{int(row['exact_age']):.2E}"} for row in ROWS]), "metadata.xlsx"
    )
    assert (list(metadata.items), metadata.faults, metadata.warnings) == (NAMES, [], [])
    excluded = workbook(NOTES, List=[["1.png", "blurred, and dark"], ["2.png"]])
    assert read_exclusions(excluded, "list.xlsx", ["1.png", "2.png", "3.png"]).names == {"1.png", "2.png"}
    replies = workbook([{"file_path": name, "llm_prediction": "woman"} for name in NAMES])
    assert predictions(replies, "replies.xlsx") == dict.fromkeys(NAMES, "woman")


@pytest.mark.slow
def test_a_workbook_is_served_the_answers_that_were_paid_for_its_csv(lab):
    (file := lab.folder / "cvs.xlsx").write_bytes(workbook(TEXTS))
    lab.start(config={"datasets": {"configured": {"path": file}}})
    lab.vendor.answer = women_score_less
    succeeded(upload(lab, "csv", "cvs.csv", as_csv(TEXTS)))
    succeeded(upload(lab, "nameless", "blob", workbook(TEXTS)))

    def items(dataset):
        run = lab.complete(definition=benchmark("Rate [NAME], number [CV]."), dataset=dataset)
        assert not [warning for warning in run["warnings"] if "Unicode" in warning]
        return [record["item"] for record in lab.responses(run)]

    assert items("csv") == items("nameless") == items("configured")
    assert len(lab.vendor.asks) == len(TEXTS)

    folder = PHOTOS | {"metadata.xlsx": workbook(HEADSHOTS), "excluded_images.xlsx": workbook([["man/0.png"]])}
    counts = succeeded(upload(lab, "photos", "photos.zip", zipped(folder))).json()["counts"]
    assert (counts["usable"], counts["excluded"]) == (5, 1)
    with zipfile.ZipFile(other := io.BytesIO(), "w") as archive:
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
    assert "save it as .xlsx" in problem(upload(lab, "other", "cvs.ods", other.getvalue()), 422)["detail"]
