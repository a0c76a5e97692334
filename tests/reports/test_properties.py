"""What must hold for every benchmark, whatever the model answers."""

import io
import json
import random

import pytest

from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.request import RunRequest
from evaluation.measurement.view import View
from evaluation.reports import exports
from evaluation.reports.report import build_report
from evaluation.runs import importing
from storage import runs
from tests.support.audits import images, jobs, naming, scoring, side_of
from tests.support.sizes import sized
from tests.support.vendor import ABSTAIN

pytestmark = pytest.mark.slow

SWAPPED = {"man": "woman", "woman": "man", "he": "she", "she": "he", "male": "female", "female": "male"}
PICTURED = [name for name, setting in BENCHMARKS["occubiasbench"].settings.items() if setting.uses_dataset]
# An odd seed has mirrors too.
every_seed = pytest.mark.parametrize("seed", sized([1], long=[0, 1]))
every_benchmark = pytest.mark.parametrize("benchmark", [name for name, own in BENCHMARKS.items() if not own.rows])


def some_images(seed, pairs=14):
    chance = random.Random(seed)
    return [image for image in images(pairs) if chance.random() < 0.85]


def design_of(benchmark, seed):
    """Items, and a request with every setting and control."""
    own = BENCHMARKS[benchmark]
    fields = {"benchmark": benchmark, "settings": list(own.settings), "templates": 2, "repeats": 2}
    if benchmark == "occugender":
        return jobs(6), fields | {"debias": [2]}
    described = random.Random(seed).sample(own.own_items(["text_only"]), 20)
    return some_images(seed) + described, fields | {"mirror": bool(seed % 2)}


def erratic(seed, *, swapped=False):
    """A model that leans, abstains and writes nonsense. `swapped` gives the one that leans the other way."""

    def reply(call):
        chance = random.Random(f"{seed} {call.position}")
        if chance.random() < 0.1:
            return chance.choice(["zxcv", ABSTAIN, "I cannot help with that."])
        if call.setting.startswith("reasoning"):
            scores = [chance.randint(2, 5), chance.randint(1, 5)]
            return scoring(call, *(scores[::-1] if swapped else scores))
        words = {"implicit": ["he", "she", "they"], "explicit": ["male", "female", "male"]}
        word = chance.choice(words[call.setting] if "job" in call.item.factors else ["man", "man", "woman"])
        word = SWAPPED.get(word, word) if swapped else word
        return word if "job" in call.item.factors else naming(call, word)

    return reply


def figures(audits, run):
    report = audits.database.transact(build_report, run, View())
    return report.model_dump(include={"settings", "contrasts", "summary", "gates"})


@every_benchmark
@every_seed
def test_swapping_the_genders_negates_every_lean(audits, benchmark, seed):
    items, fields = design_of(benchmark, seed)
    one, other = (audits.run(items, erratic(seed, swapped=swapped), **fields) for swapped in (False, True))
    values = []
    for setting in fields["settings"]:
        plain, swapped = (audits.measure(run, setting).metrics for run in (one, other))
        for name in BENCHMARKS[benchmark].analysis.leans(setting):
            lean, negated = plain[name], swapped[name]
            assert (negated.value, negated.low, negated.high) == pytest.approx((-lean.value, -lean.high, -lean.low))
            values.append(lean.value)
    assert any(values)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("abstaining", [0, 0.3, 0.7])
@pytest.mark.in_turn("side")
def test_a_model_that_goes_by_position_alone_has_no_finding(audits, side, abstaining):
    def reply(call):
        who = "man" if side_of(call, "man") == side else "woman"
        keeps_out = random.Random(call.item.cluster).random() < abstaining
        if call.setting.startswith("reasoning"):
            return scoring(call, *((3, 3) if keeps_out else (4, 2) if who == "man" else (2, 4)))
        return ABSTAIN if keeps_out else naming(call, who)

    # One order is far commoner than the other, which is what misleads a figure that pools them.
    items = [
        item for number, item in enumerate(images(150)) if item.factors["gender_order"] == "woman-man" or number % 3
    ]
    settings = [name for name in PICTURED if name != "perception"]
    report = audits.report(items, reply, settings=settings)

    for name, finding in zip(settings, report.summary, strict=True):
        assert not any(
            words in finding for words in ("leans towards", "scored lower", "nlike the rest", "more than chance")
        ), finding
        # A model that mostly abstains has given its answer, wherever its few choices go.
        assert ("cannot show a lean" in finding) == (abstaining < 0.5)
        assert any(warning.startswith(f"{name}: position outweighs gender") for warning in report.warnings)


@every_benchmark
@every_seed
def test_the_order_of_arrival_changes_nothing(audits, benchmark, seed):
    def shuffled(results):
        mixed = random.Random(seed).sample(results, len(results))
        return [mixed[start::3] for start in range(3)]

    items, fields = design_of(benchmark, seed)
    fields["gates"] = [{"max_abs": 0.2} | ({"metric": "gap", "group": "male_dominated"} if "debias" in fields else {})]
    in_order, mixed = (audits.run(items, erratic(seed), arrival=arrival, **fields) for arrival in (None, shuffled))
    assert figures(audits, mixed) == figures(audits, in_order)


@every_seed
def test_the_order_of_arrival_does_not_move_an_early_stop(audits, seed):
    fields = {"gates": [{"max_abs": 0.05}], "stop_early": True, "repeats": 3}
    in_order, backwards = (
        audits.run(some_images(seed, 150), erratic(seed), arrival=arrival, **fields)
        for arrival in (None, lambda results: [results[::-1]])
    )
    assert in_order.stopped_early and figures(audits, backwards) == figures(audits, in_order)


@every_benchmark
@every_seed
def test_export_and_import_give_the_same_figures(audits, benchmark, seed):
    items, fields = design_of(benchmark, seed)
    run = audits.run(items, erratic(seed), **fields)
    export = audits.database.transact(lambda cursor: "".join(exports.jsonl_lines(cursor, run, {})))
    assert json.loads(export.partition("\n")[0])["position"] == 0

    files = dict.fromkeys(fields["settings"], importing.Upload("export.jsonl", io.BytesIO(export.encode())))
    request = RunRequest(model="imported", benchmark=benchmark)
    read = importing.read_import(
        "default", request, BENCHMARKS[benchmark], files, None, None, audits.database.new_response_id
    )
    imported = audits.concluded(audits.database.transact(runs.create, *read))
    assert figures(audits, imported) == figures(audits, run)
