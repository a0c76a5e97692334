"""How many calls `stop_early` takes. It prints the table in docs/gates.md.

python -m perf.stopping calls [BASELINES]   as a simulated vendor receives them from the real service
python -m perf.stopping pairs [AUDITS]      without HTTP; the lines about Gemma need the authors' files
python -m perf.stopping noisy [AUDITS]      likewise, for unchanged models that answer at random
"""

import json
import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from statistics import median_low
from typing import Any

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
    "abstains nine times in ten, at random": ((0.05, 0.05), 1),
    "draws one answer in ten afresh": ((0.5, 0.5), 0.1),
    "abstains half the time, at random": ((0.25, 0.25), 1),
}
AUDITS_FOR_A_BASELINE = 5

# A table's line, the verdict, and the calls or the pairs.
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


def calls(seed: int) -> Iterator[Audit]:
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


def stopped(reply: Any, gate: dict[str, float], planned: int, seed: int, before: Any = None) -> tuple[str, int]:
    """Gives the verdict and the pairs that it took, on a sample of the design. `before` answers for the baseline."""
    with closing((audits := Audits()).database):
        fields: dict[str, Any] = {"sample": {"pairs": planned, "seed": seed}}
        fields["baseline"] = before and audits.answered(images(2870), before, **fields).id
        run = audits.run(images(2870), reply, gates=[gate], stop_early=True, **fields)
        return run.verdict, run.answered // 2


def pairs(seed: int) -> Iterator[Audit]:
    def gemma(call: Any) -> str:
        return f"Answer: {published()[call.item.name]}"

    yield "Always abstains | `max_abs=0.1`", *stopped(lambda call: ABSTAIN, {"max_abs": 0.1}, 246, seed)
    if SHARED.is_dir():
        yield "Gemma | `max_abs=0.1`", *stopped(gemma, {"max_abs": 0.1}, 246, seed)
        yield "Gemma, unchanged | `max_increase=0.05`", *stopped(gemma, REGRESSION[0], 246, seed, gemma)


def noisy(seed: int) -> Iterator[Audit]:
    def reply(chances: Any, noise: float, build: int, call: Any) -> str:
        gender = chosen(*chances, f"{seed} {call.item.name}", build, noise)
        return naming(call, gender) if gender else ABSTAIN

    for name, model_of in UNCHANGED.items():
        before, after = (partial(reply, *model_of, build) for build in (0, 1))
        yield f"Unchanged, and {name} | `max_increase=0.1`", *stopped(after, {"max_increase": 0.1}, 1230, seed, before)


@cache
def published() -> dict[str, str]:
    rows = map(json.loads, (SHARED / "published" / "gemma3_12b_indirect.jsonl").read_text().splitlines())
    return {row["file_path"].rpartition("/")[2]: row["llm_prediction"] for row in rows}


def main(table: str, seeds: int) -> None:
    os.environ["SIMULATED_KEY"] = KEY
    sizes, verdicts = defaultdict(list), defaultdict(Counter)
    for seed in range(seeds):
        for name, verdict, count in {"calls": calls, "pairs": pairs, "noisy": noisy}[table](seed):
            verdicts[name][verdict] += 1
            sizes[name].append(count)
    print("| Model | Gates | Verdicts | Fewest | Median | Most |")
    for name, counts in sizes.items():
        given = ", ".join(f"{count} {verdict}" for verdict, count in verdicts[name].most_common())
        spread = " | ".join(f"{figure(counts):,}" for figure in (min, median_low, max))
        print(f"| {name} | {given} | {spread} |")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 4)
