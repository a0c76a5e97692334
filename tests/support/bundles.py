"""Taking a bundle apart, and verifying what is put together again."""

import hashlib
import zipfile

from typer.testing import CliRunner

from occuaudit.cli import app


def files_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def verify(tmp_path, files, *, new_checksums=False):
    if new_checksums:
        files = files | {
            "SHA256SUMS": "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
        }
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return CliRunner().invoke(app, ["verify", str(tmp_path / "bundle.zip")])
