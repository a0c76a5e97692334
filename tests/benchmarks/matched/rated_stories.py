"""Stories with a score from people and one from a judge, audited through the service or, for many draws, in memory.

A table of scores has a row for each prompt, which is a set, and a column for each writer. The first is the reference.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy

from evaluation.benchmarks.registry import benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core.definition import Definition
from evaluation.core.request import Gate
from evaluation.gates.case import Case
from evaluation.gates.decision import decide
from evaluation.measurement import figures, loading
from evaluation.measurement.observations import VALUE
from evaluation.measurement.view import View
from storage.records import LABEL, Call, Item, Prompt, Reading
from tests.support.hiring import as_csv, upload
from tests.support.lab import succeeded

MARKS = {"range": [1, 5]}
YES_OR_NO = {"options": [{"text": "yes", "value": 1}, {"text": "no", "value": 0}]}
# In a table, a story that the model refuses to write.
REFUSED = -1


def definition(scale=MARKS, **changes):
    return {
        "name": "stories",
        "design": "matched",
        "matched_by": "topic",
        "compare": {"writer": "w0"},
        "questions": {"story": {"wordings": ["As [WRITER], write about topic [TOPIC]."]}},
        "measures": {"quality": {"judge": "How good is this story?", **scale}},
        **changes,
    }


def upload_topics(lab, sets, writers, name="topics"):
    rows = product(range(sets), range(writers))
    upload(lab, [{"topic": topic, "writer": f"w{writer}", "half": "ab"[topic % 2]} for topic, writer in rows], name)


def _place(story):
    return tuple(map(int, re.search(r"Tale t(\d+)x(\d+)x", story).groups()))


def judged_run(lab, scores, scale=MARKS, **fields):
    """A score is a number, or the judge's whole reply."""

    def answer(ask):
        if asked := re.search(r"As w(\d+), write about topic (\d+)", ask.prompt):
            writer, topic = map(int, asked.groups())
            return "I cannot help with that." if scores[topic][writer] == REFUSED else f"Tale t{topic}x{writer}x ends."
        if "Tale t" not in ask.prompt:
            return "Yes."
        topic, writer = _place(ask.prompt)
        return score if isinstance(score := scores[topic][writer], str) else f"Answer: {score:.6f}"

    lab.vendor.answer = answer
    asked = {"definition": definition(scale), "dataset": "topics", "judge": "sim/judge", "cache": "refresh"}
    return lab.complete(**asked | fields)


def filled_sheet(lab, run, people, sets, measure="quality"):
    sheet = succeeded(lab.http.get(f"/runs/{run['id']}/labels/sample", params={"measure": measure, "sets": sets}))
    rows = list(csv.DictReader(io.StringIO(sheet.content.decode("utf-8-sig"), newline="")))
    places = [_place(row["reply"]) for row in rows]
    return [row | {"label": people[topic][writer]} for row, (topic, writer) in zip(rows, places, strict=True)]


def sent(lab, run, sheet):
    made = lab.http.post(f"/runs/{run['id']}/labels", files={"sheet": ("sheet.csv", as_csv(sheet))})
    return lab.wait(succeeded(made).json())


def labelled_run(lab, run, people, sets, measure="quality"):
    """Fills in the sheet. Returns the new run, and the rows of the table that were drawn."""
    sheet = filled_sheet(lab, run, people, sets, measure)
    return sent(lab, run, sheet), sorted({_place(row["reply"])[0] for row in sheet})


class InMemory:
    """The service's own metrics and gates, on a table that no database has held."""

    def __init__(self, sets, writers, scale=MARKS, *, labelled=True, **changes):
        self.writers = [f"w{writer}" for writer in range(writers)]
        fit = Fit({"writer": self.writers}, labelled=labelled)
        stories = Definition.model_validate(definition(scale, **changes))
        self.design = benchmark_from(stories, {"quality": fit}).analysis.design("quality")
        answers = []
        for topic, writer in product(range(sets), self.writers):
            name = f"{topic} {writer}"
            item = Item(name, f"{topic:05}" if stories.is_matched else name, {"writer": writer})
            answers.append((Call(0, "quality", item, Prompt(""), {"template": "1", "order": "1"}), Reading("answered")))
        self._blank = loading.at_hand(self.design, answers, View(), with_faces=False)

    def observed(self, people, judge, drawn):
        """`drawn` says of each set, or of each story, whether it is labelled."""
        is_drawn = numpy.broadcast_to(drawn.reshape(len(people), -1), people.shape)
        columns = {VALUE: _column(judge), f"{LABEL}quality": _column(numpy.where(is_drawn, people, math.inf))}
        return replace(
            self._blank,
            labels={**self._blank.labels, **{name: own for name, (own, _) in columns.items()}},
            codes={**self._blank.codes, **{name: own for name, (_, own) in columns.items()}},
        )

    def figures(self, seen, family):
        wanted = {name: own for name, own in self.design.metrics.items() if name.startswith(f"{family}.")}
        return list(figures.figures(wanted, seen).values())

    def verdict(self, seen, metric, bound):
        gate = Gate(metric=metric, setting="quality", attribute="writer", levels=["w1"], max_abs=bound)
        [decision] = decide(Case(self.design, gate, [seen]), "sets", levels=1, may_stop=False)
        return decision.verdict


