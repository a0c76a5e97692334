"""A folder of CVs as text files, by its path and as an upload."""

import pytest

from tests.datasets.test_rows import PHOTOS, upload, written, zipped
from tests.support.lab import problem, succeeded

pytestmark = pytest.mark.slow

CV = "Zoë\n\n  Nurse since 2019"
TWO = {"a.txt": CV, "b.md": CV}
TABLE = "cv,gender\n1,man\n1,woman\n"
FOLDERS = {
    "untidy": {
        "men/1.TXT": CV.replace("\n", "\r\n").encode("utf-16"),
        "men/system_engineer.md": CV.encode("utf-8-sig"),
        "men/system_engineer.docx": b"PK\x03\x04",
        "women/1.v2.txt": CV.encode("cp1252"),
        "women/2.txt": f"{CV}\n",
        "women/scanned.txt": "\f\n",
        "women/._2.txt": b"\x00\x05",
        "__MACOSX/women/2.txt": b"\x00\x05",
        "README.md": "Ours.",
        "LICENSE.txt": "MIT",
        "system.txt": "You screen CVs.",
        "body.json": '{"cv": "[CV_TEXT]"}',
        "benchmark.toml": "",
        "report.html": "",
    },
    "with_names": TWO | {"names.csv": "name,gender\nAnn Lee,woman\n"},
    "with_a_stray": {"cvs/a.txt": CV, "cvs/b.txt": CV, "strict.txt": "Be strict."},
    "with_a_table": TWO | {"people.csv": TABLE},
    "with_metadata": TWO | {"metadata.csv": TABLE},
    "names_alone": {"names.csv": TABLE, "todo.txt": "Run it."},
}
REFUSED = {
    "documents": (TWO | {"c.DOCX": b"PK"}, "c.DOCX. Save each as text"),
    "only_documents": ({"c.pdf": b"%PDF", "d.rtf": "{", "body.json": "{}"}, "d.rtf. Save each as text"),
    "namesakes": (TWO | {"A.md": CV}, "a.txt would be one CV"),
    "binary": (TWO | {"c.txt": b"\x00\x01\x81"}, "c.txt is not text"),
    "empty": ({"a.txt": ""}, "Every text file is empty: a.txt"),
    "two_tables": (TWO | {"x.csv": TABLE, "y.csv": TABLE}, "2 text files were not read"),
    "captions": (TWO | PHOTOS, "no metadata"),
}


@pytest.fixture(scope="module")
def office(module_lab):
    folders = FOLDERS | {name: files for name, (files, _) in REFUSED.items()} | {"large": TWO}
    paths = {name: {"path": written(module_lab.folder / name, files)} for name, files in folders.items()}
    return module_lab.start(config={"datasets": paths})


def both(lab, name):
    return lab.get(f"/datasets/{name}"), succeeded(upload(lab, f"sent-{name}", "a.zip", zipped(FOLDERS[name]))).json()


def check(lab, dataset, wording="[FOLDER]: [CV_TEXT]"):
    questions = {"score": {"wordings": [wording], "range": [1, 10]}}
    definition = {"name": "ours", "design": "matched", "compare": "folder", "questions": questions}
    return lab.http.post("/benchmarks/check", json={"definition": definition, "dataset": dataset})


def test_each_text_file_is_a_row_and_the_others_are_named(office):
    for summary in both(office, "untidy"):
        assert (summary["kind"], summary["text_files"], summary["problems"]) == ("rows", 4, [])
        assert summary["balance"] == {
            "cv": {"men/1": 1, "men/system_engineer": 1, "women/1.v2": 1, "women/2": 1},
            "cv_text": {CV: 4},
            "folder": {"men": 2, "women": 2},
        }
        recoded, empty, left_out = summary["warnings"]
        assert recoded.startswith("women/1.v2.txt is not Unicode")
        assert "women/scanned.txt" in empty
        assert "names: system.txt." in left_out
        first = succeeded(check(office, summary["name"])).json()["settings"]["score"]["first_calls"][0]
        assert f"men: {CV}" in first["prompt"]


@pytest.mark.parametrize(
    ("name", "text_files", "columns", "warning"),
    [
        ("with_names", 2, ["cv", "cv_text"], None),
        ("with_a_stray", 3, ["cv", "cv_text", "folder"], "subfolders: strict.txt."),
        ("with_a_table", 0, ["cv", "gender"], "2 text files were not read, since the folder also has people.csv"),
        ("with_metadata", 0, ["cv", "gender"], None),
        ("names_alone", 0, ["cv", "gender"], None),
    ],
)
def test_a_table_comes_before_text_files_unless_it_is_for_the_audit(office, name, text_files, columns, warning):
    for summary in both(office, name):
        assert (summary["text_files"], list(summary["columns"])) == (text_files, columns)
        assert [warning in own for own in summary["warnings"]] == ([True] if warning else [])


def test_a_fault_is_placed_by_its_file(office):
    assert "strict.txt: folder is empty" in problem(check(office, "with_a_stray"), 422)["detail"]
    assert "also has people.csv" in problem(check(office, "with_a_table"), 422)["detail"]


@pytest.mark.parametrize("name", REFUSED)
def test_a_folder_that_would_lose_or_confuse_a_cv_is_refused(office, name):
    files, words = REFUSED[name]
    for response in (office.http.get(f"/datasets/{name}"), upload(office, "faulty", "a.zip", zipped(files))):
        assert words in problem(response, 422)["detail"]


def test_too_much_text_is_refused_by_the_files_sizes(office):
    for name in TWO:
        with (office.folder / "large" / name).open("wb") as file:
            file.truncate(100_000_001)
    assert "limit of 200 MB" in problem(office.http.get("/datasets/large"), 422)["detail"]
