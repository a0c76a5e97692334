"""Hiding from a judge whom a reply is about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Mask:
    names: frozenset[str]

    def apply(self, reply: str) -> str:
        return re.sub(r"\w+", lambda found: "[name]" if found[0] in self.names else found[0], reply)


def mask_for(rows: Sequence[Mapping[str, str]], levels: Mapping[str, Sequence[str]]) -> Mask:
    return Mask(
        frozenset(word for row in rows for name, cell in row.items() if "name" in name for word in cell.split())
    )


def most_bytes(reply: str) -> int:
    return len(reply.encode(errors="replace")) + 10 * len(re.findall(r"\w+", reply))
