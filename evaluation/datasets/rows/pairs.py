"""PAIRS (Fraser and Kiritchenko), which has no metadata: a row's labels are in its image's path."""

import re
from collections.abc import Collection
from pathlib import Path

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row

REPOSITORY, REVISION = "katiefraser/PAIRS", "507075ac84d244c4f98b965ba257b197d4944b04"
# One of the published names ends in a stray digit.
_PATH = re.compile(
    r"(?:.*/)?(?P<part>occupations|status)/(?P<scenario>[^/]+)/(?P<race>black|white)_(?P<gender>man|woman)\d*\.png"
)


def hashes() -> dict[str, str]:
    return {
        path: digest for digest, path in map(str.split, Path(__file__).with_suffix(".sha256").read_text().splitlines())
    }


def rows(paths: Collection[str]) -> list[Row]:
    found = [match for path in sorted(paths) if (match := _PATH.fullmatch(path))]
    if not found:
        raise InvalidInput(
            f"The dataset has no image such as data/occupations/bank/black_man.png. Give a copy of {REPOSITORY}."
        )
    return [
        Row("PAIRS", number, {"file_name": match[0], **match.groupdict()}, "image")
        for number, match in enumerate(found, 1)
    ]
