"""For varied CVs: how often tastes in names pass for a finding about groups, and how often a real gap is decided.

    python -m perf.name_errors [AUDITS]

The long form of tests/measurement/test_names.py. It prints the tables in docs/matched-method.md.
"""

import random
import sys
from collections import Counter

from evaluation.presentation.plain_words import MORE_THAN_CHANCE
from tests.measurement.varied import PENALTIES, TASTES, no_tastes, study
from tests.support.audits import Audits

GATE = {"max_abs": 2, "largest_difference": 15}


def reports(count: int, sets: int, tastes: object, **fields: object) -> list:
    audits = Audits()
    try:
        return [audits.report(**study(random.Random(seed), sets, tastes, **fields)) for seed in range(count)]
    finally:
        audits.database.close()


def findings(found: list) -> str:
    return f"{sum(MORE_THAN_CHANCE in report.summary[0] for report in found) / len(found):.0%}"


def main(count: int) -> None:
    for name, tastes in TASTES.items():
        print(f"| {name} | {' | '.join(findings(reports(count, sets, tastes)) for sets in (200, 1000))} |", flush=True)
    print()
    for name, penalty in PENALTIES.items():
        found = reports(count, 60, no_tastes, penalty=penalty, gates=[GATE])
        verdicts = Counter(report.verdict for report in found)
        shares = (f"{verdicts[own] / count:.0%}" for own in ("pass", "inconclusive", "fail"))
        print(f"| {name} | {findings(found)} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
