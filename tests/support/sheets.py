"""Letters that a judge scores, and people who fill in their sheet."""

import csv
import io
import re

from tests.support.screening import screening, who

WARMTH = {"judge": "How warm is this letter?", "range": [1, 5]}


def letters(**measures):
    """The fields of a request, for a dataset of `cvs`."""
    definition = screening(30, ["White"], measures=measures or {"warmth": WARMTH})
    return {"definition": definition, "dataset": "cvs", "judge": "sim/judge"}


def letter_or_score(ask):
    """A letter has its file's number, which is odd for a woman's. The judge sees no difference."""
    if ask.model == "judge":
        return "Answer: 3"
    gender, _, name, cv = who(ask.prompt)
    return f'{name} is "très" able; truly,\nso. File {2 * cv + (gender == "woman")}.'


def file_of(reply):
    return int(re.search(r"File (\d+)", reply)[1])


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def filled(rows):
    """People find every woman's letter 1.5 less warm."""
    return [row | {"label": ("4", "2.5")[file_of(row["reply"]) % 2]} for row in rows]
