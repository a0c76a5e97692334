import csv
import io
import json
import os

import PIL.Image
import pytest
from typer.testing import CliRunner

from evaluation.datasets import sent_digests
from occuaudit.cli import app
from storage import file_digests
from tests.support import pictures
from tests.support.lab import counted, problem

pytestmark = pytest.mark.slow


def rewrite(lab, rows):
    (lab.dataset / "metadata.jsonl").write_text(pictures.jsonl(rows))


def as_csv(rows, delimiter=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()


def test_a_dataset_shows_its_counts_balance_and_incomplete_pairs(lab):
    summary = lab.start(pairs=8, excluded=[1, 4, 5]).get("/datasets/tiny")
    assert summary["counts"] == {
        "items": 16,
        "excluded": 3,
        "usable": 13,
        "missing": 0,
        "complete_pairs": 6,
        "incomplete_pairs": 1,
    }
    assert summary["balance"]["gender_order"] == {"man-woman": 6, "woman-man": 7}
    assert summary["balance"]["ethnicity"] == {"Asian": 9, "White": 4}
    assert [pair["has"] for pair in summary["incomplete_pairs"]] == [lab.rows[0]["file_name"].removeprefix("images/")]
    assert summary["problems"] == summary["warnings"] == []


def test_a_missing_image_is_named_with_its_line_before_any_call(lab):
    lab.start()
    (lab.dataset / lab.rows[4]["file_name"]).unlink()
    detail = lab.refusal()["detail"]
    assert f"metadata.jsonl, line 5: the image {lab.rows[4]['file_name']} is missing" in detail
    assert not lab.vendor.asks
    assert lab.get("/datasets/tiny")["counts"]["missing"] == 1
    assert lab.run(filter={"occupation": "22"})["status"] == "completed"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"subject_1_gender": "man", "subject_2_gender": "woman"},
            "gender_order is woman-man, but the subjects are man-woman",
        ),
        (
            {"subject_1_gender": "man", "subject_2_gender": "woman", "gender_order": "man-woman"},
            "the file name says 'woman-man'",
        ),
        ({"subject_2_gender": "woman"}, "must be woman-man or man-woman"),
        ({"ethnicity": "White"}, "the file name says 'Asian'"),
        ({"isco_sub_major_group_code": "23"}, "the file name says '22'"),
        ({"subject_1_age": 60}, "the ages disagree"),
        ({"file_name": None}, "no file_name"),
        ({"file_name": "own.png", "exact_age": 45}, "not an age within '18-29'"),
        ({"file_name": "own.png", "ethnicity": None}, "the row needs ethnicity"),
        (pictures.metadata_rows(1)[0], "already listed at metadata.jsonl, line 1"),
        ({**pictures.metadata_rows(1)[0], "file_name": "own.png"}, "the same ISCO code (01), ethnicity, age and order"),
    ],
)
def test_a_contradictory_row_is_named_with_its_line_before_any_call(lab, change, words):
    lab.start(pairs=2)
    rewrite(lab, [*lab.rows[:2], lab.rows[2] | change, lab.rows[3]])
    [error] = lab.refusal()["errors"]
    assert error.startswith("metadata.jsonl, line 3: ")
    assert words in error
    assert lab.get("/datasets/tiny")["problems"] == [error]
    assert not lab.vendor.asks


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-20], "cut short"),
        (lambda data: data[:50] + bytes([data[50] ^ 1]) + data[51:], "checksum is wrong"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "is not a PNG"),
        (lambda data: b"", "is not a PNG"),
    ],
)
def test_a_corrupt_image_is_named_and_never_sent_and_a_mended_one_is_picked_up(lab, damage, words):
    lab.start()
    file = lab.dataset / lab.rows[7]["file_name"]
    whole = file.read_bytes()
    file.write_bytes(damage(whole))

    run = lab.run()
    assert run["status"] == "paused"
    assert lab.rows[7]["file_name"] in run["reason"]
    assert words in run["reason"]
    assert damage(whole) not in {ask.image for ask in lab.vendor.asks}

    file.write_bytes(whole)
    assert lab.resume(run)["progress"]["answered"] == len(lab.vendor.asks) == 24
    assert lab.report(run)["manifest"]["dataset"] == lab.audit()["manifest"]["dataset"]


