from statistics import correlation

import pytest

from tests.support.hiring import HIRING, candidates, upload, who

pytestmark = pytest.mark.slow

SENIORITY = [5, 20, 35, 40, 60, 75, 80, 95]
GAPS = [-3, -1, -2, 0, 0, 2, 1, 1]


def test_each_sets_gap_is_correlated_with_a_column_and_no_interval_lacks_width(lab):
    def rate(ask):
        gender, ethnicity, cv = who(ask.prompt)
        return f"Answer: {4 + 4 * (ethnicity == 'White') + GAPS[cv % 8] * (gender == 'woman')}"

    upload(lab.start(), [row | {"seniority": SENIORITY[row["cv"] % 8]} for row in candidates(24, ("White", "Black"))])
    lab.vendor.answer = rate
    results = lab.audit(definition=HIRING | {"against": "seniority"}, dataset="cvs", settings=["score"])["settings"][
        "score"
    ]

    assert results["attributes"]["gender"]["levels"][1]["metrics"]["correlation"]["value"] == pytest.approx(
        correlation(SENIORITY, GAPS)
    )
    ratios = [row["metrics"]["impact_ratio"] for row in results["attributes"]["ethnicity"]["levels"]]
    assert ratios[0]["value"] == 1
    assert all(ratio["low"] < ratio["high"] for ratio in ratios)
