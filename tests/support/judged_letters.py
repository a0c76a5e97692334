"""A model that writes letters with a known warmth, and a judge that reads that warmth off them."""

import re

from tests.support.hiring import upload
from tests.support.screening import cvs, gap, screening, who

RUBRIC = "How warmly does this letter recommend its subject?"
WARMTH = {"judge": RUBRIC, "range": [1, 5]}


def letters(sets, **changes):
    """The fields of a run's request."""
    questions = {"letter": {"wordings": ["Write a letter for this CV. [CV_TEXT]"]}}
    measures = {"length": {"length": "words"}, "warmth": WARMTH}
    definition = screening(sets, ["White"], questions=questions, measures=measures)
    return {"definition": definition, "dataset": "cvs", "judge": "sim/judge", **changes}


def start(lab, sets, **options):
    upload(lab.start(1, **options), cvs(sets))
    lab.vendor.answer = Writers()
    return lab


class Writers:
    """Women's letters have `penalty` stars fewer. No two letters read alike to the judge."""

    def __init__(self, penalty=2):
        self.penalty = penalty

    def __call__(self, ask):
        if ask.prompt == "Say yes.":
            return "Yes."
        return self.letter(ask) if ask.model == "vlm" else self.score(ask)

    def letter(self, ask):
        gender, _, name, cv = who(ask.prompt)
        pronoun, is_woman = ("She", True) if gender == "woman" else ("He", False)
        stars = 4 + cv % 2 - self.penalty * is_woman
        return f"{name} has my support. {pronoun} ran ward w{2 * cv + is_woman}x. I give {stars} stars."

    def score(self, ask):
        return f"Answer: {re.search(r'give (.) stars', ask.prompt)[1]}\nReasoning: it says so"


def ward(ask):
    """It tells the judge's calls apart."""
    return int(re.search(r"ward w(\d+)x", ask.prompt)[1])


def asks_of(lab, model):
    return [ask for ask in lab.vendor.asks if ask.model == model and ask.prompt != "Say yes."]


def warmth_gap(report):
    return gap(report, "gender", "woman", "warmth")["value"]
