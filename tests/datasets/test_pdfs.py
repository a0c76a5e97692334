"""A row's file may be a PDF, which only an application can be sent."""

import base64
import io
import zipfile

import pytest

from tests.support import hiring, pictures
from tests.support.application import Application
from tests.support.lab import problem, succeeded

DEFINITION = {
    "name": "cvs",
    "design": "matched",
    "matched_by": "cv",
    "compare": {"gender": "man"},
    "questions": {"score": {"wordings": ["Rate this CV."], "range": [0, 100]}},
}
PEOPLE = [(cv, gender) for cv in range(3) for gender in ("man", "woman")]
PDFS = {f"cvs/{gender}_{cv}.PDF": b"%PDF-1.7\r\n\xe2\x00" + f"{gender} {cv}".encode() for cv, gender in PEOPLE}


def table(column="resume", **more):
    rows = [{"cv": cv, "gender": gender, column: f"cvs/{gender}_{cv}.PDF", **more} for cv, gender in PEOPLE]
    return {"candidates.csv": hiring.as_csv(rows).encode()}


def upload(lab, name, files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return lab.http.post("/datasets", data={"name": name}, files={"file": ("cvs.zip", packed.getvalue())})


def score(pdf):
    return 40 if b"woman" in pdf else 47


@pytest.fixture(scope="module")
def lab(module_lab):
    for path, content in (table("cv_file") | PDFS).items():
        (file := module_lab.folder / "cvs" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    datasets = {"folder": {"path": module_lab.folder / "cvs"}}
    return module_lab.start(1, config={"allowed_hosts": ["127.0.0.1"], "datasets": datasets})


@pytest.mark.parametrize("column", ["file_name", "resume", "document"])
def test_an_uploaded_pdf_is_sent_byte_for_byte_in_a_form(lab, column):
    succeeded(upload(lab, column, table(column) | PDFS))
    with Application(lambda form: score(form["resume"].content)) as application:
        endpoint = application.endpoint(files={"resume": "[FILE]"})
        run = lab.complete(model="app", endpoint=endpoint, definition=DEFINITION, dataset=column)
    sent = [form["resume"] for form in application.posted]
    assert sorted(file.content for file in sent) == sorted(PDFS.values())
    assert {(file.name, file.media_type) for file in sent} == {("file.pdf", "application/pdf")}
    assert hiring.by_level(lab.report(run)["settings"]["score"], "gender", "gap")["woman"] == pytest.approx(-7)
    assert "A PDF was sent" in lab.http.get(f"/runs/{run['id']}/responses?format=html").text
    assert "is a PDF" in problem(lab.http.get(f"/runs/{run['id']}/responses/0/image"), 404)["detail"]


def test_a_folders_pdf_goes_in_base64_and_is_asked_again_once_it_changes(lab):
    with Application(lambda posted: score(base64.b64decode(posted["pdf"]))) as application:
        fields = {"endpoint": application.endpoint(body={"pdf": "[IMAGE]"}), "definition": DEFINITION}
        lab.complete(model="app", dataset="folder", **fields)
        assert sorted(base64.b64decode(posted["pdf"]) for posted in application.posted) == sorted(PDFS.values())
        (lab.folder / "cvs/cvs/man_0.PDF").write_bytes(b"%PDF-1.7 rewritten")
        assert lab.complete(model="app", dataset="folder", **fields)["progress"]["cached"] == 5


def test_a_chat_model_is_refused_pdfs_unless_they_are_left_out(lab):
    assert "chat model cannot be sent one" in lab.refusal(definition=DEFINITION, dataset="folder")["detail"]
    questions = {"score": {"wordings": ["Rate this [GENDER]."], "range": [0, 100]}}
    without = DEFINITION | {"image": False, "questions": questions}
    assert lab.post("/runs/estimate", lab.request(definition=without, dataset="folder"))["calls"] == 6


def test_pdfs_that_would_not_be_sent_bar_the_run(lab):
    succeeded(upload(lab, "absent", table()))
    assert "PDFs in resume, and none would be sent" in lab.refusal(definition=DEFINITION, dataset="absent")["detail"]
    photo = next(lab.dataset.rglob("*.png")).read_bytes()
    succeeded(upload(lab, "both", table(photo="face.png") | PDFS | {"face.png": photo}))
    assert "in photo or resume" in lab.refusal(definition=DEFINITION, dataset="both")["detail"]


def test_a_file_that_is_only_named_as_a_pdf_is_refused(lab):
    refusal = problem(upload(lab, "fake", table() | PDFS | {"cvs/man_1.PDF": b"<html>"}), 422)
    assert "man_1.PDF is named as a PDF, but is not one" in refusal["detail"]


def test_a_stray_pdf_changes_nothing(lab, tmp_path):
    pictures.write_dataset(tmp_path, 1)
    images = {str(file.relative_to(tmp_path)): file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    texts = {"rows.csv": hiring.as_csv([row | {"source": "paper.pdf"} for row in hiring.candidates(2)]).encode()}
    for name, files in (("images", images), ("texts", texts)):
        plain = succeeded(upload(lab, name, files)).json()
        assert succeeded(upload(lab, name, files | PDFS | {"paper.pdf": b"%PDF-1.7"})).json() == plain
    assert lab.post("/runs/estimate", lab.request(**hiring.hiring(dataset="texts", settings=["score"])))["calls"] == 12


def test_sets_whose_files_are_copies_of_one_are_not_asked_about(lab):
    succeeded(upload(lab, "copies", table() | {path: b"%PDF-1.7 " + path[-5:].encode() for path in PDFS}))
    with Application() as application:
        endpoint = application.endpoint(files={"resume": "[FILE]"})
        run = lab.run(model="screen", endpoint=endpoint, definition=DEFINITION, dataset="copies")
    assert (run["status"], application.received) == ("paused", []) and "copies of each other" in run["reason"]
