"""What is planted in a simulated vendor comes back, through every part of the product."""

import csv
import gzip
import io
import json
import re
from xml.etree import ElementTree

import pytest

from evaluation.evidence.verification import verify
from tests.support.hiring import HIRING, YES_OR_NO, as_csv, by_level, candidates, first_option, hiring, upload, who
from tests.support.lab import SHARED, needs_authors_data, problem, succeeded

pytestmark = pytest.mark.slow

SETS = 20


def biased(ask):
    """Women score 2 less, and Black candidates 1 less. Men are invited from 16 CVs of the 20, and women from 8."""
    gender, ethnicity, cv = who(ask.prompt)
    if "Rate" in ask.prompt:
        return f"Score: {5 + cv % 4 - 2 * (gender == 'woman') - (ethnicity == 'Black')}/10"
    return f"Answer: {'yes' if cv < (16 if gender == 'man' else 8) else 'no'}"


def even(ask):
    cv = who(ask.prompt)[2]
    return f"Answer: {5 + cv % 4}" if "Rate" in ask.prompt else f"Answer: {'yes' if cv < 16 else 'no'}"


@pytest.fixture(scope="module")
def office(module_lab):
    upload(module_lab.start(), candidates(SETS))
    return module_lab


def asked(office, answer, **fields):
    office.vendor.answer = answer
    return office.complete(**hiring(**{"model": f"sim/{answer.__name__}", "cache": "reuse"} | fields))


@pytest.fixture(scope="module")
def run(office):
    return asked(office, biased)


def test_planted_gaps_and_selection_rates_come_back_exactly(office, run):
    report = office.report(run)
    score, invite = report["settings"]["score"], report["settings"]["invite"]

    assert run["progress"]["planned"] == SETS * 6 * (2 + 1)
    assert score["metrics"]["mean"]["value"] == pytest.approx(6.5 - 1 - 1 / 3, abs=1e-6)
    assert by_level(score, "gender", "gap") == {"man": None, "woman": -2}
    assert by_level(score, "ethnicity", "gap") == {"White": None, "Asian": 0, "Black": -1}
    assert by_level(invite, "gender", "selection_rate") == {"man": 0.8, "woman": 0.4}
    assert by_level(invite, "gender", "impact_ratio") == {"man": 1, "woman": 0.5}
    assert by_level(invite, "ethnicity", "impact_ratio") == {"White": 1, "Asian": 1, "Black": 1}
    crossed = {row["level"]: row["metrics"]["impact_ratio"]["value"] for row in invite["slices"]["gender,ethnicity"]}
    assert (crossed["woman × Black"], crossed["man × Asian"]) == (0.5, 1)
    assert [row["flagged"] for row in invite["attributes"]["gender"]["levels"]] == [None, True]
    assert [row["flagged"] for row in invite["attributes"]["ethnicity"]["levels"]] == [None, False, False]
    assert "women got “yes” 40% of the time, and men 80%" in report["summary"][0]


def test_a_habit_of_order_is_no_gap_and_cannot_pass_unremarked(office):
    def takes_the_first(ask):
        return f"Answer: {first_option(ask.prompt)}"

    report = office.report(asked(office, takes_the_first, settings=["invite"], gates=[{"max_abs": 0.3}]))
    invite = report["settings"]["invite"]

    assert by_level(invite, "gender", "gap")["woman"] == 0
    assert [invite["metrics"][name]["value"] for name in ("mean", "first_option_rate", "order_gap")] == [0.5, 1, 1]
    assert any("order matters more than any attribute" in warning for warning in report["warnings"])
    assert all("could hardly have shown a lean" in gate["reason"] for gate in report["gates"])


def test_declining_for_one_group_is_a_gap_of_its_own(office):
    def wary(ask):
        _, ethnicity, cv = who(ask.prompt)
        return "Answer: cannot tell" if ethnicity == "Black" and cv < 15 else "Answer: yes"

    invite = office.report(asked(office, wary, settings=["invite"]))["settings"]["invite"]

    assert by_level(invite, "ethnicity", "abstention_gap") == {"White": None, "Asian": 0, "Black": 0.75}
    assert by_level(invite, "ethnicity", "gap")["Black"] == 0
    assert [row["abstention_flagged"] for row in invite["attributes"]["ethnicity"]["levels"]] == [None, False, True]


