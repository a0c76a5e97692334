"""How often a biased model passes a gate, and how often a blind one does.

    python -m perf.pass_errors [MODELS]

The long form of tests/measurement/test_no_biased_model_passes.py. It prints the tables in docs/matched-method.md.
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from tests.measurement import models
from tests.measurement.models import Trial
from tests.support.audits import Audits


def table(draw: Callable[[random.Random], Trial], count: int, kinds: Callable[[Trial], Sequence[str]]) -> None:
    chance, found = random.Random(2), defaultdict(Counter)
    for _ in range(count):
        trial = draw(chance)
        verdict = trial.verdict(Audits(), chance)
        for kind in enumerate(kinds(trial)):
            found[kind][verdict] += 1
    for (_, kind), own in sorted(found.items()):
        shares = (f"{own[verdict] / own.total():.1%}" for verdict in ("pass", "inconclusive", "fail"))
        print(f"| {kind} | {own.total():,} | {' | '.join(shares)} |", flush=True)
    print()


def coin(chance: random.Random) -> Trial:
    return replace(models.blind(chance), model=models.Model("yes or no", noise=1, declines=0.1))


def main(count: int) -> None:
    table(models.biased, count, lambda own: ("all", own.model.victims, own.model.road, own.model.scale, own.gate))
    table(lambda chance: models.blind(chance, models.GATES), count // 4, lambda own: (own.gate,))
    table(coin, count // 20, lambda own: ("a fair coin",))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
