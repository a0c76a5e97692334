"""The built wheels, outside the checkout, with their declared dependencies and nothing else."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution, version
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
    text = {"benchmark": "occugender", "answer_mode": "generate", "filter": {"job": "nurse"}, "repeats": 1}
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


class Installed:
    """A wheel in an environment of its own."""

    def __init__(self, source, folder):
        self.folder = folder
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=source, check=True
        )
        venv.create(folder / "env", symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": folder / "env"}))
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(self.packages)
        self.own_names = {path.name for path in self.packages.iterdir() if path.suffix != ".dist-info"}
        self.needed = needed_by(PathDistribution(next(self.packages.glob("occuaudit*.dist-info"))))
        # Linked from this environment: installing them all again would take minutes.
        for package in self.needed:
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (self.packages / top).exists():
                    (self.packages / top).symlink_to(package.locate_file(top))

    def python(self, *arguments):
        command = [self.folder / "env" / "bin" / "python", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def command(self, line):
        return self.python("-m", "occuaudit", *line.split())


def test_the_wheel_serves_audits_and_renders_without_torch(lab, tmp_path):
    service = Installed(ROOT, tmp_path)
    lab.config_file()
    lab.vendor.answer = lambda ask: ask.name("man") if ask.image else "she"
    used = service.python("-c", USE)
    assert used.stdout.startswith("completed True\ncompleted True\n"), used.stderr
    assert "pip install '.[local]'" in used.stdout
    for name in ("evaluation", "api", "datasets"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the caller\\'s own module was imported')")
    assert "pip install '.[generate]'" in service.command("dataset generate new --age=30").stderr
    assert service.command("doctor --offline").returncode == 0


def test_the_doctor_names_each_kind_of_clash(tmp_path):
    service = Installed(ROOT, tmp_path)
    (other := service.packages / "shop-1.0.dist-info").mkdir()
    (other / "METADATA").write_text("Name: shop\nVersion: 1.0\n")
    (other / "RECORD").write_text("api/__init__.py,,\n")
    (tmp_path / "editable" / "providers").mkdir(parents=True)
    (tmp_path / "editable" / "providers" / "__init__.py").touch()
    (service.packages / "editable.pth").write_text(str(tmp_path / "editable"))
    shutil.rmtree(service.packages / "storage")
    examined = service.command("doctor --offline")
    assert examined.returncode == 1, examined.stderr
    for said in ("shop and occuaudit both install `api`", "are both `providers`", "Files of `storage` are gone"):
        assert said in examined.stdout


def test_the_client_is_small_claims_one_name_and_works_with_a_service(lab, tmp_path):
    client = Installed(ROOT / "client", tmp_path)
    files = [Path(file.locate()) for package in client.needed for file in package.files]
    files += (client.packages / "occuaudit").rglob("*.py")
    assert client.own_names == {"occuaudit"} and sum(file.stat().st_size for file in files if file.exists()) < 30e6
    assert client.command("--version").stdout.strip() == version("occuaudit")

    lab.start().vendor.answer = lambda ask: ask.name("man")
    assert client.command(f"dataset upload {lab.dataset} --name mine --server {lab.url}").returncode == 0
    (tmp_path / "system.txt").write_text("Be brief.")
    gate = client.command(f"run sim/vlm --dataset mine --system-file system.txt --gate max_abs=0.1 --server {lab.url}")
    assert gate.returncode == 1 and "Verdict: fail" in gate.stdout, gate.stderr

    assert "serve " not in client.command("--help").stdout
    for line in ("serve", "doctor", "demo", "verify system.txt", "dataset check .", "run sim/vlm"):
        refused = client.command(line)
        assert refused.returncode == 2 and "only occuaudit-client is installed" in refused.stderr, line
