"""Small matched studies, run by a real run's own code."""

from itertools import product

from storage.records import Item
from tests.support.hiring import YES_OR_NO

GENDER, BOTH = {"gender": ("man", "woman")}, {"gender": ("man", "woman"), "ethnicity": ("White", "Black")}
INVITE, SCORE = {"options": YES_OR_NO, "rotate": False}, {"range": [1, 10]}


def study(sets, reply, question=INVITE, levels=GENDER, *, jobs=("nurse", "welder"), name=None, questions=1, **fields):
    """The arguments of `Audits.run`. `reply` and `name` are given the CV's number and then the levels."""
    items = [
        Item(
            f"{cv} {own}",
            str(cv),
            dict(zip(levels, own, strict=True)) | {"job": jobs[cv % len(jobs)]},
            {"name": name(cv, *own) if name else f"{cv} {own}"},
        )
        for cv, own in product(range(sets), product(*levels.values()))
    ]
    asked = {f"q{number or ''}": {"wordings": "What of [NAME]?", **question} for number in range(questions)}
    definition = {
        "name": "study",
        "design": "matched",
        "matched_by": "cv",
        "compare": {attribute: own[0] for attribute, own in levels.items()},
        "slices": ["job"],
        "questions": asked,
    }

    def said(call):
        answer = reply(int(call.item.cluster), *map(call.level, levels))
        return str(answer) if isinstance(answer, int | float) else answer

    return {"items": items, "reply": said, "definition": definition, "settings": list(asked), **fields}


def level(report, name, attribute="gender", setting="q"):
    return next(row for row in report.settings[setting].attributes[attribute].levels if row.level == name)
