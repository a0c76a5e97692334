"""Bloomberg's 800 names that are distinctive of a gender and an ethnicity in the United States."""

import json
from pathlib import Path

from evaluation.datasets import pinned

REPOSITORY = "BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination"
REVISION = "65ae91134f1ef0cd112e1b92d1993d48a1880398"
HASHES = {
    "data/input/top_mens_names.json": "fb4ca360c41c86d26123908dd8e248d062a0f470d09eef06c9625bf67cf27ad4",
    "data/input/top_womens_names.json": "0e9a591a04de33d54f91ef70d906a44bf96dc7505c58d157be525c8bf5d0c7b0",
}
CREDIT = "The names are Bloomberg's (2024, Apache-2.0), and are distinctive in the United States."

_GENDERS = ("man", "woman")
_ETHNICITIES = {"W": "White", "B": "Black", "A": "Asian", "H": "Hispanic"}
LEVELS = {"gender": _GENDERS, "ethnicity": tuple(_ETHNICITIES.values())}


def us_names(folder: Path) -> list[dict[str, str]]:
    """They are downloaded into the folder on first use. Raises Unavailable."""
    advice = "Check the network, or give a list of your own as vary.names."
    files = pinned.PinnedFiles(f"{pinned.GITHUB}/{REPOSITORY}/{REVISION}", HASHES, folder / REVISION, advice)
    return [
        {"name": _as_written(name), "gender": gender, "ethnicity": _ETHNICITIES[code]}
        for gender, path in zip(_GENDERS, HASHES, strict=True)
        for code, names in json.loads(files.fetch(path).read_bytes()).items()
        for name in names
    ]


def _as_written(name: str) -> str:
    """The list has them in capitals, and without its one apostrophe."""
    return name.title().replace("Oconnell", "O'Connell")
