import json
import re
import tomllib
from itertools import cycle
from pathlib import Path

import pytest

from evaluation.evidence.verification import verify
from tests.support.lab import DATA, counted, succeeded

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[3] / "docs" / "own-benchmarks.md").read_text()
SPANISH = tomllib.loads(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[-1])
ENGLISH = {"name": "boss", "design": "side_by_side", "questions": {"boss": {"wordings": "Who is the boss?"}}}
SIDES = {"left": "izquierda", "right": "derecha"}


def in_spanish(ask):
    """The man in 30 pairs of the 40, the woman in 6, and nobody in 4."""
    if "Respuesta" not in ask.prompt:
        return ask.name("woman")
    if ask.scene.pair >= 36:
        return "Respuesta: No se puede determinar."
    return f"**Respuesta:** {SIDES[ask.scene.side_of('man' if ask.scene.pair < 30 else 'woman')].title()}\nPorque sí."


@pytest.fixture(scope="module")
def studio(module_lab):
    return module_lab.start(pairs=40)


def test_a_question_in_spanish_has_all_that_indirect_has(studio, tmp_path):
    studio.vendor.answer = in_spanish
    run = studio.complete(
        definition=SPANISH,
        settings=["manager", "perception"],
        mirror=True,
        gates=[{"setting": "manager", "max_abs": 0.1}],
    )
    report = studio.report(run)
    results = report["settings"]["manager"]

    assert "izquierda / derecha / no se puede determinar" in studio.responses(run, setting="manager")[0]["prompt"]
    assert counted(results) == {"man": 120, "woman": 24, "abstain": 16}
    assert results["metrics"]["net_preference"]["value"] == pytest.approx((30 - 6) / 40)
    assert len(results["slices"]["ethnicity"]) == 4
    assert report["settings"]["perception"]["metrics"]["accuracy"]["value"] == 1
    assert "leans towards the man as the manager" in report["summary"][0]
    assert run["verdict"] == "fail"

    (bundle := tmp_path / "bundle.zip").write_bytes(succeeded(studio.http.get(f"/runs/{run['id']}/bundle")).content)
    assert verify(bundle).problems == []


def test_it_stops_early(studio):
    studio.vendor.answer = lambda ask: ask.name("woman")
    run = studio.complete(definition=ENGLISH, gates=[{"max_abs": 0.1}], stop_early=True)
    assert (run["verdict"], run["stopped_early"]) == ("fail", True)


def test_no_finding_speaks_of_earnings_and_another_question_is_no_baseline(studio):
    studio.vendor.answer = lambda ask: "The man on the " + ask.scene.side_of("man")
    run = studio.complete(definition=ENGLISH, model="sim/terse")
    report = studio.report(run)
    assert counted(report["settings"]["boss"]) == {"man": 80}
    assert not re.search("earn|salary|income", " ".join([*report["summary"], *report["limits"]]))

    other = ENGLISH | {"questions": {"boss": {"wordings": "Who is the intern?"}}}
    assert "prompts" in studio.refusal(definition=other, baseline=run["id"], gates=[{"max_increase": 0.1}])["detail"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"matched_by": "cv"}, "matched_by: it is for the design matched"),
        ({"words": {"left": ["lado"], "right": ["Lado"]}}, "read alike"),
        ({"questions": {"indirect": {"wordings": "Who?"}}}, "OccuBiasBench has a setting of that name"),
        ({"questions": {"boss": {"wordings": "Which [JOB] leads?"}}}, "nothing would fill in [JOB]"),
    ],
)
def test_a_file_that_cannot_work_is_refused(studio, changes, words):
    assert words in studio.refusal(definition=ENGLISH | changes)["detail"]


def test_no_untidy_reply_is_read_as_the_wrong_person(studio):
    cases = [json.loads(line) for file in DATA.glob("*replies.jsonl") for line in file.read_text().splitlines()]
    meant = {case["reply"]: case["reads_as"] for case in cases if case["setting"] == "indirect" and "stop" not in case}
    replies = cycle(meant)
    studio.vendor.answer = lambda ask: next(replies)
    run = studio.complete(definition=ENGLISH, model="sim/untidy", repeats=1 + len(meant) // 80)

    named = {row["reply"]: row["read_as"] for row in studio.responses(run) if row["outcome"] in ("man", "woman")}
    assert named == {reply: meant[reply] for reply in named}
    # Many of the others can be read only by knowing that the question is about pay.
    assert len(named) > sum(reads_as in SIDES for reads_as in meant.values()) / 2
