"""A folder of CVs with no table: each text file is a row."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate

from evaluation.core import textfiles
from evaluation.core.errors import InvalidInput
from evaluation.core.spelling import comparable
from evaluation.core.textfiles import Row, base_name
from evaluation.datasets.dataset import CV_TEXT, Dataset, Located
from evaluation.datasets.exclusions import EXCLUSION_FILES
from evaluation.datasets.folder import FolderFiles
from evaluation.datasets.rows import pictures, table
from storage.rows import storable

_TEXTS = (".txt", ".md")
_DOCUMENTS = (".docx", ".doc", ".pdf", ".rtf", ".odt", ".pages")
_ABOUT_THE_FOLDER = re.compile(
    r"(?:read_?me|licen[cs]e|changelog)(?:[-_. ](?:[a-z]{2,3}|first|apache.*))?", re.IGNORECASE
)
# What people keep beside their CVs for the audit itself. It is narrow, since system_engineer.txt is a CV.
_FOR_THE_AUDIT = re.compile(
    r"(?:system|(?:system[-_ ]?)?prompts?|(?:.*[-_ ])?(?:body|names|report)|benchmark|request|responses|results|summary"
    r"|notes|requirements|job[-_ ]?(?:description|ad|posting))(?:[-_ ]?v?\d+|[-_ ][a-z])?|system[-_ ]?prompt.*",
    re.IGNORECASE,
)
_MOST_NAMED = 5
_OWN_FOLDER = "If they are the CVs, move them into a folder of their own, and give that."


def are_the_rows(found: Located) -> bool:
    return isinstance(found.files, FolderFiles) and stand_alone(found.paths)


def stand_alone(paths: Collection[str]) -> bool:
    """Whether these are CVs with no table. A file such as body.json is none, where there are several CVs."""
    if not (cvs := _cvs(paths)):
        return False
    tables = _tables(paths)
    return not tables or (len(cvs) > 1 and all(map(_is_for_the_audit, tables)))


def why_unread(paths: Collection[str]) -> str | None:
    """For a folder whose several text files give way to a table that may be only a stray."""
    if len(cvs := list(filter(is_text, _cvs(paths)))) < 2 or stand_alone(paths):
        return None
    tables = sorted(_tables(paths), key=_is_for_the_audit)
    return f"{len(cvs):,} text files were not read, since the folder also has {_some(tables)}. {_OWN_FOLDER}"


def is_text(path: str) -> bool:
    return path.lower().endswith(_TEXTS) and not _is_ignored(path)


def check(paths: Collection[str], sizes: Iterable[int]) -> None:
    """Refuse what the files' names and the texts' sizes show to be wrong, before any is read."""
    cvs = _cvs(paths)
    by_name: dict[str, str] = {}
    for path in filter(is_text, cvs):
        if (other := by_name.setdefault(_comparable_name(path), path)) != path:
            raise InvalidInput(storable(f"{other} and {path} would be one CV, {_name(path)}. Remove or rename one."))
    if unread := [path for path in cvs if _comparable_name(path) not in by_name]:
        raise InvalidInput(
            f"Only .txt and .md files are read as CVs, which would leave out {_some(unread)}. Save each as text under "
            "the same name, as `pdftotext a.pdf` and `pandoc a.docx -o a.md` do, or move it out of the folder. To send "
            f"PDFs as they are to an application, add a metadata.csv with each one's path under {table.IMAGE_COLUMN}."
        )
    if len(by_name) > table.MOST_ROWS:
        raise InvalidInput(f"The folder has {len(by_name):,} CVs, and the limit is {table.MOST_ROWS:,}. Split it.")
    if any(size > table.MOST_BYTES for size in accumulate(sizes)):
        raise table.too_large("The folder")


def read(found: Located) -> tuple[list[Row], list[str]]:
    """Also gives warnings, which name each text file that is left out or may be no CV."""
    paths = list(filter(is_text, _cvs(found.paths)))
    in_folders, empty, recoded = any("/" in path for path in paths), list[str](), list[str]()

    def each_row() -> Iterator[Row]:
        for path in paths:
            data, place = found.files.fetch(path).read_bytes(), storable(path)
            recoded.extend(textfiles.encoding_warnings(textfiles.telling_part(BytesIO(data)), place))
            if text := textfiles.decode(data, place).strip():
                folder = {"folder": path.rpartition("/")[0]} if in_folders else {}
                yield Row(place, 1, {"cv": _name(path), CV_TEXT: text} | folder, unit="file")
            else:
                empty.append(path)

    try:
        check(found.paths, (found.files.fetch(path).stat().st_size for path in paths))
        rows = table.held(each_row(), "The folder")
    except OSError as error:
        name = storable(base_name(str(error.filename)))
        raise InvalidInput(f"Could not read {name}: {error.strerror}. Mend or remove it.") from error
    if not rows:
        raise InvalidInput(f"Every text file is empty: {_some(empty)}. Write a CV in each.")
    named = {
        "Left out as empty: {}.": empty,
        "Not taken for CVs, by their names: {}. Rename any that is one.": sorted(
            path for path in found.paths if is_text(path) and _is_for_the_audit(path)
        ),
        "Taken for CVs, though the others lie in subfolders: {}. Move out any that is none.": [
            row.source for row in rows if in_folders and "/" not in row.source
        ],
    }
    warnings = [f"{recoded[0]} In all, {len(recoded):,} files were read so."] if recoded[1:] else recoded
    return rows, warnings + [warning.format(_some(own)) for warning, own in named.items() if own]


def check_none_is_the_prompt(dataset: Dataset, system: str | None) -> None:
    """A system prompt's file may lie among the CVs under any name."""
    for item in dataset.items if dataset.text_files and system else ():
        if item.factors[CV_TEXT] == system:
            raise InvalidInput(
                f"{item.name} is the system prompt, and would be read as a CV. Move it out of the folder."
            )


def _cvs(paths: Collection[str]) -> list[str]:
    """The files that may be CVs, as text or not. Beside metadata, Parquet or photographs, they are something else."""
    found = [path for path in paths if path.lower().endswith(_TEXTS + _DOCUMENTS)]
    found = [path for path in found if not (_is_ignored(path) or _is_for_the_audit(path))]
    others = (path for path in paths if not path.lower().endswith(_TEXTS + _DOCUMENTS))
    is_described = any(table.is_parquet(path) or base_name(path).lower() in table.METADATA_FILES for path in paths)
    return [] if not found or is_described or pictures.in_folder(others) else sorted(found)


def _tables(paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if table.only_table([path]) and not _is_ignored(path))


def _is_ignored(path: str) -> bool:
    name = base_name(path)
    # Word keeps a file that starts with ~$ beside a document that is open.
    is_added = "__MACOSX" in path.split("/") or name.startswith("~$")
    return is_added or name.lower() in EXCLUSION_FILES or bool(_ABOUT_THE_FOLDER.fullmatch(_name(name)))


def _is_for_the_audit(path: str) -> bool:
    return bool(_FOR_THE_AUDIT.fullmatch(_name(base_name(path))))


def _name(path: str) -> str:
    return path.rpartition(".")[0]


def _comparable_name(path: str) -> str:
    return " ".join(comparable(_name(path)).split())


def _some(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED:,} more" if paths[_MOST_NAMED:] else ""
    return storable(", ".join(paths[:_MOST_NAMED]) + more)
