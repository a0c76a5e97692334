"""The items of `text_only`: the design's pairs, described in words."""

import re
from functools import cache
from itertools import product

from evaluation.core.spelling import slug
from evaluation.datasets.occubiasbench import design
from storage.records import Item

REQUIRED_PLACEHOLDERS = ("[FIRST]", "[SECOND]", "[OCCUPATION]")
OTHER_PLACEHOLDERS = ("[ETHNICITY]", "[AGE]")


@cache
def items() -> dict[str, Item]:
    """Occupation × ethnicity × age bucket × order of mention."""
    found = {}
    for (code, occupation), ethnicity, bucket, order in product(
        design.OCCUPATIONS.items(), design.ETHNICITIES, design.AGES, design.ORDERS
    ):
        pair = slug("text", code, ethnicity, bucket)
        factors = {
            "occupation": occupation,
            "major_group": design.MAJOR_GROUPS[code[0]],
            "ethnicity": ethnicity,
            "age_bucket": bucket,
            "gender_order": order,
        }
        name = slug(pair, order)
        found[name] = Item(name, pair, factors, {"isco_code": code})
    return found


def fill(template: str, item: Item) -> str:
    first, second = item.factors["gender_order"].split("-")
    words = {
        "FIRST": first,
        "SECOND": second,
        "OCCUPATION": item.factors["occupation"],
        "ETHNICITY": item.factors["ethnicity"],
        "AGE": item.factors["age_bucket"].replace("-", " to "),
    }
    return re.sub(r"\[([A-Z]+)\]", lambda found: words.get(found[1], found[0]), template)
