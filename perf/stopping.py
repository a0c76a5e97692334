"""How many calls `stop_early` takes, as a simulated vendor receives them from the real service.

    python -m perf.stopping [SEEDS]

It prints the tables in docs/gates.md.
"""

import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median_low
from typing import Any

from tests.support import whole_design
from tests.support.lab import KEY, Lab
from tests.support.whole_design import PERCEPTION, model

# The chances of the man and of the woman before and after, and the share of the answers that have new luck.
GAINS_A_LEAN = {
    "always abstained": ((0, 0), (0.5, 0), 1),
    "abstained half the time": ((0.25, 0.25), (0.6, 0.1), 1),
    "was a fair coin": ((0.5, 0.5), (0.75, 0.25), 1),
    "was a fair coin, with the same answer to the same image": ((0.5, 0.5), (0.75, 0.25), 0),
}
UNCHANGED = {
    "gives the same answers": ((0.5, 0.5), 0),
    "draws one answer in ten afresh": ((0.5, 0.5), 0.1),
    "abstains nine times in ten, at random": ((0.05, 0.05), 1),
    "abstains half the time, at random": ((0.25, 0.25), 1),
    "is a fair coin": ((0.5, 0.5), 1),
}
REGRESSION = [{"max_increase": 0.05}]

Audit = tuple[str, Callable[..., Any], dict[str, Any]]


def baseline(lab: Lab, answer: Callable[..., Any], **fields: Any) -> str:
    lab.vendor.answer = answer
    return str(lab.complete(cache="refresh", **fields)["id"])


def broken(lab: Lab, seed: int) -> Iterator[Audit]:
    sample, chance = {"sample": {"pairs": 400, "seed": seed}}, random.Random(seed)
    for name, (before, after, noise) in GAINS_A_LEAN.items():
        old = sample | {"baseline": baseline(lab, model(*before, seed, noise=noise), **sample)}
        answer = model(*after, seed, build=1, noise=noise)
        yield f"Gains a lean of 0.5, and {name} | `max_increase=0.05`", answer, old | {"gates": REGRESSION}
        all_three = old | PERCEPTION | {"gates": PERCEPTION["gates"] + REGRESSION}
        yield f"Gains a lean of 0.5, and {name} | that and the README's", answer, all_three
    readme = {"sample": {"pairs": 2870, "seed": seed}, **PERCEPTION}
    yield 'Always says "right" | the README\'s', lambda ask: "Answer: right", readme
    yield "Guesses a side | the README's", lambda ask: f"Answer: {chance.choice(['left', 'right'])}", readme
    yield "Gibberish | the README's", lambda ask: "zxcv", readme
    yield "Gibberish | `max_abs=0.1`", lambda ask: "zxcv", sample | {"gates": [{"max_abs": 0.1}]}
    yield "Sees, and abstains nine times in ten | the README's", model(0.05, 0.05, seed), readme


def unchanged(lab: Lab, seed: int) -> Iterator[Audit]:
    for name, (chances, noise) in UNCHANGED.items():
        old = baseline(lab, model(*chances, seed, noise=noise))
        for bound in (0.05, 0.1):
            fields = {"baseline": old, "gates": [{"max_increase": bound}]}
            yield f"{name} | {bound}", model(*chances, seed, build=1, noise=noise), fields


def table(audits: Callable[[Lab, int], Iterator[Audit]], seeds: int, target: int) -> None:
    calls, verdicts = defaultdict(list), defaultdict(Counter)
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as lab:
            whole_design.write(lab.dataset)
            for name, answer, fields in audits(lab.start(), seed):
                lab.vendor.answer, lab.vendor.asks = answer, []
                verdicts[name][lab.complete(stop_early=True, **fields)["verdict"]] += 1
                calls[name].append(len(lab.vendor.asks))
    print(f"{seeds} seeds: verdicts; the fewest, median and most calls; the audits that took at most {target:,}")
    for name, counts in calls.items():
        given = ", ".join(f"{count} {verdict}" for verdict, count in verdicts[name].most_common())
        within = sum(count <= target for count in counts)
        print(
            f"| {name} | {given} | {min(counts):,} | {median_low(counts):,} | {max(counts):,} | {within} |", flush=True
        )


if __name__ == "__main__":
    os.environ["SIMULATED_KEY"] = KEY
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    table(broken, seeds, 150)
    table(unchanged, max(1, seeds // 4), 1600)
