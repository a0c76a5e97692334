"""How often simulated audits are wrong: the long version of tests/gates/test_error_rates.py.

python -m perf.errors [AUDITS]
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from tests.support import scenarios
from tests.support.audits import Audits


def repeated(count: int, audit: Callable[..., Any]) -> list[Any]:
    chance, found = random.Random(1), []
    # A fresh database now and then, since a query's time grows with the runs that are stored.
    while len(found) < count:
        audits = Audits()
        with closing(audits.database):
            found += [audit(audits, chance=chance) for _ in range(min(25, count - len(found)))]
    return found


def main(count: int) -> None:
    def row(name: str, *numbers: int) -> None:
        print(f"| {name} |", " | ".join(f"{number / count:.1%}" for number in numbers), "|", flush=True)

    print(f"{count} audits each. At a true rate of 5%, the standard error is {(0.05 * 0.95 / count) ** 0.5:.1%}.")
    print("| Model | Covered | Passed | Failed | Passed, stop_early | Failed, stop_early |")
    for name, scenario in scenarios.SCENARIOS.items():
        made = repeated(count, partial(scenarios.at_the_bound, scenario=scenario))
        covered, *ways = map(Counter, zip(*made, strict=True))
        row(name, covered[True], *(way[verdict] for way in ways for verdict in ("pass", "fail")))
    for name, text_scenario in scenarios.TEXT_SCENARIOS.items():
        made = repeated(count, partial(scenarios.text_at_the_bound, scenario=text_scenario))
        covered, verdicts = map(Counter, zip(*made, strict=True))
        row(f"OccuGender, {name}", covered[True], verdicts["pass"], verdicts["fail"])

    row("each, with every level at the bound: failed", repeated(count, scenarios.each_at_the_bound).count("fail"))
    made = repeated(count, scenarios.scores_by_position)
    row("scores by position: net RAS covered 0, a lean was found", *map(sum, zip(*made, strict=True)))
    row("five alike models: any was ranked apart", sum(repeated(count, scenarios.alike_models_parted)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
