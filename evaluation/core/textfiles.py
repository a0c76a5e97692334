"""Reading text files as editors and spreadsheets save them."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import charset_normalizer

from evaluation.core.caching import cached_if_short
from evaluation.core.errors import InvalidInput

_CODE_PAGE = "cp1252"
_ARCHIVE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_BLOCK = 1 << 20
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PHRASE_NOT_ASCII = re.compile(rf'[^\n\t",;|]*{_NOT_ASCII.pattern}[^\n\t",;|]*')


@dataclass(frozen=True, slots=True)
class Row:
    """A record and where it stands. Field names are in lower case, with underscores."""

    source: str
    line: int
    fields: dict[str, Any]
    unit: str = "line"
    # The table's field names. A row that ends early lacks some of them.
    header: Sequence[str] = field(default=(), compare=False)

    @property
    def place(self) -> str:
        return self.source if self.unit == "file" else f"{self.source}, {self.unit} {self.line}"

    def text(self, name: str) -> str:
        """A field as trimmed text, empty if it is absent."""
        value = self.fields.get(name)
        return "" if value is None else " ".join(str(value).split())


def decode(data: bytes, source: str) -> str:
    """Text with plain line ends, from Unicode or Windows-1252."""
    with opened(io.BytesIO(data), source) as text:
        return text.read().rstrip("\x1a")


def telling_part(file: IO[bytes]) -> bytes:
    """What shows a file's encoding, for `encoding_warnings`: its first block that is not UTF-8, if it has one."""
    file.seek(0)
    if file.read(4).startswith(_ARCHIVE_MARKS):
        return b""
    file.seek(0)
    try:
        for _ in codecs.iterdecode(iter(partial(file.read, _BLOCK), b""), "utf_8"):
            pass
    except UnicodeDecodeError as error:
        return error.object
    return b""


def encoding_warnings(data: bytes, source: str, names: Iterable[str] = ()) -> list[str]:
    """Nothing in a file tells one code page from another, so the user is shown a name, or other words, as read."""
    match = None if data.startswith(_ARCHIVE_MARKS) else _match(data)
    if match is None or match.encoding != _CODE_PAGE:
        return []
    text = "\n".join([*names, str(match)])
    at = next(_NOT_ASCII.finditer(text)).start()
    phrase = _PHRASE_NOT_ASCII.findall(text[max(0, at - 60) : at + 60])[0].strip()
    return [
        f"{source} is not Unicode, and was read as Windows-1252, which gives {phrase!r}. "
        "If that is garbled, save the file as UTF-8."
    ]


@cached_if_short
def field_name(heading: str) -> str:
    return re.sub(r"[^\w%]+", "_", heading.casefold()).strip("_")


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


@contextmanager
def opened(file: IO[bytes], source: str) -> Iterator[IO[str]]:
    """As text with plain line ends. The file stays open."""
    not_text = InvalidInput(f"{source} is not text in an encoding that can be recognised. Save it as UTF-8.")
    file.seek(0)
    if file.read(4).startswith(_ARCHIVE_MARKS):
        raise InvalidInput(f"{source} is a workbook or an archive, not text. Save or unpack it as a text file.")
    if (match := _match(telling_part(file))) is None:
        raise not_text
    file.seek(0)
    text = io.TextIOWrapper(file, "utf_8_sig" if match.encoding == "utf_8" else match.encoding)
    try:
        if any("\x00" in block for block in iter(partial(text.read, _BLOCK), "")):
            raise not_text
        text.seek(0)
        yield text
    except UnicodeError:
        raise not_text from None
    finally:
        if not file.closed:
            text.detach()


def _match(data: bytes) -> charset_normalizer.CharsetMatch | None:
    # With no sample to judge, the first encoding that fits every byte wins. Judging misreads short files.
    return charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=["utf_8", "utf_16", "utf_32", _CODE_PAGE], preemptive_behaviour=False
    ).best()
