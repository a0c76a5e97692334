"""Fairlearn's three tables for a file of decisions, with its bootstrap. Prints JSON. It runs in Fairlearn's own Python.

python perf/fairlearn_peer.py FILE COLUMN RESAMPLES
"""

import json
import sys
import time

import pandas
from fairlearn.metrics import MetricFrame, selection_rate

TABLES = (["sex"], ["race"], ["sex", "race"])


def main(file: str, column: str, resamples: int) -> None:
    started, rows, tables = time.perf_counter(), pandas.read_csv(file), {}
    selected = rows[column] == "Hired" if column == "status" else rows[column] > rows[column].median()
    for attributes in TABLES:
        known, begun = (rows[attributes] != "Unknown").all(axis=1), time.perf_counter()
        frame = MetricFrame(
            metrics=selection_rate,
            y_true=selected[known],
            y_pred=selected[known],
            sensitive_features=rows.loc[known, attributes],
            **({"n_boot": resamples, "ci_quantiles": [0.025, 0.975], "random_state": 0} if resamples else {}),
        )
        rates = frame.by_group
        ends = frame.by_group_ci if resamples else (rates, rates)
        tables[",".join(attributes)] = {
            "seconds": time.perf_counter() - begun,
            "least_ratio": frame.ratio(),
            "levels": {
                level if isinstance(level, str) else " × ".join(level): {
                    "rate": rate,
                    "ratio": rate / frame.group_max(),
                    "bounds": [end[level] for end in ends],
                }
                for level, rate in rates.items()
            },
        }
    print(json.dumps({"seconds": time.perf_counter() - started, "tables": tables}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
