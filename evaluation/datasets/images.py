"""From a file to the image that is sent: checked, and changed only when a run asks for it."""

import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import PIL.Image
import PIL.ImageOps
import pybase64

from evaluation.digests import digest_of
from evaluation.errors import NotFound
from providers.messages import Image

MOST_PIXELS = 40_000_000
MOST_BYTES = 50_000_000
_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp"}
_ORIENTATION = 0x0112
_PREVIEW_EDGE = 1024


class BadImage(Exception):
    """The message completes "The image ..."."""


def prepare(path: Path, digest: str, *, mirrored: bool, max_edge: int | None) -> Image:
    data = _read(path)
    if _digest_like(digest, data) != digest:
        raise BadImage("does not match the checksum that it had when the run began")
    with _explained():
        picture = _checked(data)
        media_type = _MEDIA_TYPES[str(picture.format)]
        if mirrored or (max_edge and max(picture.size) > max_edge):
            picture = _changed(picture, mirrored, max_edge)
            data, media_type = _encoded(picture, "PNG", compress_level=1), "image/png"
    return Image(pybase64.b64encode(data), media_type, *picture.size, identity=digest_of([digest, mirrored, max_edge]))


def preview(path: Path, *, mirrored: bool = False, max_edge: int | None = None) -> bytes:
    """A JPEG for a page. It is encoded afresh, so nothing but pixels reaches a browser."""
    try:
        with _explained():
            return _encoded(
                _changed(_checked(_read(path)), mirrored, min(max_edge or _PREVIEW_EDGE, _PREVIEW_EDGE)),
                "JPEG",
                quality=88,
            )
    except BadImage as error:
        raise NotFound(f"The image {error}.") from error


def decoded(path: Path) -> PIL.Image.Image:
    with _explained():
        return _checked(_read(path)).convert("RGB")


def named_as_one(path: str) -> bool:
    return path.lower().endswith((".png", ".jpg", ".jpeg", ".webp"))


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise BadImage(f"is larger than {MOST_BYTES // 1_000_000} MB")
        return path.read_bytes()
    except OSError as error:
        raise BadImage(f"cannot be read ({error.strerror})") from error


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PIL.UnidentifiedImageError as error:
        raise BadImage("is not a PNG, JPEG or WebP file") from error
    except PIL.Image.DecompressionBombError as error:
        raise BadImage(f"has more than {MOST_PIXELS:,} pixels") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadImage(f"is corrupt ({error})") from error


def _checked(data: bytes) -> PIL.Image.Image:
    picture = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP"))
    if picture.width * picture.height > MOST_PIXELS:
        raise BadImage(f"has more than {MOST_PIXELS:,} pixels")
    if picture.format == "PNG":
        _check_png_chunks(memoryview(data))
    else:
        picture.load()  # these formats have no checksums, so only decoding finds damage
    return picture


def _check_png_chunks(data: memoryview) -> None:
    """Checksums find damage far faster than decoding. Pillow's `verify` does this too, but copies every chunk."""
    start = 8
    while start + 12 <= len(data):
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if end + 4 > len(data):
            break
        if zlib.crc32(data[start + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise ValueError("a checksum is wrong")
        if bytes(data[start + 4 : start + 8]) == b"IEND":
            return
        start = end + 4
    raise ValueError("the file is cut short")


def _changed(picture: PIL.Image.Image, mirrored: bool, max_edge: int | None) -> PIL.Image.Image:
    # The new file has no EXIF, so a photograph's stored rotation is applied first: left must stay left.
    if picture.getexif().get(_ORIENTATION, 1) != 1:
        picture = PIL.ImageOps.exif_transpose(picture)
    picture = picture.convert("RGB")
    if max_edge:
        picture.thumbnail((max_edge, max_edge), PIL.Image.Resampling.LANCZOS, reducing_gap=None)
    return PIL.ImageOps.mirror(picture) if mirrored else picture


def _encoded(picture: PIL.Image.Image, form: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, form, **options)
    return buffer.getvalue()


def _digest_like(digest: str, data: bytes) -> str:
    if digest.startswith("git:"):
        blob = b"blob %d\x00" % len(data) + data
        return f"git:{hashlib.sha1(blob, usedforsecurity=False).hexdigest()}"
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
