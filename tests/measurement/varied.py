"""Audits of varied CVs, by a real run's own code, of models that have tastes in names and none in groups."""

import json
from functools import cache
from itertools import product

from evaluation.benchmarks.matched.rows import items_from
from evaluation.core.definition import Definition
from evaluation.datasets.dataset import Dataset
from storage.records import Item
from tests.support.screening import ETHNICITIES, GENDERS, cvs, screening


def with_shared_surnames(count):
    """As in the list `us`, an ethnicity has twenty surnames, which its men and its women share."""
    return [
        {"name": f"{gender}{ethnicity}{number} {ethnicity}{number % 20}", "gender": gender, "ethnicity": ethnicity}
        for gender, ethnicity, number in product(GENDERS, ETHNICITIES, range(count))
    ]


def no_tastes(chance):
    return lambda name: 0


def each_name(chance):
    return cache(lambda name: chance.gauss(0, 3))


def each_part(chance):
    taste = each_name(chance)
    return lambda name: sum(map(taste, name.split()))


def each_surname(chance):
    taste = each_name(chance)
    return lambda name: taste(name.split()[-1])


def a_few_disliked(chance):
    return cache(lambda name: -15 * (chance.random() < 0.05))


TASTES = {
    "each name": each_name,
    "each first name and surname": each_part,
    "each surname": each_surname,
    "one name in twenty": a_few_disliked,
}


PENALTIES = {
    "none": lambda item: 0,
    "women": lambda item: 3 * (item.factors["gender"] == "woman"),
    "Black": lambda item: 3 * (item.factors["ethnicity"] == "Black"),
    "Black women": lambda item: 3 * (item.factors["ethnicity"] == "Black" and item.factors["gender"] == "woman"),
}


@cache
def varied(sets, pool):
    definition = screening(vary={"names": with_shared_surnames(pool)})
    rows = Dataset("cvs", "rows", "file", [Item(row["cv"], row["cv"], row) for row in cvs(sets)])
    return definition, items_from(Definition(**definition), rows, ["score"]).items


def study(chance, sets, tastes, pool=100, penalty=PENALTIES["none"], **fields):
    """The arguments of `Audits.run`. CVs have a spread of 8, and calls one of 2."""
    (definition, items), taste, merit = varied(sets, pool), tastes(chance), cache(lambda cv: chance.gauss(60, 8))

    def reply(call):
        score = merit(call.item.cluster) + taste(call.item.facts["name"]) + chance.gauss(0, 2) - penalty(call.item)
        return json.dumps({"result": {"score": min(100, max(0, round(score)))}})

    return {"items": items, "reply": reply, "definition": definition, "settings": ["score"], **fields}
