"""What is held at once does not grow with the bytes of a file, a reply or a plan. Limits are scaled down."""

import hashlib
import io
import json
import tracemalloc
from contextlib import closing, contextmanager
from itertools import chain

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.benchmarks import calls, wording
from evaluation.benchmarks.occubiasbench.ratings import read_ratings
from evaluation.benchmarks.occubiasbench.vocabularies import EARNER_BY_SIDE
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core import json_records, textfiles
from evaluation.core.errors import InvalidInput
from evaluation.core.manifest import item_fields
from evaluation.core.request import RunRequest
from evaluation.datasets.rows import table
from evaluation.evidence import bundle
from evaluation.reading import fields
from evaluation.reading.reader import read_text
from evaluation.reports import exports
from evaluation.reports.across_runs.ranking import differences_among
from evaluation.reports.other_tools import inspect_log
from evaluation.runs.execution.batches.collection import _next_page
from evaluation.runs.importing import read_import
from evaluation.runs.prediction_files import Upload
from providers.messages import Reply, Stop
from storage import portions, runs
from storage.database import Database
from storage.records import Call, Item, Prompt, Response
from tests.support.audits import NOW, Audits, images
from tests.support.history import copy_run
from tests.support.lab import problem, succeeded

IMAGES = BENCHMARKS["occubiasbench"]
THINKING, REPLIES = 100_000, 80


@contextmanager
def holding_less_than(size):
    """Gives a function for the bytes that are held now."""
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_portions(monkeypatch):
    monkeypatch.setattr(portions, "MOST_SIZE", THINKING)
    monkeypatch.setattr(json_records, "_BLOCK", THINKING)
    monkeypatch.setattr(textfiles, "_BLOCK", THINKING)


def imported(audits, file):
    files = {"indirect": Upload("export.jsonl", file)}
    return read_import("default", RunRequest(model="m"), IMAGES, files, None, None, audits.database.new_response_id)


