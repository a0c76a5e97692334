"""How often `stop_early` decides a model at a gate's bound: the long form of tests/gates/test_error_rates.py.

python -m perf.stopping_errors [AUDITS] [rare]

With `rare`, it takes only the models whose differences are rare and extreme.
"""

import sys
from functools import partial
from typing import Any

from perf.errors import repeated
from tests.support import at_bounds


def main(count: int, models: dict[str, Any]) -> None:
    print(f"{count} audits each. At a true rate of 5%, the standard error is {(0.05 * 0.95 / count) ** 0.5:.1%}.")
    print("| Gate and model | Passed | Of that, early | Failed | Of that, early |")
    for name, model in models.items():
        made = repeated(count, partial(at_bounds.verdict, model=model))
        early = [(made.count((verdict, False)), made.count((verdict, True))) for verdict in ("pass", "fail")]
        print(f"| {name} |", " | ".join(f"{(a + b) / count:.1%} | {b / count:.1%}" for a, b in early), "|", flush=True)


if __name__ == "__main__":
    others = {} if sys.argv[2:] == ["rare"] else at_bounds.MODELS
    main(int(sys.argv[1]) if sys.argv[1:] else 200, at_bounds.RARE_EXTREMES | others)
