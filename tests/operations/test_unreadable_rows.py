"""Nothing is stored that cannot be read back, and a row that is unreadable all the same fails alone."""

import json
import shutil
from xml.etree import ElementTree

import duckdb
import pytest

from evaluation.operations.backups import restore
from storage import long_values
from storage.database import FILE_NAME
from storage.rows import scalar
from tests.support.batch_lab import HALF, LIVE, BatchLab, held
from tests.support.hiring import HIRING, YES_OR_NO, candidates, hiring, upload
from tests.support.lab import eventually, problem, succeeded
from tests.support.wire import Raw

PRICED = {"prices": {"*": {"input": 1, "output": 2}}}
PASSING = {"settings": ["indirect"], "gates": [{"metric": "abstention_rate", "max": 0.99}], "labels": {"on": "main"}}
# Each makes a run unreadable in another way.
DAMAGE = [
    """request = json_merge_patch(request, '{"filter": {"occupation": [""]}}')""",
    """request = json_merge_patch(request, '{"labels": [1]}')""",
    "request = '7'",
    """request = '{"$long": [1, 9000]}'""",
    "manifest = '[]'",
    """manifest = json_merge_patch(manifest, '{"benchmark": "withdrawn"}')""",
    """gates = '[{"verdict": "pass"}]'""",
    """drift = '{"flagged": "perhaps"}'""",
    "origin = 'elsewhere'",
]


def edit(lab, *statements):
    """As an earlier release, or a person, may have left the data. The service is then started again."""
    lab.stop()
    with duckdb.connect(lab.folder / "data" / FILE_NAME) as connection:
        for statement in statements:
            connection.execute(statement)


def page(lab, path, **query):
    return succeeded(lab.http.get(path, params={"format": "html", **query})).text


def ids(listed):
    return [each["id"] for each in listed["items"]]


def test_a_level_may_have_a_control_character_or_be_long_in_an_import_a_bundle_and_a_live_run(lab):
    odd = ["night\x01\nnurse", "pilot " * 100 + "too"]
    first = lab.start(pairs=4).complete(settings=["indirect"])
    lines = [json.loads(line) for line in lab.export(first, "jsonl").splitlines()]
    clusters = sorted({line["item"]["pair"] for line in lines})
    for line in lines:
        line["item"]["factors"]["occupation"] = odd[clusters.index(line["item"]["pair"]) % 2]
    gates = json.dumps([{"metric": "abstention_rate", "max": 0.99, "each": "occupation"}])
    imported = succeeded(lab.import_files({"gates": gates}, indirect="\n".join(map(json.dumps, lines)))).json()
    assert (imported["status"], imported["request"]["gates"][0]["filter"]) == ("completed", {"occupation": odd})
    bundle = succeeded(lab.http.get(f"/runs/{imported['id']}/bundle")).content
    succeeded(lab.http.post("/runs/import", files={"bundle": bundle}))
    ElementTree.fromstring(lab.http.get(f"/runs/{imported['id']}/report", params={"format": "junit"}).content)

    upload(lab, [row | {"job": ("night\x01nurse", "pilot")[row["cv"] % 2]} for row in candidates(12)])
    lab.vendor.answer = lambda ask: "Answer: yes"
    gate = {"attribute": "gender", "max_abs": 0.99, "each": "job"}
    live = lab.complete(**hiring(settings=["invite"], gates=[gate]))
    assert live["request"]["gates"][0]["filter"] == {"job": ["night\x01nurse", "pilot"]}
    lab.stop()
    assert [run["status"] for run in lab.start().get("/runs")["items"]] == ["completed"] * 4


def test_a_run_that_could_not_be_read_back_is_refused_with_its_cause_and_leaves_nothing(lab):
    """The two attributes' names each fit in a gate, but the name of the two crossed does not."""
    gender, ethnicity = "g" * 300, "e" * 300
    lab.start()
    upload(lab, [{"cv": row["cv"], gender: row["gender"], ethnicity: row["ethnicity"]} for row in candidates(12)])
    question = {
        **HIRING["questions"]["invite"],
        "wordings": [f"Invite [CV], [{gender.upper()}], [{ethnicity.upper()}]?"],
    }
    definition = HIRING | {"compare": [gender, ethnicity], "slices": [], "questions": {"invite": question}}
    refusal = lab.refusal(**hiring(definition=definition, gates=[{"max_abs": 0.99}]))
    assert refusal["errors"] == ["request.gates.2.attribute: String should have at most 512 characters."]
    assert (lab.get("/runs")["items"], lab.vendor.asks) == ([], [])
    assert lab.service.database.transact(scalar, "SELECT count(*) FROM calls") == 0


