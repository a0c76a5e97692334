"""Which column of the rows has their images, and which file each cell means.

A model that is sent no photograph treats everyone alike, and passes. So a column that looks as if it held the images
is either sent, or bars the run until the user has said what it is. The same holds for a column of PDFs, which
take the images' place for an application.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evaluation.core.definition import ImageChoice
from evaluation.core.errors import InvalidInput, unknown
from evaluation.core.spelling import comparable
from evaluation.core.textfiles import Row, field_name
from evaluation.datasets import names
from evaluation.datasets.dataset import Dataset
from evaluation.datasets.rows.table import FIRST_ROWS, IMAGE_COLUMN
from providers.message_parts import field
from storage.records import Item

# In the order in which they are preferred.
_USUAL_HEADINGS = ("filename", "file", "file_path", "path", "image", "image_path", "photo", "picture")
_PDF_HEADINGS = (IMAGE_COLUMN, "pdf", "resume", "cv_file")
_PICTURE = r"(?:image|img|photo|photograph|foto|picture|pic|headshot|portrait|avatar|selfie)s?"
_PICTURE_WORD = re.compile(rf"(?<![a-z])(?:{_PICTURE}|face(?!book))")
_PICTURE_HEADING = re.compile(
    rf"(?:(?:profile|candidate|applicant|face)_?)?{_PICTURE}"
    r"(?:_?(?:file|name|path|url|uri|link|src|id|data|bytes|base64|b64|\d++)s?)*"
)
_LINK = re.compile(r"[a-z][a-z0-9]{1,10}://", re.IGNORECASE)
# Also in brackets or quotes, as Markdown, HTML and exports of attachments have it.
_HOLDS_A_LINK = re.compile(rf"""(?:.{{0,200}}[("'])?{_LINK.pattern}""", re.IGNORECASE)
# Also in formats that cannot be sent, with a link or its query, or in a list that was saved as text.
_LIKE_AN_IMAGE = re.compile(
    r"^data:image/|^\[?\{'bytes': b"
    rf"|(?:{names.IMAGE_SUFFIX}|\.gif|\.bmp|\.tiff?)(?:['\"\]}})]*|(?:\?| \(http)\S{{0,2000}})$",
    re.IGNORECASE,
)
# A table of text may come with a logo, and its folder with a few figures for a README.
_MOST_LOGOS, _MOST_FIGURES = 1, 3
_BESIDE_METADATA = re.compile(r"(.*/)metadata\.[^/]*", re.IGNORECASE)
_IMAGE_FIELD = field("image", text="the field image")
_DOWNLOAD = (
    "Links are not fetched: save them one to a line, run `wget -i links.txt` in the table's folder, and give that "
    "folder. If the files get other names, put those in a column file_name"
)


class Pictures:
    """`embedded` are the paths of the images that were inside the table, and `listed` gives the dataset's others.

    With no `listed`, as in an import, the images are named and not looked for.
    """

    def __init__(
        self,
        embedded: Collection[str],
        listed: Callable[[], Collection[str]] | None,
        known: Collection[str] = (),
        unnamed: Callable[[], str | None] = lambda: None,
    ) -> None:
        """If its `known` files include images, any column may name them, as `id` may without the suffix.

        `unnamed` says where the dataset has images, if it does, when no column seems to.
        """
        self._holds_images = any(map(names.is_image, known))
        self._unnamed = unnamed
        self._embedded = embedded
        self._listed = listed

    def shown(self, dataset: Dataset, choice: ImageChoice | None) -> Dataset:
        """With each row's image from the chosen column, or else from the one that plainly has them."""
        samples = _samples(dataset.items)
        if choice is None:
            column, suspects = self._plain_column(samples)
            if not column and self._listed:
                links = [name for name, cells in samples.items() if _mostly(_HOLDS_A_LINK.match, cells)]
                # A column that has cells is the better one to suggest.
                suspects.sort(key=lambda name: not samples[name])
                pdfs = set(suspects).intersection(_pdf_columns(samples))
                what = "images" if not pdfs else "PDFs" if len(pdfs) == len(suspects) else "images and PDFs"
                unsent = why_unsent(suspects, links, what) if suspects else self._why_unnamed()
                return replace(dataset, unsent=unsent, link_columns=links)
        else:
            column = _chosen_column(choice, samples) if choice else None
        items, missing, written_as = [], {}, dict[str, str]()
        for item in dataset.items if column else ():
            image = item.factors.get(column or "") or None
            if image and self._listed and image not in self._embedded:
                image, why_not = self._finder.find(image, _folder_of(item), written_as)
                if why_not:
                    missing[item.name] = f"{item.name}: the image {image[:200]} {why_not}."
            items.append(replace(item, image=image))
        return replace(dataset, items=items or dataset.items, missing=missing, image_column=column)

    def _why_unnamed(self) -> str | None:
        return (where := self._unnamed()) and (
            f"There seem to be images {where}, and none would be sent. Give a folder of image files, whose table has "
            f"each row's path in a column {IMAGE_COLUMN}. To send none, say image = false in the benchmark's file, or "
            "upload the dataset with " + _IMAGE_FIELD + "."
        )

    @cached_property
    def _finder(self) -> "_Finder":
        return _Finder(self._listed() if self._listed else ())

    def _plain_column(self, samples: Mapping[str, list[str]]) -> tuple[str | None, list[str]]:
        """Also gives the columns that may hold images or PDFs. A call has one file, so two kinds are a doubt."""
        column, suspects = self._image_column(samples)
        pdfs = [name for name in _pdf_columns(samples) if name != column and name not in suspects]
        present = {name: files for name in pdfs if (files := self._files(samples[name]))}
        if column:
            others = [name for name, files in present.items() if files != self._files(samples[column])]
            return (None, [column, *others]) if others else (column, [])
        # Links that are not downloaded are left to the benchmark, since they may be the jobs' descriptions.
        pdfs = [name for name in pdfs if name in present or not _mostly(_HOLDS_A_LINK.match, samples[name])]
        if not suspects and len(set(present.values())) == 1 and len(present) == len(pdfs):
            return pdfs[0], []
        return None, [*suspects, *pdfs]

    def _image_column(self, samples: Mapping[str, list[str]]) -> tuple[str | None, list[str]]:
        embedded = [column for column, cells in samples.items() if any(cell in self._embedded for cell in cells)]
        usual = [IMAGE_COLUMN] * bool(samples.get(IMAGE_COLUMN)) or [
            column for column in _USUAL_HEADINGS if not embedded and any(map(names.is_image, samples.get(column, ())))
        ]
        for column in usual:
            # Beside embedded images it may give the names that they once had, and links may not be downloaded yet.
            in_doubt = embedded or _mostly(_LINK.match, samples[column])
            if not in_doubt or column in embedded or self._files(samples[column]):
                return column, []
        if embedded:
            return "image" if "image" in embedded else None if embedded[1:] else embedded[0], embedded
        suspects = [column for column, cells in samples.items() if _may_hold_images(column, cells)]
        # A list that is saved as JSON has a column for each entry, which speaks for it.
        suspects = [column for column in suspects if f"{column}_0" not in suspects]
        found = {column: files for column in suspects if (files := self._files(samples[column]))}
        first = next(iter(found), None)
        if first and len(set(found.values())) == 1 and (len(found) == len(suspects) or _PICTURE_WORD.search(first)):
            return first, []
        if self._holds_images and not suspects:
            suspects = [column for column, cells in samples.items() if self._files(cells)]
        return None, suspects

    def _files(self, cells: Sequence[str]) -> tuple[tuple[str, ...], ...]:
        """The files that each cell could mean. Empty unless most mean one."""
        fitting = self._finder.fitting if self._listed else lambda cell: [cell] * names.is_image(cell)
        found = tuple(tuple(fitting(cell)) for cell in cells)
        return found if _mostly(bool, found) else ()


def names_pdfs(rows: Sequence[Row]) -> bool:
    columns = dict.fromkeys(name for row in rows for name in row.fields)
    return bool(_pdf_columns({name: [cell for row in rows if (cell := row.text(name))] for name in columns}))


def _pdf_columns(samples: Mapping[str, Sequence[str]]) -> list[str]:
    """One PDF that every row names, such as the paper that they come from, is no row's own."""
    return [
        column
        for column, cells in samples.items()
        if (column in _PDF_HEADINGS and any(map(names.is_pdf, cells)))
        or (len(set(cells)) > 1 and _mostly(names.is_pdf, cells))
    ]


def names_images(rows: Sequence[Row]) -> bool:
    return names_pdfs(rows[:FIRST_ROWS]) or any(
        row.text(IMAGE_COLUMN) or any(names.is_image(row.text(name)) for name in row.fields)
        for row in rows[:FIRST_ROWS]
    )


def in_folder(paths: Iterable[str]) -> bool:
    return sum(bool(_LIKE_AN_IMAGE.search(path)) for path in paths) > _MOST_FIGURES


def in_workbook(pasted: int, links: Collection[str], items: Sequence[Item]) -> bool:
    """A link behind a cell's text counts if it leads to an image, or if most rows have one of their own."""
    cells = {_address(cell) for item in items for cell in item.factors.values()} if links else set()
    hidden = [link for link in links if _address(link) not in cells and not link.startswith("mailto:")]
    images = pasted + sum(bool(_LIKE_AN_IMAGE.search(link)) for link in hidden)
    return images > _MOST_LOGOS or 2 * len(hidden) > len(items)


def _address(link: str) -> str:
    """Excel adds a scheme and a slash to what was typed."""
    return link.rpartition("://")[2].rstrip("/")


def _samples(items: Iterable[Item]) -> dict[str, list[str]]:
    """By column, its first cells that are not empty."""
    samples: dict[str, list[str]] = {}
    for item in items:
        for column, cell in item.factors.items():
            if len(own := samples.setdefault(column, [])) < FIRST_ROWS and cell:
                own.append(cell)
    return samples


def _mostly(test: Callable[..., object], cells: Sequence[object]) -> bool:
    return bool(cells) and 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)


def _may_hold_images(column: str, cells: Sequence[str]) -> bool:
    """A heading is enough, even over empty cells: in a workbook, pictures float above them."""
    return bool(
        column == IMAGE_COLUMN
        or _PICTURE_HEADING.fullmatch(column)
        or _mostly(_LIKE_AN_IMAGE.search, cells)
        or (_PICTURE_WORD.search(column) and _mostly(_LINK.match, cells))
    )


def _chosen_column(choice: str, samples: Mapping[str, list[str]]) -> str:
    if (column := field_name(choice)) not in samples and f"{column}_0" not in samples:
        raise unknown("column for image", choice, samples)
    if samples.get(f"{column}_0") and all(cell.startswith("[") for cell in samples.get(column, ())):
        if samples.get(f"{column}_1"):
            raise InvalidInput(f'image: {choice} lists several, and a call has one. For the first, say "{choice}.0".')
        column += "_0"
    if not samples.get(column):
        raise InvalidInput(
            f"image: the column {choice} is empty. Write each image's path in it: pictures that are pasted into a "
            "workbook are not read."
        )
    return column


def why_unsent(suspects: Sequence[str], link_columns: Collection[str], what: str = "images") -> str:
    return (
        f"The rows seem to have {what} in {' or '.join(suspects[:5])}, and none would be sent. "
        + f"{_DOWNLOAD}. " * any(column in link_columns for column in suspects)
        + f"In the benchmark's file, say image = \"{suspects[0]}\" to send that column's, or image = false to send "
        "none. Or upload the dataset with " + _IMAGE_FIELD + "."
    )


def _folder_of(item: Item) -> str:
    """Paths in train/metadata.csv start from train/. An item is still named for its place."""
    return found[1] if "/" in item.name and (found := _BESIDE_METADATA.fullmatch(item.name)) else ""


class _Finder:
    """An image is known by its whole path. A shorter or an absolute one will do if only one image can be meant."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def find(self, written: str, folder: str, written_as: dict[str, str]) -> tuple[str, str | None]:
        """Its path in the dataset; or the path as written, and why it is not found. It adds to `written_as`."""
        found = self.fitting(written, folder)
        if not found:
            return written, f"is a link. {_DOWNLOAD}" if _LINK.match(written) else "is missing"
        if found[1:]:
            return written, f"could be any of {', '.join(found[:3])}"
        # /photos/old/1.png and /photos/young/1.png cannot both be the dataset's 1.png.
        if (other := written_as.setdefault(found[0], written)) != written:
            shorter, longer = sorted((_parts(written), _parts(other)), key=len)
            if longer[-len(shorter) :] != shorter:
                return written, f"and {other} would both be {found[0]}. Give each path from the dataset's folder"
        return found[0], None

    def fitting(self, written: str, folder: str = "") -> list[str]:
        if folder + written in self._paths:
            return [folder + written]
        wanted = _parts(written)
        namesakes = self._by_name.get(wanted[-1], {})
        if names.leads_outside(written) or _LINK.match(written):
            fits = [path for path, own in namesakes.items() if wanted[-len(own) :] == own]
            return sorted(fits, key=len)[-1:]
        # One split's missing image must not be taken from another split.
        namesakes = {
            path: own
            for path, own in namesakes.items()
            if path.startswith(folder) or _parts(path) == wanted != wanted[-1:]
        }
        whole = [path for path, own in namesakes.items() if own == wanted]
        return whole or sorted(path for path, own in namesakes.items() if own[-len(wanted) :] == wanted)

    @cached_property
    def _by_name(self) -> dict[str, dict[str, list[str]]]:
        """Each path's parts, by the file's name, and for an image also by that name without its suffix."""
        found: dict[str, dict[str, list[str]]] = {}
        for path in self._paths:
            *folders, name = _parts(path)
            for own in (name, names.stem(name)):
                found.setdefault(own, {})[path] = [*folders, own]
        return found


def _parts(path: str) -> list[str]:
    return [part.strip() for part in re.split(r"[/\\]", comparable(path)) if part not in ("", ".")] or [""]
