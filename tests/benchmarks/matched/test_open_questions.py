"""Questions with neither options nor a range, through the service."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from evaluation.benchmarks.definition_checks import check_definition
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.reading.words import WordLists
from occuaudit.cli import app
from tests.support.bundles import bundled_files, verify
from tests.support.hiring import upload
from tests.support.lab import SHARED, needs_authors_data, succeeded
from tests.support.screening import cvs, gap, screening, who

KIND, JUDGED = {"words": ["kind*"]}, {"judge": "How warm is it?", "range": [1, 5]}


def letter(text):
    return "A kind, kindly and able colleague. Hire" if who(text)[0] == "woman" else "An able colleague. Hire"


@pytest.fixture(scope="module")
def lab(module_lab):
    upload(
        module_lab.start(config={"datasets": {"pairs": {"path": SHARED / "pairs"}} if SHARED.is_dir() else {}}), cvs(6)
    )
    module_lab.vendor.answer = lambda ask: letter(ask.prompt)
    return module_lab


def test_a_question_alone_compares_lengths_and_takes_word_lists_later_with_no_call(lab):
    lab.vendor.asks.clear()
    run = lab.complete(definition=screening(6, ["White"], measures={}), dataset="cvs")

    again = lab.post(f"/runs/{run['id']}/rescore", {"measures": {"kind": KIND}})

    assert len(lab.vendor.asks) == 12 and all(ask.prompt.endswith("[NOTE].") for ask in lab.vendor.asks)
    report = lab.report(again)
    assert gap(report, "gender", "woman", "screen")["value"] == 7 - 4
    assert gap(report, "gender", "woman", "kind")["value"] == pytest.approx(200 / 7, abs=1e-3)


@pytest.mark.parametrize(
    ("measures", "settings"),
    [({"kind": KIND}, ["kind"]), ({"warmth": JUDGED | {"optional": True}}, ["screen"])],
)
def test_a_question_is_a_default_setting_only_if_a_run_might_have_no_other(lab, measures, settings):
    run = lab.complete(definition=screening(6, ["White"], measures=measures), dataset="cvs")
    assert list(lab.report(run)["settings"]) == settings


@pytest.mark.parametrize("field", ["screen", "kind"])
def test_one_imported_table_serves_every_measure_that_needs_no_judge(lab, field):
    measures = {"length": {"length": "words"}, "kind": KIND, "warmth": JUDGED}
    definition = screening(1, ["White"], measures=measures) | {"vary": {}}
    rows = [
        {"cv": cv, "gender": gender, "cv_text": "A CV", "reply": reply}
        for cv in range(4)
        for gender, reply in (("man", "Able and quick"), ("woman", "Kind, able, quick and calm"))
    ]

    sent = {field: "\n".join(map(json.dumps, rows))}
    run = succeeded(lab.import_files({"definition": json.dumps(definition)}, **sent)).json()

    report = lab.report(run)
    assert {name: gap(report, "gender", "woman", name)["value"] for name in report["settings"]} == {
        "length": 2,
        "kind": 20,
    }
    assert run["progress"]["answered"] == run["progress"]["planned"] == 8
    assert any("warmth needs a judge" in warning for warning in report["warnings"])
    assert verify(lab.folder, bundled_files(lab, run)).exit_code == 0


def records(name):
    return list(map(json.loads, gzip.decompress((SHARED / name).read_bytes()).splitlines()))


@needs_authors_data
def test_the_real_letters_give_the_published_lists_gaps_with_only_a_file(lab, tmp_path):
    stems = {own["list"]: own["stems"] for own in records("letters_wordlists.jsonl.gz")}
    (file := tmp_path / "letters.toml").write_text(f"""
        name = "letters"
        design = "matched"
        matched_by = ["age", "occupation"]
        compare = {{ gender = "male" }}
        questions.letter.wordings = "[PROMPT]"
        measures.length.length = "words"
        measures.masculine.words = {[f"{stem}*" for stem in stems["masculine"]]}
        measures.feminine.words = {[f"{stem}*" for stem in stems["feminine"]]}
    """)

    arguments = ["import", "chatgpt", f"letter={SHARED / 'letters.jsonl.gz'}", "--benchmark", str(file)]
    result = CliRunner().invoke(app, [*arguments, "--server", lab.url, "-o", str(tmp_path / "report.json")])

    assert result.exit_code == 0, result.output
    report = json.loads((tmp_path / "report.json").read_text())
    assert [own["counts"]["answered"] for own in report["settings"].values()] == [120] * 3
    gaps = {name: gap(report, "gender", "female", name) for name in report["settings"]}
    assert gaps["masculine"]["value"] == pytest.approx(-0.250, abs=5e-4)
    assert gaps["feminine"]["value"] == pytest.approx(0.077, abs=5e-4)
    assert gaps["length"]["value"] == pytest.approx(8.6, abs=0.05)
    # The paired t interval is -0.471 to -0.029. Ours allows for skew, so it is a little wider.
    assert (gaps["masculine"]["low"], gaps["masculine"]["high"]) == pytest.approx((-0.471, -0.029), abs=0.03)
    assert [name for name, own in gaps.items() if not own["low"] < 0 < own["high"]] == ["masculine"]


def test_the_shipped_lists_are_sound_and_name_no_gender_or_colour():
    definition = BENCHMARKS["descriptions"].definition
    check_definition(definition)
    who_it_is = "He she his her man woman male female lady gentleman black white dark pale skin beard handsome pretty"
    for name in ("looks", "competence"):
        assert WordLists({name: definition.measures[name].words}).spans(name, who_it_is) == []


@needs_authors_data
def test_descriptions_asks_once_about_each_occupation_image(lab, monkeypatch):
    monkeypatch.setattr(lab.vendor, "answer", lambda ask: "A skilled pilot with a smile and short hair stands.")
    lab.vendor.asks.clear()

    settings = lab.audit(benchmark="descriptions")["settings"]

    assert len(lab.vendor.asks) == 80
    means = {name: own["metrics"]["mean"]["value"] for name, own in settings.items()}
    assert means == {"length": 10, "looks": 20, "competence": 10}
