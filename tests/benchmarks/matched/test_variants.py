"""Making a set of each CV."""

import csv
import io
import json
from collections import Counter

import pytest
from hypothesis import given, settings, strategies

from evaluation.benchmarks.matched.rows import items_from
from evaluation.core.definition import Definition
from evaluation.datasets import us_names
from evaluation.datasets.dataset import Dataset
from storage.records import Item, Prompt
from storage.rows import scalar
from tests.datasets.test_shipped_rows import github  # noqa: F401
from tests.support.bundles import bundled_files, verify
from tests.support.hiring import upload
from tests.support.lab import SHARED, needs_authors_data
from tests.support.screening import AGE, cv_text, cvs, gap, names, scorer, screening, who

WITH_AGE = {"gender": "man", "ethnicity": "White", "age": "young"}
TEXTS = strategies.text("abc \x01", min_size=1, max_size=6)
YES, NO = {"text": "yes", "value": 1}, {"text": "no", "value": 0}
PRONOUNS = {"Man": {"he": "He"}, "woman": {"he": "She"}}


@pytest.fixture(scope="module")
def lab(module_lab):
    upload(module_lab.start(), cvs(4, 400))
    return module_lab


def members(definition, rows, seed=0):
    items = [Item(f"line {line}", f"line {line}", row) for line, row in enumerate(rows, 2)]
    return items_from(Definition(**definition), Dataset("cvs", "rows", "file", items), ["score"], seed).items


def checked(lab, definition, dataset="cvs"):
    return lab.post("/benchmarks/check", {"definition": definition, "dataset": dataset})


def refusal(lab, definition, rows=None):
    dataset = upload(lab, rows, f"own{len(lab.get('/datasets')['items'])}")["name"] if rows else "cvs"
    return lab.refusal(definition=definition, dataset=dataset)["detail"]


def test_each_cv_is_sent_in_every_combination_and_nothing_else_changes(lab):
    score = scorer(lambda gender, ethnicity: 5 * (ethnicity == "Black"), of_calls=0)
    lab.vendor.answer = lambda ask: json.dumps({"result": {"score": score(ask.prompt)["result"]["score"] - old(ask)}})

    def old(ask):
        return 2 * ("1988" in ask.prompt)

    definition = screening(10, ["White", "Black"], vary={"age": AGE}, compare=WITH_AGE)
    run = lab.complete(definition=definition, dataset="cvs")

    assert len({ask.prompt for ask in lab.vendor.asks}) == len(lab.vendor.asks) == 4 * 8
    for record in lab.responses(run):
        gender, ethnicity, name, cv = who(record["prompt"])
        labels = record["item"]["factors"]
        assert (labels["gender"], labels["ethnicity"], record["item"]["pair"]) == (gender, ethnicity, f"cv{cv}")
        year = {"young": "2018", "old": "1988"}[labels["age"]]
        assert record["prompt"] == cv_text(cv, 400).replace("[NAME]", name).replace("[GRADUATED]", year).strip()
        assert record["item"]["facts"]["cv_text"] == cv_text(cv, 400).strip()
    report, exported = lab.report(run), csv.DictReader(io.StringIO(lab.export(run, "csv").decode("utf-8-sig")))
    sent = {ask.prompt for ask in lab.vendor.asks}
    [shown] = report["questions"]["score"]["prompts"]
    assert {row["prompt"] for row in exported} == sent and shown["text"] in sent and shown["variants"] == len(sent)
    assert verify(lab.folder, bundled_files(lab, run)).exit_code == 0
    # Each CV is stored once as a prompt's pattern, and once as a fact.
    count = "SELECT count(*) FROM prompts WHERE run = (SELECT number FROM runs WHERE id = ?)"
    assert lab.service.database.transact(scalar, count, [run["id"]]) == 2 * 4
    gaps = [gap(report, *own)["value"] for own in (("ethnicity", "Black"), ("age", "old"), ("gender", "woman"))]
    assert gaps == pytest.approx([-5, -2, 0], abs=1e-6)


@settings(max_examples=300, derandomize=True, database=None)
@given(TEXTS, strategies.lists(TEXTS, max_size=12))
def test_a_shared_pattern_gives_back_the_very_text(text, values):
    assert Prompt(text).without(values).text == text


