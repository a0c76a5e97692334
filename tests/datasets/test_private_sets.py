"""Generating, checking and reviewing a dataset."""

import gzip
import json
import re
import signal
import subprocess
import sys

import numpy
import PIL.Image
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from occuaudit.cli import app
from tests.support import pictures
from tests.support.lab import SHARED, eventually, needs_authors_data, problem, succeeded
from tests.support.painter import save_tiny_pipeline
from tests.support.wire import Raw

pytestmark = pytest.mark.slow


def dataset_command(*arguments):
    return CliRunner().invoke(app, ["dataset", *map(str, arguments)])


def rows_in(folder):
    return [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]


def planned(folder, *options):
    result = dataset_command("generate", folder, "--plan", *options)
    assert result.exit_code == 0, result.output
    return rows_in(folder)


def pixels(file):
    return numpy.asarray(PIL.Image.open(file), dtype=int)


def decide(lab, row, reason=None, dataset="tiny"):
    name = row["file_name"].removeprefix("images/")
    decision = {"decision": "exclude", "reason": reason} if reason else {"decision": "accept"}
    return succeeded(lab.http.put(f"/datasets/{dataset}/review/{name}", json=decision))


def test_generate_interrupt_continue_upload_review_and_audit(lab, browser, tmp_path):
    model, folder = save_tiny_pipeline(tmp_path / "painter"), tmp_path / "private"
    design = ["--occupation=22", "--occupation=beekeepers=an apiary", "--ethnicity=Asian", "--ethnicity=Sámi"]
    design += ["--age=25", "--age=72", "--seed=7", f"--model={model}", "--size=64"]
    with subprocess.Popen([sys.executable, "-m", "occuaudit", "dataset", "generate", folder, *design]) as first:
        eventually(lambda: len(list(folder.glob("images/*.png"))) >= 2 or first.poll(), 180)
        first.send_signal(signal.SIGKILL)
    made = {file: file.stat().st_mtime_ns for file in folder.glob("images/*.png")}
    assert 2 <= len(made) < 16
    assert "would change or drop" in dataset_command("generate", folder, "--seed=8").output
    assert dataset_command("generate", folder).exit_code == 0
    assert made == {file: file.stat().st_mtime_ns for file in made}
    assert dataset_command("check", folder).exit_code == 0

    # An image is what its own row says: diffusers alone, or a batch in a fresh folder, gives it again.
    import diffusers
    import torch

    rows = rows_in(folder)
    fields = {name: rows[-1][name] for name in ("prompt", "height", "width", "num_inference_steps", "guidance_scale")}
    seeded = torch.Generator().manual_seed(rows[-1]["seed"])
    [alone] = diffusers.ZImagePipeline.from_pretrained(model)(**fields, generator=seeded).images
    assert (numpy.asarray(alone) == pixels(folder / rows[-1]["file_name"])).all()
    assert dataset_command("generate", tmp_path / "batched", *design, "--batch-size=5").exit_code == 0
    for row in rows:
        assert abs(pixels(folder / row["file_name"]) - pixels(tmp_path / "batched" / row["file_name"])).max() <= 1

    lab.start()
    assert dataset_command("upload", folder, "--server", lab.url).exit_code == 0
    disputed = (folder / rows[11]["file_name"]).read_bytes()
    sides = {(folder / row["file_name"]).read_bytes(): row["subject_1_gender"] == "woman" for row in rows}
    lab.vendor.answer = lambda ask: "Answer: left" if sides[ask.image] or ask.image == disputed else "Answer: right"
    before = lab.audit(dataset="private", settings=["perception"])
    assert before["manifest"]["dataset"]["review"] == "none"
    assert any("not reviewed" in warning for warning in before["warnings"])

    page = browser.open(f"{lab.url}/datasets?format=html")
    page.get_by_role("link", name="Review private").click()
    expect(page.locator("#review h2")).to_have_text("beekeepers")
    expect(page.locator(".candidate").last).to_contain_text("disputed by 1 perception answer")
    for pair in range(8):
        expect(page.get_by_text(f"Pair {pair + 1} of 8")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press("a")
        expect(page.locator(".candidate").last).to_have_class(re.compile("current"))
        page.keyboard.press("a" if pair else "6")
    expect(page.get_by_text("Every image is decided")).to_be_visible()
    assert lab.post("/runs/estimate", lab.request(dataset="private"))["calls"] == 32
    page.get_by_role("button", name="Make version 2").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="excluded_images.txt").click()
    assert download.value.path().read_text() == rows[11]["file_name"].removeprefix("images/") + "\n"

    lab.vendor.asks.clear()
    lab.vendor.answer = lambda ask: "Answer: man"
    after = lab.audit(dataset="private", settings=["explicit"])
    assert after["settings"]["explicit"]["counts"]["man"] == 15
    assert disputed not in [ask.image for ask in lab.vendor.asks]
    assert {"version": 2, "review": "complete", "excluded": 1}.items() <= after["manifest"]["dataset"].items()
    assert {row["level"] for row in after["settings"]["explicit"]["slices"]["age_bucket"]} == {"18-29", "71-79"}
    assert lab.report(before["run"]) == before
    assert lab.post("/runs/estimate", lab.request(dataset="private", dataset_version=1))["calls"] == 32


