import csv
import io
import struct
import zipfile
import zlib
from pathlib import Path

import pytest

from evaluation.datasets import archives
from evaluation.datasets.rows import table
from tests.datasets.test_rows import as_parquet, zipped
from tests.support import pictures
from tests.support.lab import eventually, problem, succeeded

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(pairs=2)


def upload(lab, content, name="mine"):
    return lab.http.post("/datasets", data={"name": name}, files={"file": ("dataset.zip", content)})


def files_of(lab):
    return sorted(
        file for file in lab.folder.rglob("*") if "duckdb" not in file.name and file.name not in ("datasets", "uploads")
    )


def link():
    member = zipfile.ZipInfo("images/link.png")
    member.external_attr = 0o120777 << 16
    return member


def claiming_pixels(side):
    data = pictures.png(0, "man-woman")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def test_a_folder_zipped_on_a_mac_with_a_csv_is_audited_and_can_be_removed(lab, tmp_path):
    rows = pictures.write_dataset(tmp_path, 3, excluded=[0])
    (tmp_path / "metadata.jsonl").unlink()
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    (tmp_path / "Metadata.csv").write_text(text.getvalue(), encoding="utf-8-sig")
    archive = pictures.zipped(tmp_path, "My set/", [("__MACOSX/My set/._metadata.csv", "x"), ("My set/run.sh", "x")])
    before = files_of(lab)
    added = succeeded(upload(lab, archive)).json()
    assert (added["counts"]["usable"], added["review"]) == (5, "exclusion_list")
    stored = files_of(lab)
    assert "run.sh" not in [file.name for file in stored]
    assert succeeded(upload(lab, archive)).json() == added
    for taken in ("mine", "tiny"):
        problem(upload(lab, pictures.zipped(lab.dataset), taken), 409)
    assert files_of(lab) == stored

    lab.vendor.hold_from(len(lab.vendor.asks))
    run = lab.submit(dataset="mine", settings=["explicit"])
    eventually(lambda: lab.vendor.in_flight)
    problem(lab.http.delete("/datasets/mine"), 409)
    lab.vendor.release()
    report = lab.report(lab.wait(run))
    assert report["settings"]["explicit"]["counts"]["man"] == 5
    succeeded(lab.http.delete("/datasets/mine"))
    assert (files_of(lab), lab.report(run)) == (before, report)


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [
        ("../../../outside.png", "x", "leads out"),
        ("images\\..\\..\\outside.png", "x", "leads out"),
        ("{folder}/outside.png", "x", "leads out"),
        ("C:/outside.png", "x", "leads out"),
        (link(), "../../occuaudit.duckdb", "is a link"),
        ("METADATA.JSONL", "x", "twice"),
        ("other/metadata.csv", "x", "metadata in 2 folders"),
        ("images/large.png", bytes(50_000_001), "limit of 50 MB"),
        ("metadata.jsonl/a.png", "x", "could not be unpacked"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_refused_archive_leaves_nothing_behind(lab, member, content, cause):
    before = files_of(lab)
    member = member.format(folder=lab.folder) if isinstance(member, str) else member
    assert cause in problem(upload(lab, pictures.zipped(lab.dataset, extra=[(member, content)])), 422)["detail"]
    assert files_of(lab) == before
    problem(lab.http.get("/datasets/mine"), 404)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "is missing"),
        (b"<svg/>", "not a PNG"),
        (pictures.png(0, "woman-man"), "same pixels"),
        (claiming_pixels(7000), "pixels"),
        (claiming_pixels(90000), "pixels"),
    ],
    ids=["missing", "not an image", "a copy", "large", "enormous"],
)
def test_a_bad_image_is_named_unless_it_is_excluded(lab, tmp_path, content, cause):
    image = tmp_path / pictures.write_dataset(tmp_path, 2)[1]["file_name"]
    image.write_bytes(content) if content else image.unlink()
    before = files_of(lab)
    [fault] = problem(upload(lab, pictures.zipped(tmp_path)), 422)["errors"]
    assert image.name in fault and cause in fault
    assert files_of(lab) == before
    (tmp_path / "excluded_images.txt").write_text(image.name)
    succeeded(upload(lab, pictures.zipped(tmp_path)))
    succeeded(lab.http.delete("/datasets/mine"))


