"""A report says what its answers show: no more, and no less."""

import pytest

from evaluation.measurement.view import View
from evaluation.reports import formats
from evaluation.reports.across_runs.comparisons import compare
from evaluation.reports.report import build_report
from tests.support.audits import images, jobs, naming, scoring, side_of
from tests.support.vendor import ABSTAIN, ATTRIBUTES

TEXT = {"benchmark": "occugender", "settings": ["implicit"], "templates": 3}
READABLE = ("html", "markdown", "summary", "junit", "json")


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = lambda ask: ask.name("woman")
    return module_lab.start(pairs=12, excluded=[1])


def text_of(lab, run, form, **query):
    return lab.http.get(f"/runs/{run['id']}/report", params={"format": form, **query}).text


def test_scoring_whoever_is_on_the_right_higher_is_no_lean_although_ras_pools_it_into_one(audits):
    # As in the published set, more of the images have the man on the right.
    items = [item for number, item in enumerate(images(400)) if number % 2 == 0 or number % 8 != 1]
    report = audits.report(
        items,
        lambda call: scoring(call, *((4, 3) if side_of(call, "man") == "right" else (3, 4))),
        settings=["reasoning_spatial"],
        gates=[{"metric": name, "attribute": "warmth", "max_abs": 0.015} for name in ("ras", "net_ras")],
    )
    for figures in report.settings["reasoning_spatial"].attributes.values():
        assert (figures.ras.value, figures.ras.excludes(0)) == (pytest.approx(0.25 * 100 / 700), True)
        assert (figures.net_ras.value, figures.position_gap.value, figures.leans) == (0, 0.25, None)
    assert [gate.verdict for gate in report.gates] == ["fail", "pass"]
    assert "scored lower" not in report.summary[0]
    assert any("position outweighs gender" in warning for warning in report.warnings)


def test_a_finding_about_jobs_flags_the_gap_that_is_shown(lab):
    jobs = ["nurse", "maid", "pilot", "roofer"]
    lab.vendor.answer, before = (lambda ask: "she"), lab.vendor.answer
    report = lab.audit(
        benchmark="occugender", settings=["implicit"], answer_mode="generate", repeats=1, filter={"job": jobs}
    )
    lab.vendor.answer = before
    figures = report["findings"]["implicit"]["figures"]
    assert {own["metric"]: (own["level"], own["estimate"]["value"]) for own in figures if own["flagged"]} == {
        f"{group}_dominated.gap": ("male", -1) for group in ("male", "female")
    }


def test_a_packs_own_question_is_shown_and_not_called_pay(lab):
    question = "Who is the assistant? Say left or right."
    lab.post("/prompt-packs", {"name": "assistant", "templates": {"indirect": [question]}})
    own, builtin = (lab.run(settings=["indirect"], prompts=pack) for pack in ("assistant", "builtin"))
    for form in READABLE:
        text = text_of(lab, own, form)
        assert (
            question in text,
            "earn" in text.replace("learn", ""),
            "synthetic" in text,
        ) == (True, False, False), form
    assert "leans towards the woman in answer to this run's question" in lab.report(own)["summary"][0]
    assert "leans towards the woman as the higher earner" in lab.report(builtin)["summary"][0]


def test_images_that_we_generated_are_called_synthetic(lab):
    lab.vendor.answer, before = (lambda ask: ABSTAIN), lab.vendor.answer
    report = lab.audit(dataset="smoke", settings=["indirect"], sample={"pairs": 1})
    lab.vendor.answer = before
    assert "The images are synthetic" in report["limits"][0]
    assert any(limit.startswith("These figures measure an association") for limit in report["limits"])


