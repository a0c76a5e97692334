"""Taking a bundle apart, and verifying what is put together again."""

import hashlib
import io
import zipfile

from typer.testing import CliRunner

from occuaudit.cli import app
from tests.support.lab import succeeded


def files_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def bundle_of(lab, run):
    return succeeded(lab.http.get(f"/runs/{run['id']}/bundle")).content


def bundled_files(lab, run):
    return files_of(io.BytesIO(bundle_of(lab, run)))


def verify(tmp_path, files, *, new_checksums=False, key=None):
    if new_checksums:
        files = files | {
            "SHA256SUMS": "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
        }
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return CliRunner().invoke(app, ["verify", str(tmp_path / "bundle.zip"), *([f"--key={key}"] if key else [])])
