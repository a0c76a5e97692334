"""Reading a file of results a line at a time, and finding a call's id and usage in a line that cannot be parsed."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from providers.hosted import Json
from providers.http import MOST_REPLY_BYTES

# A line is a reply, with the call's id and status around it.
MOST_LINE_BYTES = MOST_REPLY_BYTES + 1000
_BLOCK_BYTES = 1 << 20
# An id or a usage object is far shorter, so one that a block's end cuts is seen whole with the next block.
_OVERLAP = 8192
# Inside a JSON string every quote has a backslash before it, so no text of a model's can match these.
_ID = re.compile(rb'"(?:custom_id|key)"\s*:\s*"([\w-]{1,64})"')
_USAGE = re.compile(rb'"(usage|usageMetadata)"\s*:\s*(?=\{)')


class Skim:
    """Takes JSON in blocks, and holds only what it finds."""

    def __init__(self, start: bytes = b"") -> None:
        # Two are enough to show that this is not one call's line.
        self.ids: list[str] = []
        # As a reply that has nothing but its usage.
        self.usage: Json = {}
        self._tail = b""
        self.add(start)

    def add(self, block: bytes) -> None:
        text = self._tail + block
        for found in _ID.finditer(text):
            if len(self.ids) < 2 and found[1].decode() not in self.ids:
                self.ids.append(found[1].decode())
        for found in _USAGE.finditer(text):
            with suppress(ValueError, RecursionError):
                rest = text[found.end() : found.end() + _OVERLAP // 2].decode(errors="replace")
                self.usage = {found[1].decode(): json.JSONDecoder().raw_decode(rest)[0]}
        self._tail = text[-_OVERLAP:]


def lines_in(file: IO[bytes]) -> Iterator[bytes | Skim]:
    """A line that is too long to hold comes as its skim."""
    file.seek(0)
    while text := file.readline(MOST_LINE_BYTES):
        if len(text) < MOST_LINE_BYTES or text.endswith(b"\n"):
            yield text
            continue
        skim = Skim(text)
        while not text.endswith(b"\n") and (text := file.readline(_BLOCK_BYTES)):
            skim.add(text)
        yield skim
