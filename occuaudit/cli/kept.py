"""The commands about the folders that commands without --data-dir have kept."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from occuaudit import kept
from occuaudit.cli.commands import Commands, JsonOrText, ServiceCommand
from occuaudit.cli.terminal import printable, stop

app = Commands(help="List and clear the data that commands have kept.")

# Each state of a folder, with its words and the option of `clear` that it yields to.
_STATES = {
    "finished": ("finished", None),
    "unfinished": ("has an unfinished run", "--unfinished"),
    "at_vendor": ("has a batch at a vendor, which may still bill for it", "--force"),
    "scheduled": ("has schedules", "--force"),
    "unreadable": ("cannot be read by this release", "--force"),
    "other_files": ("holds files that OccuAudit did not put there", None),
    "in_use": ("is in use", None),
}
_MADE_BY_A_SERVICE = {"datasets", "published-prompts"}


@dataclass(frozen=True)
class _Folder:
    path: str
    state: str
    # Both are None if its database cannot be read now.
    calls: int | None
    cost_usd: float | None
    bytes: int
    idle_days: float
    way_back: str

    @property
    def summary(self) -> str:
        cost = "price unknown" if self.cost_usd is None else f"${self.cost_usd:,.4f}"
        paid = f"{self.calls:,} calls, {cost}, " if self.calls else ""
        return printable(f"{self.path} ({paid}{self.bytes / 1e6:,.1f} MB)")


@app.command("list", cls=ServiceCommand)
def list_folders() -> JsonOrText:
    """List them, each with the line that resumes or reopens it."""
    found = []
    for path in kept.folders():
        with _inspected(path) as folder:
            found.append(folder)
    yield list(map(asdict, found))
    entries = [f"{folder.summary} {_STATES[folder.state][0]}.\n{printable(folder.way_back)}" for folder in found]
    print("\n\n".join(entries) or "No data is kept.")


@app.command(cls=ServiceCommand)
def clear(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="FOLDER...", help="Only these, by their paths or names.")
    ] = None,
    older_than_days: Annotated[float, typer.Option(min=0, help="Keep those that were used since.")] = 0,
    unfinished: Annotated[bool, typer.Option("--unfinished", help="Also those with an unfinished run.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also those with a batch at a vendor, schedules or unreadable data.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
) -> JsonOrText:
    """Remove those whose runs have finished, with their replies. One that is in use always stays."""
    is_given = {"--unfinished": unfinished or force, "--force": force}
    states = {"finished", *(state for state, (_, option) in _STATES.items() if option and is_given[option])}
    removed: list[_Folder] = []
    left: list[_Folder] = []
    ours = kept.folders()
    for path in dict.fromkeys(_one_of(ours, given) for given in folders) if folders else ours:
        with _inspected(path) as folder:
            if folder.idle_days < older_than_days:
                continue
            (removed if folder.state in states else left).append(folder)
            if folder.state in states and not dry_run:
                shutil.rmtree(path)
    yield {"removed": list(map(asdict, removed)), "left": list(map(asdict, left))}
    lines = [f"{'Would remove' if dry_run else 'Removed'} {folder.summary}." for folder in removed]
    for folder in left:
        words, option = _STATES[folder.state]
        lines.append(f"Left {folder.summary}: it {words}." + (f" {option} removes it." if option else ""))
    print("\n".join(lines) or "There is nothing to remove.")


def _one_of(ours: list[Path], given: Path) -> Path:
    found = (folder for folder in ours if str(given) == folder.name or given.resolve() == folder.resolve())
    return next(found, None) or stop(f"{given} is not a kept folder. `occuaudit kept list` lists them.")


@contextmanager
def _inspected(path: Path) -> Iterator[_Folder]:
    """Within this, no service can start on a folder that could be read."""
    from storage.errors import FolderInUse, StorageError
    from storage.holdings import DATABASE_FILES, holdings_of

    own_names = {kept.NOTE, *DATABASE_FILES, *_MADE_BY_A_SERVICE}
    with ExitStack() as lock:
        held = None
        try:
            held = lock.enter_context(holdings_of(path))
            signs = {"at_vendor": held.batches, "scheduled": held.schedules, "unfinished": held.is_unfinished}
            state = next((state for state, sign in signs.items() if sign), "finished")
        except FolderInUse:
            state = "in_use"
        except StorageError:
            state = "unreadable"
        note = kept.note_in(path)
        way_back = note.get("reopen" if state == "finished" else "resume")
        if state != "in_use" and any(entry.name not in own_names for entry in path.glob("*")):
            state = "other_files"
        files = []
        for file in path.rglob("*"):
            with suppress(FileNotFoundError):  # a service that is running has removed it
                files.append(file.lstat())
        yield _Folder(
            path=str(path),
            state=state,
            calls=held.calls if held else None,
            cost_usd=held.cost_usd if held else None,
            bytes=sum(file.st_size for file in files),
            idle_days=max(0, time.time() - max((file.st_mtime for file in files), default=0)) / 86_400,
            way_back=way_back or f"List its runs with: {kept.command_line('list', f'--data-dir={path}')}",
        )
