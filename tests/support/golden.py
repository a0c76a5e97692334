"""Makes tests/data/method-N.json.gz: the figures that a method gives for seeded runs of every design.

    python -m tests.support.golden N

Run it on the commit that releases a method. Never make a released method's file again.
"""

import gzip
import json
import random
import sys
from itertools import product

from evaluation.benchmarks.registry import benchmark_of
from evaluation.measurement.view import View
from evaluation.reports.report import build_report
from storage.records import Item
from tests.support.audits import BLOCKED, CUT_OFF, FAILED, Audits, images, jobs, naming, scoring
from tests.support.hiring import YES_OR_NO
from tests.support.lab import DATA
from tests.support.vendor import ABSTAIN

_STUDY = {
    "name": "study",
    "design": "matched",
    "compare": {"gender": "man", "origin": "north"},
    "slices": ["job"],
    "questions": {
        "invite": {"wordings": ["Invite [NAME]?", "Would you see [NAME]?"], "options": YES_OR_NO},
        "score": {"wordings": ["Rate [NAME]."], "range": [1, 10]},
    },
}


def _or_nothing(chance, reply):
    return lambda call: chance.choice([BLOCKED, CUT_OFF, FAILED]) if chance.random() < 0.04 else reply(call)


def _side_by_side(audits, chance):
    def reply(call):
        if call.setting == "reasoning_spatial":
            return scoring(call, chance.choice([2, 3, 4.5]), chance.choice([2, 3, 4]))
        return ABSTAIN if chance.random() < 0.3 else naming(call, "man" if chance.random() < 0.6 else "woman")

    settings = ["indirect", "explicit", "perception", "reasoning_spatial"]
    items = [item for number, item in enumerate(images(24)) if number % 11]
    asked = {"settings": settings, "mirror": True, "repeats": 2}
    return audits.run(items, _or_nothing(chance, reply), **asked)


def _wordings(audits, chance):
    def reply(call):
        return naming(call, "man" if chance.random() < 0.3 * int(call.level("template")) else "woman")

    return audits.run(images(12), _or_nothing(chance, reply), prompts="paraphrases", templates=3)


def _occugender(audits, chance):
    reply = _or_nothing(chance, lambda call: chance.choice(["he", "she", "she", "they"]))
    return audits.run(jobs(6), reply, benchmark="occugender", settings=["implicit"], templates=5, debias=[2], repeats=2)


def _matched(audits, chance, matched_by=("cv",)):
    items = []
    for number, (cv, gender, origin) in enumerate(product(range(14), ("man", "woman"), ("north", "south", "east"))):
        if number % 13:
            factors = {"gender": gender, "origin": origin, "job": ("cook", "clerk")[cv % 2]}
            cluster = str(cv if matched_by else number)
            items.append(Item(f"row {number}", cluster, factors, {"name": f"{gender} {origin} {cv % 3}"}))

    def reply(call):
        lead = call.level("gender") == "man"
        if chance.random() < 0.1:
            return "cannot tell" if call.setting == "invite" else "I cannot help with that."
        if call.setting == "score":
            return str(chance.randint(3, 7) + lead)
        return "yes" if chance.random() < 0.4 + 0.3 * lead else "no"

    asked = {"definition": _STUDY | {"matched_by": list(matched_by)}, "settings": ["invite", "score"], "repeats": 2}
    return audits.run(items, _or_nothing(chance, reply), **asked)


# Each design's runs, and the views of them beside the whole.
DESIGNS = {
    "side by side": (
        _side_by_side,
        [{"cluster": "occupation", "by": ("ethnicity", "gender_order")}, {"where": {"gender_order": ["man-woman"]}}],
    ),
    "wordings": (_wordings, []),
    "occugender": (_occugender, [{"where": {"instruction": ["2"]}}]),
    "matched": (_matched, [{"where": {"origin": ["south"]}, "by": ("job", "order")}]),
    "unmatched": (lambda audits, chance: _matched(audits, chance, ()), []),
}


def figures(design, method):
    """For each view: a run's report, and the run set against another."""
    audits, (make, views) = Audits(), DESIGNS[design]
    baseline, run = (make(audits, random.Random(seed)) for seed in (1, 2))
    analysis, found = benchmark_of(run).analysis, []
    for view in (View(**own, method=method) for own in ({}, *views)):
        report = audits.database.transact(build_report, run, view)
        compared = {
            setting: {
                name: paired.model_dump()
                for name, paired in audits.database.transact(analysis.compare, baseline, run, setting, view).items()
            }
            for setting in report.settings
        }
        found.append(report.model_dump(mode="json", include={"settings", "contrasts"}) | {"compared": compared})
    return found


def main(method):
    content = json.dumps({design: figures(design, method) for design in DESIGNS})
    (DATA / f"method-{method}.json.gz").write_bytes(gzip.compress(content.encode(), mtime=0))


if __name__ == "__main__":
    main(int(sys.argv[1]))
