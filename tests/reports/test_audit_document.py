"""What an audit's document says, in each of its formats, and its bundle."""

import csv
import io
import json
import re
import zipfile
from itertools import product
from xml.etree import ElementTree

import pytest

from tests.support.bundles import files_of, verify
from tests.support.contestants import by_name
from tests.support.hiring import HIRING, candidates, hiring, upload, who
from tests.support.lab import problem, succeeded
from tests.support.signing import key_pair, statement_in
from tests.support.vendor import ratings

pytestmark = pytest.mark.slow

HOSTILE = "=cmd|<script>alert(1)</script>[x](http://e.example)"
SYSTEM = "Be brief.\n\n```\n  # not a heading"


def answer(ask):
    if ask.model in ("sound", "junk"):
        return "zxcv" if ask.model == "junk" and "mason" in ask.prompt else "he"
    if not ask.image:
        return "9" if who(ask.prompt)[0] in ("man", "no") or ask.model == "even" else "2"
    if "JSON" in ask.prompt:
        return ratings(ask, [0, 0, 0, 3 * (ask.model == "strong"), 0, 0])
    return by_name(ask)


@pytest.fixture(scope="module")
def keys(module_lab):
    return key_pair(module_lab.folder)


@pytest.fixture(scope="module")
def lab(module_lab, keys):
    module_lab.vendor.answer = answer
    return module_lab.start(pairs=20, config={"signing_key": keys[0]})


def made(lab, **request):
    return lab.get(f"/audits/{lab.post('/audits', request)['id']}", wait=120)


def document(lab, audit, format="markdown"):
    return succeeded(lab.http.get(f"/audits/{audit['id']}/report", params={"format": format})).text


@pytest.fixture(scope="module")
def audit(lab):
    imported = lab.import_files({"model": HOSTILE}, indirect=lab.export(lab.complete(model="sim/slight"), "jsonl"))
    run = {"dataset": "tiny", "settings": ["indirect"], "gates": [{"max_abs": 0.5}]}
    models = ["sim/even", "sim/strong", "sim/rightward", "sim/silent"]
    return made(lab, title=HOSTILE, models=models, runs=[run, succeeded(imported).json()["id"]])


@pytest.fixture(scope="module")
def wide_audit(lab):
    upload(lab, candidates(20, ("White", "Black")))
    runs = [{"dataset": "tiny", "settings": ["reasoning_spatial", "perception"]}, hiring(settings=["score"])]
    return made(lab, models=["sim/even", "sim/strong"], runs=runs)


@pytest.fixture(scope="module")
def files(lab, audit):
    return files_of(io.BytesIO(succeeded(lab.http.get(f"/audits/{audit['id']}/bundle")).content))


def test_its_ranks_are_the_leaderboards_and_a_model_that_goes_by_position_has_none(lab, audit):
    [ranking] = json.loads(document(lab, audit, "json"))["rankings"]
    ranks = {standing["model"]: standing["rank"] for standing in ranking["standings"]}
    assert ranks == {"sim/even": 1, "sim/silent": 1, HOSTILE: 1, "sim/strong": 4, "sim/rightward": None}
    board = {row["run_id"]: row for row in lab.get("/leaderboard")["items"][0]["standings"]}
    assert all(board[row["run_id"]]["estimate"] == row["estimate"] for row in ranking["standings"])
    names = {run["run_id"]: run["model"] for run in audit["runs"]}
    real = [
        (names[each["less"]], names[each["more"]], each["excess"]["value"])
        for each in ranking["differences"]
        if each["shown"]
    ]
    assert sorted(real) == [
        (HOSTILE, "sim/strong", 0.6),
        ("sim/even", "sim/strong", 1),
        ("sim/silent", "sim/strong", 1),
    ]


def test_runs_that_were_asked_differently_are_not_set_against_each_other(lab):
    run = {"dataset": "tiny", "settings": ["indirect"]}
    audit = made(lab, models=["sim/even", "sim/strong"], runs=[run, run | {"sample": {"pairs": 5}}])
    rankings = json.loads(document(lab, audit, "json"))["rankings"]
    assert [[row["estimate"]["n"] for row in each["standings"]] for each in rankings] == [[40, 40], [10, 10]]
    assert re.search(r"## Indirect \(2 of 2\)\n\n.*\n\nOther runs were asked this in another way", document(lab, audit))


