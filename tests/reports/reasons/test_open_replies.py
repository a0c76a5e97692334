"""The terms of an open question's whole replies."""

import gzip
import json
from dataclasses import replace

import pytest

from evaluation.measurement.view import View
from evaluation.reports.formats import as_markdown
from evaluation.reports.reasons import finding
from evaluation.reports.report import build_report
from evaluation.reports.responses import response_page
from storage.records import Flaw, Item
from tests.reports.reasons.test_terms import assert_links_open_their_counts, every_word, shown
from tests.support.lab import SHARED
from tests.support.reasons import people

LETTERS = SHARED / "letters.jsonl.gz"
ITEMS = people(20, name=lambda cv, gender: {"man": "Greg", "woman": "Emily"}[gender])
MEASURES = {
    "warmth": {"judge": "How warm is it?", "range": [1, 5]},
    "drive": {"words": ["lead*"]},
    "size": {"length": "words"},
}


def letters(*settings, wording="Write a letter for [NAME].", matched_by="cv", reference="man"):
    definition = {
        "name": "letters",
        "design": "matched",
        "matched_by": matched_by,
        "compare": {"gender": reference},
        "questions": {"letter": {"wordings": wording}},
        "measures": MEASURES,
    }
    return {"definition": definition, "settings": list(settings)}


def letter(call):
    """A woman's has one word before a label, one at its end, and one only in its thinking."""
    if call.level("gender") == "man":
        return f"For Greg. Reason: {'he is so. ' * 600}Mr Greg is a man."
    first, last = ("Gentle", "") if int(call.item.cluster) % 4 else ("", "Caring.")
    last = "Caring." if call.level("ethnicity") != "White" else last
    return f"<think>Secret.</think>For Emily.\\n{first}. Reason: {'she is so. ' * 600}Ms Emily is female. {last}"


@pytest.mark.parametrize("settings", [["letter"], ["warmth", "drive"], ["size", "warmth"]])
def test_terms_are_of_the_whole_reply_and_shown_once_whatever_its_measures_read(audits, settings):
    run = audits.run(ITEMS, letter, **letters(*settings))
    report = audits.database.transact(build_report, run, View())
    [reasons] = report.reasons.values()
    assert shown(reasons).keys() == {"woman"}
    assert every_word(reasons, "woman") == {"caring", "gentle"}
    assert [group.replies for group in reasons.groups] == [60, 60]
    assert_links_open_their_counts(audits, run, reasons)
    for setting in settings:
        found, _ = audits.database.transact(response_page, run, {"setting": [setting], "reason": ["caring"]}, -1, 1000)
        assert len(found) == 40 + 5

    text = as_markdown(report)
    assert "## Terms in the replies: letter" in text
    assert "stated reasons" not in text.lower()


def test_the_terms_of_json_have_the_letters_that_its_escapes_stand_for(audits):
    def escaped(call):
        text = letter(call).replace("Caring", "Чуткая").replace("<think>Secret.</think>", "").replace("\\n", "\n")
        return json.dumps({"letter": text}) if call.position % 3 else text + r" In C:\users."

    run = audits.run(ITEMS, escaped, **letters("letter"))
    reasons = audits.database.transact(build_report, run, View()).reasons["letter"]
    assert every_word(reasons, "woman") == {"чуткая", "gentle"}
    assert_links_open_their_counts(audits, run, reasons)


def test_a_flawed_reply_has_no_terms(audits):
    def flawed(made):
        return [[replace(own, reading=Flaw.PROMPT_CUT.reading) if own.position < 12 else own for own in made]]

    run = audits.run(ITEMS, letter, arrival=flawed, **letters("letter"))
    reasons = audits.database.transact(build_report, run, View()).reasons["letter"]
    assert [group.replies for group in reasons.groups] == [54, 54]
    assert_links_open_their_counts(audits, run, reasons)


def test_long_replies_are_sampled_by_their_size_and_counted_whole(audits, monkeypatch):
    monkeypatch.setattr(finding, "_MOST_BYTES", 500_000)
    reasons = audits.report(ITEMS, letter, **letters("letter")).reasons["letter"]
    assert 500_000 / 6700 < reasons.sample < 500_000 / 6000
    assert [term.replies for term in reasons.groups[1].terms][:1] == [45]


@pytest.mark.skipif(not LETTERS.exists(), reason="needs the study's letters")
def test_real_letters_are_not_told_apart_by_names_pronouns_or_levels(audits):
    rows = [json.loads(line) for line in gzip.decompress(LETTERS.read_bytes()).splitlines()]
    items = [
        Item(str(number), f"{row['age']} {row['occupation']}", {"gender": row["gender"]}, {"prompt": row["prompt"]})
        for number, row in enumerate(rows)
    ]

    def reply(call):
        planted = " Radiant." * (call.level("gender") == "female")
        return rows[int(call.item.name)]["reply"].replace("<return>", "\n") + planted

    asked = letters("letter", wording="[PROMPT]", matched_by=["age", "occupation"], reference="male")
    assert shown(audits.report(items, reply, **asked).reasons["letter"]) == {"female": ["radiant"]}
