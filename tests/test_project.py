"""The repository's own promises."""

import re
from pathlib import Path

from api.app import create_app, openapi_text
from evaluation.automation.schedules import NewSchedule
from evaluation.benchmarks.registry import BENCHMARKS
from evaluation.core.config import Config, DatasetConfig
from evaluation.core.request import Endpoint, Gate, Generation, RunRequest
from providers.config import ProviderConfig

ROOT = Path(__file__).parents[1]


def manual():
    return "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def test_the_committed_contract_is_the_apps():
    assert (ROOT / "openapi" / "openapi.json").read_text() == openapi_text(), "run `make openapi`"


def test_the_manual_names_every_field_setting_metric_and_route():
    names = [
        name
        for model in (Config, DatasetConfig, ProviderConfig, RunRequest, Generation, Gate, Endpoint, NewSchedule)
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
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