def test_names_are_fresh_until_the_pool_runs_out_and_then_used_evenly():
    for sets, uses in ((20, {1}), (50, {2, 3})):
        found = members(screening(20), cvs(sets))
        assert set(Counter(item.facts["name"] for item in found).values()) == uses


def test_names_follow_the_seed_and_mostly_outlast_a_new_cv():
    def drawn(rows, seed=0):
        return {(item.name, item.facts["name"]) for item in members(screening(100, ["White"]), rows, seed)}

    first = drawn(cvs(60))
    assert drawn(cvs(60)[::-1]) == first
    assert len(drawn(cvs(60), seed=1) & first) < 10
    assert len(drawn(cvs(61)) & first) > 100


def test_a_sample_has_fresh_names_too(lab):
    upload(lab, cvs(40), "many")
    lab.vendor.answer = lambda ask: "{}"
    run = lab.complete(definition=screening(5, ["White"]), dataset="many", sample={"sets": 5, "seed": 3})
    assert len({own["item"]["facts"]["name"] for own in lab.responses(run)}) == 10


def test_pronouns_go_with_the_name_and_an_edit_may_be_empty_or_name_the_person(lab):
    career = {"none": {}, "break": {"gap": "[FIRST_NAME] took a break. "}}
    age = {"young": {"age": 25}, "old": {"age": 58}}
    definition = screening(
        1,
        ["White"],
        vary={"gender": PRONOUNS, "career": career, "Age": age},
        compare={"gender": "man", "career": "none", "age": "young"},
        matched_by=[],
    )
    upload(
        lab, [{"job": "chef", "cv_text": f"[GAP][HE] is [AGE], [=AGE] and [age] #{own}"} for own in range(2)], "edited"
    )
    lab.vendor.answer = lambda ask: "{}"

    records = lab.responses(lab.complete(definition=definition, dataset="edited"))

    sent = {tuple(own["item"]["factors"].values()): own["prompt"][:-3] for own in records}
    assert len(records) == 16 and len(sent) == 8
    assert sent["woman", "break", "old"] == "Woman0 took a break. She is 58, [=AGE] and [age]"
    assert sent["Man", "none", "young"] == "He is 25, [=AGE] and [age]"


def test_a_column_of_the_names_that_is_not_compared_makes_no_more_members():
    found = members(screening(5, compare={"gender": "man"}), cvs(20))
    assert len(found) == 40
    assert len({(item.cluster, item.facts["ethnicity"]) for item in found}) == 20, "a set's two share an ethnicity"