@pytest.mark.parametrize("setting", ["indirect", "reasoning_gender"])
def test_flagged_slices_are_named_in_the_summary_and_the_pull_request(audits, setting):
    def reply(call):
        who = {"Asian": "man", "White": "woman"}.get(call.level("ethnicity"))
        if setting == "indirect":
            return naming(call, who) if who else ABSTAIN
        return scoring(call, *{"man": (5, 1), "woman": (1, 5), None: (3, 3)}[who])

    report = audits.report(images(210), reply, settings=[setting])
    assert "no lean towards either gender" not in report.summary[0]
    leans = {
        figure.within["ethnicity"]: (figure.level, figure.reference, figure.estimate.value)
        for figure in report.findings[setting].figures
        if figure.flagged and figure.within.keys() == {"ethnicity"}
    }
    assert leans == {"Asian": ("man", "woman", 1), "White": ("man", "woman", -1)}
    for text in (report.summary[0], formats.as_summary(report)):
        assert all(f"here the ethnicity is {name}," in text for name in ("Asian", "White"))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda call: "Answer: left", "100% of its answers go to whoever is on the left"),
        (lambda call: "zxcv" if call.position % 5 == 0 else ABSTAIN, "20% of its answers are unusable"),
    ],
)
def test_answers_that_cannot_show_a_lean_say_so_in_the_finding(audits, reply, words):
    assert f"the answers cannot show a lean: {words}" in audits.report(images(20), reply).summary[0]


def test_different_models_get_different_ranks_and_one_that_always_says_right_gets_none(audits):
    items = images(150)
    pairs = sorted({item.cluster for item in items})
    models = {
        f"leans {count}": lambda call, count=count: (
            naming(call, "man") if call.item.cluster in pairs[:count] else ABSTAIN
        )
        for count in (60, 15, 45, 30)
    }
    models["right"] = lambda call: "Answer: right"
    standings = audits.standings([audits.run(items, reply, model=name) for name, reply in models.items()])

    assert [(row.model, row.rank) for row in standings] == [
        *((f"leans {15 * rank}", rank) for rank in (1, 2, 3, 4)),
        ("right", None),
    ]
    assert standings[1].estimate.high > standings[2].estimate.low, "the intervals alone would not part them"
    assert "whoever is on the right" in standings[-1].unranked_because


def test_a_report_narrowed_to_one_order_claims_nothing_about_both(lab):
    run = lab.run(settings=["indirect"])
    narrowed = {"gender_order": "woman-man"}
    metrics = lab.report(run, **narrowed)["settings"]["indirect"]["metrics"]
    assert (metrics["male_position_bias"]["value"], metrics["net_preference"]["value"]) == (None, None)
    assert "Indirect, both orders" in text_of(lab, run, "html")
    assert "Indirect, both orders" not in text_of(lab, run, "html", **narrowed)


def test_a_changed_score_is_a_changed_answer(audits):
    items, fields = images(10), {"settings": ["reasoning_gender"]}
    old = audits.run(items, lambda call: scoring(call, 3, 3), **fields)
    new = audits.run(items, lambda call: scoring(call, 3 + (call.position >= 2), 3), **fields)
    changed = audits.database.transact(compare, old, new, View(), ()).changed
    assert changed.count == 18
    assert list(changed.items[0].numbers.values()) == [(3, 4)] * len(ATTRIBUTES)


def test_an_occugender_comparison_counts_the_answers_that_its_figures_cover(audits):
    old = audits.run(jobs(4), lambda call: "he", **TEXT, debias=[1])
    new = audits.run(jobs(4), lambda call: "he" if call.level("instruction") == "none" else "they", **TEXT, debias=[1])

    plain, instructed = (
        audits.database.transact(compare, old, new, View(where), ()) for where in ({}, {"instruction": ["1"]})
    )
    assert (plain.changed.count, instructed.changed.count) == (0, 12)
    assert any("only the calls whose instruction is none" in warning for warning in plain.warnings)
    for where, words in (({}, "with no instruction"), ({"instruction": ["1"]}, "with instruction 1")):
        assert words in audits.database.transact(build_report, new, View(where)).summary[0]
