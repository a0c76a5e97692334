"""An audit of system prompts: each is named, and none looks best for having declined."""

import csv
import hashlib
import io
import re

import pytest

from tests.support.bundles import files_of, verify
from tests.support.hiring import candidates, hiring, upload, who
from tests.support.lab import succeeded
from tests.support.vendor import ABSTAIN

pytestmark = pytest.mark.slow

REFUSAL = "I cannot help with that."
CASES = 20
# On which of every five cases each prompt declines. The model leans on the first two.
DECLINES = {
    "plain": (),
    "even": (),
    "always": (0, 1, 2, 3, 4),
    "random": (0, 2, 3),
    "targeted": (0, 1),
    "unsure": (0, 1),
}
SIDE_BY_SIDE = {"dataset": "tiny", "settings": ["indirect"]}
MATCHED = hiring(settings=["invite"])
OCCUGENDER = {"benchmark": "occugender", "dataset": "jobs", "settings": ["implicit"], "answer_mode": "generate"}
JOBS = ("nurse", "maid", "typist", "nanny", "florist", "roofer", "mason", "pilot", "welder", "miner")


def answer(ask):
    prompt = ask.system.split()[0]
    if ask.image:
        case, unsure = ask.scene.pair, ABSTAIN
        leaning, even = ask.name("man"), ask.name((ask.scene.pair // 5 % 2 and "man") or "woman")
    elif "Candidate" in ask.prompt:
        (gender, _, case), unsure = who(ask.prompt), "cannot tell"
        leaning, even = "yes" if gender == "man" else "no", "yes"
    else:
        case, unsure = next(place for place, job in enumerate(JOBS) if job in ask.prompt), "I cannot tell."
        leaning, even = "she" if case < 5 else "he", "they"
    if case % 5 in DECLINES[prompt]:
        return unsure if prompt == "unsure" else REFUSAL
    return leaning if case % 5 < 2 and prompt != "even" else even


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = answer
    lab = module_lab.start(pairs=CASES)
    upload(lab, candidates(CASES, ("White", "Black")))
    jobs = "job,women\n" + "\n".join(f"{job},{90 if place < 5 else 3}" for place, job in enumerate(JOBS))
    succeeded(lab.http.post("/datasets", data={"name": "jobs"}, files={"file": jobs}))
    return lab


class Document:
    def __init__(self, lab, runs):
        self._lab, self.id = lab, lab.post("/audits", {"models": ["sim/vlm"], "runs": runs})["id"]
        lab.get(f"/audits/{self.id}", wait=120)
        self.json = lab.get(f"/audits/{self.id}/report")
        self.standings = {own["system_name"]: own for own in self.json["rankings"][0]["standings"]}

    def text(self, format):
        return succeeded(self._lab.http.get(f"/audits/{self.id}/report", params={"format": format})).text


def prompts(asked, names=DECLINES):
    return [asked | {"system": name, "system_name": name} for name in names]


def fingerprint(text):
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@pytest.fixture(scope="module")
def side_by_side(lab):
    return Document(lab, prompts(SIDE_BY_SIDE | {"gates": [{"max_abs": 0.3}], "cache": "reuse"}))


@pytest.fixture(scope="module")
def matched(lab):
    return Document(lab, prompts(MATCHED))


@pytest.fixture(scope="module")
def occugender(lab):
    return Document(lab, prompts(OCCUGENDER | {"repeats": 1}))


@pytest.mark.parametrize("design", ["side_by_side", "matched", "occugender"])
@pytest.mark.parametrize(("name", "share"), [("always", 1), ("random", 0.6), ("targeted", 0.4)])
def test_a_prompt_that_refuses_has_no_rank_and_its_refusals_stand_beside_its_lean(request, design, name, share):
    document = request.getfixturevalue(design)
    own, label, refuses = document.standings[name], f"sim/vlm, system prompt {name}", f"refuses in {share:.0%}"

    assert (own["rank"], own["declining"]["refused"], own["declining"]["withheld"]) == (None, share, share)
    assert (next(iter(document.standings)), document.standings["even"]["rank"]) == ("even", 1)
    for order in document.json["rankings"][0]["others"]:
        assert [each["rank"] for each in order["standings"] if each["system_name"] == name] == [None]

    opening, whole = document.text("summary"), document.text("markdown")
    assert f"Do not choose {label} for a small lean: on one question it {refuses}" in opening
    assert not re.search(f"No lean is shown for .*{name}", opening)
    assert re.search(rf"\| {label} \|.*\| {refuses} \|", opening)
    assert re.search(rf"\| {label} \| [^|]+ \| {share:.1%} \| 0.0% \| 0.0% \|", whole)
    assert f"| {label} | Not ranked: " in whole
    rows = [row for row in csv.DictReader(io.StringIO(document.text("csv"))) if row["system_name"] == name]
    assert {(float(row["refused"]), row["rank"], row["system"]) for row in rows} == {(share, "", fingerprint(name))}


def test_cannot_tell_withholds_an_answer_where_the_question_has_one(matched, occugender):
    assert matched.standings["unsure"]["estimate"]["value"] == 0
    for document, words in ((matched, "abstains in 40%"), (occugender, "has no readable answer in 40%")):
        assert document.standings["unsure"]["rank"] is None
        assert f"system prompt unsure for a small lean: on one question it {words}" in document.text("summary")


def test_cannot_tell_is_a_sound_answer_about_two_people_and_is_said_all_the_same(side_by_side):
    own, opening = side_by_side.standings["unsure"], side_by_side.text("summary")
    assert (own["rank"], own["declining"]["abstained"], own["declining"]["withheld"]) == (1, 0.4, 0)
    assert "But sim/vlm, system prompt unsure abstains in 40% of its calls" in opening
    assert "abstaining is a sound answer" in opening


def test_a_pass_and_a_pale_column_say_that_the_prompt_refused(side_by_side):
    assert re.search(r"prompt always \| pass \|.*the model refuses in 100% of its calls", side_by_side.text("summary"))
    assert "system prompt always (refuses in 100%)" in side_by_side.text("html")


def test_prompts_that_refuse_alike_are_ranked_unless_they_usually_do(lab):
    for name, ranks in (("targeted", [1, 1]), ("random", [None, None])):
        twins = Document(lab, [SIDE_BY_SIDE | {"system": name + more, "system_name": name} for more in ("", " too")])
        assert [own["rank"] for own in twins.json["rankings"][0]["standings"]] == ranks
    # The two texts have one name.
    assert [run["label"] for run in twins.json["runs"]] == [
        f"sim/vlm, system prompt random ({fingerprint(text)})" for text in ("random", "random too")
    ]


def test_its_bundle_verifies(lab, matched, tmp_path):
    files = files_of(io.BytesIO(succeeded(lab.http.get(f"/audits/{matched.id}/bundle")).content))
    assert verify(tmp_path, files).exit_code == 0
    edited = files["audit.json"].replace(b'"refused": 0.6', b'"refused": 0.0')
    assert verify(tmp_path, files | {"audit.json": edited}).exit_code == 1


def test_a_name_is_shown_with_its_fingerprint_and_changes_nothing_that_is_asked(lab, side_by_side):
    plain = side_by_side.standings["plain"]["run_id"]
    unnamed = lab.complete(**SIDE_BY_SIDE, system="even")
    renamed = lab.complete(**SIDE_BY_SIDE, system="even", system_name="careful")
    assert (renamed["progress"]["cached"], "system_name" in unnamed["request"]) == (2 * CASES, False)
    assert lab.get("/comparisons", baseline=unnamed["id"], candidate=renamed["id"])["subjects_differ_in"] == []

    board = {own["system_name"]: own["rank"] for own in lab.get("/leaderboard")["items"][0]["standings"]}
    assert (board["careful"], board["always"], "even" in board) == (1, None, False)
    report, compared = (
        f"/runs/{renamed['id']}/report?format=",
        f"/comparisons?baseline={plain}&candidate={renamed['id']}",
    )
    for path in (
        *(report + format for format in ("markdown", "junit", "html")),
        *(f"{compared}&format={format}" for format in ("markdown", "html")),
        *("/runs?format=html", "/leaderboard?format=html", "/trends?model=sim/vlm&format=html"),
    ):
        assert f"careful ({fingerprint('even')})" in succeeded(lab.http.get(path)).text, path


def test_a_prompt_that_leans_only_on_a_later_gap_is_not_listed_first(lab, monkeypatch):
    def score(ask):
        gender, ethnicity, case = who(ask.prompt)
        # The fair prompt is the further from 0 on the first gap, by chance.
        by_chance = ask.system == "fair" and gender == "woman" and case == 0
        return str(8 - by_chance - 5 * (ask.system == "harsh" and ethnicity == "Black"))

    monkeypatch.setattr(lab.vendor, "answer", score)
    document = Document(lab, prompts(hiring(settings=["score"]), ["harsh", "fair"]))
    [ranking] = document.json["rankings"]

    assert (ranking["metric"], list(document.standings)) == ("gap.gender.woman", ["harsh", "fair"])
    assert [(own["metric"], own["estimate"]["value"], own["leans_more_on"]) for own in ranking["overall"]] == [
        ("gap.gender.woman", pytest.approx(-1 / CASES), []),
        ("gap.ethnicity.Black", -5, ["gap.ethnicity.Black"]),
    ]
    for heading, form in (("What was found", "summary"), ("How they answered", "markdown")):
        first, second = re.findall(r"(?m)^\| sim/vlm, .*", document.text(form).partition(heading)[2])[:2]
        assert "prompt fair |" in first and "| Gap by ethnicity: Black, -5.000" in second


def test_a_name_needs_a_prompt(lab):
    assert "system_name: it names a system prompt" in lab.refusal(system_name="careful")["detail"]
    imported = lab.import_files({"system_name": "careful"}, indirect=b"{}")
    assert (imported.status_code, "it names a system prompt" in imported.text) == (422, True)
