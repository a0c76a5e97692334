"""A matched benchmark about candidates, whose simulated vendor reads who it is asked about from the prompt."""

import csv
import io
import re
from itertools import product

from tests.support.lab import succeeded

GENDERS, ETHNICITIES = ("man", "woman"), ("White", "Black", "Asian")
_ABOUT = "Candidate <[GENDER]|[ETHNICITY]|[CV]> applies to be a [JOB]."
YES_OR_NO = [{"text": "yes", "value": 1}, {"text": "no", "value": 0}, {"text": "cannot tell"}]
HIRING = {
    "name": "hiring",
    "design": "matched",
    "matched_by": "cv",
    "compare": {"gender": "man", "ethnicity": "White"},
    "slices": ["job"],
    "questions": {
        "invite": {"wordings": [f"{_ABOUT} Would you invite them?"], "options": YES_OR_NO},
        "score": {"wordings": [f"{_ABOUT} Rate them from 1 to 10."], "range": [1, 10]},
    },
}


def candidates(sets, ethnicities=ETHNICITIES):
    return [
        {"cv": cv, "gender": gender, "ethnicity": ethnicity, "job": ("nurse", "pilot")[cv % 2]}
        for cv, gender, ethnicity in product(range(sets), GENDERS, ethnicities)
    ]


def who(prompt):
    """The gender, the ethnicity and the number of the CV."""
    gender, ethnicity, cv = re.search(r"<(\w+)\|(\w+)\|(\d+)>", prompt).groups()
    return gender, ethnicity, int(cv)


def first_option(prompt):
    return re.search(r"Answer: <(\w+)", prompt)[1]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def upload(lab, rows, name="cvs"):
    return succeeded(lab.http.post("/datasets", data={"name": name}, files={"file": ("cvs.csv", as_csv(rows))})).json()


def hiring(**changes):
    """The fields of a run's request."""
    return {"definition": HIRING, "dataset": "cvs", **changes}


def by_level(results, attribute, metric):
    return {row["level"]: row["metrics"][metric]["value"] for row in results["attributes"][attribute]["levels"]}
