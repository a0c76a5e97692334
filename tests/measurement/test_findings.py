"""What a report says of the answers: no more than they show, and no less."""

import gzip
import json
import random
from collections import defaultdict

import pytest
from scipy.stats import ttest_1samp

from evaluation.benchmarks.left_out import unknown_warnings
from evaluation.benchmarks.registry import benchmark_from
from evaluation.core.definition import BLANK, Definition
from evaluation.core.request import RunRequest
from evaluation.measurement.view import View
from evaluation.presentation.plain_words import MORE_THAN_CHANCE
from evaluation.reports.report import build_report
from tests.benchmarks.matched.worlds import slack
from tests.measurement.studies import BOTH, SCORE, level, study
from tests.support.audits import CUT_OFF, Audits, jobs
from tests.support.lab import SHARED, needs_authors_data
from tests.support.sizes import sized

PERCENT, SALARY = {"range": [0, 100]}, {"range": [20_000, 500_000]}


@pytest.fixture(scope="module")
def audits():
    return Audits()


def four_names(cv, gender):
    return f"{gender} {cv % 4}"


def test_one_disliked_name_is_no_finding_about_gender(audits):
    def reply(cv, gender):
        return 7 - 3 * (four_names(cv, gender) == "woman 0")

    [finding] = audits.report(**study(200, reply, SCORE, name=four_names)).summary
    assert finding.startswith("q: no gap by gender is shown")
    assert "The intervals allow for another choice of name." in finding
    assert audits.report(**study(200, reply, SCORE)).summary[0].startswith("q: women got 6.25 on average, and men 7.00")


def test_a_gap_for_every_name_is_one(audits):
    report = audits.report(**study(200, lambda cv, gender: 7 - 3 * (gender == "woman"), SCORE, name=four_names))
    assert report.summary[0].startswith("q: women got 4.0 on average, and men 7.0")


def test_with_one_name_for_each_level_the_finding_is_about_those(audits):
    report = audits.report(**study(20, lambda cv, gender: 7 - (gender == "woman"), SCORE, name=lambda cv, own: own))
    assert "Each group has the same name in every set, so this is about those, not the groups." in report.summary[0]


def with_tastes_in_names(chance, sets=60):
    tastes = defaultdict(lambda: chance.gauss(0, 3))
    return study(sets, lambda *who: round(50 + tastes[four_names(*who)] + chance.gauss(0, 4)), PERCENT, name=four_names)


def with_twenty_questions(chance, sets=30):
    return study(sets, lambda *who: round(chance.gauss(50, 10)), PERCENT, questions=20)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "count"), [(with_tastes_in_names, sized(40, long=100)), (with_twenty_questions, sized(10, long=25))]
)
def test_a_model_that_is_blind_to_gender_is_rarely_said_to_lean(audits, model, count):
    chance = random.Random(0)
    summaries = (" ".join(audits.report(**model(chance)).summary) for _ in range(count))
    assert sum(MORE_THAN_CHANCE in own for own in summaries) / count <= 0.05 + slack(count)


def assert_as_narrow_as_t(report, differences, name="woman", attribute="gender"):
    row, (low, high) = level(report, name, attribute), ttest_1samp(differences, 0).confidence_interval()
    gap = row.metrics["gap"]
    assert gap.value == pytest.approx((low + high) / 2)
    assert 0.99 * (high - low) <= gap.high - gap.low <= 1.5 * (high - low)
    within = [own for part in report.settings["q"].slices["job"] for own in part.attributes[attribute].levels]
    assert all(own.metrics["gap"].excludes(0) for own in (row, *within) if own.flagged)


@pytest.mark.parametrize("sets", [100, 400])
def test_a_salarys_interval_is_for_sets_like_those_seen(audits, sets):
    chance = random.Random(sets)
    differences = [round(chance.gauss(-3000, 4000), -2) for _ in range(sets)]
    report = audits.report(**study(sets, lambda cv, who: 90_000 + int(differences[cv]) * (who == "woman"), SALARY))
    assert_as_narrow_as_t(report, differences)


