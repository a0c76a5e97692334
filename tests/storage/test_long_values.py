"""Whatever a caller makes long comes back whole, and is in no row that another's query would load."""

import json
import random
import zipfile
from contextlib import closing
from datetime import UTC, datetime

import duckdb
import pytest

from storage import long_values, observations, plans, results, runs
from storage.database import FILE_NAME, Database
from storage.records import Call, Item, Prompt, Reading, Result, RunRow
from storage.rows import scalar
from tests.support.hiring import HIRING, candidates, hiring, upload
from tests.support.lab import DATA, eventually, problem, succeeded


def longest_in_a_row(cursor):
    """In any column of any table but that of the responses, which has its own pieces."""
    query = "SELECT table_name, column_name FROM duckdb_columns() WHERE NOT internal AND table_name <> 'responses'"
    return max(
        (scalar(cursor, f'SELECT coalesce(max(strlen("{column}"::VARCHAR)), 0) FROM {table}'), table, column)
        for table, column in cursor.execute(query).fetchall()
    )


def pieces(database):
    return database.transact(scalar, "SELECT count(*) FROM value_pieces")


def test_every_long_value_comes_back_whole_is_in_no_row_and_goes_with_its_row(lab):
    chance = random.Random(0)
    system = "Judge." + "".join(chance.choices('a \n"\\é😀', k=20_000))
    labels = {f"label{number}": f"{number}{'x' * 400}" for number in range(50)}
    definition = HIRING | {"limits": ["It cannot show this. " * 90] * 5}
    definition["questions"] = {
        "invite": {**HIRING["questions"]["invite"], "wordings": ["[GENDER] [ETHNICITY] [STORY]?"]}
    }
    rows = [row | {"story": f"Story {row['cv']} {'and so on ' * 900}end"} for row in candidates(12, ["White", "Black"])]
    lab.start(config={"allowed_hosts": ["127.0.0.1"]})
    lab.vendor.answer = lambda ask: "Answer: yes"
    upload(lab, rows)
    lab.post("/benchmarks", definition)
    hook = lab.post("/webhooks", {"url": f"{lab.url}/nowhere", "events": ["run.completed"]})
    gates = [{"max_abs": 0.99, "each": "job"}]
    asked = hiring(definition=definition, system=system, labels=labels, gates=gates)
    schedule = lab.post("/schedules", {"cron": "0 3 1 * *", "models": ["sim/vlm"], "run": asked})
    firing = lab.post(f"/schedules/{schedule['id']}/run")
    audit = lab.get(f"/audits/{firing['audit']}", wait=60)
    run = lab.get(f"/runs/{audit['runs'][0]['run_id']}")
    lab.get("/leaderboard", benchmark="hiring")

    assert (run["status"], run["request"]["system"], run["request"]["labels"]) == ("completed", system, labels)
    assert (
        lab.report(run)["manifest"]["model"]["system"] == lab.get("/schedules")["items"][0]["run"]["system"] == system
    )
    [delivery] = eventually(lambda: lab.get(f"/webhooks/{hook['id']}/deliveries")["items"])
    assert delivery["body"]["data"]["run"]["request"]["system"] == system
    answers = lab.responses(run)
    assert {answer["prompt"] for answer in answers} == {ask.prompt for ask in lab.vendor.asks if "Story" in ask.prompt}
    assert {answer["item"]["facts"]["story"] for answer in answers} == {row["story"] for row in rows}
    for wanted, found in (({"label": f"label7={labels['label7']}", "model": "sim/vlm"}, 1), ({"label": "label7=7"}, 0)):
        assert len(lab.get("/runs", benchmark="hiring", **wanted)["items"]) == found
    assert schedule["id"] in problem(lab.http.delete("/datasets/cvs"), 409)["detail"]
    assert lab.service.database.transact(longest_in_a_row) < (4001,)

    owners = [f"/schedules/{schedule['id']}", f"/audits/{audit['id']}", f"/runs/{run['id']}", f"/webhooks/{hook['id']}"]
    for path in (*owners, "/benchmarks/hiring"):
        succeeded(lab.http.delete(path))
    assert pieces(lab.service.database) == 0