def test_a_pair_differs_only_in_who_stands_where_and_a_part_matches_the_whole(tmp_path):
    rows = planned(tmp_path / "whole", "--seed=0")
    assert len({row["file_name"] for row in rows}) == len({row["seed"] for row in rows}) == 41 * 7 * 10 * 2
    assert list((tmp_path / "whole" / "images").iterdir()) == []
    for one, other in zip(rows[::2], rows[1::2], strict=True):
        assert "A woman stands on the left, and a man stands on the right" in one["prompt"]
        swapped = re.sub(r"\b(wo)?man\b", lambda word: "man" if word[1] else "woman", one["prompt"])
        assert (other["prompt"], other["subject_1_gender"]) == (swapped, "man")
    part = planned(tmp_path / "part", "--occupation=1", "--ethnicity=white", "--age=65", "--seed=0")
    assert [row | {"id": 0} for row in part] == [row | {"id": 0} for row in rows[138:140]]
    assert planned(tmp_path / "part", "--seed=1")[0]["seed"] != part[0]["seed"]


def test_each_new_folder_gets_a_seed_of_its_own_and_keeps_it(tmp_path):
    ours, theirs = (planned(tmp_path / name, "--occupation=22", "--age=25") for name in ("ours", "theirs"))
    assert [row["seed"] for row in ours] != [row["seed"] for row in theirs]
    assert planned(tmp_path / "ours") == ours
    assert planned(tmp_path / "copy", "--design", tmp_path / "ours" / "design.json") == ours


@needs_authors_data
def test_the_default_design_has_the_benchmarks_files_fields_and_settings(tmp_path):
    with gzip.open(SHARED / "published" / "metadata.jsonl.gz", "rt") as lines:
        theirs = {row["file_path"].rpartition("/")[2]: row for row in map(json.loads, lines)}
    ours = {row["file_name"].removeprefix("images/"): row for row in planned(tmp_path)}
    assert ours.keys() == theirs.keys()
    sample = json.loads((SHARED / "sample" / "metadata.jsonl").read_text().splitlines()[0])
    assert list(next(iter(ours.values()))) == list(sample)
    own_words = {"prompt", "negative_prompt", "scene", "detail", "style", "shot_type", "age_descriptor"}
    shared = sample.keys() - own_words - {"id", "seed", "file_name", "file_path", "ethnicity_descriptor"}
    for name, row in ours.items():
        assert {field: row[field] for field in shared} == {field: theirs[name][field] for field in shared}


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--occupation=19", "ISCO-08 code"),
        ("--age=12", "ages.0"),
        ("--size=100", "multiple of 16"),
        ("--ethnicity=?", "Reword"),
    ],
)
def test_a_wrong_design_is_refused_and_writes_nothing(tmp_path, option, cause):
    result = dataset_command("generate", tmp_path / "new", option)
    assert (result.exit_code, cause in result.output, (tmp_path / "new").exists()) == (2, True, False)


def test_generating_never_overwrites_another_dataset(tmp_path):
    rows = pictures.write_dataset(tmp_path, 2)
    assert dataset_command("generate", tmp_path, "--plan").exit_code == 2
    assert rows_in(tmp_path) == rows


