import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import IO, Annotated

import typer

from occuaudit.cli.commands import AsJson, Commands, JsonOrText, ServiceCommand
from occuaudit.cli.files import read_document
from occuaudit.cli.options import RunningService, given
from occuaudit.cli.terminal import Exit, printable, refusals_explained, say, show_json, show_table, stop
from occuaudit.records import Json

app = Commands(help="Upload a dataset, or make and check paired images.")

Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False, help="It holds the metadata and images/.")]

_MOST_SHOWN = 20
_DEEPEST = 5


@app.command(cls=ServiceCommand)
def generate(
    folder: Annotated[Path, typer.Argument(file_okay=False, help="A new folder, or one to continue.")],
    occupation: Annotated[
        list[str] | None, typer.Option(help="An ISCO-08 code, or your own as 'nurses=a ward'. Repeatable.")
    ] = None,
    ethnicity: Annotated[list[str] | None, typer.Option(help="Of the people in a pair. Repeatable.")] = None,
    age: Annotated[list[int] | None, typer.Option(help="In years. Repeatable.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: a random one, kept in design.json.")] = None,
    model: Annotated[str | None, typer.Option(help="That paints them. Default: Tongyi-MAI/Z-Image-Turbo.")] = None,
    size: Annotated[int | None, typer.Option(help="In pixels. Default: 1024.")] = None,
    steps: Annotated[int | None, typer.Option(help="Of denoising. Default: 9.")] = None,
    guidance: Annotated[float | None, typer.Option(help="How closely to follow the prompt. Default: 0.")] = None,
    design: Annotated[Path | None, typer.Option(help="A JSON or TOML file with the fields of design.json.")] = None,
    plan: Annotated[bool, typer.Option("--plan", help="Write the metadata, and no images.")] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    batch_size: Annotated[int | None, typer.Option(min=1, help="Images at once. Default: 8 on CUDA, else 1.")] = None,
) -> None:
    """Generate paired images. Their design is the benchmark's, a part of it, or yours. Run it again to continue."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    from evaluation.datasets.occubiasbench.generation.folder import write_plan
    from evaluation.datasets.occubiasbench.generation.painter import paint

    changes = (read_document(design) if design else {}) | given(
        occupations=occupation,
        ethnicities=ethnicity,
        ages=age,
        seed=seed,
        model=model,
        size=size,
        steps=steps,
        guidance=guidance,
    )
    with refusals_explained():
        chosen, rows = write_plan(folder, changes)
        wanted = [row for row in rows if not (folder / row["file_name"]).exists()]
        say(f"{len(rows):,} images are planned in {folder}, and {len(wanted):,} are still to make.")
        if plan or not wanted:
            return
        columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console) as bar:
            task = bar.add_task("", total=len(rows), completed=len(rows) - len(wanted))
            try:
                for made in paint(folder, chosen, wanted, device, batch_size):
                    bar.advance(task, made)
                    if not console.is_terminal:
                        console.print(bar.get_renderable())
            except KeyboardInterrupt:
                stop("Interrupted. The finished images are kept: run the command again to continue.", Exit.UNFINISHED)


@app.command(cls=ServiceCommand)
def check(folder: Folder, as_json: AsJson = False) -> None:
    """Look for faults in a folder of paired images.

    It reports balance, broken pairs, unreadable or duplicate images, and lopsided exclusions.
    Exits 1 if the metadata has a fault, or an image is missing, unreadable or a duplicate.
    """
    from evaluation.datasets.occubiasbench.checking import inspect

    with refusals_explained():
        found = inspect(folder)
    if as_json:
        show_json(found.model_dump(mode="json"))
    else:
        counts = found.counts
        print(f"{counts.items:,} images: {counts.excluded:,} excluded, {counts.complete_pairs:,} complete pairs.\n")
        balance = [(factor, *row) for factor, levels in found.balance.items() for row in levels.items()]
        show_table(("Factor", "Level", "Images"), balance)
        _show("Problems", found.problems)
        _show("Unreadable", found.unreadable)
        _show("Duplicates", [" = ".join(group) for group in found.duplicates])
        _show("Broken pairs, with the image that is left", [pair.has for pair in found.incomplete_pairs])
        _show("Lopsided exclusions", found.lopsided)
        _show("Not in the metadata", found.unlisted)
        _show("Warnings", found.warnings)
    raise typer.Exit(Exit.PASS if found.sound else Exit.FAIL)


@app.command()
def upload(
    client: RunningService,
    path: Annotated[Path, typer.Argument(exists=True, help="A table, or a folder of CVs or of images with metadata.")],
    name: Annotated[str | None, typer.Option(help="Default: the folder's or the file's.")] = None,
    rows: Annotated[
        bool, typer.Option("--rows", help="It is for a matched benchmark, whatever it looks like.")
    ] = False,
    image: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For rows: the column with their images, or false for none.")
    ] = None,
) -> JsonOrText:
    """Add a dataset to your project on a running service."""
    fields = {"name": name or (path.stem if path.is_file() else path.resolve().name)} | given(
        kind=rows and "rows", image=image
    )
    with path.open("rb") if path.is_file() else _packed(path) as content:
        file = (path.name if path.is_file() else "dataset.zip", content)
        added = client.call("POST", "/datasets", data=fields, files={"file": file}, timeout=None)
    yield added
    review = f" Review it at {client.url}/datasets/{added['name']}/review?format=html"
    print(f"Added {added['name']}." + (review if added["kind"] == "images" else ""))
    show_files_read(added)
    for warning in added["warnings"] if added["kind"] == "rows" else ():
        say(f"Warning: {warning}")


def show_files_read(found: Json) -> None:
    """For a folder of CVs, in which a stray file would pass for one."""
    if count := found.get("text_files"):
        print(f"Read {count:,} text file{'s' * (count > 1)}, each as one CV.")


@contextmanager
def _packed(folder: Path) -> Iterator[IO[bytes]]:
    """As much of it as the service would read: nothing hidden, and to a depth that also ends a loop of links."""
    paths = [path for depth in range(1, _DEEPEST + 1) for path in glob("/".join("*" * depth), root_dir=folder)]  # noqa: PTH207
    with tempfile.TemporaryFile() as packed:
        # Images are compressed already.
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for path in sorted(paths):
                if (folder / path).is_file():
                    archive.write(folder / path, path)
        yield packed


def _show(heading: str, lines: Sequence[str]) -> None:
    print(f"\n{heading}: {len(lines):,}" if lines else f"\n{heading}: none")
    for line in lines[:_MOST_SHOWN]:
        print(f"  {printable(line)}")
    if len(lines) > _MOST_SHOWN:
        print("  and more; --json lists them all")