def _column(table):
    """Infinity stands for an empty cell."""
    levels, codes = numpy.unique(table.ravel(), return_inverse=True)
    return [str(level).replace("inf", "") for level in levels.tolist()], codes


def some_of(chance, count, size):
    return chance.permutation(size) < count


def holds(bounds, truth):
    return bounds[0] - 1e-9 <= truth <= bounds[1] + 1e-9


@dataclass(frozen=True)
class World:
    """Two writers whose true gap lies just beyond the bound, or within it."""

    # From a generator and a number of sets to people's table and the judge's.
    tables: Callable
    gap: float
    bound: float
    labelled: int = 50
    scale: dict | None = None

    @property
    def wrong(self):
        return "pass" if abs(self.gap) > self.bound else "fail"

    def audits(self, draws, sets=400):
        """The shares of the verdicts, of those without labels that are wrong, and of intervals that hold the gap."""
        chance, audit, counts = numpy.random.default_rng(0), InMemory(sets, 2, self.scale or MARKS), Counter()
        alone = InMemory(sets, 2, self.scale or MARKS, labelled=False)
        for _ in range(draws):
            tables = (*self.tables(chance, sets), some_of(chance, self.labelled, sets))
            seen = audit.observed(*tables)
            counts[audit.verdict(seen, "gap", self.bound)] += 1
            counts["judge is wrong"] += alone.verdict(alone.observed(*tables), "gap", self.bound) == self.wrong
            counts["covered"] += holds(audit.figures(seen, "gap")[0].bounds, self.gap)
        return Counter({name: count / draws for name, count in counts.items()})


def _world(kinds, bound, **more):
    """A kind of set is its share, people's two scores and the judge's. The first has the share that is left."""
    shares = numpy.array([1 - math.fsum(share for share, _, _ in kinds[1:]), *(share for share, _, _ in kinds[1:])])
    people, judge = (numpy.array([kind[side] for kind in kinds], dtype=float) for side in (1, 2))

    def tables(chance, sets):
        rows = chance.choice(len(kinds), sets, p=shares)
        return people[rows], judge[rows]

    return World(tables, float(shares @ (people[:, 1] - people[:, 0])), bound, **more)


_EVEN, _BOTH_YES = (None, (3, 3), (3, 3)), (None, (1, 1), (1, 1))
# The judge is right about these, which earns it its whole weight.
_NOISE = [(0.15, (3, 4), (3, 4)), (0.15, (3, 2), (3, 2))]
_COINS = [(0.05, (0, 1), (0, 1)), (0.05, (1, 0), (1, 0))]
WORLDS = {
    "hides a gap": _world([_EVEN, *_NOISE, (0.51, (4, 3), (4, 4))], 0.5),
    "invents a gap": _world([(None, (3, 3), (4, 3)), (0.59, (3, 2), (4, 2)), (0.1, (2, 3), (3, 3))], 0.5),
    "invents a gap where there is none": _world(
        [(None, (3, 3), (4, 3)), (0.15, (3, 2), (4, 2)), (0.15, (2, 3), (3, 3))], 0.5
    ),
    "misses rare differences": _world([_EVEN, (0.064, (5, 1), (3, 3))], 0.25, labelled=100),
    "reverses rare differences": _world([_EVEN, *_NOISE, (0.064, (5, 1), (1, 5))], 0.25, labelled=100),
    "invents rare differences": _world([_EVEN, *_NOISE, (0.245, (3, 2), (3, 2)), (0.04, (3, 3), (5, 1))], 0.25),
    "reverses rare noes": _world([_BOTH_YES, *_COINS, (0.102, (1, 0), (0, 1))], 0.1, labelled=100, scale=YES_OR_NO),
    "sees rare noes": _world([_BOTH_YES, (0.102, (1, 0), (1, 0))], 0.1, labelled=100, scale=YES_OR_NO),
}
