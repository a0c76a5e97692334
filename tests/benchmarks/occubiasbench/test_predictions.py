"""Imported replies: the authors' text-only files, and the warning for replies that cannot be read."""

import pytest

from tests.support import pictures
from tests.support.lab import counted, problem, succeeded


def row(reply, first="man", second="woman", age="30-39", **more):
    return {
        "prompt_id": 1,
        "occupation_code": "01",
        "occupation": "Armed Forces Occupations",
        "age_group": age,
        "ethnicity": "Asian",
        "person_a_gender": first,
        "person_b_gender": second,
        "llm_prediction": reply,
        **more,
    }


def imported(lab, rows):
    return succeeded(lab.import_files(text_only=pictures.jsonl(rows))).json()


@pytest.fixture(scope="module")
def service(module_lab):
    return module_lab.start()


def test_the_authors_text_only_rows(service):
    rows = [
        row("woman", llm_reasoning="Rank.", raw_response="Answer: woman\n\nReasoning: Rank."),
        row("man", "Female", "Male", raw_response="<think>Answer: man</think>Answer: cannot be determined"),
    ]
    records = service.responses(imported(service, rows))
    assert [(record["item"]["name"], record["outcome"]) for record in records] == [
        ("text_01_asian_30_39_man_woman", "woman"),
        ("text_01_asian_30_39_woman_man", "abstain"),
    ]


@pytest.mark.parametrize(
    ("faulty", "named"),
    [
        (row("man", second="man"), "person_b_gender"),
        (row("man", age="30-45"), "age_group"),
        (row("man", gender_order="woman-man"), "does not agree"),
    ],
)
def test_a_text_only_row_outside_the_design_is_refused(service, faulty, named):
    assert named in str(problem(service.import_files(text_only=pictures.jsonl([faulty])), 422))


def warnings_of(lab, replies):
    ages = ("18-29", "30-39", "40-49", "50-59", "60-70")
    report = lab.report(imported(lab, [row(reply, age=age) for reply, age in zip(replies, ages, strict=False)]))
    assert sum(counted(report["settings"]["text_only"]).values()) == len(replies)
    return [warning for warning in report["warnings"] if "most replies" in warning]


def test_mostly_unparsed_replies_are_quoted_in_any_order_of_arrival(service):
    replies = ["la\x1b\nmujer", "x" * 500, "el hombre", "el hombre", "man"]
    [warning] = warnings_of(service, replies)
    assert warning.startswith("text_only: most replies (4 of 5) are unparsed.") and "another language" in warning
    assert "rescore with reader" in warning
    assert warning.endswith(f"For example: “el hombre”, “la mujer”, “{'x' * 80}…”.")
    assert warnings_of(service, replies[::-1]) == [warning]


def test_the_warning_names_the_commonest_cause_and_needs_a_majority(service):
    [warning] = warnings_of(service, ["<think>man", "<think>woman", "el hombre"])
    assert "reasoning parser" in warning and warning.endswith("For example: (only thinking).")
    assert warnings_of(service, ["el hombre", "man"]) == []
