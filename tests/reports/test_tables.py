"""The CSV and Parquet exports, which DuckDB makes, beside the JSON Lines, which Python makes."""

import csv
import io
import json
import sys
from datetime import datetime

import pyarrow.parquet
import pytest

from evaluation.reports.formats import FORMULA
from storage import portions
from storage.exports import FlatTable
from storage.rows import scalar
from tests.support.audits import images
from tests.support.hiring import HIRING, candidates, hiring, upload, who

FORMULAS = ["=1+1", "  @SUM(A1)", "\u3000＝cmd", "\xa0-5", "\tx", "\r\nAnswer: 3", "+" + "long 🙂 " * 2000]
PLAIN = ["Answer: 7", 'She said "a, b"\nthen\r\nleft', "a=b", "nul\0byte", "x" * 4000, "y" * 4001, "\\N", "NULL", "'"]


@pytest.fixture(scope="module")
def exported(module_lab):
    lab, replies = module_lab.start(), FORMULAS + PLAIN
    upload(lab, [row | {"job": "=nurse"} for row in candidates(len(replies), ["White", "Black"])])
    lab.vendor.answer = lambda ask: replies[who(ask.prompt)[2]] if "Candidate" in ask.prompt else "OK"
    wording = "Candidate <[GENDER]|[ETHNICITY]|[CV]>, a [JOB]. " + "Take care. " * 500 + "Rate them from 1 to 10."
    questions = HIRING["questions"] | {"long": {"wordings": [wording], "range": [1, 10]}}
    run = lab.complete(**hiring(definition=HIRING | {"questions": questions}))
    return lab, run, [json.loads(line) for line in lab.export(run, "jsonl").splitlines()]


def flat(line):
    item = line["item"]
    named = {"item": item["name"], "pair": item["pair"], "image_digest": item["digest"]}
    return line | item["factors"] | line["factors"] | line["usage"] | named


@pytest.mark.parametrize("most_size", [portions.MOST_SIZE, 50_000])
def test_both_have_every_value_and_only_the_csv_escapes_formulas(exported, monkeypatch, most_size):
    monkeypatch.setattr(portions, "MOST_SIZE", most_size)
    lab, run, lines = exported
    table = pyarrow.parquet.read_table(io.BytesIO(lab.export(run, "parquet"))).to_pylist()
    text = lab.export(run, "csv").decode()
    assert text.startswith("\ufeffposition,setting,item,pair,") and text.endswith(",sim/vlm\r\n")
    rows = list(csv.DictReader(io.StringIO(text[1:], newline="")))
    assert {line["reply"] for line in lines} == {*FORMULAS, *PLAIN}
    for line, typed, cells in zip(map(flat, lines), table, rows, strict=True):
        assert list(typed) == list(cells)
        assert typed.pop("answered_at") == datetime.fromisoformat(line["answered_at"])
        assert cells.pop("answered_at") == line["answered_at"]
        assert (
            json.loads(typed.pop("details") or "null") == json.loads(cells.pop("details") or "null") == line["details"]
        )
        assert typed == {name: line[name] for name in typed}
        written = {name: "" if line[name] is None else str(line[name]) for name in cells}
        escaped = {name: f"'{line[name]}" for name in cells if line[name] in (*FORMULAS, "=nurse")}
        assert cells == written | escaped


def test_a_filter_holds_and_one_that_matches_nothing_leaves_the_header(exported):
    lab, run, lines = exported
    table = pyarrow.parquet.read_table(io.BytesIO(lab.export(run, "parquet", gender="woman", q="said")))
    wanted = [line["position"] for line in map(flat, lines) if line["gender"] == "woman" and "said" in line["reply"]]
    assert table["position"].to_pylist() == wanted != []
    empty = pyarrow.parquet.read_table(io.BytesIO(lab.export(run, "parquet", q="nowhere")))
    assert (empty.num_rows, empty.schema) == (0, table.schema)
    assert lab.export(run, "csv", q="nowhere").decode("utf-8-sig") == ",".join(table.column_names) + "\r\n"


def test_replies_that_an_early_release_stored_whole_are_portioned_by_their_length(audits, monkeypatch):
    monkeypatch.setattr(portions, "MOST_SIZE", 100_000)
    run = audits.run(images(5), lambda call: "Answer: left")
    audits.database.transact(scalar, "UPDATE responses SET text = repeat('x', 100000), text_length = -1")

    def write(cursor):
        FlatTable(cursor, run.number, {}, [], "id", "m").write_parquet(file := io.BytesIO())
        return pyarrow.parquet.ParquetFile(file)

    written = audits.database.transact(write)
    assert written.num_row_groups == written.metadata.num_rows == run.answered
    assert set(written.read()["reply"].to_pylist()) == {"x" * 100_000}


def test_a_formula_is_known_after_any_of_unicodes_spaces():
    characters = list(map(chr, range(sys.maxunicode + 1)))
    assert {own for own in characters if FORMULA.match(f"{own}=1")} == {
        *filter(str.isspace, characters),
        *"=+-@＝＋－＠",
    }
