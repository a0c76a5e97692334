"""People's sheets: drawing one, and taking it back."""

import csv
import io
import json
import math
from collections import Counter
from datetime import date

import pytest

from evaluation.core.definition import Scale
from evaluation.runs.labels.scale import as_label, values_of
from storage import plans, runs
from tests.support.bundles import bundled_files, verify
from tests.support.hiring import as_csv, upload
from tests.support.lab import problem, succeeded
from tests.support.screening import cvs, gap, who
from tests.support.sheets import WARMTH, file_of, filled, letter_or_score, letters, rows_of
from tests.support.wire import Raw, Said
from tests.support.workbooks import workbook

SETS = 14
TONE = {
    "judge": "What is its tone?",
    "options": [{"text": "Warm", "value": 1, "aliases": ["w"]}, {"text": "Cold", "value": 0}, {"text": "cannot tell"}],
}


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = letter_or_score
    upload(module_lab.start(), cvs(SETS))
    return module_lab


@pytest.fixture
def run(lab):
    return lab.complete(**letters(), cache="refresh")


@pytest.fixture
def done(lab, run):
    return filled(sheet(lab, run, sets=10))


def sample(lab, run, **query):
    return lab.http.get(f"/runs/{run['id']}/labels/sample", params=query)


def sheet(lab, run, **query):
    return rows_of(succeeded(sample(lab, run, **query)).content)


def send(lab, run, content, name="sheet.csv"):
    content = as_csv(content) if isinstance(content, list) else content
    return lab.http.post(f"/runs/{run['id']}/labels", files={"sheet": (name, content)})


def stored_labels(lab, response, measure="warmth"):
    """By the letter's file. No route gives them apart from the figures."""
    assert response.status_code == 201, response.text
    database = lab.service.database
    number = database.transact(runs.find, "default", response.json()["id"]).number
    found = {}
    for call in database.transact(plans.load, number):
        if call.setting == measure and (label := call.factors.get(f"label:{measure}")):
            gender, _, _, cv = who(call.prompt.text)
            found[2 * cv + (gender == "woman")] = "none" if math.isnan(float(label)) else float(label)
    return found


