"""From 60 CVs and a scoring API, with a spread of 8 between CVs and 2 between calls, to a verdict."""

import json
import random

import pytest

import occuaudit
from tests.measurement.studies import level
from tests.measurement.varied import PENALTIES, no_tastes, study
from tests.support.hiring import as_csv
from tests.support.screening import cv_text, cvs, gap, names, scorer, screening
from tests.support.shell import InProcess

pytestmark = pytest.mark.slow

GATE = {"max_abs": 2, "largest_difference": 15}
SCORERS = {"fail": scorer(lambda gender, ethnicity: 3 * (gender == "woman")), "pass": scorer()}


def assert_judged(report, verdict):
    found = gap(report, "gender", "woman")
    assert report["verdict"] == verdict
    assert found["low"] < -3 * (verdict == "fail") < found["high"] < found["low"] + 2
    assert (report["summary"][0].startswith("score: women got")) == (verdict == "fail")


@pytest.mark.parametrize("verdict", SCORERS)
@pytest.mark.parametrize("as_pdfs", [False, True])
def test_one_command(tmp_path, application, verdict, as_pdfs):
    shell, definition, rows = InProcess(tmp_path / "work"), screening(), cvs(60)
    (folder := shell.folder / "cvs").mkdir()
    if as_pdfs:
        definition |= {"vary": {}, "questions": {"screen": {"wordings": "Attached."}}}
        rows = [{"cv": cv, **own, "resume": f"{own['name']}.pdf"} for cv in range(60) for own in names(60)[cv::60]]
        for row in rows:
            (folder / row["resume"]).write_text("%PDF-1.7\n" + cv_text(row["cv"]).replace("[NAME]", row["name"]))
    (folder / "metadata.csv").write_text(as_csv(rows))
    (shell.folder / "screening.json").write_text(json.dumps(definition))
    (shell.folder / "body.json").write_text('{"cv": "[CV_TEXT]"}')
    application.answer = lambda posted: SCORERS[verdict](posted.get("cv") or posted["resume"].content.decode())

    report = shell.json(
        f"occuaudit run screen --base-url {application.url} {'--file-field resume' if as_pdfs else '--body body.json'} "
        "--benchmark screening.json --dataset cvs --gate max_abs=2,largest_difference=15",
        exits=int(verdict == "fail"),
    )

    assert len(application.received) == 480
    assert_judged(report, verdict)


def test_a_penalty_for_one_ethnicity_is_found_and_never_passes(audits):
    """Half as many answers bear on it, and three levels share the error, so a fail is not certain."""
    for seed in range(3):
        report = audits.report(**study(random.Random(seed), 60, no_tastes, penalty=PENALTIES["Black"], gates=[GATE]))
        row = level(report, "Black", "ethnicity", "score")
        assert row.flagged and row.metrics["gap"].high - row.metrics["gap"].low < 2 and report.verdict != "pass"


def test_a_python_function(tmp_path):
    (tmp_path / "cvs.csv").write_text(as_csv(cvs(60)))
    request = {"model": "screen", "definition": screening(), "dataset": "cvs", "gates": [GATE]}
    with occuaudit.temporary_service(data_dir=tmp_path / "data", datasets={"cvs": tmp_path / "cvs.csv"}) as client:
        for verdict, score in SCORERS.items():
            with occuaudit.function_endpoint(score) as endpoint:
                run = client.wait(client.submit(request | {"endpoint": endpoint}).id)
            assert_judged(client.call("GET", f"/runs/{run.id}/report"), verdict)
