"""Parquet files as other programs write them."""

import io
from pathlib import PurePosixPath

import pyarrow
import pyarrow.parquet
import pytest

from evaluation.datasets import parquet
from evaluation.datasets.occubiasbench.checking import inspect
from evaluation.datasets.occugender.tables import read_table
from evaluation.datasets.rows import table
from tests.datasets.test_rows import as_parquet
from tests.support import pictures


@pytest.mark.parametrize(
    "more",
    [{"id": 1, "_id": "exported"}, {"Filename": "scan.png"}, {"File Name": "scan.png"}, {"latent": bytes(10_000)}],
    ids=["headings alike", "Filename", "File Name", "a large column"],
)
def test_other_columns_change_nothing_in_the_operators_pairs(tmp_path, monkeypatch, more):
    monkeypatch.setattr(table, "MOST_ROWS", 3)
    monkeypatch.setattr(table, "MOST_BYTES", 20_000)
    loose, packed = tmp_path / "loose", tmp_path / "packed"
    rows = pictures.write_dataset(loose, 2, excluded=[0])
    paths = [PurePosixPath(row["file_name"]) for row in rows]
    images = [{"image": {"bytes": (loose / path).read_bytes(), "path": path.name}} for path in paths]
    packed.mkdir()
    (packed / "0.parquet").write_bytes(as_parquet([image | more for image in images]))
    (loose / "excluded_images.txt").rename(packed / "excluded_images.txt")

    found = inspect(packed)

    assert (found.sound, found.counts.usable, found.counts.excluded) == (True, 3, 1)


def test_shares_may_stand_beside_columns_whose_headings_have_no_letters():
    rows = [{"#": 1, "": 7, "job": "nurse", "women": 0.9}, {"#": 2, "": 8, "job": "roofer", "women": 0.05}]
    assert read_table(as_parquet(rows), "t.parquet") == {"nurse": 0.9, "roofer": 0.05}


def test_a_row_group_of_images_is_not_held_whole():
    images = pyarrow.Table.from_pylist([{"image": {"bytes": bytes(100_000), "path": None}}] * 400)
    pyarrow.parquet.write_table(images, content := io.BytesIO())
    before = pyarrow.total_allocated_bytes()
    with parquet.opened(content, "0.parquet") as file:
        held = [pyarrow.total_allocated_bytes() - before for _ in parquet.cells(file, "image")]
    assert len(held) == 400 and max(held) < 100 * 100_000