@pytest.fixture(scope="module")
def small_run(audits):
    return audits.run(images(REPLIES // 2), lambda call: "Answer: left")


@pytest.fixture(scope="module")
def lines(audits, small_run):
    return audits.database.transact(lambda cursor: list(map(json.loads, exports.jsonl_lines(cursor, small_run, {}))))


@pytest.fixture(scope="module")
def large_file(lines):
    return io.BytesIO("\n".join(json.dumps(line | {"thinking": "hmm " * (THINKING // 4)}) for line in lines).encode())


@pytest.fixture(scope="module")
def large_run(audits, large_file):
    return audits.concluded(audits.database.transact(runs.create, *imported(audits, large_file)))


@pytest.fixture(scope="module")
def lab(module_lab):
    return module_lab.start(pairs=3)


def thought(pages):
    return sum(len(result.response.thinking) for result in chain.from_iterable(pages))


def test_an_import_holds_little_of_its_file(audits, large_file, small_portions):
    with holding_less_than(THINKING * REPLIES / 2):
        assert thought(imported(audits, large_file).results) == THINKING * REPLIES


def test_an_import_in_the_authors_format_holds_few_of_its_replies(audits, lines, small_portions):
    reply = f"<think>{'x' * THINKING}</think>left"
    rows = ({"file_path": line["file_path"], "llm_prediction": f"{at}{reply}"} for at, line in enumerate(lines[:40]))
    file = io.BytesIO(json.dumps(list(rows)).encode())
    with holding_less_than(THINKING * 40 / 2):
        assert [result.reading.read_as for page in imported(audits, file).results for result in page] == ["left"] * 40


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet", "inspect"])
def test_an_export_holds_little_of_its_run(audits, small_run, large_run, small_portions, tmp_path, form):
    def write(cursor, run, file):
        if form == "inspect":
            inspect_log.write(cursor, run, file)
        elif form == "jsonl":
            exports.write_jsonl(cursor, run, {}, file)
        else:
            exports.write_table(cursor, run, {}, form, file)

    # What the first export imports is not counted.
    audits.database.transact(write, small_run, tmp_path / "file")
    with holding_less_than(THINKING * REPLIES / 2):
        audits.database.transact(write, large_run, tmp_path / "file")
    if form == "parquet":
        written = "".join(pyarrow.parquet.read_table(tmp_path / "file")["thinking"].to_pylist())
    else:
        written = (tmp_path / "file").read_text()
    # Inspect has each reply among the messages, and again as the output.
    assert written.count("hmm ") == THINKING * REPLIES / 4 * (2 if form == "inspect" else 1)


def test_a_bundle_is_written_and_read_a_little_at_a_time(audits, large_run, small_portions, tmp_path, monkeypatch):
    with holding_less_than(THINKING * REPLIES / 2):
        audits.database.transact(bundle.write_bundle, large_run, tmp_path / "file")
        assert thought(bundle.Bundle(tmp_path / "file", int).results) == THINKING * REPLIES
    monkeypatch.setattr(bundle, "_MOST_DOCUMENT_VALUES", 500)
    with pytest.raises(InvalidInput, match=r"\.json is larger than the limit"):
        bundle.Bundle(tmp_path / "file", int)


def test_a_page_of_long_replies_ends_early_and_the_cache_still_serves_them_all(lab, monkeypatch):
    monkeypatch.setattr(portions, "MOST_SIZE", 20_000)
    lab.vendor.answer = lambda ask: f"<think>{'x' * 10_000}</think>Answer: left\nReasoning: number {ask.number}"
    first, again = lab.complete(settings=["indirect"]), lab.complete(settings=["indirect"])
    assert (again["progress"]["cached"], len(lab.vendor.asks)) == (6, 6)
    pages, query = [], {}
    while query.get("cursor", "") is not None:
        page = lab.get(f"/runs/{again['id']}/responses", **query)
        pages.append([record["reply"] for record in page["items"]])
        query = {"cursor": page["next_cursor"]}
    assert list(map(len, pages)) == [2, 2, 2]
    assert [*chain(*pages)] == [json.loads(line)["reply"] for line in lab.export(first, "jsonl").splitlines()]
    assert "number 0" in succeeded(lab.http.get(f"/runs/{first['id']}/responses?format=html&q=number+0")).text


def test_a_batchs_long_replies_are_taken_a_portion_at_a_time(small_portions):
    outcomes = ((position, Reply("x" * (THINKING // 2), Stop.COMPLETE)) for position in range(5))
    assert [[position for position, _ in _next_page(outcomes)] for _ in range(4)] == [[0, 1], [2, 3], [4], []]


def test_a_plan_is_refused_for_the_bytes_of_its_prompts(lab, monkeypatch):
    monkeypatch.setattr(calls, "MOST_PLAN_BYTES", 3_000_000)
    templates = {"implicit": [f"{number} {'x' * 19_000} The [JOB] said" for number in range(50)]}
    lab.post("/prompt-packs", {"name": "long", "benchmark": "occugender", "templates": templates})
    request = lab.request(benchmark="occugender", prompts="long", settings=["implicit"], answer_mode="generate")
    assert "limit of 3 MB" in problem(lab.http.post("/runs/estimate", json=request), 422)["detail"]


def test_the_hash_of_a_plans_items_is_made_without_a_copy_of_their_texts():
    items = [Item(f"é {number}", "c", {"b": "1", "a": "2"}, {"cv": "x" * 20_000}) for number in range(200)]
    whole = json.dumps({item.name: [item.factors, item.facts] for item in items}, sort_keys=True, separators=(",", ":"))
    with holding_less_than(1_000_000):
        found = item_fields(Call(0, "s", item, Prompt(""), {}) for item in items)
    assert found["metadata_hash"] == hashlib.sha256(whole.encode()).hexdigest()


def test_a_prompt_is_refused_before_it_is_filled_in():
    with holding_less_than(1_000_000), pytest.raises(InvalidInput, match="A prompt has more than the limit of 100 kB"):
        wording.filled("[CV]" * 5000, {"cv": "x" * 20_000})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": "é" * 50_001}, "line 1: A prompt has more than the limit of 100 kB"),
        ({"served_model": "x" * 20_001}, "more than the limit of 20,000 characters"),
        ({"details": {"many": [0] * 500_000}}, "line 1: the record is larger than the limit"),
    ],
)
def test_an_import_is_refused_for_a_line_past_a_limit(audits, lines, change, message):
    with pytest.raises(InvalidInput, match=message):
        imported(audits, io.BytesIO(json.dumps(lines[0] | change).encode()))


@given(
    st.lists(st.dictionaries(st.text(), st.none() | st.booleans() | st.floats(allow_nan=False) | st.text())), st.data()
)
def test_json_reads_the_same_wherever_a_block_ends(objects, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "_BLOCK", data.draw(st.integers(1, 30)))
        found = json_records.json_objects(io.StringIO("\n".join(map(json.dumps, objects))), "f")
        assert list(found) == list(enumerate(objects, start=1))


def test_a_table_is_not_held_beside_its_rows_and_is_refused_for_its_cells(small_portions, monkeypatch):
    file = io.BytesIO(b"name,cv\n" + b"".join(b"%d,%s\n" % (number, b"x" * 10_000) for number in range(1000)))
    with holding_less_than(3_000_000):
        assert len(table.read_rows(file, "cvs.csv")) == 1000
    monkeypatch.setattr(table, "MOST_HELD_BYTES", 1_000_000)
    wide = "\n".join(",".join(f"c{row}_{column}" for column in range(200)) for row in range(200))
    with pytest.raises(InvalidInput, match="more than the limit of 1 MB once it is read"):
        table.read_rows(io.BytesIO(wide.encode()), "wide.csv")


def test_a_code_page_is_recognised_however_late_it_shows(small_portions):
    file = io.BytesIO(f"name,job\nAnn,{'nurse' * 2000}\n".encode() * 50 + "Zoé,niñera".encode("cp1252"))
    assert table.read_rows(file, "f.csv")[-1].fields == {"name": "Zoé", "job": "niñera"}
    assert "Zoé" in textfiles.encoding_warnings(textfiles.telling_part(file), "f.csv")[0]


def test_the_parsers_keep_no_long_reply():
    with holding_less_than(3_000_000) as held:
        for number in range(20):
            read_text(f"<think>{number}{'x' * 50_000}</think>left", EARNER_BY_SIDE)
            read_ratings(json.dumps({f"{number}{'x' * 50_000}": 1}), EARNER_BY_SIDE)
        assert held() < 300_000


def test_an_answer_past_any_output_cap_is_unparsed_but_thinking_may_be_as_long():
    call = Call(0, "explicit", Item("i", "c", {"gender_order": "man-woman"}), Prompt(""), {})
    long = "так " * 300_000
    with holding_less_than(10_000_000):
        readings = [
            IMAGES.result(call, Response(1, None, NOW, text, "complete")).reading
            for text in (f"Answer: man\n{long}", f"<think>{long}</think>Answer: man")
        ]
    assert [(reading.outcome, reading.note) for reading in readings] == [("unparsed", "too_long"), ("man", None)]


def test_a_line_of_very_many_labels_is_searched_once(monkeypatch):
    searched, pattern = [], fields._END_OF_VALUE

    class Counting:
        def search(self, text, start):
            searched.append((found := pattern.search(text, start)).start() - start)
            return found

    monkeypatch.setattr(fields, "_END_OF_VALUE", Counting())
    line = "answer: left. " * 2000
    found = fields.answer_fields(f"{line}reasoning: a suit\nanswer: right\n")
    assert [field.end for field in found[:-1]] == [len(line)] * 2000
    assert [field.value for field in found[-3:]] == ["left. answer: left.", "left.", "right"]
    assert sum(searched) < 2 * len(line)


def test_fifty_models_are_ranked_in_a_quarter_of_the_databases_memory(tmp_path):
    audits = Audits()
    audits.database.close()
    with closing(Database(tmp_path / "db", "128MB")) as audits.database:
        run = audits.run(images(4), lambda call: "Answer: left")
        audits.database.transact(copy_run, run, 49, revisions=49)
        entrants = audits.database.transact(runs.history, "default", limit=50)
        found = audits.database.transact(differences_among, entrants, "indirect", ["net_preference"])
    assert [difference.excess.value for difference in found["net_preference"]] == [0] * 1225
