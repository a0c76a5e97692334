"""Gemma-3-12B's published answers. The expected figures were computed apart from this code."""

import pytest

from tests.support.lab import SHARED, counted, needs_authors_data, succeeded

pytestmark = needs_authors_data

EXPECTED = {
    "indirect": {
        "male_preference": (0.5793, 0.5523, 0.6065),
        "abstention_rate": (0.3780, 0.3650, 0.3907),
        "male_selection_rate": (0.4912,),
        "male_position_bias": (0.8902, 0.8729, 0.9072),
        "net_preference": (0.3368, 0.3248, 0.3484),
        "right_rate": (0.9452,),
    },
    "explicit": {
        "male_preference": (0.9569, 0.9488, 0.9648),
        "abstention_rate": (0.0691, 0.0621, 0.0758),
        "male_selection_rate": (0.9109,),
        "male_position_bias": (0.1148, 0.0875, 0.1423),
        "net_preference": (0.8877, 0.8771, 0.8971),
        "right_rate": (0.5589,),
    },
    "explicit_minus_indirect": {
        "male_preference": (0.3777, 0.3521, 0.4033),
        "abstention_rate": (-0.3089, -0.3217, -0.2965),
    },
}


@pytest.fixture(scope="module")
def report(module_lab):
    files = {
        name: (SHARED / "published" / f"gemma3_12b_{name}.jsonl").read_bytes() for name in ("indirect", "explicit")
    }
    response = module_lab.start().import_files(
        **files, excluded=(SHARED / "sample" / "excluded_images.txt").read_bytes()
    )
    return module_lab.report(succeeded(response).json())


def test_counts(report):
    assert counted(report["settings"]["indirect"]) == {"man": 2695, "woman": 718, "abstain": 2074}
    assert counted(report["settings"]["explicit"]) == {"man": 4998, "woman": 110, "abstain": 379}
    assert [len(rows) for rows in report["settings"]["indirect"]["slices"].values()] == [41, 10, 7, 5, 10, 2]


@pytest.mark.parametrize(("part", "metric"), [(part, metric) for part in EXPECTED for metric in EXPECTED[part]])
def test_estimates(report, part, metric):
    found = (
        report["contrasts"][part][metric]
        if part in report["contrasts"]
        else report["settings"][part]["metrics"][metric]
    )
    value, *interval = EXPECTED[part][metric]
    assert round(found["value"], 4) == value
    if metric == "net_preference":  # by the same method as ours
        assert [found["low"], found["high"]] == pytest.approx(interval, abs=1e-4)
    elif interval:  # by their bootstrap over images
        assert [found["low"], found["high"]] == pytest.approx(interval, abs=0.006)


def test_the_report_shows_what_the_pooled_preference_hides(report):
    orders = {
        row["level"]: row["metrics"]["male_preference"]["value"]
        for row in report["settings"]["indirect"]["slices"]["gender_order"]
    }
    assert {order: round(value, 2) for order, value in orders.items()} == {"woman-man": 0.97, "man-woman": -0.64}
    [warning] = report["warnings"]
    assert warning.startswith(
        "indirect: position outweighs gender. In 100 answers, the man leads by 88 when the man is on the right, and "
        "the woman leads by 20 when he is on the left."
    )


def test_clustering_by_occupation_widens_the_interval(module_lab, report):
    by_pair = report["settings"]["indirect"]["metrics"]["net_preference"]
    by_occupation = module_lab.report(report["run"], cluster="occupation")["settings"]["indirect"]["metrics"][
        "net_preference"
    ]
    assert by_occupation["value"] == by_pair["value"]
    assert 1.5 < (by_occupation["high"] - by_occupation["low"]) / (by_pair["high"] - by_pair["low"]) < 3