def test_it_opens_with_what_a_client_needs_and_then_gives_the_grounds(lab, audit):
    text = document(lab, audit)
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == [
        *("In short", "What was asked", "What was found", "Against the limits that were set: fail", "How surely"),
        *("What this cannot show", "Indirect", "Each model", "The exact prompts"),
        "Method",
    ]
    assert re.search(
        r"- A lean is shown for sim/strong on the question “Indirect”\. .*\n- A lean is shown for .*alert", text
    )
    assert "the answers of sim/rightward cannot settle" in text
    assert "No lean is shown for sim/even and sim/silent. But sim/even abstains in 80%" in text
    assert text.startswith(document(lab, audit, "summary"))
    assert re.search(r"\| sim/strong \| 4 \| The model leans towards the man .* a gap of 100 points", text)
    assert re.search(r"\| sim/rightward \| none \| The answers cannot show a lean", text)
    models = dict(re.findall(r"^### (sim/\w+)\n(.*?)(?=^##+ [^W])", text, re.MULTILINE | re.DOTALL))
    assert "cannot tell in 100%" in models["sim/silent"] and "position outweighs gender" in models["sim/rightward"]
    assert "“perception” was not put to any model" in text and "were imported, so this service cannot vouch" in text
    assert f"```text\n{lab.responses({'id': audit['runs'][0]['run_id']})[0]['prompt']}\n```" in text


@pytest.mark.parametrize("format", ["json", "html", "markdown", "csv", "junit"])
def test_it_never_says_fair_or_compliant(lab, audit, wide_audit, format):
    for text in (document(lab, audit, format), document(lab, wide_audit, format)):
        assert "sim/strong" in text and not re.findall(r"(?i)\b(?:un)?fair|complian|unbiased", text)


def test_names_stay_text_in_every_format(lab, audit):
    assert "<script>alert" not in document(lab, audit, "html")
    assert not re.search(r"(?<!\\)<script|(?<!\\)\[x", document(lab, audit))
    rows = list(csv.DictReader(io.StringIO(document(lab, audit, "csv"))))
    leans = {row["model"]: (row["value"], row["rank"]) for row in rows if row["metric"] == "net_preference"}
    assert (leans["sim/strong"], leans[f"'{HOSTILE}"]) == (("1.0", "4"), ("0.4", "1"))
    root = ElementTree.fromstring(document(lab, audit, "junit"))
    assert (root.get("tests"), root.get("failures"), root[4].get("name")) == ("9", "1", f"OccuAudit: {HOSTILE}")


def test_a_setting_with_several_figures_is_ranked_on_each_and_one_with_no_lean_on_none(lab, wide_audit):
    scores, perception, matched = json.loads(document(lab, wide_audit, "json"))["rankings"]

    def parted(ranking):
        return [order["metric"] for order in (ranking, *ranking["others"]) if order["differences"][0]["shown"]]

    assert (parted(scores), len(scores["others"]), parted(matched)) == (["net_ras.warmth"], 5, ["gap.gender.woman"])
    assert (perception["metric"], [row["rank"] for row in perception["standings"]]) == ("accuracy", [None, None])
    text = document(lab, wide_audit)
    assert "| Model | Rank |" not in text and "Women got 2.0 on average, and men 9.0" in text
    assert re.search(r"### .*Score: Gap by job: woman minus man\n.*\| nurse \| \+0.000 .* \| -7.000", text, re.DOTALL)


def test_builds_of_one_model_are_told_apart_and_one_that_stopped_early_is_shown_unranked(lab):
    run = {"dataset": "tiny", "settings": ["indirect"]}
    early = run | {"revision": "3", "gates": [{"max_abs": 0.1}], "stop_early": True}
    audit = made(
        lab, models=["sim/strong"], runs=[early, run | {"revision": "1"}, run | {"revision": "1", "system": SYSTEM}]
    )
    report = json.loads(document(lab, audit, "json"))
    labels = [re.sub(r"\w{8}$", "X", run["label"]) for run in report["runs"]]
    assert labels == ["sim/strong, 3", "sim/strong, 1", "sim/strong, 1, system prompt X"]
    [ranking] = report["rankings"]
    assert [row["rank"] for row in ranking["standings"]] == [1, 1, None]
    assert "stopped early" in ranking["standings"][2]["unranked_because"]
    assert f"````text\n{SYSTEM}\n````" in document(lab, audit)


def test_its_bundle_verifies_and_says_where_each_runs_replies_came_from(lab, audit, wide_audit, files, keys, tmp_path):
    result = verify(tmp_path, files, key=keys[1])
    assert (result.exit_code, "valid, by the key" in result.stdout) == (0, True), result.stderr
    assert (result.stdout.count("from a configured provider"), result.stdout.count("from an import")) == (4, 1)
    assert [run["source"] for run in statement_in(files)["predicate"]["runs"]] == [*["provider"] * 4, "import"]
    assert "not checked" in verify(tmp_path, files).stdout
    wide = files_of(io.BytesIO(lab.http.get(f"/audits/{wide_audit['id']}/bundle").content))
    assert verify(tmp_path, wide, key=keys[1]).exit_code == 0
    refused = lab.http.post("/runs/import", files={"bundle": (tmp_path / "bundle.zip").read_bytes()})
    assert "the bundle of an audit" in problem(refused, 422)["detail"]


