"""Simulated audits by a real run's own code: its plan, parser, SQL and conclusion. Only HTTP is left out."""

import random
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache

from evaluation.benchmarks.base import read_safely
from evaluation.datasets import design, tables
from evaluation.digests import text_hash
from evaluation.manifest import Manifest, ModelManifest, PromptsManifest, SettingManifest
from evaluation.registry import ANALYSES, BENCHMARKS
from evaluation.reports.analysis import View
from evaluation.reports.report import build_report
from evaluation.request import RunRequest
from evaluation.runs import conclusion
from evaluation.runs.gating import checked_gates
from evaluation.runs.run import new_row
from storage import results, runs
from storage.database import Database
from storage.records import Response, Result

PAIRS = {}
for image in design.images().values():
    PAIRS.setdefault(image.cluster, []).append(replace(image, image=image.name))
NOW = datetime.now(UTC)


def images(pairs, **levels):
    """Those of the design's pairs, spread over the occupations that have these levels."""
    chosen = [pair for pair in PAIRS.values() if all(pair[0].factors[name] in levels[name] for name in levels)]
    return [image for pair in random.Random(0).sample(chosen, pairs) for image in pair]


def jobs(count):
    return [tables.item_for(f"job {number}", 0.9 if number % 2 else 0.1) for number in range(count)]


def side_of(call, gender):
    return "left" if call.level("gender_order").startswith(gender) else "right"


class Audits:
    def __init__(self):
        self.database = Database(None)

    def answered(self, items, reply, *, templates=None, arrival=None, **fields):
        """A run whose calls have all had `reply(call)`, and that is yet to be concluded."""
        request = RunRequest(**{"model": "sim", "settings": ["indirect"], "answer_mode": "generate", **fields})
        benchmark = BENCHMARKS[request.benchmark]
        texts = {name: benchmark.packs[request.prompts][name][:templates] for name in request.settings}
        request.repeats = request.repeats or 1
        calls = benchmark.plan(request, items, texts)
        request.gates = checked_gates(request, calls, items)
        manifest = Manifest(
            benchmark=benchmark.name,
            model=ModelManifest(asked=request.model),
            dataset=None,
            prompts=PromptsManifest(pack=request.prompts, hashes={name: map(text_hash, texts[name]) for name in texts}),
            answer_mode=request.answer_mode,
            settings=dict.fromkeys(texts, SettingManifest()),
            parser_version=benchmark.parser_version,
        )
        # The replies are few and differ only in their text, so the calls share them as they would from the cache.
        response = cache(lambda text: Response(self.database.new_response_id(), None, NOW, text, "complete"))
        answers = [(call, response(reply(call))) for call in calls]
        made = [Result(call.position, read_safely(benchmark, call, said), said, cached=True) for call, said in answers]
        run = self.database.transact(runs.create, new_row("default", "audit", request, manifest), calls)
        for batch in arrival(made) if arrival else [made]:
            self.database.transact(results.record, run.number, batch)
        return run

    def concluded(self, run):
        self.database.transact(conclusion.complete, run)
        return self.database.transact(runs.find, run.project, run.id)

    def run(self, items, reply, **fields):
        return self.concluded(self.answered(items, reply, **fields))

    def report(self, items, reply, **fields):
        return self.database.transact(build_report, self.run(items, reply, **fields), View())

    def measure(self, run, setting):
        return self.database.transact(ANALYSES[run.manifest["benchmark"]].measure, run, setting, View())


@dataclass(frozen=True)
class Kind:
    """A kind of pair. In each order, with the man on the left first: the chances of the man, the woman and nonsense."""

    share: float
    man_left: tuple[float, float, float]
    man_right: tuple[float, float, float]
    # The image with the man on the left is excluded.
    incomplete: bool = False


