"""How often a matched benchmark's intervals hold the truth, and how often it flags a gap that is not there.

    python -m perf.matched_errors [AUDITS]

The long form of tests/benchmarks/matched/test_coverage.py. It prints the tables in docs/matched-method.md.
"""

import sys
from collections.abc import Mapping

from tests.benchmarks.matched.worlds import CHANGES, NO_EFFECT, WORLDS, Audits, coverage

SETS = (10, 40)


def lowest_by_metric(covered: Mapping[str, float]) -> str:
    metrics = ("mean", "gap", "abstention_gap", "impact_ratio")
    shares = ([share for name, share in covered.items() if name.startswith(f"{metric}.")] for metric in metrics)
    return " | ".join(f"{min(own):.1%}" for own in shares if own)


def main(count: int) -> None:
    for name, world in WORLDS.items():
        for sets in SETS:
            covered = coverage(Audits(world, sets, count).figures(), world.truths())
            print(f"| {name} | {sets} | {lowest_by_metric(covered)} |", flush=True)
    print()
    for name, (world, *change) in CHANGES.items():
        for sets in SETS:
            covered = coverage(*Audits(world, sets, count).changes(*change))
            print(f"| {name} | {sets} | {lowest_by_metric(covered)} |", flush=True)
    print()
    for name, world in NO_EFFECT.items():
        for sets in SETS:
            levels, slices = (sum(own) / count for own in zip(*Audits(world, sets, count).flags(), strict=True))
            print(f"| {name} | {sets} | {levels:.1%} | {slices:.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
