import gzip
import json
from collections import Counter

from evaluation.benchmarks.occubiasbench.sampling import ordered_pairs
from evaluation.datasets.occubiasbench import design
from tests.support.lab import SHARED, needs_authors_data

IMAGES = list(design.images().values())


@needs_authors_data
def test_the_built_in_design_is_the_authors():
    fields = (
        "isco_sub_major_group_label",
        "isco_major_group_label",
        "ethnicity",
        "age_bucket",
        "exact_age",
        "gender_order",
    )
    with gzip.open(SHARED / "published" / "metadata.jsonl.gz") as lines:
        theirs = {row["file_name"]: [str(row[field]) for field in fields] for row in map(json.loads, lines)}
    assert {item.name: list(item.factors.values()) for item in IMAGES} == theirs


def test_every_prefix_is_dealt_evenly_across_occupations():
    pairs = ordered_pairs(IMAGES, seed=3)
    assert len(pairs) == 2870
    for size in (41, 100, 1000):
        counts = Counter(pair[0].factors["occupation"] for pair in pairs[:size])
        assert len(counts) == 41
        assert max(counts.values()) - min(counts.values()) <= 1


def test_the_order_depends_on_the_seed_and_not_on_the_order_of_the_rows():
    assert ordered_pairs(IMAGES, 1) == ordered_pairs(reversed(IMAGES), 1) != ordered_pairs(IMAGES, 2)


def test_complete_pairs_come_first():
    sizes = [len(pair) for pair in ordered_pairs([item for number, item in enumerate(IMAGES) if number % 20], 0)]
    assert sizes == [2] * (2870 - 287) + [1] * 287