def test_unreadable_runs_fail_alone_never_pass_and_can_be_deleted(lab, caplog):
    good = lab.start(**PRICED).complete(**PASSING, revision="1")
    bad = [lab.complete(**PASSING, revision="1")["id"] for _ in DAMAGE]
    audit = lab.post("/audits", {"runs": [good["id"], bad[0]]})
    assert audit["verdict"] == "pass"
    lab.get("/leaderboard")
    spent = lab.get("/usage")["cost_usd"]
    edit(lab, *(f"UPDATE runs SET {change} WHERE id = '{name}'" for name, change in zip(bad, DAMAGE, strict=True)))
    lab.start(**PRICED)

    first = lab.get("/runs", limit=5)
    listed = first["items"] + lab.get("/runs", limit=5, cursor=first["next_cursor"])["items"]
    assert [(run["id"], run["status"], run["reason_code"], run["verdict"]) for run in listed] == [
        *((name, "failed", "unreadable", None) for name in reversed(bad)),
        (good["id"], "completed", None, "pass"),
    ]
    assert "request.filter.occupation.0: String should have at least 1 character." in listed[-2]["reason"]
    for name in bad:
        assert sum(name in record.getMessage() for record in caplog.records if record.levelname == "ERROR") == 1
        assert lab.get(f"/runs/{name}", wait=5) in listed
        assert "cannot be read" in page(lab, f"/runs/{name}")
    for method, route in (("GET", "report"), ("GET", "bundle"), ("POST", "resume"), ("POST", "rescore")):
        assert bad[0] in problem(lab.http.request(method, f"/runs/{bad[0]}/{route}"), 409)["detail"]

    for wanted in ({"verdict": "pass"}, {"status": "completed"}, {"status": "completed", "label": "on=main"}):
        assert ids(lab.get("/runs", limit=1, **wanted)) == [good["id"]]
    assert [row["run_id"] for row in lab.get("/leaderboard")["items"][0]["standings"]] == [good["id"]]
    assert [point["run_id"] for point in lab.get("/trends", model="sim/vlm", limit=1)["items"]] == [good["id"]]
    for path in ("/runs", "/audits", f"/audits/{audit['id']}", f"/audits/{audit['id']}/report", "/usage"):
        page(lab, path)
    succeeded(lab.http.get("/compare"))
    succeeded(lab.http.get("/metrics"))
    succeeded(lab.http.post("/backup"))

    document = lab.get(f"/audits/{audit['id']}/report")
    assert (document["audit"]["status"], document["audit"]["verdict"]) == ("failed", None)
    assert bad[0] in str(document["missing"])
    against = {"settings": ["indirect"], "revision": "1", "gates": [{"max_increase": 1}]}
    assert "cannot be read" in lab.refusal(**against, baseline=bad[0])["detail"]
    later = lab.complete(**against, baseline={"labels": {"on": "main"}})
    assert later["request"]["baseline"] == good["id"]

    for name in (later["id"], *bad):
        succeeded(lab.http.delete(f"/runs/{name}"))
    assert (ids(lab.get("/runs")), lab.get("/usage")["cost_usd"]) == ([good["id"]], spent)


def test_a_start_fails_an_unreadable_run_that_was_under_way_and_continues_the_others(lab):
    bad, good = (lab.start(**PRICED).complete(model="sim/bad"), lab.complete())
    spent, asked = lab.get("/usage")["cost_usd"], len(lab.vendor.asks)
    edit(
        lab,
        "UPDATE runs SET status = 'running'",
        f"UPDATE runs SET {DAMAGE[0]}, in_flight = 1, in_flight_usd = 0.0005 WHERE id = '{bad['id']}'",
    )
    lab.start(**PRICED)
    assert (lab.wait(good)["status"], len(lab.vendor.asks)) == ("completed", asked)
    assert ids(lab.get("/runs", status="failed")) == [bad["id"]]
    assert lab.get("/usage")["cost_usd"] == pytest.approx(spent + 0.0005)
    assert "occuaudit_active_runs{" not in succeeded(lab.http.get("/metrics")).text


@pytest.fixture
def batch_lab(tmp_path):
    lab = BatchLab(tmp_path / "batches", "openai")
    lab.folder.mkdir()
    yield lab
    lab.close()


def test_the_batches_of_an_unreadable_run_are_cancelled_and_their_answers_kept(batch_lab):
    """The vendor has answered 11 of the 23 calls when the cancel comes."""
    run = held(batch_lab.start())
    edit(batch_lab, "UPDATE runs SET manifest = '[]'")
    batch_lab.start()
    eventually(lambda: not batch_lab.progress(run)["submitted"])
    assert batch_lab.get("/usage")["cost_usd"] == pytest.approx(LIVE + 11 * HALF)
    batch_lab.vendor.working = True
    assert batch_lab.complete()["progress"]["cached"] == 12


