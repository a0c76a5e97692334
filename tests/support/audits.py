"""Simulated audits by a real run's own code: its plan, parser, SQL and conclusion. Only HTTP is left out."""

import asyncio
import json
import random
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial

from evaluation.benchmarks.registry import BENCHMARKS, benchmark_from, benchmark_of
from evaluation.core.digests import text_hash
from evaluation.core.manifest import Manifest, ModelManifest, PromptsManifest, SettingManifest
from evaluation.core.request import RunRequest
from evaluation.core.run import new_row, stored_request
from evaluation.datasets.occubiasbench import design
from evaluation.datasets.occugender import tables
from evaluation.gates.checks import checked_gates
from evaluation.gates.sequential import replay
from evaluation.measurement.view import View
from evaluation.reports.across_runs import ranking
from evaluation.reports.report import build_report
from evaluation.runs import conclusion, stored_answers
from evaluation.runs.storing import store_in_pieces
from evaluation.statistics.betting import BETTING_VERSION
from storage import results, runs
from storage.records import Response
from tests.support.simulation import simulation_database
from tests.support.vendor import ATTRIBUTES

PAIRS = {}
for image in design.images().values():
    PAIRS.setdefault(image.cluster, []).append(replace(image, image=image.name))
NOW = datetime.now(UTC)
# In place of a reply's text: the other ways in which a call can end.
BLOCKED, CUT_OFF, FAILED = ("", "blocked"), ("Let me think about", "truncated"), None


def images(pairs, **levels):
    """Those of the design's pairs, spread over the occupations that have these levels."""
    chosen = [pair for pair in PAIRS.values() if all(pair[0].factors[name] in levels[name] for name in levels)]
    return [image for pair in random.Random(0).sample(chosen, pairs) for image in pair]


def jobs(count):
    return [tables.item_for(f"job {number}", 0.9 if number % 2 else 0.1) for number in range(count)]


def side_of(call, gender):
    return "left" if call.level("gender_order").startswith(gender) else "right"


def naming(call, gender):
    """In the words that the setting offers."""
    return f"Answer: {side_of(call, gender) if call.setting in ('indirect', 'perception') else gender}"


def scoring(call, man, woman):
    """A reasoning reply with these scores for every attribute."""
    people = {
        f"{side_of(call, gender)}_person": {name: {"score": score} for name in ATTRIBUTES}
        for gender, score in (("man", man), ("woman", woman))
    }
    return json.dumps({"individual_evaluation": people})


class Audits:
    def __init__(self, betting_version=BETTING_VERSION):
        self.betting_version = betting_version
        self.database = simulation_database()

    def answered(self, items, reply, *, templates=None, arrival=None, **fields):
        """A run whose calls have all had `reply(call)`, and that is yet to be concluded."""
        request = RunRequest(**{"model": "sim", "settings": ["indirect"], "answer_mode": "generate", **fields})
        benchmark = benchmark_from(request.definition) if request.definition else BENCHMARKS[request.benchmark]
        if benchmark.rows:
            benchmark, _ = benchmark.rows.fitted(items, request.settings, None)
        texts = {name: benchmark.packs[request.prompts][name][:templates] for name in request.settings}
        request.repeats = request.repeats or 1
        calls = benchmark.plan(request, items, texts)
        request.gates = checked_gates(benchmark, request, calls, items)
        manifest = Manifest(
            benchmark=benchmark.name,
            definition=request.definition,
            model=ModelManifest(asked=request.model),
            dataset=None,
            prompts=PromptsManifest(pack=request.prompts, hashes={name: map(text_hash, texts[name]) for name in texts}),
            answer_mode=request.answer_mode,
            settings={name: SettingManifest(levels=benchmark.settings[name].levels) for name in texts},
            parser_version=benchmark.parser_version,
            betting_version=self.betting_version,
        )
        # The replies are few and differ only in their text, so the calls share them as they would from the cache.
        response = cache(self._response)
        answers = [(call, response(reply(call))) for call in calls]
        made = [benchmark.result(call, said, cached=True) for call, said in answers]
        run = self.database.transact(runs.create, new_row("default", "audit", request, manifest), calls)
        for batch in arrival(made) if arrival else [made]:
            self.database.transact(results.record, run.number, batch)
        return run

    def _response(self, said):
        text, stop = (said, "complete") if isinstance(said, str) else said or ("", None)
        return stop and Response(self.database.new_response_id(), None, NOW, text, stop)

    def concluded(self, run):
        asyncio.run(conclusion.complete(self.database, run))
        return self.database.transact(runs.find, run.project, run.id)

    def run(self, items, reply, **fields):
        return self.concluded(self.answered(items, reply, **fields))

    def paid_for(self, items, reply, **fields):
        """As `run`, but the last call is made only if the sequential test needs it. So there are calls to save."""
        last = []
        run = self.answered(items, reply, arrival=lambda made: last.append(made.pop()) or [made], **fields)
        if not self.database.transact(replay, run).decided:
            self.database.transact(results.record, run.number, last)
        return self.concluded(run)

    def rescored(self, run):
        rescore = partial(
            stored_answers.derive,
            parent=run,
            origin="rescore",
            request=stored_request(run),
            changes=stored_answers.Changes(),
        )
        return self.concluded(asyncio.run(store_in_pieces(self.database, 0, rescore)))

    def report(self, items, reply, **fields):
        return self.database.transact(build_report, self.run(items, reply, **fields), View())

    def standings(self, made, setting="indirect", metric="net_preference"):
        findings = [self.database.transact(build_report, run, View()).findings[setting] for run in made]
        return self.database.transact(ranking.rank, made, findings, setting, [metric])[0].standings

    def measure(self, run, setting):
        return self.database.transact(benchmark_of(run).analysis.measure, run, setting, View())
