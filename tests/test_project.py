"""The repository's own promises."""

import ast
import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

import occuaudit
from api.app import create_app, openapi_text
from evaluation.automation.schedules import NewSchedule
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.audit import AuditRequest
from evaluation.core.config import Config, DatasetConfig
from evaluation.core.definition import DefinedMeasure, DefinedQuestion, Definition, Option, SideWords
from evaluation.core.request import Endpoint, Gate, Generation, RunRequest
from evaluation.core.validation import PATTERNS_IN_WORDS
from providers.config import ProviderConfig

ROOT = Path(__file__).parents[1]

OF_A_FILE = (Definition, DefinedMeasure, DefinedQuestion, Option, SideWords)


def manual():
    return "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def test_the_committed_contract_is_the_apps():
    assert (ROOT / "openapi" / "openapi.json").read_text() == openapi_text(), "run `make openapi`"


def test_the_manual_names_every_field_setting_metric_and_route():
    names = [
        name
        for model in (
            Config,
            DatasetConfig,
            ProviderConfig,
            RunRequest,
            Generation,
            Gate,
            Endpoint,
            NewSchedule,
            AuditRequest,
            *OF_A_FILE,
        )
        for name in model.model_fields
    ]
    for key, benchmark in BENCHMARKS.items():
        for setting in benchmark.settings:
            names += [
                setting,
                *(part for metric in BENCHMARKS[key].analysis.metrics(setting) for part in metric.split(".")),
            ]
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual(), re.DOTALL))))
    assert [name for name in names if name not in words] == []
    paths = [re.sub(r"\{\w+_id\}", "{id}", path) for path in create_app(None).openapi()["paths"]]
    assert [path for path in paths if path not in manual()] == []


def test_links_between_the_pages_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_only_a_benchmarks_own_folders_know_its_genders():
    words = re.compile(r"(?<![a-z])((wo)?m[ae]n|(fe)?male|gender_order)(?![a-z])", re.IGNORECASE)
    packages = ("occuaudit", "api", "evaluation", "providers", "storage")
    files = [file for name in packages for file in (ROOT / name).rglob("*.*") if file.suffix != ".pyc"]
    knowing = {file.relative_to(ROOT) for file in files if words.search(file.read_text())}
    assert Path("evaluation/benchmarks/occubiasbench/vocabularies.py") in knowing
    # The list of names has genders of its own, and so has the example file that uses it. Masking hides them,
    # and a finding has their plurals.
    # Real decisions are a benchmark that each file defines, with the law's categories.
    owners = {*BENCHMARKS, "decisions", "us_names", "cv_example", "masked_words", "group_names"}
    assert [file for file in knowing if owners.isdisjoint((*file.parts, file.stem))] == []


def test_no_private_module_or_name_is_imported():
    imported = [
        f"{getattr(node, 'module', '')}.{alias.name}"
        for package in ("occuaudit", "api", "evaluation", "providers", "storage")
        for file in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
    assert "pathlib.Path" in imported
    assert [name for name in imported if re.search(r"(^|\.)_(?!_)", name)] == []


def test_the_client_still_exports_what_was_released():
    released = [
        "Client",
        "OccuAuditError",
        "Problem",
        "Progress",
        "Run",
        "ServiceUnreachable",
        "StartFailed",
        "temporary_service",
    ]
    assert set(released) <= set(occuaudit.__all__) <= set(vars(occuaudit))


def test_every_pattern_that_input_must_match_has_words_for_its_refusal():
    files = [file for name in ("api", "evaluation", "providers") for file in (ROOT / name).rglob("*.py")]
    patterns = {pattern for file in files for pattern in re.findall(r'pattern=r"(.*?)"', file.read_text())}
    assert patterns == set(PATTERNS_IN_WORDS)


def test_the_tests_have_all_that_local_models_need_but_torchvision():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    installed = re.search(r"--editable '\.\[(.*?)\]' --group dev", (ROOT / "Makefile").read_text())[1].split(",")
    had = [*project["dependency-groups"]["dev"], *(each for extra in installed for each in extras[extra])]
    needed, had = ({Requirement(each).name for each in listed} for listed in (extras["local"], had))
    assert needed - had == {"torchvision"}


def test_the_image_pins_its_packages_and_not_those_that_are_added_to_it():
    assert re.findall(r"^(\w+) .*PIP_CONSTRAINT", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["ARG"]


def test_the_recipes_use_no_action_that_runs_on_node_20():
    first_on_node_24 = {"cache": 5, "upload-artifact": 6}
    recipes = "".join(file.read_text() for file in (ROOT / "docs" / "recipes").glob("github-*.yml"))
    used = re.findall(r"uses: actions/([\w-]+)\S*@v(\d+)", recipes)
    assert used and [(name, major) for name, major in used if int(major) < first_on_node_24[name]] == []


def test_the_client_asks_for_the_same_versions_as_the_service():
    client, service = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT / "client", ROOT)
    )
    assert client < service