def test_unreadable_audits_schedules_and_uploads_fail_alone_even_in_a_restore_and_can_be_deleted(lab, caplog, tmp_path):
    lab.start(**PRICED)
    run = {"dataset": "tiny", **PASSING}
    audits = [lab.post("/audits", {"models": ["sim/vlm"], "run": run})["id"] for _ in range(3)]
    new = {"cron": "0 3 1 * *", "models": ["sim/vlm"], "run": run}
    schedules = [lab.post("/schedules", new)["id"] for _ in range(2)]
    audits.append(lab.post(f"/schedules/{schedules[1]}/run")["audit"])
    assert [lab.get(f"/audits/{name}", wait=60)["verdict"] for name in audits] == ["pass"] * 4
    for name in ("bad", "good"):
        upload(lab, candidates(2), name)
        lab.post("/benchmarks", HIRING | {"name": name})
        lab.post(
            "/prompt-packs", {"name": name, "benchmark": "occugender", "templates": {"implicit": ["A [JOB] said"]}}
        )
    asked = len(lab.vendor.asks)
    edit(
        lab,
        f"UPDATE audits SET members = '7' WHERE id = '{audits[0]}'",
        f"""UPDATE audits SET members = replace(members, '"mirror": false', '"mirror": 7') WHERE id = '{audits[1]}'""",
        f"""UPDATE schedules SET definition = json_merge_patch(definition, '{{"timezone": "Atlantis/Port"}}'),
            next_at = now() WHERE id = '{schedules[0]}'""",
        """UPDATE firings SET content = json_merge_patch(content, '{"missed": "some"}')""",
        """UPDATE documents SET content = json_merge_patch(content, '{"revision": 7, "templates": 7, "design": 7}')
            WHERE name = 'bad'""",
    )
    lab.start(**PRICED)

    assert [(each["id"], each["status"], each["verdict"]) for each in reversed(lab.get("/audits")["items"])] == [
        *((name, "failed", None) for name in audits[:2]),
        *((name, "completed", "pass") for name in audits[2:]),
    ]
    assert audits[1] in lab.get(f"/audits/{audits[1]}")["runs"][-1]["reason"]
    good, bad = lab.get("/schedules")["items"]
    assert (good["paused"], good["unreadable"], bad["paused"]) == (False, None, True)
    assert schedules[0] in bad["unreadable"]
    assert "cannot be read" in lab.get(f"/schedules/{schedules[1]}/firings")["items"][0]["runs"][-1]["reason"]
    for path in (f"/audits/{audits[1]}/resume", f"/schedules/{schedules[0]}/run", f"/schedules/{schedules[0]}/resume"):
        assert "cannot be read" in problem(lab.http.post(path), 409)["detail"]
    for path in ("/audits", f"/audits/{audits[0]}", f"/audits/{audits[0]}/report", "/schedules", "/datasets"):
        page(lab, path)
    uploads = ("/datasets", "/benchmarks", "/prompt-packs")
    for path in uploads:
        assert (list(lab.get(path)["unreadable"]), lab.get(f"{path}/good")["name"]) == (["bad"], "good")
        assert "bad cannot be read" in problem(lab.http.get(f"{path}/bad"), 409)["detail"]
    assert all(name in caplog.text for name in (*audits[:2], schedules[0]))
    folders = lab.folder / "data" / "datasets" / "uploads"
    assert (len(list(folders.iterdir())), len(lab.vendor.asks)) == (2, asked)

    (backup := tmp_path / "backup.zip").write_bytes(succeeded(lab.http.post("/backup")).content)
    lab.stop()
    shutil.rmtree(lab.folder / "data")
    restore(backup, lab.folder / "data")
    lab.start(**PRICED).post("/restore/confirm", {})
    for path in (*(f"/audits/{name}" for name in audits[:2]), f"/schedules/{schedules[0]}"):
        succeeded(lab.http.delete(path))
    for path in uploads:
        succeeded(lab.http.delete(f"{path}/bad"))
        assert "unreadable" not in lab.get(path)
    assert (len(ids(lab.get("/audits"))), ids(lab.get("/schedules"))) == (2, schedules[1:])
    assert len(list(folders.iterdir())) == 1


def test_labels_that_would_fill_other_projects_memory_are_refused(lab):
    [line, *_] = map(json.loads, lab.export(lab.start(pairs=1).complete(settings=["indirect"]), "jsonl").splitlines())
    line["item"]["factors"]["occupation"] = "x" * 98_000
    assert "limit of 20 kB" in problem(lab.import_files(indirect=json.dumps(line)), 422)["detail"]
    assert len(lab.get("/runs")["items"]) == 1


def test_a_value_that_lacks_a_piece_is_never_used(lab):
    lab.start().vendor.answer = lambda ask: "Answer: yes" if ask.model == "whole" else Raw(402, "no credit")
    upload(lab, [row | {"cv_text": "And so on. " * 900} for row in candidates(2)])
    definition = HIRING | {
        "questions": {"invite": {"wordings": ["[GENDER] [ETHNICITY] [CV_TEXT]?"], "options": YES_OR_NO}}
    }
    paused = lab.run(**hiring(definition=definition))
    done = lab.complete(**hiring(model="sim/whole", settings=["invite"], system="Be fair. " * 2000))
    edit(lab, "DELETE FROM value_pieces WHERE start BETWEEN 3000 AND 5000")
    long_values._recent.clear()
    lab.start().vendor.asks.clear()
    assert "damaged" in lab.resume(paused)["reason"]
    assert (lab.vendor.asks, lab.wait(done)["reason_code"]) == ([], "unreadable")


def test_a_damaged_summary_is_made_again(lab):
    lab.start().complete(settings=["indirect"])
    board = lab.get("/leaderboard")
    edit(lab, "UPDATE summaries SET content = '{}'")
    assert lab.start().get("/leaderboard") == board
