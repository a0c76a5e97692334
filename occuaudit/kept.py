"""The data folders of services that were started without one. Each is new, and stays if it holds anything paid for."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from occuaudit.records import Json

# It shows that the folder is one of ours, and holds the lines that lead back to it.
NOTE = "kept.json"
_PREFIX = "occuaudit-kept-"


def new_folder() -> Path:
    """Open to its owner alone. A container may have no home to write in, and then the temporary folder serves."""
    prefix = f"{_PREFIX}{datetime.now(UTC):%Y%m%d-%H%M%S}-"
    try:
        home = _home()
        home.mkdir(0o700, parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=home))
    except (OSError, RuntimeError):
        return Path(tempfile.mkdtemp(prefix=prefix))


def folders() -> list[Path]:
    """This user's, oldest first. A link to one, or a copy under another name, is the user's own."""
    places = {Path(tempfile.gettempdir())}
    with suppress(RuntimeError):
        places.add(_home())
    found = (folder for place in places for folder in place.glob(f"{_PREFIX}*"))
    return sorted((folder for folder in found if note_in(folder)), key=lambda folder: folder.name)


def note_in(folder: Path) -> Json:
    """Empty unless the folder is a kept one."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            note: Json = json.loads((folder / NOTE).read_bytes())
            return note if note["name"] == folder.name else {}
    return {}


def write_note(folder: Path, **lines: str) -> None:
    (folder / NOTE).write_text(json.dumps({"name": folder.name, **lines}, indent=2), encoding="utf-8")


def whereabouts(folder: Path) -> str:
    until = f"`{command_line('kept', 'clear')}` removes it"
    if folder.parent == Path(tempfile.gettempdir()):
        until = "the temporary folder is emptied, since no data directory could be written. XDG_DATA_HOME names one"
    return f"The data is kept in {folder} until {until}."


def command_line(*words: str) -> str:
    """For a shell in any folder, though this installation may not be on the PATH."""
    program = ["occuaudit"] if shutil.which("occuaudit") else [sys.executable, "-P", "-m", "occuaudit"]
    return shlex.join([*program, *words])


def _home() -> Path:
    """Raises RuntimeError for a user who has no home."""
    # Only the service's distribution has this library, and only it makes folders.
    from platformdirs import user_data_path

    return user_data_path("occuaudit", appauthor=False)