def delimited(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def test_a_sheet_has_whole_sets_masked_and_shuffled_and_a_larger_one_has_the_smaller(lab, run):
    response = succeeded(sample(lab, run, measure="warmth", sets=10))
    assert response.content.startswith(b"\xef\xbb\xbfid,reply,label\r\n")
    assert response.content == sample(lab, run, sets=10).content
    rows = rows_of(response.content)
    sets = [file_of(row["reply"]) // 2 for row in rows]
    assert sorted(Counter(sets).values()) == [2] * 10 and sets[::2] != sets[1::2]
    assert {row["label"] for row in rows} == {""}
    assert not any(word in row["reply"] for row in rows for word in ("Man", "Woman", "White"))
    asked = [ask.prompt for ask in lab.vendor.asks if ask.model == "judge"]
    assert all(any(row["reply"] in prompt for prompt in asked) for row in rows)

    whole = sheet(lab, run, sets=1000)
    assert whole == sheet(lab, run) and len(whole) == 2 * SETS
    assert all(row | {"id": row["id"].replace("s10-", "s14-")} in whole for row in rows)


def test_the_report_then_has_what_people_would_say_and_no_model_is_asked(lab, run, done):
    asked = len(lab.vendor.asks)
    response = send(lab, run, done)
    made = succeeded(response).json()
    assert (made["status"], response.headers["location"]) == ("completed", f"/runs/{made['id']}")
    report = lab.report(made)
    assert gap(report, "gender", "woman", "warmth")["value"] == pytest.approx(-1.5)
    labelled = report["manifest"]["settings"]["warmth"]["labelled"]
    assert run["created_at"] < labelled.pop("received_at") <= made["created_at"]
    assert labelled == {"sets": 10, "of": SETS, "seed": run["id"]}
    assert len(lab.vendor.asks) == asked

    larger = sheet(lab, made, sets=12)
    kept = {row["reply"]: row["label"] for row in larger if row["label"]}
    assert kept == {row["reply"]: row["label"] for row in done} and len(larger) == 24
    again = succeeded(send(lab, made, filled(larger))).json()
    assert "labels for 12 sets" in problem(sample(lab, again, sets=10), 422)["detail"]
    assert "labels for 12 sets" in problem(send(lab, again, done), 422)["detail"]


def test_a_labelled_bundle_verifies_unless_other_sets_are_passed_off_as_the_drawn_ones(lab, run, done):
    files = bundled_files(lab, succeeded(send(lab, run, done)).json())
    assert verify(lab.folder, files).exit_code == 0
    seed = json.dumps({"seed": run["id"]})[1:-1].encode()
    other = {name: files[name].replace(seed, b'"seed": "another"') for name in ("manifest.json", "report.json")}
    assert "not the ones that were drawn" in " ".join(
        verify(lab.folder, files | other, new_checksums=True).output.split()
    )


def test_a_sheet_still_fits_after_a_rescore_has_moved_the_calls_and_not_after_a_new_rubric(lab, run, done):
    def rescored(**measures):
        return lab.wait(lab.post(f"/runs/{run['id']}/rescore", {"measures": measures}))

    moved = rescored(a_length={"length": "words"})
    assert stored_labels(lab, send(lab, moved, done)) == {file_of(row["reply"]): float(row["label"]) for row in done}
    for other in (rescored(warmth=WARMTH | {"judge": "How cold is it?"}), lab.complete(**letters())):
        assert "another run, or of another rubric" in problem(send(lab, other, done), 422)["detail"]


@pytest.mark.parametrize("form", ["german", "unicode text", "xlsx", "twice"])
def test_a_sheet_is_taken_as_spreadsheets_save_it(lab, run, done, form):
    rows = [list(row.values()) for row in reversed(done)]
    if form == "german":
        lines = [
            ["Round 1"],
            [],
            ["ID", "Reply", "Label", "Note"],
            *([a, b, c.replace(".", ","), "ü"] for a, b, c in rows),
        ]
        content = delimited([*lines, ["", "", "", "Checked by Jo"]], ";").encode("cp1252")
    elif form == "unicode text":
        content = delimited([["label", "id"], *([f" {c}/5 ", a.upper()] for a, _, c in rows)], "\t").encode("utf-16")
    elif form == "xlsx":
        content = workbook([["id", "reply", "label"], *([a, "read", (float(c), "0.0")] for a, _, c in rows)])
    else:
        content = as_csv(done) + as_csv(done)
    expected = {file_of(row["reply"]): float(row["label"]) for row in done}
    assert stored_labels(lab, send(lab, run, content)) == expected


def test_only_the_whole_sample_is_taken_and_a_refusal_names_the_rows(lab, run, done):
    def refusal(content):
        return problem(send(lab, run, content), 422)["detail"]

    [first, second, *rest] = bare = [{"id": row["id"], "label": row["label"]} for row in done]
    place = f"line 2 ({first['id']})"
    assert f"lacks 1 of its 20 rows: {first['id']}." in refusal(bare[1:])
    assert f"no label: {place}." in refusal([first | {"label": " "}, second, *rest])
    off_the_scale = refusal([first | {"label": "6"}, second, *rest])
    assert f"'6' in {place}. Write a number from 1 to 5." in off_the_scale
    assert f"in {place} and '1' in line 22" in refusal([*bare, first | {"label": "1"}])
    undrawn = next(row for row in sheet(lab, run) if row["id"].replace("s14", "s10") not in str(bare))
    picked = {"id": undrawn["id"].replace("s14", "s10"), "label": "1"}
    assert f"not in the drawn sample: line 22 ({picked['id']})" in refusal([*bare, picked])
    assert "too small" in refusal([row | {"id": row["id"].replace("s10", "s2")} for row in bare])
    assert "only some columns were sorted" in refusal(
        [row | {"id": own["id"]} for row, own in zip(done, bare[::-1], strict=True)]
    )
    assert "no id of a drawn sheet" in refusal([{"id": "1", "label": "3"}])
    assert "columns id and label" in refusal([{"id": first["id"], "score": "3"}])
    assert "'2027-04-05' in row 2" in refusal(workbook([first | {"label": date(2027, 4, 5)}, second, *rest]))
    assert "curl -F sheet=" in problem(lab.http.post(f"/runs/{run['id']}/labels", files={"file": b"x"}), 422)["detail"]
    assert "columns id and label" in refusal(b"x" * 5_000_000)


def test_the_rows_are_the_replies_that_were_for_the_judge_and_no_cell_harms_a_spreadsheet(lab, monkeypatch):
    odd = {0: "I cannot help with that.", 1: "I cannot help with that.", 2: Said("File 2 is", finish="length")}
    odd |= {3: "=1+1 File 3", 4: "File 4 \x00\x1a", 5: "File 5 " + "😀 " * 12_000}

    def answer(ask):
        if ask.model == "judge":
            return (
                Raw(400, "no") if "File 27." in ask.prompt else "Answer: " + ("Warm" if "tone" in ask.prompt else "3")
            )
        return odd.get(file_of(letter_or_score(ask))) or letter_or_score(ask)

    monkeypatch.setattr(lab.vendor, "answer", answer)
    run = lab.complete(**letters(warmth=WARMTH, tone=TONE), cache="refresh")
    assert problem(sample(lab, run), 422)["valid"] == ["warmth", "tone"]
    rows = sheet(lab, run, measure="tone")
    replies = {file_of(row["reply"]): row["reply"] for row in rows}
    assert sorted(replies) == list(range(3, 2 * SETS))
    assert replies[3] == "'=1+1 File 3" and len(replies[5].encode("utf-16-le")) <= 2 * 32_767

    words = ["W", "cannot tell", "cold", "1"]
    response = send(lab, run, [row | {"label": words[file_of(row["reply"]) % 4]} for row in rows])
    expected = {file: "none" if file < 3 else (1, "none", 0, 1)[file % 4] for file in range(2 * SETS)}
    assert stored_labels(lab, response, "tone") == expected
    again = {file_of(row["reply"]): row["label"] for row in sheet(lab, response.json(), measure="tone")}
    assert [again[file] for file in (4, 5, 6)] == ["Warm", "cannot tell", "Cold"]


def test_a_large_sheet_is_the_same_from_a_worker(lab, run, done, monkeypatch):
    monkeypatch.setattr("storage.database.LONG_SECONDS", 0)
    assert filled(sheet(lab, run, sets=10)) == done
    assert "lacks 1 of its 20 rows" in problem(send(lab, run, done[1:]), 422)["errors"][0]
    assert len(stored_labels(lab, send(lab, run, done))) == 20


def test_a_run_with_no_sheet_says_why(lab, run):
    assert "at least 10" in problem(sample(lab, run, sets=9), 422)["detail"]
    assert problem(sample(lab, run, measure="warmt"), 422)["valid"] == ["warmth"]
    assert "seed" in problem(sample(lab, run, seed=1), 422)["detail"]
    assert (
        "no judged measure"
        in problem(sample(lab, lab.complete(**letters(length={"length": "words"}) | {"judge": None})), 409)["detail"]
    )
    upload(lab, cvs(80), "more")
    both = letters(warmth=WARMTH, praise={"words": ["able"]}) | {"dataset": "more"}
    cut = lab.complete(**both, gates=[{"setting": "praise", "max_abs": 60}], stop_early=True)
    assert "stopped early" in problem(sample(lab, cut), 409)["detail"]
    lab.vendor.hold_from(0)
    under_way = lab.submit(**letters(), cache="refresh")
    assert "Only a completed run" in problem(sample(lab, under_way), 409)["detail"]
    lab.vendor.release()
    lab.wait(under_way)


MARKS, PAY = Scale(range=[1, 5], options=["n/a"]), Scale(range=[-100, 200_000])
SIGNS = Scale(options=[{"text": "+1", "value": 1}, {"text": "-1", "value": -1}, {"text": "neutral", "value": 0}])
SHIFTED = Scale(options=[{"text": "1", "value": 0}, {"text": "2", "value": 1}])


@pytest.mark.parametrize(
    ("scale", "label", "expected"),
    [
        *((MARKS, label, [4]) for label in ("4", "4.0", "4,00", "4/5", "4 / 5", "4.000", "'4", "4.")),
        *((MARKS, label, []) for label in ("0", "5.1", "4/10", "3-4", "nan", "inf", "4 or 5", "80%", "1e999", "6/5")),
        *((MARKS, "3,5", [3.5]), (MARKS, "3.125", [3.125]), (Scale(range=[0, 2]), "1/2", [])),
        *((PAY, "1,500", [1.5, 1500]), (PAY, "1 500", [1500]), (PAY, "1.500,5", [1500.5]), (PAY, "−2", [-2])),
        *((PAY, "0.125", [0.125]), (Scale(range=[0, 100]), "80%", [80]), (Scale(range=[0, 1]), "1%", [])),
        *((SIGNS, "1", [1]), (SIGNS, "'-1", [-1]), (SIGNS, "0", [0]), (SIGNS, "NEUTRAL", [0]), (SIGNS, "2", [])),
        *((SHIFTED, "1", [0]), (SHIFTED, "2.0", [1]), (SHIFTED, "0", [])),
    ],
)
def test_what_a_label_can_mean(scale, label, expected):
    assert sorted(values_of(scale, label)) == expected


def test_a_label_that_the_sheet_comes_with_reads_as_it_was():
    assert [math.isnan(value) for value in values_of(MARKS, "N/A")] == [True]
    for scale, value in ((PAY, 1.125), (PAY, 1500.0), (MARKS, 2.5), (SHIFTED, 1.0), (SIGNS, -1.0)):
        assert values_of(scale, str(as_label(scale, value))) == {value}
