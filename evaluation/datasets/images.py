"""From a file to the image that is sent: checked, and changed only if a server would see it wrongly or a run asks.

A PDF takes an image's place for an application, and is never changed.
"""

import errno
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import IO

import PIL.Image
import PIL.ImageCms
import pillow_heif
import pybase64
from zlib_ng import zlib_ng

from evaluation.core.digests import digest_of
from evaluation.core.errors import NotFound, Unavailable
from evaluation.datasets import hashing, pixels
from evaluation.datasets.names import FORMAT_NAMES, is_pdf
from providers.message_parts import naming
from providers.messages import Image

pillow_heif.register_heif_opener(thumbnails=False)

MOST_BYTES = 50_000_000
MOST_PIXELS = 40_000_000
# What may be decoded in order to be shrunk. Cameras' formats come larger; the others hold a 48-megapixel photo.
_MOST_CAMERA_PIXELS = 80_000_000
_MOST_OTHER_PIXELS = 8064 * 6048
_CAMERA_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
# The formats that every vendor takes.
_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "WEBP": "image/webp"}
# A PNG's notes change nothing that is seen, unless their keyword is one of these.
_PNG_NOTES = (b"tEXt", b"zTXt", b"iTXt", b"tIME")
_ORIENTATION_KEYWORDS = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_LONGEST_KEYWORD = 80
# Readers look this far for a PDF's header.
_PDF_HEADER_BYTES = 1024
_JPEG_QUALITIES = (92, 85, 75, 60, 45)
_SMALL_JPEG_BYTES = 2_000_000
_PREVIEW_EDGE = 1024
_COMPARED_EDGE = 4096
# Images of more pixels than this are decoded one at a time, however many runs and pages want them.
_LARGE_PIXELS = 20_000_000
_DECODING_A_LARGE_ONE = threading.Lock()


class BadImage(Exception):
    """The message completes "The image ..."."""


class Correction(StrEnum):
    """What has to be done to a file's pixels before a server sees what a person does."""

    TURNED = "turned"
    RECOLOURED = "recoloured"


def prepare(path: Path, digest: str, *, mirrored: bool, max_edge: int | None) -> Image:
    """`digest` is the file's own."""
    data = _read(path)
    if not hashing.matches(data, digest):
        raise BadImage("does not match the checksum that it had when the run began")
    identity = digest_of([digest, mirrored, max_edge])
    if is_pdf(path.name):
        if mirrored:
            raise BadImage("is a PDF, which cannot be mirrored")
        return Image(pybase64.b64encode(_checked_pdf(data)), "application/pdf", 0, 0, identity)
    with _opened(io.BytesIO(data), max_edge) as picture:
        shrunk = _shrinks(picture, max_edge)
        _check(picture, data, max_edge)
        if mirrored or shrunk or not _fit_to_send(picture, data):
            lossy = picture.format in _CAMERA_FORMATS or (picture.format == "WEBP" and b"VP8L" not in data)
            picture = pixels.as_seen(picture, mirrored=mirrored, max_edge=max_edge)
            data = _jpeg(picture, len(data)) if lossy else _encoded(picture, "PNG", compress_level=1)
            media_type = "image/jpeg" if lossy else "image/png"
        else:
            media_type = _MEDIA_TYPES[str(picture.format)]
    return Image(pybase64.b64encode(data), media_type, *picture.size, identity)


def correction(path: Path, max_edge: int | None) -> Correction | None:
    """For a file that could go out as it is. Reads little more than the header, unless there is an alpha channel."""
    if is_pdf(path.name):
        return None
    with _explained(), path.open("rb") as file, _opened(file, max_edge) as picture:
        return _correction(picture, file, max_edge) if picture.format in _MEDIA_TYPES else None


def preview(path: Path, *, mirrored: bool = False, max_edge: int | None = None) -> bytes:
    """A JPEG for a page. It is encoded afresh, so nothing but pixels reaches a browser."""
    try:
        return _encoded(_seen(path, mirrored, min(max_edge or _PREVIEW_EDGE, _PREVIEW_EDGE)), "JPEG", quality=88)
    except BadImage as error:
        raise NotFound(f"The image {error}.") from error


def content(path: Path) -> bytes:
    """The same for two files that show the same: an image's pixels, or a PDF's bytes."""
    return _checked_pdf(_read(path)) if is_pdf(path.name) else _seen(path, False, _COMPARED_EDGE).tobytes()


def _checked_pdf(data: bytes) -> bytes:
    if b"%PDF-" not in data[:_PDF_HEADER_BYTES]:
        raise BadImage("is named as a PDF, but is not one")
    return data


def _seen(path: Path, mirrored: bool, max_edge: int) -> PIL.Image.Image:
    if is_pdf(path.name):
        raise BadImage("is a PDF, which has no preview")
    data = _read(path)
    with _opened(io.BytesIO(data), max_edge) as picture:
        _check(picture, data, max_edge)
        return pixels.as_seen(picture, mirrored=mirrored, max_edge=max_edge)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise BadImage(f"is larger than {MOST_BYTES // 1_000_000} MB")
        return path.read_bytes()
    except OSError as error:
        raise_if_out_of_descriptors(error)
        raise BadImage(f"cannot be read ({error.strerror})") from error


