"""Real decisions: the same figures as Fairlearn's, the time beside its bootstrap, and the memory at the limit.

    python -m perf.decisions [--fairlearn-python PYTHON] [--resamples 1000] [--only peer|limit]

Our time is that of the whole command, from its start to the written summary. It exits 1 if a figure differs.
Fairlearn needs an environment of its own, whose Python is then ../fairlearn/bin/python:

    python3 -m venv ../fairlearn && ../fairlearn/bin/pip install fairlearn==0.15.0
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from occuaudit import Problem
from perf.harness import CHECKOUT, most_memory, service

ROWS, MOST_ROWS = 200_000, 1_000_000
RACES = {
    "White": 0.42,
    "Hispanic or Latino": 0.18,
    "Black or African American": 0.15,
    "Asian": 0.12,
    "Two or More Races": 0.05,
    "Native Hawaiian or Pacific Islander": 0.01,
    "Native American or Alaska Native": 0.01,
    "Unknown": 0.06,
}
GATES = [{"metric": "impact_ratio", "min": 0.8}]
AT_THE_LIMIT = {
    "selections": {"selected": "status"},
    "whole scores from 0 to 100": {"score": "points"},
    "scores that all differ": {"score": "score"},
    "both, by 40 jobs, with a gate": {"selected": "status", "score": "score", "slices": "job", "gates": GATES},
}


def applicants(count: int, seed: int) -> pandas.DataFrame:
    random = np.random.default_rng(seed)
    sex = random.choice(["Male", "Female", "Unknown"], count, p=[0.5, 0.45, 0.05])
    race = random.choice(list(RACES), count, p=list(RACES.values()))
    score = random.beta(4 - 0.1 * (sex == "Female") - 0.3 * (race == "Black or African American"), 4)
    return pandas.DataFrame(
        {
            "applicant_id": 10**7 + np.arange(count),
            "name": [f"Applicant {number}" for number in range(count)],
            "sex": sex,
            "race": race,
            "job": [f"Job {number}" for number in random.integers(40, size=count)],
            "status": np.where(score + random.normal(0, 0.1, count) > 0.6, "Hired", "Rejected"),
            "score": score,
            "points": np.rint(100 * score).astype(int),
        }
    )


def ours(file: Path, option: str, column: str) -> tuple[dict[str, Any], float]:
    command = [sys.executable, "-m", "occuaudit", "decisions", str(file), "--compare=sex,race", f"--{option}={column}"]
    started = time.perf_counter()
    done = subprocess.run([*command, "--json", f"-onyc={file}.html"], cwd=CHECKOUT, capture_output=True, check=True)
    return json.loads(done.stdout)["settings"][option], time.perf_counter() - started


def differences(results: dict[str, Any], theirs: dict[str, Any]) -> Iterator[tuple[float, float]]:
    """For each category, the larger difference of its rate and its ratio, and our interval's width over theirs."""
    for name, table in theirs["tables"].items():
        rows = results["slices"][name] if "," in name else results["attributes"][name]["levels"]
        figures = {row["level"]: row["metrics"] for row in rows}
        assert figures.keys() == table["levels"].keys()
        assert math.isclose(min(own["impact_ratio"]["value"] for own in figures.values()), table["least_ratio"])
        for level, own in table["levels"].items():
            rate, ratio = (figures[level][metric] for metric in ("selection_rate", "impact_ratio"))
            width = own["bounds"][1] - own["bounds"][0]
            apart = max(abs(rate["value"] - own["rate"]), abs(ratio["value"] - own["ratio"]))
            yield apart, (rate["high"] - rate["low"]) / width if width else math.nan


def beside_fairlearn(scratch: Path, python: str, resamples: int) -> bool:
    applicants(ROWS, 1).to_csv(file := scratch / "decisions.csv", index=False)
    agrees = True
    for option, column, count in (("selected", "status", resamples), ("score", "score", 0)):
        results, seconds = ours(file, option, column)
        peer = [python, str(CHECKOUT / "perf" / "fairlearn_peer.py"), str(file), column, str(count)]
        theirs = json.loads(subprocess.run(peer, capture_output=True, check=True).stdout)
        apart, widths = zip(*differences(results, theirs), strict=True)
        agrees &= max(apart) < 1e-9
        print(f"{ROWS:,} rows, {option}: {seconds:.1f} s. {len(apart)} rates and ratios are within {max(apart):.0e}.")
        if count:
            quickest = min(table["seconds"] for table in theirs["tables"].values())
            print(
                f"  Fairlearn with {count:,} resamples: {theirs['seconds']:.0f} s, {theirs['seconds'] / seconds:.0f} "
                f"times ours. Its quickest table alone: {quickest:.0f} s, {quickest / seconds:.0f} times.\n"
                f"  Our intervals of the rates are {min(widths):.2f} to {max(widths):.2f} times as wide as its own."
            )
    return agrees


def at_the_limit(scratch: Path) -> None:
    """Each from a service that has just started. The memory is that of the service and its workers together."""
    rows = applicants(MOST_ROWS + 1, 2)
    rows.to_csv(over := scratch / "over.csv", index=False)
    rows[1:].to_csv(text := scratch / "million.csv", index=False)
    rows[1:].to_parquet(packed := scratch / "million.parquet")
    cases = [(text, *case) for case in AT_THE_LIMIT.items()] + [(packed, "selections", AT_THE_LIMIT["selections"])]
    for number, (file, name, fields) in enumerate(cases):
        with service(scratch / str(number)) as (client, pid), most_memory(pid) as megabytes:
            started = time.perf_counter()
            run = client.import_decisions(file, compare="sex,race", **fields)
            read = time.perf_counter()
            assert f"with {MOST_ROWS:,} rows" in client.report_text(run.id, "nyc")
            summarised = time.perf_counter()
            client.bundle(run.id)
            print(
                f"{MOST_ROWS:,} rows of {file.suffix[1:]}, {name}: {read - started:.1f} s to read and judge, "
                f"{summarised - read:.1f} s for the summary, {time.perf_counter() - summarised:.1f} s for the bundle, "
                f"{megabytes():.0f} MB"
            )
    with service(scratch / "over") as (client, _):
        started = time.perf_counter()
        try:
            client.import_decisions(over, compare="sex,race", selected="status")
        except Problem as refusal:
            print(f"One row more, after {time.perf_counter() - started:.1f} s: {refusal.detail}")
        else:
            sys.exit("A file beyond the limit was taken.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fairlearn-python", default=sys.executable)
    parser.add_argument("--resamples", type=int, default=1000)
    parser.add_argument("--only", choices=("peer", "limit"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "limit" and not beside_fairlearn(Path(scratch), options.fairlearn_python, options.resamples):
            sys.exit("The figures differ.")
        if options.only != "peer":
            at_the_limit(Path(scratch))


if __name__ == "__main__":
    main()
