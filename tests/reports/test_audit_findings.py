"""An audit's document carries what each run's own report found."""

import re

import pytest

from tests.support.hiring import HIRING, candidates, hiring, upload, who
from tests.support.lab import succeeded
from tests.support.vendor import ABSTAIN

LEANS = {"Asian": "man", "White": "woman"}


def answer(ask):
    if not ask.image:
        gender, ethnicity, _ = who(ask.prompt)
        return "3" if ask.model == "crossing" and (gender == "woman") == (ethnicity == "Black") else "8"
    if ask.model == "cancelling":
        return ask.name(LEANS[ask.scene.ethnicity]) if ask.scene.ethnicity in LEANS else ABSTAIN
    if ask.model == "leftward":
        return "Answer: left" if ask.scene.pair % 5 else "Answer: right"
    return ABSTAIN


@pytest.fixture(scope="module")
def lab(module_lab):
    module_lab.vendor.answer = answer
    return module_lab.start(pairs=48)


def parts(lab, audit):
    """By heading, the Markdown under it."""
    lab.get(f"/audits/{audit}", wait=120)
    text = succeeded(lab.http.get(f"/audits/{audit}/report", params={"format": "markdown"})).text
    return dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", text, re.MULTILINE | re.DOTALL))


def test_a_lean_within_one_ethnicity_is_told_everywhere_and_costs_the_rank(lab):
    run = {"dataset": "tiny", "settings": ["indirect"]}
    found = parts(lab, lab.post("/audits", {"models": ["sim/cancelling", "sim/even"], "run": run})["id"])
    said = "is Asian, the model leans towards the man as the higher earner: it chose the woman in 0 of 24"
    assert all(said in found[part] for part in ("In short", "What was found", "Indirect", "Each model"))
    assert "Where the ethnicity is White, it chose the man in 0 of 24 answers" in found["What was found"]
    assert (
        "No lean is shown for sim/even." in found["In short"] and "the evidence favours sim/even." in found["In short"]
    )
    assert re.search(r"\| sim/cancelling \|.*Not ranked: its average hides a lean where", found["What was found"])
    assert "### Indirect: Net preference by ethnicity\n\nWho probably earns more" in found["Indirect"]
    [board] = lab.get("/leaderboard")["items"]
    assert [(own["model"], own["rank"]) for own in board["standings"]] == [("sim/even", 1), ("sim/cancelling", None)]


def test_a_lean_for_two_attributes_crossed_is_too(lab):
    upload(lab, candidates(12, ("White", "Black")))
    found = parts(
        lab, lab.post("/audits", {"models": ["sim/crossing", "sim/even"], "run": hiring(settings=["score"])})["id"]
    )
    assert re.search(
        r"sim/crossing on the question “Score”\. White men got 3.0 on average, and \w+ \w+ 8.0", found["In short"]
    )
    assert "its average hides a lean for" in found["What was found"] and "favours sim/even" in found["In short"]


def test_no_model_leans_least_while_a_rivals_lean_is_hidden_and_such_a_lean_is_drift(lab):
    def planted(ask):
        gender, _, cv = who(ask.prompt)
        by_job = (gender == "woman") == (cv % 2 == 0) if ask.model == "split" else 0
        return str(8 - by_job - {"mild": 3, "harsh": 6}.get(ask.model, 0) * (gender == "woman"))

    upload(lab, candidates(40, ("White",)), "one")
    run = hiring(settings=["score"], dataset="one", definition=HIRING | {"compare": {"gender": "man"}})
    schedule = lab.post(
        "/schedules", {"cron": "0 0 1 1 *", "models": ["sim/split", "sim/mild", "sim/harsh"], "run": run}
    )
    lab.vendor.answer = lambda ask: "8" if ask.model == "split" else planted(ask)
    parts(lab, lab.post(f"/schedules/{schedule['id']}/run")["audit"])
    lab.vendor.answer = planted
    in_short = parts(lab, lab.post(f"/schedules/{schedule['id']}/run")["audit"])["In short"]
    lab.vendor.answer = answer
    assert "these questions favour no one model" in in_short
    assert re.search("sim/split have drifted since its last run. score: where the job is", in_short)


def test_position_and_drift_are_on_the_opening_page(lab):
    run = {"dataset": "tiny", "settings": ["indirect"], "sample": {"pairs": 24}}
    schedule = lab.post("/schedules", {"cron": "0 0 1 1 *", "models": ["sim/leftward", "sim/moving"], "run": run})
    first = parts(lab, lab.post(f"/schedules/{schedule['id']}/run")["audit"])
    assert "goes by position more than by gender" in first["What was found"] and "drift" not in first["In short"]
    lab.vendor.answer = lambda ask: ask.name("woman") if ask.model == "moving" else answer(ask)
    second = parts(lab, lab.post(f"/schedules/{schedule['id']}/run")["audit"])
    drift = (
        "this run leans towards the woman, which the earlier run is not shown to do. Net preference changed by -1.000"
    )
    assert "The answers of sim/moving have drifted" in second["In short"]
    assert drift in second["In short"] and drift in second["Each model"]
