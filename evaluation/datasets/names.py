"""Images' names, and finding the image that a path in a user's file means."""

import re
from collections.abc import Collection, Mapping, Sequence
from os.path import commonprefix
from pathlib import Path, PureWindowsPath

from evaluation.core.spelling import comparable

FORMAT_NAMES = "PNG, JPEG, WebP, HEIC or AVIF"
IMAGE_SUFFIX = r"\.(?:png|jpe?g|jfif|webp|hei[cf]|avif)"


def is_image(path: str) -> bool:
    return stem(path.lower()) != path.lower()


def is_pdf(path: str) -> bool:
    return path.lower().endswith(".pdf")


def leads_outside(path: str) -> bool:
    """Whether it starts at a root or a drive, or climbs. Any other colon is part of a name, except on Windows."""
    windows = PureWindowsPath(path)
    return bool(windows.root or Path(path).drive) or ".." in windows.parts


def stem(name: str) -> str:
    return re.sub(f"{IMAGE_SUFFIX}$", "", name)


def image_name(path: str, folders: int = 0) -> str:
    """The file's name after that many of its folders, with no case, and no prefix such as `0001_`."""
    *above, name = path.casefold().replace("\\", "/").split("/")
    above = [folder.strip() for folder in above if folder.strip(". ")]
    kept = above[-folders:] if folders else []
    return "/".join([*kept, re.sub(r"^\d+_(?=isco_)", "", name.strip())])


def parts(path: str) -> tuple[str, ...]:
    """In comparable form, from the file's name outwards."""
    return tuple(reversed(comparable(image_name(path, len(path))).split("/")))


def telling_folders(names: Collection[str]) -> set[str]:
    """The folders that are all that tells some of these images apart, as when each order has one."""
    return {folder for name in names if "/" in name for folder in parts(name)[1:]}


class Finder:
    """A file's name is enough to find it. Its folders count where they tell images apart."""

    def __init__(self, paths: Mapping[str, str], telling: set[str], *, any_suffix: bool = False) -> None:
        """`paths` gives the path of each thing that can be found."""
        self._telling = telling
        self._any_suffix = any_suffix
        self._by_stem: dict[str, dict[str, tuple[str, ...]]] = {}
        for found, path in paths.items():
            own = parts(path)
            self._by_stem.setdefault(stem(own[0]), {})[found] = own

    def find(self, path: str) -> list[str]:
        """Those that fit best. More than one means that the path could be any of them."""
        wanted = parts(path)
        fits = {
            found: (len(commonprefix([wanted[1:], own[1:]])), own[0] == wanted[0])  # noqa: RUF071 - by parts
            for found, own in self._by_stem.get(stem(wanted[0]), {}).items()
            if (self._any_suffix or own[0] == wanted[0]) and not self._elsewhere(wanted, own)
        }
        best = max(fits.values(), default=None)
        return sorted(found for found, fit in fits.items() if fit == best)

    def _elsewhere(self, wanted: tuple[str, ...], own: tuple[str, ...]) -> bool:
        folders = zip(wanted[1:], own[1:], strict=False)
        return any(one != other and {one, other} <= self._telling for one, other in folders)


def first_of(wanted: Sequence[str], paths: Collection[str]) -> str | None:
    """The first of these names that a file at the top of the dataset has, in any case."""
    at_top = {path.lower(): path for path in paths if "/" not in path}
    return next((at_top[name] for name in wanted if name in at_top), None)