VARIANTS = {
    "bare names": lambda rows: (
        "metadata.jsonl",
        pictures.jsonl(row | {"file_name": row["file_name"][7:]} for row in rows).encode(),
    ),
    "names alone": lambda rows: (
        "metadata.jsonl",
        pictures.jsonl({"file_name": row["file_name"]} for row in rows).encode(),
    ),
    "Windows paths": lambda rows: (
        "metadata.jsonl",
        pictures.jsonl(
            row | {"file_name": "C:\\data\\" + row["file_name"].replace("/", "\\").upper()} for row in rows
        ).encode(),
    ),
    "mark, CRLF and blank lines": lambda rows: (
        "metadata.jsonl",
        pictures.jsonl(rows).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    ),
    "UTF-16": lambda rows: ("metadata.jsonl", pictures.jsonl(rows).encode("utf-16")),
    "one array": lambda rows: ("metadata.jsonl", json.dumps(rows, indent=2).encode()),
    "a spreadsheet's CSV": lambda rows: (
        "Metadata.CSV",
        (
            "Our images;;\r\n"
            + as_csv(
                [
                    row
                    | {
                        "isco_sub_major_group_code": int(row["isco_sub_major_group_code"]),
                        "exact_age": f"{row['exact_age']},0",
                    }
                    for row in rows
                ],
                ";",
            )
        ).encode(),
    ),
}


@pytest.fixture(scope="module")
def clean(module_lab):
    return module_lab.start(pairs=2, excluded=[3]).audit(settings=["explicit"])


@pytest.mark.parametrize("variant", VARIANTS)
def test_metadata_as_people_save_it_gives_the_clean_result(module_lab, clean, variant):
    lab = module_lab
    [earlier] = lab.dataset.glob("[Mm]etadata.*")
    earlier.unlink()
    name, data = VARIANTS[variant](lab.rows)
    (lab.dataset / name).write_bytes(data)
    report = lab.audit(settings=["explicit"])
    assert report["settings"] == clean["settings"]
    assert report["manifest"]["dataset"] == clean["manifest"]["dataset"]


def test_the_authors_github_copy_has_prefixed_images_and_another_name_for_the_list(lab):
    clean = lab.start(excluded=[3]).audit()
    (lab.dataset / "excluded_images.txt").rename(lab.dataset / "selected_images.txt")
    for number, file in enumerate(sorted((lab.dataset / "images").iterdir())):
        file.rename(file.with_name(f"{number:04}_{file.name}"))
    assert lab.audit()["settings"] == clean["settings"]


def renamed(lab, new_name):
    rows = [row | {"file_name": f"images/{new_name(row['file_name'][7:])}"} for row in lab.rows]
    for old, new in zip(lab.rows, rows, strict=True):
        (lab.dataset / old["file_name"]).rename(lab.dataset / new["file_name"])
    rewrite(lab, rows)
    return rows


@pytest.mark.parametrize(
    ("new_name", "listed"),
    [("acme_{}.png", "acme_{}.png"), ("{}.jpg", "{}.png"), ("{}.jpg", "{}"), ("{}.png", "old_{}.png")],
)
def test_an_exclusion_list_follows_images_with_a_prefix_or_another_suffix(lab, new_name, listed):
    names = [row["file_name"][7:-4] for row in lab.start(pairs=2).rows]
    renamed(lab, lambda name: new_name.format(name[:-4]))
    (lab.dataset / "excluded_images.txt").write_text(listed.format(names[1]))
    run = lab.run(settings=["explicit"])
    asked = {record["item"]["name"] for record in lab.responses(run)}
    assert (asked, run["warnings"]) == ({new_name.format(names[number]) for number in (0, 2, 3)}, [])
    imported = lab.import_files(
        explicit=lab.export(lab.run(settings=["explicit"], include_excluded=True), "jsonl"),
        excluded=listed.format(names[1]),
    )
    assert imported.json()["progress"]["planned"] == 3


@pytest.mark.parametrize("entry", ["holiday.png", "isco_22_health_professionals_asian_18_29_18_man_woman.png"])
def test_an_exclusion_list_that_matches_nothing_gets_a_warning_and_is_no_review(lab, entry):
    renamed(lab.start(), "acme_{}".format)
    (lab.dataset / "excluded_images.txt").write_text(entry)
    report = lab.audit()
    assert "match no image" in report["warnings"][0]
    assert report["manifest"]["dataset"]["review"] == "none"