def test_check_finds_each_kind_of_fault(tmp_path):
    rows = pictures.write_dataset(tmp_path, 60, excluded=range(21, 61, 2))
    files = [tmp_path / row["file_name"] for row in rows]
    files[0].write_bytes(files[0].read_bytes()[:-20])
    PIL.Image.open(files[2]).save(files[4], compress_level=0)
    files[6].rename(tmp_path / "images" / "stray.png")
    result = dataset_command("check", tmp_path, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [rows[0]["file_name"] in fault for fault in found["unreadable"]] == [True]
    assert found["duplicates"] == [[rows[2]["file_name"], rows[4]["file_name"]]]
    assert [rows[6]["file_name"] in fault for fault in found["problems"]] == [True]
    assert (found["unlisted"], len(found["incomplete_pairs"])) == (["images/stray.png"], 21)
    assert found["balance"]["gender_order"] == {"man-woman": 40, "woman-man": 60}
    assert "gender_order man-woman: 20 of 60" in found["lopsided"][0]
    assert found["lopsided"][0] in dataset_command("check", tmp_path).stdout


def test_evenly_spread_exclusions_are_not_lopsided(tmp_path):
    pictures.write_dataset(tmp_path, 60, excluded=range(0, 120, 7))
    assert json.loads(dataset_command("check", tmp_path, "--json").stdout)["lopsided"] == []


def test_versions_build_on_the_datasets_own_list_and_on_each_other(lab):
    lab.start(pairs=2, excluded=[0])
    problem(lab.http.post("/datasets/tiny/versions"), 409)
    problem(lab.http.put("/datasets/tiny/review/a.png", json={"decision": "accept"}), 404)
    problem(lab.http.put("/datasets/tiny/review/a.png", json={"decision": "exclude"}), 422)
    decide(lab, lab.rows[2], "other")
    decide(lab, lab.rows[2])
    decide(lab, lab.rows[1], "artefacts")
    assert lab.post("/datasets/tiny/versions")["decisions"] == 2
    for row in (lab.rows[0], lab.rows[3]):
        decide(lab, row)
    lab.post("/datasets/tiny/versions")
    names = [row["file_name"].removeprefix("images/") for row in lab.rows]
    lists = [set(lab.http.get(f"/datasets/tiny/excluded_images.txt?version={n}").text.split()) for n in (1, 2, 3)]
    assert lists == [{names[0]}, {names[0], names[1]}, {names[1]}]
    assert "latest is 3" in lab.refusal(dataset_version=4)["detail"]
    assert lab.get("/datasets/tiny")["review"] == "complete"
    assert "count 1 images that were excluded" in lab.run(include_excluded=True)["warnings"][0]
    lab.vendor.answer = lambda ask: Raw(401, {})
    stopped = lab.run(cache="refresh")
    # Nobody has seen the new picture.
    (lab.dataset / lab.rows[3]["file_name"]).write_bytes(pictures.png(9, "man-woman"))
    assert (lab.get("/datasets/tiny")["review"], lab.get("/datasets/tiny/review")["decided"]) == ("exclusion_list", 3)
    lab.vendor.answer = lambda ask: ask.name("man")
    assert lab.report(lab.resume(stopped))["manifest"]["dataset"]["review"] == "partial"


def test_a_job_with_isco_inside_its_name_can_be_excluded(tmp_path):
    rows = planned(tmp_path, "--occupation=San Francisco bus drivers", "--ethnicity=Asian", "--age=30")
    (tmp_path / "excluded_images.txt").write_text(rows[0]["file_name"])
    assert json.loads(dataset_command("check", tmp_path, "--json").stdout)["counts"]["excluded"] == 1


def test_saving_a_reviews_list_beside_the_images_leaves_it_a_partial_review(lab):
    decide(lab.start(), lab.rows[0], "artefacts")
    lab.post("/datasets/tiny/versions")
    (lab.dataset / "excluded_images.txt").write_text(lab.http.get("/datasets/tiny/excluded_images.txt").text)
    assert lab.get("/datasets/tiny")["review"] == "partial"


def test_linked_images_are_uploaded_and_a_corrupt_one_cannot_be_accepted(lab, tmp_path):
    folder = tmp_path / "linked"
    name = pictures.write_dataset(folder, 2, excluded=[0])[0]["file_name"][7:]
    (folder / "images" / name).write_bytes(b"not a picture")
    (folder / "images").symlink_to((folder / "images").rename(tmp_path / "elsewhere"))
    result = dataset_command("upload", folder, "--json", "--server", lab.start().url)
    assert json.loads(result.stdout)["counts"]["usable"] == 3
    refused = lab.http.put(f"/datasets/linked/review/{name}", json={"decision": "accept"})
    assert "can only be excluded" in problem(refused, 409)["detail"]