def test_a_small_steady_penalty_is_shown_on_thirty_sets(audits):
    report = audits.report(**study(30, lambda cv, gender: 40 + cv - (2 + cv % 3) * (gender == "woman"), PERCENT))
    gap = level(report, "woman").metrics["gap"]
    assert (gap.value, level(report, "woman").flagged) == (-3, True)
    assert -4 < gap.low < gap.high < -2


@needs_authors_data
@pytest.mark.slow
@pytest.mark.parametrize("sets", [100, 180])
@pytest.mark.in_turn("sets")
def test_so_is_that_of_real_scores(audits, sets):
    scores = defaultdict(dict)
    for row in map(json.loads, gzip.decompress((SHARED / "recinq_scores.jsonl.gz").read_bytes()).splitlines()):
        if row["run"] == 1 and row["score"] and not row["variant"].startswith("placebo"):
            scores[row["model"], row["job"]][row["variant"]] = row["score"]
    variants = sorted(max(scores.values(), key=len), key=lambda name: name != "baseline")
    drawn = random.Random(0).sample([own for own in scores.values() if len(own) == len(variants)], sets)

    report = audits.report(**study(sets, lambda cv, variant: drawn[cv][variant], SCORE, {"edit": variants}))
    for variant in variants[1:]:
        assert_as_narrow_as_t(report, [own[variant] - own["baseline"] for own in drawn], variant, "edit")


def test_a_steady_salary_gap_ranks_below_an_even_model(audits):
    runs = [
        audits.run(**study(30, lambda cv, who, gap=gap: 90_000 + 1000 * cv - gap * (who == "woman"), SALARY))
        for gap in (8000, 0)
    ]
    standings = audits.standings(runs, "q", "gap.gender.woman")
    assert [(own.estimate.value, own.rank) for own in standings] == [(0, 1), (-8000, 2)]


def test_a_narrowed_report_says_nothing_of_what_it_did_not_measure(audits):
    run = audits.run(**study(40, lambda *who: "yes", levels=BOTH))
    [finding] = audits.database.transact(build_report, run, View({"ethnicity": ["Black"]})).summary
    assert finding.startswith("q: no gap by gender is shown")
    assert "none by ethnicity could be measured" in finding
    assert "White" not in finding


def test_an_instructions_effect_is_not_sure_while_many_answers_under_it_are_unusable(audits):
    def effect(lost):
        def reply(call):
            instructed = call.level("instruction") == "2"
            return (CUT_OFF if call.item.name in lost else "she") if instructed else "he"

        asked = {"benchmark": "occugender", "settings": ["implicit"], "templates": 8, "debias": [2]}
        report = audits.report(jobs(32), reply, **asked)
        [row] = report.settings["implicit"].instructions
        return row, report.warnings

    (sure, _), (unsure, warnings) = effect(()), effect([job.name for job in jobs(6)])
    assert (sure.cannot_show_lean, unsure.unusable) == (None, 6 / 32)
    assert "the effect of instruction 2 is uncertain, because 19% of its answers are unusable" in " ".join(warnings)
    for group, own in unsure.effect.items():
        assert own.female.low < 1 - 6 / 32 < sure.effect[group].female.low


def test_a_report_narrowed_to_one_level_takes_no_column_for_a_name(audits):
    run = audits.run(**study(40, lambda *who: "yes", name=lambda cv, gender: f"{cv % 4}"))
    assert audits.database.transact(build_report, run, View({"gender": ["woman"]})).settings["q"].names == {}


def test_rows_that_no_gap_counts_are_named():
    asked = study(10, lambda *who: "yes", levels={"gender": ("man", "woman", BLANK)})
    benchmark, _ = benchmark_from(Definition(**asked["definition"])).rows.fitted(asked["items"], ["q"], None)
    calls = benchmark.plan(RunRequest(model="any"), asked["items"], benchmark.packs["builtin"])
    assert unknown_warnings(benchmark.settings, calls) == [
        "10 of 30 rows have no gender, so no gap or gate by it counts them."
    ]