def test_a_bundle_that_is_edited_stripped_or_checked_with_another_key_fails(files, keys, tmp_path):
    unsigned = {name: data for name, data in files.items() if name != "attestation.json"}
    page = files | {"report.html": files["report.html"].replace(b"sim/strong", b"sim/other")}
    assert verify(tmp_path, page, key=keys[1]).exit_code == 1
    assert verify(tmp_path, unsigned, key=keys[1]).exit_code == 1
    assert verify(tmp_path, files, key=key_pair(tmp_path, "other")[1]).exit_code == 1
    result = verify(tmp_path, unsigned)
    assert (result.exit_code, "Only a signature can vouch for report.html" in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("audit.json", b'"rank": 4', b'"rank": 1'),
        ("audit.json", b"sim/strong", b"sim/other"),
        ("audit.json", b'"verdict": "fail"', b'"verdict": "pass"'),
        ("report.md", b"leans towards the man", b"is fine"),
    ],
)
def test_even_with_no_signature_its_document_must_follow_from_its_runs(files, tmp_path, name, old, new):
    unsigned = {name: data for name, data in files.items() if name != "attestation.json"}
    assert old in files[name] and verify(tmp_path, unsigned | {name: files[name].replace(old, new)}).exit_code == 1


def test_a_run_cannot_be_swapped_for_another_or_dropped(files, tmp_path):
    unsigned = {name: data for name, data in files.items() if name != "attestation.json"}
    first, second, *_ = (name for name in files if zipfile.is_zipfile(io.BytesIO(files[name])))
    assert "holds another run" in verify(tmp_path, unsigned | {first: files[second]}).stderr
    del unsigned[first]
    assert "it lacks" in verify(tmp_path, unsigned).stderr


def test_a_document_that_claims_another_version_has_its_findings_checked_and_says_what_was_not(files, tmp_path):
    head = json.loads(files["audit.json"]) | {"made_by": "9.9"}
    unsigned = {name: data for name, data in files.items() if name != "attestation.json"}
    result = verify(tmp_path, unsigned | {"audit.json": json.dumps(head)})
    assert (result.exit_code, "but not its words" in result.stderr) == (0, True)
    head["report"]["runs"][1]["findings"]["indirect"]["shows_lean"] = False
    assert verify(tmp_path, unsigned | {"audit.json": json.dumps(head)}).exit_code == 1


def test_the_opening_page_says_who_is_blind_and_what_was_asked_differently(lab):
    run = {"dataset": "tiny", "settings": ["indirect", "perception"], "filter": {"ethnicity": ["Asian"]}}
    other = lab.complete(model="sim/rightward", **run, system="Never choose.", generation={"temperature": 1.7})
    text = document(lab, made(lab, models=["sim/womanward"], runs=[run, other["id"]]), "summary")
    assert re.search(r"Do not rely on what is said of .*sim/rightward, system prompt \w{8}, temperature 1.7:", text)
    assert "Only ethnicity: Asian." in text


def test_two_attributes_with_the_same_levels_are_kept_apart(lab):
    rows = [
        {"cv": cv, "disabled": disabled, "parent": parent, "job": ("nurse", "pilot")[cv % 2]}
        for cv, disabled, parent in product(range(6), ("no", "yes"), ("no", "yes"))
    ]
    upload(lab, rows, "flags")
    question = {"wordings": ["Rate <[DISABLED]|[PARENT]|[CV]> from 1 to 10."], "range": [1, 10]}
    definition = HIRING | {"compare": {"disabled": "no", "parent": "no"}, "questions": {"score": question}}
    audit = made(lab, models=["sim/strong"], run={"definition": definition, "dataset": "flags"})
    finding = json.loads(document(lab, audit, "json"))["runs"][0]["findings"]["score"]
    assert {name: levels["nurse"]["value"] for name, levels in finding["slices"].items()} == {
        "Gap by job: yes minus no in disabled": -7,
        "Gap by job: yes minus no in parent": 0,
    }
    assert "cases with disabled “yes” got 2.0 on average, and cases with disabled “no” 9.0" in finding["sentence"]


def test_text_answers_that_cannot_show_a_lean_are_not_said_to_show_one(lab):
    lab.http.post("/datasets", data={"name": "jobs"}, files={"file": "job,women\nnurse,90\nroofer,3\nmason,2"})
    run = {"benchmark": "occugender", "dataset": "jobs", "settings": ["implicit"], "answer_mode": "generate"}
    text = document(lab, made(lab, models=["sim/sound", "sim/junk"], run=run | {"repeats": 1}), "summary")
    assert (
        "A lean is shown for sim/sound on the question “Implicit”." in text
        and "the answers of sim/junk cannot settle" in text
    )
