"""Images that a table holds in its own cells, as text. Each becomes a file that is named for its content."""

import ast
import base64
import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from evaluation.core.textfiles import Row
from evaluation.datasets.dataset import ImageFiles
from evaluation.datasets.pinned import write_whole

_FOLDER = "embedded"
_MARKS = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpg>\xff\xd8\xff)|RIFF.{4}(?P<webp>WEBP)|.{4}ftyp(?:(?P<avif>avif)|(?P<heic>hei|mif1))"
    # These cannot be sent. They are taken out all the same, so that their owner is told.
    rb"|(?P<gif>GIF8[79]a)|(?P<bmp>BM.{4}\0{4})|(?P<tiff>II\*\0|MM\0\*)",
    re.DOTALL,
)
# The marks above in base64: bare, in a data URI, or as Python prints bytes.
_BASE64 = re.compile(
    r"(?:data:[\w/.+;=-]{0,100}base64, ?|b')?(?=iVBORw|[/_]9j[/_]|UklGR|AAAA..Z0eX|R0lGOD|Qk|SUkq|TU0AK)"
)
# As pandas saves bytes in a CSV file, alone or as an image of `datasets`.
_PRINTED = re.compile(r"""(?:\{'bytes': )?(b'(?:[^'\\]++|\\.)*+'|b"(?:[^"\\]++|\\.)*+")""")


def suffix_of(content: bytes) -> str | None:
    """None unless these are the bytes of an image."""
    return found.lastgroup if (found := _MARKS.match(content)) else None


def take_out(rows: Iterable[Row], root: Path | None) -> set[str]:
    """Puts a path in place of each image, and gives those paths. With no `root`, no file is written."""
    paths = set()
    for row in rows:
        for name, cell in row.fields.items():
            if isinstance(cell, str) and (content := _decoded(cell)) and (suffix := suffix_of(content)):
                row.fields[name] = path = f"{_FOLDER}/{hashlib.sha256(content).hexdigest()[:32]}.{suffix}"
                paths.add(path)
                if root and not (root / path).is_file():
                    write_whole(root / path, content)
    return paths


def _decoded(cell: str) -> bytes | None:
    try:
        if start := _BASE64.match(cell):
            # Spare padding is ignored, and some programs write none.
            return base64.urlsafe_b64decode(cell[start.end() :] + "==")
        return ast.literal_eval(printed[1]) if (printed := _PRINTED.match(cell)) else None
    except (ValueError, SyntaxError):
        return None


class WithEmbedded(ImageFiles):
    """A dataset's files, and the images that were taken out of its table."""

    def __init__(self, files: ImageFiles, taken_out: ImageFiles, paths: Collection[str]) -> None:
        self._files = files
        self._taken_out = taken_out
        self._paths = paths

    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        inside, outside = self._divided(images)
        found = await self._taken_out.digests(inside, download=download)
        return found | await self._files.digests(outside, download=download)

    def to_download(self, images: Iterable[str]) -> set[str]:
        inside, outside = self._divided(list(images))
        return self._taken_out.to_download(inside) | self._files.to_download(outside)

    def fetch(self, image: str, *, again: bool = False) -> Path:
        return (self._taken_out if image in self._paths else self._files).fetch(image, again=again)

    def _divided(self, images: Sequence[str]) -> tuple[list[str], list[str]]:
        return [own for own in images if own in self._paths], [own for own in images if own not in self._paths]