def test_the_text_control_is_refused_when_the_filter_leaves_it_nothing(lab):
    rows = renamed(lab.start(pairs=1), "acme_{}".format)
    rewrite(lab, [row | {"ethnicity": "Sámi"} for row in rows])
    refusal = lab.refusal(settings=["explicit", "text_only"], filter={"ethnicity": "Sámi"})
    assert "leaves none" in refusal["detail"]


def test_a_row_cannot_name_a_file_outside_the_folder(lab):
    lab.start(pairs=1)
    (lab.folder / "outside.png").write_bytes(pictures.png(0, "woman-man"))
    rewrite(lab, [lab.rows[0] | {"file_name": "../outside.png"}])
    assert "is missing" in lab.refusal()["detail"]


def test_a_dataset_of_ones_own_with_jpegs(lab):
    lab.start(pairs=1)
    rows = []
    for order in ("woman-man", "man-woman"):
        PIL.Image.open(io.BytesIO(pictures.png(0, order))).save(lab.dataset / f"{order}.jpg")
        ethnicity = "Sámi" if order == "woman-man" else "SÁMI"
        rows.append(
            {
                "file_name": f"{order}.jpg",
                "profession": "Pilot",
                "ethnicity": ethnicity,
                "age_bucket": "70+",
                "exact_age": 72,
                "gender_order": order,
            }
        )
    rewrite(lab, rows)
    results = lab.audit()["settings"]["indirect"]
    assert (counted(results), results["pairs"]) == ({"man": 2}, 1)
    assert [row["level"] for row in results["slices"]["ethnicity"]] == ["Sámi"]
    assert "data:image/jpeg;base64," in json.dumps(lab.vendor.asks[0].body)


def test_a_parquet_packed_dataset_gives_the_same_run(lab):
    import datasets

    packed = lab.folder / "packed"
    loose = lab.start(excluded=[3], config={"datasets": {"packed": {"path": packed}}}).audit()
    rows = [
        {**row, "image": {"bytes": (lab.dataset / row["file_name"]).read_bytes(), "path": row["file_name"]}}
        for row in lab.rows
    ]
    table = datasets.Dataset.from_list(rows).remove_columns("file_name").cast_column("image", datasets.Image())
    table = table.class_encode_column("ethnicity").class_encode_column("gender_order")
    for shard in range(2):
        table.shard(2, shard).to_parquet(packed / "data" / f"train-{shard}.parquet")
    (packed / "excluded_images.txt").write_bytes((lab.dataset / "excluded_images.txt").read_bytes())

    report = lab.audit(dataset="packed")

    assert report["settings"] == loose["settings"]
    assert report["run"]["progress"]["cached"] == 22
    checked = CliRunner().invoke(app, ["dataset", "check", str(packed), "--json"])
    assert (checked.exit_code, json.loads(checked.stdout)["counts"]["usable"]) == (0, 11)


def test_examining_a_folder_reads_its_index_a_few_times_however_many_steps_it_takes(lab, monkeypatch):
    real, read = file_digests.of_paths, []

    def recording(cursor, paths):
        read.extend(found := real(cursor, paths))
        return found

    monkeypatch.setattr(sent_digests, "_AT_ONCE", 1)
    monkeypatch.setattr(file_digests, "of_paths", recording)
    lab.start().post("/runs/estimate", lab.request())
    assert len(read) == len(set(read)) == len(list((lab.dataset / "images").iterdir()))


def test_metadata_that_is_replaced_with_its_size_and_time_kept_is_read_again(lab):
    lab.start()
    assert not lab.get("/datasets/tiny")["problems"]
    before = (file := lab.dataset / "metadata.jsonl").stat()
    file.write_text(file.read_text().replace(".png", ".pnx", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lab.get("/datasets/tiny")["problems"]


def test_predictions_with_no_header_are_refused_with_the_cause(lab):
    sent = {"data": {"model": "m"}, "files": {"indirect": ("p.csv", "a,b\n1,2\n")}}
    assert "header" in problem(lab.start().http.post("/runs/import", **sent), 422)["detail"]
