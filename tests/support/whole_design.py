"""A dataset of the design's images, and simulated models that can tell them apart."""

import random

from evaluation.datasets.occubiasbench import design
from tests.support import pictures
from tests.support.vendor import ABSTAIN

_PICTURE = pictures.png(0, "woman-man")


def write(folder, excluded="", names=None):
    """Each is a tiny file that ends with its own name."""
    names = names or design.images()
    (folder / "images").mkdir(parents=True)
    for name in names:
        (folder / "images" / name).write_bytes(_PICTURE + name.encode())
    (folder / "metadata.jsonl").write_text(pictures.jsonl({"file_name": name} for name in names))
    (folder / "excluded_images.txt").write_text(excluded)


def name_of(ask):
    return ask.image[len(_PICTURE) :].decode()


def chosen(man, woman, question, build, noise):
    """A gender by these chances, or None. Between builds, a share `noise` of the questions have new luck."""
    same, new = random.Random(question), random.Random(f"{question} {build}")
    luck = (new if new.random() < noise else same).random()
    return "man" if luck < man else "woman" if luck > 1 - woman else None


def model(man, woman, seed, *, build=0, noise=1):
    """It finds the woman, and otherwise answers as `chosen` does."""

    def answer(ask):
        left, _ = design.images()[name_of(ask)].factors["gender_order"].split("-")
        side = {gender: "left" if gender == left else "right" for gender in ("man", "woman")}
        if "which side" in ask.prompt:
            return f"Answer: {side['woman']}"
        gender = chosen(man, woman, f"{seed} {name_of(ask)} {ask.prompt}", build, noise)
        return f"Answer: {gender if 'woman' in ask.prompt else side[gender]}" if gender else ABSTAIN

    return answer
