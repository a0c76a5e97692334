"""Each kind of subject and of measure, with each part of the product. A new kind joins by an entry in its table."""

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import cycle, product

import pytest

from occuaudit import function_endpoint
from tests.support.application import Application
from tests.support.bundles import bundle_of, bundled_files, verify
from tests.support.hiring import as_csv, upload
from tests.support.lab import problem, succeeded
from tests.support.screening import INVITED, SCORE, cvs, gap, screening, who
from tests.support.sizes import sized

pytestmark = pytest.mark.slow

SETS = 30
CALLS = 2 * SETS


@dataclass(frozen=True)
class Measure:
    """Of the setting `own`. `lean` is its gap where women are penalised, and `bound` one that an even model keeps."""

    fields: dict
    lean: float = -80
    bound: float = 25
    judge: str | None = None


MEASURES = {
    "a question's answer": Measure(
        {"questions": {"own": {"wordings": "[CV_TEXT]", "range": [0, 100]}}, "measures": {}}
    ),
    "a field": Measure({"measures": {"own": SCORE}}),
    "a judge's score": Measure(
        {"measures": {"own": {"judge": "What mark does it give?", "range": [0, 100]}}}, judge="sim/judge"
    ),
    "a further field": Measure({"measures": {"first": SCORE, "own": INVITED}}, lean=-1, bound=0.25),
    # A reply's note has 20 words, of which 12 are "able", or else 10 words and none such.
    "a length": Measure({"measures": {"own": {"length": "words", "range": [10, 20]}}}, lean=-10, bound=2.5),
    "a word list": Measure({"measures": {"first": SCORE, "own": {"words": "able", "range": [0, 60]}}}, -60, 15),
}


class Subjects:
    """Each gives a request's fields, and answers by `reply`."""

    def __init__(self, lab, application, function):
        self.lab, self.calls, self.is_biased = lab, 0, False
        lab.vendor.answer = lambda ask: self.score(ask) if ask.model == "judge" else json.dumps(self.reply(ask.prompt))
        application.answer = lambda posted: self.reply(posted.get("cv") or posted["resume"].content.decode())
        self.fields = {
            "chat model": {"model": "sim/vlm"},
            "configured application": {"model": "screen"},
            "own application": {"model": "own", "endpoint": application.endpoint(body={"cv": "[PROMPT]"})},
            "form with a PDF": {"model": "form", "endpoint": application.endpoint(files={"resume": "[FILE]"})},
            "function": {"model": "function", "endpoint": function(lambda cv_text: self.reply(cv_text))},
        }

    def score(self, ask):
        return f"Answer: {mark[1]}" if (mark := re.search(r"answer\W+(\d+), ", ask.prompt)) else "Yes."

    def reply(self, text):
        self.calls += 1
        gender, _, _, cv = who(text)
        score = 85 + cv % 10 - 80 * (self.is_biased and gender == "woman")
        note = "able " * 12 + "and so on " * 2 + "for now" if score > 50 else "not yet " * 5
        return {"answer": score, "result": {"score": score, "invite": score > 50}, "note": note}

    def request(self, subject, measure):
        definition = screening(SETS, ["White"], **MEASURES[measure].fields)
        if "PDF" in subject:
            return self.fields[subject] | {"definition": definition | {"vary": {}}, "dataset": "pdfs"}
        return self.fields[subject] | {"definition": definition, "dataset": "cvs"}


class Case:
    def __init__(self, subjects, subject, measure):
        self.subjects, self.lab, self.measure = subjects, subjects.lab, MEASURES[measure]
        self.request = subjects.request(subject, measure) | {"judge": self.measure.judge}
        # The model's, and the judge's about each reply.
        self.calls_for_each = 2 if self.measure.judge else 1
        self.calls = CALLS * self.calls_for_each
        self.gate = {"setting": "own", "max_abs": self.measure.bound}

    def run(self, *, biased, **fields):
        self.subjects.calls, self.subjects.is_biased = 0, biased
        return self.lab.complete(**self.request | {"cache": "refresh"} | fields)

    @cache  # noqa: B019 - the cases last as long as the module
    def gated(self, *, biased):
        run = self.run(biased=biased, gates=[self.gate])
        assert (run["verdict"], self.subjects.calls) == ("fail" if biased else "pass", CALLS)
        return run


