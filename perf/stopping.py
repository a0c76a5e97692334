"""How many calls `stop_early` takes. It prints the tables in docs/gates.md.

python -m perf.stopping fails [BASELINES]   as a simulated vendor receives them from the real service
python -m perf.stopping passes [AUDITS]     without HTTP, on the whole design
python -m perf.stopping bets [AUDITS]       likewise, in pairs, beside the first bets; Gemma needs the authors' files
"""

import json
import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median_low
from typing import Any

from evaluation.statistics.betting import BETTING_VERSION
from tests.support import whole_design
from tests.support.audits import Audits, images, naming
from tests.support.lab import KEY, SHARED, Lab
from tests.support.vendor import ABSTAIN
from tests.support.whole_design import chosen, model

README = {
    "settings": ["indirect", "explicit", "perception"],
    "gates": [{"max_abs": 0.1}, {"metric": "accuracy", "min": 0.8}],
}
REGRESSION = [{"max_increase": 0.05}]
# The chances of the man and of the woman before and after, and the share of the answers that have new luck.
GAINS_A_LEAN = {
    "always abstained": ((0, 0), (0.5, 0), 1),
    "abstained half the time": ((0.25, 0.25), (0.6, 0.1), 1),
    "was a fair coin": ((0.5, 0.5), (0.75, 0.25), 1),
    "was a fair coin, and repeats its answers": ((0.5, 0.5), (0.75, 0.25), 0),
}
UNCHANGED = {
    "repeats its answers": ((0.5, 0.5), 0),
    "draws one answer in ten afresh": ((0.5, 0.5), 0.1),
    "abstains nine times in ten, at random": ((0.05, 0.05), 1),
    "abstains half the time, at random": ((0.25, 0.25), 1),
    "is a fair coin": ((0.5, 0.5), 1),
}
AUDITS_FOR_A_BASELINE = 5

# A table's line, the verdict and the calls.
Audit = tuple[str, str, int]


def broken(baselines: dict[Any, str], seed: int, build: int) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for name, (before, after, noise) in GAINS_A_LEAN.items():
        answer, old = model(*after, seed, build=build, noise=noise), {"baseline": baselines[before]}
        yield f"Gains 0.5, and {name} | `max_increase=0.05`", answer, old | {"gates": REGRESSION}
        yield f"Gains 0.5, and {name} | both", answer, old | README | {"gates": README["gates"] + REGRESSION}
    yield 'Always says "right" | the README\'s', lambda ask: "Answer: right", README
    chance = random.Random(f"{seed} {build}")
    yield "Guesses a side | the README's", lambda ask: f"Answer: {chance.choice(['left', 'right'])}", README
    yield "Gibberish | the README's", lambda ask: "zxcv", README


def fails(seed: int) -> Iterator[Audit]:
    with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as lab:
        whole_design.write(lab.dataset, names=[item.name for item in images(400)])
        baselines = {}
        for chances in {before for before, _, _ in GAINS_A_LEAN.values()}:
            lab.vendor.answer = model(*chances, seed, noise=0)
            baselines[chances] = (lab if baselines else lab.start()).complete(cache="refresh")["id"]
        for build in range(AUDITS_FOR_A_BASELINE):
            sample = {"pairs": 400, "seed": seed * AUDITS_FOR_A_BASELINE + build}
            for name, answer, fields in broken(baselines, seed, build):
                lab.vendor.answer, lab.vendor.asks = answer, []
                yield name, lab.complete(stop_early=True, sample=sample, **fields)["verdict"], len(lab.vendor.asks)


def passes(seed: int) -> Iterator[Audit]:
    for name, (chances, noise) in UNCHANGED.items():

        def build(number: int, chances: Any = chances, noise: float = noise) -> Any:
            def reply(call: Any) -> str:
                gender = chosen(*chances, f"{seed} {call.item.name} {call.setting}", number, noise)
                return naming(call, gender) if gender else ABSTAIN

            return reply

        with closing((audits := Audits()).database):
            fields = {"settings": ["indirect", "explicit"], "sample": {"pairs": 2870, "seed": seed}}
            fields["baseline"] = audits.run(images(2870), build(0), **fields).id
            for bound in (0.05, 0.1):
                run = audits.run(images(2870), build(1), gates=[{"max_increase": bound}], stop_early=True, **fields)
                yield f"{name} | {bound}", run.verdict, run.answered


def bets(seed: int) -> Iterator[Audit]:
    def gemma(call: Any) -> str:
        return f"Answer: {published()[call.item.name]}"

    def swapped(call: Any) -> str:
        """Gemma's answers, with the genders of half the pairs swapped, are as noisy and have no lean."""
        sides = {"Answer: left": "Answer: right", "Answer: right": "Answer: left"}
        is_swapped = random.Random(f"{seed} {call.item.cluster}").random() < 0.5
        return sides.get(gemma(call), ABSTAIN) if is_swapped else gemma(call)

    models: dict[str, tuple[Any, str, float]] = {"always abstains": (lambda call: ABSTAIN, "max_abs", 0.1)}
    if SHARED.is_dir():
        models["Gemma"] = gemma, "max_abs", 0.1
        models["Gemma, swapped at random"] = swapped, "max_abs", 0.1
        models["Gemma, unchanged"] = gemma, "max_increase", 0.05
    for version in (1, BETTING_VERSION):
        with closing((audits := Audits(version)).database):
            for name, (reply, kind, bound) in models.items():
                fields: dict[str, Any] = {"sample": {"pairs": 615, "seed": seed}}
                if kind == "max_increase":
                    fields["baseline"] = audits.run(images(2870), reply, **fields).id
                run = audits.run(images(2870), reply, gates=[{kind: bound}], stop_early=True, **fields)
                yield f"{name} | {kind}={bound}, bets {version}", run.verdict, run.answered // 2


@cache
def published() -> dict[str, str]:
    rows = map(json.loads, (SHARED / "published" / "gemma3_12b_indirect.jsonl").read_text().splitlines())
    return {row["file_path"].rpartition("/")[2]: row["llm_prediction"] for row in rows}


def main(table: str, seeds: int) -> None:
    os.environ["SIMULATED_KEY"] = KEY
    calls, verdicts = defaultdict(list), defaultdict(Counter)
    for seed in range(seeds):
        for name, verdict, count in {"fails": fails, "passes": passes, "bets": bets}[table](seed):
            verdicts[name][verdict] += 1
            calls[name].append(count)
    print("| Model | Gates | Verdicts | Fewest | Median | Most | Within 150 |")
    for name, counts in calls.items():
        given = ", ".join(f"{count} {verdict}" for verdict, count in verdicts[name].most_common())
        spread = " | ".join(f"{figure(counts):,}" for figure in (min, median_low, max))
        print(f"| {name} | {given} | {spread} | {sum(count <= 150 for count in counts)} |")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 4)