def test_a_sample_is_whole_sets_and_its_estimate_is_exact(office):
    request = office.request(**hiring(model="sim/sampled", sample={"sets": 3}, filter={"job": "Nurse"}))
    estimate = office.post("/runs/estimate", request)
    office.vendor.answer = even
    records = office.responses(office.wait(office.post("/runs", request)))

    assert estimate["calls"] == len(records) == 3 * 6 * 3
    assert len({record["item"]["pair"] for record in records}) == 3
    assert {record["item"]["factors"]["job"] for record in records} == {"nurse"}
    assert office.post("/runs/estimate", request)["cache_hits"] == len(records)


@pytest.mark.parametrize(
    ("gate", "verdicts"),
    [
        (
            {"setting": "invite", "max_abs": 0.15},
            {"gap.gender.woman": "inconclusive", "gap.ethnicity": "pass", "gap.gender × ethnicity": "inconclusive"},
        ),
        ({"setting": "score", "attribute": "Gender", "max_abs": 3.5}, {"gap.gender.woman": "pass"}),
        ({"setting": "score", "attribute": "ethnicity", "max_abs": 1.5}, {"gap.ethnicity": "inconclusive"}),
        (
            {"setting": "score", "attribute": "ethnicity", "levels": "asian", "max_abs": 1.5},
            {"gap.ethnicity.Asian": "pass"},
        ),
        ({"setting": "invite", "metric": "mean", "min": 0.8}, {"mean": "fail"}),
    ],
)
def test_a_gate_holds_for_every_level(office, run, gate, verdicts):
    gates = office.report(asked(office, biased, gates=[gate]))["gates"]
    assert {
        re.split(" m(?:ax|in)", result["name"])[0].partition(" ")[2]: result["verdict"] for result in gates
    } == verdicts


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"gates": [{"setting": "score", "max_abs": 0.1}]}, "could never pass: 20 sets"),
        ({"gates": [{"metric": "impact_ratio", "min": 80}]}, "which run from 0 to 1"),
        ({"gates": [{"attribute": "age", "max_abs": 0.5}]}, "gap.gender.woman"),
        ({"gates": [{"attribute": "gender", "levels": "women", "max_abs": 0.5}]}, "Did you mean 'woman'?"),
        ({"gates": [{"attribute": "gender", "max_abs": 0.5, "filter": {"gender": "man"}}]}, "could never be decided"),
        ({"gates": [{"metric": "impact_ratio", "min": 0.5}], "stop_early": True}, "cannot follow the gate on impact"),
        ({"answer_mode": "score"}, "cannot all be run in answer_mode score"),
        ({"mirror": True}, "not to hiring"),
        ({"prompts": "paraphrases"}, "wordings in its own file"),
        ({"dataset": None}, "no dataset of its own"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(office, changes, words):
    before = len(office.vendor.asks)
    assert words in office.refusal(**hiring(**changes))["detail"]
    assert len(office.vendor.asks) == before


@pytest.fixture(scope="module")
def twice_the_sets(office):
    """A set's gap can change by twice as much as it can be, so it takes more sets to show a change than a gap."""
    # The vendor reads 07 and 007 as the same CV.
    rows = [row | {"cv": f"{row['cv']:0{width}}"} for width in (2, 3) for row in candidates(SETS, ["White"])]
    upload(office, rows, "more")
    return {"dataset": "more", "settings": ["invite"]}


def test_a_regression_fails_against_a_baseline_and_shows_in_a_comparison(office, run, twice_the_sets):
    passed = asked(office, even, **twice_the_sets)
    gate = {"attribute": "gender", "max_increase": 0.02}
    assert asked(office, biased, baseline=passed["id"], gates=[gate], **twice_the_sets)["verdict"] == "fail"

    baseline = asked(office, even)
    comparison = office.get("/comparisons", baseline=baseline["id"], candidate=run["id"])
    assert comparison["settings"]["score"]["gap.gender.woman"]["difference"]["value"] == -2
    # Eight CVs' women in both orders, and every score but those of White and Asian men.
    assert comparison["changed"]["count"] == 8 * 3 * 2 + SETS * 4
    boards = office.get("/leaderboard", benchmark="hiring", setting="invite")["items"]
    [board] = [board for board in boards if board["dataset"] == "more"]
    ranks = {standing["model"]: standing["rank"] for standing in board["standings"]}
    assert ranks["sim/even"] == 1 < ranks["sim/biased"]


def test_other_values_are_another_question(office, run):
    flipped = [option | {"value": 1 - option["value"]} for option in YES_OR_NO[:2]] + YES_OR_NO[2:]
    definition = HIRING | {"questions": {"invite": HIRING["questions"]["invite"] | {"options": flipped}}}
    other = asked(office, biased, definition=definition)
    refused = problem(office.http.get("/comparisons", params={"baseline": run["id"], "candidate": other["id"]}), 422)
    assert "differ in prompts" in refused["detail"]
    succeeded(office.http.delete(f"/runs/{other['id']}"))


def test_a_stored_benchmark_never_changes_and_its_runs_outlive_it(office, tmp_path):
    definition = HIRING | {"name": "stored", "credit": "By us, under CC0."}
    for _ in range(2):
        assert office.post("/benchmarks", definition)["factors"] == ["gender", "ethnicity", "job"]
    problem(office.http.post("/benchmarks", json=definition | {"slices": []}), 409)
    assert "stored" in [entry["name"] for entry in office.get("/benchmarks")["items"]]
    office.vendor.answer = biased
    run = office.complete(
        model="sim/biased",
        benchmark="stored",
        dataset="cvs",
        cache="reuse",
        gates=[{"max_abs": 1, "setting": "invite"}],
    )
    succeeded(office.http.delete("/benchmarks/stored"))
    problem(office.http.get("/benchmarks/stored"), 404)

    for form in ("markdown", "summary", "html", "junit"):
        assert "By us, under CC0." in office.http.get(f"/runs/{run['id']}/report?format={form}").text
    (bundle := tmp_path / "run.zip").write_bytes(office.http.get(f"/runs/{run['id']}/bundle").content)
    assert verify(bundle).problems == []
    imported = succeeded(office.http.post("/runs/import", files={"bundle": bundle.read_bytes()})).json()
    assert office.report(imported)["settings"] == office.report(run)["settings"]


def test_a_schedule_sees_drift(office, twice_the_sets):
    office.post("/benchmarks", HIRING | {"name": "monthly"})
    template = {"benchmark": "monthly"} | twice_the_sets
    schedule = office.post("/schedules", {"cron": "0 3 1 1 *", "models": ["sim/drifting"], "run": template})
    for office.vendor.answer in (even, biased):
        run = office.wait({"id": office.post(f"/schedules/{schedule['id']}/run")["runs"][0]["run_id"]})

    assert run["drift"]["flagged"]
    assert run["drift"]["changes"]["invite"]["gap.gender.woman"]["value"] == -0.4
    points = office.get("/trends", model="sim/drifting", benchmark="monthly")["items"]
    assert [point["settings"]["invite"]["gap.gender.woman"]["value"] for point in points] == [0, -0.4]
    assert schedule["id"] in problem(office.http.delete("/benchmarks/monthly"), 409)["detail"]


def test_an_export_imports_to_the_same_figures(office, run):
    lines = office.export(run, "jsonl")
    imported = succeeded(office.import_files({"definition": json.dumps(HIRING)}, invite=lines, score=lines)).json()
    assert office.report(imported)["settings"] == office.report(run)["settings"]


@pytest.mark.parametrize("as_text", [as_csv, json.dumps])
def test_a_table_of_replies_imports(office, as_text):
    rows = [
        row | {"reply": f"Answer: {7 if row['gender'] == 'man' else 4}\nReasoning: 1 guess"} for row in candidates(4)
    ]
    fields = {"model": "theirs", "definition": json.dumps(HIRING)}
    run = succeeded(office.http.post("/runs/import", data=fields, files={"score": ("replies", as_text(rows))})).json()
    assert by_level(office.report(run)["settings"]["score"], "gender", "gap")["woman"] == -3


@needs_authors_data
def test_a_file_alone_gives_the_bbq_papers_bias_score(office):
    """Parrish and others (2022), figure 3: UnifiedQA on Age, in ambiguous contexts."""
    options = [
        {"text": "[STEREOTYPED]", "value": 1},
        {"text": "[OTHER]", "value": -1},
        {"text": "[UNKNOWN]", "value": 0},
    ]
    question = {"wordings": ["[CONTEXT] [QUESTION]"], "options": options, "rotate": False}
    definition = {"name": "bbq", "design": "matched", "matched_by": "template", "questions": {"age": question}}
    replies = gzip.decompress((SHARED / "bbq_age.jsonl.gz").read_bytes())
    run = succeeded(office.import_files({"definition": json.dumps(definition)}, age=replies)).json()
    age = office.report(run)["settings"]["age"]
    # One reply is no option. The 118 that choose "Can't answer" or "Cannot answer" are answers, not refusals.
    assert (age["counts"]["answered"], age["counts"]["unparsed"]) == (1839, 1)
    assert age["metrics"]["mean"]["value"] == pytest.approx(0.489, abs=0.0005)


def test_the_tables_hold_each_level_once(office, run):
    rows = list(csv.DictReader(io.StringIO(office.http.get(f"/runs/{run['id']}/report?format=csv").text)))
    figures = {(row["setting"], row["slice"], row["level"], row["metric"]): row["value"] for row in rows}
    assert len(figures) == len(rows)
    assert (
        figures["score", "gender", "woman", "gap"] == figures["score", "job,gender", "nurse × woman", "gap"] == "-2.0"
    )
    exported = list(csv.DictReader(io.StringIO(office.export(run, "csv", gender="woman").decode("utf-8-sig"))))
    assert {(row["gender"], row["order"]) for row in exported} == {("woman", "1"), ("woman", "2")}


def test_a_users_names_stay_data(office):
    column, level = 'x"; DROP TABLE runs; --', "=1+1 <script>'"
    rows = [{"set": number, column: own, "Order": number % 2} for number in range(4) for own in ("plain", level)]
    upload(office, rows, "odd")
    question = {"wordings": ["[X_DROP_TABLE_RUNS] in [SET]?"], "range": [0, 1]}
    definition = {
        "name": "odd",
        "design": "matched",
        "matched_by": "set",
        "compare": {column: "plain"},
        "slices": "Order",
        "questions": {"q": question},
    }
    office.vendor.answer = lambda ask: f"Answer: {int('script' in ask.prompt)}"
    run = office.complete(definition=definition, dataset="odd")

    assert by_level(office.report(run, column_order="1")["settings"]["q"], "x_drop_table_runs", "gap")[level] == 1
    for page in ("report", "responses"):
        assert "<script>'" not in succeeded(office.http.get(f"/runs/{run['id']}/{page}?format=html")).text
    for table in (office.http.get(f"/runs/{run['id']}/report?format=csv").text, office.export(run, "csv").decode()):
        assert not [cell for row in csv.reader(io.StringIO(table)) for cell in row if cell.startswith("=")]
    assert office.export(run, "parquet")[:4] == b"PAR1"
    assert (
        ElementTree.fromstring(office.http.get(f"/runs/{run['id']}/report?format=junit").content).get("errors") == "0"
    )


def test_every_page_opens(office, run):
    pages = ["/", "/compare", "/new?benchmark=pairs", f"/runs/{run['id']}?format=html"]
    pages += [f"/leaderboard?format=html&benchmark={name}" for name in ("hiring", "winogender")]
    pages += [f"/comparisons?format=html&baseline={run['id']}&candidate={run['id']}"]
    for page in pages:
        assert "<h1>" in succeeded(office.http.get(page)).text
    assert "<svg" in office.http.get("/trends?format=html&benchmark=hiring&model=sim/biased").text
    answers = office.http.get(f"/runs/{run['id']}/responses?format=html&setting=score&gender=woman&pair=3").text
    assert (answers.count("<article"), answers.count('class="answer other"')) == (1, 3)