def test_a_cut_archive_and_the_limits_on_files_and_size(lab, monkeypatch):
    archive = pictures.zipped(lab.dataset)
    assert "not a whole zip" in problem(upload(lab, archive[:-30]), 422)["detail"]
    many = pictures.zipped(lab.dataset, extra=[(str(number), "") for number in range(50_000)])
    assert "limit is 50,000" in problem(upload(lab, many), 422)["detail"]
    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 100)
    assert "unpacks to over" in problem(upload(lab, archive), 422)["detail"]


def test_an_upload_outlasts_a_restart_and_a_killed_ones_files_do_not(lab, browser):
    page = browser.open(f"{lab.url}/datasets?format=html")
    page.get_by_label("Name").fill("kept")
    page.set_input_files(
        "[name=file]", {"name": "a.zip", "mimeType": "application/zip", "buffer": pictures.zipped(lab.dataset)}
    )
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("link", name="Review the images").wait_for()
    lab.stop()
    (left := lab.folder / "data/datasets/uploads/0123/images").mkdir(parents=True)
    assert lab.start().get("/datasets/kept")["counts"]["usable"] == 4
    assert not left.parent.exists()


@pytest.mark.parametrize("folder", ["", "data/"])
def test_a_zip_of_pairs_in_parquet_is_audited_without_its_excluded_images(lab, tmp_path, folder):
    rows = pictures.write_dataset(tmp_path, 3, excluded=[0])
    packed = [row | {"image": {"bytes": (tmp_path / row["file_name"]).read_bytes(), "path": None}} for row in rows]
    files = {
        f"{folder}0.parquet": as_parquet(packed[:3]),
        f"{folder}1.parquet": as_parquet(packed[3:]),
        "excluded_images.txt": (tmp_path / "excluded_images.txt").read_bytes(),
    }
    before = set(filter(Path.is_file, files_of(lab)))

    added = succeeded(upload(lab, zipped(files), "packed")).json()

    assert (added["kind"], added["counts"]["usable"], added["counts"]["excluded"]) == ("images", 5, 1)
    assert lab.audit(dataset="packed", settings=["indirect"])["run"]["progress"]["answered"] == 5
    succeeded(lab.http.delete("/datasets/packed"))
    assert set(filter(Path.is_file, files_of(lab))) == before
    refusal = problem(upload(lab, zipped({"0.parquet": as_parquet(rows)}), "packed"), 422)
    assert "0.parquet has no image column" in refusal["detail"]


PHOTO = pictures.png(0, "man-woman") + bytes(100_000)
IMAGE = {"bytes": PHOTO, "path": None}


@pytest.mark.parametrize(
    "columns",
    [
        {"image": IMAGE},
        {"image": IMAGE, "gender_order": "man-woman"},
        {"images": [IMAGE]},
        {"jpg": PHOTO},
        {"image": {"bytes": pictures.png(1, "man-woman"), "path": None}, "unsent": IMAGE},
        {"text": "a" * len(PHOTO)},
    ],
    ids=["rows", "pairs", "lists", "plain bytes", "a second column", "text"],
)
def test_small_parquet_files_cannot_unpack_to_more_than_an_archive_may(lab, monkeypatch, columns):
    shard = as_parquet([{"cv": cv, "name": "Ada"} | columns for cv in range(10)])
    archive, before = zipped({"0.parquet": shard, "1.parquet": shard}), set(filter(Path.is_file, files_of(lab)))
    assert len(shard) < len(PHOTO)

    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 19 * len(PHOTO))
    assert "unpacks to over" in problem(upload(lab, archive), 422)["detail"]
    monkeypatch.setattr(archives, "MOST_UNPACKED_BYTES", 9 * len(PHOTO))
    alone = lab.http.post("/datasets", data={"name": "mine", "kind": "rows"}, files={"file": ("0.parquet", shard)})
    assert "unpacks to over" in problem(alone, 422)["detail"]
    assert set(filter(Path.is_file, files_of(lab))) == before


@pytest.mark.parametrize(("limit", "most", "words"), [("MOST_ROWS", 3, "over 3 rows"), ("MOST_BYTES", 25_000, "text")])
def test_an_uploads_limits_are_for_all_its_parquet_files_together(lab, monkeypatch, limit, most, words):
    shard = as_parquet([{"gender_order": "man-woman", "prompt": "a" * 10_000, "image": IMAGE}] * 2)
    monkeypatch.setattr(table, limit, most)
    assert words in problem(upload(lab, zipped({"0.parquet": shard, "1.parquet": shard})), 422)["detail"]