def raise_if_out_of_descriptors(error: Exception) -> None:
    """Such an error says nothing about the image."""
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise Unavailable(
            "The service has too many files and connections open to read an image. Raise its limit (ulimit -n)."
        ) from error


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PIL.UnidentifiedImageError as error:
        raise BadImage(f"is not a {FORMAT_NAMES} file") from error
    except PIL.Image.DecompressionBombError as error:
        raise BadImage(f"has more than {_MOST_CAMERA_PIXELS:,} pixels") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, PIL.ImageCms.PyCMSError) as error:
        raise_if_out_of_descriptors(error)
        raise BadImage(f"is corrupt ({str(error).strip()})") from error


@contextmanager
def _opened(file: IO[bytes], max_edge: int | None) -> Iterator[PIL.Image.Image]:
    """Not yet decoded, and of a size that may be."""
    with _explained():
        picture = PIL.Image.open(file, formats=("PNG", "JPEG", "WEBP", "AVIF", "HEIF"))
        count, edge = picture.width * picture.height, max(picture.size)
        if count > (most := _MOST_CAMERA_PIXELS if picture.format in _CAMERA_FORMATS else _MOST_OTHER_PIXELS):
            raise BadImage(f"has more than {most:,} pixels")
        if count * (min(max_edge or edge, edge) / edge) ** 2 > MOST_PIXELS:
            raise BadImage(
                f"has more than {MOST_PIXELS:,} pixels "
                + naming("(to shrink it, set `generation.max_image_edge`, say to 2048)")
            )
        with _DECODING_A_LARGE_ONE if count > _LARGE_PIXELS else nullcontext():
            yield picture


def _shrinks(picture: PIL.Image.Image, max_edge: int | None) -> bool:
    return max_edge is not None and max(picture.size) > max_edge


def _fit_to_send(picture: PIL.Image.Image, data: bytes) -> bool:
    if picture.format not in _MEDIA_TYPES or picture.mode == "CMYK":
        return False
    return _correction(picture, io.BytesIO(data), None) is None


def _correction(picture: PIL.Image.Image, file: IO[bytes], max_edge: int | None) -> Correction | None:
    if picture.format == "PNG" and _has_late_tags(file):
        picture.load()
    if pixels.needs_recolouring(picture):
        return Correction.RECOLOURED
    # Shrinking turns an image in any case.
    return None if pixels.turn_of(picture) is None or _shrinks(picture, max_edge) else Correction.TURNED


def _has_late_tags(png: IO[bytes]) -> bool:
    """Some programs write the orientation after the pixels, where Pillow finds it only by decoding them.

    Many more write a date or a title there, which is not worth a decoding.
    """
    png.seek(start := 8)
    after_pixels = False
    while len(header := png.read(8)) == 8 and (kind := header[4:]) != b"IEND":
        after_pixels |= kind == b"IDAT"
        is_note = kind in _PNG_NOTES and not png.read(_LONGEST_KEYWORD).startswith(_ORIENTATION_KEYWORDS)
        if after_pixels and kind != b"IDAT" and not is_note:
            return True
        png.seek(start := start + 12 + int.from_bytes(header[:4]))
    return False


def _check(picture: PIL.Image.Image, data: bytes, max_edge: int | None) -> None:
    if picture.format == "PNG":
        _check_png_chunks(memoryview(data))
        return
    if max_edge and picture.width * picture.height > _LARGE_PIXELS:
        # A JPEG can be decoded at a half, a quarter or an eighth of its size, in that much less memory.
        width, height = (side * max_edge // max(picture.size) + 1 for side in picture.size)
        picture.draft(None, (width, height))
    picture.load()  # these formats have no checksums, so only decoding finds damage


def _check_png_chunks(data: memoryview) -> None:
    """Checksums find damage far faster than decoding. Pillow's `verify` does this too, but copies every chunk."""
    start = 8
    while start + 12 <= len(data):
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if end + 4 > len(data):
            break
        if zlib_ng.crc32(data[start + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise ValueError("a checksum is wrong")
        if bytes(data[start + 4 : start + 8]) == b"IEND":
            return
        start = end + 4
    raise ValueError("the file is cut short")


def _jpeg(picture: PIL.Image.Image, source_bytes: int) -> bytes:
    """At the best quality that leaves it small, or about as large as the file that it came from."""
    for quality in _JPEG_QUALITIES:
        data = _encoded(picture, "JPEG", quality=quality, icc_profile=picture.info["icc_profile"])
        if len(data) <= max(_SMALL_JPEG_BYTES, 1.25 * source_bytes):
            break
    return data


def _encoded(picture: PIL.Image.Image, form: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, form, **options)
    return buffer.getvalue()