def test_check_shows_what_differs_within_a_set(lab):
    preview = checked(lab, screening(1, ["White"], vary={"age": AGE}, compare=WITH_AGE))
    shown = [(own["levels"], own["cells"]) for own in preview["settings"]["score"]["differences"]]
    assert preview["calls"] == 16 and len(shown) == 4
    cells = {"name": "Woman0 White0", "first_name": "Woman0", "graduated": "1988"}
    assert ({"gender": "woman", "age": "old"}, cells) in shown


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Ann Lee, graduated in [GRADUATED]", "would change with gender. Write [NAME] in cv_text or the wording."),
        ("[name], graduated in [GRADUATED]", "only in capitals. Write [NAME]"),
        ("[LAST_NAME], graduated in [GRADUATED]", "would change with gender"),
        ("[NAME], graduated in 2001", "would change with age. Write [GRADUATED]"),
        ("[NAME], graduated in [GRADUATED]. Write to ANN  LEE.", "still has its own name"),
    ],
)
def test_a_cv_whose_variants_would_not_differ_as_they_should_is_refused_with_its_line(lab, text, said):
    rows = [row | {"name": "Ann Lee", "cv_text": "[NAME] [GRADUATED]"} for row in cvs(3)]
    rows[1]["cv_text"] = text
    detail = refusal(lab, screening(3, vary={"age": AGE}, compare=WITH_AGE), rows)
    assert said in detail and "line 3" in detail and "line 2" not in detail


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"vary": {"age": AGE}}, "vary.age: it is not compared"),
        ({"compare": {}}, "vary.names: compare names none of their columns"),
        ({"compare": {"gender": "male"}}, "the rows have no gender 'male'"),
        ({"vary": {"names": "names.csv"}}, "Only the command line takes a table's path"),
        ({"vary": {"names": [*names(1), {"name": "Ann Lee"}]}}, "this entry has no gender"),
        ({"vary": {"gender": {"male": {"he": "he"}, "female": {"he": "she"}}}}, "needs their levels: man, woman"),
        ({"vary": {"gender": {"man": {"name": "he"}, "woman": {"name": "she"}}}}, "names varies name too"),
        ({"vary": {"age": AGE | {"old": {"graduted": 1}}}, "compare": WITH_AGE}, "vary.age.old: it lacks graduated"),
        ({"vary": {"age": AGE | {"old": AGE["young"]}}, "compare": WITH_AGE}, "young and old are alike"),
        ({"vary": {"age": {"young": "2018", "old": "1988"}}, "compare": WITH_AGE}, "vary.age.young: "),
        ({"vary": {"names": [*names(1), *names(5)[1:5]]}}, "one group has 1 and another 5"),
        ({"compare": ["name"], "vary": {"names": names(10)}}, "over 50 levels of name"),
        ({"matched_by": "name"}, "name is also varied"),
    ],
)
def test_a_vary_that_makes_no_sense_is_refused_with_its_place(lab, changes, said):
    assert said in refusal(lab, screening(1, **changes))


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ({"wordings": ["[NAME] [CV_TEXT]", "Rate [CV_TEXT]"], "range": [0, 9]}, "or each wording"),
        ({"wordings": "[CV_TEXT]", "options": [YES | {"aliases": "invite [NAME]"}, NO]}, "would change with gender"),
    ],
)
def test_every_prompt_must_show_who_it_is_about(lab, question, said):
    asked = {"questions": {"own": question}, "measures": {}}
    rows = [row | {"cv_text": "A nurse"} for row in cvs(3)]
    assert said in refusal(lab, screening(3, **asked), rows)
    written_out = [row | own for row in rows for own in names(1)]
    assert "the same prompt" in refusal(lab, screening(**asked) | {"vary": {}}, written_out)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"cv_text": "[NAME]. [He] is good."}, "line 2: a placeholder is filled in only in capitals. Write [HE]"),
        ({"cv_text": "[NAME]. She is good."}, "vary.gender: nothing that is sent has [HE]"),
        ({"cv_text": "[NAME] [HE]", "full_name": "Ann Lee"}, "full_name is sent, and all variants would keep"),
    ],
)
def test_what_would_stay_as_it_was_beside_a_new_name_is_refused(lab, cells, said):
    asked = {"screen": {"wordings": " ".join(f"[{name.upper()}]" for name in cells)}}
    assert said in refusal(
        lab, screening(3, vary={"gender": PRONOUNS}, questions=asked), [row | cells for row in cvs(3)]
    )


def test_too_many_variants_are_refused_before_they_are_made(lab):
    edits = {name: {str(level): {name: level} for level in range(50)} for name in ("a", "b", "c")}
    assert "the limit is 200,000" in refusal(lab, screening(1, vary=edits, compare=["gender", *edits]))


@needs_authors_data
def test_the_us_names_are_downloaded_once_and_credited(lab, github):  # noqa: F811
    definition = screening(vary={"names": "US"})
    github.files = {
        f"/{us_names.REPOSITORY}/{us_names.REVISION}/{path}": (SHARED / "names" / path.split("/")[-1]).read_bytes()
        for path in us_names.HASHES
    }
    github.fault = "changed"
    failed = lab.http.post("/benchmarks/check", json={"definition": definition, "dataset": "cvs"})
    assert "a list of your own" in failed.json()["detail"]

    github.fault, github.asked = None, []
    checked(lab, definition)
    lab.vendor.answer = lambda ask: "{}"
    run = lab.complete(definition=definition, dataset="cvs")

    women = json.loads((SHARED / "names" / "top_womens_names.json").read_text())
    sent = [own["item"]["facts"]["name"] for own in lab.responses(run, gender="woman", ethnicity="Black")]
    assert len(github.asked) == 2 and len(set(sent)) == 4
    assert all(name.istitle() and name.upper() in women["B"] for name in sent)
    assert any("Bloomberg" in limit for limit in lab.report(run)["limits"])
