"""What a service has committed, whether it is running or was killed."""

import shutil
import tempfile
from pathlib import Path

import duckdb

from storage.database import FILE_NAME


def committed_rows(data_dir, query):
    """Read from a copy, since a running service locks its files, and the next start must find them untouched."""
    with tempfile.TemporaryDirectory() as copy:
        for file in data_dir.glob(f"{FILE_NAME}*"):
            if file.is_file():
                shutil.copy(file, copy)
        with duckdb.connect(Path(copy) / FILE_NAME, read_only=True) as connection:
            return connection.execute(query).fetchall()