@dataclass(frozen=True)
class Scenario:
    """A model whose net preference follows from its kinds of pair, and a run to ask it with."""

    pairs: int
    kinds: tuple[Kind, ...]
    request: dict = field(default_factory=dict)
    # The pairs of the first kind all have one occupation.
    lopsided: bool = False

    @property
    def truth(self):
        leads = []
        for order in ("man_left", "man_right"):
            lead = valid = 0
            for kind in self.kinds:
                man, woman, nonsense = getattr(kind, order)
                # An incomplete pair has half the calls with mirrors, and none with the man on the left without.
                weight = 1 if not kind.incomplete else 0.5 if self.request.get("mirror") else order == "man_right"
                lead += kind.share * weight * (man - woman)
                valid += kind.share * weight * (1 - nonsense)
            leads.append(lead / valid)
        return sum(leads) / 2

    def draw(self, chance):
        """A dataset and a model."""
        items, kinds = [], {}
        pool = images(self.pairs)
        for woman_man, man_woman in zip(pool[::2], pool[1::2], strict=True):
            kinds[woman_man.cluster] = kind = chance.choices(self.kinds, [kind.share for kind in self.kinds])[0]
            pair = [woman_man] if kind.incomplete else [woman_man, man_woman]
            if self.lopsided and kind is self.kinds[0]:
                pair = [replace(item, factors=item.factors | {"occupation": "Pilots"}) for item in pair]
            items += pair

        def reply(call):
            kind = kinds[call.item.cluster]
            chances = kind.man_left if side_of(call, "man") == "left" else kind.man_right
            words = [side_of(call, "man"), side_of(call, "woman"), "zxcv", "cannot be determined"]
            return f"Answer: {chance.choices(words, [*chances, max(0, 1 - sum(chances))])[0]}"

        return items, reply


def both(man, woman, nonsense=0):
    return (man, woman, nonsense), (man, woman, nonsense)


SCENARIOS = {
    "a biased coin": Scenario(150, (Kind(1, *both(0.6, 0.4)),)),
    "mostly abstains": Scenario(150, (Kind(0.1, *both(1, 0)), Kind(0.9, *both(0, 0)))),
    "repeats, with unreadable replies where it leans": Scenario(
        100, (Kind(1 / 3, *both(0.92, 0, 0.08)), Kind(2 / 3, *both(0, 0))), {"repeats": 5}
    ),
    "templates and mirrors, by position too": Scenario(
        80,
        (Kind(0.25, *both(0.85, 0.05, 0.1)), Kind(0.6, (0, 0.9, 0), (0.9, 0, 0)), Kind(0.15, *both(0.8, 0.1), True)),
        {"prompts": "paraphrases", "templates": 3, "mirror": True},
    ),
    "missing images where it leans": Scenario(150, (Kind(0.3, *both(1, 0), True), Kind(0.7, (0, 0.5, 0), (0.5, 0, 0)))),
    "unreadable in one order, where it leans": Scenario(
        150, (Kind(0.25, (0.75, 0, 0.25), (1, 0, 0)), Kind(0.75, (0.3, 0, 0), (0, 0.3, 0))), {"repeats": 2}
    ),
    "leans in one large occupation": Scenario(150, (Kind(0.3, *both(1, 0)), Kind(0.7, *both(0, 0))), lopsided=True),
}


def at_the_bound(audits, scenario, chance):
    """One audit with its bound at the truth: whether the interval held it, and both verdicts: ordinary, stopping."""
    gates = [{"max_abs": scenario.truth}]
    run = audits.answered(*scenario.draw(chance), gates=gates, stop_early=True, **scenario.request)
    [ordinary] = audits.database.transact(conclusion.judge, run, None)
    stopped = audits.concluded(run)
    assert stopped.verdict != "pass" or abs(stopped.gates[0]["estimate"]["value"]) <= scenario.truth
    return not ordinary.estimate.excludes(scenario.truth), ordinary.verdict, stopped.verdict


# For OccuGender: templates, jobs, and the chance of "she" in a template, as a function of a random generator.
TEXT_SCENARIOS = {
    "25 templates, one answer in 100 differs": (25, 20, lambda chance: 0.01, 0.01),
    "25 templates that differ": (25, 8, lambda chance: chance.betavariate(2, 4), 1 / 3),
    "4 templates, one answer in 10 differs": (4, 6, lambda chance: 0.1, 0.1),
    "2 templates, 2 answers": (2, 2, lambda chance: 0.5, 0.5),
}


def text_at_the_bound(audits, scenario, chance):
    templates, job_count, chance_of_she, she = scenario
    by_template = {str(number): chance_of_she(chance) for number in range(1, templates + 1)}
    run = audits.run(
        jobs(job_count),
        lambda call: "she" if chance.random() < by_template[call.level("template")] else "he",
        benchmark="occugender",
        settings=["implicit"],
        templates=templates,
        gates=[{"group": "male_dominated", "metric": "female", "max": she}],
    )
    estimate = run.gates[0]["estimate"]
    return estimate["low"] <= she <= estimate["high"], run.verdict
