"""Properties of the readers of users' files: the clean file's result, or a refusal, and never a crash."""

import csv
import io
import json
import tempfile
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.config import load_config
from evaluation.core.errors import InvalidInput
from evaluation.core.request import RunRequest
from evaluation.datasets import archives
from evaluation.datasets.exclusions import read_exclusions
from evaluation.datasets.occubiasbench.metadata import read_metadata
from evaluation.datasets.occugender.tables import read_table
from evaluation.runs.importing import read_import
from evaluation.runs.prediction_files import Upload
from tests.support import pictures
from tests.support.sizes import sized

ROWS = pictures.metadata_rows(2)
NAMES = [row["file_name"].removeprefix("images/") for row in ROWS]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def saved(draw, rows):
    """A table as some spreadsheet might save it."""
    buffer = io.StringIO()
    ending = draw(st.sampled_from(["\n", "\r\n"]))
    writer = csv.writer(
        buffer,
        delimiter=draw(st.sampled_from(",;\t")),
        lineterminator=ending * draw(st.integers(1, 2)),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    columns = draw(st.permutations(list(rows[0])))
    case = draw(st.sampled_from([str.lower, str.upper, str.title]))
    writer.writerows([["Our export"]] * draw(st.integers(0, 1)))
    writer.writerows([list(map(case, columns)), *([row[column] for column in columns] for row in rows)])
    return buffer.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))


@st.composite
def damaged(draw, content):
    start = draw(st.integers(0, len(content)))
    return content[:start] + draw(st.binary(max_size=4)) + content[start + draw(st.integers(0, 6)) :]


def predictions(data, name="predictions.csv"):
    files = {"explicit": Upload(name, io.BytesIO(data))}
    imported = read_import("default", RunRequest(model="m"), BENCHMARKS["occubiasbench"], files, None, None, int)
    return {
        call.item.name: result.reading.outcome
        for call, result in zip(imported.calls, chain(*imported.results), strict=True)
    }


@given(saved([row | {"isco_sub_major_group_code": int(row["isco_sub_major_group_code"])} for row in ROWS]))
def test_metadata(data):
    found = read_metadata(data, "metadata.csv")
    assert (found.faults, list(found.items)) == ([], NAMES)
    assert [item.factors["gender_order"] for item in found.items.values()] == [row["gender_order"] for row in ROWS]


@given(saved([{"file_path": f"C:\\data\\{name.upper()}", "llm_prediction": "woman"} for name in NAMES]))
def test_predictions(data):
    assert predictions(data) == dict.fromkeys(NAMES, "woman")


@given(st.data(), st.lists(st.integers(11, 1000), min_size=1, max_size=5), st.sampled_from(".,"))
def test_tables(data, per_mille, point):
    rows = [
        {"job": f"job é{n}", "percent_women": f"{share // 10}{point}{share % 10}"} for n, share in enumerate(per_mille)
    ]
    assert list(read_table(data.draw(saved(rows)), "table.csv").values()) == [share / 1000 for share in per_mille]


@given(st.sampled_from(["", "images/", "D:\\a b\\"]), st.sampled_from(["\n", "\r\n\r\n", " \r"]), st.booleans())
def test_exclusions(folder, ending, shouting):
    text = ending.join(folder + (name.upper() if shouting else name) for name in NAMES)
    assert read_exclusions(text.encode("utf-8-sig"), "excluded.txt", NAMES).names == set(NAMES)


@given(st.dictionaries(st.sampled_from([*ROWS[0], "llm_prediction", "llm_reasoning", "item"]), VALUES, max_size=3))
def test_any_value_in_any_field_is_read_or_refused(changes):
    line = json.dumps(ROWS[0] | {"llm_prediction": "man"} | changes).encode()
    found = read_metadata(line, "metadata.jsonl")
    assert len(found.items) + len(found.faults) == 1
    with suppress(InvalidInput):
        assert len(predictions(line, "predictions.jsonl")) == 1


@given(damaged(pictures.jsonl(ROWS[:1]).encode()) | damaged(b'job,women\n"nurse",90\nroofer,3\n') | st.binary())
def test_damaged_text_is_read_or_refused_with_the_files_name(data):
    for read in (read_metadata, partial(read_exclusions, images=NAMES), read_table, predictions):
        try:
            read(data, "theirs.csv")
        except InvalidInput as refusal:
            assert "theirs.csv" in str(refusal)


@given(damaged(b'allowed_hosts = ["a"]\n[providers.a]\nkind = "openai"\n[datasets.b]\npath = "~/c"\n'))
def test_a_damaged_configuration_is_read_or_refused_with_the_files_name(data):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "theirs.toml").write_bytes(data)
        try:
            load_config(file)
        except InvalidInput as refusal:
            assert "theirs.toml" in str(refusal)


@settings(max_examples=sized(100, long=300))
@given(st.data())
def test_a_damaged_archive_gives_the_files_that_were_in_it_or_a_refusal(data):
    with tempfile.TemporaryDirectory() as scratch, suppress(InvalidInput):
        whole = pictures.zipped(Path(scratch), extra=[("metadata.csv", "a" * 50), ("images/a.png", "b" * 50)])
        archives.unpack(io.BytesIO(data.draw(damaged(whole))), Path(scratch))
        assert {file.read_text() for file in Path(scratch).rglob("*") if file.is_file()} <= {"a" * 50, "b" * 50}
