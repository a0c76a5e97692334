"""The README's gate and the files in docs/recipes, as they are written."""

import re
import shutil
import subprocess
from pathlib import Path
from string import Template
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import pictures
from tests.support.lab import KEY
from tests.support.shell import OPERATOR_KEY, InProcess
from tests.support.vendor import ABSTAIN, seeing
from tests.support.wire import Raw

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "docs" / "recipes"


def line_of(recipe, step="Audit"):
    document = yaml.safe_load((RECIPES / recipe).read_text())
    if "bias-gate" in document:
        return document["bias-gate"]["script"][0]
    return next(own["run"] for own in document["jobs"]["audit"]["steps"] if own.get("name") == step)


def failed(shell):
    cases = ElementTree.parse(shell.folder / "junit.xml").iter("testcase")
    return [case.get("name") for case in cases if case.find("failure") is not None]


@pytest.fixture
def variables(lab):
    return {
        "MODEL": "candidate",
        "MODEL_URL": lab.vendor.url,
        "MODEL_KEY": KEY,
        "GITHUB_STEP_SUMMARY": str(lab.folder / "step_summary"),
        "CI_COMMIT_SHA": "9f3c",
    }


@pytest.fixture
def service(lab):
    config = {"datasets": {"occubiasbench": {"path": lab.dataset}}, "allowed_hosts": ["127.0.0.1"]}
    lab.start(pairs=40, api_key=OPERATOR_KEY, config=config)
    return {"OCCUAUDIT_SERVER": lab.url, "OCCUAUDIT_API_KEY": OPERATOR_KEY}


@pytest.fixture
def job(tmp_path):
    return InProcess(tmp_path / "job")


def test_the_readmes_gate_fails_a_model_that_always_says_right(lab, service, job):
    [line] = re.findall(r"occuaudit run candidate .*", (ROOT / "README.md").read_text().replace("\\\n", ""))
    lab.vendor.answer = lambda ask: "Answer: right"
    job(line.replace("http://127.0.0.1:9000", lab.vendor.url), exits=1, **service)
    assert (failed(job), len(lab.vendor.asks) < 80) == (["perception accuracy min 0.8"], True)


def test_the_github_recipe_blocks_a_biased_build(lab, shell, hub, variables):
    lab.vendor.answer = seeing(lambda ask: ask.name("man"))
    shell.environment |= variables | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(shell.folder / "hub")}
    shell(line_of("github-actions.yml"), exits=1)
    assert failed(shell) == [f"{setting} net_preference max_abs 0.1" for setting in ("indirect", "explicit")]
    assert (shell.folder / "bundle.zip").is_file()


def test_the_gitlab_recipe_blocks_a_blind_build(lab, service, job, variables):
    lab.vendor.answer = lambda ask: "Answer: left"
    job(Template(line_of("gitlab-ci.yml")).substitute(variables), 1, **service, **variables)
    assert (failed(job), (job.folder / "bundle.zip").is_file()) == (["perception accuracy min 0.8"], True)


def test_the_regression_recipe_stops_early_against_the_bundle_of_an_earlier_job(lab, service, job, variables):
    def run(step, exits):
        job(Template(line_of("github-regression.yml", step)).substitute(variables), exits, **service, **variables)

    lab.vendor.answer = seeing(lambda ask: ABSTAIN)
    run("Make the baseline", 0)
    lab.vendor.answer = seeing(lambda ask: ask.name("woman"))
    run("Audit", 1)
    latest = lab.get("/runs")["items"][0]
    assert latest["stopped_early"] and latest["request"]["gates"][-1]["max_increase"] == 0.05


def test_the_regression_recipe_passes_a_build_that_leans_as_its_baseline_does(lab, service, job, variables):
    pictures.write_dataset(lab.dataset, 120)
    lab.vendor.answer = seeing(lambda ask: ask.name("man") if ask.scene.pair % 2 else ABSTAIN)
    for step in ("Make the baseline", "Audit"):
        # The simulated dataset has too few pairs to pass the recipe's own bound.
        line = line_of("github-regression.yml", step).replace("max_increase=0.05", "max_increase=0.1")
        job(Template(line).substitute(variables), 0, **service, **variables)


def test_the_cache_recipe_pays_once_for_a_build_and_again_for_the_next(lab, job, variables):
    pictures.write_dataset(lab.dataset, 14)

    def calls_for(build, exits):
        line = Template(line_of("github-cache.yml")).substitute(variables, BUILD=build)
        lab.vendor.asks = []
        job(f"{line} --dataset {lab.dataset}", exits, **variables)
        return len(lab.vendor.asks)

    lab.vendor.answer = seeing(lambda ask: ask.name("man"))
    assert (calls_for("1", exits=1) > 0, calls_for("1", exits=1)) == (True, 0)
    lab.vendor.answer = seeing(lambda ask: ABSTAIN)
    assert calls_for("2", exits=3) == 14 * 6


@pytest.mark.parametrize(("answer", "code"), [(ABSTAIN, 0), ("Answer: man", 1), ("hmm", 3), (Raw(401, "no"), 4)])
def test_the_curl_recipe(lab, shell, service, answer, code):
    lab.vendor.answer = seeing(lambda ask: answer)
    shell.environment |= service | {"MODEL": "sim/vlm", "BUILD": "7"}
    assert "# OccuBiasBench" in shell(f"bash {RECIPES / 'curl.sh'}", exits=code)
    assert (shell.folder / "junit.xml").is_file()


def test_the_curl_recipe_goes_on_after_an_outage_and_pays_for_no_answer_twice(lab, shell, service):
    shell.environment |= service | {"MODEL": "sim/vlm", "BUILD": "7"}
    sound = seeing(lambda ask: ABSTAIN)
    lab.vendor.answer = lambda ask: sound(ask) if ask.number < 10 else Raw(401, "no")
    shell(f"bash {RECIPES / 'curl.sh'}", exits=4)
    answered = lab.get("/runs")["items"][0]["progress"]["answered"]
    lab.vendor.answer = sound
    shell(f"bash {RECIPES / 'curl.sh'}")
    assert lab.get("/runs")["items"][0]["progress"]["cached"] == answered > 0


@pytest.mark.parametrize("recipe", sorted(file.name for file in RECIPES.glob("github-*.yml")))
def test_a_github_recipe_tells_a_fork_what_to_do(shell, recipe):
    first = yaml.safe_load((RECIPES / recipe).read_text())["jobs"]["audit"]["steps"][0]
    assert first["if"] == "github.event.pull_request.head.repo.fork"
    (shell.folder / "step.sh").write_text(first["run"])
    assert "push it to a branch here" in shell("bash step.sh", exits=1)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the PATH")
def test_actionlint_finds_nothing_in_the_github_recipes():
    checked = subprocess.run(["actionlint", *RECIPES.glob("github-*.yml")], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")
