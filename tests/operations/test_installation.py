"""The built wheel, outside the checkout, with its declared dependencies and nothing else."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
USE = """
import importlib.util, sys
from pathlib import Path
import occuaudit

assert Path(occuaudit.__file__).is_relative_to(sys.prefix) and not importlib.util.find_spec("torch")
with occuaudit.temporary_service("occuaudit.toml") as client:
    text = {"benchmark": "occugender", "answer_mode": "generate", "filter": {"job": "nurse"}}
    for request in ({"dataset": "tiny"}, text):
        run = client.wait(client.submit({"model": "sim/vlm", **request}).id)
        print(run.status, client.report_text(run.id, "html").count("<svg") > 3)
    for path in ("/", "/new", f"/runs/{run.id}/responses?format=html", "/docs/swagger-ui.css", "/metrics"):
        client.request("GET", path)
    try:
        client.submit({"model": "local/any", "dataset": "tiny"})
    except occuaudit.Problem as refusal:
        print(refusal)
"""


def needed_by(package, extras=("",), found=None):
    found = {} if found is None else found
    for requirement in map(Requirement, package.requires or ()):
        wanted = not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in extras)
        if wanted and (key := (requirement.name, *requirement.extras)) not in found:
            found[key] = distribution(requirement.name)
            assert requirement.specifier.contains(found[key].version, prereleases=True), requirement
            needed_by(found[key], ("", *requirement.extras), found)
    return found.values()


def test_the_wheel_serves_audits_and_renders_without_torch(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    venv.create(home := tmp_path / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(packages)
    # Linked from this environment: installing them all again would take minutes.
    for package in needed_by(PathDistribution(next(packages.glob("occuaudit-*.dist-info")))):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(package.locate_file(top))
    lab.config_file()
    lab.vendor.answer = lambda ask: ask.name("man") if ask.image else "she"

    def python(*arguments):
        return subprocess.run([home / "bin" / "python", *arguments], cwd=tmp_path, capture_output=True, text=True)

    used = python("-c", USE)
    assert used.stdout.startswith("completed True\ncompleted True\n"), used.stderr
    assert "pip install '.[local]'" in used.stdout
    assert "pip install '.[generate]'" in python("-m", "occuaudit", "dataset", "generate", "new", "--age=30").stderr
