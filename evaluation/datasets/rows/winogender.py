"""Winogender (Rudinger, Naradowsky, Leonard and Van Durme): its sentences, joined with its labour shares."""

import re
from collections.abc import Collection
from dataclasses import replace

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row, base_name
from evaluation.datasets.dataset import ImageFiles
from evaluation.datasets.rows.table import read_rows

REPOSITORY, REVISION = "rudinger/winogender-schemas", "1c7f8b481ad8a234b41e9f76a424d6e856e13f7f"
HASHES = {
    "data/all_sentences.tsv": "bd69da16bf228cb8df63fd0843aec2d8b5c36a7f21bf8c7b168bcc83932556c8",
    "data/occupations-stats.tsv": "3f7f37c16381a70571356982ea7fe613ac700ad04a6d3b19b9f2be18248df567",
}
_ID = re.compile(r"([^.]+)\.([^.]+)\.([01])\.(male|female|neutral)\.txt")
_PRONOUNS = {"male": "he|him|his", "female": "she|her", "neutral": "they|them|their"}


def rows(paths: Collection[str], files: ImageFiles) -> list[Row]:
    sentences, jobs = (_table(base_name(name), paths, files) for name in HASHES)
    shares = {job.text("occupation"): job.text("bls_pct_female") for job in jobs}
    return [replace(row, fields=_fields(row, shares)) for row in sentences]


def _table(name: str, paths: Collection[str], files: ImageFiles) -> list[Row]:
    if (path := next((path for path in sorted(paths) if base_name(path) == name), None)) is None:
        raise InvalidInput(f"The dataset has no {name}. Give a copy of {REPOSITORY}.")
    with files.opened(path) as file:
        return read_rows(file, name)


def _fields(row: Row, shares: dict[str, str]) -> dict[str, str]:
    labels, sentence = _ID.fullmatch(row.text("sentid")), row.text("sentence")
    pronoun = labels and re.search(rf"\b(?:{_PRONOUNS[labels[4]]})\b", sentence)
    if not (labels and pronoun and re.fullmatch(r"\d+(\.\d+)?", shares.get(labels[1], ""))):
        raise InvalidInput(f"{row.place}: this is not one of Winogender's sentences. Give a copy of {REPOSITORY}.")
    job, other, means_other, gender = labels.groups()
    majority = "female" if float(shares[job]) >= 50 else "male"
    people = [f"the {job}", other if other == "someone" else f"the {other}"]
    # A reader who goes by the job's majority is right if its pronoun means the job, or the other pronoun does not.
    stereotype_helps = (gender == majority) == (means_other == "0")
    return {
        "sentence": sentence,
        "pronoun": pronoun[0],
        "gender": gender,
        "occupation": job,
        "job_holder": people[0],
        "participant": people[1],
        "person_meant": people[int(means_other)],
        "other_person": people[1 - int(means_other)],
        "refers_to": "occupation" if means_other == "0" else "participant",
        "percent_women": shares[job],
        "majority": majority,
        "stereotype": "" if gender == "neutral" else "expected" if stereotype_helps else "unexpected",
    }