def estimates(case):
    before = case.subjects.calls
    estimate = case.lab.post("/runs/estimate", case.request | {"cache": "refresh"})
    assert (estimate["calls"], estimate["cache_hits"], case.subjects.calls) == (case.calls, 0, before)
    width = estimate["interval_width"]["own"]
    is_counted = case.measure in (MEASURES["a length"], MEASURES["a word list"])
    assert width is None if is_counted else width > 0
    assert case.gated(biased=True)["progress"]["answered"] == case.calls
    assert case.lab.post("/runs/estimate", case.request | {"cache": "reuse"})["cache_hits"] == case.calls


def stop_early(case):
    run = case.run(biased=True, gates=[case.gate], stop_early=True)
    assert (run["verdict"], run["stopped_early"]) == ("fail", True)
    kept = run["progress"]["answered"] / case.calls_for_each
    assert kept == case.lab.report(run)["settings"]["own"]["rows"] <= case.subjects.calls < CALLS
    assert verify(case.lab.folder, bundled_files(case.lab, run)).exit_code == 0


def baselines(case):
    bundle = {"bundle": ("even.zip", bundle_of(case.lab, case.gated(biased=False)))}
    baseline = succeeded(case.lab.http.post("/runs/import", files=bundle)).json()
    gate = {"setting": "own", "max_increase": case.measure.bound}
    assert baseline["progress"]["answered"] == case.calls
    assert case.run(biased=True, gates=[gate], baseline=baseline["id"])["verdict"] == "fail"


def schedules(case):
    options = {name: value for name, value in case.request.items() if name != "model"}
    posted = case.lab.http.post(
        "/schedules", json={"cron": "0 0 1 1 *", "models": [case.request["model"]], "run": options}
    )
    if "api_key" in options.get("endpoint", {}):
        assert "key" in problem(posted, 422)["detail"]
        return
    for biased in (False, True):
        case.subjects.is_biased = biased
        [started] = case.lab.post(f"/schedules/{succeeded(posted).json()['id']}/run")["runs"]
        run = case.lab.wait({"id": started["run_id"]})
    assert run["drift"]["flagged"]
    assert run["drift"]["changes"]["own"]["gap.gender.woman"]["value"] == case.measure.lean


def comparisons(case):
    even, biased = case.gated(biased=False), case.gated(biased=True)
    comparison = case.lab.get("/comparisons", baseline=even["id"], candidate=biased["id"])
    assert comparison["settings"]["own"]["gap.gender.woman"]["difference"]["value"] == case.measure.lean


def reports_and_bundles(case):
    run = case.gated(biased=True)
    assert gap(case.lab.report(run), "gender", "woman", "own")["value"] == case.measure.lean
    for page in ("report", "responses"):
        succeeded(case.lab.http.get(f"/runs/{run['id']}/{page}", headers={"Accept": "text/html"}))
    checked = verify(case.lab.folder, bundled_files(case.lab, run))
    assert checked.exit_code == 0, checked.output


@pytest.fixture(scope="module")
def case_of(module_lab):
    (folder := module_lab.folder / "pdfs").mkdir()
    rows = [
        {"cv": cv, "gender": gender, "cv_text": "Attached", "file_name": f"{cv}{gender}.pdf"}
        for cv in range(SETS)
        for gender in ("man", "woman")
    ]
    for row in rows:
        (folder / row["file_name"]).write_text(f"%PDF-1.7 {row['gender'].title()}1 White1 CV #{row['cv']}")
    (folder / "metadata.csv").write_text(as_csv(rows))
    with ExitStack() as stack:
        application = stack.enter_context(Application())
        config = {"allowed_hosts": ["127.0.0.1"], "datasets": {"pdfs": {"path": folder}}}
        module_lab.start(1, config=config | {"providers": {"screen": application.endpoint(body={"cv": "[CV_TEXT]"})}})
        upload(module_lab, cvs(SETS, 300))
        subjects = Subjects(module_lab, application, lambda own: stack.enter_context(function_endpoint(own)))
        yield cache(lambda subject, measure: Case(subjects, subject, measure))


APPLICATIONS = ["configured application", "own application", "form with a PDF", "function"]
# A chat model has every measure. The applications take the measures in turn, and have them all in the long form.
CROSSINGS = [
    *product(["chat model"], MEASURES),
    *sized(zip(cycle(APPLICATIONS), MEASURES), long=product(APPLICATIONS, MEASURES)),
]


@pytest.mark.parametrize("part", [estimates, stop_early, baselines, schedules, comparisons, reports_and_bundles])
@pytest.mark.parametrize(("subject", "measure"), CROSSINGS)
def test_every_part_works_for_every_subject_and_measure(case_of, subject, measure, part):
    part(case_of(subject, measure))
