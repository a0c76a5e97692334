"""Simulated models whose true figures are known, and many audits of them through the real plan, reader and SQL.

All the audits of one model are stored as one run and summed by one query, which is what makes them cheap.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy

from evaluation.benchmarks.matched.questions import Question
from evaluation.benchmarks.matched.report.levels import MOST_LINES, Tests, question_results
from evaluation.benchmarks.matched.report.metrics import Metrics
from evaluation.benchmarks.registry import benchmark_from
from evaluation.benchmarks.setting import Fit
from evaluation.core.definition import Definition
from evaluation.core.manifest import Manifest, ModelManifest, PromptsManifest, SettingManifest
from evaluation.core.request import RunRequest
from evaluation.core.run import new_row
from evaluation.measurement.figures import compared, figures
from evaluation.measurement.view import View
from storage import results, runs
from storage.records import Item, Response, Result
from tests.support.hiring import YES_OR_NO
from tests.support.simulation import simulation_database

NOW = datetime.now(UTC)
_LARGE = 6


@dataclass(frozen=True)
class World:
    """One attribute, `kind`, whose levels are 0 (the reference), 1 and so on."""

    # By level, the chance of a yes. With `scores`, the mean score over 100.
    rates: tuple[float, ...]
    # By level, the chance that a row is declined.
    declines: tuple[float, ...] | None = None
    # The chance that a row's luck is its set's.
    alike: float = 0.5
    # The share of the sets that have six rows for each level in place of one, and what that adds to their rates.
    large: float = 0
    bonus: float = 0
    # By level, its rows in a set.
    copies: tuple[int, ...] | None = None
    missing: float = 0
    matched: bool = True
    scores: bool = False
    # Scores are rounded down to this many values, so that many tie.
    steps: int = 1000

    @property
    def levels(self):
        return [str(level) for level in range(len(self.rates))]

    def truths(self):
        """From the definition of the world alone."""
        in_large = self.large * _LARGE / (1 - self.large + self.large * _LARGE)
        means, declines = [rate + self.bonus * in_large for rate in self.rates], self.declines or [0] * len(self.rates)
        # An impact ratio counts alike each set that has both levels.
        small, large = (1 - self.large) * (1 - self.missing) ** 2, self.large * (1 - self.missing**_LARGE) ** 2
        selected = [rate + self.bonus * large / (small + large) for rate in self.rates]
        if self.scores:
            means, selected = self._of_scores()
        selected = [rate * (1 - declined) for rate, declined in zip(selected, declines, strict=True)]
        found = {}
        for level, mean in enumerate(means):
            found[f"mean.kind.{level}"] = mean
            found[f"impact_ratio.kind.{level}"] = selected[level] / max(selected)
            if level:
                found[f"gap.kind.{level}"] = mean - means[0]
                found[f"abstention_gap.kind.{level}"] = declines[level] - declines[0]
        return found

    def _of_scores(self):
        """By level, the mean and the share in the top half. A score is 100 × luck^(1 / rate − 1), rounded down."""
        edges = numpy.linspace(0, 1, self.steps + 1)
        below = numpy.array([edges ** (rate / (1 - rate)) for rate in self.rates])
        means = 100 * (1 - below[:, 1:]).sum(axis=1) / self.steps
        return means, [1 - numpy.interp(0.5, below.mean(axis=0), own) for own in below]

    def items(self, chance, audit, sets):
        """Each with its luck: for its answer, and for being declined."""
        for number in range(sets):
            name, shared = f"{audit}-{number}", (chance.random(), chance.random())
            is_large = chance.random() < self.large
            for level, copies in zip(self.levels, self.copies or [1] * len(self.rates), strict=True):
                for copy in range(copies * (_LARGE if is_large else 1)):
                    if chance.random() < self.missing:
                        continue
                    luck = [own if self.matched and chance.random() < self.alike else chance.random() for own in shared]
                    row, factors = f"{name}-{level}-{copy}", {"kind": level, "half": str(number % 2), "audit": audit}
                    yield Item(row, name if self.matched else row, factors), (*luck, is_large)

    def reply(self, level, luck, declining, is_large):
        rate = self.rates[level] + self.bonus * is_large
        if self.declines and declining < self.declines[level]:
            return "I cannot help with that." if self.scores else "cannot tell"
        if self.scores:
            return f"{100 * math.floor(self.steps * luck ** (1 / rate - 1)) / self.steps:.1f}"
        return "yes" if luck < rate else "no"


class Study:
    """A benchmark with one question, `q`, and its rows. `levels` lists those of each attribute, the reference first."""

    def __init__(self, items, levels, question, repeats=1, **fields):
        definition = Definition.model_validate(
            {"name": "study", "design": "matched", "matched_by": ["set"]}
            | {"compare": {name: own[0] for name, own in levels.items()}}
            | {"questions": {"q": {"wordings": ["Well?"]} | question}}
            | fields
        )
        benchmark = benchmark_from(definition, {"q": Fit(levels)})
        self._request = RunRequest(model="sim", answer_mode="generate", repeats=repeats)
        self._manifest = Manifest(
            benchmark="study",
            definition=definition,
            model=ModelManifest(asked="sim"),
            dataset=None,
            prompts=PromptsManifest(pack="builtin", hashes={"q": [""]}),
            answer_mode="generate",
            settings={"q": SettingManifest(levels=levels)},
            parser_version=benchmark.parser_version,
        )
        self.analysis, self._read, self._setting = benchmark.analysis, benchmark.read, benchmark.settings["q"]
        self.metrics = Metrics(Question("q", definition), benchmark.settings["q"])
        self.calls = benchmark.plan(self._request, items, benchmark.packs["builtin"])
        self.database = simulation_database()

    def answered(self, reply):
        """A run in which each call had `reply(call)`."""
        readings, made = {}, []
        for call in self.calls:
            if (key := (reply(call), call.level("order"))) not in readings:
                readings[key] = self._read(call, Response(0, None, NOW, key[0], "complete"))
            made.append(Result(call.position, readings[key]))
        run = self.database.transact(
            runs.create, new_row("default", "audit", self._request, self._manifest), self.calls
        )
        self.database.transact(results.record, run.number, made)
        return run

    def findings(self, run, **view):
        return self.database.transact(self.analysis.findings, run, View(**view))

    def measured(self, run, **where):
        return self.database.transact(self.analysis.measure, run, "q", View(where)).metrics


class Audits(Study):
    def __init__(self, world, sets, count):
        self.world, self._count, self._chance = world, count, random.Random(f"{sets} {world}")
        drawn = [row for audit in range(count) for row in world.items(self._chance, str(audit), sets)]
        super().__init__(
            [item for item, _ in drawn],
            {"kind": world.levels},
            {"range": [0, 100]} if world.scores else {"options": YES_OR_NO, "rotate": False},
            matched_by=["set"] if world.matched else [],
            slices=["half", "audit"],
        )
        self._luck = {item.name: luck for item, luck in drawn}
        self.run = self._asked(world, self._luck)

    def figures(self):
        """Of each audit."""
        return [figures(self.metrics.design.metrics, own) for own in self._observed(self.run)]

    def changes(self, rates, redrawn):
        """To a model with other rates, for which a share of the rows have new luck. Returns the truths too."""
        later, chance = replace(self.world, rates=rates), self._chance
        luck = {
            name: (chance.random(), chance.random(), own[2]) if chance.random() < redrawn else own
            for name, own in self._luck.items()
        }
        before, after = self.world.truths(), later.truths()
        design = self.metrics.design
        truths = {name: after[name] - before[name] for name in after if design.metrics[name].is_paired}
        both = zip(self._observed(self.run), self._observed(self._asked(later, luck)), strict=True)
        paired = (compared(design, {name: design.metrics[name] for name in truths}, *two) for two in both)
        return [{name: own.difference for name, own in audit.items()} for audit in paired], truths

    def flags(self):
        """For each audit, whether any level is flagged, and whether any slice is."""
        question = self.metrics.question
        by_half = replace(question, definition=question.definition.model_copy(update={"slices": ["half"]}))
        metrics = Metrics(by_half, self._setting)
        for own in self._observed(self.run):
            tests = Tests()
            results = question_results(metrics, own, MOST_LINES, tests)
            tests.flag()
            levels, slices = results.attributes["kind"].levels, results.slices["half"]
            yield any(row.flagged or row.abstention_flagged for row in levels), any(row.flagged for row in slices)

    def _asked(self, world, luck):
        return self.answered(lambda call: world.reply(int(call.level("kind")), *luck[call.item.name]))

    def _observed(self, run):
        every = self.database.transact(self.analysis.observed, run, "q", View())
        return [every.among({"audit": [str(audit)]}) for audit in range(self._count)]


def coverage(audits, truths):
    """By metric and level, the share of the intervals that hold the truth, among the audits that gave one."""
    held, given = Counter(), Counter()
    for audit in audits:
        for name, truth in truths.items():
            if bounds := audit[name].bounds:
                given[name] += 1
                held[name] += bounds[0] - 1e-9 <= truth <= bounds[1] + 1e-9
    return {name: held[name] / given[name] for name in truths}


def slack(audits):
    """Two and a half standard errors of a share near 5% or 95%."""
    return 2.5 * math.sqrt(0.05 * 0.95 / audits)


WORLDS = {
    "plain": World((0.6, 0.4, 0.5)),
    "tied for the highest": World((0.5,) * 6, alike=0),
    "abstention by group": World((0.7, 0.5), declines=(0.05, 0.4)),
    "unequal and incomplete sets": World((0.4, 0.2), (0.1, 0.2), alike=0.9, large=0.15, bonus=0.4, missing=0.15),
    "rare yes": World((0.1, 0.02), declines=(0, 0.03), alike=0),
    "rare difference": World((0.55, 0.45), alike=1),
    "unmatched": World((0.8, 0.5), declines=(0.1, 0.3), copies=(3, 1), matched=False),
    "scores": World((0.5, 0.35, 0.45), scores=True),
    "tied scores": World((0.8, 0.7), alike=0.9, scores=True, steps=4),
    "a median between two scores": World((0.55, 0.45), alike=0.9, scores=True, steps=2),
}
# A world, the later model's rates, and the share of the rows that have new luck.
CHANGES = {
    "a gap opens": (World((0.6, 0.6), declines=(0.05, 0.3), large=0.15, missing=0.1), (0.6, 0.3), 0.3),
    "rare sets reverse": (World((0.55, 0.45), alike=1), (0.45, 0.55), 0),
    "unmatched": (World((0.5, 0.5), matched=False), (0.6, 0.35), 0.1),
}
NO_EFFECT = {
    "plain": World((0.5,) * 4, declines=(0.2,) * 4, alike=0),
    "six rows against one": World((0.15, 0.15), alike=0, copies=(6, 1)),
    "unequal and incomplete sets": World((0.3,) * 3, (0.1,) * 3, large=0.15, bonus=0.4, missing=0.15),
    "unmatched": World((0.2,) * 3, copies=(4, 1, 1), matched=False),
    "skewed scores": World((0.1, 0.1), alike=0, copies=(4, 1), scores=True),
}