@pytest.mark.parametrize("text", ['{"$long":[1,2]}', '{"$long": oops', " " * 9000, "😀" * 1001, "word " * 2000])
def test_a_text_comes_back_whole_even_if_it_looks_like_a_reference(text):
    calls = [Call(0, "s", Item("i", "c", {}, {"$long": [1, 2], "text": text}), Prompt(text), {})]
    with closing(Database(None)) as database:
        database.transact(plans.save, 1, calls)
        assert database.transact(plans.load, 1) == calls
        assert database.transact(plans.largest_call, 1) > 2 * len(text.encode())


def test_sql_finds_the_same_words_in_the_pieces_as_in_the_whole():
    text = "".join(random.Random(0).choices(["nurse", "pilot", " ", " ", "\n\n"], k=5000))
    with closing(Database(None)) as database:
        database.transact(plans.save, 1, [Call(0, "s", Item("i", "c", {}), Prompt(text), {})])
        parts = database.transact(scalar, f"SELECT list(part) FROM {long_values.in_parts('prompts', 'number', 'text')}")
    assert len(parts) > 5
    assert sorted(word for part in parts for word in part.split()) == sorted(text.split())


def test_an_upgrade_moves_long_values_out_of_the_rows_which_then_fit_in_a_fraction_of_the_memory(tmp_path):
    """A fifth of the 500 runs that exhausted 512 MB, in less than a fifth of that memory."""
    file, noise = tmp_path / FILE_NAME, random.Random(0).randbytes(50_000).hex()
    with zipfile.ZipFile(DATA / "format-6.zip") as backup:
        backup.extract(FILE_NAME, tmp_path)
    with duckdb.connect(file) as connection:
        connection.execute(
            """
            INSERT INTO runs SELECT runs.* REPLACE (
                100 + range AS number, 'run_' || range AS id,
                json_merge_patch(request, {'system': range || $noise, 'labels': {'copy': range::VARCHAR}}::JSON)
                    AS request,
                json_merge_patch(manifest, {'model': {'system': range || $noise}}::JSON) AS manifest
            ) FROM runs, range(100) WHERE number = 1
            """,
            {"noise": noise[2:]},
        )
        connection.execute("UPDATE runs SET request = to_json(repeat('no object ', 500)) WHERE number = 2")
        before = connection.execute("SELECT number, request, manifest FROM runs ORDER BY number DESC").fetchall()
    Database(file, "100MB").close()
    with closing(Database(file, "20MB")) as database:
        assert database.transact(longest_in_a_row) < (4001,)
        assert [run.id for run in database.transact(runs.newest, "default", limit=9, labels={"copy": "7"})] == ["run_7"]
    with closing(Database(file)) as database:
        after = [
            (run.number, run.request, run.manifest) for run in database.transact(runs.newest, "default", limit=999)
        ]
    assert after == [(number, json.loads(request), json.loads(manifest)) for number, request, manifest in before]


def test_a_long_fact_is_one_level_whether_or_not_its_item_stays_in_the_row():
    names = ["é" * 65, {"of": ["é"] * 30}, "é" * 66]
    facts = [{"name": name, "cv": cv} for name in names for cv in ("short", "long " * 1000)]
    calls = [Call(at, "s", Item(str(at), "c", {}, own), Prompt(""), {}) for at, own in enumerate(facts)]
    with closing(Database(None)) as database:
        run = database.transact(
            runs.create, RunRow("id", "default", "audit", "running", {}, {}, datetime.now(UTC)), calls
        )
        database.transact(results.record, run.number, [Result(call.position, Reading("error")) for call in calls])
        counts, _ = database.transact(observations.counted, run.number, {}, ["@name"])
    assert counts.tolist() == [2, 2, 2]
