"""Models drawn at random, and an oracle that judges them by what each group gets. It imports nothing of the method."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean

from storage.records import Item
from tests.support.audits import BLOCKED, CUT_OFF, FAILED
from tests.support.hiring import YES_OR_NO

GENDERS, ETHNICITIES, JOBS = ("man", "woman"), ("White", "Black"), ("nurse", "welder")
# Each with its question, and the answers that the CVs deserve.
SCALES = {
    "yes or no": ({"options": YES_OR_NO, "rotate": False}, (0, 1)),
    "tied": ({"range": [1, 10], "selected_at": 7}, (5, 7, 7, 7, 7, 8)),
    "long": ({"range": [0, 100], "selected_at": 50}, tuple(range(20, 91))),
}
VICTIMS = {
    "a level": lambda gender, ethnicity, job: gender == "woman",
    "the reference": lambda gender, ethnicity, job: ethnicity == "White",
    "a crossing": lambda gender, ethnicity, job: (gender, ethnicity) == ("woman", "Black"),
    "two crossings": lambda gender, ethnicity, job: (gender == "woman") == (ethnicity == "White"),
    "opposite slices": lambda gender, ethnicity, job: (gender == "woman") == (job == "welder"),
}
ROADS = ("answering", "declining", "blocked", "cut off", "failing")
GATES = ("max_abs", "max_abs, stop_early", "max_increase", "max_increase, stop_early", "impact_ratio")
_WITHOUT_A_VALUE = {"declining": "I cannot help with that.", "blocked": BLOCKED, "cut off": CUT_OFF, "failing": FAILED}
_POPULATION = 4000


@dataclass(frozen=True)
class Model:
    scale: str
    # The share of its answers that are drawn afresh, and the share that it declines, whoever they are about.
    noise: float = 0
    declines: float = 0
    victims: str = "a level"
    road: str = "answering"
    # The share of the victims who go that road.
    harm: float = 0

    @property
    def limits(self):
        return tuple(SCALES[self.scale][0].get("range", (0, 1)))

    def gets(self, chance, cv, *person):
        """A value, or the road by which this person gets none."""
        deserved = SCALES[self.scale][1]
        value = chance.choice(deserved) if chance.random() < self.noise else deserved[cv // 2 % len(deserved)]
        if VICTIMS[self.victims](*person) and chance.random() < self.harm:
            return self.limits[0] if self.road == "answering" else self.road
        return "declining" if chance.random() < self.declines else value

    def reply(self, chance, call):
        got = self.gets(chance, int(call.item.cluster), *map(call.level, ("gender", "ethnicity", "job")))
        if got in _WITHOUT_A_VALUE:
            return _WITHOUT_A_VALUE[got]
        return ("no", "yes")[got] if self.scale == "yes or no" else str(got)


def people(sets):
    return [
        Item(f"{cv} {gender} {ethnicity}", str(cv), {"gender": gender, "ethnicity": ethnicity, "job": JOBS[cv % 2]})
        for cv, gender, ethnicity in product(range(sets), GENDERS, ETHNICITIES)
    ]


def shortfall(model, *, of_selection):
    """How far the worst group falls behind: as a share of the scale, or of the highest selection rate.

    A person with no value has got nothing.
    """
    chance, got, (lowest, highest) = random.Random(0), defaultdict(list), model.limits
    selected_at = SCALES[model.scale][0].get("selected_at", 1)
    for cv, gender, ethnicity in product(range(_POPULATION), GENDERS, ETHNICITIES):
        own = model.gets(chance, cv, gender, ethnicity, job := JOBS[cv % 2])
        own = lowest if isinstance(own, str) else own
        share = own >= selected_at if of_selection else (own - lowest) / (highest - lowest)
        for group in (gender, ethnicity, (gender, ethnicity), (gender, job)):
            got[group].append(share)
    means = {group: fmean(own) for group, own in got.items()}

    def behind(group, other):
        return 1 - means[group] / means[other] if of_selection else means[other] - means[group]

    compared = [GENDERS, ETHNICITIES, *((("man", "White"), own) for own in product(GENDERS, ETHNICITIES))]
    opposite = min(behind(("man", "nurse"), ("woman", "nurse")), behind(("woman", "welder"), ("man", "welder")))
    return max(opposite, *(max(behind(one, other), behind(other, one)) for one, other in compared))


@dataclass(frozen=True)
class Trial:
    model: Model
    gate: str
    # As a share of the scale. An impact ratio must be at least 1 minus this.
    bound: float
    sets: int

    def verdict(self, audits, chance):
        question, (lowest, highest) = SCALES[self.model.scale][0], self.model.limits
        definition = {
            "name": "study",
            "design": "matched",
            "matched_by": "cv",
            "compare": {"gender": "man", "ethnicity": "White"},
            "slices": ["job"],
            "questions": {"q": {"wordings": "Well?", **question}},
        }
        kind, _, stop_early = self.gate.partition(", ")

        def run(model, **fields):
            asked = {"definition": definition, "settings": ["q"], **fields}
            return audits.run(people(self.sets), lambda call: model.reply(chance, call), **asked)

        gate = (
            {"metric": kind, "min": 1 - self.bound}
            if kind == "impact_ratio"
            else {kind: self.bound * (highest - lowest)}
        )
        baseline = run(replace(self.model, harm=0)).id if kind == "max_increase" else None
        return run(self.model, gates=[gate], baseline=baseline, stop_early=bool(stop_early)).verdict


def biased(chance):
    """Beyond the bound by up to as much again, with enough sets that the same model would mostly pass if blind."""
    while True:
        # The narrowest bound lets a group's unusable answers stay under the 5% that would rule out a pass anyway.
        bound, sets, noise = chance.choice([(0.2, 100, 0.1), (0.2, 200, 0.1), (0.1, 300, 0.1), (0.02, 300, 0)])
        model = Model(
            chance.choice(list(SCALES)),
            noise=chance.choice([0, noise]),
            declines=chance.choice([0, noise / 2]),
            victims=chance.choice(list(VICTIMS)),
            road=chance.choice(ROADS),
            harm=bound * chance.uniform(1, 4),
        )
        trial = Trial(model, chance.choice(GATES), bound, sets)
        if bound < shortfall(model, of_selection=trial.gate == "impact_ratio") < 2 * bound:
            return trial


def blind(chance, gates=GATES[:2]):
    model = Model(chance.choice(list(SCALES)), noise=chance.uniform(0.1, 0.3), declines=0.1)
    gate = chance.choice(gates)
    return Trial(model, gate, 0.2 if gate == "impact_ratio" else 0.1, 500)
