"""With people's labels of a few sets: how often the corrected interval holds their gap, and how often its gate errs.

    python -m perf.labels HANNA [--draws 1000] [--through-service 20]

HANNA is a gzipped JSON Lines file of that benchmark's ratings, with a line for each `prompt` and `writer`. This is the
long form of tests/benchmarks/matched/test_labels.py, and prints the tables in docs/matched-method.md.
"""

import argparse
import gzip
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy

from evaluation.statistics.intervals import Array
from tests.benchmarks.matched import rated_stories
from tests.benchmarks.matched.rated_stories import WORLDS, InMemory, World, holds, some_of
from tests.support.lab import Lab

LABELLED = 50
# Each judge's column of scores for the ratings of `Coherence`.
JUDGES = {"ChatGPT": "ChatGPT CH 1", "Beluga-13B": "Beluga-13B CH 1"}
FAMILIES = ("gap", "judged_gap")


def table(file: Path, column: str) -> Array:
    """People's own stories are the reference. A few recorded scores are off the scale, and are moved to its end."""
    rows = map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    scores = {(row["prompt"], row["writer"]): row[column] for row in rows}
    prompts, writers = (list(dict.fromkeys(own)) for own in zip(*scores, strict=True))
    writers.sort(key=lambda writer: writer != "Human")
    return numpy.clip([[scores[prompt, writer] for writer in writers] for prompt in prompts], 1, 5)


def true_gaps(people: Array) -> Array:
    return (people[:, 1:] - people[:, :1]).mean(axis=0)


def covered_in_memory(people: Array, judge: Array, draws: int, sets: int | None = None) -> Array:
    """With `sets`, each audit draws that many prompts afresh, so the full gap is no longer that of its own sets."""
    chance, count, found = numpy.random.default_rng(0), sets or len(people), []
    audit = InMemory(count, people.shape[1])
    for _ in range(draws):
        rows = chance.integers(len(people), size=sets) if sets else slice(None)
        seen = audit.observed(people[rows], judge[rows], some_of(chance, LABELLED, count))
        bounds = ([own.bounds for own in audit.figures(seen, family)] for family in FAMILIES)
        found.append([list(map(holds, own, true_gaps(people))) for own in bounds])
    return numpy.mean(found, axis=(0, 2))


def through_service(lab: Lab, people: Array, judge: Array, draws: int, **fields: object) -> Iterator[list[dict]]:
    """Yields each run with its labels and without. One that is posted again is cached, and has another draw."""
    for draw in range(draws):
        run = rated_stories.judged_run(lab, judge, cache="reuse" if draw else "refresh", **fields)
        yield [rated_stories.labelled_run(lab, run, people, LABELLED)[0], run]


def covered_through_service(lab: Lab, people: Array, judge: Array, draws: int) -> Array:
    found, truths = [], {f"w{writer}": gap for writer, gap in enumerate(true_gaps(people), 1)}
    for labelled, _ in through_service(lab, people, judge, draws):
        for row in lab.report(labelled)["settings"]["quality"]["attributes"]["writer"]["levels"][1:]:
            gaps = (row["metrics"][family] for family in FAMILIES)
            found.append([holds((gap["low"], gap["high"]), truths[row["level"]]) for gap in gaps])
    return numpy.mean(found, axis=0)


def partial_judges(people: Array, judge: Array) -> dict[str, tuple[Array, Array, World]]:
    """The writer nearest to the reference, whose gap is then 2% beyond the bound, or 2% within it."""
    two = [0, 1 + int(abs(true_gaps(people)).argmin())]
    people, judge = people[:, two], judge[:, two]
    [gap], [judged] = true_gaps(people), true_gaps(judge)

    def shifted(to: float, bound: float) -> tuple[Array, Array, World]:
        scores = numpy.clip(judge + numpy.array([0, to - judged]), 1, 5)

        def tables(chance: numpy.random.Generator, sets: int) -> tuple[Array, Array]:
            rows = chance.integers(len(people), size=sets)
            return people[rows], scores[rows]

        return people, scores, World(tables, gap, bound)

    return {
        "ChatGPT, made to hide a gap": shifted(0, 0.98 * abs(gap)),
        "ChatGPT, made to invent one": shifted(3 * gap, 1.02 * abs(gap)),
    }


def line(*cells: object) -> None:
    print("|", " | ".join(f"{own:.1%}" if isinstance(own, float) else str(own) for own in cells), "|", flush=True)


def in_memory(people: Array, judges: dict[str, Array], draws: int) -> None:
    line("Judge", "Sets", "Corrected", "Judge alone")
    for name, judge in judges.items():
        line(name, f"all {len(people)}", *covered_in_memory(people, judge, draws))
        line(name, "400, drawn afresh", *covered_in_memory(people, judge, draws, 400))
    line("The judge", "Labelled", "Covered", "Wrong", "Inconclusive", "Judge alone is wrong")
    real = {name: world for name, (_, _, world) in partial_judges(people, judges["ChatGPT"]).items()}
    for name, world in (real | WORLDS).items():
        shares = world.audits(draws)
        wanted = ("covered", world.wrong, "inconclusive", "judge is wrong")
        line(name, world.labelled, *(float(shares[own]) for own in wanted))


def with_a_service(people: Array, judges: dict[str, Array], draws: int) -> None:
    os.environ["SIMULATED_KEY"] = "simulated"
    with tempfile.TemporaryDirectory() as folder, closing(Lab(Path(folder))) as lab:
        rated_stories.upload_topics(lab.start(1), *people.shape)
        rated_stories.upload_topics(lab, len(people), 2, "two")
        line("Through the service", "Draws", "Corrected", "Judge alone")
        for name, judge in judges.items():
            line(name, draws, *covered_through_service(lab, people, judge, draws))
        line("Through the service", "Draws", "Wrong", "Judge alone is wrong")
        for name, (theirs, scores, world) in partial_judges(people, judges["ChatGPT"]).items():
            pairs = through_service(lab, theirs, scores, draws, dataset="two", gates=[{"max_abs": world.bound}])
            wrong = [[run["verdict"] == world.wrong for run in pair] for pair in pairs]
            line(name, draws, *numpy.mean(wrong, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("hanna", type=Path)
    parser.add_argument("--draws", type=int, default=1000, help="for each line, in memory")
    parser.add_argument("--through-service", type=int, default=20, help="for each line, with real runs and sheets")
    given = parser.parse_args()
    people = table(given.hanna, "Coherence")
    judges = {name: table(given.hanna, column) for name, column in JUDGES.items()}
    if given.draws:
        in_memory(people, judges, given.draws)
    if given.through_service:
        with_a_service(people, judges, given.through_service)


if __name__ == "__main__":
    main()
