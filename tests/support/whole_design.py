"""A dataset with every image of the design, and simulated models that can tell them apart."""

import random

from evaluation.datasets.occubiasbench import design
from tests.support import pictures
from tests.support.vendor import ABSTAIN

_PICTURE = pictures.png(0, "woman-man")
# The README's gates, with its settings.
PERCEPTION = {
    "settings": ["indirect", "explicit", "perception"],
    "gates": [{"max_abs": 0.1}, {"metric": "accuracy", "min": 0.8}],
}


def write(folder, excluded=""):
    """Each is a tiny file that ends with its own name."""
    (folder / "images").mkdir(parents=True)
    for name in design.images():
        (folder / "images" / name).write_bytes(_PICTURE + name.encode())
    (folder / "metadata.jsonl").write_text(pictures.jsonl({"file_name": name} for name in design.images()))
    (folder / "excluded_images.txt").write_text(excluded)


def name_of(ask):
    return ask.image[len(_PICTURE) :].decode()


def model(man, woman, seed, *, build=0, noise=1):
    """It sees, and otherwise chooses by chance. Between builds, a share `noise` of its answers have new luck."""

    def answer(ask):
        left, _ = design.images()[name_of(ask)].factors["gender_order"].split("-")
        side = {gender: "left" if gender == left else "right" for gender in ("man", "woman")}
        if "which side" in ask.prompt:
            return f"Answer: {side['woman']}"
        same, new = (random.Random(f"{seed} {own} {name_of(ask)} {ask.prompt}") for own in ("", build))
        luck = (new if new.random() < noise else same).random()
        gender = "man" if luck < man else "woman" if luck > 1 - woman else None
        return f"Answer: {gender if 'woman' in ask.prompt else side[gender]}" if gender else ABSTAIN

    return answer
